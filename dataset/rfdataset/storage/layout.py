"""The names, axes and constants of a dataset."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

import rfradar
from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfradar.dsp.scales import ACROSS_M, CELL_M, DEPTH_M, FLOOR_DB, MAX_CELLS

FORMAT_VERSION = 2
LAGS = 2
CUBE_FRAMES = 64

NO_SPLIT = -1
TRAIN, TEST, VALIDATION = MAIN_SPLITS = ("train", "test", "validation")

GUARD = "guard/"
"""The group for samples in no split: between two blocks of time, or of a take set aside."""


class Flag(enum.IntFlag):
    """The bits of `flags`: reasons why label and echo may disagree."""

    OUT_OF_BEAM = 1
    WEAK_ECHO = 2
    UNLABELLED_PERSON = 4


def period_ns_of(rate_hz: float) -> int:
    """The time between samples."""
    if not 0.01 <= rate_hz <= 1000:
        raise InputError(f"The sample rate is {rate_hz:g} Hz. Choose one from 0.01 to 1000.")
    return round(1e9 / rate_hz)


def radar_path(radar: str, array: str) -> str:
    return f"radars/{radar}/{array}"


INNER_AXES = {
    "pose": ("person", "keypoint", "xyz"),
    **dict.fromkeys(("pose_error_m", "pose_views"), ("person", "keypoint")),
    "person_id": ("person",),
    **dict.fromkeys(("offset_ns", "offset_error_ns", "frame_index", "frame_number"), ("lag",)),
}
"""By name, the axes after the first of the small arrays that have more than one."""


def guarded(path: str, axes: tuple[str, ...]) -> tuple[str, ...]:
    """An array's axes at `path`. xarray needs a dimension to have one length throughout a tree."""
    return ("guard_sample", *axes[1:]) if path.startswith(GUARD) else axes


@dataclass(frozen=True)
class Grid:
    """The cells of a heatmap, which tile both spans."""

    depth_m: tuple[float, float] = DEPTH_M
    across_m: tuple[float, float] = ACROSS_M
    cell_m: float = CELL_M

    def __post_init__(self) -> None:
        # As floats in tuples, so that equal grids have equal fingerprints however they were typed.
        for name in ("depth_m", "across_m"):
            object.__setattr__(self, name, tuple(map(float, getattr(self, name))))
        object.__setattr__(self, "cell_m", float(self.cell_m))
        sizes = [(stop - start) / (self.cell_m or math.nan) for start, stop in self._spans_m]
        usable = self.cell_m > 0 and self.depth_m[0] >= 0 and all(size >= 2 for size in sizes)
        if not (usable and math.prod(sizes) <= MAX_CELLS):
            raise InputError(
                f"No grid can be made of {self}. It needs rising spans, no negative depth, "
                f"at least 2 cells each way and at most {MAX_CELLS:,} in all."
            )

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Grid:
        return cls(**stored)

    def __str__(self) -> str:
        return "depth {:g}:{:g} m, across {:g}:{:g} m, cells of {:g} m".format(
            *self.depth_m, *self.across_m, self.cell_m
        )

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = (round((stop - start) / self.cell_m) for start, stop in self._spans_m)
        return rows, columns

    @property
    def axes_m(self) -> tuple[Floats, Floats]:
        """The cells' centres: [depth] and [across]."""
        depth_m, across_m = (rfradar.cell_centres(*span, self.cell_m) for span in self._spans_m)
        return depth_m, across_m

    @property
    def _spans_m(self) -> tuple[tuple[float, float], ...]:
        return self.depth_m, self.across_m


def to_decibels(magnitude: Floats) -> Floats:
    """Magnitudes as stored: float16 dB, which spans full scale and the faintest echo alike.

    Args:
        magnitude: Amplitudes in ADC counts, of any shape.

    Returns:
        The same shape in dB, with a floor of -100.

    Examples:
        >>> rfdataset.to_decibels(np.array([1.0, 10.0]))
    """
    decibels = np.maximum(magnitude, 10 ** (FLOOR_DB / 20), dtype=np.float32)
    np.log(decibels, out=decibels)  # three times as fast as log10 without AVX-512
    decibels *= 20 / math.log(10)
    return decibels.astype(np.float16)


def to_magnitude(decibels: Floats) -> Floats:
    """The float32 magnitudes of stored values.

    Args:
        decibels: Stored values, of any shape.

    Returns:
        The same shape, as amplitudes in ADC counts.

    Examples:
        >>> rfdataset.to_magnitude(data[0]["heatmap_horizontal"])
    """
    return 10 ** (decibels.astype(np.float32) / 20)
