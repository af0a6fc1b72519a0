"""Options and output of the commands that write or describe a dataset."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

from rfcore.errors import RigError
from rfrig.commands.common import echo_json, echo_table

# As text, since a Path would spoil an https:// or s3:// address.
dataset_argument = click.argument("dataset", required=False, type=click.Path(file_okay=False))

_WRITING_OPTIONS = (
    click.option(
        "--split",
        "ratio",
        metavar="RATIO",
        help="Train/test or train/validation/test, such as 70/10/20. Default: as stored, or 80/20.",
    ),
    click.option(
        "--by",
        type=click.Choice(["auto", "subject", "scene", "take", "block"], case_sensitive=False),
        help="What stays whole. auto: subjects if two are named, else takes, else blocks of time.",
    ),
    click.option("--test-subject", multiple=True, metavar="NAME", help="Test on these people."),
    click.option("--test-scene", multiple=True, metavar="NAME", help="Test on these scenes."),
    click.option(
        "--test-tag",
        multiple=True,
        metavar="TAG",
        help="Takes with this tag form an extra test set. Default: baffle, occluded, outdoor.",
    ),
    click.option("--resplit", is_flag=True, help="Forget the stored split and make a new one."),
    click.option("--workers", type=click.IntRange(1, 256), help="Processes. Default: one a core."),
)


def writing_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_WRITING_OPTIONS):
        command = option(command)
    return command


def writing_arguments(options: Mapping[str, Any]) -> dict[str, Any]:
    """The values of `writing_options`, as `rfdataset.build` and the importers take them."""
    from rfdataset import SplitRules

    names = [options[key] for key in ("test_subject", "test_scene", "test_tag")]
    return {
        "split": SplitRules(options["ratio"], options["by"], *(given or None for given in names)),
        "resplit": options["resplit"],
        "workers": options["workers"],
        "announce": lambda text: click.echo(text, err=options["as_json"]),
    }


def dataset_path(dataset: str | None, study_dir: Path | None) -> Path | str:
    if dataset:
        return dataset
    from rfcapture import Study

    return Study.find(study_dir).dataset_path


def echo_summary(summary: Mapping[str, Any]) -> None:
    from rfdataset.reading.summary import describe, split_table

    for line in describe(summary):
        click.echo(line)
    echo_table(*split_table(summary))


def echo_report(report: Any, as_json: bool) -> None:
    """Print a `BuildReport`, and fail if it left takes out."""
    from rfdataset import summarize

    summary = summarize(report.path)
    if as_json:
        echo_json(summary | vars(report))
    else:
        echo_summary(summary)
        for note in report.notes:
            click.echo(f"Note: {note}")
        for loss in report.lost:
            click.echo(f"Lost: {loss}")
    if report.failed:
        heading = "The dataset is written, but these takes have faults. Mend or exclude them:"
        raise RigError("\n".join([heading, *report.failures]))
