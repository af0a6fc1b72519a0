"""The map from a node's clock to reference time, fitted to logged NTP exchanges.

An exchange bounds the offset to within half its round trip, whatever the network did, so the
quickest exchanges carry the fit and also give its uncertainty.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError

EXCHANGE = np.dtype(("<i8", 4))
"""Request sent (node), received (server), reply sent (server), received (node); in ns."""

MAX_DRIFT = 200e-6  # of two crystals against each other; assumed where exchanges cannot tell
MAX_SLEW = 2e-3  # a faster change of offset is a step of the server's clock
WANDER = 2e-6  # how far a crystal's rate moves as a room warms
BIN_NS = 4e9  # one exchange is kept from each
SLOW = 4  # times the usual round trip: the neighbours of such an exchange know better
REACH_NS = 30e9  # the drift is taken as steady this far to either side


@dataclass(frozen=True, eq=False)
class ClockFit:
    node_ns: Ints  # [knot]
    reference_ns: Ints  # [knot]
    knot_error_ns: Floats  # [knot]
    end_drift: tuple[float, float]  # reference rate over node rate, less 1: before, after the knots
    drift_error: float
    steps: int  # jumps of the server's clock that were taken out

    def to_reference(self, node_ns: Ints) -> Ints:
        since, knots = node_ns - self.node_ns[0], self.node_ns - self.node_ns[0]
        gain = np.interp(since, knots, self.reference_ns - self.reference_ns[0] - knots)
        gain += np.minimum(since, 0) * self.end_drift[0]
        gain += np.maximum(since - knots[-1], 0) * self.end_drift[1]
        return self.reference_ns[0] + since + np.rint(gain).astype(np.int64)

    def error_ns(self, node_ns: Ints) -> Ints:
        """A bound on the error of `to_reference`, which grows where the server was silent."""
        since, knots = node_ns - self.node_ns[0], self.node_ns - self.node_ns[0]
        outside = np.abs(since - since.clip(0, knots[-1]))
        after = np.searchsorted(knots, since).clip(max=len(knots) - 1)
        unheard = np.minimum(np.abs(knots[after] - since), np.abs(since - knots[after - 1]))
        error = np.interp(since, knots, self.knot_error_ns)
        return np.ceil(error + outside * self.drift_error + unheard * WANDER).astype(np.int64)


def fit_clock(exchanges: Ints) -> ClockFit:
    """Fit exchanges [exchange, 4]. Reference time goes on evenly across a step of the server.

    Args:
        exchanges: In ns: request sent (node), received (server), reply sent (server) and received
            (node), as in a stream's clock.bin.

    Returns:
        The fit, which maps the node's clock to reference time.

    Examples:
        >>> log = np.fromfile(take.path / "streams/cam00/clock.bin", "<i8")
        >>> rfsync.fit_clock(log.reshape(-1, 4))
    """
    exchanges = exchanges[np.unique(exchanges[:, 0], return_index=True)[1]]
    sent, arrived, answered, received = exchanges.T
    exchanges = exchanges[(received - sent >= answered - arrived) & (answered >= arrived)]
    if not len(exchanges):
        raise InputError("The time server never answered this node, so its times are unknown.")
    origin = exchanges[0, [0, 1, 1, 0]]
    sent, arrived, answered, received = (exchanges - origin).T.astype(float)
    at = (sent + received) / 2
    offset = (arrived + answered) / 2 - at
    bound = (received - sent - (answered - arrived)) / 2 + 1e3
    steps = _remove_steps(at, offset, bound)
    at, offset, bound = _quickest(at, offset, bound)
    lines = np.array([_local_line(at - knot, offset, bound) for knot in at])
    # A quick neighbour bounds a slow exchange's knot better than that exchange does.
    error = _tightened(at, bound + np.abs(lines[:, 0] - offset))
    node_ns = np.rint(at).astype(np.int64)
    drift_error = MAX_DRIFT + float(np.abs(lines[[0, -1], 1]).max())
    if len(at) > 1:
        drift_error = min(drift_error, float((error[0] + error[-1]) / (at[-1] - at[0])))
    return ClockFit(
        node_ns=origin[0] + node_ns,
        reference_ns=origin[1] + node_ns + np.rint(lines[:, 0]).astype(np.int64),
        knot_error_ns=error,
        end_drift=(float(lines[0, 1]), float(lines[-1, 1])),
        drift_error=drift_error,
        steps=steps,
    )


def _quickest(at: Floats, offset: Floats, bound: Floats) -> tuple[Floats, Floats, Floats]:
    """The exchange with the shortest round trip in each bin of time, less far slower ones."""
    bins = (at // np.clip((at[-1] - at[0]) / 8, 2e8, BIN_NS)).astype(np.int64)
    order = np.lexsort((bound, bins))
    kept = order[np.unique(bins[order], return_index=True)[1]]
    kept = kept[bound[kept] <= SLOW * np.median(bound[kept])]
    return at[kept], offset[kept], bound[kept]


def _local_line(since: Floats, offset: Floats, bound: Floats) -> tuple[float, float]:
    """The offset and drift at `since` = 0, from the exchanges around it."""
    weight = np.exp(-np.minimum((2 * since / REACH_NS) ** 2, 30)) / bound**2
    centre, level = np.average(since, weights=weight), np.average(offset, weights=weight)
    spread = np.sum(weight * (since - centre) ** 2) + (10 * MAX_DRIFT) ** -2
    drift = np.sum(weight * (since - centre) * (offset - level)) / spread
    return float(level - drift * centre), float(drift)


def _tightened(at: Floats, error: Floats) -> Floats:
    """Between two knots the error is at most the chord between theirs, but for wander."""
    error = error.copy()
    for _ in range(3):
        before, after = np.diff(at)[:-1], np.diff(at)[1:]
        chord = (error[:-2] * after + error[2:] * before) / (before + after)
        error[1:-1] = np.minimum(error[1:-1], chord + WANDER * np.minimum(before, after))
    return error


def _remove_steps(at: Floats, offset: Floats, bound: Floats) -> int:
    """Shift the offsets after each step back into line, in place, and widen their bounds."""
    possible = bound[1:] + bound[:-1] + MAX_SLEW * np.diff(at)
    edges = [0, *np.flatnonzero(np.abs(np.diff(offset)) > possible) + 1, len(at)]
    if len(edges) == 2:
        return 0
    parts = [slice(start, end) for start, end in pairwise(edges)]
    longest = max(parts, key=lambda part: np.ptp(at[part]))
    knots, levels, bounds = _quickest(at[longest], offset[longest], bound[longest])
    drift = _local_line(knots - knots.mean(), levels, bounds)[1]
    drift_error = min(MAX_DRIFT, (bounds[0] + bounds[-1]) / max(np.ptp(knots), 1)) + WANDER
    for part in parts[1:]:
        # The exchanges on either side that say most about the offset at the step.
        doubt = bound[: part.stop] + drift_error * np.abs(at[: part.stop] - at[part.start])
        a, b = np.argmin(doubt[: part.start]), part.start + np.argmin(doubt[part])
        offset[part] -= offset[b] - offset[a] - drift * (at[b] - at[a])
        bound[part] += doubt[a] + doubt[b]
    return len(parts) - 1
