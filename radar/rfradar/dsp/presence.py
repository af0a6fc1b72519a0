"""Presence maps: all of a frame's loops less the room's standing echo, averaged in power.

The standing echo is the mean of some frames of the last seconds, so no later frame is needed. A
person who only breathes changes phase within that time, and stays in the map.
"""

import numpy as np

from rfcore.arrays import Complexes, Floats
from rfradar.dsp.imaging import Imager
from rfradar.dsp.signals import Signals
from rfradar.raw.capture import Capture

MEMORY_S = 4.0  # about one breath
MOST_LOOPS = 32  # more would cost time and hardly smooth the noise further
_REMEMBERED_EVERY_S = 0.2


class Presence:
    """`presence(frame)` is float32 [depth, across], in ADC counts. Rising frames are quickest.

    The value does not depend on which other frames were asked for.
    """

    def __init__(self, capture: Capture, imager: Imager) -> None:
        profile = capture.profile
        self._capture, self._imager = capture, imager
        self._signals = Signals(capture, imager, min(profile.loops, MOST_LOOPS))
        self._step = max(1, round(_REMEMBERED_EVERY_S / profile.frame_period_s))
        self._reach = max(2, round(MEMORY_S / profile.frame_period_s))
        self._means: dict[int, tuple[Complexes, Complexes]] = {}

    def __call__(self, frame: int) -> Floats:
        (loops,) = self._signals(np.array([frame]))
        now = self._mean(frame, loops)
        earlier = self._remembered(frame)
        self._means = {known: self._means.get(known) or self._mean(known) for known in earlier}
        standing = _standing(now[1], list(self._means.values()) or [now])
        if self._capture.frame_number[frame] % self._step == 0:
            self._means[frame] = now
        maps = np.empty((len(loops), *self._imager.shape), np.float32)
        self._imager.focus(loops - standing, maps)
        return np.sqrt(np.einsum("lda,lda->da", maps, maps) / len(maps))

    def _remembered(self, frame: int) -> list[int]:
        first, number = max(0, frame - self._reach), self._capture.frame_number
        recent = (number[first:frame] >= number[frame] - self._reach) & self._capture.valid[
            first:frame
        ]
        frames = first + np.flatnonzero(recent)
        on_beat = frames[number[frames] % self._step == 0]
        return list((on_beat if len(on_beat) else frames).tolist())

    def _mean(self, frame: int, loops: Complexes | None = None) -> tuple[Complexes, Complexes]:
        """A frame's mean loop [channel, sample], and its range spectrum."""
        mean = (self._signals(np.array([frame]))[0] if loops is None else loops).mean(axis=0)
        return mean, np.fft.fft(mean * self._imager.window).astype(np.complex64)


def _standing(spectrum: Complexes, earlier: list[tuple[Complexes, Complexes]]) -> Complexes:
    """The mean of earlier frames [channel, sample], at each channel's present gain and phase.

    Those drift as a board warms. They are fitted by least squares, in which a range counts less
    the more it has varied, so that a person does not pass for drift.
    """
    signals, spectra = (np.stack(part) for part in zip(*earlier, strict=True))
    room = spectra.mean(axis=0)
    variance = (np.abs(spectra - room) ** 2).mean(axis=(0, 1)) + (
        np.abs(spectrum - room) ** 2
    ).mean(0)
    weighted = room.conj() / (variance + np.median(variance) + 1e-9)
    gain = (weighted * spectrum).sum(axis=1) / ((weighted * room).real.sum(axis=1) + 1e-9)
    return np.asarray(gain[:, None] * signals.mean(axis=0), np.complex64)
