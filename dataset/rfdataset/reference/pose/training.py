"""`train_reference`: from a dataset to a finished, evaluated run."""

from __future__ import annotations

import math
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rfcore.disk import check_room
from rfcore.errors import InputError
from rfcore.files import write_json
from rfdataset.reading import dataset as reader
from rfdataset.reference.activity.networks import ACTIVITY_MODELS
from rfdataset.reference.activity.training import ActivityTraining
from rfdataset.reference.engine.devices import Machine, choose_machine, joined
from rfdataset.reference.engine.loop import Trainer
from rfdataset.reference.engine.reporting import counted, duration
from rfdataset.reference.engine.runs import (
    CHECKPOINT,
    FORMAT_VERSION,
    MODEL,
    Config,
    claimed,
)
from rfdataset.reference.pose.augmentation import Mover
from rfdataset.reference.pose.batches import PoseBatches
from rfdataset.reference.pose.evaluation import evaluate, heatmap_peaks_m, require_heatmaps
from rfdataset.reference.pose.inputs import Inputs
from rfdataset.reference.pose.metrics import MeanPose, pose_errors
from rfdataset.reference.pose.pictures import draw_curves
from rfdataset.reference.pose.planning import Settings, describe, plan
from rfdataset.reference.pose.selection import PoseSamples, hold_out, single_person
from rfdataset.reference.pose.stored import TrainedModel, build_model, predict
from rfdataset.reference.pose.waveforms import waveforms_of
from rfdataset.storage.layout import TRAIN, VALIDATION

PLACING_SAMPLES = 2000  # for the baseline
VALIDATING_SAMPLES = 500  # neighbours are all but the same, so more would say little more


@dataclass(frozen=True)
class TrainingData:
    train: PoseSamples
    validation: PoseSamples
    validation_from: str
    skipped: dict[str, int]


@dataclass(frozen=True)
class PoseTraining:
    config: Config
    machine: Machine
    data: TrainingData

    @classmethod
    def plan(cls, dataset: Path, settings: Settings, machine: Machine) -> PoseTraining:
        data = _training_data(dataset, settings.model)
        return cls(plan(data.train, settings, machine), machine, data)

    def describe(self) -> Iterator[str]:
        yield from _describe_data(self.data)
        yield from describe(self.config, len(self.data.train), self.machine)

    def train(self, run: Path, announce: Callable[[str], object]) -> None:
        _train(run, self.config, self.data, self.machine, announce)


def train_reference(
    dataset: str | os.PathLike[str],
    settings: Settings | None = None,
    *,
    runs_dir: str | os.PathLike[str] = "runs",
    output: str | os.PathLike[str] | None = None,
    announce: Callable[[str], object] = lambda line: None,
) -> dict[str, Any] | None:
    """Train, or go on where the same call was stopped, and return the report of `evaluate`.

    The run's folder is `output`, or else one in `runs_dir` named after its settings and dataset.
    `announce` hears the plan before training starts. Under `torchrun`, the first process alone
    announces, writes and reports; the others return None.
    """
    settings = settings or Settings()
    machine = choose_machine(settings.device)
    kind = ActivityTraining if settings.model in ACTIVITY_MODELS else PoseTraining
    training = kind.plan(Path(dataset), settings, machine)
    config = training.config
    if (batch := config.schedule.batch) % (2 * machine.processes):  # batch norm needs 2 samples
        raise InputError(
            f"{machine.processes} processes cannot share a batch of {batch} evenly. "
            f"Start a number that divides {batch // 2}."
        )
    run = Path(output or Path(runs_dir) / f"{config.model}-{config.fingerprint[:8]}")
    if machine.rank:
        if not (run / MODEL).exists():
            training.train(run, lambda line: None)
        return None
    with claimed(run, config):
        for line in training.describe():
            announce(line)
        if (run / MODEL).exists():
            announce("This run has finished before. Delete its folder to train it again.")
            (run / MODEL).touch()  # it is now the newest run
        else:
            training.train(run, announce)
        for checkpoint in run.glob(f"*{CHECKPOINT}"):
            checkpoint.unlink()
        return evaluate(run, dataset, machine.device.type)


def _training_data(dataset: Path, model: str) -> TrainingData:
    """Of the train and validation splits alone: nothing here sees a test set."""
    whole = reader.open(dataset, TRAIN)
    require_heatmaps(whole, model)
    train, skipped = single_person(whole)
    if not len(train):
        raise InputError(
            f"{model} needs samples with one labelled person and no flag, and the training split "
            f"of {dataset} has none ({counted(skipped) or 'it is empty'}). See `rfdataset info`."
        )
    validation, also_skipped = single_person(reader.open(dataset, VALIDATION))
    skipped = dict(Counter(skipped) + Counter(also_skipped))
    if len(validation):
        return TrainingData(train, validation, "the validation split", skipped)
    train, validation, unit = hold_out(train)
    return TrainingData(train, validation, f"the training split, by {unit}", skipped)


def _describe_data(data: TrainingData) -> Iterator[str]:
    yield (
        f"Samples: {len(data.train):,} train, {len(data.validation):,} validate "
        f"(from {data.validation_from})."
    )
    if data.skipped:
        yield f"Skipped: {counted(data.skipped)}."


def _train(
    run: Path,
    config: Config,
    data: TrainingData,
    machine: Machine,
    announce: Callable[[str], object],
) -> None:
    start = time.perf_counter()
    placed = data.train.spread(PLACING_SAMPLES)
    baseline = MeanPose.fit(data.train.pose_m[placed], heatmap_peaks_m(data.train, placed))
    network = build_model(config, machine)
    coarsening = config.shape.coarsening
    train, validation = (
        Inputs(samples, coarsening, config.context) for samples in (data.train, data.validation)
    )
    judged = data.validation.spread(VALIDATING_SAMPLES)

    def validate() -> float:
        errors = pose_errors(predict(network, validation, judged), data.validation.pose_m[judged])
        overall_m = errors["absolute_m"]["overall"]
        return math.nan if overall_m is None else overall_m

    mover = Mover.of(data.train.data, coarsening) if config.augment else None
    batches = PoseBatches(train, mover, config.schedule.batch, config.seed, machine)
    phases, checkpoint = network.phases(), run / CHECKPOINT
    trainer = Trainer(
        network, phases, config.schedule, machine, config.seed, batches, validate, checkpoint
    )
    if checkpoint.exists():
        announce("Resuming from the last checkpoint.")
    with ExitStack() as stack:
        stack.enter_context(joined(machine))
        if coarsening > 1:
            check_room(checkpoint, machine.processes * (train.size_bytes + validation.size_bytes))
            for inputs in (train, validation):
                inputs.keep_in(stack.enter_context(tempfile.TemporaryFile(dir=run)))
        history = trainer.fit()
    if machine.rank:
        return

    write_json(run / "curves.json", {"format_version": FORMAT_VERSION, "curve": history.curve})
    draw_curves(history.curve, run / "curves.png")
    facts = {
        "samples": {"train": len(data.train), "validation": len(data.validation)},
        "validation_from": data.validation_from,
        "skipped": data.skipped,
        "device": machine.device.type,
        "precision": machine.precision,
        "processes": machine.processes,
        "chosen": history.best,
    }
    seen = data.train.spans() + data.validation.spans()
    TrainedModel(config, network, baseline, seen, waveforms_of(data.train), facts).save(run)
    waiting = trainer.waiting_s / max(trainer.stepping_s, 1e-9)
    announce(
        f"Trained in {duration(time.perf_counter() - start)}; "
        f"steps spent {100 * waiting:.0f} % of their time waiting for data."
    )
