"""A dataset from arrays in memory: for data from elsewhere, and for tests of models."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError, raise_problems
from rfcore.skeleton import KEYPOINTS
from rfdataset.splits.plan import SplitPlan, SplitRules
from rfdataset.storage.layout import LAGS, SAMPLE_PERIOD_NS, Flag, Grid, heatmap_path, radar_path
from rfdataset.writing.assembly import assembling
from rfdataset.writing.outcome import BuildReport
from rfdataset.writing.samples import (
    TakeSamples,
    evenly_timed,
    known_labels,
    new_record,
    unknown_labels,
)
from rfdataset.writing.workers import Workers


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
    simulated: bool = True


def write_arrays(
    path: str | os.PathLike[str],
    takes: Sequence[ArrayTake],
    grid: Grid | None = None,
    split: SplitRules | None = None,
) -> BuildReport:
    """Write these takes as a dataset; their ids are `<scene>/0001` and so on."""
    grid, rules = grid or Grid(), split or SplitRules()
    samples = [_samples(take, f"{take.scene}/{n:04d}", grid) for n, take in enumerate(takes, 1)]
    plan = SplitPlan(takes={s.id: t.split for s, t in zip(samples, takes, strict=True) if t.split})
    if plan.takes:
        plan.rules, plan.unit = rules.over(plan.rules), "take"
    with assembling(Path(path), "arrays", Workers(1)) as assembly:
        assembly.run(samples, grid, "as given", plan, rules)
    return assembly.report


def _samples(take: ArrayTake, take_id: str, grid: Grid) -> TakeSamples:
    radars = list(take.heatmaps_db or take.range_doppler_db)
    if not radars:
        raise InputError(f"Take {take_id} has neither heatmaps nor range-Doppler frames.")
    count = len(take.heatmaps_db[radars[0]]) if take.heatmaps_db else 0
    count = count or len(take.range_doppler_db[radars[0]]) // LAGS
    _check_shapes(take, take_id, count, grid)
    end_ns = count * SAMPLE_PERIOD_NS
    activities = [{"name": take.activity, "start_ns": 0, "end_ns": end_ns}] if take.activity else []
    record = new_record(take_id, take.scene, subject=take.subject, activities=activities)
    record |= {"tags": list(take.tags), "simulated": take.simulated}
    labels = unknown_labels(count) if take.pose_m is None else known_labels(take.pose_m)
    if take.pose_m is not None:
        record["labels"] = "given"
    if take.pose_error_m is not None:
        labels["pose_error_m"][:] = take.pose_error_m
    labels["flags"][:] = Flag.UNLABELLED_PERSON.value * np.asarray(take.unlabelled_person, bool)
    samples = evenly_timed(record, labels, radars)
    for name in radars:
        record["radars"][name] |= {
            k: np.asarray(v).tolist() for k, v in take.radars.get(name, {}).items()
        }
        if name in take.range_doppler_db:
            record["radars"][name].setdefault("cube_axes", {"range": [0, 1], "doppler": [0, 1]})
        for path, given, step in (
            (heatmap_path(name), take.heatmaps_db.get(name), LAGS),
            (radar_path(name, "range_doppler"), take.range_doppler_db.get(name), 1),
        ):
            if given is not None:
                rows = np.ascontiguousarray(given, np.float16)
                digest = hashlib.sha256(rows.data).hexdigest()
                samples.offer(path, rows.shape[1:], partial(_pick, rows, step), take_id, digest)
    return samples


def _pick(rows: Floats, step: int, numbers: Ints) -> Floats:
    return rows[numbers // step]


def _check_shapes(take: ArrayTake, take_id: str, count: int, grid: Grid) -> None:
    needed: list[tuple[str, Floats, tuple[int, ...]]]
    needed = [(heatmap_path(n), v, (count, LAGS, *grid.shape)) for n, v in take.heatmaps_db.items()]
    for name, values in take.range_doppler_db.items():
        needed.append((f"range-Doppler of {name}", values, (LAGS * count, *values.shape[-2:])))
    problems = [
        f"{name} is not finite." for name, values, _ in needed if not np.isfinite(values).all()
    ]
    if take.pose_m is not None:
        needed.append(("pose_m", take.pose_m, (count, take.pose_m.shape[1], len(KEYPOINTS), 3)))
    problems += [
        f"{n} has shape {v.shape}, not {shape}." for n, v, shape in needed if v.shape != shape
    ]
    raise_problems(f"Take {take_id} cannot be written:", problems)
