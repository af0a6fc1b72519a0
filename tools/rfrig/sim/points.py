"""What a radar's firmware makes of its own frames. Our detector stands in for TI's."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from rfcore.arrays import Floats, Ints
from rfradar import PointFinder, Profile
from rfradar.raw.reader import to_complex

_finder = lru_cache(4)(PointFinder)


def firmware_points(profile: Profile, frames: Iterable[Ints]) -> Iterator[Floats]:
    """[point, feature] of each int16 frame [loop, chirp, sample, rx, iq]."""
    for frame in frames:
        points = _finder(profile)(to_complex(frame).swapaxes(2, 3))
        points[:, :3] *= _in_whole_bins(points[:, :3], profile.range_bin_m)[:, None]
        yield points


def _in_whole_bins(position_m: Floats, bin_m: float) -> Floats:
    """The factor [point] that puts each on a range bin, as the demo firmware does."""
    range_m = np.linalg.norm(position_m, axis=1)
    return np.rint(range_m / bin_m) * bin_m / range_m
