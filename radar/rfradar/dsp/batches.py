"""Heatmaps, range-Doppler frames and points of a capture, in batches and on every core."""

from collections.abc import Callable, Iterator

import numpy as np

import rfradar
from rfcore.arrays import Complexes, Floats, Ints
from rfcore.errors import InputError
from rfcore.workers import cores, in_threads
from rfradar.dsp.cubes import check_doppler, range_doppler
from rfradar.dsp.imaging import Imager
from rfradar.dsp.signals import Signals, waveform
from rfradar.raw.capture import Capture

_BACKGROUND_FRAMES = 200
_VECTOR_FRAMES = 16
_POINT_BATCH_FRAMES = 256
_CUBE_BATCH_BYTES = 16 << 20


def differenceable_frames(capture: Capture) -> Ints:
    """The valid frames that directly follow a valid frame, with none dropped in between.

    Args:
        capture: An open capture.

    Returns:
        Their indices.

    Examples:
        >>> rfradar.differenceable_frames(capture)
    """
    follows = (np.diff(capture.frame_number) == 1) & capture.valid[1:] & capture.valid[:-1]
    return np.flatnonzero(follows) + 1


def heatmap_batches(
    capture: Capture,
    imager: Imager,
    frames: Ints | None = None,
    *,
    keep_static: bool = False,
    background: Capture | None = None,
    loops: int = 1,
    complex_values: bool = False,
) -> Iterator[tuple[Ints, np.ndarray]]:
    """Yield (frames [n], float32 magnitudes [n, depth, across]), in the order of `frames`.

    A heatmap is that of its frame minus the frame before, and belongs to the midpoint of their
    times; `frames` defaults to all of `differenceable_frames`. With `keep_static` nothing is
    subtracted, and with `background` that empty room is. Several `loops` are averaged in power.
    Values are amplitudes in ADC counts, and do not depend on which other frames are asked for.

    Args:
        capture: An open capture.
        imager: It holds the grid.
        frames: Indices into the capture.
        keep_static: Keep what does not move.
        background: A capture of the empty room, to subtract.
        loops: How many loops to average in power.
        complex_values: Keep the phase.

    Yields:
        A batch's frame indices, and its heatmaps.

    Examples:
        >>> depth_m, across_m = np.arange(1, 6, 0.05), np.arange(-2, 2, 0.05)
        >>> imager = rfradar.Imager(capture.profile, depth_m=depth_m, across_m=across_m)
        >>> frames, heatmaps = next(rfradar.heatmap_batches(capture, imager))
    """
    if keep_static and background is not None:
        raise InputError("--keep-static subtracts nothing, and --background a room. Give one.")
    differenced = not keep_static and background is None
    allowed = differenceable_frames(capture) if differenced else np.flatnonzero(capture.valid)
    frames = _chosen(frames, allowed)
    if complex_values and loops > 1:
        raise InputError("Loops are averaged in power, which has no phase. Image one loop.")
    signals_of = Signals(capture, imager, loops)
    room = None if background is None else _empty_room(background, capture, imager)

    def work(batch: Ints) -> np.ndarray:
        signals: Complexes
        if differenced:
            needed = np.union1d(batch - 1, batch)
            both, later = signals_of(needed), np.searchsorted(needed, batch)
            signals = both[later] - both[later - 1]
        else:
            signals = signals_of(batch) if room is None else signals_of(batch) - room
        # BLAS rounds a leftover column differently, so that a frame would depend on its company.
        padded = np.pad(signals, [(0, -len(batch) % width), (0, 0), (0, 0), (0, 0)])
        out = np.empty((len(padded), *imager.shape), np.complex64 if complex_values else np.float32)
        if loops == 1:
            return imager.focus(padded[:, 0], out)[: len(batch)]
        power = sum(imager.focus(padded[:, loop], out) ** 2 for loop in range(loops))
        return np.sqrt(power / loops)[: len(batch)]

    width = min(_VECTOR_FRAMES, imager.batch)
    return _in_batches(work, frames, max(width, imager.batch // loops // width * width))


def range_doppler_batches(
    capture: Capture,
    frames: Ints | None = None,
    *,
    range_bins: int | None = None,
    per_antenna: bool = False,
    remove_static: bool = False,
) -> Iterator[tuple[Ints, Floats]]:
    """Yield (frames [n], their `trd_cube`); `frames` defaults to the valid ones.

    Keeping only the nearest `range_bins` saves time.

    Args:
        capture: An open capture.
        frames: Indices into the capture.
        range_bins: Keep only this many of the nearest range bins.
        per_antenna: Keep an antenna axis, in place of the mean over channels.
        remove_static: Subtract the mean of each frame's loops.

    Yields:
        A batch's frame indices, and its cube.

    Examples:
        >>> frames, cube = next(rfradar.range_doppler_batches(capture))
    """
    profile = capture.profile
    check_doppler(profile.loops)
    frames = _chosen(frames, np.flatnonzero(capture.valid))
    antennas = (profile.chirps * profile.receivers,) if per_antenna else ()
    shape = (*antennas, min(range_bins or profile.range_bins, profile.range_bins), profile.loops)

    def work(batch: Ints) -> Floats:
        cube = np.empty((len(batch), *shape), np.float32)
        for frame, out in zip(batch.tolist(), cube, strict=True):
            range_doppler(capture.mended(frame), out, remove_static=remove_static)
        return cube

    return _in_batches(work, frames, int(np.clip(_CUBE_BATCH_BYTES // (4 * np.prod(shape)), 1, 64)))


def point_frames(capture: Capture, keep_static: bool = False) -> Ints:
    """The frames in which `capture_points` can look."""
    if capture.profile.loops == 1 and not keep_static:
        return differenceable_frames(capture)
    return np.flatnonzero(capture.valid)


def capture_points(
    capture: Capture, frames: Ints | None = None, *, keep_static: bool = False
) -> Iterator[tuple[int, Floats]]:
    """Yield (frame, its points [point, feature] in the array frame), by default of valid frames.

    What does not move is left out unless `keep_static`. With one loop, that takes the frame before.

    Args:
        capture: An open capture.
        frames: Indices into the capture.
        keep_static: Keep what does not move.

    Yields:
        A frame's index, and its points: x, y, z, velocity and SNR.

    Examples:
        >>> frame, points = next(rfradar.capture_points(capture))
    """
    differenced = capture.profile.loops == 1 and not keep_static
    frames = _chosen(frames, point_frames(capture, keep_static))
    find = rfradar.PointFinder(capture.profile, keep_static)

    def work(frame: int) -> Floats:
        return find(capture[frame] - capture[frame - 1] if differenced else capture[frame])

    for first in range(0, len(frames), _POINT_BATCH_FRAMES):
        batch = frames[first : first + _POINT_BATCH_FRAMES].tolist()
        yield from zip(batch, in_threads(work, batch), strict=True)


def _chosen(frames: Ints | None, allowed: Ints) -> Ints:
    if frames is None:
        return allowed
    frames = np.asarray(frames, dtype=np.int64)
    if len(refused := np.setdiff1d(frames, allowed)):
        raise ValueError(f"frames {refused[:5]} are missing, invalid or first after a gap")
    return frames


def _in_batches(
    work: Callable[[Ints], np.ndarray], frames: Ints, size: int
) -> Iterator[tuple[Ints, np.ndarray]]:
    # Nothing runs while the caller has a batch, so at most one batch per core is in memory.
    for first in range(0, len(frames), size * cores()):
        group = frames[first : first + size * cores()]
        batches = np.array_split(group, min(cores(), len(group)))
        yield from zip(batches, in_threads(work, batches), strict=True)


def _empty_room(background: Capture, capture: Capture, imager: Imager) -> Complexes:
    """[channel, sample]: the mean echo of a take with nobody in it."""
    if waveform(background.profile) != waveform(capture.profile):
        raise InputError("The empty room has another waveform. Record it with the take's config.")
    if (background.correction is None) != (capture.correction is None):
        raise InputError("Open the take and its empty room with the same calibration.")
    valid = np.flatnonzero(background.valid)
    if not len(valid):
        raise InputError("The empty-room take has no whole frame. Record it again.")
    signals_of = Signals(background, imager, 1)
    chosen = valid[:: -(-len(valid) // _BACKGROUND_FRAMES)]
    return signals_of(chosen)[:, 0].mean(axis=0)
