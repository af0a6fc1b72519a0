from pathlib import Path

import click

from rfcore.errors import RigError
from rfrig.commands.common import echo_json, json_option, study_option
from rfrig.commands.datasets import dataset_argument, dataset_path


@click.command("verify")
@dataset_argument
@study_option
@json_option
def command(dataset: str | None, study_dir: Path | None, as_json: bool) -> None:
    """Check a dataset's checksums, its alignment, and that no raw frame feeds two splits.

    DATASET is by default the study's. Every byte is read; the raw takes are not needed.
    """
    import rfdataset

    path = dataset_path(dataset, study_dir)
    result = rfdataset.verify(path)
    if as_json:
        echo_json({"ok": result.ok, **vars(result)})
    else:
        for check, problems in result.problems.items():
            click.echo(f"{check}: {'FAILED' if problems else 'ok'}")
            for problem in problems:
                click.echo(f"  - {problem}")
        if result.leak:
            click.echo(f"The test split is LEAKY: {result.leak}.")
    if not result.ok:
        raise RigError(f"{path} failed verification. Do not train on it.")
