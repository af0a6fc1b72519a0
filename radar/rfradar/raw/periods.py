"""The two periods that samples show by themselves: that of a chirp, and that of a loop.

Within a chirp the signal is a sum of tones, so each sample follows from those before it, and the
first of the next chirp does not. And the echo at each range comes back alike in every loop.
"""

from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Bools, Complexes, Floats
from rfradar.antennas import UNKNOWN_BOARD
from rfradar.dsp.windows import hann
from rfradar.profile import Profile

_PREDICTOR = 16  # samples
_FITTED = 1 << 12
_SHORTEST, _LONGEST = 24, 4096  # chirps that can be measured, in samples
_FEWEST_STARTS, _MOST_STARTS = 10, 96
_CLEAR = 1.2  # nepers by which the prediction error rises at a chirp's start
_MOST_CHIRPS = 12  # in a loop that is looked for, beyond twice the config's
_HEARD = 10.0  # times the noise, for an echo to have a say
_CHANGED = 0.05  # of an echo's power; another transmitter changes more, and settling less


@dataclass(frozen=True)
class Misfit:
    """What the samples show in place of the config's values."""

    samples: int  # in a chirp
    loop_samples: int | None = None  # of all receivers
    late_samples: int = 0  # before the first whole chirp


def find_misfit(signals: Complexes, profile: Profile) -> Misfit | None:
    """Of a recording's first chirps [chirp, rx, sample], cut as the profile says."""
    # [lane, sample] in the order of the file
    streams = signals.swapaxes(0, 1) if profile.interleaved else signals[None]
    streams = streams.reshape(len(streams), -1)
    echoes, chirp_rows = _Echoes(streams, profile.samples), profile.receivers // len(streams)
    rise = _error_rise(streams[np.abs(streams[:, :_FITTED]).sum(axis=1).argmax()])
    # A lone echo can run on smoothly from one receiver into the next: into all, if they are level.
    level = profile.board != UNKNOWN_BOARD and not np.ptp(profile.rx_position_m[:, 2])
    doubtful = profile.samples * (chirp_rows if level else 1) if len(echoes.power) < 2 else 0
    if samples := _other_length(rise, profile.samples, doubtful):
        rows = _Echoes(streams, samples).period(_MOST_CHIRPS * chirp_rows)
        return Misfit(samples, rows and rows * samples * len(streams))
    if late := _late_start(rise, profile.samples):
        return Misfit(profile.samples, late_samples=late)
    fired = profile.fired
    chirps = next(n for n in range(1, len(fired) + 1) if fired == fired[n:] + fired[:n])
    frame_rows = profile.loops * profile.chirps * chirp_rows
    rows = echoes.rival(chirps * chirp_rows, frame_rows, chirp_rows)
    if not rows and _transmitters_differ(profile):
        rows = echoes.divisor(chirps * chirp_rows, chirp_rows)
    return Misfit(profile.samples, rows * profile.samples * len(streams)) if rows else None


def _transmitters_differ(profile: Profile) -> bool:
    """Those above each other see a level scene alike."""
    return profile.board == UNKNOWN_BOARD or bool(np.ptp(profile.tx_position_m[:, 0]))


