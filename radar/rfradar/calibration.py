"""Channel calibration as in TI's `calibrateResults*.mat`: one reflector's echo in each channel."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Bools, Complexes, Floats, Ints
from rfcore.errors import InputError
from rfcore.files import replacing
from rfradar.antennas import CASCADE, SPEED_OF_LIGHT_M_PER_S
from rfradar.dsp.windows import hann
from rfradar.matfile import read_fields
from rfradar.profile import Profile

PADDING = 5  # the range transform is zero-padded to this many times the samples
_MAX_SPREAD_M = 0.06  # from the median range; a peak further off is another object
_SEARCH_M = 2.0
_REQUIRED = (
    "calibResult.RangeMat",
    "calibResult.PeakValMat",
    "params.Slope_MHzperus",
    "params.Sampling_Rate_sps",
)
_SPECTRUM = "calibResult.Rx_fft"


@dataclass(frozen=True, eq=False)
class ChannelErrors:
    """What each channel adds to an echo, as found from moving things. Arrays are [tx, rx]."""

    transmitters: tuple[int, ...]  # of the rows
    centre_hz: float  # where the phases hold
    phase_rad: Floats
    delay_s: Floats
    squint_spread: float = 0.0  # how unsure boresight is, as a direction cosine

    range_m = 0.0
    notes = ()

    def suit(self, profile: Profile) -> bool:
        low_hz, high_hz = profile.band_hz
        known = set(profile.transmitters) <= set(self.transmitters)
        return known and low_hz < self.centre_hz < high_hz and profile.board == CASCADE

    def correction(self, profile: Profile) -> Complexes:
        """complex64 [chirp, rx, sample]"""
        at = np.ix_([self.transmitters.index(t) for t in profile.transmitters], profile.enabled_rx)
        turns = self.delay_s[at][..., None] * (profile.frequency_hz - self.centre_hz)
        return np.exp(-1j * (self.phase_rad[at][..., None] + 2 * np.pi * turns)).astype(
            np.complex64
        )

    def turned(self, profile: Profile, squint: float) -> "ChannelErrors":
        """With boresight put right, where direction cosines were too high by `squint`."""
        along_m = profile.tx_position_m[:, :1] + profile.rx_position_m[:, 0]
        delay_s = -squint * along_m / SPEED_OF_LIGHT_M_PER_S
        phase_rad = self.phase_rad + 2 * np.pi * self.centre_hz * delay_s
        return replace(self, phase_rad=phase_rad, delay_s=self.delay_s + delay_s, squint_spread=0.0)

    def to_dict(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "ChannelErrors":
        arrays: dict[str, Any] = {name: np.array(stored[name]) for name in ("phase_rad", "delay_s")}
        arrays["transmitters"] = tuple(stored["transmitters"])
        return cls(**stored | arrays)


@dataclass(frozen=True, eq=False)
class ChannelCalibration:
    """Rows are transmitters, TX1 first; columns are receivers in file order."""

    peak_bin: Ints  # [tx, rx] in the padded transform, from 0
    peak: Complexes  # [tx, rx]
    slope_hz_per_s: float
    sample_rate_hz: float
    samples: int
    spectrum: Complexes | None = None  # [tx, rx, padded bin]
    notes: tuple[str, ...] = ()

    @property
    def _delay_step_s(self) -> float:
        return self.sample_rate_hz / (PADDING * self.samples * self.slope_hz_per_s)

    @property
    def range_m(self) -> float:
        """Of the reflector."""
        return float(np.median(self.peak_bin)) * self._delay_step_s * SPEED_OF_LIGHT_M_PER_S / 2

    def correction(self, profile: Profile) -> Complexes:
        """complex64 [chirp, rx, sample] that gives each channel the first one's delay and phase."""
        transmitters, receivers = self.peak.shape
        if max(profile.transmitters) >= transmitters or profile.receivers != receivers:
            raise InputError(
                f"The calibration has {transmitters} TX and {receivers} RX, and the config uses "
                f"TX{max(profile.transmitters) + 1} and {profile.receivers} RX. "
                "Give the calibration of this board."
            )
        rows = list(profile.transmitters)
        delay_s = (self.peak_bin[rows] - self.peak_bin[rows[0], 0]) * self._delay_step_s
        phase = np.angle(self.peak[rows] / self.peak[rows[0], 0])
        # The file's phases are those at the first frequency that its own sweep sampled.
        first_hz = profile.start_hz + self.slope_hz_per_s * profile.adc_start_s
        turns = delay_s[..., None] * (profile.frequency_hz - first_hz)
        return np.exp(-1j * (phase[..., None] + 2 * np.pi * turns)).astype(np.complex64)

    def repaired(self) -> "ChannelCalibration":
        """Mend the channels in which TI's peak picker took another object."""
        centre = round(float(np.median(self.peak_bin)))
        spread = max(1, int(2 * _MAX_SPREAD_M / (self._delay_step_s * SPEED_OF_LIGHT_M_PER_S)))
        wrong = (np.abs(self.peak_bin - centre) > spread) | (self.peak == 0)
        if not wrong.any():
            return self
        if wrong.mean() > 0.25 or (self.spectrum is None and not _bridged(~wrong).all()):
            raise InputError(
                f"{wrong.sum()} of the calibration's {wrong.size} channels did not see the "
                "reflector. Calibrate again with a corner reflector alone on boresight."
            )
        if self.spectrum is None:
            peak_bin, peak = self._from_other_channels(~wrong)
        else:
            near = range(max(centre - spread, 0), centre + spread + 1)
            peak_bin, peak = _pick(self.spectrum, near)
        if not np.where(wrong, peak, 1).all():
            raise InputError("Some channels of the calibration are silent. Calibrate again.")
        names = ", ".join(f"TX{tx + 1}/RX{rx}" for tx, rx in np.argwhere(wrong))
        note = (
            f"Repaired {wrong.sum()} calibration channels that had picked another object: {names}."
        )
        return replace(
            self,
            peak_bin=np.where(wrong, peak_bin, self.peak_bin),
            peak=np.where(wrong, peak, self.peak),
            notes=(*self.notes, note),
        )

    def _from_other_channels(self, good: Bools) -> tuple[Ints, Complexes]:
        """A channel's error is its transmitter's plus its receiver's, so three others give it."""
        ones, bins = good.astype(float), self.peak_bin * good
        sums = bins @ ones.T @ ones - ones @ bins.T @ ones + ones @ ones.T @ bins
        peak_bin = np.rint(sums / _bridged(good)).astype(np.int64)
        # Only the phase in the middle of the sweep is free of the rounding to whole bins.
        to_middle = 1j * np.pi * (self.samples - 1) / (PADDING * self.samples)
        middle = good * np.exp(1j * np.angle(self.peak) + to_middle * self.peak_bin)
        return peak_bin, middle @ middle.conj().T @ middle * np.exp(-to_middle * peak_bin)

    def save(self, path: Path) -> None:
        """Write a MAT v5 file with TI's variable names."""
        from scipy.io import savemat

        result = {
            "RangeMat": self.peak_bin + 1.0,
            "PeakValMat": self.peak,
            "AngleMat": np.angle(self.peak, deg=True),
        }
        if self.spectrum is not None:
            result["Rx_fft"] = self.spectrum.T
        params = {
            "Slope_MHzperus": self.slope_hz_per_s / 1e12,
            "Sampling_Rate_sps": self.sample_rate_hz,
        }
        with replacing(path) as partial, partial.open("wb") as file:
            savemat(file, {"calibResult": result, "params": params})
            file.seek(0)  # scipy's heading holds the time of day
            file.write(b"MATLAB 5.0 MAT-file, written by rfrig".ljust(116))


