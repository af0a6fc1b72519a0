"""Footage to labels: the detector, its cache, and the reconstruction."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.data.poses import DamagedFileError, Poses, read_npz
from rfcalib.poses.data.settings import DETECTION_METHOD, Cast, PoseSettings
from rfcalib.poses.detect.detectors import detector_class
from rfcalib.poses.reconstruct.reconstruction import reconstruct
from rfcalib.poses.reconstruct.starts import MAX_START_S, find_starts
from rfcalib.poses.triangulate.anipose_solver import triangulate_with_anipose
from rfcore.arrays import Floats
from rfcore.errors import InputError, import_extra
from rfcore.files import fingerprint


class _Detected(NamedTuple):
    detections: Detections
    starts_s: Floats  # [camera]
    steering: str  # the calibration that steered the crops
    sound: bool = False  # whether that calibration then gave labels


def label_detections(
    footage: Footage,
    detections: Detections,
    source: str,
    settings: PoseSettings,
    cast: Cast | None = None,
    starts_s: Floats | None = None,
) -> Poses:
    """`starts_s` [camera] are added to the cameras' times; by default they are sought."""
    solver = triangulate_with_anipose if settings.solver == "anipose" else None
    starts_s = find_starts(footage, detections) if starts_s is None else starts_s
    footage, cast = footage.started(starts_s), cast or Cast()
    poses = reconstruct(
        footage,
        footage.at_ticks(detections),
        people=settings.people or cast.named,
        area=cast.area,
        priors=settings.priors,
        solver=solver,
    )
    details = {"settings": asdict(settings), "area": cast.area, **poses.details}
    if starts_s.any():
        by_name = {c.name: round(s, 3) for c, s in zip(footage.cameras, starts_s, strict=True)}
        found = ", ".join(f"{name} {s:+.2f} s" for name, s in by_name.items() if s)
        poses = replace(poses, notes=(f"Starts found from the motion: {found}.", *poses.notes))
        details["starts_s"] = by_name
        if not any(one.has_timestamps for one in footage.sources):
            details["time_error_s"] = MAX_START_S / 2
    return replace(poses, source=source, details=details)


def label_video(
    footage: Footage,
    settings: PoseSettings,
    *,
    cache: Path | None = None,
    video_fingerprint: str = "",
    models: Path | None = None,
    cast: Cast | None = None,
    ticks: slice = slice(None),
) -> Poses:
    """Label `ticks` of the footage. The 2D detections of all of it are kept in `cache`."""
    if settings.solver == "anipose":
        import_extra("aniposelib", "anipose")  # before the detector's long work
    detector = detector_class(settings.detector)(settings, models)
    names = [camera.name for camera in footage.cameras]
    effort = detector.effort(len(names))
    inputs = fingerprint(DETECTION_METHOD, video_fingerprint, names, settings.detector, effort)

    def label(found: _Detected) -> Poses:
        wanted = replace(footage, time_ns=footage.time_ns[ticks])
        return label_detections(
            wanted, found.detections, detector.source, settings, cast, found.starts_s
        )

    def store(found: _Detected, sound: bool) -> None:
        if cache:
            about = {"inputs": inputs, "steering": found.steering, "starts_s": found.starts_s}
            found.detections.save(cache, sound=sound, **about)

    if cached := _cached(cache, inputs, footage):
        if cached.steering == footage.calibration or not detector.steered:
            return label(cached)
        # Crops that another calibration steered serve, unless they may be why a camera disagrees.
        with suppress(InputError):
            if cached.sound and _all_agree(poses := label(cached)):
                return poses
    found = _Detected(detector.detect(footage), np.zeros(len(names)), footage.calibration)
    if not all(source.has_timestamps for source in footage.sources):
        starts_s = find_starts(footage, found.detections)
        # Cameras that are seconds apart agree on nobody, and so steer no crops.
        if detector.steered and (starts_s.any() or not _labels_well(label, found)):
            starts_s = find_starts(footage, detector.detect_unsteered(footage))
        if starts_s.any():
            found = _Detected(detector.detect(footage.started(starts_s)), starts_s, found.steering)
    store(found, sound=False)
    poses = label(found)
    store(found, sound=len(poses.person_id) > 0)
    return poses


def _labels_well(label: Callable[[_Detected], Poses], found: _Detected) -> bool:
    try:
        poses = label(found)
    except InputError:
        return False
    return _all_agree(poses) and np.isfinite(poses.position_m).any(axis=(1, 2, 3)).mean() > 0.7


def _all_agree(poses: Poses) -> bool:
    cameras = poses.details["cameras"].values()
    return all(camera["left_out_from_s"] is None for camera in cameras)


def _cached(path: Path | None, inputs: str, footage: Footage) -> _Detected | None:
    """What the file holds, if it was made from these inputs."""
    if path is not None:
        with suppress(DamagedFileError), read_npz(path) as file:
            if str(file["inputs"]) == inputs:
                detections = Detections.load(path)
                starts_s = (
                    file["starts_s"] if "starts_s" in file else find_starts(footage, detections)
                )
                return _Detected(detections, starts_s, str(file["steering"]), bool(file["sound"]))
    return None


def cache_beside(path: Path) -> Path:
    return path.with_name(f"{path.stem}.2d.npz")
