"""Near-field heatmaps: RFPose-OT's equation 8 with the true TX to cell to RX paths."""

import math
from itertools import product

import numpy as np

from rfcore.arrays import Complexes, Floats, Ints
from rfcore.errors import InputError
from rfcore.workers import cores, in_threads
from rfradar.dsp.backprojection import BackProjection
from rfradar.dsp.scales import ACROSS_M, CELL_M, DEPTH_M, cell_centres, check_cells
from rfradar.dsp.windows import hann
from rfradar.profile import Profile

_BATCH_FRAMES = 48
_BATCH_CELLS = 1 << 22


def line_channels(profile: Profile) -> tuple[Ints, Ints]:
    """(chirp, rx) [channel] of the longest row of virtual antennas, one for each position.

    Where several share a position, the left half takes the latest chirp and the right half the
    earliest. Firing order then hardly follows position, so motion does not pass for an angle.
    """
    virtual_um = np.rint(1e6 * (profile.tx_position_m[:, None] + profile.rx_position_m) / 10) * 10
    rows: dict[float, dict[float, tuple[int, int]]] = {}
    for chirp, rx in product(profile.imaged_chirps, range(profile.receivers)):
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
        self.depth_m = _axis(
            "depth_m", cell_centres(*DEPTH_M, CELL_M) if depth_m is None else depth_m
        )
        self.across_m = _axis(
            "across_m", cell_centres(*ACROSS_M, CELL_M) if across_m is None else across_m
        )
        self.shape = len(self.depth_m), len(self.across_m)
        check_cells(math.prod(self.shape))
        if self.depth_m.min() < 0:
            raise InputError("Depth is the distance from the array's line: start it at 0 or more.")
        self.channels = line_channels(profile)
        self.window = (
            hann(profile.samples) if window else np.full(profile.samples, 1 / profile.samples)
        )
        # How many frames are best focused at once.
        self.batch = min(_BATCH_FRAMES, _BATCH_CELLS // math.prod(self.shape))
        self._gain = profile.channel_gain[self.channels].astype(np.complex64)[:, None]
        depth, across = (
            a.ravel() for a in np.broadcast_arrays(self.depth_m[:, None], self.across_m)
        )
        range_m = np.hypot(depth, across) + profile.range_bias_m
        inside = np.flatnonzero(range_m < profile.max_range_m)
        if not len(inside):
            raise InputError(
                f"The grid starts {range_m.min():.1f} m away, and the profile reaches "
                f"{profile.max_range_m:.1f} m. Move the grid nearer."
            )
        self.cells_out_of_range = len(range_m) - len(inside)
        self._project = BackProjection(profile, self.channels, self.window, depth, across, inside)

    def __call__(self, frames: Complexes, loop: int = 0, *, magnitudes: bool = False) -> np.ndarray:
        """complex64 [frame, depth, across] of one loop of [frame, loop, chirp, rx, sample].

        `magnitudes` gives float32 absolute values, in less time and half the memory.
        """
        profile = self.profile
        expected = (profile.chirps, profile.receivers, profile.samples)
        if frames.ndim not in (4, 5) or frames.shape[-3:] != expected:
            raise InputError(
                f"The frames have shape {frames.shape}; this profile needs "
                f"[frame, loop, chirp, rx, sample] ending in {expected}."
            )
        if frames.ndim == 4:
            return self(frames[None], loop, magnitudes=magnitudes)[0]
        out = np.empty((len(frames), *self.shape), np.float32 if magnitudes else np.complex64)
        rounds = math.ceil(len(frames) / (self.batch * cores())) or 1
        size = math.ceil(len(frames) / (rounds * cores())) or 1

        def work(first: int) -> None:
            chosen = slice(first, first + size)
            signals = frames[chosen, loop][:, *self.channels].astype(np.complex64, copy=False)
            signals *= self._gain
            self.focus(signals, out[chosen])

        in_threads(work, range(0, len(frames), size))
        return out

    def focus(self, signals: Complexes, out: np.ndarray) -> np.ndarray:
        """Fill contiguous [frame, depth, across] from ideal `channels` [frame, channel, sample].

        A complex64 `out` gets the values, and a float32 one their magnitudes.
        """
        self._project(signals, out.reshape(len(out), -1))
        return out


def _axis(name: str, centres_m: Floats) -> Floats:
    centres_m = np.array(centres_m, dtype=float)
    if centres_m.ndim != 1 or not len(centres_m) or not (np.abs(centres_m) < 1e6).all():
        raise InputError(f"{name} must list the centres of the cells in metres, as finite numbers.")
    return centres_m
