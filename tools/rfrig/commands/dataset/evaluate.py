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
)
from rfrig.commands.datasets import dataset_argument

device_option = click.option(
    "--device",
    type=click.Choice(["cuda", "mps", "cpu"], case_sensitive=False),
    help="Default: the first of these that is present.",
)


def dataset_and_runs(study_dir: Path | None, dataset: str | None) -> tuple[Path | str, Path]:
    """Runs lie beside the dataset, as they do in a study. Those of a remote one lie here."""
    if dataset and not study_dir:
        return dataset, (
            Path.cwd() if "://" in dataset else Path(dataset).absolute().parent
        ) / "runs"
    from rfcapture import Study

    study = Study.find(study_dir)
    return dataset or study.dataset_path, study.runs_dir


def echo_scores(report: dict[str, Any]) -> None:
    from rfdataset.scoring import tables as reporting
    from rfdataset.scoring.words import heading

    if "activities" in report:
        from rfdataset.reference.activity import evaluation as activities

        click.echo(f"\n{activities.describe_folds(report['folds'], report['folds_by'])}")
    for split, score in report["splits"].items():
        click.echo(f"\n{heading(split, score)}")
        if "confusion" in score:
            header, *rows = activities.confusion_table(report, score)
            echo_table(header, rows)
            click.echo(activities.accuracy_line(report, score))
        elif score["samples"]:
            for header, *rows in reporting.tables(report["model"], score):
                click.echo()
                echo_table(header, rows)
            click.echo(f"\n{reporting.verdict(report['model'], score)}")
            if "picture" in score:
                click.echo(f"Skeletons and trajectories: {report['folder'] / score['picture']}")
    if "run" in report:
        click.echo(f"\nRun: {report['run']}")


@click.command("evaluate")
@dataset_argument
@click.option("--run", type=EXISTING_FOLDER, help="A folder in runs/. Default: the newest.")
@click.option("--save", type=OUTPUT_FILE, help="Write the predicted poses to this .npz file.")
@click.option(
    "--predictions",
    type=EXISTING_FILE,
    help="Score this .npz of `sample` and `pose_m` in place of a run. It needs no torch.",
)
@device_option
@study_option
@json_option
def command(
    run: Path | None,
    dataset: str | None,
    save: Path | None,
    predictions: Path | None,
    device: str | None,
    study_dir: Path | None,
    as_json: bool,
) -> None:
    """Score a trained model on the test split and on each extra test set.

    Prints the absolute and the centred error per keypoint, the error per axis and the tracking
    error, each beside those of the mean pose, and draws predicted against true poses.
    For an activity model it prints accuracy and a confusion matrix, of the folds too.
    DATASET is by default the study's.
    """
    from rfcore.errors import import_extra

    location, runs_dir = dataset_and_runs(study_dir, dataset)
    if predictions:
        if run or save:
            raise click.UsageError(
                "--predictions takes the place of a run. Leave out --run and --save."
            )
        import rfdataset

        (echo_json if as_json else echo_scores)(rfdataset.score(location, predictions))
        return
    import_extra("rfdataset.reference.evaluation", "train")
    from rfdataset.reference import evaluate, newest_run

    report = evaluate(run or newest_run(runs_dir), location, device, save)
    (echo_json if as_json else echo_scores)(report)