def _error_rise(stream: Complexes) -> Floats:
    """[sample]: by how many nepers the error of a linear prediction rises there."""
    stream = stream[: _MOST_STARTS * _LONGEST // 4].astype(np.complex128)
    if len(stream) < _FEWEST_STARTS * _SHORTEST or not stream.any():
        return np.zeros(len(stream))
    windows = np.lib.stride_tricks.sliding_window_view(stream[:_FITTED], _PREDICTOR + 1).T.copy()
    weight = np.ones(windows.shape[1])
    for _ in range(3):  # the chirps' starts count for less each time
        # Not by BLAS, whose threads take far longer than this when the cores are busy.
        products = np.einsum("in,jn->ij", windows[:-1].conj() * weight, windows)
        ridge = (1e-9 * np.trace(products).real + 1e-9) * np.eye(_PREDICTOR)
        taps = np.append(-np.linalg.solve(products[:, :-1] + ridge, products[:, -1]), 1)
        error = np.abs(np.einsum("i,in->n", taps, windows)) ** 2
        weight = 1 / (error + np.median(error) + 1e-9)
    error = np.abs(np.convolve(stream, taps[::-1])[: len(stream)]) ** 2
    level = np.log(error + np.roll(error, -1) + np.median(error) + 0.1)
    return level - np.roll(level, 2)


def _other_length(rise: Floats, samples: int, doubtful: int) -> int | None:
    """The length of a chirp, if it is neither `samples` nor a multiple of `doubtful`."""
    lengths = np.arange(_SHORTEST, min(_LONGEST, len(rise) // (_FEWEST_STARTS + 1)) + 1)
    if not len(lengths) or samples < _SHORTEST or 4 * samples > len(rise):
        return None
    starts = np.outer(lengths, np.arange(1, _MOST_STARTS + 1))
    inside = starts < len(rise)
    counts = inside.sum(axis=1)
    mean = (rise[starts * inside] * inside).sum(axis=1) / counts
    mean[mean * np.sqrt(counts) < 6] = 0  # as high as chance gets among so many lengths
    if mean.max() < _CLEAR:
        return None
    found = int(lengths[np.argmax(mean > 0.65 * mean.max())])
    if found == samples:
        return None

    def at(length: int, but: int) -> float:
        starts = np.arange(0, len(rise), length)
        return float(rise[starts[starts % but > 0]].mean())

    if not samples % found:
        return found if at(found, samples) > 0.5 * mean.max() else None
    if doubtful and not found % doubtful:
        return None
    return found if at(samples, found) < 0.15 * mean.max() else None


def _late_start(rise: Floats, samples: int) -> int:
    if len(rise) < _FEWEST_STARTS * samples:
        return 0
    mean = rise[: len(rise) // samples * samples].reshape(-1, samples)[1:].mean(axis=0)
    late = int(mean.argmax())
    clear = mean[late] > 2 * _CLEAR and mean[:2].max() < 0.2 * mean[late]
    return late if clear and 8 <= late < samples - 1 else 0


class _Echoes:
    """The peaks of the range spectrum. A row is one receiver's chirp, or all in parallel lanes."""

    def __init__(self, streams: Complexes, samples: int) -> None:
        rows = streams[:, : streams.shape[1] // samples * samples].reshape(
            len(streams), -1, samples
        )
        spectrum = np.fft.fft(rows * hann(samples))
        power = np.mean(np.abs(spectrum) ** 2, axis=(0, 1))
        peak = (power > np.roll(power, 1)) & (power >= np.roll(power, -1))
        peak[:2] = peak[-1:] = False  # the ADC's offset is the same whoever transmits
        if not streams.imag.any():
            peak[samples // 2 :] = False
        peak &= (power > _HEARD * np.quantile(power, 0.2)) & (power > 1e-5 * power.max())
        self._values, self.power = spectrum[..., peak], power[peak]  # [lane, row, echo], [echo]
        self._longest = rows.shape[1] // 3

    def change(self, lag: int) -> Floats:
        """[echo]: its share that is not the same `lag` rows later, but for a mover's phase."""
        return 2 - 2 * np.abs(self._likeness(lag)) + 1e-6

    def _likeness(self, lag: int) -> Complexes:
        early, late = self._values[:, :-lag], self._values[:, lag:]
        energy = (np.abs(early) ** 2 + np.abs(late) ** 2).sum(axis=(0, 1))
        return 2 * (early.conj() * late).sum(axis=(0, 1)) / (energy + 1e-30)

    def period(self, most: int) -> int | None:
        """The fewest rows after which most echoes repeat."""
        lags = range(1, min(most, self._longest) + 1) if len(self.power) else ()
        change = [float(np.median(self.change(lag))) for lag in lags]
        enough = min(_CHANGED, 3 * min(change, default=0))
        return next((lag for lag, one in zip(lags, change, strict=True) if one < enough), None)

    def _alike_for_all(self, chirp_rows: int) -> Bools:
        """[echo]: ideal transmitters are in phase straight ahead, and in the receivers' null."""
        first = self._values[:, :chirp_rows]
        beam = np.abs(first.mean(axis=(0, 1))) ** 2 / (np.mean(np.abs(first) ** 2, (0, 1)) + 1e-30)
        return ((beam < 0.005) | (beam > 0.95)) & (len(first) * chirp_rows == 4)

    def _stands(self, lag: int, within: float) -> Bools:
        """[echo]: whether it is the same, phase and all, after `lag` rows and many times that."""
        near, far = (self._likeness(n).real for n in (lag, self._longest // lag * lag))
        return 2 - 2 * np.minimum(near, far) < within

    def rival(self, loop: int, frame: int, chirp_rows: int) -> int | None:
        """A lag after which the standing echoes repeat, if they do not after `loop` rows."""
        if loop > self._longest:
            return None
        own = 2 - 2 * self._likeness(loop).real
        if not (changed := own > _CHANGED).any():
            return None
        votes = {}
        for lag in range(1, min(2 * loop + _MOST_CHIRPS * chirp_rows, self._longest) + 1):
            # What moves changes less in a shorter time.
            margin = 4 * max(1, loop / lag) ** 2
            better = changed & (margin * (2 - 2 * self._likeness(lag).real) < own)
            if not better.any():
                continue
            votes[lag] = int((better & self._stands(lag, 6 * _CHANGED)).sum())
            if not lag % frame:  # steady movers are alike from frame to frame
                votes[lag] //= 2
            elif lag <= 3 * loop:  # and can line up by chance, but hardly this well
                votes[lag] += int((better & self._stands(lag, _CHANGED / 2)).sum())
        best = max(votes.values(), default=0)
        against = (own < _CHANGED / 3) & ~self._alike_for_all(chirp_rows)
        if best < 2 or best <= 2 * against.sum():
            return None
        return next(lag for lag, count in votes.items() if count >= max(2, 0.7 * best))

    def divisor(self, loop: int, chirp_rows: int) -> int | None:
        """A part of `loop` rows after which the echoes repeat just as well."""
        if loop > self._longest or not len(self.power):
            return None
        own = self.change(loop)
        telling = ~self._alike_for_all(chirp_rows) & (len(self._values) * chirp_rows == 4)
        for lag in (lag for lag in range(chirp_rows, loop, chirp_rows) if not loop % lag):
            change = self.change(lag)
            alike = change < np.minimum(2 * own, _CHANGED)
            standing = alike & (np.abs(np.angle(self._likeness(lag))) < 0.05)
            differing = (change > 4 * own + _CHANGED / 25) | (
                self._stands(loop, _CHANGED) & ~standing
            )
            # Four echoes at one such angle would be odd, whatever the receivers say.
            votes = (standing & telling).sum() + standing.sum() // 4
            if votes > 2 * differing.sum():
                return lag
        return None
