"""Bundle adjustment of cameras and a rigid, moving board.

Levenberg-Marquardt with analytic derivatives and a Cauchy loss whose scale is each camera's own
noise. The board's poses form a band matrix and are eliminated first, so that the cost is linear in
the length of the recording.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded

from rfcalib.cameras.solver.lens import TERMS, image_points
from rfcalib.cameras.solver.trajectory import (
    Timeline,
    blend,
    cross_matrices,
    rotation_matrices,
    rotation_vectors,
)
from rfcore.arrays import Bools, Floats, Ints

# A camera's parameters: a turn and a shift, the lens, how long its shutter takes to roll down the
# picture, and what must be added to its frame times.
POSE, LENS, READOUT, OFFSET = slice(0, 6), slice(6, 6 + TERMS), 6 + TERMS, 7 + TERMS
WIDTH = OFFSET + 1
_CAUCHY_SIGMAS = 3.0
_MEDIAN_SIGMAS = 1.1774  # the median length of a two-dimensional normal error
_LEAST_NOISE_PX = 0.02
_INSTANT_S = 1e-3
_JITTER_RANGE_S = 3e-4, 0.05


@dataclass(frozen=True, eq=False)
class Views:
    corners_m: Floats  # [corner, xyz] on the board
    camera: Ints  # [view]
    time_s: Floats  # [view]
    pixels: Floats  # [view, corner, xy], NaN where unseen
    timeline: Timeline
    height_px: Floats  # [camera]

    @cached_property
    def seen(self) -> Bools:
        """[view, corner]"""
        return np.isfinite(self.pixels[..., 0])

    @cached_property
    def rows(self) -> tuple[Floats, Floats]:
        """In pictures from the middle row: the board [view], and each corner from there."""
        row = self.pixels[..., 1] / self.height_px[self.camera, None] - 0.5
        mean = np.nanmean(row, axis=1)
        return mean, np.nan_to_num(row - mean[:, None])


@dataclass(frozen=True, eq=False)
class Estimate:
    rotation: Floats  # [camera, 3, 3] camera from world
    translation_m: Floats  # [camera, xyz]
    terms: Floats  # [camera, WIDTH]; the POSE part stays 0
    fisheye: Bools  # [camera]
    board_rotation: Floats  # [node, 3, 3] world from board
    board_position_m: Floats  # [node, xyz]
    # Webcams stamp each frame with an error of its own. Both are None where that is not modelled.
    delay_s: Floats | None = None  # [view]
    jitter_s: Floats | None = None  # [camera], the delays' deviation

    def stepped(self, cameras: Floats, nodes: Floats) -> Estimate:
        turn = rotation_matrices(cameras[:, :3])
        return replace(
            self,
            rotation=turn @ self.rotation,
            translation_m=(turn @ self.translation_m[..., None])[..., 0] + cameras[:, 3:6],
            terms=self.terms + cameras * (np.arange(WIDTH) >= POSE.stop),
            board_rotation=rotation_matrices(nodes[:, :3]) @ self.board_rotation,
            board_position_m=self.board_position_m + nodes[:, 3:],
        )


@dataclass(frozen=True, eq=False)
class Prior:
    mean: Floats  # [camera, WIDTH]
    sigma: Floats  # [camera, WIDTH]; 0 holds a parameter, infinity leaves it to the data

    @cached_property
    def weight(self) -> Floats:
        return 1 / np.where(self.sigma > 0, self.sigma, np.inf) ** 2


class Projection:
    """The corners as an estimate would have the cameras see them."""

    def __init__(self, views: Views, estimate: Estimate) -> None:
        self.views, self.estimate = views, estimate
        terms = estimate.terms[views.camera]
        self.camera_rotation = estimate.rotation[views.camera]
        time_s = views.time_s + terms[:, OFFSET] + terms[:, READOUT] * views.rows[0]
        if estimate.delay_s is not None:
            time_s += estimate.delay_s
        self.first, self.weight = views.timeline.weights(time_s)
        nodes = estimate.board_rotation, estimate.board_position_m
        rotation, position = blend(*nodes, self.first, self.weight)
        self.centre_m = self._turned(position) + estimate.translation_m[views.camera]
        self.arms_m = self.camera_rotation @ rotation @ views.corners_m.T  # [view, xyz, corner]
        self.points_m = self.arms_m + self.centre_m[..., None]
        self.twist = np.zeros((len(time_s), 6))  # per second, in the camera's frame
        if views.timeline.order > 1:
            later, moved = blend(*nodes, *views.timeline.weights(time_s + _INSTANT_S))
            spin = self._turned(rotation_vectors(later @ rotation.transpose(0, 2, 1)))
            self.twist = np.hstack([spin, self._turned(moved - position)]) / _INSTANT_S
            speed = cross_matrices(self.twist[:, :3]) @ self.arms_m + self.twist[:, 3:, None]
            self.points_m += speed * (terms[:, READOUT, None] * views.rows[1])[:, None]
        self.lens = terms[:, LENS], estimate.fisheye[views.camera]
        misfit = image_points(self.points_m, *self.lens) - views.pixels.transpose(0, 2, 1)
        self.misfit_px = np.where(views.seen[:, None], misfit, 0)  # [view, xy, corner]
        self.error2 = (self.misfit_px**2).sum(axis=1)

    def _turned(self, vectors: Floats) -> Floats:
        return (self.camera_rotation @ vectors[..., None])[..., 0]

    @property
    def error_px(self) -> Floats:
        """[view, corner], NaN where unseen."""
        return np.where(self.views.seen, np.sqrt(self.error2), np.nan)

    @cached_property
    def noise_px(self) -> Floats:
        """Each camera's deviation per axis [camera], from its median error."""
        noise = np.ones(len(self.estimate.terms))
        for camera in np.unique(self.views.camera):
            own = self.views.camera == camera
            noise[camera] = np.sqrt(np.median(self.error2[own][self.views.seen[own]]))
        return np.maximum(noise / _MEDIAN_SIGMAS, _LEAST_NOISE_PX)

    def cost(self, scales: Projection, prior: Prior) -> float:
        """By the noise and jitter of `scales`, so that two estimates can be compared."""
        scale2 = (_CAUCHY_SIGMAS * scales.noise_px[self.views.camera, None]) ** 2
        unlikely = (prior.weight * (self.estimate.terms - prior.mean) ** 2).sum()
        delay_s, jitter_s = self.estimate.delay_s, scales.estimate.jitter_s
        if delay_s is not None and jitter_s is not None:
            unlikely += ((delay_s / jitter_s[self.views.camera]) ** 2).sum()
        return float(_CAUCHY_SIGMAS**2 * np.log1p(self.error2 / scale2).sum() + unlikely)

    def view_systems(self) -> Floats:
        """Each view's normal equations [view, n, n] in its camera, its nodes and its misfit."""
        count, _, corners = self.points_m.shape
        # By a turn about the board's centre, a shift, the lens, the readout; then the misfit.
        local = np.empty((count, READOUT + 2, 2, corners))
        image_points(self.points_m, *self.lens, local[:, 3:READOUT])
        for axis, (i, j) in enumerate([(1, 2), (2, 0), (0, 1)]):
            local[:, axis] = (
                self.arms_m[:, i, None] * local[:, 3 + j]
                - self.arms_m[:, j, None] * local[:, 3 + i]
            )
        flow = np.einsum("vp,vpac->vac", self.twist, local[:, POSE])
        local[:, READOUT] = flow * self.views.rows[1][:, None]
        local[:, -1] = self.misfit_px
        noise2 = self.noise_px[self.views.camera, None] ** 2
        local *= (self.views.seen / np.sqrt(noise2 + self.error2 / _CAUCHY_SIGMAS**2))[
            :, None, None
        ]
        rows = local.reshape(count, READOUT + 2, -1)

        chain = np.zeros((count, READOUT + 2, WIDTH + 6 * self.weight.shape[1] + 1))
        chain[:, :OFFSET, :OFFSET] = np.eye(OFFSET)
        chain[:, 3:6, :3] = -cross_matrices(self.centre_m)
        chain[:, POSE, READOUT] = self.twist * self.views.rows[0][:, None]
        chain[:, POSE, OFFSET] = self.twist
        for node, weight in enumerate(self.weight.T):
            at, block = WIDTH + 6 * node, self.camera_rotation * weight[:, None, None]
            chain[:, :3, at : at + 3] = chain[:, 3:6, at + 3 : at + 6] = block
        chain[:, -1, -1] = 1
        return chain.transpose(0, 2, 1) @ (rows @ rows.transpose(0, 2, 1)) @ chain


