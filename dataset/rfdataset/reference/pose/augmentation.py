"""Moving a person to another place in the room, in the label and in every heatmap alike."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from rfcore.arrays import Floats, Ints
from rfcore.skeleton import MIRROR
from rfdataset.reading.dataset import Dataset
from rfdataset.scoring.errors import centre_m
from rfdataset.storage.layout import Grid

# Turning about the radar and sliding along its line of sight keep the side of the body it sees.
TURN_RAD = np.radians(20)
SLIDE_M = 1.0
EDGE_M = 0.5  # nobody is moved nearer than this to the grid's edge
_UPRIGHT = np.cos(np.radians(10))


@dataclass(frozen=True)
class Move:
    """`p -> matrix @ p + shift_m` on the floor, for each sample."""

    matrix: Floats  # [sample, xy, xy]
    shift_m: Floats  # [sample, xy]
    mirror: tuple[int, ...] = MIRROR  # the skeleton's

    def of_points(self, points_m: Floats) -> Floats:
        """Move [sample, point, xy]."""
        return points_m @ self.matrix.swapaxes(1, 2) + self.shift_m[:, None]

    def of_poses(self, pose_m: Floats) -> Floats:
        """Move [sample, keypoint, xyz]. A mirror image has left and right exchanged."""
        mirrored = np.linalg.det(self.matrix) < 0
        moved_m = np.where(mirrored[:, None, None], pose_m[:, self.mirror], pose_m)
        moved_m[..., :2] = self.of_points(moved_m[..., :2])
        return moved_m


@dataclass(frozen=True)
class Mover:
    grid: Grid
    coarsening: int
    upright_m: Floats  # [take, radar after the first, xy]
    mirror: tuple[int, ...] = MIRROR

    @classmethod
    def of(cls, data: Dataset, coarsening: int) -> Mover | None:
        """None unless the first radar is known to lie level and every other to stand upright."""
        takes = [[take.radars[name] for name in data.radars] for take in data.takes]
        if any(radar.position_m is None for radars in takes for radar in radars):
            return None
        axis, position_m = (
            np.array([[getattr(radar, key) for radar in radars] for radars in takes])
            for key in ("axis", "position_m")
        )
        if (axis[:, 0, 0] < _UPRIGHT).any() or (np.abs(axis[:, 1:, 2]) < _UPRIGHT).any():
            return None
        return cls(
            Grid.from_dict(data.attrs["grid"]),
            coarsening,
            position_m[:, 1:, :2],
            data.skeleton.mirror,
        )

    def draw(self, pose_m: Floats, rng: np.random.Generator) -> Move:
        """A random mirroring, slide and turn for each pose [sample, keypoint, xyz]."""
        count, here_m = len(pose_m), centre_m(pose_m)[:, :2]
        turn_rad, side = rng.uniform(-TURN_RAD, TURN_RAD, count), rng.choice([-1, 1], count)
        cos, sin = np.cos(turn_rad), np.sin(turn_rad)
        matrix = np.array([[side * cos, -sin], [side * sin, cos]]).transpose(2, 0, 1)
        turned_m = (matrix @ here_m[..., None])[..., 0]
        outwards = turned_m / np.linalg.norm(turned_m, axis=1, keepdims=True).clip(min=EDGE_M)
        shift_m = outwards * rng.uniform(-SLIDE_M, SLIDE_M, (count, 1))
        low_m, high_m = np.transpose([self.grid.across_m, self.grid.depth_m])
        there_m = turned_m + shift_m
        stays = ((there_m < low_m + EDGE_M) | (there_m > high_m - EDGE_M)).any(axis=1)
        matrix[stays], shift_m[stays] = np.eye(2), 0
        return Move(matrix, shift_m, self.mirror)

    def heatmaps(self, heatmaps: Tensor, pose_m: Floats, take: Ints, move: Move) -> Tensor:
        """[sample, radar, frame, depth, across] once the person at `pose_m` has made the move."""
        count, radars, _, rows, columns = heatmaps.shape
        # Each output cell (across, depth) looks up the input at `matrix @ cell + shift_m`.
        matrix = np.tile(np.eye(2), (count, radars, 1, 1))
        shift_m = np.zeros((count, radars, 2))
        matrix[:, 0] = move.matrix.swapaxes(1, 2)
        shift_m[:, 0] = -(matrix[:, 0] @ move.shift_m[..., None])[..., 0]
        # An upright array sees height and distance, of which only the distance changes.
        here_m = centre_m(pose_m)[:, None, :2]
        before_m, after_m = (
            np.linalg.norm(point_m - self.upright_m[take], axis=-1)
            for point_m in (here_m, move.of_points(here_m))
        )
        shift_m[:, 1:, 1] = before_m - after_m

        # The same in torch's coordinates, which run from -1 to 1 between the map's edges.
        half_m = np.array([columns, rows]) * self.coarsening * self.grid.cell_m / 2
        corner_m = np.array([axis_m[0] for axis_m in self.grid.axes_m[::-1]]) - self.grid.cell_m / 2
        middle_m = corner_m + half_m
        shift = (matrix @ middle_m + shift_m - middle_m) / half_m
        affine = np.concatenate([matrix * half_m / half_m[:, None], shift[..., None]], axis=-1)
        v, u = torch.meshgrid(
            *((2 * torch.arange(n) + 1) / n - 1 for n in (rows, columns)), indexing="ij"
        )
        cells = torch.stack([u, v, torch.ones_like(u)]).flatten(1)
        sources = (torch.from_numpy(affine).float().flatten(0, 1) @ cells).mT
        moved = grid_sample(
            heatmaps.flatten(0, 1),
            sources.unflatten(1, (rows, columns)),
            padding_mode="border",
            align_corners=False,
        )
        return moved.view(heatmaps.shape)
