"""What every pose model is built from and offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from torch import Tensor, nn

from rfdataset.reference.engine.phases import Phase


@dataclass(frozen=True)
class Shape:
    """All that is needed to build a model again; a run's config holds it."""

    radars: int
    frames: int  # heatmaps per radar and sample
    cells: tuple[int, int]  # (depth, across), after coarsening
    mean_pose_m: list[list[float]]  # [keypoint, xyz], of the training samples
    bounds_m: list[list[float]]  # [(low, high), xyz], of their keypoints
    coarsening: int = 1  # stored heatmap cells per input cell, each way
    narrowing: int = 1  # published channels per channel
    # For the models that cut a window out of the heatmaps.
    cell_m: float = 0.05  # after coarsening
    corner_m: list[float] = field(default_factory=list)  # where the grid starts: (depth, across)
    mountings: list[list[list[float]]] = field(default_factory=list)  # [radar, (place, axis), xyz]


class PoseModel(nn.Module, ABC):
    batch_share: ClassVar[float] = 1  # of the usual batch

    @abstractmethod
    def forward(self, heatmaps: Tensor) -> Tensor:
        """[sample, radar, frame, depth, across] to [sample, keypoint, xyz] in metres."""

    @abstractmethod
    def phases(self) -> list[Phase]:
        """The phases of training, in order."""
