"""How much people get in each other's way in a picture, and painting them out of it."""

from collections.abc import Sequence

import cv2
import numpy as np

from rfcore.arrays import Floats, Image
from rfcore.skeleton import ARM_BONES, L_HIP, LEG_BONES, NECK, NOSE, R_HIP

_CLEAR_M = 0.75  # between two spines, across the line of sight
_LEAST_IN_FRONT, _LEAST_BEHIND = 0.1, 0.02
_WIDTH_M = np.array(
    [0.33, 0.45, *[0.15] * len(ARM_BONES), *[0.2] * len(LEG_BONES)]
)  # head, trunk, limbs
_GREY = 128


def clearance(ray_m: Floats, spine_m: Floats) -> Floats:
    """What a view is worth [..., person], from 1 for someone who stands alone in the picture.

    `ray_m` [..., person, xyz] runs from the camera to each torso, and `spine_m` on to the neck.
    A detector errs two to five times as much on overlapping people, even on the one in front.
    """
    range_m = np.linalg.norm(ray_m, axis=-1)
    across = np.cross(ray_m, spine_m)
    across /= np.linalg.norm(across, axis=-1, keepdims=True) + 1e-12
    own_m, other_m = range_m[..., None], range_m[..., None, :]
    beside_m = np.abs(across @ ray_m.swapaxes(-1, -2)) * np.minimum(own_m / other_m, 1)
    least = np.where(other_m < own_m, _LEAST_BEHIND, _LEAST_IN_FRONT)
    worth = np.maximum(np.minimum(beside_m / _CLEAR_M, 1) ** 4, least)
    irrelevant = np.eye(ray_m.shape[-2], dtype=bool) | ~(ray_m @ ray_m.swapaxes(-1, -2) > 0)
    return np.where(irrelevant, 1, worth).min(axis=-1)


def outline(pixels: Floats, px_per_m: float) -> Floats:
    """A body of keypoints [keypoint, xy] as thick strokes [stroke, (x, y, x, y, width)]."""
    head = pixels[NOSE] + 0.15 * (pixels[NOSE] - pixels[NECK])
    trunk = pixels[NECK], (pixels[R_HIP] + pixels[L_HIP]) / 2
    ends = np.array([(head, head), trunk, *pixels[np.array(ARM_BONES + LEG_BONES)]])
    strokes = np.column_stack([ends.reshape(-1, 4), _WIDTH_M * px_per_m])
    return strokes[np.isfinite(strokes).all(axis=1)]


def paint_out(
    patch: Image, affine: Floats, bodies: Sequence[Floats], spared: Floats | None = None
) -> None:
    """Paint over these `outline`s, but for the `spared` one. `affine` is image from patch."""
    if not bodies:
        return
    mask, patch_from_image = np.zeros(patch.shape[:2], np.uint8), np.linalg.inv(affine[:, :2])
    scale = np.hypot(*patch_from_image[0])
    for strokes, ink in [(body, 1) for body in bodies] + ([] if spared is None else [(spared, 0)]):
        ends = (strokes[:, :4].reshape(-1, 2, 2) - affine[:, 2]) @ patch_from_image.T
        # Predictions are rough: better to leave some of another than to cut the spared one.
        widths = (strokes[:, 4] * scale * (1 if ink else 1.15)).clip(1, len(patch))
        for (start, end), width in zip(
            ends.clip(-1e4, 1e4).astype(int).tolist(), widths, strict=True
        ):
            cv2.line(mask, start, end, ink, int(width))
    patch[mask > 0] = _GREY
