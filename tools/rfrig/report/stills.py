"""Every camera's picture of one moment, with the skeleton on it. Made only when asked for."""

from collections.abc import Sequence

import numpy as np

import rfcalib
from rfcapture import Take
from rfcore.arrays import Floats
from rfcore.drawing import draw_skeleton
from rfcore.skeleton import BODY, Skeleton
from rfrig.web.pictures import jpeg, thumbnail


def stills(
    take: Take,
    time_ns: int,
    cameras: Sequence[rfcalib.Camera] = (),
    pose_m: Floats | None = None,
    skeleton: Skeleton = BODY,
) -> list[dict[str, str]]:
    """`pose_m` is [person, keypoint, xyz] in the cameras' world frame."""
    found, calibrated = [], {camera.name: camera for camera in cameras}
    for source in rfcalib.take_sources(take):
        for frame, image in source.frames([int(np.abs(source.time_ns - time_ns).argmin())]):
            small = thumbnail(image)
            if pose_m is not None and source.name in calibrated:
                pixels = calibrated[source.name].project(pose_m) * len(small) / len(image)
                draw_skeleton(small, pixels, skeleton)
            late_ms = (source.time_ns[frame] - time_ns) / 1e6
            found.append({"caption": f"{source.name}, {late_ms:+z.0f} ms", "picture": jpeg(small)})
    return found
