"""Back-projection as a few thousand small matrix products that a batch of frames shares.

A cell's value is the sum, over channels and samples, of window x sample x exp(-2j pi f tau).
Two things make that cheap without giving up the true paths:

- All the cells at about one range, a ring, draw on the same few bins of the range transform.
- All the cells of a patch, a sector of a band of rings, lie in much the same direction. Their
  weights span only a dozen of the channels' dimensions, so the bins are first reduced to those.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import scipy.fft

from rfcore.arrays import Complexes, Floats, Ints
from rfcore.workers import in_threads
from rfradar.profile import Profile

_OVERSAMPLING = 1.5
_TAP_ERROR = 10 ** (-43 / 20)  # of interpolating between range bins, where that is hardest
_RANK_ERROR = 10 ** (-50 / 20)  # of dropping a patch's weakest dimensions
_SECTOR_CHANNELS = 8  # a sector is about this many beams wide
_BANDS_PER_ROOT_M = 4  # bands are narrow near the array, where the wavefront changes fastest
_TABLE_STEPS = 1024  # tabulated interpolation weights per bin
_BLOCK_CELLS = 512
_CACHED_CHANNELS = 2  # of a batch, whose transforms stay in the processor's cache


@dataclass(frozen=True, eq=False)
class _Patch:
    first_bin: int
    basis: Complexes  # [dimension, channel]
    weights: Complexes  # [ring, slot, tap x dimension]; short rings are padded with zeros
    slot: Ints  # [cell] among all the rings' slots

    @property
    def slots(self) -> int:
        return math.prod(self.weights.shape[:2])


class BackProjection:
    """Focuses `channels` on points [cell] of the array's plane; those not `wanted` give 0."""

    def __init__(
        self,
        profile: Profile,
        channels: tuple[Ints, Ints],
        window: Floats,
        depth_m: Floats,
        across_m: Floats,
        wanted: Ints,
    ) -> None:
        self._profile, self._channels = profile, channels
        self._window = window.astype(np.complex64)
        self._length = scipy.fft.next_fast_len(math.ceil(_OVERSAMPLING * profile.samples), True)
        self._step_m = profile.range_bin_m * profile.samples / self._length
        self._table, self._reach = self._interpolation(window)
        self._taps = len(self._table)

        range_m = np.hypot(depth_m[wanted], across_m[wanted])
        sectors = max(1, round(len(channels[0]) / _SECTOR_CHANNELS))
        sector = ((across_m[wanted] / (range_m + 1e-9) + 1) * sectors / 2).astype(int)
        patch = (np.sqrt(range_m) * _BANDS_PER_ROOT_M).astype(int) * sectors + sector
        order = np.argsort(patch, kind="stable")
        groups = np.split(wanted[order], np.flatnonzero(np.diff(patch[order])) + 1)
        self._patches = in_threads(lambda at: self._patch(depth_m[at], across_m[at]), groups)
        # The patches fill consecutive rows of one table, after a row of zeros.
        *self._first_rows, self._rows = accumulate((p.slots for p in self._patches), initial=1)
        self._row = np.zeros(len(depth_m), np.intp)
        for cells, made, first_row in zip(groups, self._patches, self._first_rows, strict=True):
            self._row[cells] = first_row + made.slot
        first_bin = min(p.first_bin for p in self._patches)
        last_bin = max(p.first_bin + len(p.weights) + self._taps - 1 for p in self._patches)
        self._bins = np.arange(first_bin, last_bin) % self._length
        self._first_bin = first_bin
        self._spare: list[Complexes] = []  # work space: a new thread's fresh pages are slow

    def __call__(self, signals: Complexes, out: np.ndarray) -> None:
        """Fill [frame, cell] from [frame, channel, sample]; a float32 `out` gets magnitudes."""
        frames, bins = len(signals), self._range_bins(signals)
        space = np.empty(0, np.complex64)
        with suppress(IndexError):
            space = self._spare.pop()
        if len(space) < self._rows * frames:
            space = np.empty(self._rows * frames, np.complex64)
        rows = space[: self._rows * frames].reshape(self._rows, frames)
        rows[0] = 0
        for patch, first_row in zip(self._patches, self._first_rows, strict=True):
            rings, slots, width = patch.weights.shape
            first = patch.first_bin - self._first_bin
            reduced = patch.basis @ bins[first : first + rings + self._taps - 1]
            # Neighbouring rings share all their taps but one.
            taps = np.ndarray((rings, width, frames), reduced.dtype, reduced, 0, reduced.strides)
            place = rows[first_row : first_row + patch.slots]
            np.matmul(patch.weights, taps, out=place.reshape(rings, slots, frames))
        for first in range(0, len(self._row), _BLOCK_CELLS):
            cells = slice(first, first + _BLOCK_CELLS)
            values = rows.take(self._row[cells], axis=0)
            out[:, cells] = (np.abs(values) if out.dtype == np.float32 else values).T
        self._spare.append(space)

    def _range_bins(self, signals: Complexes) -> Complexes:
        """[bin, channel, frame]"""
        frames, channels, samples = signals.shape
        padded = np.empty((_CACHED_CHANNELS, frames, self._length), np.complex64)
        bins = np.empty((len(self._bins), channels, frames), np.complex64)
        for first in range(0, channels, _CACHED_CHANNELS):
            some, part = slice(first, first + _CACHED_CHANNELS), padded[: channels - first]
            np.multiply(signals[:, some].swapaxes(0, 1), self._window, out=part[..., :samples])
            part[..., samples:] = 0
            spectrum = scipy.fft.fft(part, overwrite_x=True)
            bins[:, some] = spectrum.take(self._bins, axis=2).transpose(2, 0, 1)
        return bins

    def _patch(self, depth_m: Floats, across_m: Floats) -> _Patch:
        ring, weights = self._cell_weights(depth_m, across_m)
        flat = weights.reshape(-1, weights.shape[-1])
        energy, vectors = np.linalg.eigh(flat.conj().T @ flat)
        basis = vectors[:, np.cumsum(energy) > _RANK_ERROR**2 * energy.sum()]
        reduced = (flat @ basis).reshape(len(ring), -1)

        first_bin, order = int(ring.min()), np.argsort(ring, kind="stable")
        ring, counts = ring - first_bin, np.bincount(ring - first_bin)
        slot = np.empty_like(ring)
        slot[order] = np.arange(len(ring)) - np.repeat(np.cumsum(counts) - counts, counts)
        padded = np.zeros((len(counts), counts.max(), reduced.shape[1]), np.complex64)
        padded[ring, slot] = reduced
        return _Patch(first_bin, basis.conj().T.copy(), padded, ring * counts.max() + slot)

    def _cell_weights(self, depth_m: Floats, across_m: Floats) -> tuple[Ints, Complexes]:
        """Each cell's first bin [cell], and its weights [cell, tap, channel] from there on."""
        profile, (chirps, receivers) = self._profile, self._channels
        tx_m, rx_m = (
            np.sqrt((across_m[:, None] - at[:, 0]) ** 2 + depth_m[:, None] ** 2 + at[:, 2] ** 2)
            + profile.range_bias_m
            for at in (profile.tx_position_m, profile.rx_position_m)
        )
        place = (tx_m[:, chirps] + rx_m[:, receivers]) / (2 * self._step_m)  # [cell, channel]
        middle = (self._taps - 1) / 2
        ring = np.rint(place.mean(axis=1) - middle).astype(np.intp)
        entry = ((place - (ring[:, None] + middle - self._reach)) * _TABLE_STEPS + 0.5).astype(int)
        tx_phase, rx_phase = (
            np.exp(-2j * np.pi * path_m / profile.wavelength_m).astype(np.complex64)
            for path_m in (tx_m, rx_m)
        )
        # The table takes phases from the middle of the sweep, and the transform from its start.
        turns = (ring[:, None] + np.arange(self._taps)) * (profile.samples - 1) / (2 * self._length)
        centring = (np.exp(2j * np.pi * turns) / len(chirps)).astype(np.complex64)
        weights = (tx_phase[:, chirps] * rx_phase[:, receivers])[:, None] * centring[..., None]
        weights *= self._table.take(entry, axis=1).swapaxes(0, 1)
        return ring, weights

    def _interpolation(self, window: Floats) -> tuple[Floats, float]:
        """Least-squares weights [tap, offset] that give the transform between its bins.

        Offsets run from minus to plus the returned reach, in bins from the middle of the taps.
        A wide array's channels see a cell at different ranges, so a wide sweep takes more taps.
        """
        profile, (chirps, receivers) = self._profile, self._channels
        tx_m, rx_m = profile.tx_position_m[chirps], profile.rx_position_m[receivers]
        widest_m = np.linalg.norm(np.ptp(tx_m, axis=0)) + np.linalg.norm(np.ptp(rx_m, axis=0))
        reach = float(0.51 + widest_m / (2 * self._step_m))
        offsets = np.arange(math.ceil(2 * reach * _TABLE_STEPS) + 1) / _TABLE_STEPS - reach
        # The error is judged 60 degrees off boresight, over the width of a ring.
        along_m = tx_m[:, 0] + rx_m[:, 0]
        spread = (along_m - along_m.mean()) * math.sin(math.pi / 3) / (2 * self._step_m)
        typical = (spread[:, None] + np.linspace(-0.4, 0.4, 5)).ravel()

        # The window is symmetric and smooth, so some points of one half stand for all.
        half = np.arange(0, (profile.samples + 1) // 2, max(1, profile.samples // 128))
        radians = 2 * np.pi * (half - (profile.samples - 1) / 2) / self._length
        taper = np.tile(window[half] / np.linalg.norm(window[half]), 2)[:, None]

        def tones(bins: Floats) -> Floats:
            angle = radians[:, None] * bins
            return taper * np.concatenate([np.cos(angle), np.sin(angle)])

        for taps in range(2, 64):
            basis, exact = tones(np.arange(taps) - (taps - 1) / 2), tones(typical)
            solver = np.linalg.pinv(basis, 1e-4)  # the cut-off keeps the weights small
            error = np.linalg.norm(basis @ (solver @ exact) - exact) / math.sqrt(len(typical))
            if error < _TAP_ERROR:
                break
        return (solver @ tones(offsets)).astype(np.float32), reach
