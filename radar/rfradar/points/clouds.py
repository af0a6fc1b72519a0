"""The points of a series of frames."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rfcore.arrays import Floats, Ints

FEATURES = ("x", "y", "z", "velocity", "intensity")
"""Metres in the array frame; m/s, positive recedes; the sensor's own measure, or SNR in dB."""
X, Y, Z, VELOCITY, INTENSITY = range(len(FEATURES))
MAX_FRAME_POINTS = 20_000
POINT = np.dtype([("frame", "<i4"), ("features", "<f4", len(FEATURES))])
"""A record of `POINTS_FILE`. A frame without points has none."""
POINTS_FILE = "points.bin"


@dataclass(frozen=True, eq=False)
class Clouds:
    """`clouds[frame]` is float32 [point, feature]. What a sensor does not measure is NaN."""

    points: Floats  # [point, feature] of all frames, in order
    count: Ints  # [frame]

    @classmethod
    def of(cls, frames: Iterable[Floats]) -> Clouds:
        frames = list(frames)
        points = np.concatenate([np.zeros((0, len(FEATURES))), *frames], dtype=np.float32)
        return cls(points, np.array([len(frame) for frame in frames], int))

    @classmethod
    def load(cls, path: Path, frames: int) -> Clouds:
        records = np.fromfile(path, POINT)
        records = records[(records["frame"] >= 0) & (records["frame"] < frames)]
        return cls(records["features"], np.bincount(records["frame"], minlength=frames))

    def to_bytes(self, first_frame: int = 0) -> bytes:
        records = np.empty(len(self.points), POINT)
        records["frame"] = first_frame + np.repeat(np.arange(len(self)), self.count)
        records["features"] = self.points
        return records.tobytes()

    def __len__(self) -> int:
        return len(self.count)

    def __getitem__(self, frame: int) -> Floats:
        return self.points[self._ends[frame] - self.count[frame] : self._ends[frame]]

    @cached_property
    def _ends(self) -> Ints:
        return self.count.cumsum()
