"""A dataset's small arrays and attributes, from its measured and split takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.skeleton import BONES, KEYPOINTS
from rfcore.text import name_key
from rfdataset.products.echoes import flags_of
from rfdataset.splits.assignment import NO_SPLIT, Splits
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import (
    CUBE_FRAMES,
    FLOOR_DB,
    FORMAT_VERSION,
    GUARD,
    SAMPLE_PERIOD_NS,
    Flag,
    Grid,
    heatmap_path,
    radar_path,
)
from rfdataset.writing.samples import UNKNOWN_LABELS, TakeSamples

_MEANINGS = {
    "frame": "On the floor below the first radar: x along its array, y forward, z up",
    "units": {
        "pose": "m",
        "time_ns": "ns on the reference time line",
        "depth": "m from the array's line",
        "across": "m along the array, from its centre",
        "range": "m",
        "doppler": "m/s, positive recedes",
        "heatmap": "dB",
        "range_doppler": "dB",
    },
}


def small_arrays(takes: Sequence[TakeSamples], splits: Splits, grid: Grid) -> dict[str, Array]:
    """Every array but heatmaps and range-Doppler frames, by path."""
    radars, activities = list(takes[0].record["radars"]), _activity_names(takes)
    people = max(take.samples["pose"].shape[1] for take in takes)
    first_row = dict.fromkeys(radars, 0)
    samples, frames = [], []
    for row, take in enumerate(takes):
        own: dict[str, Any] = take.samples | {
            "take": np.full(len(take.time_ns), row, np.int32),
            "split": splits.of_take[take.id].astype(np.int16),
            "activity": _activity_at(take, list(activities)),
            "flags": flags_of(take, grid),
        }
        own |= {path: _padded(own[path], people, fill) for path, fill in UNKNOWN_LABELS.items()}
        own_frames = dict(take.frames)
        for radar in radars:
            numbers = take.frames[radar_path(radar, "row_number")]
            index = np.searchsorted(numbers, own[radar_path(radar, "frame_number")])
            index = index + first_row[radar] if len(numbers) else np.full_like(index, -1)
            own[radar_path(radar, "frame_index")] = index.astype(np.int64)
            own_frames[radar_path(radar, "row_take")] = np.full(len(numbers), row, np.int32)
            first_row[radar] += len(numbers)
        samples.append(own)
        frames.append(own_frames)
    every = _joined(samples)
    guard = every["split"] == NO_SPLIT
    arrays = {path: values[~guard] for path, values in every.items()} | _joined(frames)
    if guard.any():
        arrays |= {GUARD + path: values[guard] for path, values in every.items() if path != "split"}
    return arrays | _coordinates(takes, grid)


def attributes(
    takes: Sequence[TakeSamples], splits: Splits, grid: Grid, arrays: Mapping[str, Array]
) -> dict[str, Any]:
    radars, activities = list(takes[0].record["radars"]), _activity_names(takes)
    records = [_summary(row, take, splits, arrays) for row, take in enumerate(takes)]
    used = {
        "profiles": {radar.get("profile") for r in records for radar in r["radars"].values()},
        "calibrations": {record.get("calibration") for record in records},
    }
    shared = {
        table: {k: v for take in takes for k, v in take.shared.get(table, {}).items() if k in keys}
        for table, keys in used.items()
    }
    has_cubes = any(radar_path(radars[0], "range_doppler") in r["rows"] for r in records)
    done = np.bincount(arrays["activity"] + 1, minlength=len(activities) + 1)[1:]
    return {
        "format_version": FORMAT_VERSION,
        **_MEANINGS,
        **shared,
        "keypoints": KEYPOINTS,
        "bones": BONES,
        "radars": radars,
        "grid": asdict(grid),
        "floor_db": FLOOR_DB,
        "sample_period_ns": SAMPLE_PERIOD_NS,
        "cube_frames": CUBE_FRAMES,
        "no_cubes": None if has_cubes else records[0].get("no_cubes", "its source has none."),
        "flag_bits": {str(flag.name).lower(): flag.value for flag in Flag},
        "activity_names": list(activities.values()),
        "activity_samples": done.tolist(),
        "split_names": splits.names,
        "split_unit": splits.plan.unit,
        "split_rules": asdict(splits.plan.rules),
        "statistics": _statistics(radars, arrays),
        "takes": records,
    }


def _joined(takes: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    paths = sorted(set().union(*takes))
    return {path: np.concatenate([take[path] for take in takes if path in take]) for path in paths}


def _padded(values: Array, people: int, fill: Any) -> Array:
    padded = np.full((len(values), people, *values.shape[2:]), fill)
    padded[:, : values.shape[1]] = values
    return padded


def _activity_names(takes: Sequence[TakeSamples]) -> dict[str, str]:
    """Each activity's first spelling, by `name_key`."""
    names = [activity["name"] for take in takes for activity in take.record["activities"]]
    return dict(sorted({name_key(name): name for name in reversed(names)}.items()))


