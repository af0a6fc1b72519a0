"""How good each camera's calibration is, and when it is too bad to use."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rfcalib.cameras.boards.sightings import coverage
from rfcalib.cameras.calibration import CameraQuality
from rfcalib.cameras.solver.bundle import LENS, OFFSET, POSE, READOUT, WIDTH, NormalEquations
from rfcalib.cameras.solver.solve import Solution
from rfcalib.cameras.solver.trajectory import cross_matrices
from rfcore.arrays import Floats

MAX_FOCAL_SIGMA = 0.05  # of the focal length
_OUTLIER_SIGMAS = 8


def assess(solution: Solution) -> list[CameraQuality]:
    projection = solution.projection
    views, terms = projection.views, projection.estimate.terms
    covariances = NormalEquations(projection, solution.prior).covariances()
    sigma = np.sqrt(covariances.diagonal(axis1=1, axis2=2).max(axis=0)).reshape(-1, WIDTH)
    position_sigma_m = _position_sigmas(solution, covariances)
    normals = np.cross(projection.arms_m[..., 0], projection.arms_m[..., 1])
    normals *= np.sign((normals * projection.centre_m).sum(axis=1, keepdims=True))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    error_px, report = projection.error_px, []
    for index, lens in enumerate(solution.lenses):
        own = views.camera == index
        errors = error_px[own][views.seen[own]]
        inlier = errors < _OUTLIER_SIGMAS * projection.noise_px[index]
        mean = normals[own].mean(axis=0)
        leaning = np.arccos(np.clip(normals[own] @ mean / np.linalg.norm(mean), -1, 1))
        report.append(
            CameraQuality(
                name=lens.camera.name,
                views=int(own.sum()),
                rms_px=float(np.sqrt(np.mean(errors[inlier] ** 2))),
                outlier_share=float(1 - inlier.mean()),
                coverage=coverage(views.pixels[own], lens.camera.size),
                tilt_deg=float(np.degrees(np.quantile(leaning, 0.9))),
                focal_sigma_px=float(sigma[index, LENS.start]),
                position_sigma_m=float(position_sigma_m[index]),
                time_offset_s=float(terms[index, OFFSET] - np.median(terms[:, OFFSET])),
                readout_s=float(terms[index, READOUT]),
            )
        )
    return report


def _position_sigmas(solution: Solution, covariances: Floats) -> Floats:
    """[camera]. Unless several cameras are held, what would move the whole rig is taken out."""
    rotation = solution.projection.estimate.rotation
    count = len(rotation)
    by_parameter = np.zeros((count, 3, count, WIDTH))
    by_parameter[np.arange(count), :, np.arange(count), 3:6] = -rotation.transpose(0, 2, 1)
    centres = by_parameter.reshape(3 * count, -1)
    if (solution.prior.sigma[:, POSE.start] == 0).sum() == 1:
        turning = cross_matrices(np.array([camera.centre_m for camera in solution.cameras]))
        whole = np.hstack([turning.reshape(-1, 3), np.tile(np.eye(3), (count, 1))])
        centres = centres - whole @ np.linalg.pinv(whole, 1e-9) @ centres
    variance = ((centres @ covariances) * centres).sum(axis=2).reshape(2, count, 3).sum(axis=2)
    return np.sqrt(np.maximum(variance.max(axis=0), 0))


def disagreements(solution: Solution) -> Iterator[str]:
    """Cameras that fit the others far worse than they fit alone, for some or all of the time."""
    projection = solution.projection
    error_px = np.nanmedian(projection.error_px, axis=1)
    for index, lens in enumerate(solution.lenses):
        own = error_px[projection.views.camera == index]
        stretches = np.array_split(own, np.clip(len(own) // 7, 1, 12))
        worst_px = max(float(np.median(stretch)) for stretch in stretches)
        limit_px = max(0.002 * np.hypot(*lens.camera.size), 0 if lens.held else 8 * lens.noise_px)
        if worst_px > limit_px:
            when = "throughout" if np.quantile(own, 0.15) > limit_px else "for part of the time"
            yield (
                f"{lens.camera.name} is {worst_px:.1f} px from where the others put the board "
                f"{when}; up to {limit_px:.1f} px is accepted"
            )


def loose_lenses(solution: Solution, report: list[CameraQuality]) -> Iterator[str]:
    for camera, quality in zip(solution.cameras, report, strict=True):
        if not (share := quality.focal_sigma_px / camera.focal_px) < MAX_FOCAL_SIGMA or share < 0:
            yield (
                f"{camera.name}'s focal length is known only to {abs(share):.0%} "
                f"({MAX_FOCAL_SIGMA:.0%} is needed): the board covered {quality.coverage:.0%} of "
                f"its picture and leant by {quality.tilt_deg:.0f} degrees"
            )
