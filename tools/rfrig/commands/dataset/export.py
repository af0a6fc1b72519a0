from pathlib import Path

import click

from rfrig.commands.common import EXISTING_FOLDER, study_option
from rfrig.commands.dataset.evaluate import dataset_and_runs
from rfrig.commands.datasets import dataset_argument, dataset_path


@click.command("export")
@dataset_argument
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    help="A .h5 file, a new folder for HIBER's layout, or an .onnx file for a model.",
)
@click.option(
    "--format",
    "layout",
    type=click.Choice(["hdf5", "hiber"], case_sensitive=False),
    help="Default: hdf5 if the output ends in .h5 or .hdf5.",
)
@click.option("--run", type=EXISTING_FOLDER, help="For .onnx. Default: the newest pose model.")
@study_option
def command(
    dataset: str | None, output: Path, layout: str | None, run: Path | None, study_dir: Path | None
) -> None:
    """Write DATASET, by default the study's, as HDF5 or in HIBER's layout; or a model as ONNX."""
    if run or output.suffix.lower() == ".onnx":
        if output.suffix.lower() != ".onnx":
            raise click.UsageError("A run is written as ONNX. Name an .onnx file.")
        from rfcore.errors import import_extra

        import_extra("rfdataset.reference.pose.exporting", "train")
        from rfdataset.reference import export_onnx, newest_run

        shape = export_onnx(
            run or newest_run(dataset_and_runs(study_dir, dataset)[1], True), output
        )
        click.echo(f"Wrote {output}. Its input `rows` has the shape {shape}.")
        return
    if not layout and output.suffix.lower() not in (".h5", ".hdf5"):
        raise click.UsageError("Name a .h5 file, or choose a layout with --format.")
    import rfdataset

    export = rfdataset.export_hiber if layout == "hiber" else rfdataset.export_hdf5
    click.echo(f"Wrote {export(dataset_path(dataset, study_dir), output):,} samples to {output}")