def _activity_at(take: TakeSamples, keys: Sequence[str]) -> Ints:
    found = np.full(len(take.time_ns), -1, np.int16)
    for activity in take.record["activities"]:
        during = (take.time_ns >= activity["start_ns"]) & (take.time_ns < activity["end_ns"])
        found[during] = keys.index(name_key(activity["name"]))
    return found


def _coordinates(takes: Sequence[TakeSamples], grid: Grid) -> dict[str, Array]:
    found = {"keypoint": np.array(KEYPOINTS), "xyz": np.array(list("xyz"))}
    for take in takes:
        for name, radar in take.record["radars"].items():
            if heatmap_path(name) in take.record["rows"]:
                found["depth"], found["across"] = grid.axes_m
            if rows := take.record["rows"].get(radar_path(name, "range_doppler")):
                for axis, count in zip(("range", "doppler"), rows["shape"], strict=True):
                    first, step = radar["cube_axes"][axis]
                    found.setdefault(radar_path(name, axis), first + step * np.arange(count))
    return found


def _summary(
    row: int, take: TakeSamples, splits: Splits, arrays: Mapping[str, Array]
) -> dict[str, Any]:
    """The take's record with its counts, so that a summary needs no array."""
    own = slice(*np.searchsorted(arrays["take"], np.array([row, row + 1], np.int32)))
    counts = np.bincount(arrays["split"][own], minlength=len(splits.names))
    flags = arrays["flags"][own]
    return take.record | {
        "people": take.samples["pose"].shape[1],
        "samples": {name: int(n) for name, n in zip(splits.names, counts, strict=True) if n},
        "guard_samples": len(take.time_ns) - len(flags),
        "unlabelled": int((arrays["person_id"][own] < 0).all(axis=1).sum()),
        "flagged": {str(f.name).lower(): int(np.count_nonzero(flags & f.value)) for f in Flag},
    }


def _statistics(radars: Sequence[str], arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Means and deviations over the training split alone."""
    train, found = arrays["split"] == 0, {}
    for radar in radars:
        rows = np.unique(arrays[radar_path(radar, "frame_index")][train])
        for path, prefix, chosen in (
            (heatmap_path(radar), "", train),
            (radar_path(radar, "range_doppler"), "row_", rows[rows >= 0]),
        ):
            if (means := arrays.get(radar_path(radar, f"{prefix}mean_db"))) is not None:
                deviations = arrays[radar_path(radar, f"{prefix}std_db")]
                found[path] = _pooled(means[chosen].astype(float), deviations[chosen].astype(float))
    poses = np.ma.masked_invalid(arrays["pose"][train].reshape(-1, len(KEYPOINTS), 3))
    if poses.count():
        found["pose"] = {
            name: moment(axis=0, dtype=float).round(5).tolist()
            for name, moment in (("mean", poses.mean), ("std", poses.std))
        }
    return found


def _pooled(means: Floats, deviations: Floats) -> dict[str, float] | None:
    if not len(means):
        return None
    variance = np.mean(deviations**2) + means.var()
    return {"mean": round(float(means.mean()), 4), "std": round(float(np.sqrt(variance)), 4)}
