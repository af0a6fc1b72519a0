"""Our model for presence maps: it finds each person, and follows them with a window."""

from __future__ import annotations

from collections import deque

import torch
from torch import Tensor
from torch.nn.functional import pad

from rfdataset.reference.engine.phases import Batch
from rfdataset.reference.pose.following import Follower, History
from rfdataset.reference.pose.losses import keypoint_loss
from rfdataset.reference.pose.model import Shape
from rfdataset.reference.pose.models.cropping import OwnPeakCropper, Windows
from rfdataset.reference.pose.models.detector import GUESS_M, MEMORY_STEPS, Detector, floor_place_m
from rfdataset.reference.pose.models.layers import over_time
from rfdataset.reference.pose.models.rfpose_zoom import FEATURES, RFPoseZoom
from rfdataset.reference.pose.tracking import Track, Tracker

STACKED = 3  # steps that one window shows
CROWDED_SHARE = 0.3  # of the training inputs, which get another one's person too
_APART_M = 0.6
_DETECTOR_WEIGHT = 0.02

Encoded = tuple[Windows, list[Tensor], Tensor]


class RFPoseTrack(RFPoseZoom):
    reads = "presence"

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.cropper, self.detector = OwnPeakCropper(shape), Detector(shape)
        self.own = self.steps - 1 if self.causal else self.steps // 2

    def forward(self, maps: Tensor) -> Tensor:
        """The pose of the likeliest person."""
        guess_m = self.detector.strongest_m(maps[:, :, : self.own + 1])
        places_m = {self.own: self.detector.settled_m(maps[:, 0, self.own], guess_m)}
        for step in [*range(self.own + 1, self.steps), *reversed(range(self.own))]:
            before_m = places_m[step - 1 if step > self.own else step + 1]
            places_m[step] = self.detector.settled_m(maps[:, 0, step], before_m)
        track_m = torch.stack([places_m[step] for step in range(self.steps)], dim=1).flatten(0, 1)
        windows = self.windows(_stacks(maps), track_m)
        return self.pose_m(
            [self.encoded(side) for side in (windows, self.cropper.mirrored(windows))]
        )

    def windows(self, stacks: Tensor, places_m: Tensor, chance: Tensor | None = None) -> Windows:
        """Of [window, radar, frame, depth, across], about [window, xy]."""
        chance = places_m.new_zeros(5, len(places_m), 1) if chance is None else chance
        return self.cropper.cut(stacks, pad(places_m, (0, 1)), chance)

    def encoded(self, windows: Windows) -> Encoded:
        return windows, *self.encode(windows.levels.unbind(1))

    def pose_m(self, sides: list[Encoded]) -> Tensor:
        """[sample, keypoint, xyz]: the mean over mirror images, each of [sample x step] windows."""
        wanted = slice(self.own, None, self.steps)
        return torch.stack([self.decode(*side, wanted) for side in sides]).mean(dim=0)

    def follower(self) -> Follower:
        return _PeopleFollower(self)

    def _loss(self, batch: Batch) -> Tensor:
        maps, true_m = batch["inputs"].clamp(min=0.1), batch["context_pose"]
        track_m = floor_place_m(true_m, self.shape.skeleton)
        others_m, chance = track_m, track_m.new_zeros(5, len(maps), 1)
        if self.training:
            maps, others_m = _crowded(maps, track_m)
            chance.uniform_(-1, 1)
        everyone_m = torch.stack([track_m, others_m], dim=2)
        step = int(torch.randint(self.steps, ())) if self.training else self.own
        finding = self.detector.loss(maps[:, :, : step + 1], everyone_m[:, step])
        guess_m = (track_m + self.training * GUESS_M * torch.randn_like(track_m)).flatten(0, 1)
        places_m = self.detector.settled_m(maps[:, 0].flatten(0, 1), guess_m)
        windows = self.windows(_stacks(maps), places_m, chance.repeat_interleave(self.steps, dim=1))
        poses_m = self.decode(*self.encoded(windows), slice(None))
        error_m = batch["context_error_m"].flatten(0, 1)
        return keypoint_loss(poses_m, true_m.flatten(0, 1), error_m) + _DETECTOR_WEIGHT * finding


class CausalTrack(RFPoseTrack):
    causal, contexts = True, (16, 16)

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.body = over_time(FEATURES, (1, 2, 4), causal=True)


def _stacks(maps: Tensor) -> Tensor:
    """[sample x step, radar, frame, depth, across]: each step after those before it."""
    steps = (torch.arange(maps.shape[2])[:, None] + torch.arange(1 - STACKED, 1)).clamp(min=0)
    radars = maps.shape[2] * torch.arange(maps.shape[1])[:, None]
    chosen = (steps[:, None] + radars).flatten().to(maps.device)
    return (
        maps.flatten(1, 2).index_select(1, chosen).view(-1, maps.shape[1], STACKED, *maps.shape[3:])
    )


def _crowded(maps: Tensor, track_m: Tensor) -> tuple[Tensor, Tensor]:
    """Some inputs with their neighbour's echoes too, and that person's track or else their own."""
    others_m = track_m.roll(1, dims=0)
    apart = (others_m - track_m).norm(dim=2).amin(dim=1) > _APART_M
    chosen = (apart & (torch.rand_like(track_m[:, 0, 0]) < CROWDED_SHARE)).nonzero()[:, 0]
    maps[chosen] = torch.maximum(maps[chosen], maps[chosen - 1])
    return maps, track_m.index_copy(0, chosen, others_m[chosen])


class _PeopleFollower(Follower):
    """Each person's window is encoded once, when its sample arrives."""

    model: RFPoseTrack
    finds_people = True

    def __init__(self, model: RFPoseTrack) -> None:
        super().__init__(model)
        self._maps: deque[Tensor] = deque(maxlen=MEMORY_STEPS)
        self._tracker, self._encoded = Tracker(), dict[Track, History[Encoded]]()

    def add(self, tick: int, inputs: Tensor) -> None:
        model, detector = self.model, self.model.detector
        self._maps.extend([inputs] * (1 if self._maps else STACKED))
        maps = torch.cat(list(self._maps), dim=1)
        self._tracker.update(*(found.cpu().numpy() for found in detector.peaks(maps)))
        self._encoded = {t: self._encoded.get(t) or History(model) for t in self._tracker.tracks}
        for track, history in self._encoded.items():
            place_m = detector.settled_m(maps[:1, -1], maps.new_tensor(track.place_m)[None])
            windows = model.windows(maps[None, :, -STACKED:], place_m)
            history.add(
                tick, model.encoded(Windows.joined([windows, model.cropper.mirrored(windows)]))
            )

    def poses_m(self, tick: int) -> dict[int, Tensor]:
        found = {}
        for slot, track in self._tracker.shown.items():
            if tick in self._encoded[track].ticks:
                windows, fines, seen = zip(*self._encoded[track].context(tick), strict=True)
                each = [
                    torch.stack(steps, 1).flatten(0, 1)
                    for steps in (seen, *zip(*fines, strict=True))
                ]
                found[slot] = self.model.pose_m(
                    [(Windows.joined(windows), each[1:], each[0])]
                ).mean(0)
        return found
