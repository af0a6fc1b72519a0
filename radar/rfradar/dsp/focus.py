"""How well an array's channels agree, and their errors, from the echoes of whatever moves.

The estimate is phase gradient autofocus. It starts from neighbouring channels, whose phases differ
alike all along an error-free array. It cannot tell a phase ramp from a turn of the whole scene.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import scipy.fft

from rfcore.arrays import Complexes, Floats
from rfradar.antennas import CASCADE, SPEED_OF_LIGHT_M_PER_S
from rfradar.calibration import Calibration, ChannelErrors
from rfradar.dsp.imaging import line_channels
from rfradar.dsp.windows import hann
from rfradar.profile import Profile

if TYPE_CHECKING:
    from rfradar.raw.capture import Capture

_SHARPER, CLEARLY_SHARPER = 1.05, 1.1
IN_FOCUS = 0.9  # coherence; the estimate for a calibrated board scatters down to 0.95
_BLURRED = {True: 0.8, False: 0.65}  # of movers, and of a standing scene
_NEAREST_M = 0.6
_HEARD = 4.0  # a range bin's power over the median one's
_MIN_MOVING, _STANDING_BINS = 16, 6
_MIN_LINE = 32  # channels; fewer have too wide a beam to show their errors
_ROUNDS = 5
# Above each coherence, how unsure the direction is that the uncalibrated channels show.
_SQUINT_SPREADS = {0.65: 0.005, 0.45: 0.06, 0.0: 0.2}
_SINES = np.linspace(-1, 1, 360, endpoint=False)


@dataclass(frozen=True, eq=False)
class Snapshots:
    """All channels at strong ranges, uncalibrated, in the lower and upper half of the sweep."""

    profile: Profile
    signals: Complexes  # [half, snapshot, chirp, rx], each snapshot of unit power
    range_m: Floats  # [snapshot]
    moving: bool  # whether they are of many frames' movers, or of one standing scene

    @classmethod
    def of(cls, capture: Capture, frames: int = 40) -> Snapshots | None:
        """None for a single chip, and where nothing echoes."""
        profile = replace(capture.profile, calibration_range_m=0.0)
        valid = np.flatnonzero(capture.valid)
        if profile.board != CASCADE or not len(valid):
            return None
        later = valid[1:][np.diff(capture.frame_number[valid]) == 1]
        found = []
        for frame in later[:: max(1, len(later) // frames)].tolist():
            before, after = capture.mended([frame - 1, frame], slice(1))[:, 0]
            found += _strongest(profile, np.subtract(after, before, dtype=np.float32), 1)
        if not (moving := len(found) >= _MIN_MOVING):
            standing = capture.mended(int(valid[len(valid) // 2])).mean(axis=0, dtype=np.float32)
            found = _strongest(profile, standing, _STANDING_BINS)
        if not found:
            return None
        signals = np.stack([values for values, _ in found], axis=1)
        signals /= np.sqrt((np.abs(signals) ** 2).mean(axis=(0, 2, 3), keepdims=True))
        return cls(profile, signals, np.array([range_m for _, range_m in found]), moving)

    @property
    def show_errors(self) -> bool:
        return self.moving and len(self._line[0]) >= _MIN_LINE

    def sharpness(self, calibration: Calibration | None) -> float:
        """The mean share of a snapshot's power in its best beam, to compare calibrations by."""
        return float(self._beams(self._gains(calibration))[2].mean())

    def coherence(self, calibration: Calibration | None) -> float:
        """A point's peak over what channels all in phase would give: 1 at best, and 0.2 at random.

        A standing scene gives its sharpest reflector's, which may be lower for want of a point.
        """
        gains = self._gains(calibration)
        if not self.show_errors:
            return float(np.sqrt(self._beams(gains)[2].max()))
        best = max(self._beams(g)[2].mean() for g in (self._best_gains, self._refined(gains)))
        return float(np.sqrt(min(1, self.sharpness(calibration) / best)))

    @cached_property
    def _best_gains(self) -> Complexes:
        line = self._straightened[:, :, *self._line]
        steps = np.angle((line[..., 1:] * line[..., :-1].conj()).sum(axis=1))
        chained = 0 * self._gains(None)
        chained[:, *self._line] = np.exp(-1j * np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0))))
        found = [self._refined(start) for start in (chained, self._gains(None))]
        return found[int(np.diff([self._beams(gains)[2].mean() for gains in found])[0] > 0.01)]

    def errors(self) -> ChannelErrors:
        """If the channels show no direction of their own, the movers are put on boresight."""
        gains = self._best_gains
        ramps = np.abs(gains[:, None, *self._line] @ self._plane_waves).mean(axis=(0, 1))
        level = next(c for c in _SQUINT_SPREADS if ramps.max() >= c * len(self._line[0]))
        movers = np.angle(np.exp(1j * np.pi * self._beams(gains)[0]).sum()) / np.pi
        sine = _SINES[ramps.argmax()] if level else movers
        turn = self._wavenumbers[:, None, None] * self._along_m * sine
        gains = self._refined(gains * np.exp(1j * turn))
        change = gains[0] * gains[1].conj()
        across_rad = np.angle(change * change.mean().conj())
        halves_hz = self._wavenumbers * SPEED_OF_LIGHT_M_PER_S / (2 * np.pi)
        return ChannelErrors(
            self.profile.transmitters,
            float(halves_hz.mean()),
            -np.angle(gains[0]) + across_rad / 2,
            across_rad / (2 * np.pi * np.ptp(halves_hz)),
            _SQUINT_SPREADS[level],
        )

    @cached_property
    def _line(self) -> tuple[np.ndarray, np.ndarray]:
        return line_channels(self.profile)

    @cached_property
    def _wavenumbers(self) -> Floats:
        """[half]"""
        return 2 * np.pi * _halves(self.profile.frequency_hz).mean(axis=1) / SPEED_OF_LIGHT_M_PER_S

    @cached_property
    def _along_m(self) -> Floats:
        """[chirp, rx]"""
        return self.profile.tx_position_m[:, :1] + self.profile.rx_position_m[:, 0]

    @cached_property
    def _plane_waves(self) -> Complexes:
        """[half, line channel, direction]"""
        along = np.outer(self._along_m[self._line], _SINES)
        return np.exp(1j * self._wavenumbers[:, None, None] * along).astype(np.complex64)

    @cached_property
    def _straightened(self) -> Complexes:
        """The signals without the wavefront's curvature, as it is on boresight."""
        return self.signals * self._steering(0 * self.range_m)

    def _steering(self, sine: Floats) -> Complexes:
        """[half, snapshot, chirp, rx] that undoes the true paths to each snapshot's direction."""
        point_m = self.range_m[:, None] * np.c_[sine, np.sqrt(1 - sine**2), 0 * sine]
        tx_m, rx_m = (
            np.linalg.norm(point_m[:, None] - antennas_m, axis=-1) - self.range_m[:, None]
            for antennas_m in (self.profile.tx_position_m, self.profile.rx_position_m)
        )
        tx, rx = (np.exp(-1j * self._wavenumbers[:, None, None] * m) for m in (tx_m, rx_m))
        return (tx[..., None] * rx[:, :, None]).astype(np.complex64)

    def _gains(self, calibration: Calibration | None) -> Complexes:
        """[half, chirp, rx]"""
        if calibration is None:
            return np.ones((2, *self.signals.shape[2:]), complex)
        profile = replace(self.profile, calibration_range_m=calibration.range_m)
        halves = _halves(calibration.correction(profile))
        return np.moveaxis(halves @ hann(halves.shape[-1]), -1, 0) * profile.channel_gain

    def _beams(self, gains: Complexes) -> tuple[Floats, Complexes, Floats]:
        """Each snapshot's best sine, that beam [half, snapshot], and its share of the power."""
        line = (self._straightened * gains[:, None])[:, :, *self._line].astype(np.complex64)
        beams = line @ self._plane_waves
        power = (np.abs(beams) ** 2).sum(axis=0)
        best, total = power.argmax(axis=1), (np.abs(line) ** 2).sum(axis=(0, 2)) * line.shape[2]
        return _SINES[best], beams[:, np.arange(len(best)), best], power.max(axis=1) / total

    def _refined(self, gains: Complexes) -> Complexes:
        """Unit gains [half, chirp, rx] that are each a transmitter's times a receiver's."""
        for _ in range(_ROUNDS):
            sine, beam, share = self._beams(gains)
            weight = beam.conj() * share
            found = np.einsum("hscr,hs->hcr", self.signals * self._steering(sine), weight)
            transmitters, _, receivers = np.linalg.svd(found)
            gains = np.exp(-1j * np.angle(transmitters[..., :1] * receivers[:, :1]))
        return gains


