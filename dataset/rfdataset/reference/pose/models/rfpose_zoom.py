"""Our model for heatmaps: it follows one person with a window, and reads their motion in it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.pose.losses import keypoint_loss
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.reference.pose.models.cropping import (
    AWAY,
    CELL_M,
    MIDDLE_M,
    Cropper,
    Windows,
    cell_centres_m,
)
from rfdataset.reference.pose.models.cropping import CELLS as WINDOW_CELLS
from rfdataset.reference.pose.models.layers import Residual, convolution, over_time, with_neighbours

CHANNELS = 64
FEATURES = 192
REACHES = (1, 2, 4, 8)  # in samples, of each layer over time


class Plane(nn.Module):
    """What one radar says about the whole body, and where it sees each keypoint."""

    def __init__(self, frames: int, channels: int, keypoints: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(convolution(frames, channels, 2), Residual(channels))
        self.summary = nn.Sequential(
            convolution(channels, 2 * channels, 2),
            convolution(2 * channels, 2 * channels, 2),
            nn.Flatten(),
            nn.Linear(2 * channels * (WINDOW_CELLS // 8) ** 2, FEATURES),
        )
        # One plane cannot tell left from right, so all radars together say what to look for.
        self.queries = nn.Linear(FEATURES, keypoints * channels)
        self.queries.weight.data.mul_(0.1)

    def offsets_m(self, fine: Tensor, body: Tensor, guess_m: Tensor) -> Tensor:
        """The soft-argmax [sample, keypoint, (row, column)] near each guess, from that guess."""
        scores = self.queries(body).unflatten(1, (guess_m.shape[1], -1)) @ fine.flatten(2)
        steps_m = cell_centres_m(fine.shape[-1], fine.device)
        rows_m, columns_m = (steps_m - guess_m[..., axis, None] for axis in range(2))
        far = rows_m.square()[..., None] + columns_m.square()[..., None, :]
        weights = (scores.float() - far.flatten(2) / (2 * 0.25**2)).softmax(dim=-1).view(far.shape)
        moved_m = (weights.sum(dim=3) * rows_m).sum(dim=2), (weights.sum(dim=2) * columns_m).sum(2)
        return torch.stack(moved_m, dim=-1)


class RFPoseZoom(PoseModel):
    batch_share = 0.25  # it learns from every sample of an input's context
    contexts, sizes, coarsest_cell_m = (13, 13), ((4, 1), (4, 2)), CELL_M
    augments_itself = True  # it jitters its windows, which costs far less than moving heatmaps

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.cropper, self.steps = Cropper(shape), shape.steps
        channels = CHANNELS // shape.narrowing
        self.planes = nn.ModuleList(
            Plane(3 * shape.frames_per_step, channels, len(shape.skeleton))
            for _ in range(shape.radars)
        )
        self.path = nn.Linear(4, FEATURES)
        self.body = over_time(FEATURES, REACHES, causal=False)
        self.guess = nn.Linear(FEATURES, 3 * len(shape.skeleton))
        start_m = torch.tensor(shape.mean_pose_m) * torch.tensor([0, 0, 1])
        self.guess.weight.data.zero_()
        self.guess.bias.data.copy_(start_m.flatten())

    def forward(self, heatmaps: Tensor) -> Tensor:
        """The mean of what the windows and their mirror images show."""
        windows, middles = self.cropper.follow(heatmaps), slice(self.steps // 2, None, self.steps)
        sides = windows, self.cropper.mirrored(windows)
        plain_m, mirrored_m = (self._poses(side, middles) for side in sides)
        return (plain_m + mirrored_m) / 2

    def _poses(self, windows: Windows, wanted: slice = slice(None)) -> Tensor:
        """The `wanted` of [sample x step, keypoint, xyz]."""
        by_step = (levels.unflatten(0, (-1, self.steps)) for levels in windows.levels.unbind(1))
        stacks = [with_neighbours(levels, 1).flatten(0, 1) for levels in by_step]
        return self.decode(windows, *self.encode(stacks), wanted)

    def encode(self, stacks: Sequence[Tensor]) -> tuple[list[Tensor], Tensor]:
        """Each radar's fine features, and the summary of all, of [radar][window, frame, *cells]."""
        planes: list[Plane] = list(self.planes)  # type: ignore[arg-type]
        stacks = [stack.contiguous(memory_format=torch.channels_last) for stack in stacks]
        fines = [plane.fine(stack) for plane, stack in zip(planes, stacks, strict=True)]
        seen = [plane.summary(fine) for plane, fine in zip(planes, fines, strict=True)]
        return fines, sum(seen[1:], seen[0])

    def decode(
        self, windows: Windows, fines: Sequence[Tensor], seen: Tensor, wanted: slice
    ) -> Tensor:
        planes: list[Plane] = list(self.planes)  # type: ignore[arg-type]
        features = (seen + self.path(self._path(windows))).unflatten(0, (-1, self.steps))
        body = self.body(features).flatten(0, 1)[wanted]
        with torch.autocast(body.device.type, enabled=False):
            guess_m = self.guess(body.float()).unflatten(1, (-1, 3))
        from_middle_m, pose_m = guess_m - guess_m.new_tensor(MIDDLE_M), guess_m.clone()
        columns = self.cropper.columns
        for plane, fine, column in zip(planes, fines, columns, strict=True):
            offsets_m = plane.offsets_m(fine[wanted], body, from_middle_m[..., [AWAY, column]])
            pose_m[..., AWAY] += offsets_m[..., 0] / len(columns)
            pose_m[..., column] += offsets_m[..., 1] / columns.count(column)
        return windows[wanted].to_room(pose_m)

    def _path(self, windows: Windows) -> Tensor:
        """What a window hides: its own velocity, and its distance, with which echoes widen."""
        origin_m = windows.origin_m.unflatten(0, (-1, self.steps))
        step_m = (origin_m - torch.cat([origin_m[:, :1], origin_m[:, :-1]], dim=1)).flatten(0, 1)
        velocity = 10 * (step_m * windows.axes).sum(dim=2)
        return torch.cat([velocity, windows.origin_m.norm(dim=2) / 4], dim=1)

    def _loss(self, batch: Batch) -> Tensor:
        poses_m = self._poses(self.cropper.follow(batch["inputs"], jittered=self.training))
        true_m, error_m = batch["context_pose"], batch["context_error_m"]
        return keypoint_loss(poses_m, true_m.flatten(0, 1), error_m.flatten(0, 1))

    def phases(self) -> list[Phase]:
        return [self.regression(self._loss)]
