"""Frame times from stamps that come late, of a device that keeps a steady beat.

A stamp is never early. So with the beat taken out, the truth lies along the lower edge of the
stamps, and a morphological opening finds that edge: it removes every short run of late stamps
and follows a lasting shift exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfcore.arrays import Floats, Ints
from rfsync.alignment import median_period_ns

RUN_FRAMES = 31  # a shift that lasts this long is real; a shorter one is late stamps
NEARBY_FRAMES = 15
RESTART_PERIODS = 4.5  # after a longer gap the device may have a new phase
UNSTEADY_PERIODS = 0.1  # where most stamps are later than this, there is no beat to fit


@dataclass(frozen=True, eq=False)
class FrameTimes:
    time_ns: Ints  # [frame], rising
    error_ns: Ints  # [frame]; a delay that all stamps share is not included
    frame_number: Ints  # [frame], rising, with holes where frames were dropped


def number_frames(stamp_ns: Ints, period_ns: float) -> Ints:
    """Each stamp's place [frame] on the device's beat, from 0. `period_ns` is nominal.

    Args:
        stamp_ns: The raw stamps [frame].
        period_ns: The nominal time between frames.

    Returns:
        The frame numbers, in which a dropped frame is a hole.

    Examples:
        >>> rfsync.number_frames(time_ns, 100e6)
    """
    usual_ns = median_period_ns(stamp_ns)
    if usual_ns <= 0:
        return np.arange(len(stamp_ns))
    beats = usual_ns / (period_ns or usual_ns)
    if abs(beats - max(round(beats), 1)) > 0.01 and len(stamp_ns) > NEARBY_FRAMES:
        period_ns = usual_ns / max(round(beats), 1)  # the device keeps another rate than it says
    cycles = (stamp_ns - stamp_ns[0]) / (period_ns or usual_ns)
    runs = np.split(np.exp(2j * np.pi * cycles), _restarts(cycles))
    phasors = np.concatenate([_nearby(run, np.sum) for run in runs])
    phase = np.unwrap(np.angle(phasors)) / (2 * np.pi)
    # A stamp so late that it took a later frame's place belongs before that frame.
    number = _rising(np.floor(cycles - phase + 0.3).astype(np.int64))
    return number - number[0]


def fit_frame_times(
    stamp_ns: Ints, period_ns: float, counter: Ints | None = None, *, steady: bool = False
) -> FrameTimes:
    """Fit stamps [frame] against frame numbers: a late stamp or a hole moves no other frame.

    Without the device's `counter`, frames are numbered from the stamps. Where a stream keeps no
    beat, as a phone's or a webcam's in the dark, it keeps its stamps. A radar is `steady`, however
    its stamps scatter.

    Args:
        stamp_ns: The raw stamps [frame].
        period_ns: The nominal time between frames.
        counter: The device's number of each frame.
        steady: Whether the device is known to keep its beat.

    Returns:
        The fitted times.

    Examples:
        >>> rfsync.fit_frame_times(time_ns, 100e6)
    """
    if counter is None or np.any(np.diff(counter) <= 0):
        counter = number_frames(stamp_ns, period_ns)
    if len(stamp_ns) < 4:
        return FrameTimes(_rising(stamp_ns), np.full(len(stamp_ns), int(period_ns / 2)), counter)
    number, since_ns = counter - counter[0], stamp_ns - stamp_ns[0]
    lag = int(np.clip(len(number) // 8, 1, RUN_FRAMES))
    beat_ns = np.median((since_ns[lag:] - since_ns[:-lag]) / (number[lag:] - number[:-lag]))
    runs = np.split(since_ns - number * beat_ns, _restarts(number))
    late_ns = np.concatenate([run - _opening(run) for run in runs])
    scatter_ns = np.maximum(_nearby(_nearby(late_ns, np.median), np.max), np.median(late_ns))
    steps = np.diff(since_ns, prepend=0) / max(beat_ns, 1)
    off_beat = _nearby(np.abs(_nearby(steps - np.rint(steps), np.median)), np.max)
    unsteady = np.maximum(scatter_ns / max(beat_ns, 1), off_beat) > UNSTEADY_PERIODS
    unsteady &= not steady
    time_ns = stamp_ns - np.rint(np.where(unsteady, 0, late_ns)).astype(np.int64)
    # Few frames leave the beat itself uncertain, which shows at the stream's ends.
    steady_ns = 2 * scatter_ns * (1 + 2 * RUN_FRAMES / len(number))
    error_ns = np.where(unsteady, _nearby(late_ns, np.max), steady_ns) + 1e3
    return FrameTimes(_rising(time_ns), error_ns.astype(np.int64), counter)


def _restarts(beats: np.ndarray) -> Ints:
    return np.flatnonzero(np.diff(beats) > RESTART_PERIODS) + 1


def _opening(values: Floats) -> Floats:
    """The highest level that a whole window of frames around each one stays above."""
    width = min(RUN_FRAMES, len(values))
    floors = np.pad(sliding_window_view(values, width).min(axis=1), width - 1, mode="edge")
    return sliding_window_view(floors, width).max(axis=1)


def _nearby(values: np.ndarray, reduce: Callable[..., np.ndarray]) -> np.ndarray:
    padded = np.pad(values, NEARBY_FRAMES // 2, mode="symmetric")
    return reduce(sliding_window_view(padded, NEARBY_FRAMES), axis=1)


def _rising(values: Ints) -> Ints:
    """Pull each value back to below the next one."""
    index = np.arange(len(values))
    return np.minimum.accumulate((values - index)[::-1])[::-1] + index
