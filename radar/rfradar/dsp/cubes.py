"""Time-range-Doppler cubes, in dB relative to an amplitude of one ADC count."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import scipy.fft

from rfcore.arrays import Complexes, Floats, Ints
from rfcore.errors import InputError
from rfcore.workers import cores, in_threads
from rfradar.dsp.scales import FLOOR_DB
from rfradar.dsp.windows import hann

_LARGE_PLANE = 1 << 14  # samples in one channel's frame


def trd_cube(
    frames: Complexes | Ints,
    *,
    range_bins: int | None = None,
    per_antenna: bool = False,
    remove_static: bool = False,
) -> Floats:
    """float32 [frame, range, doppler] in dB: the mean power of all channels.

    `frames` is complex [frame, loop, chirp, rx, sample], or int16 as `Capture.raw` gives them.
    The axes are `Profile.range_m` and `Profile.velocity_m_per_s`. With `per_antenna` the result is
    [frame, antenna, range, doppler], where antenna = chirp x receivers + rx.

    Args:
        frames: The raw frames.
        range_bins: Keep only this many of the nearest range bins.
        per_antenna: Keep an antenna axis, in place of the mean over channels.
        remove_static: Subtract the mean of each frame's loops.

    Returns:
        The time-range-Doppler cube.

    Examples:
        >>> rfradar.trd_cube(capture[:8])
    """
    raw = frames.dtype == np.int16 and frames.ndim == 6 and frames.shape[-1] == 2
    if not raw and not (frames.ndim == 5 and frames.dtype.kind in "cf"):
        raise InputError(
            f"The frames are {frames.dtype} {frames.shape}; a cube needs complex "
            "[frame, loop, chirp, rx, sample] or int16 [frame, loop, chirp, sample, rx, iq]."
        )
    loops, chirps, samples, receivers = (frames if raw else frames.swapaxes(3, 4)).shape[1:5]
    check_doppler(loops)
    antennas = (chirps * receivers,) if per_antenna else ()
    out = np.empty((len(frames), *antennas, min(range_bins or samples, samples), loops), np.float32)

    def work(chosen: range) -> None:
        for frame in chosen:
            range_doppler(frames[frame], out[frame], remove_static=remove_static)

    threads = min(cores(), len(frames))
    in_threads(work, [range(first, len(frames), threads) for first in range(threads)])
    return out


def check_doppler(loops: int) -> None:
    if loops < 2:
        raise InputError(
            "This profile has one loop in a frame, so there is no Doppler axis and no cube. "
            "Record with 16 loops or more, as in cascade-77.toml; heatmaps need only one."
        )


def range_doppler(frame: Complexes | Ints, out: Floats, *, remove_static: bool = False) -> None:
    """Fill [range, doppler] or [antenna, range, doppler] from one of `trd_cube`'s frames."""
    raw = frame.dtype == np.int16
    loops, chirps, samples, receivers = (frame if raw else frame.swapaxes(2, 3)).shape[:4]
    bins = out.shape[-2]
    # A chirp at a time stays in the processor's cache.
    signals = np.empty((loops, receivers, samples), np.complex64)
    parts = signals.view(np.float32)
    total = np.zeros((loops, 2 * bins), np.float32) if chirps * receivers > 1 else None
    for chirp in range(chirps):
        if raw:  # I and Q change axes as one item
            pairs = np.ascontiguousarray(frame[:, chirp]).view(np.int32)[..., 0]
            parts[...] = np.ascontiguousarray(pairs.swapaxes(1, 2)).view(np.int16)
        else:
            signals[...] = frame[:, chirp]
        if remove_static:
            signals -= signals.mean(axis=0)
        parts *= _window(loops, samples)
        spectrum = _transform(signals, bins)
        if out.ndim == 3 or total is None:
            planes = out.reshape(chirps, receivers, bins, loops)[chirp]
            for rx, plane in enumerate(planes):
                _store_db(np.abs(spectrum[:, rx]), 20, plane)
        else:
            halves = spectrum.view(np.float32)
            total += np.einsum("lrb,lrb->lb", halves, halves)
    if out.ndim == 2 and total is not None:
        _store_db((total[:, ::2] + total[:, 1::2]) / (chirps * receivers), 10, out)


@lru_cache(8)
def _window(loops: int, samples: int) -> Floats:
    """[loop, 1, sample x iq]"""
    return (hann(loops)[:, None, None] * hann(samples).repeat(2)).astype(np.float32)


def _transform(signals: Complexes, bins: int) -> Complexes:
    """[doppler, rx, range] of [loop, rx, sample], which it overwrites."""
    loops, receivers, samples = signals.shape
    if loops * samples >= _LARGE_PLANE and not (loops * samples) & (loops * samples - 1):
        # OpenCV is twice as fast as scipy on large planes whose sides are powers of two.
        for rx in range(receivers):
            plane = signals[:, rx, :, None].view(np.float32)
            cv2.dft(plane, dst=plane)
        return signals[..., :bins]
    by_range = scipy.fft.fft(signals, overwrite_x=True)[..., :bins]
    return scipy.fft.fft(by_range, axis=0, overwrite_x=True)


def _store_db(values: Floats, decibels_per_decade: int, out: Floats) -> None:
    """Write [doppler, range] to [range, doppler] with zero velocity in the middle."""
    half = len(values) // 2
    cv2.transpose(values[-half:], out[:, :half])  # ten times as fast as numpy's
    cv2.transpose(values[:-half], out[:, half:])
    np.clip(out, np.finfo(np.float32).tiny, np.inf, out=out)
    cv2.log(out, out)  # without AVX-512, numpy's log10 would take half of a cube's time
    out *= decibels_per_decade / math.log(10)
    np.clip(out, FLOOR_DB, np.inf, out=out)


@dataclass(frozen=True, eq=False)
class Projections:
    """3D-OPEN's three planes: the means of a cube's dB values along each of its axes."""

    range_doppler: Floats
    time_doppler: Floats
    time_range: Floats


def projections(cube_db: Floats) -> Projections:
    """The means of a cube along time, range and Doppler, as 3D-OPEN reads them.

    Args:
        cube_db: A cube [frame, ..., range, doppler].

    Returns:
        The planes `range_doppler`, `time_doppler` and `time_range`.

    Examples:
        >>> rfradar.projections(rfradar.trd_cube(capture[:8])).time_doppler
    """
    return Projections(*(cube_db.mean(axis=axis, dtype=np.float32) for axis in (0, -2, -1)))


def spectrogram(cube_db: Floats) -> Floats:
    """The micro-Doppler spectrogram [frame, ..., doppler] in dB: power summed over range.

    Args:
        cube_db: A cube [frame, ..., range, doppler].

    Returns:
        The spectrogram.

    Examples:
        >>> rfradar.spectrogram(rfradar.trd_cube(capture[:8]))
    """
    power = np.exp(cube_db.astype(np.float32, copy=False) * np.float32(np.log(10) / 10))
    return 10 * np.log10(power.sum(axis=-2))
