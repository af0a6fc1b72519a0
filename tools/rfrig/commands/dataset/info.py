from pathlib import Path

import click

from rfrig.commands.common import echo_json, json_option, study_option
from rfrig.commands.datasets import dataset_argument, dataset_path, echo_summary


@click.command("info")
@dataset_argument
@study_option
@json_option
def command(dataset: str | None, study_dir: Path | None, as_json: bool) -> None:
    """Summarise DATASET, by default the study's, from its metadata alone."""
    import rfdataset

    summary = rfdataset.summarize(dataset_path(dataset, study_dir))
    (echo_json if as_json else echo_summary)(summary)
