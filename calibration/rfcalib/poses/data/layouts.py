"""Other skeletons' keypoint orders, and how each maps to ours."""

from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Floats
from rfcore.skeleton import L_SHOULDER, MIRROR, NECK, R_SHOULDER


@dataclass(frozen=True)
class Layout:
    points: int
    right: tuple[int, ...]  # shoulder, elbow, wrist, hip, knee, ankle
    left: tuple[int, ...]

    @property
    def rows(self) -> list[int]:
        """The row of each of our keypoints. The nose comes first in all, and fills the neck."""
        return [0, 0, *self.right[:3], *self.left[:3], *self.right[3:], *self.left[3:]]


_COCO_SIDES = (6, 8, 10, 12, 14, 16), (5, 7, 9, 11, 13, 15)
BLAZEPOSE = Layout(33, (12, 14, 16, 24, 26, 28), (11, 13, 15, 23, 25, 27))
LAYOUTS = {
    "coco17": Layout(17, *_COCO_SIDES),
    "coco18": Layout(18, (2, 3, 4, 8, 9, 10), (5, 6, 7, 11, 12, 13)),
    "body25": Layout(25, (2, 3, 4, 9, 10, 11), (5, 6, 7, 12, 13, 14)),
    "body25b": Layout(25, *_COCO_SIDES),
    "halpe26": Layout(26, *_COCO_SIDES),
    "blazepose": BLAZEPOSE,
}


def to_keypoints(
    layout: Layout, pixels: Floats, confidence: Floats, mirrored: bool = False
) -> tuple[Floats, Floats]:
    """Our keypoints [..., keypoint, xy] and their confidence, from points in `layout`."""
    rows = np.take(layout.rows, MIRROR) if mirrored else layout.rows
    pixels, confidence = pixels[..., rows, :], confidence[..., rows]
    pixels[..., NECK, :] = (pixels[..., R_SHOULDER, :] + pixels[..., L_SHOULDER, :]) / 2
    confidence[..., NECK] = np.minimum(confidence[..., R_SHOULDER], confidence[..., L_SHOULDER])
    return np.where(confidence[..., None] > 0, pixels, np.nan), confidence
