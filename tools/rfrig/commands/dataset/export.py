from pathlib import Path

import click

from rfrig.commands.common import study_option
from rfrig.commands.datasets import dataset_argument, dataset_path


@click.command("export")
@dataset_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="A .h5 file, or a new folder for HIBER's layout.",
)
@click.option(
    "--format",
    "layout",
    type=click.Choice(["hdf5", "hiber"], case_sensitive=False),
    help="Default: hdf5 if the output ends in .h5 or .hdf5.",
)
@study_option
def command(dataset: str | None, output: Path, layout: str | None, study_dir: Path | None) -> None:
    """Write DATASET, by default the study's, as HDF5 or in HIBER's folder layout."""
    if not layout and output.suffix.lower() not in (".h5", ".hdf5"):
        raise click.UsageError("Name a .h5 file, or choose a layout with --format.")
    import rfdataset

    export = rfdataset.export_hiber if layout == "hiber" else rfdataset.export_hdf5
    click.echo(f"Wrote {export(dataset_path(dataset, study_dir), output):,} samples to {output}")
