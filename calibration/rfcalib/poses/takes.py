"""The labels of a study's takes, kept under poses/ and made again when their inputs change.

A take's labels are its measured poses, or else those of its cameras. A file under poses/ that was
not made from these, or was edited since, is someone's work: it is used as it is and never replaced.
"""

from __future__ import annotations

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import rfcalib
from rfcalib.poses.data.poses import DamagedFileError, Poses
from rfcalib.poses.data.settings import PoseSettings
from rfcalib.poses.filmed import (
    camera_count,
    cast_of,
    filmed_fingerprint,
    filmed_poses,
    stored_area,
)
from rfcalib.poses.measured import measured_poses
from rfcore.derived import up_to_date
from rfcore.errors import InputError
from rfcore.files import fingerprint

if TYPE_CHECKING:
    from rfcapture import Study, Take

_FIRST_SOURCES = ("blazepose-full", "mediapipe-full")  # of rfrig 0.1.0, which stored no checksum


def poses_path(study: Study, take: Take) -> Path:
    """Where the study keeps a take's labels.

    Args:
        study: The study.
        take: One of its takes.

    Returns:
        The path of an .npz file, which need not exist yet.

    Examples:
        >>> rfcalib.poses_path(study, take).exists()
    """
    return study.poses_dir / f"{take.id}.npz"


def can_be_labelled(study: Study, take: Take) -> bool:
    """Whether the take has labels, or something to make them from.

    Args:
        study: The study.
        take: One of its takes.

    Returns:
        False if it has no camera, no imported poses and no poses file.

    Examples:
        >>> rfcalib.can_be_labelled(study, take)
    """
    return bool(take.given_poses or camera_count(take)) or poses_path(study, take).exists()


def uses_cameras(study: Study, take: Take) -> bool:
    """Whether the take's labels rest on a camera calibration.

    Args:
        study: The study.
        take: One of its takes.

    Returns:
        True if a new calibration would change them.

    Examples:
        >>> rfcalib.uses_cameras(study, take)
    """
    if take.given_poses:
        return camera_count(take) >= 2 and bool(study.takes(board=True))
    return camera_count(take) > 0 and not _is_foreign(_stored(study, take))


def stored_settings(study: Study, take: Take) -> PoseSettings:
    """Those that the take was last labelled with, which stay in force; else the defaults."""
    return _settings(_stored(study, take))


def poses_fingerprint(study: Study, take: Take, settings: PoseSettings | None = None) -> str:
    """The fingerprint that `ensure_poses` will give, without computing anything.

    Args:
        study: The study.
        take: One of its takes.
        settings: As for `ensure_poses`.

    Returns:
        A digest of the labels' inputs.

    Examples:
        >>> rfcalib.poses_fingerprint(study, take)
    """
    return _fingerprint(study, take, _stored(study, take), settings)


def has_fresh_poses(study: Study, take: Take, settings: PoseSettings | None = None) -> bool:
    """Whether `ensure_poses` has only to read a file.

    Args:
        study: The study.
        take: One of its takes.
        settings: As for `ensure_poses`.

    Returns:
        False if the labels are missing or stale.

    Examples:
        >>> rfcalib.has_fresh_poses(study, take)
    """
    return _fresh(study, take, settings) is not None


