from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import EXISTING_FILE, EXISTING_FOLDER, json_option
from rfrig.commands.datasets import echo_report, writing_arguments, writing_options


@click.command("import")
@click.argument("layout", type=click.Choice(["hiber", "mars", "walking"], case_sensitive=False))
@click.argument("folder", type=EXISTING_FOLDER)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Default: the layout's name, as in mars.zarr.",
)
@click.option("--subjects", type=EXISTING_FILE, help="walking: a CSV file of take and subject.")
@click.option("--per-antenna", is_flag=True, help="walking: a take per receiver, as in 3D-OPEN.")
@writing_options
@json_option
def command(
    layout: str,
    folder: Path,
    output: Path | None,
    subjects: Path | None,
    per_antenna: bool,
    **options: Any,
) -> None:
    """Make a dataset of HIBER, MARS or the mmWave walking dataset.

    FOLDER holds HIBER's WALK, MULTI and so on, the MARS download, or the walking dataset's classes.
    For MARS and HIBER, `--split published` gives their authors' split, which does not keep people
    apart. The HIBER and walking readers follow the documented layouts and have met no released
    heatmap or walk. Walking files are read by one worker unless you ask for more, as each takes
    about 5 GB of memory.
    """
    if layout != "walking" and (subjects or per_antenna):
        raise click.UsageError("--subjects and --per-antenna are for the walking dataset.")
    import rfdataset

    output, arguments = output or Path(f"{layout}.zarr"), writing_arguments(options)
    if layout == "walking":
        arguments |= {"subjects": subjects, "per_antenna": per_antenna}
    report = getattr(rfdataset, f"import_{layout}")(folder, output, **arguments)
    echo_report(report, options["as_json"])
