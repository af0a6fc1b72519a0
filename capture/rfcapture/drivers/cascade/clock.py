"""Tying a cascade's timer, which stamps its frames, to the node's clock.

The timer cannot be read, so there are two steps. The recorder's journal lines show it beside the
board's uptime, and round trips through the shell tie that uptime to the node.
"""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rfcapture.drivers.cascade.shell import BoardShell
from rfcore.arrays import Ints
from rfcore.errors import RigError
from rfsync import Clock

UPTIME_STEP_NS = 10_000_000
JOURNAL_DELAY_NS = 4_000_000  # allowed for the quickest line's way into the journal
DRIFT = 1e-4  # allowed between the two crystals, where only one side of it was measured
_RECENT_S = 30
_JOURNAL_LINE = re.compile(r"^\[\s*(\d+\.\d+)\].*?(\d+\.\d{6}) s:", re.MULTILINE)


@dataclass(frozen=True)
class Tie:
    timer_ns: int
    node_ns: int  # at the same instant
    error_ns: int


def measure_tie(shell: BoardShell, clock: Clock) -> Tie:
    ahead_ns = timer_minus_uptime_ns(shell.journal())
    with shell.uptime() as read:
        uptime_ns, node_ns, error_ns = _tie_uptime(read, clock)
    return Tie(uptime_ns + ahead_ns, node_ns, error_ns + JOURNAL_DELAY_NS)


def timer_minus_uptime_ns(journal: str) -> int:
    """A line reaches the journal after it was printed, so the largest difference is the truest."""
    lines = np.array(_JOURNAL_LINE.findall(journal), dtype=float).reshape(-1, 2)
    if not len(lines):
        raise RigError("The board's journal holds no line of its recorder. Power-cycle the board.")
    uptime_s, timer_s = lines[lines[:, 0] > lines[-1, 0] - _RECENT_S].T
    return round(float(np.max(timer_s - uptime_s)) * 1e9)


def _tie_uptime(read: Callable[[], str], clock: Clock) -> tuple[int, int, int]:
    """An uptime, the node's time at it and the error of that.

    Each reading confines the offset to a span of one step plus the round trip. Readings on both
    sides of a step leave no more than the round trip.
    """
    read()  # the first one waits for the connection
    low_ns, high_ns, deadline = -(1 << 62), 1 << 62, time.monotonic() + 1
    while True:
        sent_ns = clock.now_ns()
        text = read()
        received_ns = clock.now_ns()
        uptime_ns = round(float(text.split()[0]) * 100) * UPTIME_STEP_NS
        low_ns = max(low_ns, sent_ns - uptime_ns - UPTIME_STEP_NS)
        high_ns = min(high_ns, received_ns - uptime_ns)
        if high_ns - low_ns < 600_000 or time.monotonic() > deadline:
            return uptime_ns, uptime_ns + (low_ns + high_ns) // 2, abs(high_ns - low_ns) // 2


def to_node_ns(timer_ns: Ints, ties: Sequence[Tie]) -> tuple[Ints, int]:
    """The node's times [frame] of timer readings [frame], and a bound on their error."""
    first = ties[0]
    at_ns = [tie.timer_ns - first.timer_ns for tie in ties]
    moved_ns = [tie.node_ns - first.node_ns - at for tie, at in zip(ties, at_ns, strict=True)]
    since_ns = timer_ns - first.timer_ns
    drift_ns = np.rint(np.interp(since_ns, at_ns, moved_ns)).astype(np.int64)
    beyond_ns = max(0, int(since_ns.max()) - at_ns[-1])
    error_ns = max(tie.error_ns for tie in ties) + round(beyond_ns * DRIFT)
    return first.node_ns + since_ns + drift_ns, error_ns
