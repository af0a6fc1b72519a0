"""Keypoint detections as rays, and the least-squares geometry of their meeting points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rfcalib.cameras.camera import Camera
from rfcore.arrays import Bools, Floats
from rfcore.skeleton import MIRROR

_UPPER = (0, 0, 0, 1, 1, 2, 0, 1, 2), (0, 1, 2, 1, 2, 2, 3, 3, 3)
SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
"""Indexing (xx, xy, xz, yy, yz, zz) with this gives the whole matrix."""


class Viewpoints:
    """The cameras' poses, arranged so that one matrix product serves all views of all points.

    Arithmetic is float32, at twice the speed. Working about the rig's centre keeps that to
    a few micrometres wherever the world's origin is.
    """

    def __init__(self, cameras: Sequence[Camera]) -> None:
        self.cameras = tuple(cameras)
        self.centre_m = np.array([camera.centre_m for camera in cameras])  # [camera, xyz]
        self.rotation = np.array([camera.camera_from_world.rotation for camera in cameras])
        self.focal_px = np.array([camera.focal_px for camera in cameras], np.float32)
        self.origin_m = self.centre_m.mean(axis=0)
        shift = self.rotation @ (self.origin_m - self.centre_m)[..., None]
        rows = np.concatenate([self.rotation, shift], axis=2).swapaxes(0, 1)  # [xyz, camera, 4]
        self._projection = rows.reshape(-1, 4).astype(np.float32)

        # A view adds (r0 - x r2)² + (r1 - y r2)² to the normal matrix: linear in 1, x, y, x² + y².
        products = rows[:, None][..., _UPPER[0]] * rows[None][..., _UPPER[1]]
        terms = [
            products[0, 0] + products[1, 1],
            -products[0, 2] - products[2, 0],
            -products[1, 2] - products[2, 1],
            products[2, 2],
        ]
        self._normal = np.concatenate(terms).T.astype(np.float32)

    def project(self, position_m: Floats) -> tuple[Floats, Floats, Floats]:
        """x/z, y/z and 1/z [camera, ...] of world points [xyz, ...]."""
        points = np.ones((4, position_m[0].size), np.float32)
        points[:3] = position_m.reshape(3, -1) - self.origin_m[:, None]
        x, y, z = (self._projection @ points).reshape(3, len(self.cameras), *position_m.shape[1:])
        nearness = np.reciprocal(z, out=z)
        x *= nearness
        y *= nearness
        return x, y, nearness

    def meet(self, x: Floats, y: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Where rays [camera, ...] meet [xyz, ...], and the inverse normal matrix [6, ...]."""
        terms = np.empty((4, *weight.shape), np.float32)
        terms[0] = weight
        np.multiply(weight, x, out=terms[1])
        np.multiply(weight, y, out=terms[2])
        np.multiply(terms[1], x, out=terms[3])
        terms[3] += terms[2] * y
        normal = self._normal @ terms.reshape(4 * len(weight), -1)
        scale = 1 / (normal[0] + normal[3] + normal[5])  # keeps the determinant in float32's range
        normal *= scale
        xx, xy, xz, yy, yz, zz = normal[:6]
        inverse = np.array(
            [
                *(yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy),
                *(xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy),
            ]
        )
        inverse /= (normal[:3] * inverse[:3]).sum(axis=0)
        position_m = self.origin_m[:, None] - (inverse[SYMMETRIC] * normal[6:]).sum(axis=1)
        inverse *= scale
        return position_m.reshape(3, *weight.shape[1:]), inverse.reshape(6, *weight.shape[1:])


@dataclass(frozen=True, eq=False)
class Rays:
    """Undistorted detections. The arrays are float32 [camera, frame, keypoint], 0 where unseen."""

    viewpoints: Viewpoints
    x: Floats
    y: Floats
    precision: Floats  # confidence × focal length²: turns a squared miss into weighted pixels²

    @classmethod
    def from_pixels(
        cls, viewpoints: Viewpoints, pixels: Floats, confidence: Floats | None = None
    ) -> Rays:
        x, y, precision = np.empty((3, *pixels.shape[:3]), np.float32)
        for view, camera in enumerate(viewpoints.cameras):
            normalized = camera.normalize(pixels[view].astype(np.float32))
            x[view], y[view] = normalized[..., 0], normalized[..., 1]
            precision[view] = camera.focal_px**2 * (1 if confidence is None else confidence[view])
        unseen = np.flatnonzero(~(np.isfinite(x + y + precision) & (precision > 0)))
        for array in (x, y, precision):
            array.ravel()[unseen] = 0
        return cls(viewpoints, x, y, precision)

    @cached_property
    def seen(self) -> Bools:
        return self.precision > 0

    def __getitem__(self, index: Any) -> Rays:
        """The rays at an index into the frame axis, or into frame and keypoint."""
        index = (slice(None), *np.index_exp[index])
        x, y, precision = (np.ascontiguousarray(a[index]) for a in (self.x, self.y, self.precision))
        return Rays(self.viewpoints, x, y, precision)

    def exchange_sides(self, swapped: Bools) -> Rays:
        """Exchange left and right where `swapped` [camera, frame, keypoint] says."""
        views = np.nonzero(swapped.any(axis=2))
        if not len(views[0]):
            return self
        x, y, precision = arrays = self.x.copy(), self.y.copy(), self.precision.copy()
        for array in arrays:
            rows = array[views]
            array[views] = np.where(swapped[views], rows[:, MIRROR], rows)
        return replace(self, x=x, y=y, precision=precision)

    def misses(self, position_m: Floats) -> tuple[Floats, Floats]:
        """The squared angle by which each ray misses points [xyz, frame, keypoint], and 1/depth."""
        x, y, nearness = self.viewpoints.project(position_m)
        x -= self.x
        y -= self.y
        x *= x
        y *= y
        x += y
        return x, nearness
