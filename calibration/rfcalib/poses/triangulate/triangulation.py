"""From matched 2D keypoints to 3D ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfcalib.cameras.camera import Camera
from rfcalib.poses.triangulate.intersection import intersect, radius_95
from rfcalib.poses.triangulate.rays import Rays, Viewpoints
from rfcalib.poses.triangulate.sides import settle_sides
from rfcalib.poses.triangulate.timing import remaining_delays, to_nearest_frames, without_lag
from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError
from rfcore.workers import without_library_threads

_MAX_ROUNDS = 8
_SETTLED_FRAMES = 0.01


@dataclass(frozen=True, eq=False)
class Triangulation:
    position_m: Floats  # [frame, keypoint, xyz]; NaN without two agreeing views
    covariance_m2: Floats  # [frame, keypoint, xyz, xyz]
    views: Ints  # [frame, keypoint]: cameras that agreed
    delay_frames: Floats  # [camera]: how much later than stated each one exposed; median 0
    noise_px: Floats  # [keypoint]: per axis, at weight 1
    rays: Rays  # the views at the frames' own times, with left and right put right
    agreeing: Bools | None = None  # [camera, frame, keypoint], if not all that were seen

    @property
    def error_m(self) -> Floats:
        """The radius that holds 95 % of errors [frame, keypoint], if the views err separately."""
        return radius_95(self.covariance_m2)


def triangulate(
    cameras: Sequence[Camera],
    pixels: Floats,
    weight: Floats | None = None,
    *,
    lag_frames: Floats | None = None,
    find_delays: bool = True,
) -> Triangulation:
    """Triangulate `pixels` [camera, frame, keypoint, xy], NaN where unseen.

    Outliers are rejected at a scale measured from the data, and with the 14 keypoints left/right
    swaps are undone. `weight` [camera, frame, keypoint] is each detection's inverse variance, on
    any common scale. Frames are evenly spaced in time, and `lag_frames` [camera, frame] says how
    much later than its frame each view was exposed. Unless `find_delays` is off, a further
    constant delay per camera is found from the motion, where the motion shows one.

    Args:
        cameras: The calibrated cameras.
        pixels: One person's keypoints in each camera.
        weight: By default all detections count alike.
        lag_frames: By default 0.
        find_delays: Whether to look for each camera's constant delay.

    Returns:
        The result, with `position_m`, `error_m`, `views` and `delay_frames`.

    Examples:
        >>> pixels = np.stack([camera.project(poses.position_m[:, 0]) for camera in cameras])
        >>> rfcalib.triangulate(cameras, pixels).position_m
    """
    pixels = np.asarray(pixels)
    _check(cameras, pixels, weight)
    lag = np.broadcast_to(0.0 if lag_frames is None else lag_frames, pixels.shape[:2])
    # The matrix products are small: waking BLAS's threads for each costs more than it gains.
    with without_library_threads():
        rays = Rays.from_pixels(Viewpoints(cameras), pixels, weight)
        return _solve(rays, np.nan_to_num(lag), find_delays)


def _solve(filed: Rays, stated_lag: Floats, find_delays: bool) -> Triangulation:
    """Triangulate, move the views to their frames' times along the result, and repeat."""
    rays, fit = filed, settle_sides(intersect(filed))
    delay, exposure = np.zeros(len(stated_lag)), np.arange(stated_lag.shape[1]) + stated_lag
    lagging, delayed = bool(stated_lag.any()), False
    for done in range(_MAX_ROUNDS):
        rays = rays.exchange_sides(fit.swapped)
        step: Floats = np.zeros_like(delay)
        if find_delays and (done or not lagging):
            step, significant = remaining_delays(rays, fit)
            delayed |= significant
            step = delayed * (step - np.median(delay + step))
        if np.abs(step).max() < _SETTLED_FRAMES and (done >= 2 or not (lagging or delayed)):
            break
        delay += step
        rays, lag = to_nearest_frames(filed, exposure + delay[:, None])
        # A view must be moved by the motion of the side that it really shows.
        moved = without_lag(rays, lag, fit.position_m)
        sides = settle_sides(intersect(moved, start_m=fit.position_m))
        rays = without_lag(rays.exchange_sides(sides.swapped), lag, sides.position_m)
        fit = intersect(rays, noise_px=sides.noise_px, start_m=sides.position_m)
    found = fit.position_m, fit.covariance_m2, fit.views
    return Triangulation(*found, delay, fit.noise_px, rays, fit.weight > 0)


def _check(cameras: Sequence[Camera], pixels: Floats, weight: Floats | None) -> None:
    if len(cameras) < 2:
        raise InputError(f"Triangulation needs at least two cameras, not {len(cameras)}.")
    if pixels.ndim != 4 or (len(pixels), pixels.shape[3]) != (len(cameras), 2):
        raise InputError(
            f"The pixels have shape {pixels.shape}. For these cameras they need "
            f"({len(cameras)}, frames, keypoints, 2), with NaN where a keypoint was not seen."
        )
    if weight is not None and np.shape(weight) != pixels.shape[:3]:
        raise InputError(f"The weights have shape {np.shape(weight)}, not {pixels.shape[:3]}.")