def _sum_at(shape: tuple[int, int], row: Ints, column: Ints | int, values: Floats) -> Floats:
    index = np.broadcast_to(row * shape[1] + column, values.shape)
    sums = np.bincount(index.ravel(), values.ravel(), shape[0] * shape[1])
    return np.asarray(sums, float).reshape(shape)


class NormalEquations:
    def __init__(self, projection: Projection, prior: Prior) -> None:
        self.projection, self.prior = projection, prior
        views, estimate = projection.views, projection.estimate
        systems = projection.view_systems()
        if estimate.delay_s is not None and estimate.jitter_s is not None:
            # A view's delay acts as its camera's offset does, and is eliminated on the spot.
            stiffness = estimate.jitter_s[views.camera] ** -2
            link = systems[:, OFFSET].copy()
            link[:, -1] += stiffness * estimate.delay_s
            self.delay_response = link / (link[:, OFFSET] + stiffness)[:, None]
            systems -= link[:, :, None] * self.delay_response[:, None]
        span = 6 * views.timeline.order
        self.nodes = len(estimate.board_rotation)
        self.sizes = size, length = prior.sigma.size, 6 * self.nodes + span
        self.own = own = views.camera[:, None] * WIDTH + np.arange(WIDTH)
        self.shared = shared = projection.first[:, None] * 6 + np.arange(span)
        self.gradients = systems[:, :-1, -1]
        self.free = np.flatnonzero(prior.sigma.ravel() > 0)

        cameras = _sum_at((size, size), own[..., None], own[:, None], systems[:, :WIDTH, :WIDTH])
        self.cameras = (cameras + np.diag(prior.weight.ravel()))[np.ix_(self.free, self.free)]
        self.coupling = _sum_at(
            (length, size), shared[..., None], own[:, None], systems[:, WIDTH:-1, :WIDTH]
        )[:, self.free]
        i, j = np.tril_indices(span)
        self.band = _sum_at((span, length), i - j, shared[:, j], systems[:, WIDTH + i, WIDTH + j])
        camera_gradient, node_gradient = self._gradients(np.zeros_like(views.camera))
        pull = (prior.weight * (estimate.terms - prior.mean)).ravel()[self.free]
        self.camera_gradient, self.node_gradient = camera_gradient[0] + pull, node_gradient[0]

    def _gradients(self, group: Ints) -> tuple[Floats, Floats]:
        """By the free camera parameters and by the nodes, for each group of views."""
        groups, (size, length) = int(group.max()) + 1, self.sizes
        cameras = _sum_at((groups, size), group[:, None], self.own, self.gradients[:, :WIDTH])
        nodes = _sum_at((groups, length), group[:, None], self.shared, self.gradients[:, WIDTH:])
        return cameras[:, self.free], nodes

    def _reduced(self, damping: float) -> tuple[Floats, Floats, Floats]:
        """The cameras' matrix with the nodes eliminated; the nodes' response; their own step."""
        band = self.band.copy()
        band[0] = band[0] * (1 + damping) + 1e-3
        factor = cholesky_banded(band, lower=True, check_finite=False)
        both = np.column_stack([self.coupling, self.node_gradient])
        solved = cho_solve_banded((factor, True), both, check_finite=False)
        matrix = self.cameras + np.diag(self.cameras.diagonal() * damping + 1e-9)
        return matrix - self.coupling.T @ solved[:, :-1], solved[:, :-1], solved[:, -1]

    def step(self, damping: float) -> Estimate:
        matrix, response, alone = self._reduced(damping)
        free = np.linalg.solve(matrix, self.coupling.T @ alone - self.camera_gradient)
        cameras = np.zeros(self.prior.sigma.size)
        cameras[self.free] = free
        nodes = -(alone + response @ free)
        estimate = self.projection.estimate.stepped(
            cameras.reshape(-1, WIDTH), nodes.reshape(-1, 6)[: self.nodes]
        )
        if estimate.delay_s is None:
            return estimate
        others = np.column_stack([cameras[self.own], nodes[self.shared], np.ones(len(self.own))])
        delay_s = estimate.delay_s - (self.delay_response * others).sum(axis=1)
        camera = self.projection.views.camera
        determined = np.bincount(camera, self.delay_response[:, OFFSET]) + 1e-9
        jitter_s = np.sqrt(np.bincount(camera, delay_s**2) / determined)
        return replace(estimate, delay_s=delay_s, jitter_s=np.clip(jitter_s, *_JITTER_RANGE_S))

    def covariances(self) -> Floats:
        """Two estimates [2, parameter, parameter] of the cameras' covariance.

        The first holds for independent noise. The second comes from how much stretches of the
        recording disagree, so it also counts errors that a view's corners share, such as blur.
        """
        matrix, response, _ = self._reduced(1e-12)
        inverse = np.linalg.inv(matrix)
        cameras, nodes = self._gradients(self.projection.first * 30 // self.nodes)
        shifts = (cameras - nodes @ response) @ inverse
        full = np.zeros((2, self.sizes[0], self.sizes[0]))
        full[:, self.free[:, None], self.free] = inverse, shifts.T @ shifts
        return full


def adjust(
    views: Views, start: Estimate, prior: Prior, *, tolerance: float = 3e-5, steps: int = 60
) -> Projection:
    """Improve `start` until the cost falls by less than the share `tolerance` in a step."""
    current, damping = Projection(views, start), 1e-4
    for _ in range(steps):
        equations = NormalEquations(current, prior)
        cost = current.cost(current, prior)
        for _ in range(8):
            trial = Projection(views, equations.step(damping))
            gain = cost - trial.cost(current, prior)
            if gain > 0:
                break
            damping = max(damping * 10, 1e-6)
        else:
            break
        current, damping = trial, max(damping / 30, 1e-11)
        if gain < tolerance * cost and damping < 1e-6:
            break
    return current