Calibration = ChannelCalibration | ChannelErrors


def _bridged(good: Bools) -> np.ndarray:
    """[tx, rx]: in how many ways three good channels complete a rectangle with each one."""
    ones = good.astype(float)
    return ones @ ones.T @ ones


def _pick(spectrum: Complexes, bins: range) -> tuple[Ints, Complexes]:
    peak_bin = bins.start + np.abs(spectrum[..., bins.start : bins.stop]).argmax(axis=-1)
    return peak_bin, np.take_along_axis(spectrum, peak_bin[..., None], axis=-1)[..., 0]


def measure_calibration(profile: Profile, frame: Complexes, range_m: float) -> ChannelCalibration:
    """Calibrate on an uncalibrated frame [loop, chirp, rx, sample] of a reflector on boresight.

    The reflector is the strongest echo within 2 m of `range_m`.

    Args:
        profile: The chirp profile.
        frame: The frame.
        range_m: The reflector's measured distance.

    Returns:
        The calibration, for `open_capture`.

    Examples:
        >>> reflector = rfradar.open_capture("reflector")
        >>> rfradar.measure_calibration(reflector.profile, reflector[0], 5.0)
    """
    if sorted(profile.transmitters) != list(range(profile.chirps)):
        raise InputError("A calibration needs a profile that fires each transmitter once a loop.")
    if not 0 < range_m < profile.max_range_m:
        raise InputError(
            f"The reflector is said to be {range_m:g} m away, and the profile reaches "
            f"{profile.max_range_m:.1f} m. Give its range in metres."
        )
    window = hann(profile.samples)
    signals = frame.mean(axis=0)[np.argsort(profile.transmitters)]
    spectrum = np.fft.fft(signals * window / np.sqrt(np.mean(window**2)), PADDING * len(window))
    step_m = profile.range_bin_m / PADDING
    # The nearest bins hold the leakage between the antennas.
    nearest_m = max(range_m - _SEARCH_M, range_m / 2)
    bins = range(int(nearest_m / step_m), int((range_m + _SEARCH_M) / step_m) + 1)
    peak_bin, peak = _pick(spectrum, bins)
    return ChannelCalibration(
        peak_bin, peak, profile.slope_hz_per_s, profile.sample_rate_hz, profile.samples, spectrum
    ).repaired()


