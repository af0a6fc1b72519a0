"""From what the user asks to a pose model's config, and that config in words."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rfcore.errors import InputError
from rfdataset.products.contents import PRODUCTS, product_class
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.engine.schedule import default_budget_s
from rfdataset.reference.pose import budget
from rfdataset.reference.pose.baseline import mean_pose_m
from rfdataset.reference.pose.config import Config
from rfdataset.reference.pose.feeds import Feed, feed_for
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.reference.settings import Settings
from rfdataset.scoring.selection import PoseSamples
from rfdataset.scoring.words import duration
from rfdataset.storage.layout import Grid
from rfsync import SAMPLE_PERIOD_NS

FEW_SAMPLES = 2000  # fewer do not cover a room
_EXAMPLE_BYTES = 1 << 22


def plan(
    train: PoseSamples,
    model: type[PoseModel],
    settings: Settings,
    machine: Machine,
    earlier: Config | None = None,
) -> Config:
    """`earlier` is the config of the run that gives the first weights, and so the size."""
    data, feed = train.data, feed_for(model, Grid.from_dict(train.data.attrs["grid"]))
    published = settings.paper or (settings.minutes is None and machine.device.type != "cpu")
    movable = feed.mover(data, 1) is not None
    if settings.augment and not movable:
        raise InputError(
            "--augment needs heatmaps of a level first radar and upright other ones, and "
            f"{settings.model} on {data.path} has other inputs or mountings. Leave the option out."
        )
    windowed = movable and "whole_maps" in model.options and not (published or settings.whole_maps)
    windowed = earlier.shape.windowed if earlier else windowed
    augment = settings.augment
    if augment is None:
        augment = movable and not (published or windowed or model.augments_itself)
    context = earlier.context if earlier else settings.context or model.contexts[not published]
    field = data.fields_of(model.reads)[0]
    chosen = train.spread(1 + _EXAMPLE_BYTES // data.store.form(field).row_bytes)
    base, rows = _shape(train, feed, context, augment), data.read(chosen, [field])[field]
    base = replace(base, windowed=windowed)
    shapes = [
        feed.fitted(replace(base, coarsening=coarsening, narrowing=narrowing), model, rows)
        for coarsening, narrowing in (
            [(earlier.shape.coarsening, earlier.shape.narrowing)] if earlier else model.sizes
        )
    ]
    if published:
        shape, steps = shapes[0], budget.published_schedule(model(shapes[0]), len(train))
    else:
        asked_s = 60 * settings.minutes if settings.minutes else None
        budget_s = float(asked_s or default_budget_s(len(train), model.sample_s))
        shape = budget.largest_affordable(model.sized_as(), shapes, budget_s)
        steps = budget.budget_schedule(model(shape), shape, budget_s)
    steps = steps.as_asked(settings, len(train), [phase.epochs for phase in model(shape).phases()])
    period_ns = data.attrs["sample_period_ns"]
    own = [] if model.reads in PRODUCTS else data.attrs["products"]
    return Config(
        model=str(settings.model),
        seed=settings.seed,
        context=context,
        augment=augment,
        shape=shape,
        schedule=steps,
        dataset_fingerprint=data.attrs["fingerprint"],
        radars=data.radars,
        grid=data.attrs["grid"],
        product=next((name for name in own if product_class(name).name == model.reads), None),
        sample_period_ns=None if period_ns == SAMPLE_PERIOD_NS else period_ns,
        started_from=earlier.fingerprint if earlier else None,
    )


def _shape(train: PoseSamples, feed: Feed, context: int, augment: bool) -> Shape:
    """What the labels and the radars decide. The feed adds the rest."""
    pose_m = train.pose_m[train.spread(10_000)]
    if augment and (mover := feed.mover(train.data, 1)):
        pose_m = np.resize(pose_m, (max(len(pose_m), FEW_SAMPLES), *pose_m.shape[1:]))
        pose_m = mover.draw(pose_m, np.random.default_rng(0)).of_poses(pose_m)
    # Quantiles, so that one wild label does not stretch the pose volume.
    bounds_m = np.nanquantile(pose_m, [0.0005, 0.9995], axis=(0, 1))
    return Shape(
        radars=len(train.data.radars),
        frames=context,
        cells=(),
        mean_pose_m=mean_pose_m(pose_m).astype(float).round(3).tolist(),
        bounds_m=bounds_m.astype(float).round(2).tolist(),
        mountings=[_mounting(train, name, feed.unknown_height_m) for name in train.data.radars],
        skeleton=train.data.skeleton,
        unlabelled=np.flatnonzero(np.isnan(train.pose_m).all(axis=(0, 2))).tolist() or None,
    )


def _mounting(train: PoseSamples, radar: str, height_m: float) -> list[list[float]]:
    """A radar's usual position and axis in training. If unknown, the first alone lies level."""
    records = [train.data.takes[take].radars[radar] for take in np.unique(train.take)]
    known = [[r.position_m, r.axis] for r in records if r.position_m is not None]
    guess = [[0, 0, height_m], [1, 0, 0] if radar == train.data.radars[0] else [0, 0, 1]]
    position_m, axis = np.median(np.array(known or [guess]), axis=0)
    return [position_m.round(3).tolist(), (axis / np.linalg.norm(axis)).round(4).tolist()]


def describe(config: Config, samples: int, machine: Machine) -> Iterator[str]:
    """What will be trained, and where that departs from the paper."""
    shape, steps = config.shape, config.schedule
    model = config.model_class(shape)
    phases = model.phases()
    used = sum(p.numel() for part in phases[-1].trains for p in part.parameters())
    width = (
        "at full size" if shape.narrowing == 1 else f"1/{shape.narrowing} as wide as at full size"
    )
    yield (
        f"Model: {config.model}, layers {width}, {used:,} parameters. "
        f"Input: {config.feed.describe(shape)}."
    )
    if model.paper_radars not in (None, shape.radars):
        radars = f"{shape.radars}, where the paper has {model.paper_radars}"
        yield f"It has one sub-encoder per radar: {radars}."
    if shape.windowed:
        yield "The model reads a window about a detected person, which the paper does not do."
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
            count * budget.step_seconds(model, shape, phase, steps.batch)
            for phase, count in zip(phases, steps.steps, strict=True)
        )
        yield f"Schedule: as published or set, about {duration(seconds)} on one recent CPU core."
    else:
        yield "Schedule: as published or set."
    for number, (phase, count) in enumerate(zip(phases, steps.steps, strict=True), 1):
        epochs = count * steps.batch / samples
        yield f"  {number}. {phase.name}: {count:,} steps of {steps.batch} ({epochs:,.1f} epochs)"
