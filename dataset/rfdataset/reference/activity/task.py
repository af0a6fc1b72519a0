"""Planning an activity model's run, and the folds that it trains."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import rfdataset
from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.activity.augmentation import augmented
from rfdataset.reference.activity.cubes import Views, cube_layout, usable_cubes
from rfdataset.reference.activity.evaluation import activity_scores, cross_validated, describe_folds
from rfdataset.reference.activity.folds import Fold, make_folds, units
from rfdataset.reference.activity.networks import EPOCHS, Classifier
from rfdataset.reference.activity.stored import ActivityConfig, TrainedFolds, probabilities
from rfdataset.reference.engine.devices import Machine, choose_machine
from rfdataset.reference.engine.model import Fit, Task
from rfdataset.reference.engine.order import batch_indices
from rfdataset.reference.engine.phases import Batch
from rfdataset.reference.engine.runs import CHECKPOINT, load_finished
from rfdataset.reference.engine.schedule import BATCH, BUDGET_BATCH, Schedule, default_budget_s
from rfdataset.reference.settings import Settings
from rfdataset.scoring.words import counted, duration
from rfdataset.storage.store import Store


@dataclass
class ActivityTask(Task):
    config: ActivityConfig
    machine: Machine
    data: Dataset
    label: Ints  # [sample], in `config.activities`
    folds: list[Fold]
    skipped: dict[str, int]

    error_unit = "%"

    @classmethod
    def plan(
        cls, dataset: Store, kind: type[Classifier], settings: Settings, machine: Machine
    ) -> ActivityTask:
        if machine.device.type == "cpu":  # where bfloat16 halves the speed of these networks
            machine = replace(machine, bfloat16=False)
        whole, model = cross_validated(rfdataset.open(dataset)), str(settings.model)
        cube, by = cube_layout(whole, model), settings.folds or "person"
        unnamed = units(whole, by) == ""
        # With no names at all, it is `make_folds` that says what to do.
        also = {} if unnamed.all() else {f"no {by}": unnamed}
        data, skipped = usable_cubes(whole, cube["frame_period_s"], also)
        present, label = np.unique(data.array("activity")[data.rows], return_inverse=True)
        activities = [data.attrs["activity_names"][number] for number in present]
        if len(activities) < 2:
            raise InputError(
                f"{model} needs cubes of at least two activities, and the train and validation "
                f"splits of {dataset.root} "
                f"have {f'only {activities[0]!r}' if activities else 'none'}"
                f"{f' (skipped: {counted(skipped)})' if skipped else ''}. Record others with "
                "`--activity`, or name them in takes.csv, then run `rfdataset build`."
            )
        folds = make_folds(data, by)[: settings.max_folds]
        published = settings.paper or (settings.minutes is None and machine.device.type != "cpu")
        if published:
            batch, budget_s = BATCH, None
            steps = math.ceil(EPOCHS * len(folds[0].train) / BATCH)
        else:
            asked_s = 60 * (settings.minutes or 0)
            batch, budget_s = BUDGET_BATCH, float(asked_s or default_budget_s(len(whole)))
            steps = max(1, int(budget_s / len(folds) / kind.step_s))
        config = ActivityConfig(
            model=model,
            seed=settings.seed,
            augment=not published if settings.augment is None else settings.augment,
            schedule=Schedule(batch, [steps], [(0, EPOCHS)], budget_s).as_asked(
                settings, len(folds[0].train), [EPOCHS]
            ),
            dataset_fingerprint=data.attrs["fingerprint"],
            folds_by=by,
            folds=len(folds),
            activities=activities,
            cube=cube,
            branches=kind.sized(small=not published),
        )
        return cls(config, machine, data, label, folds, skipped)

    def describe(self) -> Iterator[str]:
        config, schedule = self.config, self.config.schedule
        yield f"Cubes: {len(self.data):,}, of {', '.join(config.activities)}."
        if self.skipped:
            yield f"Skipped samples: {counted(self.skipped)}."
        yield describe_folds(config.folds, config.folds_by)
        parameters = sum(p.numel() for p in config.network(self.machine).parameters())
        shapes = Views(self.data, config.branches).shapes
        inputs = ", ".join(f"{v} {' x '.join(map(str, shape))}" for v, shape in shapes.items())
        yield f"Model: {config.model}, {parameters:,} parameters. Input: {inputs}."
        if config.augment:
            yield "Cubes are cut, stretched and slid at random, which the paper does not do."
        yield f"Device: {self.machine.device.type}, {self.machine.precision}. Seed {config.seed}."
        steps = f"{schedule.steps[0]:,} steps of {schedule.batch} a fold"
        if schedule.budget_s is None:
            yield f"Schedule: as published or set, {steps}."
        else:
            yield (
                f"Schedule: a small model for {duration(schedule.budget_s)} on one recent CPU "
                f"core, {steps}. --minutes sets another; --paper trains as published."
            )

    @contextmanager
    def fits(self, run: Path) -> Iterator[list[Fit]]:
        views = Views(self.data, self.config.branches)
        views.keep_in(run)
        yield [self._fit(number, views) for number in range(len(self.folds))]

    def save(self, run: Path, fits: list[Fit], chosen: list[Any], facts: dict[str, Any]) -> None:
        samples = [{"train": len(f.train), "validation": len(f.validation)} for f in self.folds]
        facts = {"samples": samples, "skipped": self.skipped, **facts, "chosen": chosen}
        networks = [fit.network for fit in fits if isinstance(fit.network, Classifier)]
        TrainedFolds(self.config, networks, [fold.seen for fold in self.folds], facts).save(run)

    @staticmethod
    def score(
        run: Path, data: Dataset, folder: Path, device: str | None, save: Path | None
    ) -> dict[str, Any]:
        if save:
            raise InputError(f"--save writes poses, and {run} names activities. Leave it out.")
        return activity_scores(TrainedFolds.of(*load_finished(run), choose_machine(device)), data)

    def _fit(self, number: int, views: Views) -> Fit:
        fold, config, machine = self.folds[number], self.config, self.machine
        network = config.network(machine)

        def batch(phase: int, step: int, fields: tuple[str, ...]) -> Batch:
            size, seed = config.schedule.batch, config.seed
            indices = fold.train[batch_indices(len(fold.train), size, seed, number, step)]
            indices = indices.reshape(machine.processes, -1)[machine.rank]
            inputs = views(indices)
            if config.augment:
                rng = np.random.default_rng([seed, number, step, machine.rank, 1])
                inputs = augmented(inputs, rng)
            return inputs | {"activity": torch.from_numpy(self.label[indices])}

        def validate() -> float:
            """The probability given to wrong activities: steadier than a count of mistakes."""
            found = probabilities(network, views, fold.validation)
            return 1 - float(found[np.arange(len(found)), self.label[fold.validation]].mean())

        phases = [network.phase(f"fold {number + 1}")]
        return Fit(network, phases, batch, validate, f"fold{number + 1}-{CHECKPOINT}")