def load_calibration(path: Path, samples: int) -> ChannelCalibration:
    """Read a MAT v5 or v7.3 file. `samples` stands in where the file holds no spectrum.

    Args:
        path: TI's `calibrateResults*.mat`.
        samples: The samples in a chirp.

    Returns:
        The calibration, for `open_capture`.

    Examples:
        >>> rfradar.load_calibration(Path("board.mat"), 256)
    """
    try:
        return _from_fields(read_fields(path, (*_REQUIRED, _SPECTRUM)), samples).repaired()
    except InputError as error:
        raise InputError(f"{path} is not a usable TI calibration. {error}") from error


def _from_fields(fields: dict[str, np.ndarray], samples: int) -> ChannelCalibration:
    if missing := [name for name in _REQUIRED if name not in fields]:
        raise InputError(f"It lacks {', '.join(missing)}. Give TI's calibrateResults file.")
    bins, peak, slope, rate = (fields[name] for name in _REQUIRED)
    spectrum = fields.get(_SPECTRUM)
    if spectrum is not None:
        spectrum = np.atleast_3d(spectrum).T
        samples = spectrum.shape[-1] // PADDING
    if not (
        bins.shape == peak.shape
        and bins.ndim == 2
        and bins.size
        and slope.size == rate.size == 1
        and (spectrum is None or spectrum.shape[:-1] == peak.shape)
        and all(np.isfinite(values).all() for values in fields.values())
        and not any(map(np.iscomplexobj, (bins, slope, rate)))
        and 1 <= bins.min() <= bins.max() <= PADDING * samples
        and 0.01 < slope.item() < 1e3
        and 1e5 <= rate.item() <= 1e8
    ):
        raise InputError("Its tables or its waveform hold impossible values. Calibrate again.")
    return ChannelCalibration(
        bins.astype(np.int64) - 1, peak + 0j, slope.item() * 1e12, rate.item(), samples, spectrum
    )
