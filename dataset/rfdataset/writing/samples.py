"""One take's samples, as every source hands them to the assembly."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.files import fingerprint
from rfcore.skeleton import KEYPOINTS
from rfdataset.storage.chunks import Array, RowFormat
from rfdataset.storage.layout import LAGS, SAMPLE_PERIOD_NS, heatmap_path, radar_path

RowSource = Callable[[Ints], Iterable[Floats]]
"""Computes the float16 rows that belong to these frame numbers. It must be picklable."""

UNKNOWN_LABELS = {
    "pose": np.float32("nan"),
    "pose_error_m": np.float32("nan"),
    "pose_views": np.uint8(0),
    "person_id": np.int32(-1),
}
"""The arrays with a `person` axis, and what each holds where nobody is."""


@dataclass
class TakeSamples:
    """Everything about a take but its split, with heatmaps and cubes left to be computed."""

    record: dict[str, Any]  # its row in the table of takes; see `new_record`
    samples: dict[str, Array]  # small arrays [sample, ...] by path
    frames: dict[str, Array]  # each radar's `row_number` and `row_time_ns` [frame] by path
    sources: dict[str, RowSource] = field(default_factory=dict)  # by the row array's path
    shared: dict[str, dict[str, Any]] = field(default_factory=dict)  # profiles and calibrations

    @property
    def id(self) -> str:
        return self.record["id"]

    @property
    def time_ns(self) -> Ints:
        return self.samples["time_ns"]

    def offer(self, path: str, shape: tuple[int, ...], source: RowSource, *inputs: Any) -> None:
        """Declare a row array. Its rows are computed again only when `inputs` change."""
        self.record["rows"][path] = {"shape": list(shape), "inputs": fingerprint(path, *inputs)}
        self.sources[path] = source

    def form(self, path: str) -> RowFormat:
        return RowFormat(tuple(self.record["rows"][path]["shape"]))

    def numbers(self, path: str) -> Ints:
        """The frame number that identifies each row of a row array."""
        for radar in self.record["radars"]:
            if path == heatmap_path(radar):
                return self.samples[radar_path(radar, "frame_number")][:, 0]
        return self.frames[path.replace("/range_doppler", "/row_number")]

    def keys(self, path: str) -> Ints:
        return row_keys(self.record["rows"][path]["inputs"], self.numbers(path))


def row_keys(inputs: str, numbers: Ints) -> Ints:
    """What identifies a row's content from build to build, wherever it is stored."""
    return np.int64(int(inputs[:15], 16)) + numbers.astype(np.int64)


def new_record(take_id: str, scene: str, **fields: Any) -> dict[str, Any]:
    """A row of the table of takes."""
    return {
        "id": take_id,
        "scene": scene,
        "recording": take_id,  # takes cut from one recording stay in one split
        "subject": None,
        "activities": [],  # name, start_ns, end_ns
        "tags": [],
        "simulated": False,
        "labels": None,  # where the poses come from
        "radars": {},  # by name: frame_period_s, and position_m and axis in the radar frame
        "rows": {},
        "dropped": {},  # samples left out, by reason
        "notes": [],
    } | fields


def unknown_labels(count: int, people: int = 1) -> dict[str, Array]:
    """The label arrays of `count` samples in which nobody is known."""
    keypoints = (count, people, len(KEYPOINTS))
    shapes = {"pose": (*keypoints, 3), "person_id": (count, people)}
    labels = {n: np.full(shapes.get(n, keypoints), fill) for n, fill in UNKNOWN_LABELS.items()}
    return labels | {"flags": np.zeros(count, np.uint8)}


def known_labels(pose_m: Floats) -> dict[str, Array]:
    """The label arrays of poses [sample, person, keypoint, xyz] that come with no error figure."""
    labels = unknown_labels(*pose_m.shape[:2])
    labels["pose"][:] = pose_m
    present = np.isfinite(pose_m).any(axis=(2, 3))
    labels["person_id"][:] = np.where(present, np.arange(pose_m.shape[1]), -1)
    return labels


def pairing_arrays(radar: str, number: Ints, offset_ns: Ints, error_ns: Ints) -> dict[str, Array]:
    """How one radar's heatmaps belong to the samples; each argument is [sample, lag]."""
    named = {"frame_number": number, "offset_ns": offset_ns, "offset_error_ns": error_ns}
    return {radar_path(radar, name): values.astype(np.int64) for name, values in named.items()}


def frame_arrays(radar: str, number: Ints, time_ns: Ints) -> dict[str, Array]:
    """One radar's usable frames; each argument is [frame]."""
    named = {"row_number": number, "row_time_ns": time_ns}
    return {radar_path(radar, name): values.astype(np.int64) for name, values in named.items()}


def evenly_timed(
    record: dict[str, Any], labels: dict[str, Array], radars: list[str]
) -> TakeSamples:
    """A take that comes without timestamps: samples at 10 Hz from time 0, and a frame per lag."""
    count, period_ns = len(labels["pose"]), SAMPLE_PERIOD_NS // LAGS
    take = TakeSamples(record, labels | {"time_ns": SAMPLE_PERIOD_NS * np.arange(count)}, {})
    number = np.arange(LAGS * count)
    offset_ns = np.tile([-period_ns // 2, period_ns // 2], (count, 1))
    for radar in radars:
        record["radars"][radar] = {"frame_period_s": period_ns / 1e9}
        unknown_ns = np.full_like(offset_ns, period_ns)
        take.samples |= pairing_arrays(radar, number.reshape(-1, LAGS), offset_ns, unknown_ns)
        take.frames |= frame_arrays(radar, number, number * period_ns)
    return take
