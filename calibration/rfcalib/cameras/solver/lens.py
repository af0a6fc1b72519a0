"""The lens as the solver sees it: nine numbers, and their derivatives.

They are fx, fy / fx, cx, cy, k1, k2, p1, p2, k3. A fisheye applies the polynomial to the ray's
angle instead of its tangent, and has no p1 and p2.
"""

import numpy as np

from rfcalib.cameras.camera import Camera
from rfcore.arrays import Bools, Floats

TERMS = 9


def lens_prior(size: tuple[int, int], focal_px: float, fisheye: bool) -> tuple[Floats, Floats]:
    """What lenses are like, as mean and deviation [term]; a deviation of 0 holds the term.

    It is weak beside the data, and keeps terms sane that the board's path does not reveal.
    """
    width, height = size
    centre_px = 0.03 * max(size)
    decentring = 0.0 if fisheye else 0.001
    mean = [focal_px, 1, (width - 1) / 2, (height - 1) / 2, 0, 0, 0, 0, 0]
    radial = (0.1, 0.03, 0.01) if fisheye else (0.3, 0.2, 0.05)
    sigma = [10 * focal_px, 0.003, centre_px, centre_px, *radial[:2], *[decentring] * 2, radial[2]]
    return np.array(mean, float), np.array(sigma)


def lens_camera(name: str, size: tuple[int, int], terms: Floats, fisheye: bool) -> Camera:
    fx, stretch, cx, cy, k1, k2, p1, p2, k3 = terms
    matrix = np.array([[fx, 0, cx], [0, fx * stretch, cy], [0, 0, 1]])
    distortions = [k1, k2, k3, 0] if fisheye else [k1, k2, p1, p2, k3]
    return Camera(name, size, matrix, np.array(distortions), fisheye)


def lens_terms(camera: Camera) -> tuple[Floats, Camera]:
    """The terms of a camera, and the camera; for a richer model, those of an ideal fisheye."""
    (fx, skew, cx), (_, fy, cy) = camera.matrix[:2]
    k = camera.distortions
    if skew or len(k) == 8 or (camera.fisheye and k[3]):
        terms = np.array([fx, fy / fx, cx, cy, 0, 0, 0, 0, 0])
        return terms, lens_camera(camera.name, camera.size, terms, fisheye=True)
    bending = [k[0], k[1], 0, 0, k[2]] if camera.fisheye else k
    return np.array([fx, fy / fx, cx, cy, *bending]), camera


def image_points(
    points_m: Floats, lens: Floats, fisheye: Bools, derivatives: Floats | None = None
) -> Floats:
    """Pixels [view, xy, corner] of points [view, xyz, corner] in the frame of each view's camera.

    `derivatives` [view, 3 + term, xy, corner] is filled with those by the point, then the lens.
    """
    fx, stretch, cx, cy, k1, k2, p1, p2, k3 = lens.T[:, :, None]
    fy = fx * stretch
    nearness = 1 / np.maximum(points_m[:, 2], 1e-3)
    a, b = points_m[:, 0] * nearness, points_m[:, 1] * nearness
    x, y = a, b
    if fisheye.any():
        tangent2 = a * a + b * b + 1e-12
        shrink = np.where(fisheye[:, None], np.arctan(np.sqrt(tangent2)) / np.sqrt(tangent2), 1)
        x, y = a * shrink, b * shrink
    r2 = x * x + y * y
    gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)) + 2 * (p1 * y + p2 * x)
    xd, yd = x * gain + p2 * r2, y * gain + p1 * r2
    pixels = np.stack([fx * xd + cx, fy * yd + cy], axis=1)
    if derivatives is None:
        return pixels

    slope = 2 * k1 + r2 * (4 * k2 + 6 * k3 * r2)
    xx = gain + x * (slope * x + 4 * p2)
    yy = gain + y * (slope * y + 4 * p1)
    xy = slope * x * y + 2 * (p1 * x + p2 * y)
    for axis, (focal, own, by_x, by_y) in enumerate([(fx, x, xx, xy), (fy, y, xy, yy)]):
        if fisheye.any():
            bend = np.where(fisheye[:, None], (1 / (1 + tangent2) - shrink) / tangent2, 0)
            along = (by_x * a + by_y * b) * bend
            by_x, by_y = by_x * shrink + along * a, by_y * shrink + along * b
        out = derivatives[:, :, axis]
        out[:, 0], out[:, 1] = focal * nearness * by_x, focal * nearness * by_y
        out[:, 2] = -(out[:, 0] * a + out[:, 1] * b)
        out[:, 3], out[:, 4] = (stretch * yd, fx * yd) if axis else (xd, 0)
        out[:, 5], out[:, 6] = 1 - axis, axis
        out[:, 7] = focal * own * r2
        out[:, 8] = out[:, 7] * r2
        out[:, 9] = focal * (2 * own * y + axis * r2)
        out[:, 10] = focal * (2 * own * x + (1 - axis) * r2)
        out[:, 11] = out[:, 8] * r2
    return pixels
