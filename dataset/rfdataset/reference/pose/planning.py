"""From what the user asks to a run's config, and that config in words."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rfcore.errors import InputError, raise_problems
from rfdataset.reference.activity.folds import FOLDS, LEAKS
from rfdataset.reference.activity.networks import ACTIVITY_MODELS
from rfdataset.reference.catalogue import CROPPING, OUR_MODEL, builder
from rfdataset.reference.engine import schedule
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.engine.reporting import duration
from rfdataset.reference.engine.runs import Config
from rfdataset.reference.pose.augmentation import Mover
from rfdataset.reference.pose.metrics import mean_pose_m
from rfdataset.reference.pose.model import Shape
from rfdataset.reference.pose.models import cropping
from rfdataset.reference.pose.selection import PoseSamples
from rfdataset.storage.layout import LAGS, Grid

COARSEST_CELL_M = 0.2
FEW_SAMPLES = 2000  # fewer do not cover a room, so they are augmented unless the user says no
BUDGET_CONTEXT = 5  # coarse cells blur the limbs, so the heading has to come from motion
OUR_CONTEXT = 13
OUR_SIZES = ((4, 1), (4, 2))
MAX_CONTEXT = 32
MAX_MINUTES = 43_200
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the trainer."""

    model: str = "rfpose-ot"
    minutes: float | None = None  # a budget, in minutes of one CPU core
    paper: bool = False  # the published size and schedule, even on a CPU
    context: int | None = None  # consecutive samples per input
    augment: bool | None = None
    seed: int = 0
    device: str | None = None
    folds: str | None = None  # of an activity model: by person, take or antenna
    max_folds: int | None = None  # train only the first ones

    def __post_init__(self) -> None:
        if self.model not in ACTIVITY_MODELS:
            builder(self.model)
        raise_problems("These settings cannot be used:", self._problems())

    def _problems(self) -> Iterator[str]:
        if self.minutes is not None and not 0 < self.minutes <= MAX_MINUTES:
            yield f"--minutes is {self.minutes:g}; it must be above 0 and at most {MAX_MINUTES:,}."
        if self.minutes is not None and self.paper:
            yield "--minutes and --paper each set the schedule. Give one of them."
        if self.context is not None and not 1 <= self.context <= MAX_CONTEXT:
            yield f"--context is {self.context}; it must be from 1 to {MAX_CONTEXT}."
        if self.model in ACTIVITY_MODELS and self.context is not None:
            yield f"--context is for pose models; {self.model} reads whole cubes."
        if self.model not in ACTIVITY_MODELS and (self.folds or self.max_folds):
            yield f"--folds and --max-folds are for {', '.join(ACTIVITY_MODELS)}."
        if self.folds not in (None, *LEAKS):
            yield f"--folds is '{self.folds}'; it must be one of {', '.join(LEAKS)}."
        if self.max_folds is not None and not 1 <= self.max_folds <= FOLDS:
            yield f"--max-folds is {self.max_folds}; it must be from 1 to {FOLDS}."
        if not 0 <= self.seed <= MAX_SEED:
            yield f"--seed is {self.seed}; it must be from 0 to {MAX_SEED}."


def plan(train: PoseSamples, settings: Settings, machine: Machine) -> Config:
    data, build = train.data, builder(settings.model)
    published = settings.paper or (settings.minutes is None and machine.device.type != "cpu")
    movable = Mover.of(data, 1) is not None
    if settings.augment and not movable:
        raise InputError(
            f"--augment needs a level first radar and upright other ones, and {data.path} has "
            "other or unknown mountings. Leave the option out."
        )
    augment, ours = settings.augment, settings.model == OUR_MODEL
    if augment is None:  # our model jitters its own windows, which costs far less
        augment = movable and not published and not ours and len(train) < FEW_SAMPLES

    context = settings.context or (OUR_CONTEXT if ours else 1 if published else BUDGET_CONTEXT)
    coarsest_m = cropping.CELL_M if settings.model in CROPPING else COARSEST_CELL_M
    sizes = OUR_SIZES if ours else schedule.SIZES
    shapes = [_shape(train, context, augment, coarsest_m, *size) for size in sizes]
    if published:
        shape, steps = shapes[0], schedule.published_schedule(build(shapes[0]), len(train))
    else:
        asked_s = 60 * settings.minutes if settings.minutes else None
        budget_s = float(asked_s or schedule.default_budget_s(len(train)))
        # An ablation has the size of the whole model, or it would compare sizes too.
        whole = builder("rfpose-ot") if settings.model.startswith("rfpose-ot") else build
        shape = schedule.largest_affordable(whole, shapes, budget_s)
        steps = schedule.budget_schedule(build(shape), shape, budget_s)
    return Config(
        model=settings.model,
        seed=settings.seed,
        context=context,
        augment=augment,
        shape=shape,
        schedule=steps,
        dataset_fingerprint=data.attrs["fingerprint"],
        radars=data.radars,
        grid=data.attrs["grid"],
    )


