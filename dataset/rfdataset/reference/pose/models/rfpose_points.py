"""Our own model for point clouds: a PointNet for each frame, then causal layers over time."""

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, pad

from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.pose.following import Follower
from rfdataset.reference.pose.losses import masked_error_m
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.reference.pose.models.clusters import ClusterFollower
from rfdataset.reference.pose.models.layers import over_time
from rfradar.points.clouds import INTENSITY, VELOCITY

# Chosen on MARS's validation part and on simulated walks.
WIDTHS = (48, 96)  # of the layers over a point
FEATURES = 192
REACHES = (1, 2, 4, 8)  # in samples, of each layer over time
FOLLOWING_STEPS = 8
DROPPED_SHARE = 0.15  # of the points, in training
SHIFT_SHARE = 0.2  # of how far the people of a batch stand apart


def _median(values: Tensor) -> Tensor:
    """Over the third axis, without NaN; 0 if all are. ONNX has no median of its own."""
    known = values.isfinite()
    middle = (known.sum(dim=2, keepdim=True) - 1).clamp(min=0) // 2
    in_order = torch.where(known, values, 1e9).sort(dim=2).values
    return in_order.gather(2, middle)[:, :, 0] * known.any(dim=2)


def follow(points: Tensor) -> Tensor:
    """The floor point [sample, step, xy] of the person in [sample, step, point, feature].

    It is the mean of the last frames' median points, each weighted by its number of points.
    """
    moving = torch.where(points[..., [VELOCITY]] != 0, points[..., :2], torch.nan)
    weight = moving[..., :1].isfinite().sum(dim=2).float().sqrt()
    sums = torch.cat([_median(moving) * weight, weight], dim=2)
    ever = sums.cumsum(dim=1)
    lately = ever - pad(ever, (0, 0, FOLLOWING_STEPS, 0))[:, :-FOLLOWING_STEPS] + 1e-3 * ever
    return lately[..., :2] / lately[..., 2:]


class RFPosePoints(PoseModel):
    reads, causal, contexts = "points", True, (32, 32)
    batch_share = 0.25  # it learns from every sample of an input's context
    augments_itself = True
    sample_s = 0.02
    most_held_out = 0.21  # few people are better learnt from than held out

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.each_point = nn.Sequential(
            nn.Linear(shape.cells[1], WIDTHS[0]), nn.ReLU(True), nn.Linear(*WIDTHS), nn.ReLU(True)
        )
        self.each_frame = nn.Linear(shape.radars * 2 * WIDTHS[1] + 4, FEATURES)
        self.body = over_time(FEATURES, REACHES, causal=True)
        self.output = nn.Linear(FEATURES, 3 * len(shape.skeleton))
        mean_m = torch.tensor(shape.mean_pose_m)
        self.usual_m = mean_m.mean(dim=0).tolist()
        # How far to trust `follow` in x and y: people who stay in place are better left there.
        self.following = nn.Parameter(torch.ones(2))
        self.output.weight.data.zero_()
        self.output.bias.data.copy_((mean_m - mean_m.mean(dim=0)).flatten())

    def forward(self, points: Tensor) -> Tensor:
        return self.every_step(points)[:, -1]

    def every_step(self, points: Tensor) -> Tensor:
        """[sample, step, keypoint, xyz] of [sample, radar, step, point, feature]."""
        assert self.shape.spread
        usual_m = points.new_tensor(self.usual_m)
        floor_m = follow(points.transpose(1, 2).flatten(2, 3))
        floor_m = torch.where(floor_m.isfinite(), floor_m, usual_m[:2])
        floor_m = usual_m[:2] + self.following * (floor_m - usual_m[:2])
        origin_m = torch.cat([floor_m, usual_m[2].expand_as(floor_m[..., :1])], dim=2)
        level = (points[..., [INTENSITY]] / self.shape.spread[0][INTENSITY]).asinh()
        near_m = points[..., :3] - origin_m[:, None, :, None]
        features = torch.cat([2 * near_m, 2 * points[..., [VELOCITY]], level], dim=-1)
        pooled = self._pooled(features.nan_to_num(), points[..., 0].isfinite())
        step_m = floor_m - torch.cat([floor_m[:, :1], floor_m[:, :-1]], dim=1)
        frames = [pooled.transpose(1, 2).flatten(2), 10 * step_m, floor_m - usual_m[:2]]
        body = self.body(self.each_frame(torch.cat(frames, dim=2)))
        with torch.autocast(body.device.type, enabled=False):
            return self.output(body.float()).unflatten(2, (-1, 3)) + origin_m[:, :, None]

    def _pooled(self, features: Tensor, real: Tensor) -> Tensor:
        """The maximum and the sum over the `real` ones [..., point] of [..., point, feature]."""
        if torch.compiler.is_exporting():  # which needs shapes that do not depend on the data
            each = self.each_point(features) * real[..., None]
            return torch.cat([each.amax(dim=-2), each.sum(dim=-2) / 16], dim=-1)
        each, count = self.each_point(features[real]), real.sum(dim=-1).flatten()
        bags = torch.arange(len(each), device=each.device), each, count.cumsum(0) - count
        most, total = (embedding_bag(*bags, mode=mode) for mode in ("max", "sum"))
        return torch.cat([most, total / 16], dim=1).unflatten(0, real.shape[:-1])

    def _loss(self, batch: Batch) -> Tensor:
        points, true_m = batch["inputs"], batch["context_pose"]
        if self.training:
            points, true_m = self._varied(points, true_m)
        errors_m = masked_error_m(self.every_step(points).flatten(0, 1), true_m.flatten(0, 1))
        return errors_m[0].abs().mean()

    def _varied(self, points: Tensor, true_m: Tensor) -> tuple[Tensor, Tensor]:
        """The same motion a little to one side, with some of its points lost."""
        places_m = true_m.nanmean(dim=(1, 2))
        apart_m = (places_m - places_m.nanmean(dim=0)).square().nanmean(dim=0).sqrt().nan_to_num()
        shift_m = SHIFT_SHARE * apart_m * torch.randn_like(true_m[:, :1, :1])
        points = points + pad(shift_m, (0, 2))[:, None]
        lost = torch.rand_like(points[..., :1]) < DROPPED_SHARE
        return points.masked_fill(lost, torch.nan), true_m + shift_m

    def follower(self) -> Follower:
        return ClusterFollower(self)

    def phases(self) -> list[Phase]:
        return [self.regression(self._loss)]
