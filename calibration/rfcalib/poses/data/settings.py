"""The choices that a user can make about labelling."""

from dataclasses import dataclass
from typing import Literal

METHOD = 1
"""Raised when the same inputs and settings give other labels, which makes stored ones stale."""


@dataclass(frozen=True)
class PoseSettings:
    detector: str = "blazepose"  # or "mediapipe", or a `Detector` as package.module:Class
    solver: Literal["robust", "anipose"] = "robust"
    people: int | None = None  # label at most so many; by default everyone in the capture area
    views: int = 6  # cameras per person and frame on which blazepose runs
    priors: bool = True  # use bone lengths and time
