"""Near-field heatmaps: back-projection along the true TX to cell to RX paths.

A cell's value is the sum, over channels and samples, of window x sample x exp(-2j pi f tau).
All the cells at about one range, a ring, draw on the same few bins of an oversampled range
transform. So each ring is one matrix product, and a batch of frames shares the matrix.
"""

import math

import numpy as np
import scipy.fft

from rfcore.arrays import Complexes, Floats, Ints
from rfcore.errors import InputError
from rfcore.workers import cores, in_threads
from rfradar.profile import Profile
from rfradar.windows import hann

MAX_CELLS = 1_000_000  # 2 GB of weights for a cascade; the default grid has 32,000
OVERSAMPLING = 3
_TOLERANCE = 10 ** (-46 / 20)  # of the interpolation between range bins
_TABLE_STEPS = 1024  # tabulated interpolation weights per oversampled bin
_BATCH_CELLS = 1 << 21
_BLOCK_CELLS = 4096


def cell_centres(start_m: float, stop_m: float, cell_m: float) -> Floats:
    """The centres of the cells that tile `start_m` to `stop_m`."""
    if not (math.isfinite(stop_m - start_m) and 0 < cell_m <= (stop_m - start_m) * (1 + 1e-9)):
        raise InputError(
            f"No cell of {cell_m:g} m fits from {start_m:g} to {stop_m:g} m. "
            "Give a rising span and a positive cell size, in metres."
        )
    count = (stop_m - start_m) / cell_m
    _check_cells(count)
    return start_m + (np.arange(round(count)) + 0.5) * cell_m


def _check_cells(count: float) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"The grid has {count:,.0f} cells or more, and the limit is {MAX_CELLS:,}. "
            "Use larger cells or a smaller area."
        )


def line_channels(profile: Profile) -> tuple[Ints, Ints]:
    """(chirp, rx) [channel] of the longest row of virtual antennas, one for each position.

    Where several share a position, the left half takes the latest chirp and the right half the
    earliest. Firing order then hardly follows position, so motion does not pass for an angle.
    """
    virtual_um = np.rint(1e6 * (profile.tx_position_m[:, None] + profile.rx_position_m) / 10) * 10
    rows: dict[float, dict[float, tuple[int, int]]] = {}
    for chirp, rx in np.ndindex(profile.chirps, profile.receivers):
        along, _, up = virtual_um[chirp, rx]
        row = rows.setdefault(up, {})
        if along < 0 or along not in row:
            row[along] = chirp, rx
    longest = max(rows.values(), key=len)
    if len(longest) < 2:
        raise InputError(
            "A heatmap needs at least two antennas side by side, and this profile has one. "
            "Enable more receivers, or make cubes."
        )
    chirps, receivers = np.array([longest[along] for along in sorted(longest)]).T
    return chirps, receivers


