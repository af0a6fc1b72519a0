from pathlib import Path

import click

from rfrig.commands.common import json_option, study_option


@click.command("recover")
@study_option
@json_option
def command(study_dir: Path | None, as_json: bool) -> None:
    """After a crash: stop what still runs, repair and fetch it, and make each take readable."""
    from rfcapture import Study
    from rfrig import wiring
    from rfrig.terminal import takes

    fetched = wiring.fetch(Study.find(study_dir), recover=True)
    takes.report_takes(fetched.takes, fetched.problems, as_json)
    if not (fetched.takes or as_json):
        click.echo("No take needs recovering.")
