from functools import partial
from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import EXISTING_FOLDER, echo_json, json_option, study_option
from rfrig.commands.dataset.evaluate import (
    dataset_and_runs,
    device_option,
    echo_scores,
)
from rfrig.commands.datasets import dataset_argument


@click.command("train-reference")
@dataset_argument
@click.option(
    "--model",
    metavar="NAME",
    help="One of the models above, or your own as package.module:Class. "
    "Default: rfpose-ot, or rfpose-points for a dataset without heatmaps.",
)
@click.option(
    "--minutes",
    type=float,
    help="Fit the model's size and schedule to this many minutes of one CPU core. "
    "Default on a CPU: 45 s to 30 min, by the number of samples.",
)
@click.option("--paper", is_flag=True, help="The published size and schedule; default on a GPU.")
@click.option(
    "--context",
    type=int,
    help="Consecutive samples that make one input. Default: the model's own.",
)
@click.option(
    "--whole-maps",
    is_flag=True,
    help="A published model reads its paper's input, even on a budget.",
)
@click.option(
    "--augment/--no-augment",
    default=None,
    help="Mirror, turn and slide samples. Default: on a budget, unless the model does so.",
)
@click.option(
    "--folds",
    type=click.Choice(["person", "take", "antenna"], case_sensitive=False),
    help="For a pose model, person leaves each subject out in turn. For an activity model, what "
    "its four folds keep apart: person (default), or they are leaky.",
)
@click.option("--epochs", type=float, help="Of the last phase, in place of a time budget.")
@click.option("--batch", type=int, help="Samples in a step.")
@click.option(
    "--learning-rate", "--lr", "learning_rate", type=float, help="The highest of its course."
)
@click.option(
    "--from",
    "start_from",
    type=EXISTING_FOLDER,
    help="Start from this run's weights, such as one trained on `rfrig simulate --like`.",
)
@click.option("--seeds", type=click.IntRange(1, 100), default=1, help="Train this many seeds.")
@click.option("--max-folds", type=int, help="Train only this many of the folds.")
@click.option("--seed", default=0, show_default=True, help="Of first weights, order and moves.")
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="The run's folder. Default: one in runs/, named after the model and its settings.",
)
@device_option
@study_option
@json_option
def command(
    output: Path | None,
    dataset: str | None,
    study_dir: Path | None,
    as_json: bool,
    seeds: int,
    **settings: Any,
) -> None:
    """Train a reference model on DATASET, by default the study's, and score it.

    \b
    rfpose-ot                   RFPose-OT, in its three phases
    rfpose-ot-no-transport      the same network, regressing poses directly
    rfpose-ot-no-centred-loss   the three phases with the absolute loss alone
    mm-pose                     a baseline that regresses coordinates
    rf-pose3d                   a baseline that classifies voxels
    rfpose-track                our model, which finds and follows everyone
    rfpose-track-causal         its form for --live, which needs no later frame
    rfpose-zoom                 our model for one person, from heatmaps alone
    rfpose-points               our own model for point clouds, which is causal
    mars-cnn                    MARS's network for point clouds
    3d-open                     activities, from three projections of a cube
    efficientnet-spectrogram    its baseline on the micro-Doppler spectrogram
    efficientnet-3d             its baseline on the whole cube

    The same command takes up a run that was stopped. For several GPUs:

    \b
    torchrun --standalone --nproc-per-node gpu --no-python rfdataset train-reference
    """
    from rfcore.errors import import_extra

    location, runs_dir = dataset_and_runs(study_dir, dataset)
    import_extra("rfdataset.reference.training", "train")
    from rfdataset.reference import Settings, train_reference, train_runs
    from rfdataset.reference.catalogue import names_activities
    from rfdataset.scoring.runs import as_text, summarised

    chosen, announce = Settings(**settings), partial(click.echo, err=as_json)
    if seeds > 1 or (chosen.folds == "person" and not names_activities(chosen.model)):
        reports = train_runs(
            location, chosen, seeds, runs_dir=output or runs_dir, announce=announce
        )
        if rows := summarised(reports):
            table = f"\n{as_text(rows, 'markdown')}"
            echo_json({"rows": rows, "runs": reports}) if as_json else click.echo(table)
    elif report := train_reference(
        location, chosen, runs_dir=runs_dir, output=output, announce=announce
    ):
        (echo_json if as_json else echo_scores)(report)
