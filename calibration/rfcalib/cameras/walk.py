"""Placing a moved camera from an ordinary take of one person, whom the other cameras locate."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rfcalib.cameras.calibration import CameraCalibration
from rfcalib.cameras.camera import Camera
from rfcalib.cameras.relocation import relocate_camera
from rfcalib.footage.sources import Source, take_sources
from rfcalib.footage.ticks import Footage
from rfcalib.footage.video import brightened
from rfcalib.poses.data.settings import PoseSettings
from rfcalib.poses.detect.blazepose import BlazePose, Crop
from rfcalib.poses.detect.weights import load_weights
from rfcalib.poses.pipeline import label_video
from rfcapture import Take
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError, suggestion
from rfcore.progress import track
from rfcore.skeleton import KEYPOINTS
from rfsync import SAMPLE_PERIOD_NS, interpolate

_LONGEST_NS = 60 * 10**9
_MIN_CONFIDENCE = 0.25


def relocate_by_walk(
    take: Take, cameras: Sequence[Camera], moved: Sequence[str]
) -> CameraCalibration:
    """`cameras`, with those named in `moved` where the take's first minute shows them to be."""
    by_name = {camera.name: camera for camera in cameras}
    sources = {source.name: source for source in take_sources(take) if source.name in by_name}
    for name in moved:
        if name not in sources:
            raise InputError(f"It has no calibrated camera '{name}'. {suggestion(name, sources)}")
    if len(others := [source for name, source in sources.items() if name not in moved]) < 3:
        raise InputError(f"It has {len(others)} other cameras; 3 are needed. Use a board take.")
    end_ns = min(take.end_ns, take.start_ns + _LONGEST_NS)
    footage = Footage.of(
        [by_name[s.name] for s in others], others, take.start_ns, end_ns, SAMPLE_PERIOD_NS
    )
    poses = label_video(footage, PoseSettings())
    if (people := poses.position_m.shape[1]) != 1:
        raise InputError(f"It shows {people} people. Use a take of one person walking about.")
    notes = list(poses.notes)
    for name in moved:
        source = sources[name]
        frames = np.flatnonzero((source.time_ns >= take.start_ns) & (source.time_ns <= end_ns))
        frames = frames[:: 1 + len(frames) // 600]
        points_m = interpolate(poses.time_ns, poses.position_m[:, 0], source.time_ns[frames])
        camera = by_name[name].for_size(source.size or by_name[name].size)
        found = relocate_camera(camera, points_m, _keypoints(source, frames))
        by_name[name] = found.camera
        notes.append(
            f"{name} moved by {found.moved_m:.3f} m and turned by "
            f"{np.degrees(found.turned_rad):.2f} degrees; it was placed again from the person's "
            f"keypoints, which it now sees within {found.median_px:.1f} px (median)."
        )
    return CameraCalibration(tuple(by_name.values()), notes=tuple(notes), world="previous")


def _keypoints(source: Source, frames: Ints) -> Floats:
    """[frame, keypoint, xy]. The person is followed in 2D: no calibration can steer the crops."""
    network, crop = BlazePose(load_weights(None)), None
    pixels = np.full((len(source), len(KEYPOINTS), 2), np.nan)
    for index, image in track(source.frames(frames), f"Keypoints in {source.name}", len(frames)):
        image = brightened(image)
        if crop is None:
            height, width = image.shape[:2]
            whole = Crop.square(np.array([width, height]) / 2, max(width, height))
            crop = next(iter(network.find(image, whole)), None)
        # The network's errors differ between a picture and its mirror image, so they cancel.
        body = crop and network.locate(image, crop, mirrored=bool(index % 2))
        crop = body.crop if body else None
        if body:
            pixels[index] = np.where(
                body.confidence[:, None] > _MIN_CONFIDENCE, body.pixels, np.nan
            )
    return pixels[frames]
