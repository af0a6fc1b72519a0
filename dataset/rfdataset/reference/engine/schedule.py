"""How many steps a model trains: as published, or fitted to a time budget.

A budget becomes step counts through a fixed cost model and never by watching the clock, so the
same command trains the same steps on any machine, idle or busy.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rfdataset.reference.settings import Settings

BATCH = 64
SAMPLE_S = 0.2  # of a default budget, for each training sample
BUDGET_BATCH = 32  # on a short budget, more steps beat larger ones


@dataclass(frozen=True)
class Schedule:
    batch: int
    steps: list[int]  # [phase]
    epochs: list[tuple[int, int]]  # [phase], the part of the learning rate's course it follows
    budget_s: float | None  # None for the published schedule
    learning_rate: float | None = None  # the user's, to which the highest of a course is scaled

    def as_asked(self, settings: Settings, samples: int, phase_epochs: Sequence[int]) -> Schedule:
        """With the user's --batch, --epochs and --learning-rate. A batch alone keeps the epochs."""
        batch, seen = settings.batch or self.batch, [float(self.batch * n) for n in self.steps]
        if settings.epochs:
            seen = [settings.epochs * samples * own / phase_epochs[-1] for own in phase_epochs]
        steps = [math.ceil(count / batch) for count in seen]
        budget_s = None if settings.epochs else self.budget_s
        return Schedule(batch, steps, self.epochs, budget_s, settings.learning_rate)


def default_budget_s(samples: int, sample_s: float = SAMPLE_S) -> float:
    """What a CPU gets unasked: 45 s for a first try, rising to half an hour."""
    return min(max(45, round(samples * sample_s, -1)), 1800)