def ensure_poses(
    study: Study, take: Take, settings: PoseSettings | None = None, models: Path | None = None
) -> Poses:
    """The take's labels. With nobody in the take, the person axis is empty.

    Args:
        study: The study.
        take: One of its takes.
        settings: How to label; by default as this take was last labelled.
        models: The folder of the networks' files, in place of the download.

    Returns:
        The poses in the world frame, computed first if they are missing or stale.

    Examples:
        >>> rfcalib.ensure_poses(study, take).position_m
    """
    path = poses_path(study, take)
    if fresh := _fresh(study, take, settings):
        return fresh
    if not take.given_poses and camera_count(take) < 2:
        raise InputError(
            f"{take.id} has video from {camera_count(take)} cameras; labels need at least two."
        )
    if filmed := not take.given_poses or uses_cameras(study, take):
        rfcalib.ensure_cameras(study, take)  # its refusal names the board take, not this one

    def write() -> None:
        stored = _stored(study, take)
        chosen, made_from = (
            settings or _settings(stored),
            _fingerprint(study, take, stored, settings),
        )
        cache = path.with_name(f"{path.stem}.2d.npz")
        try:
            poses = _filmed(study, take, chosen, stored, models, cache) if filmed else None
            if stream := take.given_poses:
                poses = measured_poses(stream, study.rig.label_skeleton, poses)
        except InputError as error:
            raise InputError(f"{take.id} cannot be labelled. {error}") from error
        assert poses
        if stored and _is_foreign(stored):
            path.rename(path.with_name(f"{path.stem}.{_checksum(stored)[:8]}.npz"))
        details = {**poses.details, "checksum": _checksum(poses)}
        replace(poses, fingerprint=made_from, details=details).save(path)

    return up_to_date(path, lambda: _fresh(study, take, settings), write)


def _filmed(
    study: Study, take: Take, settings: PoseSettings, stored: Poses | None, *files: Any
) -> Poses:
    cast = cast_of(study, take, stored)
    poses = filmed_poses(study, take, settings, cast, *files)
    if stored and len(stored.person_id) and not len(poses.person_id):
        # An area that holds nobody of this take was meant for another room.
        before = filmed_poses(
            study, take, settings, replace(cast, area=stored_area(stored)), *files
        )
        note = "Nobody is in the area that rig.toml gives now, so its earlier area is used."
        return replace(before, notes=(note, *before.notes)) if len(before.person_id) else poses
    return poses


def _stored(study: Study, take: Take) -> Poses | None:
    """None if the file is missing, or damaged and so to be made again."""
    path = poses_path(study, take)
    try:
        return Poses.load(path)
    except DamagedFileError as error:
        if _holds_other_arrays(path):
            raise InputError(
                f"{path} is not a poses file of rfrig, and is left alone. Move it elsewhere. "
                f"To use it, then run: rfcapture import --take {take.id} --poses FILE"
            ) from error
        return None


def _holds_other_arrays(path: Path) -> bool:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            return bool(set(file) - {"format_version"}) and not {"details", "views"} <= set(file)
    except Exception:  # whatever the damage leads to
        return False


def _checksum(poses: Poses) -> str:
    digest = hashlib.sha256(np.nan_to_num(poses.position_m.astype("<f4"), nan=1e9).tobytes())
    return fingerprint(digest.hexdigest(), poses.source, poses.time_ns[:1])


def _is_foreign(stored: Poses | None) -> bool:
    if stored is None:
        return False
    if "checksum" in stored.details:
        return stored.details["checksum"] != _checksum(stored)
    return not (stored.source in _FIRST_SOURCES and "settings" in stored.details)


def _settings(stored: Poses | None) -> PoseSettings:
    return PoseSettings(**stored.details.get("settings", {})) if stored else PoseSettings()


def _fingerprint(
    study: Study, take: Take, stored: Poses | None, settings: PoseSettings | None
) -> str:
    settings = settings or _settings(stored)
    if take.given_poses:
        filmed = uses_cameras(study, take) and filmed_fingerprint(
            study, take, settings, cast_of(study, take, stored)
        )
        return fingerprint(take.fingerprint, study.rig.label_skeleton.to_dict(), filmed)
    if stored and _is_foreign(stored):
        # A file that names its take was written with it.
        return take.fingerprint if stored.fingerprint == take.fingerprint else _checksum(stored)
    return filmed_fingerprint(study, take, settings, cast_of(study, take, stored))


def _fresh(study: Study, take: Take, settings: PoseSettings | None) -> Poses | None:
    if (stored := _stored(study, take)) is None:
        return None
    wanted = _fingerprint(study, take, stored, settings)
    if _is_foreign(stored) and not take.given_poses and stored.fingerprint != wanted:
        note = (
            f"poses/{take.id}.npz was edited or made elsewhere, and is used as it is. "
            "Delete it to have the take labelled again."
        )
        return replace(stored, fingerprint=wanted, notes=(*stored.notes, note))
    return stored if stored.fingerprint == wanted else None
