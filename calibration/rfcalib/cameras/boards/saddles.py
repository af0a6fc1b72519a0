"""Sub-pixel corners, as the centres about which the picture is point-symmetric.

Blur, gamma and a slanted view all keep that symmetry, so none of them shifts the result.
"""

import cv2
import numpy as np

from rfcore.arrays import Floats, Image

_STEPS = (np.arange(10) - 4.5) / 4.5
_PATTERN = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)  # reversed, it is negated
_HALF = len(_PATTERN) // 2
# Close to the corner, the squares right-above and left-below differ from the other two.
_QUADRANTS = np.sign(_PATTERN.prod(axis=1)) * (np.abs(_PATTERN).max(axis=1) < 0.6)
_MIN_CONTRAST = 3.0  # gray levels
_MAX_ASYMMETRY = 0.35  # of the contrast within the patch


def refine_saddles(image: Image, guess_px: Floats, axes_px: Floats) -> tuple[Floats, Floats]:
    """Move guesses [corner, xy] onto the corners of a chequered pattern.

    `axes_px` [corner, axis, xy] are the half-sides of each corner's patch, along the board's x and
    y. Returns the corners and their contrast [corner]: positive where the square right-above is the
    brighter, and 0 where the patch is hidden, cut by the picture's edge or no corner.
    """
    reach = np.abs(axes_px).sum(axis=1)
    size = np.array(image.shape[::-1])
    inside = ((guess_px > reach) & (guess_px < size - 1 - reach)).all(axis=1)
    corners, contrast = guess_px.copy(), np.zeros(len(guess_px))
    if inside.any():
        margin = 2 * reach[inside].max() + 4
        low = np.maximum(guess_px[inside].min(axis=0) - margin, 0).astype(int)
        high = (guess_px[inside].max(axis=0) + margin).astype(int)
        crop = image[low[1] : high[1], low[0] : high[0]]
        found, contrast[inside] = _refine(crop, guess_px[inside] - low, axes_px[inside])
        corners[inside] = found + low
    return corners, contrast


def _refine(image: Image, guess_px: Floats, axes_px: Floats) -> tuple[Floats, Floats]:
    # Smoothing over about half the samples' spacing lets every pixel of the patch count.
    narrowest_px = np.abs(np.linalg.det(axes_px)) / np.linalg.norm(axes_px, axis=2).max(axis=1)
    blur_px = float(np.clip(0.12 * np.median(narrowest_px), 0.6, 4))
    smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), blur_px)
    offsets = _PATTERN @ axes_px  # [corner, sample, xy]
    # Each sample, then half a pixel to either side of it for the slopes.
    probes = np.array([[0, 0], [0.5, 0], [-0.5, 0], [0, 0.5], [0, -0.5]])
    offsets = (offsets[:, None] + probes[:, None]).reshape(len(offsets), -1, 2).astype(np.float32)
    corners = guess_px.copy()
    for _ in range(8):
        where = offsets + corners[:, None].astype(np.float32)
        values = cv2.remap(smooth, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        values = values.reshape(len(corners), len(probes), -1)
        odd = (values - values[..., ::-1])[..., :_HALF]
        asymmetry, slope = odd[:, 0], odd[:, 1::2] - odd[:, 2::2]
        normal = slope @ slope.transpose(0, 2, 1) + 1e-3 * np.eye(2)
        step = -np.linalg.solve(normal, slope @ asymmetry[..., None])[..., 0]
        corners += np.clip(step, -narrowest_px[:, None] / 2, narrowest_px[:, None] / 2)
        moving = np.abs(step).max(axis=1)
        if moving.max() < 0.02:
            break
    patch = values[:, 0]
    contrast = patch @ _QUADRANTS / np.abs(_QUADRANTS).sum()
    spread = patch.std(axis=1)
    good = (
        (moving < 0.1)
        & (np.abs(contrast) > np.maximum(_MIN_CONTRAST, 0.25 * spread))
        & (np.sqrt((asymmetry**2).mean(axis=1)) < _MAX_ASYMMETRY * spread)
        & (np.linalg.norm(corners - guess_px, axis=1) < np.linalg.norm(axes_px, axis=2).max(axis=1))
    )
    return corners, np.where(good, contrast, 0.0)
