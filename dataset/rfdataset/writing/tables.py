"""A dataset's small arrays and attributes, from its measured and split takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.text import name_key
from rfdataset.products.contents import Contents
from rfdataset.products.views import NO_CAMERAS, camera_names, cameras_of, view_arrays
from rfdataset.splits.assignment import Splits
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import (
    CUBE_FRAMES,
    FORMAT_VERSION,
    GUARD,
    INNER_AXES,
    NO_SPLIT,
    Flag,
    radar_path,
)
from rfdataset.storage.records import Rows, StoredTake
from rfdataset.writing.measuring import flags_of, measures_fingerprint
from rfdataset.writing.samples import UNKNOWN_LABELS, TakeSamples
from rfradar.dsp.scales import FLOOR_DB
from rfsync import nearest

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
        "presence": "dB",
        "complex_heatmap": "ADC counts",
        "rad": "dB",
        "azimuth": "sine of the angle along the array, rising with across",
        "elevation": "sine of the angle up from the array",
        "pose2d": "pixels",
        "box2d": "pixels",
        "points": "m, m, m, m/s (positive recedes), and the radar's own intensity or SNR in dB",
    },
}


def small_arrays(
    takes: Sequence[TakeSamples], splits: Splits, contents: Contents
) -> tuple[dict[str, Array], dict[str, tuple[str, ...]]]:
    """Every array but the products' rows, and its axes, by path."""
    radars, activities = list(takes[0].record.radars), _activity_names(takes)
    people = max(take.samples["pose"].shape[1] for take in takes)
    first_row = dict.fromkeys(radars, 0)
    cameras = camera_names(map(cameras_of, takes)) if contents.views else []
    samples, frames = [], []
    for row, take in enumerate(takes):
        own: dict[str, Any] = {"pose_time_ns": take.time_ns} | take.samples
        own |= {
            "take": np.full(len(take.time_ns), row, np.int32),
            "split": splits.of_take[take.id].astype(np.int16),
            "activity": _activity_at(take, list(activities)),
            "flags": flags_of(take, contents),
        }
        own |= {path: _padded(own[path], people, fill) for path, fill in UNKNOWN_LABELS.items()}
        if cameras:
            own |= view_arrays(contents.views, take, own["pose"], cameras)
        own_frames = dict(take.frames)
        for radar in radars:
            numbers = take.frames[radar_path(radar, "row_number")]
            index = nearest(numbers, own[radar_path(radar, "frame_number")], 0)
            index = np.where(index < 0, -1, index + first_row[radar])
            own[radar_path(radar, "frame_index")] = index.astype(np.int64)
            own_frames[radar_path(radar, "row_take")] = np.full(len(numbers), row, np.int32)
            first_row[radar] += len(numbers)
        samples.append(own)
        frames.append(own_frames)
    every = _joined(samples)
    guard = every["split"] == NO_SPLIT
    arrays = {path: values[~guard] for path, values in every.items()}
    if guard.any():
        arrays |= {GUARD + path: values[guard] for path, values in every.items() if path != "split"}
    inner = INNER_AXES | {view.name: view.axes[1:] for view in contents.views}
    axes = {path: ("sample", *inner.get(path.rpartition("/")[2], ())) for path in arrays}
    by_frame, coordinates = _joined(frames), _coordinates(takes, contents, cameras)
    axes |= dict.fromkeys(by_frame, ("frame",))
    axes |= {path: (path.rpartition("/")[2],) for path in coordinates}
    return arrays | by_frame | coordinates, axes


