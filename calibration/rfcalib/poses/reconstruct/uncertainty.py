"""The errors that a triangulation's covariance leaves out: calibration's and detector's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rfcalib.poses.people.subjects import Person
from rfcalib.poses.reconstruct.residuals import misses_m
from rfcalib.poses.triangulate.intersection import intersect
from rfcalib.poses.triangulate.medians import median_length
from rfcalib.poses.triangulate.triangulation import Triangulation
from rfcore.arrays import Floats
from rfcore.skeleton import NECK

# The two MANNEQUIN factors were set on the simulator's videos, and not on people.
_MANNEQUIN_SHARED_ERROR = 1.4  # the error that views share, over their lasting misses
_LAGS_S = (0.2, 1.0)  # a walker's misses last a step; those of someone at rest last, and are worse
_MANNEQUIN_CROWDING = (0.4, 1.2), (4.0, 1.0)  # metres between torsos, and the factor there
_USUAL_PERSISTENCE = 0.3  # assumed where a take is too short to tell
_MIN_RAYS = 200
# Per axis, set on Shelf's first 75 frames: of each view, and of where a joint is thought to lie.
_SHELF_VIEW_M, _SHELF_FLOOR_M = 0.028, 0.018


def without_aiming_errors(result: Triangulation) -> tuple[Triangulation, float]:
    """Triangulate again without each camera's constant miss; give the variance that it stands for.

    No calibration is perfect. Its error would pass for noise, and hide which keypoints are poor.
    """
    rays = result.rays
    x, y, nearness = rays.viewpoints.project(np.moveaxis(result.position_m, -1, 0))
    known = rays.seen & np.isfinite(x)
    aim = np.zeros((3, len(known), 1, 1), np.float32)  # x, y and depth
    for camera in (judged := np.flatnonzero(known.sum(axis=(1, 2)) >= _MIN_RAYS)):
        own = rays.x[camera] - x[camera], rays.y[camera] - y[camera], 1 / nearness[camera]
        aim[:, camera, 0, 0] = np.median(np.array(own)[:, known[camera]], axis=1)
    if len(judged) < 2:
        return result, 0.0
    rays = replace(rays, x=rays.x - aim[0], y=rays.y - aim[1])
    fit = intersect(rays, start_m=result.position_m)
    aimed = replace(
        result,
        position_m=fit.position_m,
        covariance_m2=fit.covariance_m2,
        views=fit.views,
        noise_px=fit.noise_px,
        rays=rays.exchange_sides(fit.swapped),
        agreeing=fit.weight > 0,
    )
    # The positions absorbed 3 of the cameras' 2 n aiming errors, each as large as those that show.
    variance_m2 = np.square(aim[:2] * aim[2]).sum() / (2 * len(judged) - 3)
    return aimed, float(1.5 * variance_m2 / len(judged))


def shared_variance_m2(result: Triangulation, period_s: float) -> Floats:
    """Per axis [keypoint], of the error that is alike in all views, so that none shows it.

    A detector whose misses last from frame to frame has such an error, of about their size.
    """
    miss_m = misses_m(result.rays, result.position_m)
    usual_m = np.nan_to_num([median_length(miss) for miss in np.moveaxis(miss_m, 2, 0)])
    lasting = np.mean([_persistence(miss_m, max(1, round(s / period_s))) for s in _LAGS_S])
    return _MANNEQUIN_SHARED_ERROR * lasting * usual_m**2


def unseen_covariance_m2(result: Triangulation, period_s: float, delay_s: float) -> Floats:
    """[frame, keypoint, xyz, xyz] of a detector's errors on real people that no miss shows.

    Two views show only one of their four errors, and take an unknown `delay_s` for depth.
    """
    agreeing = result.rays.seen if result.agreeing is None else result.agreeing
    normal = np.zeros((*result.views.shape, 3, 3), np.float32)
    for centre_m, own in zip(result.rays.viewpoints.centre_m, agreeing, strict=True):
        sight = np.nan_to_num(result.position_m[own] - centre_m).astype(np.float32)
        sight /= np.linalg.norm(sight, axis=1, keepdims=True) + 1e-9
        normal[own] += np.eye(3, dtype=np.float32) - sight[:, None] * sight[..., None]
    view_m2 = np.full(len(normal), _SHELF_VIEW_M**2)
    if (result.rays.seen.any(axis=(1, 2))).sum() == 2 and len(normal) > 1:
        step_m = np.linalg.norm(np.gradient(result.position_m[:, NECK], axis=0), axis=1)
        view_m2 += (np.nan_to_num(step_m).clip(max=2 * period_s) * delay_s / period_s) ** 2 / 2
    dilution = np.linalg.inv(normal + 1e-4 * np.eye(3, dtype=np.float32))
    return view_m2[:, None, None, None] * dilution + _SHELF_FLOOR_M**2 * np.eye(3)


def crowding(person: Person, everyone: Sequence[Person]) -> Floats:
    """The factor on the shared variance [tick of the person's stay], when others come close.

    A neighbour's limbs mislead the detector in all views alike.
    """
    nearest_m = np.full(len(person.ticks), np.inf)
    for other in everyone:
        if other is not person:
            _, own, theirs = np.intersect1d(person.ticks, other.ticks, return_indices=True)
            apart_m = np.linalg.norm(person.centre_m[own] - other.centre_m[theirs], axis=1)
            nearest_m[own] = np.minimum(nearest_m[own], apart_m)
    stay = np.arange(person.ticks[0], person.ticks[-1] + 1)
    return np.interp(stay, person.ticks, np.interp(nearest_m, *_MANNEQUIN_CROWDING))


def _persistence(miss_m: Floats, frames_apart: int) -> float:
    """The share of the misses' variance that is still there some frames later, from 0 to 1."""
    limit_m = 2 * median_length(miss_m)
    clipped_m = miss_m.clip(-limit_m, limit_m)
    now, later = clipped_m[:, :-frames_apart], clipped_m[:, frames_apart:]
    both = np.isfinite(now + later)
    if both.sum() < _MIN_RAYS:
        return _USUAL_PERSISTENCE
    now, later = now[both].astype(float), later[both].astype(float)
    return float(np.clip(2 * (now @ later) / (now @ now + later @ later + 1e-30), 0, 1))
