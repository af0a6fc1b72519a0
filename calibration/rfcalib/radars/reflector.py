"""A radar's channel calibration from a take of a corner reflector on its boresight."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import rfradar
from rfcore.arrays import Complexes, Floats
from rfcore.errors import InputError, suggestion

if TYPE_CHECKING:
    from rfcapture import Take

_MAX_FRAMES = 32
_MIN_PROMINENCE_DB = 15.0
_MAX_MISS_M = 0.5
_MAX_SCATTER_DEG = 12.0
_ADVICE = (
    "Stand a corner reflector straight ahead of the radar at its height, about 5 m away and 1 m "
    "clear of anything else, and record a few seconds in which nothing moves."
)


@dataclass(frozen=True)
class ReflectorReport:
    path: Path
    frames: int
    range_m: float  # as the radar measures it
    range_bias_m: float  # measured minus taped
    prominence_db: float  # of the reflector over the median range bin
    phase_spread_deg: float  # between channels, which the calibration removes
    phase_scatter_deg: float  # of a channel from frame to frame
    notes: tuple[str, ...]


def calibrate_take_channels(
    take: Take, radar: str | None, range_m: float, path: Path
) -> ReflectorReport:
    """`calibrate_channels` for one radar of a take.

    Args:
        take: A take of a corner reflector on the radar's boresight.
        radar: The radar's name. It may be None if the take has only one.
        range_m: The reflector's measured distance.
        path: The .mat file to write.

    Returns:
        What was found of the reflector.

    Examples:
        >>> reflector = study.take("reflector/0001")
        >>> rfcalib.calibrate_take_channels(reflector, "horizontal", 5.0, Path("board.mat"))
    """
    if radar is None and len(take.raw_radars) == 1:
        radar = next(iter(take.raw_radars))
    if radar is None or radar not in take.raw_radars:
        hint = (
            suggestion(radar or "", take.raw_radars)
            if take.raw_radars
            else "It has no raw radar frames."
        )
        raise InputError(f"Name the radar of {take.id} that faces the reflector (--radar). {hint}")
    return calibrate_channels(take.raw_radars[radar].open(), range_m, path)


def calibrate_channels(capture: rfradar.Capture, range_m: float, path: Path) -> ReflectorReport:
    """Write TI's calibration file, ignoring any that `capture` was opened with.

    Args:
        capture: Frames of a corner reflector on the radar's boresight.
        range_m: The reflector's measured distance.
        path: The .mat file to write.

    Returns:
        What was found of the reflector.

    Examples:
        >>> rfcalib.calibrate_channels(rfradar.open_capture("reflector"), 5.0, Path("board.mat"))
    """
    valid = np.flatnonzero(capture.valid)
    valid = valid[1:] if len(valid) > 1 else valid  # TI's own tools distrust a first frame
    if not len(valid):
        raise InputError(f"The capture has no whole frame. {_ADVICE}")
    chosen = valid[:: -(-len(valid) // _MAX_FRAMES)].tolist()
    # [frame, chirp, rx, sample]
    frames = np.stack([capture.raw(n).mean(axis=0).view(complex)[..., 0] for n in chosen])
    frames = frames.swapaxes(2, 3)
    calibration = rfradar.measure_calibration(capture.profile, frames, range_m)

    bin_ = calibration.range_m / capture.profile.range_bin_m
    samples = capture.profile.samples
    window = np.hanning(samples)
    echo = frames @ (window * np.exp(-2j * np.pi * bin_ * np.arange(samples) / samples))
    background = np.median(np.abs(np.fft.fft(frames.mean(axis=0) * window)))
    prominence_db = 20 * np.log10(
        (np.median(np.abs(echo.mean(axis=0))) + 1e-9) / (background + 1e-9)
    )
    scatter_deg = _phase_spread_deg(echo, axis=0).mean()
    if abs(calibration.range_m - range_m) > _MAX_MISS_M or prominence_db < _MIN_PROMINENCE_DB:
        raise InputError(
            f"The strongest echo near {range_m:g} m lies at {calibration.range_m:.2f} m and stands "
            f"{prominence_db:.0f} dB above the rest; a reflector lies within {_MAX_MISS_M:g} m and "
            f"stands {_MIN_PROMINENCE_DB:.0f} dB above. {_ADVICE}"
        )
    if scatter_deg > _MAX_SCATTER_DEG:
        raise InputError(
            f"The echo's phase wanders by {scatter_deg:.0f} degrees from frame to frame, and at "
            f"most {_MAX_SCATTER_DEG:.0f} will do: something near the reflector moves. {_ADVICE}"
        )
    calibration.save(path)
    return ReflectorReport(
        path,
        len(chosen),
        calibration.range_m,
        calibration.range_m - range_m,
        float(prominence_db),
        float(_phase_spread_deg(echo.mean(axis=0), axis=None)),
        float(scatter_deg),
        (*capture.notes, *calibration.notes),
    )


def _phase_spread_deg(values: Complexes, axis: int | None) -> Floats:
    """The root mean square angle from the mean along `axis`."""
    angle_deg = np.angle(values * values.mean(axis=axis, keepdims=True).conj(), deg=True)
    return np.sqrt((angle_deg**2).mean(axis=axis))