def _shape(
    train: PoseSamples,
    context: int,
    augment: bool,
    coarsest_m: float,
    coarsening: int,
    narrowing: int,
) -> Shape:
    grid = Grid.from_dict(train.data.attrs["grid"])
    coarsening = max(1, min(coarsening, math.floor(coarsest_m / grid.cell_m + 1e-6), *grid.shape))
    pose_m = train.pose_m[train.spread(10_000)]
    mover = Mover.of(train.data, coarsening) if augment else None
    if mover:
        pose_m = np.resize(pose_m, (max(len(pose_m), FEW_SAMPLES), *pose_m.shape[1:]))
        pose_m = mover.draw(pose_m, np.random.default_rng(0)).of_poses(pose_m)
    # Quantiles, so that one wild label does not stretch the pose volume.
    bounds_m = np.nanquantile(pose_m, [0.0005, 0.9995], axis=(0, 1))
    return Shape(
        radars=len(train.data.radars),
        frames=LAGS * context,
        cells=(grid.shape[0] // coarsening, grid.shape[1] // coarsening),
        mean_pose_m=mean_pose_m(pose_m).astype(float).round(3).tolist(),
        bounds_m=bounds_m.astype(float).round(2).tolist(),
        coarsening=coarsening,
        narrowing=narrowing,
        cell_m=grid.cell_m * coarsening,
        corner_m=[grid.depth_m[0], grid.across_m[0]],
        mountings=[_mounting(train, name) for name in train.data.radars],
    )


def _mounting(train: PoseSamples, radar: str) -> list[list[float]]:
    """A radar's usual position and axis in training. If unknown, the first alone lies level."""
    records = [train.data.attrs["takes"][take]["radars"][radar] for take in np.unique(train.take)]
    known = [[r["position_m"], r["axis"]] for r in records if r.get("position_m") is not None]
    guess = [[0, 0, 1], [1, 0, 0] if radar == train.data.radars[0] else [0, 0, 1]]
    position_m, axis = np.median(known or [guess], axis=0)
    return [position_m.round(3).tolist(), (axis / np.linalg.norm(axis)).round(4).tolist()]


def describe(config: Config, samples: int, machine: Machine) -> Iterator[str]:
    """What will be trained, and where that departs from the paper."""
    shape, steps = config.shape, config.schedule
    model = builder(config.model)(shape)
    phases = model.phases()
    used = sum(p.numel() for part in phases[-1].trains for p in part.parameters())
    full = "as published" if config.model.startswith("rfpose-ot") else "as at full size"
    width = full if shape.narrowing == 1 else f"1/{shape.narrowing} as wide {full}"
    cell_cm = 100 * shape.coarsening * config.grid["cell_m"]
    yield (
        f"Model: {config.model}, layers {width}, {used:,} parameters. Input: {shape.frames} "
        f"heatmaps per radar, {shape.cells[0]} x {shape.cells[1]} cells of {cell_cm:g} cm."
    )
    if shape.radars != 2 and config.model != OUR_MODEL:
        yield f"It has one sub-encoder per radar: {shape.radars}, where the paper has 2."
    if config.augment:
        yield "Samples are mirrored, turned and slid at random, which the paper does not do."
    processes = f", {machine.processes} processes" if machine.processes > 1 else ""
    yield f"Device: {machine.device.type}{processes}, {machine.precision}. Seed {config.seed}."
    if steps.budget_s is not None:
        yield (
            f"Schedule: fitted to a budget of {duration(steps.budget_s)} on one recent CPU core. "
            "--minutes sets another; --paper, the default on a GPU, trains as published."
        )
    elif machine.device.type == "cpu":
        seconds = sum(
            count * schedule.step_seconds(model, shape, phase, steps.batch)
            for phase, count in zip(phases, steps.steps, strict=True)
        )
        yield f"Schedule: as published, about {duration(seconds)} on one recent CPU core."
    else:
        yield "Schedule: as published."
    for number, (phase, count) in enumerate(zip(phases, steps.steps, strict=True), 1):
        epochs = count * steps.batch / samples
        yield f"  {number}. {phase.name}: {count:,} steps of {steps.batch} ({epochs:,.1f} epochs)"
