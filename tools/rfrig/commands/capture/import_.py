from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import (
    echo_json,
    echo_table,
    json_option,
    scene_names,
    study_option,
    take_ids,
)


def _per_stream(name: str, value: str, text: str) -> Any:
    return click.option(name, multiple=True, metavar=f"[NAME=]{value}", help=text)


@click.command("import")
@click.argument("paths", nargs=-1, metavar="[NAME=]PATH...", type=click.Path())
@click.option("--scene", help="Make the next take of this scene.", shell_complete=scene_names)
@click.option(
    "--take",
    "take_id",
    help="Attach the files to this take, such as lab1/0002.",
    shell_complete=take_ids,
)
@click.option("--board", is_flag=True, help="The videos show the calibration board.")
@click.option("--subject", help="Who is in it.")
@click.option("--activity", help="What they do.")
@click.option("--tag", "tags", multiple=True, help="A free label; repeat it for several.")
@_per_stream("--timestamps", "CSV", "A row per frame. Default: the table beside a video.")
@_per_stream("--start", "TIME", "The first frame: seconds into the take, or an ISO date and time.")
@_per_stream("--fps", "RATE", "The frame rate, in place of a file's own times.")
@_per_stream("--config", "FILE", "A radar's config, or Studio's log. Default: beside the data.")
@_per_stream("--calibration", "MAT", "A cascade's channel calibration. Default: rig.toml's.")
@_per_stream("--radar-board", "BOARD", "A single chip's board, such as iwr6843ods.")
@_per_stream("--iq-order", "ORDER", "A word order such as qqii, where it is not the config's.")
@_per_stream("--lanes", "N", "2 or 4 LVDS lanes, where it is not the config's.")
@click.option(
    "--poses",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="Measured 3D poses: .trc, .c3d, .npz, or .csv with <joint>_X columns. "
    "Repeat it for several people.",
)
@click.option(
    "--unit",
    type=click.Choice(["m", "cm", "mm"], case_sensitive=False),
    help="Of --poses. Default: m or mm, by the size of the body.",
)
@click.option(
    "--up",
    type=click.Choice(["z", "y", "-y"], case_sensitive=False),
    help="The axis of --poses that points up. Default: y or z, by the body.",
)
@click.option(
    "--joint",
    multiple=True,
    metavar="KEYPOINT=JOINT",
    help="Which joint of --poses is a keypoint, where its name does not tell.",
)
@click.option(
    "--keypoints",
    type=click.Path(exists=True, file_okay=False),
    help="A folder of 2D keypoints from OpenPose, MMPose, AlphaPose or DeepLabCut.",
)
@click.option("--layout", metavar="NAME", help="Their order, such as body25. Default: recognised.")
@study_option
@json_option
def command(
    paths: tuple[str, ...],
    scene: str | None,
    take_id: str | None,
    board: bool,
    subject: str | None,
    activity: str | None,
    tags: tuple[str, ...],
    study_dir: Path | None,
    as_json: bool,
    **about_files: Any,
) -> None:
    """Make a take from videos, radar files and labels, or attach them to one.

    A PATH is a video, a cascade capture folder, a DCA1000 .bin file, a radar's points (a .csv file
    or the demo firmware's stream), or a folder of recordings. A camera is named after its file.
    NAME= says which camera or radar a path or an option is for; it may also be poses or keypoints.

    \b
      rfcapture import --scene lab1 videos/ horizontal=capture/ --config chirps.toml
      rfcapture import --take lab1/0002 vertical=capture/ --start -1.5
      rfcapture import --scene lab1 --subject s1 radar=points.csv --poses kinect.csv --fps 10
    """
    from dataclasses import asdict

    from rfcapture import ImportOptions, Study, attach_to_take, import_take

    if (scene is None) == (take_id is None):
        raise click.UsageError("Give --scene for a new take, or --take to attach to one.")
    if take_id is not None and (board or subject or activity or tags):
        raise click.UsageError("A take keeps its description: correct that in takes.csv.")
    study, options = Study.find(study_dir), ImportOptions(**about_files)
    if scene is not None:
        report = import_take(
            study, paths, scene, options, board=board, subject=subject, activity=activity, tags=tags
        )
    else:
        report = attach_to_take(study, paths, take_id or "", options)
    if as_json:
        echo_json(asdict(report))
        return
    echo_table(
        ["stream", "frames", "start", "length", "times"],
        [
            [name, s.frames, f"{s.start_s:+.3f} s", f"{s.seconds:.1f} s", s.timing]
            for name, s in report.streams.items()
        ],
    )
    for note in report.notes:
        click.echo(f"Note: {note}")
    click.echo(f"{'Made' if scene else 'Attached to'} {report.take}.")
