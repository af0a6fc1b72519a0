"""The moving echo of each radar frame, reduced to points of equal weight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.ndimage import maximum_filter

import rfradar
from rfcalib.radars.placement import RadarPlacement
from rfcalib.radars.track import Labels
from rfcore.arrays import Bools, Floats, Ints
from rfradar.points.clouds import VELOCITY, Y

POINTS = 96  # enough to leave a few dozen on a body among other things that move

_REACH_M, _HALF_WIDTH_M, _NEAREST_M = 10.0, 5.0, 0.4
_HEARD = 6.0  # a frame's peak over its median; noise alone reaches about 4
_NOISE, _SIDELOBES = 3.5, 0.1  # cells count above this many medians, and this share of the peak
_BODY_TOLERANCE_M = 0.08  # a sitting or bent body strays nearly this far from the blobs
_POINT_BLUR_M, _POINT_BLUR_COSINE = 0.04, 0.04
_WINDOW_M, _FAR_LOBES = 0.5, 0.04
_CLUTTER_QUANTILE, _CLUTTER_FRAMES = 0.6, 100
_STILL_WEIGHT = 0.1  # how often a frame without labelled movement is chosen


@dataclass(frozen=True)
class Resolution:
    """Standard deviations of a point target's spot, and the time between differenced frames."""

    range_m: float
    cosine: float
    interval_s: float


