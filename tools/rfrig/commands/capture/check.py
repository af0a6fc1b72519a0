from pathlib import Path

import click

from rfrig.commands.common import echo_json, json_option, study_option
from rfrig.commands.watching import live_options, live_page


@click.command("check")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=60.0,
    show_default=True,
    help="The planned length of a take.",
)
@click.option("--board", is_flag=True, help="Check for a board take: the cameras alone.")
@click.option("--device", help="Try this one device step by step, and save a log to share.")
@live_options
@study_option
@json_option
def command(
    seconds: float,
    board: bool,
    device: str | None,
    live: bool,
    listen: str | None,
    study_dir: Path | None,
    as_json: bool,
) -> None:
    """Is the rig ready? Lists all problems at once. `record` does this before every take."""
    from dataclasses import asdict

    from rfcapture import Study, check_study, diagnose_device
    from rfcapture.coordinator.readiness import RigCheck
    from rfrig import wiring
    from rfrig.terminal import rigs

    def echo(check: RigCheck) -> None:
        report = {**asdict(check), "gb_per_minute": check.gb_per_minute}
        echo_json(report) if as_json else rigs.echo_check(check)

    if device and (live or listen):
        raise click.UsageError(
            "--live shows all devices, and --device tries one. Give one of them."
        )
    study = Study.find(study_dir)
    with (
        live_page(study, board, live, listen) as page,
        wiring.launcher_for_checks(study, board and bool(page)) as launcher,
    ):
        if device:
            diagnosis = diagnose_device(study, device, launcher)
            ready = all(step.ok for step in diagnosis.steps)
            echo_json(asdict(diagnosis)) if as_json else rigs.echo_diagnosis(diagnosis)
        elif page:
            ready = not page.check(seconds, launcher, echo).problems
        else:
            echo(check := check_study(study, seconds, board, launcher))
            ready = not check.problems
    if not ready:
        raise SystemExit(1)
