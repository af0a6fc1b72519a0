"""Other skeletons' keypoint orders, and how each maps to ours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Floats
from rfcore.errors import InputError, suggestion
from rfcore.skeleton import BODY, KEYPOINTS, L_SHOULDER, MIRROR, NECK, NOSE, R_SHOULDER
from rfcore.text import name_key


@dataclass(frozen=True)
class Layout:
    points: int
    right: tuple[int, ...]  # shoulder, elbow, wrist, hip, knee, ankle
    left: tuple[int, ...]
    nose: int | None = 0

    @property
    def rows(self) -> list[int]:
        """The row of each of our keypoints. The nose's fills the neck."""
        return [
            self.nose or 0,
            self.nose or 0,
            *self.right[:3],
            *self.left[:3],
            *self.right[3:],
            *self.left[3:],
        ]


_COCO_SIDES = (6, 8, 10, 12, 14, 16), (5, 7, 9, 11, 13, 15)
BLAZEPOSE = Layout(33, (12, 14, 16, 24, 26, 28), (11, 13, 15, 23, 25, 27))
LAYOUTS = {
    "coco17": Layout(17, *_COCO_SIDES),
    "coco18": Layout(18, (2, 3, 4, 8, 9, 10), (5, 6, 7, 11, 12, 13)),
    "body25": Layout(25, (2, 3, 4, 9, 10, 11), (5, 6, 7, 12, 13, 14)),
    "body25b": Layout(25, *_COCO_SIDES),
    "halpe26": Layout(26, *_COCO_SIDES),
    "blazepose": BLAZEPOSE,
    "coco133": Layout(133, *_COCO_SIDES),
    "halpe136": Layout(136, *_COCO_SIDES),
}


def to_keypoints(
    layout: Layout, pixels: Floats, confidence: Floats, mirrored: bool = False
) -> tuple[Floats, Floats]:
    """Our keypoints [..., keypoint, xy] and their confidence, from points in `layout`."""
    rows = np.take(layout.rows, MIRROR) if mirrored else layout.rows
    pixels, confidence = pixels[..., rows, :], confidence[..., rows]
    confidence[..., NOSE] *= layout.nose is not None
    pixels[..., NECK, :] = (pixels[..., R_SHOULDER, :] + pixels[..., L_SHOULDER, :]) / 2
    confidence[..., NECK] = np.minimum(confidence[..., R_SHOULDER], confidence[..., L_SHOULDER])
    return np.where(confidence[..., None] > 0, pixels, np.nan), confidence


def recognise_layout(points: Floats, named: str | None) -> str:
    """The layout of points [person, point, (x, y, confidence)]."""
    if named is not None and (named := name_key(named)) not in LAYOUTS:
        raise InputError(f"There is no layout '{named}'. {suggestion(named, LAYOUTS)}")
    count = points.shape[1]
    possible = [name for name, layout in LAYOUTS.items() if layout.points == count]
    if not possible:
        known = ", ".join(f"{name} ({layout.points})" for name, layout in LAYOUTS.items())
        raise InputError(f"The files list {count} keypoints a person. Known layouts: {known}.")
    if len(possible) > 1:
        # Points 15 and 16 are the eyes in body25 and the ankles in body25b; 2 and 3 are the
        # right arm in one and on the head in the other.
        offset = points[:, 1:, :2] - points[:, :1, :2]
        seen = (points[:, 1:, 2] > 0) & (points[:, :1, 2] > 0)
        from_nose = np.where(seen, np.linalg.norm(offset, axis=-1), np.nan)
        late, early = np.fmin(from_nose[:, 14], from_nose[:, 15]), np.fmin(*from_nose[:, 1:3].T)
        eyes, ankles = np.sum(late < early), np.sum(late > early)
        if max(eyes, ankles) > 4 * min(eyes, ankles):
            possible = ["body25" if eyes > ankles else "body25b"]
    if named is not None and named not in possible:
        raise InputError(
            f"--layout is {named}, but the files' {count} keypoints are ordered as "
            f"{' or '.join(possible)}. Correct the option or leave it out."
        )
    if named is None and len(possible) > 1:
        raise InputError(
            f"The files' {count} keypoints could be {' or '.join(possible)}. "
            "Say which with --layout."
        )
    return named or possible[0]


def named_layout(names: Sequence[str]) -> Layout:
    """The layout of points that have names. It raises `KeyError` with those that are missing."""
    sources = BODY.sources_in(names)
    if missing := [KEYPOINTS[k] for k, found in enumerate(sources) if not found and k > NECK]:
        raise KeyError(", ".join(missing))
    right, left = (
        tuple(sources[k][0] for k in range(len(BODY)) if KEYPOINTS[k].startswith(side))
        for side in ("r_", "l_")
    )
    return Layout(len(names), right, left, sources[NOSE][0] if sources[NOSE] else None)
