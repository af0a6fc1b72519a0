from pathlib import Path

import click

from rfrig.commands.common import echo_json, json_option, study_option
from rfrig.commands.dataset.evaluate import dataset_and_runs
from rfrig.commands.datasets import dataset_argument


@click.command("runs")
@dataset_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(["markdown", "csv", "latex"], case_sensitive=False),
    default="markdown",
    show_default=True,
)
@study_option
@json_option
def command(dataset: str | None, form: str, study_dir: Path | None, as_json: bool) -> None:
    """Print the scores of all runs on DATASET, by default the study's, as one table.

    Runs that differ only in their seed or fold share a row: mean ± standard deviation over seeds.
    """
    import rfdataset
    from rfcore.errors import InputError
    from rfdataset.scoring.runs import as_text, stored_reports

    location, runs_dir = dataset_and_runs(study_dir, dataset)
    fingerprint = rfdataset.open(location).attrs["fingerprint"]
    if not (rows := rfdataset.summarised(stored_reports(runs_dir, fingerprint))):
        raise InputError(
            f"No run in {runs_dir} was scored on this build of {location}. "
            "Run `rfdataset train-reference`, or `rfdataset evaluate --run FOLDER`."
        )
    echo_json({"rows": rows}) if as_json else click.echo(as_text(rows, form))
