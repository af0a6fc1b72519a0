"""Robust triangulation of each frame by itself: outliers rejected, left/right swaps undone."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from rfcalib.poses.triangulate.medians import median
from rfcalib.poses.triangulate.rays import SYMMETRIC, Rays
from rfcore.arrays import Bools, Floats, Ints
from rfcore.skeleton import KEYPOINTS, LIMB_BONES, MIRROR
from rfcore.workers import in_threads

AGREE_SIGMAS = 6.0
AGREE_RAD = 0.06  # however noisy the data, a ray that misses by 24 cm at 4 m does not agree
HALF_WEIGHT_SIGMAS = 4.0
MIN_NOISE_PX = 0.02
SWAP_MARGIN = 0.4
_BLOCK_RAYS = 140_000  # with smaller arrays, threads mostly wait for Python's lock
_PILOT_RAYS = 8000
_PRIOR_RAYS = 200  # the weight of all keypoints' noise in each one's
_PRIOR_DEGREES = 8.0
_MAX_PAIRS = 40


@dataclass(frozen=True, eq=False)
class Intersection:
    position_m: Floats  # [frame, keypoint, xyz]; NaN without two agreeing views
    covariance_m2: Floats  # [frame, keypoint, xyz, xyz]
    views: Ints  # [frame, keypoint]
    weight: Floats  # [camera, frame, keypoint]: 1 for a ray that hits, 0 for an outlier
    swapped: Bools  # [camera, frame, keypoint]: where a view had left and right exchanged
    noise_px: Floats  # [keypoint]: per axis, at confidence 1


def intersect(
    rays: Rays, *, noise_px: Floats | None = None, start_m: Floats | None = None
) -> Intersection:
    """Triangulate every frame. The noise that sets all thresholds is measured, unless given.

    With `start_m` [frame, keypoint, xyz], views are first judged against those positions.
    """
    cameras, frames, keypoints = rays.x.shape
    step = max(1, _BLOCK_RAYS // (cameras * max(keypoints, 1)))
    if noise_px is None:
        with np.errstate(all="ignore"):
            noise_px = _measure_noise(rays[:: max(1, rays.x.size // _PILOT_RAYS)])
    position_m, covariance = np.empty((3, frames, keypoints)), np.empty((6, frames, keypoints))
    weight, swapped = np.empty_like(rays.x), np.empty(rays.x.shape, bool)

    def work(first: int) -> None:
        part = slice(first, first + step)
        with np.errstate(all="ignore"):
            fit = _Fit(rays[part], noise_px, None if start_m is None else start_m[part])
            fit.settle()
            position_m[:, part], covariance[:, part], weight[:, part] = fit.finish()
        swapped[:, part] = fit.swapped

    in_threads(work, range(0, frames, step))
    views = np.count_nonzero(weight, axis=0)
    # Among many wild rays, some two always meet by chance.
    unknown = (views < 2) | (3 * views < rays.seen.sum(axis=0)) | ~(covariance[0] > 0)
    position_m[:, unknown] = covariance[:, unknown] = np.nan
    weight[:, unknown] = views[unknown] = 0
    return Intersection(
        np.ascontiguousarray(np.moveaxis(position_m, 0, -1)),
        np.moveaxis(covariance, 0, -1)[..., SYMMETRIC],
        views,
        weight,
        swapped,
        noise_px,
    )


def radius_95(covariance_m2: Floats) -> Floats:
    """The radius that holds 95 % of a normal error [..., xyz, xyz]; within 1 % for any shape."""
    squares = np.einsum("...ij,...ij", covariance_m2, covariance_m2)
    return np.sqrt(np.einsum("...ii", covariance_m2) + 2.78 * np.sqrt(squares))


def _measure_noise(rays: Rays) -> Floats:
    """Each keypoint's noise [keypoint], from the median miss of fits that never chase it."""
    noise_px = np.full(rays.x.shape[2], MIN_NOISE_PX, np.float32)
    fit = _Fit(rays, noise_px, None)
    for _ in range(3):
        fit.reweigh(2)
        fit.unswap()
        views = fit.rays.seen.sum(axis=0)
        # A fit absorbs 3 of its 2 × views degrees of freedom; 1.386 is the median of chi²(2).
        variance = fit.misses_px2()[0] * (views / (views - 1.5) / 1.386)
        usable = fit.rays.seen & (views >= 2) & np.isfinite(variance)
        if not usable.any():
            break
        variance = np.where(usable, variance, np.nan).reshape(-1, len(noise_px))
        own, pooled = np.nan_to_num(median(variance)), median(variance.ravel())
        count = usable.sum(axis=(0, 1))
        blend = (count * own + _PRIOR_RAYS * pooled) / (count + _PRIOR_RAYS)
        fit.noise_px = noise_px = np.maximum(np.sqrt(blend), MIN_NOISE_PX).astype(np.float32)
    return noise_px


def _side_coupling() -> Floats:
    """How much each keypoint's case for a swap counts for each other [keypoint, keypoint]."""
    coupling = np.eye(len(KEYPOINTS), dtype=np.float32)
    for upper, lower in LIMB_BONES:
        coupling[upper, lower] = coupling[lower, upper] = 0.5
    coupling += coupling[MIRROR, :]
    return coupling * (np.arange(len(KEYPOINTS)) != MIRROR)


SIDE_COUPLING = _side_coupling()


