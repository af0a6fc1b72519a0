"""What a published model's layers see: whole heatmaps, or a window about the person.

On whole maps they have to learn a body anew in every place, which no CPU budget affords.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.pose.model import Shape, cosine_phase
from rfdataset.reference.pose.models.cropping import (
    CELL_M,
    CELLS,
    MIDDLE_M,
    Cropper,
    OwnPeakCropper,
    Windows,
)
from rfdataset.reference.pose.models.detector import GUESS_M, Detector, floor_place_m
from rfdataset.storage.layout import LAGS

_FINDING_SHARE = (0.25, 0.15)  # of a budget's first minute, and of the rest
_FINDING_EPOCHS = 10


class WholeMaps(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.seen = shape  # as the layers see it

    def pose_m(self, estimate: Callable[[Tensor], Tensor], heatmaps: Tensor) -> Tensor:
        return estimate(heatmaps)

    def phases(self, own: list[Phase]) -> list[Phase]:
        return own


class StrongestEcho(WholeMaps):
    """A window, with poses in its own frame. It has nothing to learn."""

    def __init__(self, shape: Shape) -> None:
        half_m = CELLS * CELL_M / 2
        super().__init__(
            replace(
                shape,
                cells=(CELLS, CELLS),
                mean_pose_m=[[0, 0, z_m] for *_, z_m in shape.mean_pose_m],
                bounds_m=[[m + side * half_m for m in MIDDLE_M] for side in (-1, 1)],
            )
        )
        self.cropper = Cropper(shape)

    def pose_m(self, estimate: Callable[[Tensor], Tensor], heatmaps: Tensor) -> Tensor:
        windows = self._found(heatmaps)
        return windows.to_room(estimate(windows.levels))

    def phases(self, own: list[Phase]) -> list[Phase]:
        def framed(loss: Callable[[Batch], Tensor]) -> Callable[[Batch], Tensor]:
            def in_windows(batch: Batch) -> Tensor:
                windows = self._for_training(batch)
                return loss({"inputs": windows.levels, "pose": windows.from_room(batch["pose"])})

            return in_windows

        return [replace(phase, loss=framed(phase.loss)) for phase in own]

    def _found(self, heatmaps: Tensor) -> Windows:
        return self.cropper(heatmaps)

    def _for_training(self, batch: Batch) -> Windows:
        return self._found(batch["inputs"])


class DetectedPerson(StrongestEcho):
    """A detector places the window, since the strongest echo may be a fan's."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.cropper, self.detector = OwnPeakCropper(shape), Detector(shape)

    def phases(self, own: list[Phase]) -> list[Phase]:
        def loss(batch: Batch) -> Tensor:
            place_m = floor_place_m(batch["pose"], self.seen.skeleton)
            return self.detector.loss(_summary(_over_noise(batch["inputs"])), place_m[:, None])

        finding = replace(
            cosine_phase("finding the person", self.detector, loss, 0.01),
            epochs=_FINDING_EPOCHS,
            budget_share=_FINDING_SHARE,
            validated=False,
        )
        phases = [finding]
        for phase in super().phases(own):
            early, late = (1 - np.array(_FINDING_SHARE)) * phase.budget_share
            phases.append(replace(phase, budget_share=(early, late)))
        return phases

    def _found(self, heatmaps: Tensor) -> Windows:
        maps = _over_noise(heatmaps)
        guess_m = self.detector.strongest_m(_summary(maps))
        return self._cut(maps, guess_m, maps.new_zeros(5, len(maps), 1))

    def _for_training(self, batch: Batch) -> Windows:
        true_m = floor_place_m(batch["pose"], self.seen.skeleton)
        guess_m = true_m + GUESS_M * torch.randn_like(true_m)
        chance = true_m.new_empty(5, len(true_m), 1).uniform_(-1, 1)
        if "inputs" not in batch:
            return self.cropper.placed(pad(guess_m, (0, 1)), chance)
        return self._cut(_over_noise(batch["inputs"]), guess_m, chance)

    def _cut(self, maps: Tensor, guess_m: Tensor, chance: Tensor) -> Windows:
        place_m = self.detector.settled_m(_now(maps[:, :1])[:, 0], guess_m)
        return self.cropper.cut(maps, pad(place_m, (0, 1)), chance)


def _over_noise(heatmaps: Tensor) -> Tensor:
    """[sample, radar, frame, depth, across] in units of each radar's median."""
    some = heatmaps[:, :, heatmaps.shape[2] // 2, ::4, ::4].flatten(2).sort(dim=2).values
    return heatmaps / some[:, :, some.shape[2] // 2, None, None, None].clamp(min=1e-4)


def _now(maps: Tensor) -> Tensor:
    """[sample, radar, depth, across]: the mean of the frames about the sample's own time."""
    middle = maps.shape[2] // 2
    return maps[:, :, max(0, middle - LAGS) : middle + LAGS].mean(dim=2)


def _summary(maps: Tensor) -> Tensor:
    """The detector's two steps: the strongest of all frames, and then the present."""
    return torch.stack([maps.amax(dim=2), _now(maps)], dim=2).clamp(min=0.1)
