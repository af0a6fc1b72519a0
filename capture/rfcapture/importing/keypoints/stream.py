"""One camera's keypoints as a stream."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rfcapture.importing.found import Copy, Found, npz_bytes, steady_ns
from rfcapture.importing.keypoints.folder import NUMBERED_FPS, CameraKeypoints
from rfcore.arrays import Ints
from rfcore.errors import InputError

PAYLOAD = "keypoints.npz"


def as_stream(name: str, camera: str, found: CameraKeypoints, fps: float | None) -> Found:
    """Timed as numbered files are, which holds only where the camera's video is not known."""
    arrays: Mapping[str, np.ndarray] = {
        key: getattr(found, key) for key in ("frame", "pixels", "confidence")
    }
    return Found(
        name,
        "keypoints",
        [Copy.whole(found.paths[0], f"original/{found.paths[0].name}")],
        steady_ns(np.r_[0, found.number], fps or NUMBERED_FPS)[1:],
        len(found.number),
        {"payload": PAYLOAD, "settings": {"camera": camera, "source": found.source}},
        found.number,
        written={PAYLOAD: npz_bytes(**arrays)},
    )


def video_times_ns(path: Path, number: Ints, video_ns: Ints) -> Ints:
    """The times of these frames [frame] of a video, which are counted from 0."""
    if number[0] == 1 and number[-1] == len(video_ns):  # all frames, counted from 1
        number = number - 1
    if number[0] < 0 or number[-1] >= len(video_ns):
        raise InputError(
            f"{path} reaches frame {number[-1]}, and its camera's video has {len(video_ns)}. "
            "Check that they are of one recording."
        )
    return video_ns[number]
