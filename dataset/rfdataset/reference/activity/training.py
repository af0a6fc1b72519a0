"""Planning an activity model's run, and training its folds."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfcore.files import write_json
from rfdataset.reading import dataset as reader
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.activity.augmentation import augmented
from rfdataset.reference.activity.cubes import Views, cube_layout, usable_cubes
from rfdataset.reference.activity.evaluation import cross_validated, describe_folds
from rfdataset.reference.activity.folds import Fold, make_folds, units
from rfdataset.reference.activity.networks import EPOCHS, Classifier, branches
from rfdataset.reference.activity.stored import ActivityConfig, TrainedFolds, probabilities
from rfdataset.reference.engine.devices import Machine, joined
from rfdataset.reference.engine.loop import History, Trainer
from rfdataset.reference.engine.phases import Batch
from rfdataset.reference.engine.reporting import counted, duration
from rfdataset.reference.engine.runs import CHECKPOINT, FORMAT_VERSION
from rfdataset.reference.engine.schedule import BATCH, BUDGET_BATCH, Schedule, default_budget_s
from rfdataset.reference.pose.batches import batch_indices
from rfdataset.reference.pose.pictures import draw_curves
from rfdataset.reference.pose.planning import Settings

# Seconds of a small model's step on one core of an AMD EPYC (Zen 5), at its largest input.
STEP_S = {"3d-open": 0.045, "efficientnet-spectrogram": 0.028, "efficientnet-3d": 0.08}


@dataclass(frozen=True)
class ActivityTraining:
    config: ActivityConfig
    machine: Machine
    data: Dataset
    label: Ints  # [sample], in `config.activities`
    folds: list[Fold]
    skipped: dict[str, int]

    @classmethod
    def plan(cls, dataset: Path, settings: Settings, machine: Machine) -> ActivityTraining:
        """Of the train and validation splits alone: nothing here sees a test set."""
        if machine.device.type == "cpu":  # where bfloat16 halves the speed of these networks
            machine = replace(machine, bfloat16=False)
        whole, model = cross_validated(reader.open(dataset)), settings.model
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
                f"splits of {dataset} have {f'only {activities[0]!r}' if activities else 'none'}"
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
            steps = max(1, int(budget_s / len(folds) / STEP_S[model]))
        config = ActivityConfig(
            model=model,
            seed=settings.seed,
            augment=not published if settings.augment is None else settings.augment,
            schedule=Schedule(batch, [steps], [(0, EPOCHS)], budget_s),
            dataset_fingerprint=data.attrs["fingerprint"],
            folds_by=by,
            folds=len(folds),
            activities=activities,
            cube=cube,
            branches=branches(model, small=not published),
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
            yield f"Schedule: as published, {steps}."
        else:
            yield (
                f"Schedule: a small model for {duration(schedule.budget_s)} on one recent CPU "
                f"core, {steps}. --minutes sets another; --paper trains as published."
            )

    def train(self, run: Path, announce: Callable[[str], object]) -> None:
        # A finished fold keeps its checkpoint until the last one ends, and resumes at its end.
        checkpoints = [run / f"fold{n + 1}-{CHECKPOINT}" for n in range(len(self.folds))]
        if checkpoints[0].exists():
            announce("Resuming from the last checkpoint.")
        views = Views(self.data, self.config.branches)
        networks = [self.config.network(self.machine) for _ in self.folds]
        with joined(self.machine):
            views.keep_in(run)
            histories = [
                self._fit(number, network, views, checkpoints[number])
                for number, network in enumerate(networks)
            ]
        if self.machine.rank:
            return
        curve = [point for history in histories for point in history.curve]
        write_json(run / "curves.json", {"format_version": FORMAT_VERSION, "curve": curve})
        draw_curves(curve, run / "curves.png", "%")
        facts = {
            "samples": [
                {"train": len(f.train), "validation": len(f.validation)} for f in self.folds
            ],
            "skipped": self.skipped,
            "device": self.machine.device.type,
            "precision": self.machine.precision,
            "processes": self.machine.processes,
            "chosen": [history.best for history in histories],
        }
        TrainedFolds(self.config, networks, [fold.seen for fold in self.folds], facts).save(run)

    def _fit(self, number: int, network: Classifier, views: Views, checkpoint: Path) -> History:
        fold, config, machine = self.folds[number], self.config, self.machine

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
        return Trainer(
            network, phases, config.schedule, machine, config.seed, batch, validate, checkpoint
        ).fit()