def _cost(rays: Rays, position_m: Floats, noise_px: Floats) -> Floats:
    """Each ray's bounded cost: near 0 for a hit, near 1 for an outlier."""
    miss = rays.misses(position_m)[0]
    miss *= rays.precision
    return miss / (miss + (HALF_WEIGHT_SIGMAS * noise_px) ** 2)


class _Fit:
    """Reweighted least squares for one block of frames."""

    def __init__(self, rays: Rays, noise_px: Floats, start_m: Floats | None) -> None:
        self.rays, self.noise_px = rays, noise_px
        self.swapped = np.zeros(rays.x.shape, bool)
        self.weight = rays.seen.astype(np.float32)
        self.position_m, _ = rays.viewpoints.meet(rays.x, rays.y, rays.precision)
        if start_m is not None:
            start_m = np.moveaxis(start_m, -1, 0)
            self.position_m = np.where(np.isnan(start_m), self.position_m, start_m)
            self.unswap()

    def misses_px2(self) -> tuple[Floats, Floats]:
        miss, nearness = self.rays.misses(self.position_m)
        miss *= self.rays.precision
        return miss, nearness

    def settle(self) -> None:
        self.reweigh(2)
        for _ in range(3):
            changed = self.unswap()
            self.reweigh(1)
            if not changed:
                break
        self._rescue()

    def reweigh(self, steps: int) -> None:
        """Geman-McClure steps. A point's scale shrinks with its misses, down to the noise."""
        floor = (HALF_WEIGHT_SIGMAS * self.noise_px) ** 2
        for _ in range(steps):
            miss, nearness = self.misses_px2()
            spread = np.einsum("c...,c...", miss, self.weight) / self.weight.sum(axis=0)
            scale = np.maximum(0.5 * spread, floor)
            miss += scale
            weight = np.divide(scale, miss, out=miss)
            weight *= weight
            self.weight = weight * self.rays.seen
            self._solve(nearness)

    def _solve(self, nearness: Floats) -> Floats:
        nearness *= nearness
        nearness *= self.weight
        nearness *= self.rays.precision
        self.position_m, inverse = self.rays.viewpoints.meet(self.rays.x, self.rays.y, nearness)
        return inverse

    def unswap(self) -> bool:
        """Exchange left and right in the views that clearly fit better so."""
        if self.rays.x.shape[2] != len(KEYPOINTS):
            return False
        gain = _cost(self.rays, self.position_m, self.noise_px)
        gain -= _cost(self.rays, self.position_m[..., MIRROR], self.noise_px)
        gain[np.isnan(gain)] = 0
        swap = gain @ SIDE_COUPLING > SWAP_MARGIN
        if not swap.any():
            return False
        self.rays = self.rays.exchange_sides(swap)
        self.weight = np.where(swap, self.rays.seen, self.weight)
        self.swapped ^= swap
        return True

    def _rescue(self) -> None:
        """Where reweighting found no clear majority, try the meeting points of pairs of rays."""
        seen = self.rays.seen.sum(axis=0)
        frame, keypoint = np.nonzero((seen > 2) & ~(self.weight.sum(axis=0) > 0.4 * seen + 0.6))
        if not len(frame):
            return
        cameras = len(self.rays.x)
        pairs = np.array(list(itertools.combinations(range(cameras), 2)))
        pairs = pairs[:: -(-len(pairs) // _MAX_PAIRS)]
        in_pair = (np.arange(cameras)[:, None, None] == pairs).any(axis=2)
        rays = self.rays[frame[:, None], keypoint[:, None]]  # [camera, point, 1]
        shape = (cameras, len(frame), len(pairs) + 1)
        chosen = np.concatenate(
            [self.weight[:, frame, keypoint, None], in_pair[:, None] * rays.seen], axis=2
        )
        tries_m, _ = rays.viewpoints.meet(
            np.broadcast_to(rays.x, shape), np.broadcast_to(rays.y, shape), chosen * rays.precision
        )
        cost = _cost(rays, tries_m, self.noise_px[keypoint, None]).sum(axis=0)
        cost[np.isnan(cost)] = np.inf
        cost[:, 0] -= 0.3  # two rays nearly always fit each other
        self.position_m[:, frame, keypoint] = tries_m[:, np.arange(len(frame)), cost.argmin(axis=1)]

    def finish(self) -> tuple[Floats, Floats, Floats]:
        """Position, covariance [6, ...] and weights, from a last fit of the rays that agree."""
        variance = self.noise_px**2
        angle, nearness = self.rays.misses(self.position_m)
        miss = angle * self.rays.precision
        miss /= variance
        agrees = (miss < AGREE_SIGMAS**2) & (angle < AGREE_RAD**2) & (nearness > 0) & self.rays.seen
        self.weight = agrees / (1 + np.square(miss * (1 / HALF_WEIGHT_SIGMAS**2)))
        self.weight[np.isnan(self.weight)] = 0
        inverse = self._solve(nearness)
        # A point whose rays scatter more than usual is less certain than usual.
        degrees = np.maximum(2 * self.weight.sum(axis=0) - 3, 0)
        scatter = np.einsum("c...,c...", miss, self.weight)
        inverse *= variance * (_PRIOR_DEGREES + scatter) / (_PRIOR_DEGREES - 2 + degrees)
        return self.position_m, inverse, self.weight
