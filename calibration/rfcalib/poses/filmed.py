"""A take's poses from its cameras: from the keypoints that were imported, or else by a detector."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import rfcalib
from rfcalib.poses.data.poses import Poses
from rfcalib.poses.data.settings import METHOD, PoseSettings
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfsync import SAMPLE_PERIOD_NS

if TYPE_CHECKING:
    from rfcalib.poses.data.detections import Detections
    from rfcalib.poses.people.subjects import Area
    from rfcapture import Study, Take
    from rfcapture.streams import KeypointStream


def camera_count(take: Take) -> int:
    return len(take.given_keypoints or take.cameras)


def filmed_fingerprint(study: Study, take: Take, settings: PoseSettings) -> str:
    own_revision = []
    if ":" in settings.detector:  # ours follow METHOD
        from rfcalib.poses.detect.detectors import detector_class

        own_revision.append(detector_class(settings.detector).revision)
    return fingerprint(
        METHOD,
        take.fingerprint,
        (take.start_ns, take.end_ns),
        rfcalib.cameras_fingerprint(study, take),
        asdict(settings),
        _area(study),
        *own_revision,
    )


def filmed_poses(
    study: Study, take: Take, settings: PoseSettings, models: Path | None, cache: Path
) -> Poses:
    """On the 10 Hz grid, in the calibration's world. `cache` keeps a detector's results."""
    from rfcalib.footage.ticks import Footage
    from rfcalib.poses.pipeline import label_detections, label_video

    calibrated = {camera.name: camera for camera in rfcalib.ensure_cameras(study, take).cameras}
    given = take.given_keypoints
    every = [_as_source(take, stream) for stream in given.values()] or rfcalib.take_sources(take)
    sources = [source for source in every if source.name in calibrated]
    if len(sources) < 2:
        raise InputError(
            f"Of its cameras, {len(sources)} are calibrated; labels need at least two. "
            "Run `rfcapture record --board`, then `rfcalib cameras`."
        )
    start_ns, end_ns = take.span_ns
    first_ns = -(-start_ns // SAMPLE_PERIOD_NS) * SAMPLE_PERIOD_NS
    cameras = [calibrated[source.name] for source in sources]
    footage = Footage.of(cameras, sources, first_ns, end_ns, SAMPLE_PERIOD_NS)
    # The detector sees the whole take, so that another trim does not run it again.
    ticks = slice(*np.searchsorted(footage.time_ns, [take.start_ns, take.end_ns + 1]))
    if ticks.start >= ticks.stop:
        raise InputError("It is trimmed to nothing. Correct its row in takes.csv.")
    if given:
        streams = [given[source.name] for source in sources]
        detections = _detections(streams, footage.frame_at)
        footage = replace(footage, time_ns=footage.time_ns[ticks])
        source = streams[0].settings["source"]
        poses = label_detections(footage, detections, source, settings, _area(study))
    else:
        poses = label_video(
            footage,
            settings,
            cache=cache,
            video_fingerprint=take.fingerprint,
            models=models,
            area=_area(study),
            ticks=ticks,
        )
    notes = [f"{s.name} is left out: it is not calibrated." for s in every if s not in sources]
    return replace(poses, notes=(*notes, *poses.notes))


def _area(study: Study) -> Area | None:
    return None if (area := study.rig.area) is None else (area.x_m, area.y_m)


def _as_source(take: Take, stream: KeypointStream) -> rfcalib.Source:
    from rfcalib.footage.video import picture_size

    video = take.cameras.get(stream.camera)
    size = None if video is None else picture_size(video.video_path)
    frames = stream.time_ns, stream.frame_number
    return rfcalib.Source(
        stream.camera, "keypoints", (stream.payload,), size, *frames, "timestamps"
    )


def _detections(streams: list[KeypointStream], frame_at: np.ndarray) -> Detections:
    """Those of the frames [camera, tick] that lie nearest to the ticks."""
    from rfcalib.poses.data.detections import Detections

    keys = "frame", "pixels", "confidence"
    found = Detections.given((len(stream), *stream.arrays(*keys)) for stream in streams)
    used = np.zeros((len(streams), max(map(len, streams)) + 1), bool)
    np.put_along_axis(used, frame_at, True, axis=1)  # -1 marks the spare last column
    return found[used[found.camera, found.frame]]
