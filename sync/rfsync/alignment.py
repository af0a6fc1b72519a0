"""Putting free-running streams on common times. All times are rising int64 nanoseconds."""

import numpy as np

from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError

SAMPLE_PERIOD_NS = 100_000_000
"""Of labels and of a dataset's samples."""
MAX_TAKE_S = 4 * 3600
"""It also ends a take whose coordinator never comes back."""
GAP_PERIODS = 1.5
"""A step between frames that is longer than this many periods is a gap."""


def time_grid(start_ns: int, end_ns: int, period_ns: int = SAMPLE_PERIOD_NS) -> Ints:
    """The multiples of `period_ns` from `start_ns` to `end_ns`, both included.

    Args:
        start_ns: The earliest time.
        end_ns: The latest time.
        period_ns: The step; 100 ms by default.

    Returns:
        The times, in int64 nanoseconds.

    Examples:
        >>> rfsync.time_grid(take.start_ns, take.end_ns)
    """
    if (seconds := (int(end_ns) - int(start_ns)) / 1e9) > 1.1 * MAX_TAKE_S:
        raise InputError(
            f"it lasts {seconds:,.0f} s, and a take may last {MAX_TAKE_S:,}. Its timestamps "
            "probably jump: trim it with start_s and end_s in takes.csv, or exclude it."
        )
    first = -(-int(start_ns) // period_ns)
    return np.arange(first, int(end_ns) // period_ns + 1, dtype=np.int64) * period_ns


def median_period_ns(time_ns: Ints) -> int:
    """The usual step between frames; 0 for fewer than two. Of two middle steps, the shorter.

    Args:
        time_ns: The frames' times [frame], rising.

    Returns:
        The step, in nanoseconds.

    Examples:
        >>> rfsync.median_period_ns(time_ns)
    """
    steps = np.sort(np.diff(time_ns))
    return int(steps[(len(steps) - 1) // 2]) if len(steps) else 0


def gap_after(time_ns: Ints, max_step_ns: int | None = None) -> Bools:
    """[frame - 1]: whether frames are missing between a frame and the next.

    Args:
        time_ns: The frames' times [frame], rising.
        max_step_ns: A longer step is a gap; by default 1.5 usual periods.

    Returns:
        True where a gap follows.

    Examples:
        >>> rfsync.gap_after(time_ns).sum()
    """
    if max_step_ns is None:
        max_step_ns = int(GAP_PERIODS * median_period_ns(time_ns))
    return np.diff(time_ns) > max_step_ns


def nearest(time_ns: Ints, wanted_ns: Ints, tolerance_ns: int) -> Ints:
    """For each wanted time the index of the nearest frame, or -1 if none is within tolerance.

    Args:
        time_ns: The frames' times [frame], rising.
        wanted_ns: The wanted times [wanted].
        tolerance_ns: The largest distance in time that counts.

    Returns:
        The indices [wanted].

    Examples:
        >>> rfsync.nearest(time_ns, poses.time_ns, 50_000_000)
    """
    if not len(time_ns):
        return np.full(np.shape(wanted_ns), -1)
    after = np.searchsorted(time_ns, wanted_ns).clip(max=len(time_ns) - 1)
    before = (after - 1).clip(min=0)
    index = np.where(wanted_ns - time_ns[before] <= time_ns[after] - wanted_ns, before, after)
    return np.where(np.abs(time_ns[index] - wanted_ns) <= tolerance_ns, index, -1)


def bracket(
    time_ns: Ints, wanted_ns: Ints, max_step_ns: int | None = None
) -> tuple[Ints, Ints, Floats]:
    """The frames before and after each wanted time, and the weight of the one after.

    The weight is NaN outside the stream and inside a gap. A time that hits a frame gets that
    frame twice.

    Args:
        time_ns: The frames' times [frame], rising.
        wanted_ns: The wanted times [wanted].
        max_step_ns: A longer step is a gap; by default 1.5 usual periods.

    Returns:
        The index before, the index after and the weight, each [wanted].

    Examples:
        >>> before, after, weight = rfsync.bracket(time_ns, poses.time_ns)
    """
    if not len(time_ns):
        nowhere = np.zeros(np.shape(wanted_ns), np.int64)
        return nowhere, nowhere, np.full(nowhere.shape, np.nan)
    before = (np.searchsorted(time_ns, wanted_ns, side="right") - 1).clip(min=0)
    since_ns = wanted_ns - time_ns[before]
    bridged = (since_ns > 0) & np.append(~gap_after(time_ns, max_step_ns), False)[before]
    after = before + bridged
    weight = since_ns / np.maximum(time_ns[after] - time_ns[before], 1)
    return before, after, np.where(bridged | (since_ns == 0), weight, np.nan)


def interpolate(
    time_ns: Ints, values: Floats, wanted_ns: Ints, max_step_ns: int | None = None
) -> Floats:
    """A track [frame, ...] at other times [wanted, ...], linearly.

    The result is NaN outside the track, inside a gap and next to a NaN.

    Args:
        time_ns: The frames' times [frame], rising.
        values: The track.
        wanted_ns: The wanted times [wanted].
        max_step_ns: A longer step is a gap; by default 1.5 usual periods.

    Returns:
        Its values at the wanted times.

    Examples:
        >>> rfsync.interpolate(poses.time_ns, poses.position_m, time_ns)
    """
    if not len(time_ns):
        return np.full((len(wanted_ns), *values.shape[1:]), np.nan)
    before, after, weight = bracket(time_ns, wanted_ns, max_step_ns)
    weight = weight.reshape(-1, *[1] * (values.ndim - 1))
    return values[before] + weight * (values[after] - values[before])
