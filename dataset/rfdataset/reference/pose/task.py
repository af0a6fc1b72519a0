"""Planning a pose model's run, and what it trains."""

from __future__ import annotations

import math
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import rfdataset
from rfcore.disk import check_room
from rfcore.errors import InputError
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.engine.model import Fit, Task
from rfdataset.reference.engine.runs import CHECKPOINT
from rfdataset.reference.pose.baseline import MeanPose, mean_pose_m
from rfdataset.reference.pose.batches import PoseBatches
from rfdataset.reference.pose.config import Config
from rfdataset.reference.pose.evaluation import check_fits, pose_scores, require_product
from rfdataset.reference.pose.inputs import Inputs
from rfdataset.reference.pose.model import PoseModel
from rfdataset.reference.pose.planning import describe, plan
from rfdataset.reference.pose.stored import TrainedModel, build_model, load_model, predict
from rfdataset.reference.pose.waveforms import waveforms_of
from rfdataset.reference.settings import Settings
from rfdataset.scoring.errors import pose_errors
from rfdataset.scoring.selection import PoseSamples, hold_out, single_person
from rfdataset.scoring.words import counted
from rfdataset.storage.layout import TRAIN, VALIDATION
from rfdataset.storage.store import Store

PLACING_SAMPLES = 2000  # for the baseline
VALIDATING_SAMPLES = 500  # neighbours are all but the same, so more would say little more


@dataclass
class PoseTask(Task):
    config: Config
    machine: Machine
    train: PoseSamples
    validation: PoseSamples
    validation_from: str
    skipped: dict[str, int]
    earlier: TrainedModel | None = None  # whose weights it starts from

    error_unit = "cm"

    @classmethod
    def plan(
        cls, dataset: Store, model: type[PoseModel], settings: Settings, machine: Machine
    ) -> PoseTask:
        if settings.folds:
            raise InputError(f"{settings.model} has folds by person alone, through `train_runs`.")
        whole = rfdataset.open(dataset, TRAIN)
        earlier = load_model(settings.start_from, "cpu") if settings.start_from else None
        if earlier:
            if earlier.config.model != settings.model:
                raise InputError(
                    f"{settings.start_from} holds {earlier.config.model}. Leave --model out."
                )
            check_fits(earlier.config, whole)
        require_product(whole, str(settings.model), model.reads)
        train, skipped = single_person(whole)
        if not len(train):
            raise InputError(
                f"{settings.model} needs samples with one labelled person and no flag, and the "
                f"training split of {dataset.root} has none ({counted(skipped) or 'it is empty'}). "
                "See `rfdataset info`."
            )
        validation, also_skipped = single_person(rfdataset.open(dataset, VALIDATION))
        skipped, origin = dict(Counter(skipped) + Counter(also_skipped)), "the validation split"
        if not len(validation):
            train, validation, unit = hold_out(train, model.most_held_out)
            origin = f"the training split, by {unit}"
        config = plan(train, model, settings, machine, earlier.config if earlier else None)
        return cls(config, machine, train, validation, origin, skipped, earlier)

    def describe(self) -> Iterator[str]:
        yield (
            f"Samples: {len(self.train):,} train, {len(self.validation):,} validate "
            f"(from {self.validation_from})."
        )
        if self.skipped:
            yield f"Skipped: {counted(self.skipped)}."
        yield from describe(self.config, len(self.train), self.machine)

    @contextmanager
    def fits(self, run: Path) -> Iterator[list[Fit]]:
        config, shape, machine = self.config, self.config.shape, self.machine
        network, judged = build_model(config, machine), self.validation.spread(VALIDATING_SAMPLES)
        if self.earlier:
            network.load_state_dict(self.earlier.network.state_dict())
        train, validation = self._inputs(self.train), self._inputs(self.validation)

        def validate() -> float:
            true_m = self.validation.pose_m[judged]
            errors = pose_errors(predict(network, validation, judged), true_m, shape.skeleton)
            overall_m = errors["absolute_m"]["overall"]
            return math.nan if overall_m is None else overall_m

        mover = config.feed.mover(self.train.data, shape.coarsening) if config.augment else None
        batches = PoseBatches(train, mover, config.schedule.batch, config.seed, machine)
        with ExitStack() as stack:
            if config.feed.reduces(shape):
                needed = machine.processes * (train.size_bytes + validation.size_bytes)
                check_room(run / CHECKPOINT, needed)
                for inputs in (train, validation):
                    inputs.keep_in(stack.enter_context(tempfile.TemporaryFile(dir=run)))
            yield [Fit(network, network.phases(), batches, validate, CHECKPOINT)]

    def save(self, run: Path, fits: list[Fit], chosen: list[Any], facts: dict[str, Any]) -> None:
        train, validation, placed = self.train, self.validation, self.train.spread(PLACING_SAMPLES)
        network = fits[0].network
        assert isinstance(network, PoseModel)
        TrainedModel(
            self.config,
            network,
            MeanPose.fit(train.pose_m[placed], self._inputs(train).anchors_m(placed)),
            train.spans() + validation.spans() + (self.earlier.seen if self.earlier else []),
            waveforms_of(train),
            {
                "samples": {"train": len(train), "validation": len(validation)},
                "validation_from": self.validation_from,
                "skipped": self.skipped,
                **facts,
                "chosen": chosen[0],
            },
            mean_pose_m(train.pose_m),
        ).save(run)

    @staticmethod
    def score(
        run: Path, data: Dataset, folder: Path, device: str | None, save: Path | None
    ) -> dict[str, Any]:
        return pose_scores(load_model(run, device), data, folder, save)

    def _inputs(self, samples: PoseSamples) -> Inputs:
        config = self.config
        return Inputs(samples, config.feed, config.shape, config.model_class.causal)
