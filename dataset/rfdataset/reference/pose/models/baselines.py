"""The two models that RFPose-OT's paper compares with. docs/models.md marks what is our choice."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.pose.losses import masked_error_m
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.reference.pose.models.cropping import (
    AWAY,
    CELL_M,
    CELLS,
    MIDDLE_M,
    SIDEWAYS,
    UP,
    Cropper,
    cell_centres_m,
)
from rfdataset.reference.pose.models.framing import StrongestEcho
from rfdataset.reference.pose.models.layers import Residual, convolution
from rfdataset.reference.pose.models.rfpose_ot import NARROWEST, PublishedModel, paper_phase


def _only_phase(name: str, model: PoseModel, loss: Callable[[Batch], Tensor]) -> list[Phase]:
    fields = ("inputs", "pose")
    return [
        paper_phase(
            name=name,
            trains=(model,),
            fields=fields,
            loss=loss,
            epochs=100,
            budget_share=(1, 1),
            budget_epochs=(0, 45),
        )
    ]


class MMPose(PublishedModel):
    """mm-Pose (arXiv 1911.09592): three convolutions per view, then four linear layers."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        shape = self.framing.seen
        widths = [max(width // shape.narrowing, NARROWEST) for width in (16, 32, 64)]
        self.views = nn.ModuleList()
        for _ in range(shape.radars):
            layers: list[nn.Module] = []
            for inputs, outputs in pairwise([shape.frames, *widths]):
                layers += [nn.Conv2d(inputs, outputs, 3, 2, padding=1), nn.ReLU(), nn.Dropout(0.2)]
            self.views.append(nn.Sequential(*layers, nn.Flatten()))
        rows, columns = (-(-cells // 8) for cells in shape.cells)
        sizes, layers = [shape.radars * widths[-1] * rows * columns, 512, 256, 128], []
        for inputs, outputs in pairwise(sizes):
            layers += [nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(0.3)]
        self.hidden = nn.Sequential(*layers)
        self.output = nn.Linear(sizes[-1], 3 * len(shape.skeleton))
        self.output.bias.data.copy_(torch.tensor(shape.mean_pose_m).flatten())

    def estimate(self, levels: Tensor) -> Tensor:
        views = [
            view(levels[:, radar].contiguous(memory_format=torch.channels_last))
            for radar, view in enumerate(self.views)
        ]
        features = self.hidden(torch.cat(views, dim=1)).float()
        with torch.autocast(features.device.type, enabled=False):
            return self.output(features).unflatten(1, (-1, 3))

    def own_phases(self) -> list[Phase]:
        def squared_error(batch: Batch) -> Tensor:
            return masked_error_m(self.estimate(batch["inputs"]), batch["pose"])[0].square().mean()

        return _only_phase("regression", self, squared_error)


class RFPose3D(PublishedModel):
    """RF-Pose3D (SIGCOMM 2018): nine convolutions per view classify each keypoint's voxel.

    A voxel's score is the sum of its scores in the planes, so the volume is never built.
    """

    coarsest_cell_m, as_published = CELL_M, StrongestEcho

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.columns, width = Cropper(shape).columns, 64 // shape.narrowing
        self.views = nn.ModuleList(
            nn.Sequential(
                convolution(shape.frames, width, 2),
                *(Residual(width) for _ in range(3)),
                convolution(width, width),
                nn.Conv2d(width, 4 * len(shape.skeleton), 1),
                nn.PixelShuffle(2),
            )
            for _ in range(shape.radars)
        )
        # Scores start at the mean pose, which is all there is along an axis that no radar resolves.
        heights_m = torch.tensor(shape.mean_pose_m)[:, UP, None, None] - MIDDLE_M[UP]
        far_m = cell_centres_m(CELLS, heights_m.device) - torch.stack([0 * heights_m, heights_m])
        self.priors = nn.Parameter(-far_m.square() / (2 * 0.3**2))

    def scores(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """[sample, keypoint, away, sideways] and [sample, keypoint, away, up]."""
        blank = levels.new_zeros(len(levels), len(self.shape.skeleton), CELLS, CELLS)
        planes = {SIDEWAYS: blank + self.priors[0], UP: blank + self.priors[1]}
        for radar, (view, column) in enumerate(zip(self.views, self.columns, strict=True)):
            own = levels[:, radar].contiguous(memory_format=torch.channels_last)
            planes[column] = planes[column] + view(own).float()
        return planes[SIDEWAYS], planes[UP]

    def estimate(self, levels: Tensor) -> Tensor:
        """The mean of each keypoint's distribution over the voxels."""
        level, upright = self.scores(levels)
        away = (level.logsumexp(dim=3) + upright.logsumexp(dim=3)).softmax(dim=2)
        sideways, up = ((away[..., None] * p.softmax(dim=3)).sum(dim=2) for p in (level, upright))
        pose_m = torch.stack([sideways, away, up], dim=2) * cell_centres_m(CELLS, away.device)
        return pose_m.sum(dim=3) + away.new_tensor(MIDDLE_M)

    def cross_entropy(self, batch: Batch) -> Tensor:
        level, upright = self.scores(batch["inputs"])
        true_m = batch["pose"] - level.new_tensor(MIDDLE_M)
        voxel = (true_m.nan_to_num() / CELL_M + CELLS / 2).clamp(0, CELLS - 1).long()
        true_score = sum(
            plane.flatten(2).gather(2, CELLS * voxel[..., [AWAY]] + voxel[..., [column]])[..., 0]
            for plane, column in ((level, SIDEWAYS), (upright, UP))
        )
        total = (level.logsumexp(dim=3) + upright.logsumexp(dim=3)).logsumexp(dim=2)
        return ((total - true_score) * true_m.isfinite().all(dim=-1)).mean()

    def own_phases(self) -> list[Phase]:
        return _only_phase("classification", self, self.cross_entropy)
