"""Finding people in maps, among fans, curtains and reflections."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool2d

from rfcore.rigid import is_upright
from rfcore.skeleton import Skeleton
from rfdataset.reference.pose.model import Shape

MEMORY_STEPS = 8  # a breathing chest is still for most of a second
GUESS_M = 0.08  # by how much a detection is off
CHANNELS = 16
HEIGHTS_M = (0.25, 0.75, 1.25, 1.75)  # of the bands in which an upright radar is asked
_PERSON_M, _SETTLING_M = 0.2, 0.3
_LEAST_SCORE, _MOST_PEAKS = 0.1, 12


def floor_place_m(pose_m: Tensor, skeleton: Skeleton) -> Tensor:
    """[..., xy] under the torso of [..., keypoint, xyz], or else under whatever is labelled."""
    torso_m = pose_m[..., skeleton.torso, :2].nanmean(dim=-2)
    return torch.where(torso_m.isfinite(), torso_m, pose_m[..., :2].nanmean(dim=-2))


def _layer(inputs: int, kernel: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, CHANNELS, kernel, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(CHANNELS), nn.ReLU(inplace=True))


class Detector(nn.Module):
    """A small network that scores each place of the first radar's map, in cells twice as large."""

    depth_m: Tensor
    across_m: Tensor
    cells_m: Tensor
    rows: Tensor
    bands: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        depth_m, across_m = (
            corner_m + shape.cell_m * (torch.arange(count) + 0.5)
            for corner_m, count in zip(shape.corner_m, shape.cells, strict=True)
        )
        coarse_m = (m[: len(m) // 2 * 2].view(-1, 2).mean(dim=1) for m in (across_m, depth_m))
        cells_m = torch.stack(torch.meshgrid(*coarse_m, indexing="xy"), dim=-1)
        self.upright = [n for n, (_, axis) in enumerate(shape.mountings) if n and is_upright(axis)]
        places_m = torch.tensor([shape.mountings[n][0] for n in self.upright]).view(-1, 3)
        range_m = (cells_m - places_m[:, None, None, :2]).norm(dim=-1).flatten(1)
        rows = ((range_m - shape.corner_m[0]) / shape.cell_m).long().clamp(0, len(depth_m) - 1)
        off_m = places_m[:, 2, None, None] + across_m - torch.tensor(HEIGHTS_M)[:, None]
        known = {"depth_m": depth_m, "across_m": across_m, "cells_m": cells_m, "rows": rows}
        for name, values in (known | {"bands": (off_m.abs() <= 0.25).float()}).items():
            self.register_buffer(name, values, persistent=False)
        self.first = _layer(3, kernel=4, stride=2)
        output = nn.Conv2d(CHANNELS, 1, 1)
        nn.init.constant_(output.get_parameter("bias"), -4)
        self.rest = nn.Sequential(
            _layer(CHANNELS + len(HEIGHTS_M) * len(self.upright)),
            _layer(CHANNELS, dilation=2),
            _layer(CHANNELS, dilation=3),
            output,
        )

    def forward(self, maps: Tensor) -> Tensor:
        """Logits [sample, row, column] at the last step of [sample, radar, step, depth, across]."""
        lately, now = maps[:, :, -MEMORY_STEPS:].amax(dim=2).log() / 2, maps[:, 0, -1].log() / 2
        below_peak = lately[:, 0] - lately[:, 0].amax(dim=(1, 2), keepdim=True)
        planes = [self.first(torch.stack([now, lately[:, 0], below_peak], dim=1))]
        for radar, rows, bands in zip(self.upright, self.rows, self.bands, strict=True):
            profiles = (lately[:, radar, None] * bands[:, None]).amax(dim=3)
            planes.append(profiles[..., rows].unflatten(2, self.cells_m.shape[:2]))
        return self.rest(torch.cat(planes, dim=1))[:, 0].float()

    def loss(self, maps: Tensor, places_m: Tensor) -> Tensor:
        """`places_m` [sample, person, xy] are everyone's."""
        squared_m2 = (self.cells_m - places_m[:, :, None, None]).square().sum(dim=-1).amin(dim=1)
        target = (-squared_m2.clamp(max=2) / (2 * _PERSON_M**2)).exp()
        return binary_cross_entropy_with_logits(self(maps), target, reduction="sum") / len(maps)

    def strongest_m(self, maps: Tensor) -> Tensor:
        """[sample, xy]"""
        return self.cells_m.flatten(0, 1)[self(maps).flatten(1).argmax(dim=1)]

    def peaks(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """The places [peak, xy] and scores [peak] in one sample's [radar, step, depth, across]."""
        score = self(maps[None]).sigmoid()
        best = (score * (score == max_pool2d(score, 3, 1, 1))).flatten().topk(_MOST_PEAKS)
        kept = best.values > _LEAST_SCORE
        return self.cells_m.flatten(0, 1)[best.indices[kept]], best.values[kept]

    def settled_m(self, maps: Tensor, places_m: Tensor) -> Tensor:
        """Places [sample, xy] moved to the middle of the echo near them, by mean shift.

        `maps` [sample, depth, across] are the first radar's.
        """
        echo = (maps - 1.5).relu()
        with torch.autocast(maps.device.type, enabled=False):
            for _ in range(2):
                off_m = self.across_m - places_m[:, :1], self.depth_m - places_m[:, 1:]
                x, y = ((1 - (m / (2 * _SETTLING_M)).square()).relu().square() for m in off_m)
                sums = torch.stack([y, y * off_m[1]], 1) @ echo @ torch.stack([x, x * off_m[0]], 2)
                places_m = places_m + torch.stack([sums[:, 0, 1], sums[:, 1, 0]], 1) / (
                    sums[:, :1, 0] + 3
                )
        return places_m
