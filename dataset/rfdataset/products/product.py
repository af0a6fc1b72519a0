"""What a product is: something that is computed from one radar's frames, a row at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import rfradar
from rfcore.arrays import Floats, Ints
from rfcore.rigid import Rigid
from rfcore.skeleton import Skeleton
from rfdataset.preprocessing import RadarFrames
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import Grid, radar_path
from rfdataset.storage.records import RadarRecord, Rows

DECIBEL_REFERENCE = "an amplitude of one ADC count"
_AS_FLOAT32 = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
"""Looking a float16 up by its bits is faster than NumPy's conversion."""


@dataclass(frozen=True)
class Radar:
    """One radar of a recording. It holds no open file, so it can be sent to another process."""

    name: str
    open: Callable[[], Any]  # its `rfradar.Capture`, or the `rfradar.Clouds` of its own points
    profile: rfradar.Profile | None  # None for a radar that gives only points
    frames: RadarFrames
    radar_from_array: Rigid | None = None  # None if its placement is unknown
    channels: str = ""  # a fingerprint of its calibration, if that is not the recording's own

    @property
    def mirrored(self) -> bool:
        """Whether it is mounted the other way up. `across` is then turned round in its heatmaps."""
        mounting = self.radar_from_array
        return mounting is not None and bool(max(mounting.rotation[:, 0], key=abs) < 0)


class Product:
    """A lab's own needs `name`, `axes`, `shape` and `rows`. The rest has defaults."""

    name: ClassVar[str]
    axes: ClassVar[tuple[str, ...]]  # "sample" or "frame", then those of a row
    dtype: ClassVar[str] = "float32"
    revision: ClassVar[int] = 1  # raise it when the values change, and builds compute them again

    def __init__(self, grid: Grid | None = None) -> None:
        self.grid = grid or Grid()

    def path(self, radar: str) -> str:
        """Of its array in the dataset."""
        by_sample = self.axes[0] == "sample"
        return f"{self.name}_{radar}" if by_sample else radar_path(radar, self.name)

    def lacking(self, radar: Radar) -> str | None:
        """Why this radar cannot give it, if so."""
        return None if radar.profile else f"radar '{radar.name}' gives points, and no raw frames."

    def shape(self, radar: Radar) -> tuple[int, ...]:
        """Of one row."""
        raise NotImplementedError

    def rows(self, radar: Radar, frames: Ints) -> Iterable[Array]:
        """A row for each of these places in `radar.open()`.

        A sample's frame is the one nearest to its time, and a raw one has both its neighbours.
        """
        raise NotImplementedError

    def inputs(self, radar: Radar) -> tuple[Any, ...]:
        """What else than the radar's files its rows depend on, as JSON values."""
        return ()

    def steps(self, radar: Radar) -> dict[str, tuple[float, float]]:
        """The first value and the step of each evenly spaced axis."""
        return {}

    def coordinates(self, rows: Rows) -> dict[str, Array]:
        """The values along its axes, by their array's path."""
        sizes = dict(zip(rows.axes[1:], rows.shape, strict=True))
        return {
            radar_path(rows.radar, axis): first + step * np.arange(sizes[axis])
            for axis, (first, step) in rows.steps.items()
        }

    def measures(self, radar: str) -> list[str]:
        """The paths of what `measure` gives. The first two are a row's mean and deviation."""
        return [radar_path(radar, f"{self.name}_{moment}") for moment in ("mean", "std")]

    def measure(self, rows: Iterable[Array], radar: RadarRecord, pose_m: Floats) -> list[Array]:
        """[row] of each measure of a take. `pose_m` is its [sample, person, keypoint, xyz]."""
        return columns([moments(widened(row)) for row in rows], 2)

    def flags(
        self, name: str, radar: RadarRecord, samples: Mapping[str, Array], skeleton: Skeleton
    ) -> Ints | int:
        """[sample] bits of `Flag`, from a measured take's small arrays."""
        return 0

    def describe(self, arrays: Mapping[str, Rows]) -> str:
        """A line for a dataset's summary, given its arrays by path."""
        rows = next(iter(arrays.values()))
        sizes = (f"{size} {axis}" for axis, size in zip(rows.axes[1:], rows.shape, strict=True))
        return f"{self.name.capitalize()}: {', '.join(arrays)}; {' x '.join(sizes)}"


class GridProduct(Product):
    """Its last two axes are the grid's, and it is focused with the radar's calibration."""

    def inputs(self, radar: Radar) -> tuple[Any, ...]:
        return vars(self.grid), radar.mirrored, *filter(None, [radar.channels])

    def coordinates(self, rows: Rows) -> dict[str, Array]:
        return dict(zip(("depth", "across"), self.grid.axes_m, strict=True))


def widened(row: Array) -> Floats:
    """A row's known values as real numbers, to take their moments."""
    if row.dtype == np.float16:
        row = _AS_FLOAT32.take(row.view(np.uint16), mode="wrap")
    values = np.abs(row) if row.dtype.kind == "c" else row.astype(np.float32, copy=False)
    return values if np.isfinite(values.sum()) else values[np.isfinite(values)]


def moments(values: Floats) -> tuple[float, float]:
    if not values.size:
        return 0.0, 0.0
    mean = values.mean()
    centred = (values - mean).reshape(-1)
    return float(mean), float(np.sqrt(np.einsum("i,i", centred, centred) / centred.size))


def columns(table: Iterable[Any], count: int) -> list[Array]:
    return list(np.array(table, np.float32).reshape(-1, count).T)
