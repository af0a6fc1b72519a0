"""What every model is, and what trains and scores one kind of them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from torch import nn

from rfdataset.reading.dataset import Dataset
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.engine.runs import RunConfig
from rfdataset.storage.store import Store

if TYPE_CHECKING:
    from rfdataset.reference.settings import Settings


class Model(nn.Module):
    reads: ClassVar[str]  # the name of a product
    options: ClassVar[tuple[str, ...]] = ()  # the `Settings` that only this kind of model has


@dataclass(frozen=True)
class Fit:
    """One network to train. A run has one, or one for each fold."""

    network: nn.Module
    phases: Sequence[Phase]
    batch: Callable[[int, int, tuple[str, ...]], Batch]  # of phase, step and fields
    validate: Callable[[], float]  # lower is better
    checkpoint: str  # a file in the run's folder


class Task(ABC):
    """A planned run. It sees the train and validation splits alone, never a test set."""

    config: RunConfig
    machine: Machine
    error_unit: ClassVar[str]  # of 100 times what `Fit.validate` gives

    @classmethod
    @abstractmethod
    def plan(cls, dataset: Store, model: Any, settings: Settings, machine: Machine) -> Self:
        """`model` is the class that `settings` name."""

    @abstractmethod
    def describe(self) -> Iterator[str]: ...

    @abstractmethod
    def fits(self, run: Path) -> AbstractContextManager[list[Fit]]:
        """With their inputs prepared, in scratch files under `run` if need be."""

    @abstractmethod
    def save(self, run: Path, fits: list[Fit], chosen: list[Any], facts: dict[str, Any]) -> None:
        """Write the model file. `chosen` has each fit's best point on its curve."""

    @staticmethod
    @abstractmethod
    def score(
        run: Path, data: Dataset, folder: Path, device: str | None, save: Path | None
    ) -> dict[str, Any]:
        """The scores of a finished run. Pictures go to `folder`, and predictions to `save`."""
