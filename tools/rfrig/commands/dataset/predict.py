from contextlib import closing, suppress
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
from rfrig.commands.watching import live_options


@click.command("predict")
@click.argument("sources", metavar="TAKE | CAPTURE...", nargs=-1, shell_complete=takes_or_paths)
@click.option("--run", type=EXISTING_FOLDER, help="Default: the study's newest pose model.")
@click.option(
    "-o",
    "--output",
    "outputs",
    type=OUTPUT_FILE,
    multiple=True,
    default=["predicted.npz", "predicted.mp4"],
    show_default=True,
    help="Poses (.npz, .trc or .c3d) or a video (.mp4). Repeat it for several.",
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
@live_options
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
    live: bool,
    listen: str | None,
    **raw: Any,
) -> None:
    """Predict people's poses from radar alone, with a model from train-reference.

    Give a take of the study, or one capture (a cascade folder, a DCA1000 .bin file or a file of
    points) for each radar that the model was trained on, in rig.toml's order.

    With --live, the skeletons go to a page and not to files: from this machine's radars, or
    replayed from what you name.

    \b
    rfdataset predict lab1/0002
    rfdataset predict --live
    rfdataset predict horizontal/ vertical/ --run my-run -o walk.npz -o walk.mp4
    """
    from rfcore.errors import import_extra

    import_extra("rfdataset.reference.predicting.prediction", "train")
    from rfcapture import Study
    from rfdataset.reference import newest_run, predict_poses
    from rfdataset.reference.predicting.recording import open_recording

    if not (sources or live or listen):
        raise click.UsageError("Name a take or a capture, or give --live.")
    recording = open_recording(sources, study_dir, **raw) if sources else None
    run = run or newest_run(Study.find(study_dir).runs_dir, poses_only=True)
    if live or listen or not recording:
        _show_live(run, recording, study_dir, device, listen)
        return
    report = predict_poses(run, recording, outputs, device)
    if as_json:
        echo_json(report)
        return
    click.echo(f"Model: {report['model']}, from {report['run']}")
    click.echo(f"Poses: {report['poses']:,} of {report['samples']:,} samples show someone.")
    if report["people"] > 1:
        click.echo(f"People at once: up to {report['people']}.")
    echo_outputs(report)


def _show_live(
    run: Path, recording: Any, study_dir: Path | None, device: str | None, listen: str | None
) -> None:
    from rfcapture import Study
    from rfdataset.reference import load_model
    from rfdataset.reference.predicting.stream import predictions
    from rfrig.live_poses import showing

    showing.require_causal(trained := load_model(run, device))
    study = None if recording else Study.find(study_dir)
    samples = showing.from_rig(trained, study) if study else showing.replayed(trained, recording)
    source, simulated = (
        ("the rig", study.rig.simulated) if study else (recording.name, recording.simulated)
    )
    with (
        showing.pose_page(trained, source, simulated, listen) as page,
        closing(samples),
        suppress(KeyboardInterrupt),
    ):
        click.echo(f"Live page, for whoever has this link: {page.url}\nCtrl-C ends it.")
        click.echo(f"Showed {page.show(predictions(trained, samples)):,} samples.")
