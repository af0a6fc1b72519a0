"""Every camera's picture of one moment, with the skeleton on it. Made only when asked for."""

from collections.abc import Sequence

import cv2
import numpy as np

import rfcalib
from rfcapture import Take
from rfcore import skeleton
from rfcore.arrays import Floats
from rfrig.web.pictures import jpeg, thumbnail

_SIDE_COLOURS = {"r_": (125, 255, 107), "l_": (53, 214, 255)}


def stills(
    take: Take, time_ns: int, cameras: Sequence[rfcalib.Camera] = (), pose_m: Floats | None = None
) -> list[dict[str, str]]:
    """`pose_m` is [person, keypoint, xyz] in the cameras' world frame."""
    found, calibrated = [], {camera.name: camera for camera in cameras}
    for source in rfcalib.take_sources(take):
        for frame, image in source.frames([int(np.abs(source.time_ns - time_ns).argmin())]):
            small = thumbnail(image)
            if pose_m is not None and source.name in calibrated:
                pixels = calibrated[source.name].project(pose_m) * len(small) / len(image)
                for a, b in skeleton.BONES:
                    ends = pixels[:, [a, b]]
                    lines = ends[(np.abs(ends) < 1e4).all(axis=(1, 2))].round().astype(np.int32)
                    colour = _SIDE_COLOURS.get(skeleton.KEYPOINTS[b][:2], (255, 255, 255))
                    cv2.polylines(small, list(lines), False, colour, 1, cv2.LINE_AA)
            late_ms = (source.time_ns[frame] - time_ns) / 1e6
            found.append({"caption": f"{source.name}, {late_ms:+z.0f} ms", "picture": jpeg(small)})
    return found
