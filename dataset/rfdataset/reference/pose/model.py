"""What every pose model is built from and offers."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from rfcore.skeleton import BODY, Skeleton
from rfdataset.reference.engine.model import Model
from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.engine.schedule import SAMPLE_S
from rfdataset.reference.pose.following import Follower
from rfdataset.reference.pose.losses import keypoint_loss
from rfdataset.storage.layout import LAGS

EPOCHS = 200


@dataclass(frozen=True)
class Shape:
    """All that is needed to build a model again; a run's config holds it."""

    radars: int
    frames: int  # per radar and input: a row for each step of the context, or two heatmaps
    cells: tuple[int, ...]  # of one frame: (depth, across) after coarsening, or the product's row
    mean_pose_m: list[list[float]]  # [keypoint, xyz], of the training samples
    bounds_m: list[list[float]]  # [(low, high), xyz], of their keypoints
    coarsening: int = 1  # stored heatmap cells per input cell, each way
    narrowing: int = 1  # published channels per channel
    # For the models that cut a window out of the heatmaps.
    cell_m: float = 0.05  # after coarsening
    corner_m: list[float] = field(default_factory=list)  # where the grid starts: (depth, across)
    mountings: list[list[list[float]]] = field(default_factory=list)  # [radar, (place, axis), xyz]
    # A config stores the rest only where they are not these defaults.
    skeleton: Skeleton = BODY
    frames_per_step: int = LAGS
    spread: list[list[float]] | None = None  # [(mean, deviation), feature] of the training points
    unlabelled: list[int] | None = None  # keypoints that no training sample has
    windowed: bool = False  # whether a published model reads a window about the person

    @property
    def steps(self) -> int:
        return self.frames // self.frames_per_step

    def to_dict(self) -> dict[str, Any]:
        later = ("skeleton", "frames_per_step", "spread", "unlabelled", "windowed")
        kept = {k: v for k, v in vars(self).items() if k not in later or v != getattr(Shape, k)}
        return kept | ({"skeleton": self.skeleton.to_dict()} if "skeleton" in kept else {})

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Shape:
        skeleton = Skeleton.from_dict(stored["skeleton"]) if "skeleton" in stored else BODY
        return cls(**{**stored, "skeleton": skeleton})


class PoseModel(Model):
    """A lab's own needs `reads`, `__init__(shape)` and `forward`. The rest has defaults."""

    reads = "heatmap"
    options: ClassVar[tuple[str, ...]] = ("context", "start_from")
    contexts: ClassVar[tuple[int, int]] = (1, 1)  # samples in an input: as published; on a budget
    causal: ClassVar[bool] = False  # whether they end with the sample, or lie around it
    batch_share: ClassVar[float] = 1  # of the usual batch
    # Each is a coarsening and a narrowing; the dearest comes first.
    sizes: ClassVar[tuple[tuple[int, int], ...]] = ((1, 1),)
    coarsest_cell_m: ClassVar[float] = 0.2
    augments_itself: ClassVar[bool] = False
    sample_s: ClassVar[float] = SAMPLE_S
    most_held_out: ClassVar[float] = 0.34  # for validation; beyond it a finer unit is kept whole
    paper_radars: ClassVar[int | None] = None

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape

    @classmethod
    def sized_as(cls) -> type[PoseModel]:
        """The model whose cost decides this one's size."""
        return cls

    def forward(self, inputs: Tensor) -> Tensor:
        """[sample, radar, frame, *cells] to [sample, keypoint, xyz] in metres."""
        raise NotImplementedError

    def follower(self) -> Follower:
        """What `predict` runs."""
        return Follower(self)

    def phases(self) -> list[Phase]:
        """The phases of training, in order."""

        def loss(batch: Batch) -> Tensor:
            return keypoint_loss(self(batch["inputs"]), batch["pose"], 0 * batch["pose"][..., 0])

        return [self.regression(loss)]

    def regression(self, loss: Callable[[Batch], Tensor], learning_rate: float = 0.004) -> Phase:
        """One phase that trains the whole model on this loss."""
        return cosine_phase("regression", self, loss, learning_rate)


def cosine_phase(
    name: str, trains: nn.Module, loss: Callable[[Batch], Tensor], learning_rate: float
) -> Phase:
    """AdamW, whose rate rises briefly and then falls as half a cosine."""

    def rate(epoch: float) -> float:
        done = epoch / EPOCHS
        return learning_rate * min(1, 0.05 + done / 0.03) * (1 + math.cos(math.pi * done)) / 2

    return Phase(
        name=name,
        trains=(trains,),
        fields=("inputs", "pose", "context_pose", "context_error_m"),
        loss=loss,
        optimizer=partial(torch.optim.AdamW, weight_decay=0.05, fused=True),
        epochs=EPOCHS,
        learning_rate=rate,
        budget_share=(1, 1),
        budget_epochs=(0, EPOCHS),
    )
