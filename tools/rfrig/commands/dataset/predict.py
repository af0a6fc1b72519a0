from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import (
    EXISTING_FILE,
    EXISTING_FOLDER,
    OUTPUT_FILE,
    echo_json,
    json_option,
    study_option,
    takes_or_paths,
)
from rfrig.commands.dataset.evaluate import device_option
from rfrig.commands.raw_radar import echo_outputs


@click.command("predict")
@click.argument(
    "sources", metavar="TAKE | CAPTURE...", nargs=-1, required=True, shell_complete=takes_or_paths
)
@click.option("--run", type=EXISTING_FOLDER, help="Default: the study's newest pose model.")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=OUTPUT_FILE,
    multiple=True,
    default=["predicted.npz", "predicted.mp4"],
    show_default=True,
    help="Poses (.npz or .trc) or a video (.mp4). Repeat it for several.",
)
@click.option(
    "--config",
    "configs",
    type=EXISTING_FILE,
    multiple=True,
    help="Each capture's chirp profile. Default: the one beside its data.",
)
@click.option(
    "--calibration",
    "calibrations",
    type=EXISTING_FILE,
    multiple=True,
    help="Each capture's channel calibration (.mat).",
)
@click.option(
    "--upside-down",
    type=int,
    multiple=True,
    metavar="N",
    help="The Nth capture's array runs right to left, or downwards.",
)
@click.option("--board", help="A single chip's board, such as iwr6843ods.")
@click.option("--fps", type=click.FloatRange(0.1, 1000), help="The rate of points without times.")
@device_option
@study_option
@json_option
def command(
    sources: tuple[str, ...],
    run: Path | None,
    outputs: tuple[Path, ...],
    device: str | None,
    study_dir: Path | None,
    as_json: bool,
    **raw: Any,
) -> None:
    """Predict one person's poses from radar alone, with a model from train-reference.

    Give a take of the study, or one capture (a cascade folder, a DCA1000 .bin file or a file of
    points) for each radar that the model was trained on, in rig.toml's order.

    \b
    rfdataset predict lab1/0002
    rfdataset predict horizontal/ vertical/ --run my-run -o walk.npz -o walk.mp4
    """
    from rfcore.errors import import_extra

    import_extra("rfdataset.reference.predicting.prediction", "train")
    from rfcapture import Study
    from rfdataset.reference import newest_run, predict_poses
    from rfdataset.reference.predicting.recording import open_recording

    recording = open_recording(sources, study_dir, **raw)
    run = run or newest_run(Study.find(study_dir).runs_dir, poses_only=True)
    report = predict_poses(run, recording, outputs, device)
    if as_json:
        echo_json(report)
        return
    click.echo(f"Model: {report['model']}, from {report['run']}")
    click.echo(f"Poses: {report['poses']:,} of {report['samples']:,} samples show someone moving.")
    echo_outputs(report)
