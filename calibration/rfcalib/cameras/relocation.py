"""Telling which cameras moved since a calibration, and putting them back into its world."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from rfcalib.cameras.camera import Camera
from rfcalib.cameras.solver.trajectory import cross_matrices, rotation_matrices
from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.rigid import Rigid

if TYPE_CHECKING:
    from rfcalib.cameras.solver.solve import Solution

_SUSPECT_RAD = 0.01  # a camera that sees the board this far from where it should has moved
_MOVED_RAD = 0.001  # after all unmoved cameras have placed the board together
_MIN_POINTS = 200
_MAX_MISFIT_RAD = 0.02
_MAX_SIGMA_M = 0.03
_BLOCKS = 10


def displacement(before: Camera, after: Camera) -> tuple[float, float]:
    """How far a camera moved, in metres, and turned, in radians."""
    turn = cv2.Rodrigues(after.camera_from_world.rotation @ before.camera_from_world.rotation.T)[0]
    return float(np.linalg.norm(after.centre_m - before.centre_m)), float(np.linalg.norm(turn))


def in_previous_world(
    solution: Solution, previous: Mapping[int, Camera]
) -> tuple[Solution, list[int]]:
    """The solution with its unmoved cameras held where they were, and their indices."""
    cameras = solution.cameras
    agreeing = {}
    for index, old in previous.items():
        old_from_new = old.camera_from_world.inverse() @ cameras[index].camera_from_world
        shift = _shifts(solution.in_frame(old_from_new), previous)
        agreeing[tuple(i for i in previous if shift[i] < _SUSPECT_RAD)] = old_from_new
    ranked = sorted(agreeing, key=len, reverse=True)
    unmoved = list(ranked[0]) if ranked else []
    if any(len(rival) == len(unmoved) and not set(rival) & set(unmoved) for rival in ranked):
        unmoved = []
    while len(unmoved) >= 2:
        poses = {index: previous[index].camera_from_world for index in unmoved}
        held = solution.in_frame(agreeing[ranked[0]]).holding(poses)
        strain = {
            index: (held.projection.noise_px[index] - 1.5 * solution.projection.noise_px[index])
            / cameras[index].focal_px
            for index in unmoved
        }
        if max(strain.values()) < _MOVED_RAD:
            return held, unmoved
        unmoved.remove(max(unmoved, key=strain.__getitem__))
    raise InputError(
        "It cannot be told which cameras moved: no clear group of two or more still stands as "
        "it did. Show the board to more unmoved cameras, or calibrate the whole rig again."
    )


def _shifts(solution: Solution, previous: Mapping[int, Camera]) -> dict[int, float]:
    """By what angle each previous camera would misplace the corners that its successor saw."""
    views, cameras, shifts = solution.projection.views, solution.cameras, {}
    for index, old in previous.items():
        now = solution.projection.points_m[views.camera == index].transpose(0, 2, 1)
        then = (old.camera_from_world @ cameras[index].camera_from_world.inverse()).apply(now)
        distance = np.linalg.norm(then - now, axis=-1) / np.linalg.norm(now, axis=-1)
        shifts[index] = float(np.median(distance))
    return shifts


@dataclass(frozen=True, eq=False)
class Relocation:
    camera: Camera
    median_px: float  # of the detections, from the points as the relocated camera sees them
    moved_m: float
    turned_rad: float
    sigma_m: float  # of its position, from how much stretches of the recording disagree


def relocate_camera(camera: Camera, points_m: Floats, pixels: Floats) -> Relocation:
    """Find a moved camera from world points [..., xyz] and where it saw them [..., xy].

    The points, in time order, are usually keypoints that the other cameras triangulated. NaN and
    outliers, such as swapped sides, do no harm. The lens is taken to be unchanged.

    Args:
        camera: The camera as it was calibrated.
        points_m: The points, in the world frame.
        pixels: Where the moved camera saw them.

    Returns:
        The result, whose `camera` stands in the new place.

    Examples:
        >>> points_m = poses.position_m[:, 0]
        >>> rfcalib.relocate_camera(cameras[0], points_m, cameras[0].project(points_m)).camera
    """
    points_m, rays = points_m.reshape(-1, 3).astype(float), camera.normalize(pixels).reshape(-1, 2)
    known = np.isfinite(points_m).all(axis=1) & np.isfinite(rays).all(axis=1)
    points_m, rays = points_m[known], rays[known].astype(float)
    advice = "Record a person walking through its whole view, or a short board take."
    if len(rays) < _MIN_POINTS:
        raise InputError(
            f"{camera.name} shares {len(rays)} points with the other cameras; {_MIN_POINTS} are "
            f"needed to place it. {advice}"
        )
    some = slice(None, None, 1 + len(rays) // 1000)
    found, turn, shift, _ = cv2.solvePnPRansac(
        points_m[some].copy(), rays[some].copy(), np.eye(3), None,
        iterationsCount=300, reprojectionError=_MAX_MISFIT_RAD, flags=cv2.SOLVEPNP_AP3P,
    )  # fmt: skip
    misfit_rad = sigma_m = np.inf
    if found:
        pose = Rigid(rotation_matrices(turn.ravel().astype(float)), shift.ravel().astype(float))
        pose, misfit_rad, sigma_m = _refined(pose, points_m, rays)
    if not misfit_rad < _MAX_MISFIT_RAD:
        raise InputError(
            f"No position of {camera.name} explains what it saw: its lens, its clock or its name "
            "may have changed. Calibrate it with a board take."
        )
    if not sigma_m < _MAX_SIGMA_M:
        raise InputError(
            f"These points place {camera.name} only to {sigma_m:.2f} m; {_MAX_SIGMA_M} m is "
            f"needed. {advice}"
        )
    moved = replace(camera, camera_from_world=pose)
    return Relocation(moved, misfit_rad * camera.focal_px, *displacement(camera, moved), sigma_m)


def _refined(pose: Rigid, points_m: Floats, rays: Floats) -> tuple[Rigid, float, float]:
    """Reweighted Gauss-Newton: the pose, the median misfit and the position's deviation."""
    for _ in range(20):
        local = pose.apply(points_m)
        nearness = 1 / np.maximum(local[:, 2:], 1e-3)
        misfit = local[:, :2] * nearness - rays
        error = np.linalg.norm(misfit, axis=1)
        median = max(float(np.median(error)), 1e-9)
        by_shift = nearness[..., None] * (
            np.eye(2, 3) - (local[:, :2] * nearness)[..., None] * [0, 0, 1]
        )
        rows = np.concatenate([-by_shift @ cross_matrices(local), by_shift], axis=2)
        weighted = rows / (1 + (error / (3 * median)) ** 2)[:, None, None] ** 2
        inverse = np.linalg.pinv(weighted.reshape(-1, 6).T @ rows.reshape(-1, 6), 1e-18)
        pulls = np.einsum("pak,pa->pk", weighted, misfit) @ inverse
        step = -pulls.sum(axis=0)
        pose = Rigid(rotation_matrices(step[:3]), step[3:]) @ pose
    blocks = np.array([block.sum(axis=0) for block in np.array_split(pulls[:, 3:], _BLOCKS)])
    independent = np.trace(inverse[3:, 3:]) * median**2
    return pose, median, float(np.sqrt(max((blocks**2).sum(), independent)))
