"""Footage to labels: the detector, its cache, and the reconstruction."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.data.poses import DamagedFileError, Poses, read_npz
from rfcalib.poses.data.settings import METHOD, PoseSettings
from rfcalib.poses.detect.detectors import detector_class
from rfcalib.poses.people.subjects import Area
from rfcalib.poses.reconstruct.reconstruction import reconstruct
from rfcalib.poses.triangulate.anipose_solver import triangulate_with_anipose
from rfcore.errors import InputError, import_extra
from rfcore.files import fingerprint


def label_detections(
    footage: Footage,
    detections: Detections,
    source: str,
    settings: PoseSettings,
    area: Area | None = None,
) -> Poses:
    solver = triangulate_with_anipose if settings.solver == "anipose" else None
    poses = reconstruct(
        footage,
        detections,
        people=settings.people,
        area=area,
        priors=settings.priors,
        solver=solver,
    )
    return replace(poses, source=source, details={"settings": asdict(settings), **poses.details})


def label_video(
    footage: Footage,
    settings: PoseSettings,
    *,
    cache: Path | None = None,
    video_fingerprint: str = "",
    models: Path | None = None,
    area: Area | None = None,
    ticks: slice = slice(None),
) -> Poses:
    """Label `ticks` of the footage. The 2D detections of all of it are kept in `cache`."""
    if settings.solver == "anipose":
        import_extra("aniposelib", "anipose")  # before the detector's long work
    detector = detector_class(settings.detector)(settings, models)
    names = [camera.name for camera in footage.cameras]
    effort = detector.effort(len(names))
    inputs = fingerprint(METHOD, video_fingerprint, names, settings.detector, effort)

    def label(detections: Detections) -> Poses:
        wanted = replace(footage, time_ns=footage.time_ns[ticks])
        return label_detections(wanted, detections, detector.source, settings, area)

    def store(detections: Detections, sound: bool) -> None:
        if cache:
            detections.save(cache, inputs=inputs, steering=footage.calibration, sound=sound)

    if cached := _cached(cache, inputs):
        if cached.steering == footage.calibration or not detector.steered:
            return label(cached.detections)
        # Crops that another calibration steered serve, unless they may be why a camera disagrees.
        with suppress(InputError):
            if cached.sound and _all_agree(poses := label(cached.detections)):
                return poses
    detections = detector.detect(footage)
    store(detections, sound=False)
    poses = label(detections)
    store(detections, sound=len(poses.person_id) > 0)
    return poses


def _all_agree(poses: Poses) -> bool:
    cameras = poses.details["cameras"].values()
    return all(camera["left_out_from_s"] is None for camera in cameras)


class _Cached(NamedTuple):
    detections: Detections
    steering: str  # the calibration that steered the crops
    sound: bool  # whether that calibration then gave labels


def _cached(path: Path | None, inputs: str) -> _Cached | None:
    """What the file holds, if it was made from these inputs."""
    if path is not None:
        with suppress(DamagedFileError), read_npz(path) as file:
            if str(file["inputs"]) == inputs:
                return _Cached(Detections.load(path), str(file["steering"]), bool(file["sound"]))
    return None


def cache_beside(path: Path) -> Path:
    return path.with_name(f"{path.stem}.2d.npz")
