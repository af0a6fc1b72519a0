"""What a 2D detector is, and ours by name."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import NOBODY, Detections, Row
from rfcalib.poses.data.settings import PoseSettings
from rfcalib.poses.detect.weights import load_weights
from rfcapture.importing.keypoints.layouts import LAYOUTS, named_layout, to_keypoints
from rfcore.arrays import Image
from rfcore.errors import InputError, suggestion
from rfcore.plugins import find_class
from rfcore.progress import progress
from rfcore.skeleton import KEYPOINTS


class Detector:
    """Finds people's keypoints in pictures. A lab's own needs only `layout` and `people`."""

    layout: ClassVar[str | tuple[str, ...]] = KEYPOINTS  # such as "coco17", or the points' names
    revision: ClassVar[int] = 1  # raise it when the results change, and takes are labelled again
    steered: ClassVar[bool] = False  # whether it chooses its crops by the calibration

    def __init__(self, settings: PoseSettings, models: Path | None = None) -> None:
        self.settings, self.models = settings, models

    @property
    def source(self) -> str:
        """The name of its labels."""
        return self.settings.detector

    def effort(self, cameras: int) -> Any:
        """What of the settings changes its detections. They are cached until this changes."""
        return self.revision

    def people(self, image: Image) -> Iterable[ArrayLike]:
        """[point, (x, y, confidence)] in pixels, for each person in a picture [y, x, rgb]."""
        raise NotImplementedError

    def detect(self, footage: Footage) -> Detections:
        """Everyone in every camera's picture of every tick."""
        if isinstance(self.layout, str) and self.layout not in LAYOUTS:
            raise InputError(
                f"There is no layout '{self.layout}'. {suggestion(self.layout, LAYOUTS)}"
            )
        layout = LAYOUTS[self.layout] if isinstance(self.layout, str) else named_layout(self.layout)
        rows: list[Row] = []
        with progress("Poses", (footage.frame_at >= 0).sum()) as advance:
            for camera, frames in enumerate(footage.frame_at):
                for frame, image in footage.sources[camera].frames(frames[frames >= 0]):
                    found = np.array(list(self.people(image)), float).reshape(-1, layout.points, 3)
                    each = to_keypoints(
                        layout, found[..., :2], np.nan_to_num(found[..., 2]).clip(0, 1)
                    )
                    people = list(zip(*each, strict=True)) or [NOBODY]
                    rows += [(camera, frame, *person) for person in people]
                    advance(1)
        return Detections.of(rows)

    def detect_unsteered(self, footage: Footage) -> Detections:
        """Enough of each camera by itself to find how far apart the cameras start."""
        return self.detect(footage)


class SteeredBlazePose(Detector):
    source, steered = "blazepose-full", True

    def effort(self, cameras: int) -> int:
        # aniposelib interpolates each camera's own 2D track, so it needs every frame of it.
        return cameras if self.settings.solver == "anipose" else min(self.settings.views, cameras)

    def detect(self, footage: Footage) -> Detections:
        from rfcalib.poses.detect.steering import detect_steered

        return detect_steered(footage, load_weights(self.models), self.effort(len(footage.cameras)))

    def detect_unsteered(self, footage: Footage) -> Detections:
        from rfcalib.poses.detect.unsteered import detect_unsteered

        return detect_unsteered(footage, load_weights(self.models))


class MediaPipe(Detector):
    source = "mediapipe-full"

    def effort(self, cameras: int) -> int:
        return self.settings.people or 1

    def detect(self, footage: Footage) -> Detections:
        from rfcalib.poses.detect.mediapipe_detector import detect_with_mediapipe

        return detect_with_mediapipe(footage, load_weights(self.models), self.effort(0))


DETECTORS = {"blazepose": SteeredBlazePose, "mediapipe": MediaPipe}


def detector_class(name: str) -> type[Detector]:
    return find_class(name, DETECTORS, Detector)
