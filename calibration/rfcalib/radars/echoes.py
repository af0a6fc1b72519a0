"""The moving echo of each radar frame, reduced to a few points of equal weight."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

import rfradar
from rfcalib.radars.track import Labels
from rfcore.arrays import Floats, Ints
from rfradar.points.clouds import VELOCITY, Y

POINTS = 32

_REACH_M, _HALF_WIDTH_M, _NEAREST_M = 10.0, 5.0, 0.4
_HEARD = 6.0  # a frame's peak over its median; noise alone reaches about 4
_NOISE, _SIDELOBES = 3.5, 0.1  # cells count above this many medians, and this share of the peak
_BODY_TOLERANCE_M = 0.08  # a sitting or bent body strays nearly this far from the blobs
_POINT_BLUR_M, _POINT_BLUR_COSINE = 0.04, 0.04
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

    def __getitem__(self, frames: Ints) -> Echoes:
        time_s, range_m, cosine = (a[frames] for a in (self.time_s, self.range_m, self.cosine))
        return replace(self, time_s=time_s, range_m=range_m, cosine=cosine)

    def thinned(self, frames: int, points: int = POINTS) -> Echoes:
        """At most this many frames and points, spread over all."""
        few, step = self[_spread(np.ones(len(self.time_s)), frames)], POINTS // points
        kept = slice(step // 2, None, step)
        return replace(few, range_m=few.range_m[:, kept], cosine=few.cosine[:, kept])


def find_echoes(
    capture: rfradar.Capture, time_ns: Ints, clock_error_ns: float, labels: Labels, frames: int
) -> Echoes:
    """From at most `frames` differenced heatmaps, most of them while the labels move.

    `time_ns` [frame] is the first chirp of each frame of the capture.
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
    cells = [_draw_cells(heatmap.ravel(), inside) for _, batch in batches for heatmap in batch]
    heard = np.flatnonzero([len(drawn) for drawn in cells])
    drawn = np.array([cells[frame] for frame in heard], np.intp).reshape(-1, POINTS)
    resolution = _resolution(profile, imager)
    return Echoes(
        time_s[chosen][heard], range_m[drawn], cosine[drawn], resolution, clock_error_ns / 1e9
    )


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


def _draw_cells(magnitude: Floats, inside: Ints) -> Ints:
    """[point] cells drawn in proportion to their magnitude; none if the frame is only noise.

    By power, the trunk's glints would drown the limbs, whose swing is what times the radar.
    """
    noise, peak = np.median(magnitude[inside[::23]]), magnitude.max()
    if not peak > _HEARD * noise:
        return np.empty(0, np.intp)
    floor = max(_NOISE * noise, _SIDELOBES * peak)
    cells = np.flatnonzero(magnitude > floor)
    total = np.cumsum(magnitude[cells] - floor)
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