def attributes(
    takes: Sequence[TakeSamples], splits: Splits, contents: Contents, arrays: Mapping[str, Array]
) -> dict[str, Any]:
    radars, activities = list(takes[0].record.radars), _activity_names(takes)
    records = [_summary(row, take, splits, arrays) for row, take in enumerate(takes)]
    used = {
        "profiles": {radar.profile for r in records for radar in r.radars.values()},
        "calibrations": {record.calibration for record in records},
    }
    shared = {
        table: {k: v for take in takes for k, v in take.shared.get(table, {}).items() if k in keys}
        for table, keys in used.items()
    }
    row_arrays = {path: rows for take in takes for path, rows in take.record.rows.items()}
    # A take that comes from the previous dataset lists its rows in another order.
    row_arrays = dict(sorted(row_arrays.items(), key=lambda pair: radars.index(pair[1].radar)))
    views = [view.name for view in contents.views if view.name in arrays]
    by_product = {
        product: {path: rows for path, rows in row_arrays.items() if rows.product == name}
        for name, product in contents.products.items()
    }
    reasons = {name: why for record in records for name, why in record.lacking.items()}
    people = {name for record in records for name in record.subjects}  # no name from before
    tested = [name for name in splits.plan.rules.test_subjects or () if name_key(name) in people]
    done = np.bincount(arrays["activity"] + 1, minlength=len(activities) + 1)[1:]
    return {
        "format_version": FORMAT_VERSION,
        **_MEANINGS,
        **shared,
        **contents.skeleton.to_dict(),
        "products": contents.names,
        "row_arrays": {
            path: {
                "product": rows.product,
                "radar": rows.radar,
                "mean": product.measures(rows.radar)[0],
            }
            for product, own in by_product.items()
            for path, rows in own.items()
        },
        "descriptions": [product.describe(own) for product, own in by_product.items() if own]
        + [f"Labels in {len(arrays['camera'])} cameras: {', '.join(views)}" for _ in views[:1]],
        "lacking": {
            p.name: reasons[p.name]
            for p, own in by_product.items()
            if not own and p.name in reasons
        }
        | {view.name: NO_CAMERAS for view in contents.views if not views},
        "decibel_reference": contents.decibel_reference,
        "radars": radars,
        "grid": asdict(contents.grid),
        "floor_db": FLOOR_DB,
        "sample_period_ns": contents.sample_period_ns,
        "cube_frames": CUBE_FRAMES,
        "flag_bits": {str(flag.name).lower(): flag.value for flag in Flag},
        "activity_names": list(activities.values()),
        "activity_samples": done.tolist(),
        "split_names": splits.names,
        "split_unit": splits.plan.unit,
        "split_rules": asdict(splits.plan.rules) | {"test_subjects": tested},
        "statistics": _statistics(row_arrays, contents, arrays),
        "takes": [record.model_dump(mode="json") for record in records],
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
    names = [activity.name for take in takes for activity in take.record.activities]
    return dict(sorted({name_key(name): name for name in reversed(names)}.items()))


def _activity_at(take: TakeSamples, keys: Sequence[str]) -> Ints:
    found = np.full(len(take.time_ns), -1, np.int16)
    for activity in take.record.activities:
        during = (take.time_ns >= activity.start_ns) & (take.time_ns < activity.end_ns)
        found[during] = keys.index(name_key(activity.name))
    return found


def _coordinates(
    takes: Sequence[TakeSamples], contents: Contents, cameras: Sequence[str]
) -> dict[str, Array]:
    found = {"keypoint": np.array(contents.skeleton.keypoints), "xyz": np.array(list("xyz"))}
    for rows in {path: r for take in takes for path, r in take.record.rows.items()}.values():
        found |= contents.products[rows.product].coordinates(rows)
    for view in contents.views if cameras else ():
        found |= {"camera": np.array(cameras)} | view.own_coordinates()
    return found


def _summary(
    row: int, take: TakeSamples, splits: Splits, arrays: Mapping[str, Array]
) -> StoredTake:
    own = slice(*np.searchsorted(arrays["take"], np.array([row, row + 1], np.int32)))
    counts = np.bincount(arrays["split"][own], minlength=len(splits.names))
    flags = arrays["flags"][own]
    return StoredTake(
        **dict(take.record),
        fingerprint=measures_fingerprint(take),
        people=take.samples["pose"].shape[1],
        samples={name: int(n) for name, n in zip(splits.names, counts, strict=True) if n},
        set_aside=splits.set_aside.get(take.id),
        guard_samples=len(take.time_ns) - len(flags),
        unlabelled=int((arrays["person_id"][own] < 0).all(axis=1).sum()),
        flagged={str(f.name).lower(): int(np.count_nonzero(flags & f.value)) for f in Flag},
    )


def _statistics(
    row_arrays: Mapping[str, Rows], contents: Contents, arrays: Mapping[str, Array]
) -> dict[str, Any]:
    """Means and deviations over the training split alone."""
    train, found = arrays["split"] == 0, dict[str, Any]()
    for path, rows in row_arrays.items():
        frames = np.unique(arrays[radar_path(rows.radar, "frame_index")][train])
        chosen = frames[frames >= 0] if rows.by_frame else train
        moments = contents.products[rows.product].measures(rows.radar)[:2]
        found[path] = _pooled(*(arrays[moment][chosen].astype(float) for moment in moments))
    poses = np.ma.masked_invalid(arrays["pose"][train].reshape(-1, len(contents.skeleton), 3))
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
