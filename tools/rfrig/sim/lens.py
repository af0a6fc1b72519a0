"""A simulated camera's optics and the empty room it sees.

It projects with OpenCV alone, so that a fault in `rfcalib.Camera` cannot cancel itself.
"""

from functools import cached_property

import cv2
import numpy as np

from rfcalib import Camera
from rfcore.arrays import Floats, Image
from rfrig.sim.studio import WALL_M

_FLOOR_RGB, _WALL_RGB = (150, 134, 114), (200, 198, 192)
_RAY_STEP_PX = 8  # between exact rays; interpolating the rest errs by under 0.01 px
_WIDEST_TANGENT = 1.3  # further off axis the distortion polynomial folds back into the image


class Lens:
    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.focal_px = float(camera.matrix[0, 0])

    def project(self, points_m: Floats) -> tuple[Floats, Floats]:
        """Pixels [point, xy], NaN far outside the view, and depth [point] of world points."""
        local_m = self.camera.camera_from_world.apply(points_m)
        zero = np.zeros(3)
        pixels = cv2.projectPoints(local_m, zero, zero, self.camera.matrix, self.camera.distortions)
        ahead = np.hypot(local_m[:, 0], local_m[:, 1]) < _WIDEST_TANGENT * local_m[:, 2]
        return np.where(ahead[:, None], pixels[0].reshape(-1, 2), np.nan), local_m[:, 2]

    @cached_property
    def rays(self) -> Floats:
        """float32 [row, column, (x/z, y/z)] of every pixel."""
        (width, height), step = self.camera.size, _RAY_STEP_PX
        x, y = (np.arange(-1, n // step + 2) * step + (step - 1) / 2 for n in (width, height))
        coarse = cv2.undistortPoints(
            np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 1, 2),
            self.camera.matrix,
            self.camera.distortions,
            criteria=(cv2.TERM_CRITERIA_COUNT, 40, 0),
        ).reshape(len(y), len(x), 2)
        fine = cv2.resize(coarse.astype(np.float32), None, fx=step, fy=step)
        return np.asarray(fine[step : step + height, step : step + width], np.float32)

    @cached_property
    def room(self) -> Image:
        """[row, column, rgb]"""
        world_from_camera = self.camera.camera_from_world.inverse()
        x, y, z = cv2.split(cv2.transform(self.rays, world_from_camera.rotation))
        at_x, at_y, height_m = world_from_camera.translation_m.tolist()
        reach = height_m / np.maximum(-z, 1e-3)
        on_floor = np.maximum(np.abs(at_x + reach * x), np.abs(at_y + reach * y)) < WALL_M
        return np.array([_WALL_RGB, _FLOOR_RGB], np.uint8).take(on_floor.view(np.uint8), axis=0)
