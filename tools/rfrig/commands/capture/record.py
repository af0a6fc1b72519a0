from pathlib import Path

import click

from rfrig.commands.common import json_option, scene_names, study_option
from rfrig.commands.watching import live_options, live_page, refuse_windows


@click.command("record")
@click.option(
    "--scene",
    required=True,
    help="This placement of the radars, such as lab1.",
    shell_complete=scene_names,
)
@click.option("--seconds", type=float, help="The length. Default: until q or Ctrl-C.")
@click.option("--subject", help="Who is recorded, such as s07.")
@click.option(
    "--activity",
    "activities",
    multiple=True,
    help="What they do. Space marks where it begins and ends; with several, keys 1 to 9 do.",
)
@click.option("--board", is_flag=True, help="A take of the calibration board, without the radars.")
@click.option("--tag", "tags", multiple=True, help="A label for the take; may be repeated.")
@click.option("--no-fetch", is_flag=True, help="Leave the data on the nodes for `rfcapture fetch`.")
@live_options
@study_option
@json_option
def command(
    scene: str,
    seconds: float | None,
    subject: str | None,
    activities: tuple[str, ...],
    board: bool,
    tags: tuple[str, ...],
    no_fetch: bool,
    live: bool,
    listen: str | None,
    study_dir: Path | None,
    as_json: bool,
) -> None:
    """Check the rig, then record one take. Exits with 1 if the take is damaged."""
    refuse_windows("Recording")
    from rfcapture import Study, TakeRequest
    from rfrig import wiring
    from rfrig.terminal import livetable, takes

    study = Study.find(study_dir)
    request = TakeRequest(scene, seconds, board, subject, activities, tags, not no_fetch)
    with live_page(study, board, live, listen) as page:
        outcome = wiring.record(study, request, page.operate if page else livetable.operate)
        if page:
            page.conclude(outcome)
    takes.report_takes([outcome.health], outcome.problems, as_json)
    if outcome.health.verdict == "damaged":
        raise SystemExit(1)
