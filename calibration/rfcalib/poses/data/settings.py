"""The choices that a user can make about labelling."""

from dataclasses import dataclass
from typing import Literal

METHOD, DETECTION_METHOD = 2, 1
"""Raised when the same inputs give other labels, or other 2D keypoints: stored ones are stale."""


@dataclass(frozen=True)
class PoseSettings:
    detector: str = "blazepose"  # or "mediapipe", or a `Detector` as package.module:Class
    solver: Literal["robust", "anipose"] = "robust"
    people: int | None = None  # label at most so many; by default everyone in the capture area
    views: int = 6  # cameras per person and frame on which blazepose runs
    priors: bool = True  # use bone lengths and time


Area = tuple[tuple[float, float], tuple[float, float]]
"""The capture area's extent in x and in y, in metres."""


@dataclass(frozen=True)
class Cast:
    """What a study knows of who is in a take."""

    area: Area | None = None
    named: int | None = None  # how many subjects it names
