"""HIBER's folders, and how its grids and world frames map to ours."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfcore.arrays import Floats
from rfcore.rigid import Rigid
from rfdataset.storage.layout import Grid

GRID = Grid()
ROWS, COLUMNS = GRID.shape
RADARS = ("horizontal", "vertical")
CATEGORY_TAGS = {
    "WALK": "walk",
    "MULTI": "multi",
    "ACTION": "action",
    "OCCLUSION": "occluded",
    "DARK": "dark",
}
SIMULATED_MARK = "SIMULATED.txt"  # beside the categories of an export, as the layout cannot say so
LISTING = "samples.csv"  # likewise; it lists an export's samples, and not their repeats
GROUP_FRAMES = 590  # HIBER's loader reads exactly so many of each group
PICTURE_SHAPE = (1248, 1640)
RADAR_HEIGHT_M = 1.3
"""HIBER's Z = 0 is taken as the radars' height. Its ankles lie near Z = -1.22 m."""


@dataclass(frozen=True)
class Environment:
    """Where, in cells, the world's origin (x0, y0, z0) and the radar (r0) lie in the heatmaps."""

    x0: int
    y0: int
    z0: int
    r0: int
    angle_deg: float

    @property
    def radar_from_world(self) -> Rigid:
        cos, sin = np.cos(np.radians(self.angle_deg)), np.sin(np.radians(self.angle_deg))
        origin_m = [(self.x0 - self.r0) * GRID.cell_m, (ROWS - self.y0) * GRID.cell_m]
        rotation = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        return Rigid(rotation, np.array([*origin_m, RADAR_HEIGHT_M]))

    def cells(self, radar: str, heatmap_m: Floats) -> Floats:
        """HIBER's [..., (row, column)] of our [..., (depth, across)]."""
        depth, across = np.moveaxis(heatmap_m / GRID.cell_m, -1, 0)
        column = self.r0 + across if radar == "horizontal" else self.z0 - across
        return np.stack([ROWS - depth, column], axis=-1)

    def move(self, radar: str, maps: Floats, *, to_hiber: bool) -> Floats:
        """Maps [lag, 160, 200] on the other grid. Cells that they do not cover get their median."""
        ours = [np.arange(ROWS), np.arange(COLUMNS)]
        theirs = [
            np.floor(self.cells(radar, np.stack([axis_m, axis_m], -1))[:, axis]).astype(int)
            for axis, axis_m in enumerate(GRID.axes_m)
        ]
        shared = [(index >= 0) & (index < len(index)) for index in theirs]
        ours_at, theirs_at = (
            np.ix_(*(index[kept] for index, kept in zip(side, shared, strict=True)))
            for side in (ours, theirs)
        )
        source, target = (ours_at, theirs_at) if to_hiber else (theirs_at, ours_at)
        moved: Floats = np.full(maps.shape, np.median(maps[:, ::5, ::5]))
        moved[:, target[0], target[1]] = maps[:, source[0], source[1]]
        return moved


ENVIRONMENTS = {
    1: Environment(165, 132, 97, 112, 37.479),
    2: Environment(160, 150, 99, 126, 28.479),
    3: Environment(184, 127, 99, 108, 55.803),
    4: Environment(181, 86, 101, 109, 85.577),
    5: Environment(182, 64, 98, 116, 100.490),
    6: Environment(179, 41, 97, 117, 114.049),
    7: Environment(159, 14, 96, 118, 131.655),
    8: Environment(153, -4, 97, 121, 142.574),
    9: Environment(141, -13, 93, 112, 155.600),
    10: Environment(100, -2, 98, 113, 173.826),
}


def heatmap_folder(category: Path, radar: str, group: str) -> Path:
    return category / f"{radar.upper()}_HEATMAPS" / group


def pose_file(category: Path, group: str) -> Path:
    return category / "ANNOTATIONS" / "3DPOSE" / f"{group}.npy"
