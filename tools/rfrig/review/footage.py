"""Every camera's picture of any sample of one take."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import numpy as np

import rfcalib
from rfcalib.poses.overlay import Playback, Still, camera_delays_s
from rfcapture import Study, Take
from rfcore.arrays import Floats, Image
from rfcore.errors import RigError
from rfcore.workers import cores
from rfrig.review.seeking import seeking_source
from rfrig.review.views import TakeView

_MARGIN = 1.5  # a crop's side, over the skeleton's
_LEAST_SHARE = 0.25  # of the picture's height, in a crop


class TakeFootage:
    def __init__(self, study: Study, take: Take, view: TakeView) -> None:
        self._view, delays_s, offset_s = view, {}, 0.0
        self._files, cameras = ExitStack(), view.cameras
        with suppress(RigError, OSError):
            # Measured poses are in the cameras' world only if they were fitted to it.
            in_world = not take.given_poses or rfcalib.uses_cameras(study, take)
            if not cameras and take.cameras and in_world and np.isfinite(view.pose_m).any():
                cameras = {one.name: one for one in rfcalib.ensure_cameras(study, take).cameras}
        with suppress(RigError, OSError):
            details = rfcalib.Poses.load(rfcalib.poses_path(study, take)).details
            delays_s = camera_delays_s(details)
            if details.get("time_error_s") and rfcalib.has_fresh_poses(study, take):
                # Videos without timestamps were moved to the radar's clock, with their labels.
                offset_s = rfcalib.ensure_placement(study, take).label_offset_ns / 1e9
        self._playbacks = [
            Playback(
                name,
                partial(seeking_source, stream, self._files),
                cameras.get(name),
                delays_s.get(name, 0.0) + offset_s,
            )
            for name, stream in take.cameras.items()
        ]

    def at(self, sample: int) -> dict[str, Still]:
        time_ns = int(self._view.pose_time_ns[sample])
        with ThreadPoolExecutor(cores()) as pool:
            stills = list(pool.map(lambda playback: playback.at(time_ns), self._playbacks))
        return {
            playback.name: still for playback, still in zip(self._playbacks, stills, strict=True)
        }

    def close(self) -> None:
        for playback in self._playbacks:
            playback.close()
        self._files.close()


def around_people(image: Image, pixels: Floats) -> tuple[Image, Floats]:
    """The part of a picture around keypoints [..., xy], and its top left corner [xy]."""
    size = np.array(image.shape[1::-1])
    inside = pixels[((pixels >= 0) & (pixels < size)).all(axis=-1)]
    if not len(inside):
        return image, np.zeros(2)
    low, high = inside.min(axis=0), inside.max(axis=0)
    sides = np.minimum(max(_MARGIN * (high - low).max(), _LEAST_SHARE * size[1]), size).astype(int)
    left, top = corner = np.clip((low + high - sides) / 2, 0, size - sides).astype(int)
    return image[top : top + sides[1], left : left + sides[0]], corner
