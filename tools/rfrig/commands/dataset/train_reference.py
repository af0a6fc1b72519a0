from pathlib import Path
from typing import Any

import click

from rfrig.commands.common import echo_json, json_option, study_option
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
    "--augment/--no-augment",
    default=None,
    help="Mirror, turn and slide samples. Default: only on a budget, under 2,000 samples.",
)
@click.option(
    "--folds",
    type=click.Choice(["person", "take", "antenna"], case_sensitive=False),
    help="What an activity model's four folds keep apart. Default: person. The others are leaky.",
)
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
    **settings: Any,
) -> None:
    """Train a reference model on DATASET, by default the study's, and score it.

    \b
    rfpose-ot                   RFPose-OT, in its three phases
    rfpose-ot-no-transport      the same network, regressing poses directly
    rfpose-ot-no-centred-loss   the three phases with the absolute loss alone
    mm-pose                     a baseline that regresses coordinates
    rf-pose3d                   a baseline that classifies voxels
    rfpose-zoom                 our own model, which crops around the person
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
    from rfdataset.reference import Settings, train_reference

    report = train_reference(
        location,
        Settings(**settings),
        runs_dir=runs_dir,
        output=output,
        announce=lambda line: click.echo(line, err=as_json),
    )
    if report:
        (echo_json if as_json else echo_scores)(report)
