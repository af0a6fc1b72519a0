"""What the user asks of a training run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rfcore.errors import raise_problems
from rfdataset.reference.activity.folds import FOLDS, LEAKS
from rfdataset.reference.catalogue import MODELS, model_class, model_name
from rfdataset.reference.engine.model import Model

MAX_CONTEXT = 64
MAX_MINUTES = 43_200
MAX_SEED = 2**32 - 1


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
    folds: str | None = None  # of an activity model: by person, take or antenna
    max_folds: int | None = None  # train only the first ones

    def __post_init__(self) -> None:
        if self.model is not None:
            object.__setattr__(self, "model", model_name(self.model))
        raise_problems("These settings cannot be used:", self._problems())

    def _problems(self) -> Iterator[str]:
        if self.minutes is not None and not 0 < self.minutes <= MAX_MINUTES:
            yield f"--minutes is {self.minutes:g}; it must be above 0 and at most {MAX_MINUTES:,}."
        if self.minutes is not None and self.paper:
            yield "--minutes and --paper each set the schedule. Give one of them."
        if self.context is not None and not 1 <= self.context <= MAX_CONTEXT:
            yield f"--context is {self.context}; it must be from 1 to {MAX_CONTEXT}."
        for option in ("context", "folds", "max_folds") if self.model else ():
            if getattr(self, option) and option not in model_class(str(self.model)).options:
                others = ", ".join(name for name, kind in MODELS.items() if option in kind.options)
                yield f"--{option.replace('_', '-')} is not for {self.model}. It is for {others}."
        if self.folds not in (None, *LEAKS):
            yield f"--folds is '{self.folds}'; it must be one of {', '.join(LEAKS)}."
        if self.max_folds is not None and not 1 <= self.max_folds <= FOLDS:
            yield f"--max-folds is {self.max_folds}; it must be from 1 to {FOLDS}."
        if not 0 <= self.seed <= MAX_SEED:
            yield f"--seed is {self.seed}; it must be from 0 to {MAX_SEED}."