def _halves(values: np.ndarray) -> np.ndarray:
    """[..., half, sample] of [..., sample]."""
    return values[..., : values.shape[-1] // 2 * 2].reshape(*values.shape[:-1], 2, -1)


def _strongest(profile: Profile, frame: Floats, count: int) -> list[tuple[Complexes, float]]:
    """[half, chirp, rx] and the range of the highest peaks of float32 [chirp, sample, rx, iq]."""
    halves = _halves(frame.view(np.complex64)[..., 0].swapaxes(1, 2))
    spectrum = scipy.fft.fft(halves * hann(halves.shape[-1]).astype(np.float32))
    power = (np.abs(spectrum[::2, ::3]) ** 2).sum(axis=(0, 1, 2))
    range_m = np.arange(len(power)) * profile.max_range_m / len(power)
    peaks = (power > np.roll(power, 1)) & (power >= np.roll(power, -1))
    peaks &= (power > _HEARD * np.median(power)) & (range_m > _NEAREST_M)
    peaks &= range_m < profile.max_range_m - _NEAREST_M
    bins = np.flatnonzero(peaks)[np.argsort(-power[peaks])][:count]
    return [(np.moveaxis(spectrum[..., b], -1, 0), float(range_m[b])) for b in bins]


def sharpest(snapshots: Snapshots | None, calibrations: list[Calibration]) -> Calibration | None:
    """The first that no later one clearly outdoes, if it is sharper than none at all.

    Args:
        snapshots: The echoes to judge by.
        calibrations: The candidates, the preferred one first.

    Returns:
        One of them, or None.

    Examples:
        >>> calibration = rfradar.load_calibration(Path("board.mat"), 256)
        >>> rfradar.sharpest(rfradar.Snapshots.of(capture), [calibration])
    """
    if snapshots is None or not calibrations:
        return next(iter(calibrations), None)
    scores = [snapshots.sharpness(calibration) for calibration in calibrations]
    best = next(n for n, score in enumerate(scores) if CLEARLY_SHARPER * score >= max(scores))
    return calibrations[best] if scores[best] > _SHARPER * snapshots.sharpness(None) else None


def blur_note(coherence: float | None, of_movers: bool) -> str | None:
    """A clause about a radar, if it is clearly out of focus."""
    if coherence is None or coherence >= _BLURRED[of_movers]:
        return None
    return (
        f"is out of focus: its channels have a coherence of {coherence:.2f}, and calibrated ones "
        "over 0.95. In a study, a labelled walk of 30 s calibrates them"
    )


def focus_notes(capture: Capture) -> list[str]:
    """What to tell the user if the capture's heatmaps will be out of focus.

    Args:
        capture: An open capture.

    Returns:
        The notes; none if all is well.

    Examples:
        >>> rfradar.focus_notes(capture)
    """
    snapshots = Snapshots.of(capture)
    note = snapshots and blur_note(snapshots.coherence(capture.calibration), snapshots.show_errors)
    return [f"The radar {note}."] if note else []
