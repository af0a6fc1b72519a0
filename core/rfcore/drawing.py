"""Drawing skeletons, on a matplotlib plot or on a picture. Right is green and left is blue."""

from typing import Any

import numpy as np

from rfcore.arrays import Floats, Image
from rfcore.joints import side_of
from rfcore.skeleton import BODY, Skeleton

Rgb = tuple[int, int, int]
SIDE_COLOURS: dict[str, Rgb] = {"r": (125, 255, 107), "l": (53, 214, 255), "": (255, 255, 255)}
_FAR_PX = 1e4  # OpenCV's lines overflow far outside a picture


def draw_skeleton(
    target: Any, points: Floats, skeleton: Skeleton = BODY, colour: Rgb | None = None
) -> None:
    """Draw `points` [..., keypoint, xy] on matplotlib axes, or on an RGB picture [y, x, rgb].

    Unknown keypoints are left out. `colour` replaces the colours of the two sides.
    """
    draw = _on_picture if isinstance(target, np.ndarray) else _on_axes
    joined = {end for bone in skeleton.bones for end in bone}
    lone = [(index, index) for index in range(len(skeleton)) if index not in joined]
    for bone in (*skeleton.bones, *lone):
        side = side_of(skeleton.keypoints[bone[1]])
        for ends in points[..., bone, :].reshape(-1, 2, 2):
            if np.isfinite(ends).all():
                draw(target, ends, colour or SIDE_COLOURS[side])


def _on_axes(axes: Any, ends: Floats, colour: Rgb) -> None:
    axes.plot(*ends.T, "o-", color=np.divide(colour, 255), linewidth=1.5, markersize=2.5)


def _on_picture(picture: Image, ends: Floats, colour: Rgb) -> None:
    import cv2

    if np.abs(ends).max() < _FAR_PX:
        start, end = ends.round().astype(int).tolist()
        cv2.line(picture, start, end, colour, max(1, len(picture) // 200), cv2.LINE_AA)
