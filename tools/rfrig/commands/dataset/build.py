from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import json_option, study_option
from rfrig.commands.datasets import echo_report, writing_arguments, writing_options


def _span(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        if text is not None:
            start_m, stop_m = map(float, text.split(":"))
            return start_m, stop_m
    except ValueError as error:
        raise click.BadParameter(f"'{text}' is not two numbers of metres, such as 0:8.") from error
    return None


@click.command("build")
@writing_options
@click.option(
    "--products",
    metavar="NAMES",
    help="Any of heatmap, cube, presence, points, complex_heatmap, rad (range-azimuth-Doppler), "
    "pose2d, box2d and package.module:Class, with commas. Default: as before, or the first three "
    "of raw frames, and points of a radar that gives only those.",
)
@click.option(
    "--rate", type=float, metavar="HZ", help="Samples a second. Default: as before, or 10."
)
@click.option(
    "--depth", callback=_span, metavar="FROM:TO", help="Metres. Default: as before, or 0:8."
)
@click.option(
    "--across", callback=_span, metavar="FROM:TO", help="Metres. Default: as before, or -5:5."
)
@click.option("--cell", type=float, metavar="METRES", help="Default: as before, or 0.05.")
@click.option(
    "--repair",
    is_flag=True,
    help="Check every stored row. Those that are damaged are made again, or else given up.",
)
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Work on this Dask cluster, which shares the study's disk.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Default: the study's dataset.zarr.",
)
@study_option
@json_option
def command(**options: Any) -> None:
    """Build or update the dataset: radar products and poses, aligned and split.

    Calibrates, finds poses and places the radars first where that is missing or stale. Only what
    has changed is computed, an interrupted build resumes, and the previous dataset stays whole
    until the new one is. Follows takes.csv, and keeps the split in splits.toml.
    """
    import rfdataset

    report = rfdataset.build(
        options["study_dir"],
        products=[name.strip() for name in (options["products"] or "").split(",") if name.strip()],
        depth_m=options["depth"],
        across_m=options["across"],
        cell_m=options["cell"],
        rate_hz=options["rate"],
        repair=options["repair"],
        output=options["output"],
        scheduler=options["scheduler"],
        **writing_arguments(options),
    )
    echo_report(report, options["as_json"])
