"""A dataset from arrays in memory: for data from elsewhere, and for tests of models."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError, raise_problems
from rfcore.skeleton import BODY, Skeleton
from rfdataset.products.contents import Contents
from rfdataset.splits.plan import SplitPlan, SplitRules
from rfdataset.storage.layout import LAGS, Flag, Grid
from rfdataset.writing.assembly import assembling
from rfdataset.writing.outcome import BuildReport
from rfdataset.writing.samples import Offer, TakeSamples, evenly_timed, known_labels, unknown_labels
from rfdataset.writing.workers import Workers
from rfradar.points.clouds import FEATURES
from rfsync import SAMPLE_PERIOD_NS


@dataclass(frozen=True)
class ArrayTake:
    """Consecutive samples at 10 Hz, with radar frames at 20 Hz. Radars are the mappings' keys."""

    heatmaps_db: Mapping[str, Floats] = field(default_factory=dict)  # [sample, lag, depth, across]
    range_doppler_db: Mapping[str, Floats] = field(default_factory=dict)  # [frame, range, doppler]
    pose_m: Floats | None = None  # [sample, person, keypoint, xyz] in the radar frame
    pose_error_m: Floats | None = None  # [sample, person, keypoint]
    unlabelled_person: Any = False  # [sample]
    scene: str = "scene"
    subject: str | None = None
    activity: str | None = None
    tags: Sequence[str] = ()
    split: str | None = None  # train, test or validation, to overrule the ratio
    radars: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # position_m and axis
    simulated: bool = False
    points: Mapping[str, Floats] = field(default_factory=dict)  # [sample, point, feature]


def write_arrays(
    path: str | os.PathLike[str],
    takes: Sequence[ArrayTake],
    grid: Grid | None = None,
    split: SplitRules | None = None,
    skeleton: Skeleton = BODY,
) -> BuildReport:
    """Write these takes as a dataset; their ids are `<scene>/0001` and so on.

    Args:
        path: The dataset to write.
        takes: Their arrays.
        grid: The heatmaps' grid, if it is not the default one.
        split: The rules of the split.
        skeleton: The poses' keypoints and bones.

    Returns:
        The build's report.

    Examples:
        >>> mine = rfdataset.ArrayTake(
        ...     heatmaps_db={"horizontal": np.zeros((50, 2, 160, 200))},
        ...     pose_m=np.ones((50, 1, 14, 3)),
        ... )
        >>> rfdataset.write_arrays("mine.zarr", [mine], split=rfdataset.SplitRules("100/0"))
    """
    rules = split or SplitRules()
    contents = Contents.of(("heatmap", "cube", "points"), grid, skeleton, "as given")
    samples = [_samples(take, f"{take.scene}/{n:04d}", contents) for n, take in enumerate(takes, 1)]
    plan = SplitPlan(takes={s.id: t.split for s, t in zip(samples, takes, strict=True) if t.split})
    if plan.takes:
        rules = replace(rules, by="take")
        plan.rules, plan.unit = rules.over(plan.rules), "take"
    used = {rows.product for take in samples for rows in take.record.rows.values()}
    contents = replace(contents, products={n: p for n, p in contents.products.items() if n in used})
    with assembling(Path(path), "arrays", Workers(1)) as assembly:
        assembly.run(samples, contents, plan, rules)
    return assembly.report


def _samples(take: ArrayTake, take_id: str, contents: Contents) -> TakeSamples:
    given = {"heatmap": take.heatmaps_db, "points": take.points, "cube": take.range_doppler_db}
    radars = list(dict.fromkeys(name for arrays in given.values() for name in arrays))
    if not radars:
        raise InputError(f"Take {take_id} has neither heatmaps, points nor range-Doppler frames.")
    by_sample = [*take.heatmaps_db.values(), *take.points.values()]
    count = len(by_sample[0]) if by_sample else len(take.range_doppler_db[radars[0]]) // LAGS
    _check_shapes(take, take_id, count, contents)
    labels = unknown_labels(count, 1, len(contents.skeleton))
    labels = labels if take.pose_m is None else known_labels(take.pose_m)
    if take.pose_error_m is not None:
        labels["pose_error_m"][:] = take.pose_error_m
    labels["flags"][:] = Flag.UNLABELLED_PERSON.value * np.asarray(take.unlabelled_person, bool)

    offers = []
    for name, arrays in given.items():
        product = contents.products[name]
        by_frame = product.axes[0] == "frame"
        steps = dict.fromkeys(product.axes[1:], (0, 1)) if by_frame else None
        for radar, values in arrays.items():
            rows = np.ascontiguousarray(values, product.dtype)
            inputs = take_id, hashlib.sha256(rows.data).hexdigest()
            source = partial(_pick, rows, 1 if by_frame else LAGS)
            offers.append(Offer.of(product, radar, rows.shape[1:], source, *inputs, steps=steps))
    samples, frames = evenly_timed(count, radars)
    whole = {"start_ns": 0, "end_ns": count * SAMPLE_PERIOD_NS}
    return TakeSamples.of(
        labels | samples,
        frames,
        offers,
        id=take_id,
        scene=take.scene,
        subject=take.subject,
        activities=[{"name": take.activity} | whole] if take.activity else [],
        tags=list(take.tags),
        simulated=take.simulated,
        labels=None if take.pose_m is None else "given",
        radars={
            name: {k: np.asarray(v).tolist() for k, v in take.radars.get(name, {}).items()}
            for name in radars
        },
    )


def _pick(rows: Floats, step: int, numbers: Ints) -> Floats:
    return rows[numbers // step]


def _check_shapes(take: ArrayTake, take_id: str, count: int, contents: Contents) -> None:
    needed: list[tuple[str, Floats, tuple[int, ...]]]
    cells = contents.grid.shape
    needed = [(f"heatmap_{n}", v, (count, LAGS, *cells)) for n, v in take.heatmaps_db.items()]
    for name, values in take.range_doppler_db.items():
        needed.append((f"range-Doppler of {name}", values, (LAGS * count, *values.shape[-2:])))
    problems = [
        f"{name} is not finite." for name, values, _ in needed if not np.isfinite(values).all()
    ]
    for name, values in take.points.items():
        needed.append((f"points_{name}", values, (count, values.shape[-2], len(FEATURES))))
    if take.pose_m is not None:
        shape = (count, take.pose_m.shape[1], len(contents.skeleton), 3)
        needed.append(("pose_m", take.pose_m, shape))
    problems += [
        f"{n} has shape {v.shape}, not {shape}." for n, v, shape in needed if v.shape != shape
    ]
    raise_problems(f"Take {take_id} cannot be written:", problems)
