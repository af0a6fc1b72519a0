from pathlib import Path

import click

from rfrig.commands.common import json_option, study_option


@click.command("fetch")
@study_option
@json_option
def command(study_dir: Path | None, as_json: bool) -> None:
    """Bring takes from the nodes. It resumes, and a node deletes only what is verified."""
    from rfcapture import Study
    from rfrig import wiring
    from rfrig.terminal import takes

    fetched = wiring.fetch(Study.find(study_dir))
    takes.report_takes(fetched.takes, fetched.problems, as_json)
    if not (fetched.takes or as_json):
        click.echo("Every take is here already.")
