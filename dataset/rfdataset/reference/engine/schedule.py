"""How many steps a model trains: as published, or fitted to a time budget.

A budget becomes step counts through a fixed cost model and never by watching the clock, so the
same command trains the same steps on any machine, idle or busy.
"""

from dataclasses import dataclass

BATCH = 64
SAMPLE_S = 0.2  # of a default budget, for each training sample
BUDGET_BATCH = 32  # on a short budget, more steps beat larger ones


@dataclass(frozen=True)
class Schedule:
    batch: int
    steps: list[int]  # [phase]
    epochs: list[tuple[int, int]]  # [phase], the part of the learning rate's course it follows
    budget_s: float | None  # None for the published schedule


def default_budget_s(samples: int, sample_s: float = SAMPLE_S) -> float:
    """What a CPU gets unasked: 45 s for a first try, rising to half an hour."""
    return min(max(45, round(samples * sample_s, -1)), 1800)
