"""Free-running cameras: bringing their rays to common times, and finding hidden delays.

Times here are counted in frames of the output.
"""

from dataclasses import replace

import numpy as np

from rfcalib.poses.triangulate.intersection import Intersection
from rfcalib.poses.triangulate.rays import SYMMETRIC, Rays
from rfcore.arrays import Floats, Ints

_SAMPLED_FRAMES = 300
_TIME_BLOCKS = 20
_SIGNIFICANT_SIGMAS = 4.5


def to_nearest_frames(rays: Rays, exposure: Floats) -> tuple[Rays, Floats]:
    """File each view under the frame nearest to its `exposure` [camera, frame]; give its lag."""
    nearest = np.rint(exposure)
    usable = rays.seen.any(axis=2) & (nearest >= 0) & (nearest < exposure.shape[1])
    camera, frame = np.nonzero(usable)
    target = nearest[usable].astype(int)
    x, y, precision = np.zeros((3, *rays.x.shape), np.float32)
    for moved, array in ((x, rays.x), (y, rays.y), (precision, rays.precision)):
        moved[camera, target] = array[camera, frame]
    lag = np.zeros(exposure.shape)
    lag[camera, target] = exposure[usable] - target
    return Rays(rays.viewpoints, x, y, precision), lag


def without_lag(rays: Rays, lag: Floats, position_m: Floats) -> Rays:
    """Move each ray by what the 3D track [frame, keypoint, xyz] moved in its `lag` [camera, frame].

    This interpolates a 2D track with the help of all cameras, so it also serves a view that was
    only looked at now and then.
    """
    velocity, acceleration = _derivatives(position_m)
    x, y = rays.x.copy(), rays.y.copy()
    for view, camera in enumerate(rays.viewpoints.cameras):
        frames = np.flatnonzero(lag[view])
        late = lag[view, frames, None, None]
        travel_m = (velocity[frames] + acceleration[frames] * (late / 2)) * late
        now, then = map(
            camera.camera_from_world.apply, (position_m[frames], position_m[frames] + travel_m)
        )
        shift = np.nan_to_num(then[..., :2] / then[..., 2:] - now[..., :2] / now[..., 2:])
        x[view, frames] -= shift[..., 0]
        y[view, frames] -= shift[..., 1]
    return replace(rays, x=x, y=y)


def _shifted(track: Floats, frames: int) -> Floats:
    """The track `frames` later; NaN past its ends."""
    later = np.roll(track, -frames, axis=0)
    later[slice(-frames, None) if frames > 0 else slice(-frames)] = np.nan
    return later


def _derivatives(position_m: Floats) -> tuple[Floats, Floats]:
    """Velocity and acceleration per frame, from as many neighbours as exist; else zero."""
    ahead, behind = _shifted(position_m, 1) - position_m, position_m - _shifted(position_m, -1)
    central = (ahead + behind) / 2
    velocity = (4 * central - (_shifted(position_m, 2) - _shifted(position_m, -2)) / 4) / 3
    for cruder in (central, ahead, behind, 0.0):
        velocity = np.where(np.isnan(velocity), cruder, velocity)
    return velocity, np.nan_to_num(ahead - behind)


def remaining_delays(rays: Rays, fit: Intersection) -> tuple[Floats, bool]:
    """How much later each camera's rays were taken than `fit` assumes [camera], up to a constant.

    A late camera sees every keypoint ahead of the others along its velocity. The flag says
    whether chance is an unlikely cause.
    """
    cameras, count = rays.x.shape[:2]
    frames = np.arange(0, count, max(1, count // _SAMPLED_FRAMES))
    position_m = fit.position_m[frames]
    velocity, reach = _steady_velocity(fit, frames)
    if len(frames) < _TIME_BLOCKS or np.isnan(velocity).all():
        return np.zeros(cameras), False
    viewpoints, seen = rays.viewpoints, rays[frames]
    x, y, nearness = viewpoints.project(np.moveaxis(position_m, -1, 0))
    later = viewpoints.project(np.moveaxis(position_m + velocity, -1, 0))
    weight = fit.weight[:, frames] * seen.precision / fit.noise_px**2 * np.isfinite(later[0])
    x, y, nearness = (np.where(weight > 0, array, 0) for array in (x, y, nearness))
    flow = np.where(weight > 0, [later[0] - x, later[1] - y], 0)
    # A constant miss is a fault of the calibration, so only changes of velocity count.
    total = weight.sum(axis=(1, 2), keepdims=True) + 1e-30
    flow -= (weight * flow).sum(axis=(2, 3), keepdims=True) / total
    weighted_flow = weight * flow

    blocks = np.linspace(0, len(frames), _TIME_BLOCKS, endpoint=False).astype(int)
    evidence = (weighted_flow[0] * (seen.x - x) + weighted_flow[1] * (seen.y - y)).sum(axis=2)
    evidence = np.add.reduceat(evidence, blocks, axis=1)
    information = np.add.reduceat((weighted_flow * flow).sum(axis=(0, 3)), blocks, axis=1) + 1e-9
    alone = evidence.sum(axis=1) / information.sum(axis=1)
    # Misses persist from frame to frame, so their spread is judged between blocks of time.
    spread = np.linalg.norm(evidence - information * alone[:, None], axis=1)
    significant = np.abs(evidence.sum(axis=1)) > _SIGNIFICANT_SIGMAS * np.maximum(
        spread, np.sqrt(information.sum(axis=1))
    )

    # The positions absorb part of any delay: eliminate them (the Schur complement).
    # The fit's own covariance is widened for safety, and would absorb more than all of it.
    with np.errstate(all="ignore"):
        inverse = viewpoints.meet(x, y, weight * nearness**2)[1]
    covariance = np.nan_to_num(np.moveaxis(inverse, 0, -1)[..., SYMMETRIC], posinf=0, neginf=0)
    local = (
        np.stack(
            [weighted_flow[0], weighted_flow[1], -weighted_flow[0] * x - weighted_flow[1] * y],
            axis=-1,
        )
        * nearness[..., None]
    )
    world = local.reshape(cameras, -1, 3) @ viewpoints.rotation
    absorbed = (covariance.reshape(-1, 3, 3) @ world.transpose(1, 2, 0)).transpose(2, 0, 1)
    normal = np.diag(1.05 * information.sum(axis=1))
    normal -= world.reshape(cameras, -1) @ absorbed.reshape(cameras, -1).T
    delay = np.linalg.lstsq(normal, evidence.sum(axis=1), rcond=None)[0]
    return delay.clip(-2 * reach, 2 * reach), bool(significant.any())


def _steady_velocity(fit: Intersection, frames: Ints) -> tuple[Floats, int]:
    """Velocities at `frames` over the shortest reach that stands clear of the noise, and that."""
    variance = np.einsum("...ii", fit.covariance_m2[frames])
    velocity, energy, found = np.empty(0), 0.0, 1
    for reach in (1, 2, 4, 8):
        ends = np.stack([frames - reach, frames + reach])
        first, last = fit.position_m.take(ends, axis=0, mode="clip")
        travel_m = last - first
        travel_m[(ends[0] < 0) | (ends[1] >= len(fit.position_m))] = np.nan
        shorter, energy = energy, float(np.nansum(np.square(travel_m)))
        if shorter > 4 * np.nansum(variance) and energy < 2 * shorter:
            break  # the motion turns round within this reach, as a wave does
        velocity, found = travel_m / (2 * reach), reach
        if energy > 40 * np.nansum(variance):
            break
    return velocity, found
