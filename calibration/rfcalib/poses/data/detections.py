"""People's 2D keypoints in every camera, before anyone knows who is who."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from rfcalib.poses.data.poses import read_npz, write_npz
from rfcore.arrays import Floats, Ints
from rfcore.skeleton import KEYPOINTS

Row = tuple[int, int, Floats, Floats]
"""A detection's camera, frame, pixels [keypoint, xy] and confidence [keypoint]."""

NOBODY = np.full((len(KEYPOINTS), 2), np.nan), np.zeros(len(KEYPOINTS))
"""The pixels and confidence of a look that found no one."""


@dataclass(frozen=True, eq=False)
class Detections:
    camera: Ints  # [detection]: which source
    frame: Ints  # [detection]: which of that source's frames
    pixels: Floats  # [detection, keypoint, xy]; NaN where unseen
    confidence: Floats  # [detection, keypoint], 0 to 1: about inverse to the pixels' error

    @classmethod
    def of(cls, rows: Iterable[Row]) -> Detections:
        camera, frame, pixels, confidence = list(zip(*rows, strict=True)) or [()] * 4
        return cls(
            np.array(camera, np.int32),
            np.array(frame, np.int32),
            np.array(pixels, np.float32).reshape(-1, len(KEYPOINTS), 2),
            np.array(confidence, np.float32).reshape(-1, len(KEYPOINTS)),
        )

    @classmethod
    def given(cls, cameras: Iterable[tuple[Any, ...]]) -> Detections:
        """From each camera's count of frames, and its detections' frame, pixels and confidence."""
        rows: list[Row] = []
        for camera, (frames, frame, pixels, confidence) in enumerate(cameras):
            rows += [(camera, *row) for row in zip(frame, pixels, confidence, strict=True)]
            rows += [(camera, empty, *NOBODY) for empty in np.setdiff1d(range(frames), frame)]
        return cls.of(rows)

    def __len__(self) -> int:
        return len(self.camera)

    def __getitem__(self, index: Any) -> Detections:
        return Detections(*(getattr(self, field.name)[index] for field in fields(self)))

    def save(self, path: Path, **labels: Any) -> None:
        write_npz(path, **vars(self), **labels)

    @classmethod
    def load(cls, path: Path) -> Detections:
        with read_npz(path) as file:
            return cls(*(file[field.name] for field in fields(cls)))
