"""Reading the channels that an imager focuses."""

import numpy as np

from rfcore.arrays import Complexes, Floats, Ints
from rfcore.errors import InputError
from rfradar.dsp.imaging import Imager
from rfradar.dsp.motion import alignment_weights
from rfradar.profile import Profile
from rfradar.raw.capture import Capture


def waveform(profile: Profile) -> tuple[object, ...]:
    sweep = profile.start_hz, profile.slope_hz_per_s, profile.sample_rate_hz, profile.adc_start_s
    return *sweep, profile.samples, profile.board, profile.transmitters, profile.enabled_rx


class Signals:
    """Reads what an imager focuses: calibrated, aligned [frame, loop, channel, sample]."""

    def __init__(self, capture: Capture, imager: Imager, loops: int) -> None:
        profile = capture.profile
        if waveform(profile) != waveform(imager.profile):
            raise InputError("The capture and the imager have different waveforms or antennas.")
        if not 1 <= loops <= profile.loops:
            raise InputError(
                f"{loops} loops were asked for, and a frame has {profile.loops}. "
                f"Give a number from 1 to {profile.loops}."
            )
        self.capture, self.loops = capture, loops
        self.chirps, self.receivers = imager.channels
        slots = (np.arange(self.chirps.max() + 1) - self.chirps.mean()) / profile.chirps
        self.weights = alignment_weights(slots, profile.loops, loops)
        self.gain: Complexes = profile.channel_gain[imager.channels].astype(np.complex64)[:, None]
        if capture.correction is not None:
            self.gain = self.gain * capture.correction[imager.channels]

    def __call__(self, frames: Ints) -> Complexes:
        profile = self.capture.profile
        chirps, _, recorded = self.weights.shape
        out = np.empty((len(frames), self.loops, len(self.chirps), profile.samples), np.complex64)
        for frame, signals in zip(frames.tolist(), out, strict=True):
            raw = self.capture.mended(frame, slice(recorded)).reshape(recorded, profile.chirps, -1)
            aligned: Floats = raw[:, :chirps].swapaxes(0, 1).astype(np.float32, order="C")
            if recorded > 1:
                aligned = self.weights @ aligned
            by_rx = aligned.view(np.complex64).reshape(chirps, self.loops, profile.samples, -1)
            np.multiply(by_rx[self.chirps, :, :, self.receivers].swapaxes(0, 1), self.gain, signals)
        return out