class Imager:
    """Focuses frames on a grid in the array's plane; by default 160 x 200 cells of 5 cm.

    `depth_m` and `across_m` are the cells' centres, evenly spaced or not. A lone scatterer at a
    cell's centre gives its amplitude in ADC counts. Cells beyond the profile's range are 0.
    `window=False` gives finer range detail with higher sidelobes.
    """

    def __init__(
        self,
        profile: Profile,
        depth_m: Floats | None = None,
        across_m: Floats | None = None,
        *,
        window: bool = True,
    ) -> None:
        self.profile = profile
        self.depth_m = _axis("depth_m", cell_centres(0, 8, 0.05) if depth_m is None else depth_m)
        self.across_m = _axis(
            "across_m", cell_centres(-5, 5, 0.05) if across_m is None else across_m
        )
        self.shape = len(self.depth_m), len(self.across_m)
        _check_cells(math.prod(self.shape))
        if self.depth_m.min() < 0:
            raise InputError("Depth is the distance from the array's line: start it at 0 or more.")
        self.channels = line_channels(profile)
        self.window = (
            hann(profile.samples) if window else np.full(profile.samples, 1 / profile.samples)
        )
        self.batch = int(np.clip(_BATCH_CELLS // math.prod(self.shape), 4, 64))  # frames at once
        self._gain = profile.channel_gain[self.channels].astype(np.complex64)[:, None]
        self._prepare()

    def __call__(self, frames: Complexes, loop: int = 0) -> Complexes:
        """complex64 [frame, depth, across] of one loop of [frame, loop, chirp, rx, sample]."""
        profile = self.profile
        expected = (profile.chirps, profile.receivers, profile.samples)
        if frames.ndim not in (4, 5) or frames.shape[-3:] != expected:
            raise InputError(
                f"The frames have shape {frames.shape}; this profile needs "
                f"[frame, loop, chirp, rx, sample] ending in {expected}."
            )
        if frames.ndim == 4:
            return self(frames[None], loop)[0]
        out = np.empty((len(frames), *self.shape), np.complex64)
        size = int(np.clip(-(-len(frames) // cores()), 4, self.batch))

        def work(first: int) -> None:
            chosen = slice(first, first + size)
            self.focus(frames[chosen, loop][:, *self.channels] * self._gain, out[chosen])

        if len(frames) > size:
            in_threads(work, range(0, len(frames), size))
        elif len(frames):
            work(0)
        return out

    def focus(self, signals: Complexes, out: Complexes | None = None) -> Complexes:
        """complex64 [frame, depth, across] of ideal `channels` [frame, channel, sample]."""
        frames, channels, samples = signals.shape
        # Buffers of one frame stay in the processor's cache; only the products want a batch.
        padded = np.empty((self._fft_length, channels), np.complex64)
        bins = np.empty((frames, len(self._bins), channels), np.complex64)
        for signal, wanted in zip(signals, bins, strict=True):
            np.multiply(signal.T, self._window32, out=padded[:samples], casting="same_kind")
            padded[samples:] = 0
            spectrum = scipy.fft.fft(padded, axis=0, overwrite_x=True)
            np.multiply(spectrum[self._bins], self._centring, out=wanted)
        out = np.empty((frames, *self.shape), np.complex64) if out is None else out
        flat, by_ring = bins.reshape(frames, -1), out.reshape(frames, -1)
        inside, width = self._weights.shape
        for first_bin, start, stop in self._rings:
            taps = flat[:, first_bin * channels : first_bin * channels + width]
            np.matmul(taps, self._weights[start:stop].T, out=by_ring[:, start:stop])
        by_ring[:, inside:] = 0
        for image in out:
            image[...] = image.take(self._place, mode="clip")
        return out

    def _prepare(self) -> None:
        profile = self.profile
        self._window32 = self.window.astype(np.complex64)[:, None]
        self._fft_length = scipy.fft.next_fast_len(OVERSAMPLING * profile.samples)
        step_m = profile.range_bin_m * profile.samples / self._fft_length
        depth_m, across_m = (
            a.ravel() for a in np.meshgrid(self.depth_m, self.across_m, indexing="ij")
        )
        range_m = np.hypot(depth_m, across_m) + profile.range_bias_m
        inside = np.flatnonzero(range_m < profile.max_range_m)
        if not len(inside):
            raise InputError(
                f"The grid starts {range_m.min():.1f} m away, and the profile reaches "
                f"{profile.max_range_m:.1f} m. Move the grid nearer."
            )
        self.cells_out_of_range = len(range_m) - len(inside)

        def paths(cells: Ints) -> tuple[Floats, Floats]:
            """[cell, chirp] and [cell, rx]"""
            x, y = across_m[cells, None], depth_m[cells, None]
            tx_m, rx_m = (
                np.sqrt((x - at[:, 0]) ** 2 + y**2 + at[:, 2] ** 2) + profile.range_bias_m
                for at in (profile.tx_position_m, profile.rx_position_m)
            )
            return tx_m, rx_m

        chirps, receivers = self.channels
        tx_share = np.bincount(chirps, minlength=profile.chirps) / len(chirps)
        rx_share = np.bincount(receivers, minlength=profile.receivers) / len(chirps)
        ring = np.empty(len(inside), np.int64)
        for first in range(0, len(inside), _BLOCK_CELLS):
            tx_m, rx_m = paths(inside[first : first + _BLOCK_CELLS])
            mean_m = (tx_m @ tx_share + rx_m @ rx_share) / 2
            ring[first : first + _BLOCK_CELLS] = np.rint(mean_m / step_m)
        order = np.argsort(ring, kind="stable")
        cells, ring = inside[order], ring[order]
        self._place = np.full(self.shape, len(cells))
        self._place.ravel()[cells] = np.arange(len(cells))

        table, reach = self._interpolation(step_m)
        taps = table.shape[0]
        unwrapped = np.arange(ring[0] - taps // 2, ring[-1] + taps // 2 + 1)
        self._bins = unwrapped % self._fft_length
        # Phases refer to the middle of the sweep, which makes the interpolation weights real.
        turns = unwrapped * (profile.samples - 1) / (2 * self._fft_length)
        self._centring = (np.exp(2j * np.pi * turns) / len(chirps)).astype(np.complex64)[:, None]
        rings, starts = np.unique(ring - ring[0], return_index=True)
        stops = [*starts[1:].tolist(), len(ring)]
        self._rings = list(zip(rings.tolist(), starts.tolist(), stops, strict=True))

        weights = np.empty((len(cells), taps, len(chirps)), np.complex64)
        for first in range(0, len(cells), _BLOCK_CELLS):
            block = slice(first, first + _BLOCK_CELLS)
            tx_m, rx_m = paths(cells[block])
            tx_phase, rx_phase = (
                np.exp(-2j * np.pi * path_m / profile.wavelength_m).astype(np.complex64)
                for path_m in (tx_m, rx_m)
            )
            phase = tx_phase[:, chirps] * rx_phase[:, receivers]
            offset = (tx_m[:, chirps] + rx_m[:, receivers]) / (2 * step_m) - ring[block, None]
            entry = ((offset + reach) * _TABLE_STEPS + 0.5).astype(np.intp)
            for tap in range(taps):
                np.multiply(phase, table[tap].take(entry), out=weights[block, tap])
        self._weights = weights.reshape(len(cells), -1)

    def _interpolation(self, step_m: float) -> tuple[Floats, float]:
        """Least-squares weights [tap, offset] that give the transform between its bins.

        Offsets run from minus to plus the returned reach, in oversampled bins. The channels of a
        wide array see a cell at different ranges, so a wide sweep takes more taps.
        """
        profile, (chirps, receivers) = self.profile, self.channels
        tx_m, rx_m = profile.tx_position_m[chirps], profile.rx_position_m[receivers]
        widest_m = np.linalg.norm(np.ptp(tx_m, axis=0)) + np.linalg.norm(np.ptp(rx_m, axis=0))
        reach = 0.51 + widest_m / (2 * step_m)
        offsets = np.arange(math.ceil(2 * reach * _TABLE_STEPS) + 1) / _TABLE_STEPS - reach
        # The error is judged 60 degrees off boresight, over the width of a ring.
        along_m = tx_m[:, 0] + rx_m[:, 0]
        spread = (along_m - along_m.mean()) * math.sin(math.pi / 3) / (2 * step_m)
        typical = (spread[:, None] + np.linspace(-0.45, 0.45, 5)).ravel()

        # 64 points of the window stand for all of them.
        chosen = np.unique(np.linspace(0, profile.samples - 1, 64).round().astype(int))
        chosen = np.union1d(chosen, profile.samples - 1 - chosen)
        radians = 2 * np.pi * (chosen - (profile.samples - 1) / 2) / self._fft_length
        window = self.window[chosen] / np.linalg.norm(self.window[chosen])

        def tones(bins: Floats) -> Floats:
            angle = radians[:, None] * bins
            return np.concatenate(
                [window[:, None] * np.cos(angle), window[:, None] * np.sin(angle)]
            )

        for half in range(1, 32):
            basis, wanted = tones(np.arange(-half, half + 1.0)), tones(typical)
            # The cut-off bounds the weights, which single precision has to carry.
            solver = np.linalg.pinv(basis, 1e-4)
            error = np.linalg.norm(basis @ (solver @ wanted) - wanted) / math.sqrt(len(typical))
            if error < _TOLERANCE:
                break
        return (solver @ tones(offsets)).astype(np.float32), reach


def _axis(name: str, centres_m: Floats) -> Floats:
    centres_m = np.array(centres_m, dtype=float)
    if centres_m.ndim != 1 or not len(centres_m) or not (np.abs(centres_m) < 1e6).all():
        raise InputError(f"{name} must list the centres of the cells in metres, as finite numbers.")
    return centres_m
