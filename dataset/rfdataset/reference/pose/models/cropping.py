"""Finding the person, and cutting a window around them out of every radar's heatmaps.

A window has its own frame: sideways and along the first radar's line of sight, and up from the
floor. In it a body looks much the same wherever it stands.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, pad

from rfcore.rigid import is_upright
from rfdataset.reference.pose.model import Shape
from rfdataset.storage.layout import LAGS

CELLS = 24
CELL_M = 0.1
MIDDLE_M = (0.0, 0.0, 1.0)  # of a window, in its frame
SIDEWAYS, AWAY, UP = range(3)
FAINTEST = 0.02  # of a sample's peak; limbs are far fainter than the trunk, so levels are logs
BODY_M = 0.4

# The most by which a jittered window is off.
SHIFT_M = 0.08
GROWTH = 0.08
LIFT_M = 0.2  # of the radars, whose stand is seldom as high as in training


@dataclass(frozen=True)
class Windows:
    levels: Tensor  # [sample, radar, frame, away, sideways or (for an upright radar) up]
    origin_m: Tensor  # [sample, 1, xyz]
    axes: Tensor  # [sample, window axis, xyz]
    mirrored: Tensor  # [sample, 1, 1]
    mirror: tuple[int, ...]  # the skeleton's

    def __getitem__(self, samples: slice) -> "Windows":
        return replace(self, **{k: v[samples] for k, v in vars(self).items() if k != "mirror"})

    @classmethod
    def joined(cls, steps: Sequence["Windows"]) -> "Windows":
        """[sample x step] of [step] windows of the same samples."""
        levels, origin_m, axes, mirrored = (
            torch.stack([getattr(step, name) for step in steps], dim=1).flatten(0, 1)
            for name in ("levels", "origin_m", "axes", "mirrored")
        )
        return cls(levels, origin_m, axes, mirrored, steps[0].mirror)

    def to_room(self, pose_m: Tensor) -> Tensor:
        """Poses [sample, keypoint, xyz] from the windows' frames to the radar frame."""
        return self._sided(self.origin_m + (pose_m[..., None] * self.axes[:, None]).sum(dim=2))

    def from_room(self, pose_m: Tensor) -> Tensor:
        along = ((self._sided(pose_m) - self.origin_m)[:, :, None] * self.axes[:, None]).sum(dim=3)
        return along / self.axes.square().sum(dim=2)[:, None]

    def _sided(self, pose_m: Tensor) -> Tensor:
        return torch.where(self.mirrored, pose_m[:, self.mirror], pose_m)


def cell_centres_m(cells: int, device: torch.device) -> Tensor:
    """From a window's middle, once it is divided into this many cells."""
    return (torch.arange(cells, device=device) - (cells - 1) / 2) * (CELLS * CELL_M / cells)


def _by_threes(values: Tensor) -> Tensor:
    """[sample, xyz, step, 3]: each step between its neighbours."""
    return pad(values, (1, 1), mode="replicate").unfold(2, 3, 1)


