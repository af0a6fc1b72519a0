"""Known 3D motion and its noisy 2D keypoints, projected by OpenCV alone."""

import cv2
import numpy as np

from rfcore.skeleton import MIRROR
from rfrig.sim import people, studio


def ring(count=13, size=(1280, 720)):
    return studio.camera_ring({f"cam{index:02}": size for index in range(count)})


def walker(seconds, seed=0, name="ann"):
    return people.walker(people.Body.of(name), seconds + 2, np.random.default_rng(seed))


def project(camera, points_m):
    """Pixels [..., xy]; NaN outside the picture."""
    local_m = camera.camera_from_world.apply(points_m).reshape(-1, 3)
    zero = np.zeros(3)
    pixels = cv2.projectPoints(local_m, zero, zero, camera.matrix, camera.distortions)[0][:, 0]
    ahead = np.hypot(*local_m[:, :2].T) < 1.3 * local_m[:, 2]
    pixels[~(ahead & (pixels >= 0).all(axis=1) & (pixels < camera.size).all(axis=1))] = np.nan
    return pixels.reshape(*points_m.shape[:-1], 2)


def spoil(pixels, rng, noise_px=2.0, outliers=0.0, missing=0.0, swapped=0.0):
    """What a detector makes of true pixels [..., keypoint, xy]."""
    shape = pixels.shape[:-1]
    pixels = pixels + rng.normal(0, noise_px, pixels.shape)
    away = rng.uniform(30, 300, shape) * np.exp(2j * np.pi * rng.random(shape))
    away *= rng.random(shape) < outliers
    pixels += np.stack([away.real, away.imag], axis=-1)
    pixels[rng.random(shape) < missing] = np.nan
    mirrored = rng.random(shape[:-1]) < swapped
    pixels[mirrored] = pixels[mirrored][:, MIRROR]
    return pixels


def observe(cameras, motion, time_s, seed=0, late_s=0.0, **faults):
    """Pixels [camera, frame, keypoint, xy] of cameras that expose `late_s` [camera] late."""
    late_s = np.broadcast_to(late_s, len(cameras))
    pixels = [project(c, motion.at(time_s + s)) for c, s in zip(cameras, late_s, strict=True)]
    return spoil(np.array(pixels), np.random.default_rng(seed), **faults)


def error_mm(found_m, true_m):
    return 1000 * np.linalg.norm(found_m - true_m, axis=-1)
