"""What the user asks of a training run."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass

from rfcore.errors import raise_problems
from rfdataset.reference.activity.folds import FOLDS, LEAKS
from rfdataset.reference.catalogue import MODELS, model_class, model_name
from rfdataset.reference.engine.model import Model

MAX_CONTEXT = 64
MAX_MINUTES = 43_200
MAX_SEED = 2**32 - 1
_RANGES = {
    "context": (1, MAX_CONTEXT),
    "max_folds": (1, FOLDS),
    "seed": (0, MAX_SEED),
    "epochs": (0.001, 100_000),
    "batch": (2, 65_536),
    "learning_rate": (1e-9, 10),
}


@dataclass(frozen=True)
class Settings:
    """None leaves the choice to the trainer."""

    model: str | type[Model] | None = None  # a name, package.module:Class, or the class itself
    minutes: float | None = None  # a budget, in minutes of one CPU core
    paper: bool = False  # the published size and schedule, even on a CPU
    context: int | None = None  # consecutive samples per input
    augment: bool | None = None
    seed: int = 0
    device: str | None = None
    folds: str | None = None  # person; for an activity model also take or antenna
    max_folds: int | None = None  # train only the first ones
    epochs: float | None = None  # of the last phase; the others keep their proportion
    batch: int | None = None
    learning_rate: float | None = None  # the highest of its course
    start_from: str | os.PathLike[str] | None = None  # a pose model's run, to go on from
    whole_maps: bool = False  # a published model reads them even on a budget

    def __post_init__(self) -> None:
        if self.model is not None:
            object.__setattr__(self, "model", model_name(self.model))
        raise_problems("These settings cannot be used:", self._problems())

    def _problems(self) -> Iterator[str]:
        for option, (low, high) in _RANGES.items():
            if (value := getattr(self, option)) is not None and not low <= value <= high:
                yield f"{_flag(option)} is {value:g}; it must be from {low:,} to {high:,}."
        if self.minutes is not None and not 0 < self.minutes <= MAX_MINUTES:
            yield f"--minutes is {self.minutes:g}; it must be above 0 and at most {MAX_MINUTES:,}."
        for other in ("paper", "epochs"):
            if self.minutes is not None and getattr(self, other):
                yield f"--minutes and --{other} each set the schedule. Give one of them."
        if self.batch and self.batch % 2:
            yield f"--batch is {self.batch}; it must be even."
        for option in ("context", "max_folds", "start_from", "whole_maps") if self.model else ():
            if getattr(self, option) and option not in model_class(str(self.model)).options:
                others = ", ".join(name for name, kind in MODELS.items() if option in kind.options)
                yield f"{_flag(option)} is not for {self.model}. It is for {others}."
        if self.folds not in (None, *LEAKS):
            yield f"--folds is '{self.folds}'; it must be one of {', '.join(LEAKS)}."


def _flag(option: str) -> str:
    return "--" + option.removeprefix("start_").replace("_", "-")
