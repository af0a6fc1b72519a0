"""Each camera's lens, from its own views alone."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.boards.sightings import Sightings
from rfcalib.cameras.camera import Camera
from rfcalib.cameras.solver.bundle import LENS, WIDTH, Estimate, Prior, Projection, Views, adjust
from rfcalib.cameras.solver.lens import lens_camera, lens_prior, lens_terms
from rfcalib.cameras.solver.start import BoardPoses
from rfcalib.cameras.solver.trajectory import Timeline

_DISTINCT = 0.01  # of the picture's diagonal
_FISHEYE_DIAGONAL_RAD = np.radians(120)  # a pinhole's polynomial fails towards such corners


@dataclass(frozen=True, eq=False)
class LensFit:
    camera: Camera
    standin: Camera  # the same, unless the solver's terms cannot express it
    projection: Projection  # of this camera alone, with a free board pose per view
    prior: Prior

    @property
    def held(self) -> bool:
        return not self.prior.sigma.any()

    @property
    def noise_px(self) -> float:
        return float(self.projection.noise_px[0])


def distinct_views(seen: Sightings, most: int) -> Sightings:
    """Up to `most` views, each as unlike the others as can be; a board at rest gives one."""
    if not len(seen):
        return seen
    visible = np.isfinite(seen.pixels[..., 0])
    chosen = [int(visible.sum(axis=1).argmax())]
    centres = np.nanmean(seen.pixels, axis=1)
    distance = np.full(len(seen), np.inf)
    while len(chosen) < most:
        apart = np.fmax.reduce(np.abs(seen.pixels - seen.pixels[chosen[-1]]), axis=(1, 2))
        apart = np.where(np.isnan(apart), np.abs(centres - centres[chosen[-1]]).max(axis=1), apart)
        distance = np.minimum(distance, apart)
        if distance.max() < _DISTINCT * np.hypot(*seen.size):
            break
        chosen.append(int(distance.argmax()))
    return seen.select(np.sort(chosen))


def fit_lens(seen: Sightings, board: Board, fisheye: bool | None, tolerance: float) -> LensFit:
    """With `fisheye` None, a fisheye is recognised by its wide angles or its better fit."""
    if fisheye is not None:
        return _fit(seen, board, fisheye, tolerance)
    pinhole = _fit(seen, board, False, tolerance)
    barrel = pinhole.camera.distortions[0] < -0.2  # a fisheye's k1 would be near -1/3
    very_wide = np.hypot(*seen.size) / pinhole.camera.focal_px > _FISHEYE_DIAGONAL_RAD
    if not barrel and not very_wide:
        return pinhole
    wide = _fit(seen, board, True, tolerance)
    return (
        wide
        if wide.noise_px / pinhole.noise_px < (1.1 if barrel and very_wide else 0.8)
        else pinhole
    )


def _fit(seen: Sightings, board: Board, fisheye: bool, tolerance: float) -> LensFit:
    mean, sigma = np.zeros((2, 1, WIDTH))
    focal_px = max(seen.size) * (0.45 if fisheye else 0.8)
    mean[0, LENS], sigma[0, LENS] = lens_prior(seen.size, focal_px, fisheye)
    prior = Prior(mean, sigma)
    camera = lens_camera(seen.name, seen.size, mean[0, LENS], fisheye)
    views, start = _alone(seen, camera, board)
    projection = adjust(views, replace(start, terms=mean), prior, tolerance=tolerance)
    camera = lens_camera(seen.name, seen.size, projection.estimate.terms[0, LENS], fisheye)
    return LensFit(camera, camera, projection, prior)


def _alone(seen: Sightings, camera: Camera, board: Board) -> tuple[Views, Estimate]:
    poses = BoardPoses.of([seen], [camera], board)
    timeline = Timeline.of_moments(np.arange(len(poses.camera)))
    height = np.array([seen.size[1]], float)
    views = Views(board.corners_m, poses.camera, poses.time_s, poses.pixels, timeline, height)
    terms, fisheye = np.zeros((1, WIDTH)), np.array([camera.fisheye])
    return views, Estimate(
        np.eye(3)[None], np.zeros((1, 3)), terms, fisheye, poses.rotation, poses.position_m
    )


def known_lens(seen: Sightings, camera: Camera, board: Board) -> LensFit:
    """How well a lens from elsewhere fits, which shows the noise of the camera's corners."""
    camera = camera.for_size(seen.size)
    terms, standin = lens_terms(camera)
    views, start = _alone(as_seen_by(standin, camera, seen), standin, board)
    start.terms[0, LENS] = terms
    prior = Prior(start.terms, np.zeros((1, WIDTH)))
    return LensFit(camera, standin, adjust(views, start, prior, tolerance=1e-2), prior)


def as_seen_by(standin: Camera, camera: Camera, seen: Sightings) -> Sightings:
    if standin is camera:
        return seen
    return replace(seen, pixels=standin.to_pixels(camera.normalize(seen.pixels)))
