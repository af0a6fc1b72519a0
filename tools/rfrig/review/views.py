"""One take's samples as a page shows them, wherever they are read from."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

import rfcalib
from rfcore.arrays import Floats, Ints
from rfcore.rigid import Rigid
from rfcore.skeleton import Skeleton
from rfdataset import Flag, Grid
from rfrig.web.pictures import heat_picture

_SIDE_CELLS = 256  # a finer grid is shown coarser


@dataclass(frozen=True)
class Echoes:
    """One radar's heatmaps or points. An upright radar's are drawn with depth to the right."""

    name: str
    upright: bool
    grid: Grid
    place: Callable[[Floats], Floats]  # the poses' [..., xyz] to [..., (depth, across)], or NaN
    are_points: bool
    # Of a sample: dB [depth, across] or metres [point, (depth, across)]; None without a frame.
    read: Callable[[int], Floats | None]

    @property
    def axes(self) -> list[str]:
        """The titles of x and y."""
        return ["depth (m)", "along the array (m)"][self._order]

    @property
    def spans_m(self) -> list[tuple[float, float]]:
        return [self.grid.depth_m, self.grid.across_m][self._order]

    def drawn(self, cells_m: Floats) -> Floats:
        """[..., xy] of [..., (depth, across)]."""
        return cells_m[..., self._order]

    def picture(self, sample: int) -> str | None:
        """Points are counted in the grid's cells."""
        if (values := self.read(sample)) is None:
            return None
        if self.are_points:
            spans_m = self.grid.depth_m, self.grid.across_m
            values = 10 * np.log10(np.histogramdd(values, self.grid.shape, spans_m)[0] + 1e-4)
        step = math.ceil(max(values.shape) / _SIDE_CELLS)
        return heat_picture((values.T if self.upright else values)[::step, ::step])

    @property
    def _order(self) -> slice:
        return slice(None, None, 1 if self.upright else -1)


@dataclass(frozen=True)
class TakeView:
    zero_ns: int  # the untrimmed start, from which pages and takes.csv count
    period_ns: int
    time_ns: Ints  # [sample], rising
    pose_time_ns: Ints  # [sample]: the moment that its pose is of
    number: Ints  # [sample]: its row in the dataset; -1 if it has none
    pose_m: Floats  # [sample, person, keypoint, xyz]
    error_m: Floats  # [sample, person, keypoint]
    views: Ints  # [sample, person, keypoint]
    flags: Ints  # [sample]
    skeleton: Skeleton
    echoes: Sequence[Echoes]
    cameras: Mapping[str, rfcalib.Camera] = field(default_factory=dict)  # if stored with it
    world_from_poses: Rigid = field(default_factory=Rigid.identity)
    note: str = ""  # what is lacking, and why

    @property
    def time_s(self) -> Floats:
        return (self.time_ns - self.zero_ns) / 1e9


def flag_names(bits: int) -> list[str]:
    return [str(flag.name).lower().replace("_", " ") for flag in Flag(int(bits))]
