"""The numbers behind each chart, rounded, as JSON values."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rfcapture import Take
from rfcapture.health import TakeHealth
from rfcapture.subjects import names_in
from rfcore.arrays import Floats
from rfcore.rigid import Rigid
from rfcore.text import name_key
from rfdataset import Dataset
from rfdataset.storage.records import TakeRecord, Transform

_GAPS = 100  # of one stream: the longest
_KNOTS = 20
_FLOOR_CELL_M = 0.25
_FLOOR_REACH_M = 30.0


def rounded(values: ArrayLike, digits: int = 3) -> Any:
    """Nested lists with None for NaN, which JSON lacks."""
    values = np.asarray(values, float)
    return np.where(np.isfinite(values), values.round(digits), None).tolist()  # type: ignore[call-overload]


def kept_s(take: Take) -> tuple[float, float]:
    """What is left after trimming."""
    return (take.start_ns - take.span_ns[0]) / 1e9, (take.end_ns - take.span_ns[0]) / 1e9


def streams(take: Take, health: TakeHealth) -> dict[str, Any]:
    """The time line and the clock fits. Times are seconds from the untrimmed start."""
    if not health.streams:
        return {}
    start_ns, rows = take.span_ns[0], []
    for name, found in health.streams.items():
        stream = take.streams[name]
        gaps = sorted(found.gaps, key=lambda gap: -gap.frames)[:_GAPS]
        row = {"name": name, "frames": found.frames, "lost": found.lost}
        row["span_s"] = rounded((stream.time_ns[[0, -1]] - start_ns) / 1e9)
        row["gaps_s"] = rounded([(gap.start_s, gap.end_s) for gap in gaps])
        shown = np.linspace(0, len(stream) - 1, _KNOTS).astype(int)
        row["at_s"] = rounded((stream.time_ns[shown] - start_ns) / 1e9, 1)
        row["error_ms"] = rounded(stream.error_ns[shown] / 1e6)
        if stream.clock is not None:
            ahead_ns = stream.stamp_ns[shown] - stream.clock.to_reference(stream.stamp_ns[shown])
            row["drift_ms"] = rounded((ahead_ns - ahead_ns[0]) / 1e6)
        rows.append(row)
    return {
        "streams": rows,
        "kept_s": kept_s(take),
        "seconds": health.seconds,
    }


def cameras(names: Sequence[str], poses: Sequence[Rigid]) -> list[dict[str, Any]]:
    """Each camera's centre and a point ahead of it. `poses` map from the cameras' frames."""
    sight_m = np.array([[0, 0, 0], [0, 0, 0.5]])
    return [
        {"name": name, "sight_m": rounded(pose.apply(sight_m), 2)}
        for name, pose in zip(names, poses, strict=True)
    ]


def rig(data: Dataset, record: TakeRecord, pose_m: Floats) -> dict[str, Any]:
    """One take's cameras, radars and walked path, in the radar frame."""
    stored = data.attrs.get("calibrations", {}).get(record.calibration, [])
    poses = [
        record.radar_from_world.rigid @ Transform(**camera["camera_from_world"]).rigid.inverse()
        for camera in stored
        if record.radar_from_world
    ]
    keys = "position_m", "axis", "source", "mapping_error_m", "time_offset_ns"
    shown = np.linspace(0, len(pose_m) - 1, min(len(pose_m), 100)).astype(int)
    return {
        "cameras": cameras([camera["name"] for camera in stored], poses),
        "radars": [
            {"name": name} | {key: getattr(radar, key) for key in keys}
            for name, radar in record.radars.items()
            if radar.position_m
        ],
        "paths_m": rounded(_on_floor(data, pose_m[shown]).swapaxes(0, 1), 2),
    }


def median(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known)) if known.size else 0.0


def keypoints(data: Dataset) -> dict[str, Any] | None:
    """How often each keypoint of a labelled person is known, and how well."""
    present = data.array("person_id") >= 0
    if not present.any():
        return None
    error_cm = 100 * data.array("pose_error_m")[present]
    known = [column[np.isfinite(column)] for column in error_cm.T]
    spread = [np.quantile(column, [0.5, 0.95]) if column.size else [np.nan] * 2 for column in known]
    return {
        "names": data.skeleton.keypoints,
        "error_cm": rounded(np.array(spread).T, 2),
        "known": rounded(np.isfinite(data.array("pose")[present][..., 0]).mean(axis=0)),
    }


def floor(data: Dataset) -> dict[str, Any] | None:
    """Seconds that people spent in each cell [y, x] of the floor, by split."""
    where_m = _on_floor(data, data.array("pose"))
    known = (np.abs(where_m) < _FLOOR_REACH_M).all(axis=-1)
    if not known.any():
        return None
    split = np.broadcast_to(data.array("split")[:, None], known.shape)[known]
    cells = np.floor(where_m[known] / _FLOOR_CELL_M).astype(int)
    first, last = np.minimum(cells.min(axis=0), 0) - 1, np.maximum(cells.max(axis=0), 0) + 1
    counts = np.zeros((len(data.attrs["split_names"]), *(last - first + 1)[::-1]))
    np.add.at(counts, (split, *(cells - first).T[::-1]), data.attrs["sample_period_ns"] / 1e9)
    return {
        "first_m": rounded((first + 0.5) * _FLOOR_CELL_M),
        "cell_m": _FLOOR_CELL_M,
        "splits": [
            {"name": name, "seconds": rounded(np.where(count > 0, count, np.nan), 1)}
            for name, count in zip(data.attrs["split_names"], counts, strict=True)
            if count.any()
        ],
    }


def balance(data: Dataset) -> dict[str, dict[str, Counter[str]]]:
    """Samples by kind of label, then split, then label."""
    names = [*data.attrs["activity_names"], "none"]  # so that -1 is none
    found: dict[str, dict[str, Counter[str]]] = {"activity": {}, "subject": {}, "scene": {}}
    people = (record.subject_names or names_in(record.subject) for record in reversed(data.takes))
    typed = {name_key(name): name for names in people for name in names}  # the first spelling
    for number, split in enumerate(data.attrs["split_names"]):
        if not (chosen := data.array("split") == number).any():
            continue
        for by_split in found.values():
            by_split[split] = Counter()
        found["activity"][split].update(np.take(names, data.array("activity")[chosen]).tolist())
        for record in data.takes:
            if count := record.samples.get(split):
                found["scene"][split][record.scene] += count
                found["subject"][split][
                    "+".join(typed[key] for key in record.subjects) or "none"
                ] += count
    return found


def _on_floor(data: Dataset, pose_m: Floats) -> Floats:
    """[..., xy] of poses [..., keypoint, xyz]."""
    return np.ma.masked_invalid(pose_m[..., data.skeleton.torso, :2]).mean(axis=-2).filled(np.nan)
