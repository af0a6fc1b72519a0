"""Points from raw frames: CFAR on the range-Doppler map, then a beam scan in each cell."""

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d
from scipy.special import gammainccinv

from rfcore.arrays import Complexes, Floats, Ints
from rfcore.errors import InputError
from rfradar.dsp.windows import hann
from rfradar.points.clouds import FEATURES
from rfradar.profile import Profile

MOST_POINTS = 256
_FALSE_ALARMS = 1e-6  # of a cell that holds only noise
_MARGIN_DB = 3.0  # real noise is neither white nor independent between channels
_GUARD_M, _TRAINING_M = 0.6, 1.0  # a body is about a metre deep, and must not mask itself
_NEAREST_M = 0.25  # the antennas' own leakage lies nearer
_SIDELOBES_DB = 28.0  # under the strongest cell in a row or column; the Hann window's are at 31
_SHOULDER = 0.2  # of the next range bin's power: a body fills many bins, and few are peaks
_SECOND_PEAK = 0.4  # of a beam scan's highest, in power; sidelobes reach 0.05
_WIDEST_SINE = 0.94
_ALIAS_GAIN = 1.2  # in beam power, before a velocity beyond the profile's limit is believed
_FASTEST_LIMB_M_PER_S = 4.0


class PointFinder:
    """Finds the scatterers in frames of one profile. Threads may share it."""

    def __init__(self, profile: Profile, keep_static: bool = False) -> None:
        self.profile, self._remove_static = profile, not keep_static and profile.loops > 1
        tx_m, rx_m = profile.tx_position_m[:, None], profile.rx_position_m
        virtual_m = (tx_m + rx_m).reshape(-1, 3)
        self._wavenumber = 2 * np.pi / profile.wavelength_m
        self._excess_m2 = ((tx_m**2).sum(axis=-1) + (rx_m**2).sum(axis=-1)).ravel() / 2
        self._turn = np.repeat(np.arange(profile.chirps), profile.receivers) / profile.chirps
        self._window = np.outer(hann(profile.loops), hann(profile.samples)).astype(np.float32)
        # The mean noise power of n channels has a gamma distribution.
        channels = len(virtual_m)
        self._threshold = gammainccinv(channels, _FALSE_ALARMS) / channels * 10 ** (_MARGIN_DB / 10)

        _, place, twins = np.unique(
            virtual_m.round(5) + 0.0, axis=0, return_inverse=True, return_counts=True
        )
        imaged = np.isin(np.arange(profile.chirps), profile.imaged_chirps)
        gain = (profile.channel_gain * imaged[:, None]).ravel()
        self._gain = (gain / twins[place.ravel()]).astype(np.complex64)
        # A velocity beyond the limit shows in the phase between transmitters that take turns.
        in_turns = profile.chirps > 1 and not profile.together and not profile.bpm_chirps
        self._unwraps = in_turns and profile.max_velocity_m_per_s < _FASTEST_LIMB_M_PER_S
        heights_m, row = np.unique(virtual_m[:, 2].round(5), return_inverse=True)
        self._rows = [np.flatnonzero(row == index) for index in range(len(heights_m))]
        if max(np.ptp(virtual_m[row, 0]) for row in self._rows) < 1e-4:
            raise InputError(
                "Points need at least two antennas side by side, and this profile has one. "
                "Enable more receivers, or make cubes."
            )
        self._across = self._sines(virtual_m[:, 0])
        self._steering = [self._steer(virtual_m[row, 0], self._across) for row in self._rows]
        self._row_weight = 1 / np.array([np.abs(self._gain[row]).sum() for row in self._rows])
        self._up = self._sines(heights_m)
        self._row_steering = self._steer(heights_m, self._up)

    @property
    def has_elevation(self) -> bool:
        return len(self._rows) > 1

    def _sines(self, position_m: Floats) -> Floats:
        """The direction sines to scan: eight to a beam's width."""
        half = max(16, round(8 * np.ptp(position_m) / self.profile.wavelength_m))
        return np.linspace(-_WIDEST_SINE, _WIDEST_SINE, 2 * half + 1)

    def _steer(self, position_m: Floats, sines: Floats) -> Complexes:
        return np.exp(1j * self._wavenumber * np.outer(position_m, sines)).astype(np.complex64)

    def __call__(self, frame: Complexes) -> Floats:
        """float32 [point, feature] of a frame [loop, chirp, rx, sample], strongest first.

        With antennas at one height only, z is 0. With one loop, the velocity is NaN.
        """
        profile, spectrum = self.profile, self._spectrum(frame)
        halves = spectrum.view(np.float32)
        power = np.einsum("dcb,dcb->db", halves, halves)
        power = power[:, ::2] + power[:, 1::2] + np.float32(1e-12)
        doppler, bin_, snr = self._cells(power)
        range_m = (bin_ + _vertex(power[doppler], bin_)) * profile.range_bin_m
        range_m = np.maximum(range_m - profile.range_bias_m, _NEAREST_M / 2)
        cycles = np.fft.fftfreq(profile.loops)[doppler]
        # Without the wavefront's curvature, as far as it is the same in all directions.
        curvature = self._wavenumber * self._excess_m2 / range_m[:, None]
        signals = spectrum[doppler, :, bin_] * self._gain
        beams, scan = self._scan(signals, curvature, cycles)
        if self._unwraps:
            wrapped = cycles - np.sign(cycles)
            other_beams, other_scan = self._scan(signals, curvature, wrapped)
            aliased = other_scan.max(axis=1) > _ALIAS_GAIN * scan.max(axis=1)
            beams[:, aliased], scan[aliased] = other_beams[:, aliased], other_scan[aliased]
            cycles = np.where(aliased, wrapped, cycles)

        inner, highest = scan[:, 1:-1], scan.max(axis=1, keepdims=True)
        peaks = (inner > scan[:, :-2]) & (inner >= scan[:, 2:]) & (inner > _SECOND_PEAK * highest)
        cell, column = np.nonzero(peaks & (peaks.sum(axis=1, keepdims=True) <= 3))
        column += 1
        across = _sine_at(self._across, scan[cell], column)
        up = self._elevation(beams[:, cell, column].T) if self.has_elevation else 0 * across
        ahead = 1 - across**2 - up**2
        points = np.empty((len(cell), len(FEATURES)), np.float32)
        points[:, :3] = np.c_[across, np.sqrt(np.abs(ahead)), up] * range_m[cell, None]
        points[:, 3] = 2 * profile.max_velocity_m_per_s * cycles[cell]
        points[:, 3] += np.nan if profile.loops == 1 else 0
        points[:, 4] = 10 * np.log10(snr[cell] * scan[cell, column] / highest[cell, 0])
        points = points[ahead > 1 - _WIDEST_SINE**2]
        return points[np.argsort(-points[:, 4], kind="stable")[:MOST_POINTS]]

    def _spectrum(self, frame: Complexes) -> Complexes:
        """[doppler, channel, range], with zero velocity first."""
        profile = self.profile
        signals = np.asarray(frame, np.complex64).reshape(profile.loops, -1, profile.samples)
        signals = signals - signals.mean(axis=0) if self._remove_static else signals.copy()
        parts = signals.view(np.float32)
        parts *= self._window.repeat(2, axis=1)[:, None]
        spectrum = scipy.fft.fftn(signals, axes=(0, 2), overwrite_x=True)
        return np.ascontiguousarray(spectrum[..., : profile.range_bins])

    def _cells(self, power: Floats) -> tuple[Ints, Ints, Floats]:
        """Doppler bin, range bin and SNR of the cells of [doppler, range] that pass CFAR.

        It is the smallest-of kind: the noise is that of the quieter side in range.
        """
        step_m, bins = self.profile.range_bin_m, np.arange(power.shape[1])
        width = max(4, round(_TRAINING_M / step_m))
        reach = max(2, round(_GUARD_M / step_m)) + width // 2
        mean = uniform_filter1d(power, width, axis=1, mode="wrap")
        noise = np.minimum(np.roll(mean, reach, axis=1), np.roll(mean, -reach, axis=1))
        # The smaller of two estimates is too low in pure noise, where the map's median is right.
        noise = np.maximum(noise, np.median(power[:, ::3]))
        far = bins * step_m - self.profile.range_bias_m > _NEAREST_M
        far[-max(2, len(bins) // 32) :] = False  # the leakage's skirt wraps round to here
        heard = power * far
        strongest = np.maximum(heard.max(axis=0), heard.max(axis=1, keepdims=True))
        found = (heard > self._threshold * noise) & (heard > strongest / 10 ** (_SIDELOBES_DB / 10))
        found &= power > _SHOULDER * np.maximum(np.roll(power, 1, 1), np.roll(power, -1, 1))
        doppler, bin_ = np.nonzero(found)
        kept = np.argsort(-power[found], kind="stable")[:MOST_POINTS]
        return doppler[kept], bin_[kept], (power[found] / noise[found])[kept]

    def _scan(
        self, signals: Complexes, curvature: Floats, cycles: Floats
    ) -> tuple[Complexes, Floats]:
        """Beams [row, cell, direction] of [cell, channel], and their power over all rows.

        `cycles` [cell] is the phase that a target gains in a loop, while transmitters take turns.
        """
        phase = (curvature + 2 * np.pi * np.outer(cycles, self._turn)).astype(np.float32)
        signals = signals * (np.cos(phase) - 1j * np.sin(phase))
        pairs = zip(self._rows, self._steering, strict=True)
        beams = np.stack([signals[:, row] @ steering for row, steering in pairs])
        return beams, (beams.real**2 + beams.imag**2).sum(axis=0)

    def _elevation(self, rows: Complexes) -> Floats:
        """The direction sine [point] from each row's beam [point, row]."""
        scan = np.abs((rows * self._row_weight) @ self._row_steering) ** 2
        return _sine_at(self._up, scan, scan.argmax(axis=1))


def _sine_at(sines: Floats, scan: Floats, column: Ints) -> Floats:
    return sines[column] + _vertex(scan, column) * (sines[1] - sines[0])


def _vertex(power: Floats, column: Ints) -> Floats:
    """How far [row] from `column` a parabola through the dB of [row, column] peaks."""
    around = np.clip(column[:, None] + np.arange(-1, 2), 0, power.shape[1] - 1)
    before, peak, after = np.log(np.take_along_axis(power, around, axis=1) + 1e-30).T
    return np.clip((after - before) / np.maximum(2 * (2 * peak - before - after), 1e-9), -0.5, 0.5)