@dataclass(frozen=True, eq=False)
class Echoes:
    """Frames without a moving echo are left out."""

    time_s: Floats  # [frame] by the stream's clock, counted from the first label
    range_m: Floats  # [frame, point]
    cosine: Floats  # [frame, point] of the angle to the array's axis
    resolution: Resolution
    clock_error_s: float  # what the stream claims for its times
    tolerance_m: float = _BODY_TOLERANCE_M  # how far from right labels they may seem to lie
    squint_spread: float = 0.0  # of the cosines, while the channels' calibration leaves it open

    def __getitem__(self, frames: Ints) -> Echoes:
        time_s, range_m, cosine = (a[frames] for a in (self.time_s, self.range_m, self.cosine))
        return replace(self, time_s=time_s, range_m=range_m, cosine=cosine)

    def among(self, kept: Bools, points: int) -> Echoes:
        """So many points of each frame, evenly from those [frame, point] that are kept."""
        places = (np.arange(points) + 0.5) * kept.sum(axis=1, keepdims=True) / points
        order = np.argsort(~kept, axis=1, kind="stable")
        chosen = np.take_along_axis(order, places.astype(int), axis=1)
        range_m, cosine = (np.take_along_axis(a, chosen, 1) for a in (self.range_m, self.cosine))
        return replace(self, range_m=range_m, cosine=cosine)

    def thinned(self, frames: int, points: int = POINTS) -> Echoes:
        """At most this many frames and points, spread over all."""
        few, step = (
            self[_spread(np.ones(len(self.time_s)), frames)],
            self.range_m.shape[1] // points,
        )
        kept = slice(step // 2, None, step)
        return replace(few, range_m=few.range_m[:, kept], cosine=few.cosine[:, kept])


def find_echoes(
    capture: rfradar.Capture,
    time_ns: Ints,
    clock_error_ns: float,
    labels: Labels,
    frames: int,
    expected: RadarPlacement | None = None,
) -> Echoes:
    """From at most `frames` differenced heatmaps, most of them while the labels move.

    `time_ns` [frame] is the first chirp of each frame of the capture. Where people stay in place,
    an `expected` placement says where to listen first, since a fan may drown a waving hand.
    """
    profile, imager = capture.profile, _imager(capture.profile)
    later = rfradar.differenceable_frames(capture)
    time_s = labels.seconds(time_ns[later]) - profile.frame_period_s / 2 + profile.loop_period_s / 2
    chosen = _spread(_STILL_WEIGHT + labels.moving(time_s), frames)
    depth_m, across_m = np.meshgrid(imager.depth_m, imager.across_m, indexing="ij")
    range_m = np.hypot(depth_m, across_m).ravel().astype(np.float32)
    cosine = across_m.ravel().astype(np.float32) / range_m
    inside = np.flatnonzero(range_m + profile.range_bias_m < profile.max_range_m)
    batches = rfradar.heatmap_batches(capture, imager, later[chosen])
    heatmaps = [heatmap for _, batch in batches for heatmap in batch]
    gain = range_m**2  # so that something small nearby does not hide a person further off
    if roaming := bool(heatmaps) and labels.roam(time_s[chosen]):
        gain /= _clutter(heatmaps[:: 1 + len(heatmaps) // _CLUTTER_FRAMES]).ravel()
    window = np.ones(len(gain), bool)
    if expected and not roaming:
        window = _around(expected.to_heatmap(labels.position_m), depth_m, across_m).ravel()
    cells = [_draw_cells(heatmap.ravel(), gain, inside, window) for heatmap in heatmaps]
    heard = np.flatnonzero([len(drawn) for drawn in cells])
    drawn = np.array([cells[frame] for frame in heard], np.intp).reshape(-1, POINTS)
    resolution = _resolution(profile, imager)
    found = time_s[chosen][heard], range_m[drawn], cosine[drawn]
    tolerance_m = _BODY_TOLERANCE_M * (1 if labels.body_moves else 2)
    squint = getattr(capture.calibration, "squint_spread", 0.0)
    return Echoes(*found, resolution, clock_error_ns / 1e9, tolerance_m, squint)


def point_echoes(
    clouds: rfradar.Clouds, time_ns: Ints, clock_error_ns: float, labels: Labels, frames: int
) -> Echoes:
    """As `find_echoes`, from a radar's own points. Those that stand still are the room's."""
    time_s = labels.seconds(time_ns)
    any_moves = bool((np.abs(clouds.points[:, VELOCITY]) > 0).any())
    heard, drawn = [], []
    for frame in _spread(_STILL_WEIGHT + labels.moving(time_s), frames).tolist():
        points = clouds[frame]
        points = points[
            (points[:, Y] > _NEAREST_M) & ((points[:, VELOCITY] != 0) | (not any_moves))
        ]
        if len(points):
            heard.append(frame)
            drawn.append(points[np.arange(POINTS) * len(points) // POINTS, :3])
    position_m = np.array(drawn, np.float32).reshape(-1, POINTS, 3)
    range_m = np.linalg.norm(position_m, axis=-1)
    resolution = Resolution(_POINT_BLUR_M, _POINT_BLUR_COSINE, 0.0)
    # In exercises on the spot the points gather on one limb, which says little about a mounting.
    tolerance_m = 2 * _BODY_TOLERANCE_M if labels.is_walk else np.inf
    cosine = position_m[..., 0] / range_m
    return Echoes(time_s[heard], range_m, cosine, resolution, clock_error_ns / 1e9, tolerance_m)


@lru_cache(maxsize=4)
def _imager(profile: rfradar.Profile) -> rfradar.Imager:
    depth_cell_m = float(np.clip(0.55 * profile.range_bin_m, 0.05, 0.1))
    return rfradar.Imager(
        profile,
        rfradar.cell_centres(_NEAREST_M, min(_REACH_M, profile.max_range_m), depth_cell_m),
        rfradar.cell_centres(-_HALF_WIDTH_M, _HALF_WIDTH_M, 0.05),
        window=False,  # a sharper echo matters more here than low sidelobes
    )


def _resolution(profile: rfradar.Profile, imager: rfradar.Imager) -> Resolution:
    chirps, receivers = imager.channels
    along_m = profile.tx_position_m[chirps, 0] + profile.rx_position_m[receivers, 0]
    aperture_m = np.ptp(along_m) * len(along_m) / (len(along_m) - 1)
    # Gaussians as wide as the main lobes of an untapered sweep and array.
    cosine = 0.45 * profile.wavelength_m / float(aperture_m)
    return Resolution(0.45 * profile.range_bin_m, cosine, profile.frame_period_s)


def _clutter(heatmaps: list[Floats]) -> Floats:
    """[depth, across] divisors. A walker visits a cell now and then, and a fan is always there."""
    usual = maximum_filter(np.quantile(heatmaps, _CLUTTER_QUANTILE, axis=0, method="lower"), 3)
    return np.maximum(usual / (2 * np.median(usual) + 1e-9), 1) ** 1.5


def _around(points_m: Floats, depth_m: Floats, across_m: Floats) -> Bools:
    """[depth, across]: the cells of the box that holds points [..., (depth, across)]."""
    low_m, high_m = np.nanquantile(points_m.reshape(-1, 2), [0.002, 0.998], axis=0)
    cells_m = np.stack([depth_m, across_m], axis=-1)
    return ((cells_m > low_m - _WINDOW_M) & (cells_m < high_m + _WINDOW_M)).all(axis=-1)


def _draw_cells(magnitude: Floats, gain: Floats, inside: Ints, window: Bools) -> Ints:
    """[point] cells drawn in proportion to magnitude times gain; none if the frame is only noise.

    By power, the trunk's glints would drown the limbs, whose swing is what times the radar.
    """
    noise, highest = np.median(magnitude[inside[::23]]), magnitude.max()
    if not highest > _HEARD * noise:
        return np.empty(0, np.intp)
    cells = np.flatnonzero(magnitude > _NOISE * noise)
    if magnitude[cells[window[cells]]].max(initial=0) > max(_HEARD * noise, _FAR_LOBES * highest):
        cells = cells[window[cells]]
    level, gain = magnitude[cells] * gain[cells], gain[cells]
    peak = level[magnitude[cells] > _HEARD * noise].max()
    total = np.cumsum(np.maximum(level - np.maximum(_NOISE * noise * gain, _SIDELOBES * peak), 0))
    return cells[np.searchsorted(total, (np.arange(POINTS) + 0.5) * total[-1] / POINTS)]


def _spread(weight: Floats, count: int) -> Ints:
    """At most `count` rising indices, as dense as `weight` [index] is high.

    The steps are uneven, so that they cannot fall in with a gait or with the labels' rate.
    """
    if len(weight) <= count:
        return np.arange(len(weight))
    total = np.cumsum(weight)
    jitter = np.arange(count) * (np.sqrt(5) - 1) / 2 % 1
    return np.unique(np.searchsorted(total, (np.arange(count) + jitter) * total[-1] / count))
