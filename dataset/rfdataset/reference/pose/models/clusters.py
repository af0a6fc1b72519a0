"""Several people in a point cloud: each gets the points that are nearest to them."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from rfcore.arrays import Floats
from rfdataset.reference.pose.following import Follower, History
from rfdataset.reference.pose.model import PoseModel
from rfdataset.reference.pose.tracking import Track, Tracker
from rfradar.points.clouds import VELOCITY

_STEPS = 3  # whose points are clustered together
_BODY_M, _REACH_M = 0.45, 0.9
_LEAST_POINTS, _LEAST_SHARE = 8, 0.35  # of the largest cluster; reflections give fewer


def clusters(points_m: Floats) -> tuple[Floats, Floats]:
    """The middles [cluster, xy] and scores of the densest groups of [point, xy]."""
    found: list[tuple[Floats, int]] = []
    while len(points_m) >= _LEAST_POINTS:
        apart_m = np.linalg.norm(points_m[:, None] - points_m, axis=2)
        best = (apart_m < _BODY_M).sum(axis=1).argmax()
        own_m = points_m[apart_m[best] < _BODY_M]
        if len(own_m) < max(_LEAST_POINTS, _LEAST_SHARE * found[0][1] if found else 0):
            break
        found.append((own_m.mean(axis=0), len(own_m)))
        points_m = points_m[apart_m[best] > _REACH_M]
    return np.array([middle_m for middle_m, _ in found]).reshape(-1, 2), np.ones(len(found))


class ClusterFollower(Follower):
    """With fewer than two people, the model gets all points, as in training."""

    def __init__(self, model: PoseModel) -> None:
        super().__init__(model)
        self._tracker, self._own = Tracker(), dict[Track, History[Tensor]]()

    def add(self, tick: int, inputs: Tensor) -> None:
        super().add(tick, inputs)
        points = torch.cat(list(self.inputs.items)[-_STEPS:], dim=1).flatten(0, 2).cpu().numpy()
        self._tracker.update(*clusters(points[np.abs(points[:, VELOCITY]) > 0, :2]))
        self._own = {t: self._own.get(t) or History(self.model) for t in self._tracker.tracks}
        places_m = inputs.new_tensor(
            np.array([track.place_m for track in self._own]).reshape(-1, 2)
        )
        apart_m = (inputs[..., None, :2] - places_m).norm(dim=-1)
        for number, history in enumerate(self._own.values()):
            near = apart_m[..., number] <= apart_m.amin(dim=-1).clamp(max=_REACH_M)
            history.add(tick, inputs.masked_fill(~near[..., None], torch.nan))

    def poses_m(self, tick: int) -> dict[int, Tensor]:
        if len(shown := self._tracker.shown) < 2:
            return {next(iter(shown), 0): super().poses_m(tick)[0]}
        inputs = [torch.cat(self._own[track].context(tick), dim=1) for track in shown.values()]
        return dict(zip(shown, self.model(torch.stack(inputs)), strict=True))
