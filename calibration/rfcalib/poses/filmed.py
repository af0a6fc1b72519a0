"""A take's poses from its cameras: from the keypoints that were imported, or else by a detector."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import rfcalib
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.data.poses import Poses
from rfcalib.poses.data.settings import METHOD, Area, Cast, PoseSettings
from rfcapture.subjects import SUBJECTS_FILE, identify, names_in
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfcore.text import name_key
from rfsync import SAMPLE_PERIOD_NS

if TYPE_CHECKING:
    from rfcapture import Study, Take
    from rfcapture.rig import AreaConfig
    from rfcapture.streams import KeypointStream


def camera_count(take: Take) -> int:
    return len(take.given_keypoints or take.cameras)


def cast_of(study: Study, take: Take, stored: Poses | None) -> Cast:
    """`[area]` is that of the scene being recorded. Earlier scenes keep the one that they had."""
    try:
        named = identify({take.id: take.subject}, study.root / SUBJECTS_FILE)[take.id]
    except InputError:  # the build asks about it
        named = names_in(take.subject)
    by_scene = {name_key(scene): own for scene, own in study.rig.areas.items()}
    area = _bounds(by_scene.get(name_key(take.scene), study.rig.area))
    had = (
        stored_area(stored)
        if stored and "area" in stored.details
        else _bounds(take.rig.area) or area
    )
    if had != area and name_key(take.scene) not in by_scene:
        area = area if study.takes()[-1].scene == take.scene else had
    return Cast(area, len(named) or None)


def _bounds(area: AreaConfig | None) -> Area | None:
    return None if area is None else (area.x_m, area.y_m)


def stored_area(poses: Poses) -> Area | None:
    area = poses.details.get("area")
    return area and ((area[0][0], area[0][1]), (area[1][0], area[1][1]))


def filmed_fingerprint(study: Study, take: Take, settings: PoseSettings, cast: Cast) -> str:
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
        asdict(cast),
        *own_revision,
    )


def filmed_poses(
    study: Study, take: Take, settings: PoseSettings, cast: Cast, models: Path | None, cache: Path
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
    footage = replace(footage, origin_ns=start_ns)
    # The detector sees the whole take, so that another trim does not run it again.
    ticks = slice(*np.searchsorted(footage.time_ns, [take.start_ns, take.end_ns + 1]))
    if ticks.start >= ticks.stop:
        raise InputError("It is trimmed to nothing. Correct its row in takes.csv.")
    if given:
        streams = [given[source.name] for source in sources]
        keys = "frame", "pixels", "confidence"
        detections = Detections.given((len(stream), *stream.arrays(*keys)) for stream in streams)
        footage = replace(footage, time_ns=footage.time_ns[ticks])
        source = streams[0].settings["source"]
        poses = label_detections(footage, detections, source, settings, cast)
    else:
        poses = label_video(
            footage,
            settings,
            cache=cache,
            video_fingerprint=take.fingerprint,
            models=models,
            cast=cast,
            ticks=ticks,
        )
    notes = [f"{s.name} is left out: it is not calibrated." for s in every if s not in sources]
    return replace(poses, notes=(*notes, *poses.notes))


def _as_source(take: Take, stream: KeypointStream) -> rfcalib.Source:
    from rfcalib.footage.video import picture_size

    video = take.cameras.get(stream.camera)
    size = None if video is None else picture_size(video.video_path)
    frames = stream.time_ns, stream.frame_number
    return rfcalib.Source(
        stream.camera,
        "keypoints",
        (stream.payload,),
        size,
        *frames,
        "video" if stream.estimated else "timestamps",
    )
