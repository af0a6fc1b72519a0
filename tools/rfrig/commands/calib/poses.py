"""rfcalib poses"""

from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import (
    EXISTING_FILE,
    EXISTING_FOLDER,
    OUTPUT_FILE,
    echo_json,
    echo_table,
    json_option,
    study_option,
    take_ids,
)


@click.command("poses")
@click.argument("folder", type=EXISTING_FOLDER, required=False)
@click.option("--cameras", type=EXISTING_FILE, help="With FOLDER: the cameras' calibration.")
@click.option(
    "-o",
    "--output",
    type=OUTPUT_FILE,
    help="With FOLDER or one --take: a .npz, .trc or .c3d file, or an .mp4 of the skeleton on "
    "every camera's video.",
)
@click.option(
    "--layout",
    metavar="NAME",
    help="The order in keypoint files: coco17, coco18, coco133, body25, body25b, halpe26, "
    "halpe136 or blazepose. Default: recognised from the files.",
)
@click.option(
    "--fps",
    type=float,
    help="The frame rate of numbered images or keypoint files. Default: 30.",
)
@click.option(
    "--people",
    type=click.IntRange(0, 12),
    help="Label at most this many. Default, or 0: everyone who stays in the capture area.",
)
@click.option(
    "--views",
    type=click.IntRange(3, 64),
    help="The cameras per person and frame on which blazepose runs. Default: 6.",
)
@click.option(
    "--detector",
    metavar="NAME",
    help="blazepose (the default), mediapipe, or your own as package.module:Class.",
)
@click.option("--solver", type=click.Choice(["robust", "anipose"]), help="Default: robust.")
@click.option(
    "--priors/--no-priors", default=None, help="Use bone lengths and time. Default: use them."
)
@click.option(
    "--models",
    type=EXISTING_FOLDER,
    help="A folder with the networks' files, for a machine that cannot download them.",
)
@click.option(
    "--take",
    "takes",
    multiple=True,
    metavar="ID",
    help="Only this take, as lab1/0002.",
    shell_complete=take_ids,
)
@study_option
@json_option
def command(
    folder: Path | None,
    cameras: Path | None,
    output: Path | None,
    layout: str | None,
    fps: float | None,
    models: Path | None,
    takes: tuple[str, ...],
    study_dir: Path | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Turn video into 3D poses of 14 keypoints.

    In a study it labels every take whose poses are missing or stale; a take keeps the options it
    was last labelled with. FOLDER instead holds one video, one folder of images, or the
    keypoints of OpenPose, MMPose, AlphaPose or DeepLabCut per camera, named after the camera.
    """
    import rfcalib

    changes = {name: value for name, value in settings.items() if value is not None}
    if changes.get("people") == 0:
        changes["people"] = None
    if folder is None:
        if cameras or layout or fps is not None:
            raise click.UsageError("--cameras, --layout and --fps need a FOLDER.")
        if output and len(takes) != 1:
            raise click.UsageError("--output needs a FOLDER, or one --take.")
        from rfcapture import Study

        study = Study.find(study_dir)
        if output is None:
            _echo_study(rfcalib.label_study(study, changes, takes, models), as_json)
            return
        poses, paths = rfcalib.convert_take(study, takes[0], output, changes, models)
    elif cameras is None or output is None:
        raise click.UsageError("FOLDER needs --cameras FILE and -o FILE, such as poses.npz.")
    elif takes or study_dir:
        raise click.UsageError("--take and --study are for a study, not a FOLDER.")
    else:
        poses, paths = rfcalib.convert_folder(
            folder,
            rfcalib.load_cameras(cameras),
            output,
            rfcalib.PoseSettings(**changes),
            layout=layout,
            fps=fps,
            models=models,
        )
    report = {"files": paths, **rfcalib.summarize_poses(poses)}
    if as_json:
        echo_json(report)
        return
    _echo_summaries("file", {", ".join(map(str, paths)): report})
    for note in poses.notes:
        click.echo(note)


def _echo_summaries(heading: str, summaries: dict[str, dict[str, Any]]) -> None:
    echo_table(
        [heading, "frames", "people", "keypoints known", "views", "median 95 % radius"],
        (
            [
                name + (" (up to date)" if row.get("up_to_date") else ""),
                row["frames"],
                row["people"],
                f"{100 * row['keypoints_known']:.1f} %",
                f"{row['median_views'] or 0:g}",
                "-" if row["median_error_m"] is None else f"{1000 * row['median_error_m']:.0f} mm",
            ]
            for name, row in summaries.items()
        ),
    )


def _echo_study(report: dict[str, Any], as_json: bool) -> None:
    from rfcore.errors import InputError

    if as_json:
        echo_json(report)
    elif report["takes"]:
        _echo_summaries("take", report["takes"])
        notes = [
            f"{name}: {note}" for name, row in report["takes"].items() for note in row["notes"]
        ]
        for note in [*notes, *report["notes"]]:
            click.echo(note)
    if report["refused"]:
        raise InputError("\n".join(dict.fromkeys(report["refused"].values())))
