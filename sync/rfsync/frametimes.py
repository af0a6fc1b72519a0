"""Frame times from stamps that come late, of a device that keeps a steady beat."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rfcore.arrays import Floats, Ints
from rfsync.alignment import median_period_ns

BLOCK_FRAMES = 64  # the beat is taken as steady over this many frames
RUN_FRAMES = 15  # a shift that lasts this long is real; a shorter one is late stamps
EARLY_QUANTILE = 0.1  # stamps are never early, so the least delayed ones are the truest
UNSTEADY_PERIODS = 0.15  # with more scatter than this there is no beat to fit


@dataclass(frozen=True, eq=False)
class FrameTimes:
    time_ns: Ints  # [frame], rising
    error_ns: Ints  # [frame]; a delay that all stamps share is not included
    frame_number: Ints  # [frame], rising, with holes where frames were dropped


def number_frames(stamp_ns: Ints, period_ns: float) -> Ints:
    """Each stamp's place [frame] on the device's beat, from 0. `period_ns` is nominal."""
    usual_ns = median_period_ns(stamp_ns)
    if usual_ns <= 0:
        return np.arange(len(stamp_ns))
    beats = usual_ns / (period_ns or usual_ns)
    if abs(beats - max(round(beats), 1)) > 0.01 and len(stamp_ns) > RUN_FRAMES:
        period_ns = usual_ns / max(round(beats), 1)  # the device keeps another rate than it says
    cycles = (stamp_ns - stamp_ns[0]) / (period_ns or usual_ns)
    phasors = _rolling(np.exp(2j * np.pi * cycles), np.sum, "constant")
    phase = np.unwrap(np.angle(phasors)) / (2 * np.pi)
    number = np.floor(cycles - phase + 0.3).astype(np.int64)
    # A stamp so late that it took a later frame's place belongs before that frame.
    index = np.arange(len(number))
    number = np.minimum.accumulate((number - index)[::-1])[::-1] + index
    return number - number[0]


def fit_frame_times(stamp_ns: Ints, period_ns: float, counter: Ints | None = None) -> FrameTimes:
    """Fit stamps [frame] against frame numbers: a late stamp or a hole moves no other frame.

    Without the device's `counter`, frames are numbered from the stamps. A stream that keeps no
    beat, such as a phone's, keeps its stamps.
    """
    if counter is None or np.any(np.diff(counter) <= 0):
        counter = number_frames(stamp_ns, period_ns)
    if len(stamp_ns) < 4:
        return FrameTimes(_rising(stamp_ns), np.full(len(stamp_ns), int(period_ns / 2)), counter)
    number, since_ns = (counter - counter[0]).astype(float), (stamp_ns - stamp_ns[0]).astype(float)
    beat_ns = float(np.median(np.diff(since_ns) / np.diff(number)))
    fitted_ns = number * beat_ns
    for _ in range(3):
        fitted_ns = fitted_ns + _early_edge(number, since_ns - fitted_ns)
    late_ns = since_ns - fitted_ns
    # An opening follows a lasting shift, as after a camera's restart, and ignores short ones.
    shift_ns = _rolling(_rolling(late_ns, np.min, "reflect"), np.max, "reflect")
    scatter_ns = float(np.median(late_ns - shift_ns))
    if scatter_ns > UNSTEADY_PERIODS * beat_ns:
        return FrameTimes(_rising(stamp_ns), np.full(len(number), int(scatter_ns)), counter)
    shift_ns = np.where(np.abs(shift_ns) > 4 * scatter_ns + 1e5, shift_ns, 0)
    time_ns = stamp_ns[0] + np.rint(fitted_ns + shift_ns).astype(np.int64)
    error_ns = 2 * scatter_ns + np.abs(shift_ns) + 1e3
    return FrameTimes(_rising(time_ns), error_ns.astype(np.int64), counter)


def _early_edge(number: Floats, late_ns: Floats) -> Floats:
    """A broken line along the least delayed stamps of each block, extended to both ends."""
    blocks = np.array_split(np.arange(len(number)), max(len(number) // BLOCK_FRAMES, 2))
    x = np.array([number[block].mean() for block in blocks])
    y = np.array([np.quantile(late_ns[block], EARLY_QUANTILE, method="lower") for block in blocks])
    piece = (np.searchsorted(x, number) - 1).clip(0, len(x) - 2)
    return y[piece] + (number - x[piece]) * (np.diff(y) / np.diff(x))[piece]


def _rolling(values: np.ndarray, reduce: Callable[..., np.ndarray], edge: str) -> np.ndarray:
    padded = np.pad(values, RUN_FRAMES // 2, mode=edge)  # type: ignore[call-overload]
    return reduce(sliding_window_view(padded, RUN_FRAMES), axis=1)


def _rising(time_ns: Ints) -> Ints:
    """Pull each time back to before the next one."""
    index = np.arange(len(time_ns))
    return np.minimum.accumulate((time_ns - index)[::-1])[::-1] + index