class Cropper(nn.Module):
    """Has nothing to learn."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.columns = [UP if is_upright(axis) else SIDEWAYS for _, axis in shape.mountings]

    def locate(self, heatmaps: Tensor) -> Tensor:
        """The floor point [sample, xyz] under the first radar's strongest body-sized echo."""
        shape, middle = self.shape, heatmaps.shape[2] // 2
        power = heatmaps[:, 0, max(0, middle - LAGS) : middle + LAGS].mean(dim=1).square()
        steps_m = [shape.cell_m * torch.arange(n, device=power.device) for n in shape.cells]
        rows, columns = ((1 - (m[:, None] - m).abs() / BODY_M).relu() for m in steps_m)
        with torch.autocast(power.device.type, enabled=False):
            peak = (rows @ power @ columns).flatten(1).argmax(dim=1)
        depth_m = shape.corner_m[0] + shape.cell_m * (peak // shape.cells[1] + 0.5)
        across_m = shape.corner_m[1] + shape.cell_m * (peak % shape.cells[1] + 0.5)
        return torch.stack([across_m * (self.columns[0] == SIDEWAYS), depth_m, 0 * depth_m], dim=1)

    def forward(self, heatmaps: Tensor) -> Windows:
        """One window through all frames of [sample, radar, frame, depth, across]."""
        found_m = self.locate(heatmaps)
        return self.cut(heatmaps, found_m, found_m.new_zeros(5, len(found_m), 1))

    def follow(self, heatmaps: Tensor, *, jittered: bool = False) -> Windows:
        """A window [sample x step] for each step of a sample's context, all jittered alike."""
        count, steps = len(heatmaps), heatmaps.shape[2] // LAGS
        heatmaps = heatmaps.unflatten(2, (steps, LAGS)).transpose(1, 2).flatten(0, 1)
        # The strongest echo hops about the body, and now and then to a wall.
        track_m = self.locate(heatmaps).view(count, steps, 3).mT
        track_m = _by_threes(_by_threes(track_m).sort(dim=3).values[..., 1]).mean(dim=3)
        chance = track_m.new_zeros(5, count, 1)
        chance = (chance.uniform_(-1, 1) if jittered else chance).repeat_interleave(steps, dim=1)
        return self.cut(heatmaps, track_m.mT.flatten(0, 1), chance)

    def mirrored(self, windows: Windows) -> Windows:
        """Sideways the other way, which an upright radar cannot tell."""
        levels = [
            own.flip(-1) if column == SIDEWAYS else own
            for own, column in zip(windows.levels.unbind(1), self.columns, strict=True)
        ]
        axes = windows.axes * windows.axes.new_tensor([[-1], [1], [1]])
        return replace(
            windows, levels=torch.stack(levels, dim=1), axes=axes, mirrored=~windows.mirrored
        )

    def placed(self, found_m: Tensor, chance: Tensor) -> Windows:
        """Empty windows about floor points [sample, xyz]. `chance` [5, sample, 1] jitters them."""
        new, (x, y, growth, _, side) = found_m.new_tensor, chance
        mirrored = side < 0
        away = nn.functional.normalize(found_m, dim=1)
        sideways = away[:, [1, 0, 2]] * new([1, -1, 0]) * (1 - 2 * mirrored.float())
        axes = torch.stack([sideways, away, new([0, 0, 1]).expand_as(away)], dim=1)
        axes = axes * (1 + GROWTH * growth[..., None])
        origin_m = (found_m + SHIFT_M * torch.cat([x, y, 0 * x], dim=1))[:, None]
        levels = found_m.new_empty(len(found_m), 0)
        return Windows(levels, origin_m, axes, mirrored[..., None], self.shape.skeleton.mirror)

    def cut(self, heatmaps: Tensor, found_m: Tensor, chance: Tensor) -> Windows:
        """The `placed` windows, with what the heatmaps show in them."""
        new, shape, windows = found_m.new_tensor, self.shape, self.placed(found_m, chance)
        origin_m, axes, lift = windows.origin_m, windows.axes, chance[3]
        steps_m, cells = cell_centres_m(CELLS, found_m.device), []
        for (position_m, axis), column in zip(shape.mountings, self.columns, strict=True):
            start_m = origin_m - new(position_m) + MIDDLE_M[UP] * axes[:, UP, None]
            start_m = start_m + (LIFT_M * lift[..., None]) * new([0, 0, 1])
            ray_m = (start_m + steps_m[:, None] * axes[:, AWAY, None])[:, :, None]
            ray_m = ray_m + steps_m[:, None] * axes[:, column, None, None]
            across_m = (ray_m * new(axis)).sum(dim=-1)
            depth_m = (ray_m.square().sum(dim=-1) - across_m.square()).clamp(min=0).sqrt()
            cells.append(torch.stack([across_m, depth_m], dim=-1))
        half_m = new(shape.cells[::-1]) * shape.cell_m / 2
        places = (torch.stack(cells, dim=1) - new(shape.corner_m[::-1])) / half_m - 1
        cut = grid_sample(heatmaps.flatten(0, 1), places.flatten(0, 1), align_corners=False)
        return replace(windows, levels=self._levels(cut).unflatten(0, heatmaps.shape[:2]))

    def _levels(self, cut: Tensor) -> Tensor:
        return cut.div_(FAINTEST).add_(1).log_()


class OwnPeakCropper(Cropper):
    """For maps in units of their noise. Levels count from a window's own peak, not from a fan's."""

    def _levels(self, cut: Tensor) -> Tensor:
        middle = slice(CELLS // 2 - 5, CELLS // 2 + 5)
        peak = cut[:, :, middle, 2:-2].amax(dim=(1, 2, 3), keepdim=True)
        return (cut / (FAINTEST * peak).clamp(min=1) + 1).log()
