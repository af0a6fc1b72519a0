"""A pose model on a stream of samples, one at a time."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from rfdataset.scoring.selection import around, context_offsets

if TYPE_CHECKING:
    from rfdataset.reference.pose.model import PoseModel

T = TypeVar("T")


class History(Generic[T]):
    """What is kept of the last samples, by their tick: their place on the samples' grid."""

    def __init__(self, model: PoseModel) -> None:
        self._offsets = context_offsets(model.shape.steps, model.causal)
        self.ticks: deque[int] = deque(maxlen=len(self._offsets) + 1)
        self.items: deque[T] = deque(maxlen=len(self._offsets) + 1)

    def add(self, tick: int, item: T) -> None:
        self.ticks.append(tick)
        self.items.append(item)

    def context(self, tick: int) -> list[T]:
        """[step] around a sample, filled in as in training."""
        (steps,) = around(np.array(self.ticks), np.array([self.ticks.index(tick)]), self._offsets)
        return [self.items[step] for step in steps]


class Follower:
    """Gives one person's pose from whole inputs. A model that finds people has one of its own."""

    finds_people = False  # whether it gives no pose where nobody is

    def __init__(self, model: PoseModel) -> None:
        self.model, self.inputs = model, History[Tensor](model)

    def add(self, tick: int, inputs: Tensor) -> None:
        """Take the next sample's [radar, frame, *cells]."""
        self.inputs.add(tick, inputs)

    def poses_m(self, tick: int) -> dict[int, Tensor]:
        """[keypoint, xyz] by slot. Ask as soon as the sample's context has been added."""
        return {0: self.model(torch.cat(self.inputs.context(tick), dim=1)[None])[0]}
