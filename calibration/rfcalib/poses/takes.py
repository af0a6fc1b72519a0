"""The labels of a study's takes, kept under poses/ and made again when their inputs change."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock

import rfcalib
from rfcalib.poses.data.poses import SIMULATOR_TRUTH, DamagedFileError, Poses, read_header
from rfcalib.poses.data.settings import METHOD, PoseSettings
from rfcore.errors import InputError
from rfcore.files import fingerprint

if TYPE_CHECKING:
    from rfcalib.poses.people.subjects import Area
    from rfcapture import Study, Take

PERIOD_NS = 100_000_000


def poses_path(study: Study, take: Take) -> Path:
    return study.poses_dir / f"{take.id}.npz"


def stored_settings(study: Study, take: Take) -> PoseSettings:
    """Those that the take was last labelled with, which stay in force; else the defaults."""
    with suppress(DamagedFileError):
        return PoseSettings(**read_header(poses_path(study, take)).details.get("settings", {}))
    return PoseSettings()


def poses_fingerprint(study: Study, take: Take, settings: PoseSettings | None = None) -> str:
    """The fingerprint that `ensure_poses` will give, without computing anything."""
    with suppress(DamagedFileError):
        if (header := read_header(poses_path(study, take))).source == SIMULATOR_TRUTH:
            return header.fingerprint
    return fingerprint(
        METHOD,
        take.fingerprint,
        (take.start_ns, take.end_ns),
        rfcalib.cameras_fingerprint(study, take),
        asdict(settings or stored_settings(study, take)),
        _area(study),
    )


def has_fresh_poses(study: Study, take: Take, settings: PoseSettings | None = None) -> bool:
    """Whether `ensure_poses` has only to read a file."""
    with suppress(DamagedFileError):
        stored = read_header(poses_path(study, take)).fingerprint
        return stored == poses_fingerprint(study, take, settings)
    return False


def ensure_poses(
    study: Study, take: Take, settings: PoseSettings | None = None, models: Path | None = None
) -> Poses:
    """The take's labels on the 10 Hz grid. With nobody in the take, the person axis is empty."""
    path = poses_path(study, take)
    if not has_fresh_poses(study, take, settings):
        if len(take.cameras) < 2:
            raise InputError(
                f"{take.id} has video from {len(take.cameras)} cameras; labels need at least two."
            )
        calibration = rfcalib.ensure_cameras(study, take)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.stem}.lock")):
            if not has_fresh_poses(study, take, settings):
                settings = settings or stored_settings(study, take)
                made_from = poses_fingerprint(study, take, settings)
                try:
                    poses = _label(study, take, calibration.cameras, settings, models)
                except InputError as error:
                    raise InputError(f"{take.id} cannot be labelled. {error}") from error
                replace(poses, fingerprint=made_from).save(path)
    return Poses.load(path)


def _area(study: Study) -> Area | None:
    return None if (area := study.rig.area) is None else (area.x_m, area.y_m)


def _label(
    study: Study,
    take: Take,
    cameras: tuple[rfcalib.Camera, ...],
    settings: PoseSettings,
    models: Path | None,
) -> Poses:
    from rfcalib.footage.ticks import Footage
    from rfcalib.poses.pipeline import cache_beside, label_video

    calibrated = {camera.name: camera for camera in cameras}
    sources = [source for source in rfcalib.take_sources(take) if source.name in calibrated]
    if len(sources) < 2:
        raise InputError(
            f"Of its cameras, {len(sources)} are calibrated; labels need at least two. "
            "Run `rfcapture record --board`, then `rfcalib cameras`."
        )
    start_ns, end_ns = take.span_ns
    first_ns = -(-start_ns // PERIOD_NS) * PERIOD_NS
    footage = Footage.of(
        [calibrated[s.name] for s in sources], sources, first_ns, end_ns, PERIOD_NS
    )
    # The detector sees the whole take, so that another trim does not run it again.
    ticks = slice(*np.searchsorted(footage.time_ns, [take.start_ns, take.end_ns + 1]))
    if ticks.start >= ticks.stop:
        raise InputError("It is trimmed to nothing. Correct its row in takes.csv.")
    poses = label_video(
        footage,
        settings,
        cache=cache_beside(poses_path(study, take)),
        video_fingerprint=take.fingerprint,
        models=models,
        area=_area(study),
        ticks=ticks,
    )
    notes = [
        f"{name} is left out: it is not calibrated."
        for name in take.cameras
        if name not in calibrated
    ]
    return replace(poses, notes=(*notes, *poses.notes))
