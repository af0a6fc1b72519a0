"""Range-azimuth-elevation-Doppler tensors, in dB relative to an amplitude of one ADC count."""

import numpy as np
import scipy.fft

from rfcore.arrays import Complexes, Floats, Ints
from rfradar.antennas import CASCADE
from rfradar.dsp.cubes import check_doppler
from rfradar.dsp.imaging import line_channels
from rfradar.dsp.scales import FLOOR_DB
from rfradar.dsp.windows import hann
from rfradar.profile import Profile

_FEWEST_AZIMUTHS, _ELEVATIONS = 32, 8


def beam_sines(profile: Profile) -> tuple[Floats, Floats]:
    """The directions of a tensor: their sines along the array [azimuth] and up from it [elevation].

    There is one elevation, 0, for a cascade and for antennas that are all at one height.

    Args:
        profile: The chirp profile.

    Returns:
        The sines of azimuth, and those of elevation.

    Examples:
        >>> azimuth, elevation = rfradar.beam_sines(capture.profile)
    """
    chirps, receivers = _channels(profile)
    virtual_m = profile.tx_position_m[chirps] + profile.rx_position_m[receivers]
    beams = round(2 * np.ptp(virtual_m[:, 0]) / profile.wavelength_m)
    azimuths = max(_FEWEST_AZIMUTHS, 1 << beams.bit_length())
    elevations = _ELEVATIONS if np.ptp(virtual_m[:, 2]) > 1e-5 else 1
    azimuth, elevation = (2 * (np.arange(n) - n // 2) / n for n in (azimuths, elevations))
    return azimuth, elevation


def _channels(profile: Profile) -> tuple[Ints, Ints]:
    """(chirp, rx) [channel]. A cascade's few raised antennas would add little but sidelobes."""
    if profile.board == CASCADE:
        return line_channels(profile)
    return np.divmod(np.arange(profile.chirps * profile.receivers), profile.receivers)


class Beamformer:
    """Makes tensors from frames of one profile. Threads may share it.

    `mirrored` turns both angles round, for a radar that is mounted upside down.
    """

    def __init__(self, profile: Profile, mirrored: bool = False) -> None:
        check_doppler(profile.loops)
        self.profile, self._channels = profile, _channels(profile)
        chirps, receivers = self._channels
        azimuth, elevation = beam_sines(profile)
        self.shape = profile.range_bins, len(azimuth), len(elevation), profile.loops
        self._window = np.outer(hann(profile.loops), hann(profile.samples)).astype(np.float32)
        # A moving target gains phase while the transmitters take turns.
        turns = np.outer(chirps / profile.chirps, np.fft.fftshift(np.fft.fftfreq(profile.loops)))
        gain = profile.channel_gain[self._channels][:, None] / len(chirps)
        self._gain = (gain * np.exp(-2j * np.pi * turns)).astype(np.complex64)  # [channel, doppler]

        along, up = (sine.ravel() for sine in np.meshgrid(azimuth, elevation, indexing="ij"))
        sines = np.c_[along, 0 * along, up] * (-1 if mirrored else 1)
        range_m = np.maximum(profile.range_m - profile.range_bias_m, 0)[:, None, None]

        def steering(antennas_m: Floats) -> Complexes:
            """[range, direction, antenna], by the true paths: a wide array sees a curved wave."""
            squares = range_m**2 - 2 * range_m * (sines @ antennas_m.T) + (antennas_m**2).sum(1)
            excess_m = np.sqrt(np.abs(squares)) - range_m
            return np.exp(-2j * np.pi * excess_m / profile.wavelength_m).astype(np.complex64)

        tx, rx = steering(profile.tx_position_m), steering(profile.rx_position_m)
        self._steering = np.ascontiguousarray(tx[..., chirps] * rx[..., receivers])

    def __call__(self, frame: Complexes) -> Floats:
        """float32 dB [range, azimuth, elevation, doppler] of a frame [loop, chirp, rx, sample].

        The axes are `Profile.range_m`, `beam_sines` and `Profile.velocity_m_per_s`.
        """
        signals = np.asarray(frame[:, *self._channels], np.complex64) * self._window[:, None]
        spectrum = scipy.fft.fftn(signals, axes=(0, 2), overwrite_x=True)[..., : self.shape[0]]
        by_range = np.ascontiguousarray(np.fft.fftshift(spectrum, axes=0).T) * self._gain
        magnitude = np.abs(self._steering @ by_range).reshape(self.shape)
        return 20 * np.log10(np.maximum(magnitude, np.float32(10 ** (FLOOR_DB / 20))))
