"""Our own pose model: it finds the person first, and spends all its layers on them."""

import math
from functools import partial

import torch
from torch import Tensor, nn

from rfcore.skeleton import KEYPOINTS
from rfdataset.reference.cropping import AWAY, MIDDLE_M, Cropper, Windows, cell_centres_m
from rfdataset.reference.cropping import CELLS as WINDOW_CELLS
from rfdataset.reference.layers import Residual, convolution
from rfdataset.reference.losses import keypoint_loss
from rfdataset.reference.phases import Phase
from rfdataset.reference.pose_model import PoseModel, Shape

CHANNELS = 64
FEATURES = 256
EPOCHS = 200
_K = len(KEYPOINTS)


def _learning_rate(epoch: float) -> float:
    """A short rise, then half a cosine."""
    done = epoch / EPOCHS
    return 0.004 * min(1, 0.05 + done / 0.03) * (1 + math.cos(math.pi * done)) / 2


class Plane(nn.Module):
    """What one radar says about the whole body, and where it sees each keypoint."""

    def __init__(self, frames: int, channels: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(convolution(frames, channels, 2), Residual(channels))
        self.summary = nn.Sequential(
            convolution(channels, 2 * channels, 2),
            convolution(2 * channels, 2 * channels, 2),
            nn.Flatten(),
            nn.Linear(2 * channels * (WINDOW_CELLS // 8) ** 2, FEATURES),
        )
        # One plane cannot tell left from right, so all radars together say what to look for.
        self.queries = nn.Linear(FEATURES, _K * channels)
        self.queries.weight.data.mul_(0.1)

    def offsets_m(self, fine: Tensor, body: Tensor, guess_m: Tensor) -> Tensor:
        """The soft-argmax [sample, keypoint, (row, column)] near each guess, from that guess."""
        scores = self.queries(body).unflatten(1, (_K, -1)) @ fine.flatten(2)
        steps_m = cell_centres_m(fine.shape[-1], fine.device)
        rows_m, columns_m = (steps_m - guess_m[..., axis, None] for axis in range(2))
        far = rows_m.square()[..., None] + columns_m.square()[..., None, :]
        weights = (scores.float() - far.flatten(2) / (2 * 0.25**2)).softmax(dim=-1).view(far.shape)
        moved_m = (weights.sum(dim=3) * rows_m).sum(dim=2), (weights.sum(dim=2) * columns_m).sum(2)
        return torch.stack(moved_m, dim=-1)


class RFPoseZoom(PoseModel):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.cropper = Cropper(shape)
        channels = CHANNELS // shape.narrowing
        self.planes = nn.ModuleList(Plane(shape.frames, channels) for _ in range(shape.radars))
        self.body = nn.Sequential(
            nn.LayerNorm(FEATURES),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(FEATURES, FEATURES),
            nn.ReLU(),
        )
        self.distance = nn.Linear(1, FEATURES)
        self.guess = nn.Linear(FEATURES, 3 * _K)
        start_m = torch.tensor(shape.mean_pose_m) * torch.tensor([0, 0, 1])
        self.guess.weight.data.zero_()
        self.guess.bias.data.copy_(start_m.flatten())

    def forward(self, heatmaps: Tensor) -> Tensor:
        """The mean of what the windows and their mirror images show."""
        plain_m, mirrored_m = (self._pose(self.cropper(heatmaps, mirror=m)) for m in (False, True))
        return (plain_m + mirrored_m) / 2

    def _pose(self, windows: Windows) -> Tensor:
        planes: list[Plane] = list(self.planes)  # type: ignore[arg-type]
        fines = [
            plane.fine(levels.contiguous(memory_format=torch.channels_last))
            for plane, levels in zip(planes, windows.levels.unbind(1), strict=True)
        ]
        seen = [plane.summary(fine) for plane, fine in zip(planes, fines, strict=True)]
        # Echoes widen with distance.
        body = self.body(sum(seen) + self.distance(windows.origin_m.norm(dim=2) / 8))
        with torch.autocast(body.device.type, enabled=False):
            guess_m = self.guess(body.float()).unflatten(1, (_K, 3))
        from_middle_m, pose_m = guess_m - guess_m.new_tensor(MIDDLE_M), guess_m.clone()
        columns = self.cropper.columns
        for plane, fine, column in zip(planes, fines, columns, strict=True):
            offsets_m = plane.offsets_m(fine, body, from_middle_m[..., [AWAY, column]])
            pose_m[..., AWAY] += offsets_m[..., 0] / len(columns)
            pose_m[..., column] += offsets_m[..., 1] / columns.count(column)
        return windows.to_room(pose_m)

    def phases(self) -> list[Phase]:
        return [
            Phase(
                name="regression",
                trains=(self,),
                fields=("heatmaps", "pose"),
                loss=lambda batch: keypoint_loss(
                    self._pose(self.cropper(batch["heatmaps"], shaken=self.training)), batch["pose"]
                ),
                optimizer=partial(torch.optim.AdamW, weight_decay=0.05, fused=True),
                epochs=EPOCHS,
                learning_rate=_learning_rate,
                budget_share=(1, 1),
                budget_epochs=(0, EPOCHS),
            )
        ]
