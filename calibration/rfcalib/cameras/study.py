"""A study's calibrations: one for each board take, made when it is first needed."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from rfcalib.cameras import history
from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.boards.sightings import Sightings, find_board
from rfcalib.cameras.calibration import CameraCalibration
from rfcalib.cameras.files import load_cameras
from rfcalib.cameras.history import Basis, Step
from rfcalib.footage.sources import take_sources
from rfcapture import Study, Take
from rfcapture.names import same_name
from rfcore.derived import up_to_date
from rfcore.errors import InputError
from rfcore.files import fingerprint

CLOSE_UP_COVERAGE = 0.5
LATEST_FILE = "cameras.toml"


def ensure_cameras(study: Study, take: Take) -> CameraCalibration:
    """The calibration that held when `take` was recorded; computed first if missing or stale.

    Args:
        study: The study.
        take: One of its takes.

    Returns:
        The calibration, with its `cameras`.

    Examples:
        >>> rfcalib.ensure_cameras(study, take).cameras
    """
    step = history.step_for(study, take)
    calibration = _ensure(study, step)
    if step.fingerprint == history.steps(study)[-1].fingerprint:
        path = study.calibration_dir / LATEST_FILE
        if _current(path, step.fingerprint) is None:
            calibration.save(path)
    if step.take.recorded_ns > take.recorded_ns:
        return calibration.noted(f"{take.id} uses the later calibration from {step.take.id}.")
    return calibration


def cameras_fingerprint(study: Study, take: Take) -> str:
    """The fingerprint that `ensure_cameras` gives, without calibrating.

    Args:
        study: The study.
        take: One of its takes.

    Returns:
        A digest of the calibration's inputs.

    Examples:
        >>> rfcalib.cameras_fingerprint(study, take)
    """
    return history.step_for(study, take).fingerprint


def calibrate_study(study: Study) -> CameraCalibration:
    """Bring every board take's calibration up to date, and return the latest.

    Args:
        study: The study.

    Returns:
        The latest calibration.

    Examples:
        >>> rfcalib.calibrate_study(study).cameras
    """
    *earlier, latest = history.steps(study)
    calibration, notes = _ensure(study, latest), []
    for step in earlier:
        try:
            _ensure(study, step)
        except InputError as error:
            notes.append(str(error))
    calibration.save(study.calibration_dir / LATEST_FILE)
    return calibration.noted(*notes)


def relocate_in_study(study: Study, take: Take, names: Sequence[str]) -> CameraCalibration:
    """Place moved cameras from the person in an ordinary take. It holds from that take on.

    Args:
        study: The study.
        take: A take of one person walking, whom three other cameras see.
        names: The cameras that moved.

    Returns:
        The new calibration.

    Examples:
        >>> rfcalib.relocate_in_study(study, take, ["cam12"])
    """
    earlier = [step for step in history.steps(study) if step.take.recorded_ns < take.recorded_ns]
    if take.is_board or take.correction.exclude or not earlier:
        raise InputError(
            f"{take.id} cannot place a camera: that needs a take of a person, after a board take "
            "and not excluded. For a board take, `rfcalib cameras` needs no options."
        )
    moved = sorted({same_name(name, take.cameras) for name in names})
    calibration = _ensure(study, Step(Basis.of(take, moved), [], "", earlier[-1]))
    calibrate_study(study)
    return calibration


def _ensure(study: Study, step: Step) -> CameraCalibration:
    method = _from_walk if step.take.moved else _from_board
    return _stored(study, step.take, step.fingerprint, partial(method, study, step))


def _from_walk(study: Study, step: Step, take: Take) -> CameraCalibration:
    from rfcalib.cameras.walk import relocate_by_walk

    assert step.before is not None
    return relocate_by_walk(take, _ensure(study, step.before).cameras, step.take.moved)


def _from_board(study: Study, step: Step, take: Take) -> CameraCalibration:
    from rfcalib.cameras.calibrate import calibrate_rig, update_rig

    path = study.calibration_dir / history.LENSES_FILE
    lenses = list(load_cameras(path, lenses_only=True)) if step.lenses_sha256 else []
    for close_up in step.close_ups:
        key = fingerprint(history.METHOD, close_up.fingerprint)
        lenses += _stored(study, close_up, key, _from_close_up).cameras
    sightings, board = _sightings(take)
    try:
        calibration = calibrate_rig(sightings, board, lenses=lenses, need_floor=True)
    except InputError as error:
        if (previous := _last_good(study, step.before)) is None:
            raise
        try:
            calibration = update_rig(sightings, board, previous.cameras, lenses=lenses)
        except InputError as second:
            reason = "" if str(second) == str(error) else f" {second}"
            raise InputError(f"{error}\nNor can it update {previous.source}.{reason}") from error
        return calibration.noted(
            f"This take updates {previous.source} and keeps its origin, as it is no whole "
            f"calibration. {re.split('[.:]', str(error))[0]}."
        )
    if step.before:
        return calibration.noted("The origin is new: measure the radars' positions again.")
    return calibration


def _last_good(study: Study, step: Step | None) -> CameraCalibration | None:
    while step:
        with suppress(InputError):
            return _ensure(study, step)
        step = step.before
    return None


def _from_close_up(take: Take) -> CameraCalibration:
    from rfcalib.cameras.calibrate import calibrate_lenses

    sightings, board = _sightings(take)
    best = max(sightings, key=lambda seen: seen.coverage)
    if best.coverage < CLOSE_UP_COVERAGE:
        raise InputError(
            f"The board covered {best.coverage:.0%} of {best.name}'s picture at best; a close-up "
            f"needs {CLOSE_UP_COVERAGE:.0%}. Carry it to the picture's edges."
        )
    return calibrate_lenses([s for s in sightings if s.coverage >= CLOSE_UP_COVERAGE], board)


def _sightings(take: Take) -> tuple[list[Sightings], Board]:
    board = Board(**take.board.model_dump())
    if not (sources := take_sources(take)):
        raise InputError("It holds no video. Run `rfcapture check`, then record it again.")
    found = find_board(sources, board, (take.start_ns, take.end_ns))
    nothing = np.empty(0, np.int64), np.empty((0, len(board.corners_m), 2))
    silent = [name for name in take.rig.cameras if name not in take.cameras]
    return found + [Sightings(name, (0, 0), *nothing) for name in silent], board


def _stored(
    study: Study,
    take: Basis,
    key: str,
    calibrate: Callable[[Take], CameraCalibration],
) -> CameraCalibration:
    """The take's calibration from its file, made first unless that has the fingerprint `key`."""
    path = take.calibration_path(study)

    def write() -> None:
        try:
            calibration = calibrate(study.take(take.id))
        except InputError as error:
            way_out = "To go on without it, mark it as excluded in takes.csv."
            if take.moved:
                way_out = f"To undo its relocation, delete {path}." if path.exists() else ""
            message = f"{take.id} cannot calibrate the cameras. {error}\n{way_out}"
            raise InputError(message.strip()) from error
        calibration = replace(calibration, fingerprint=key, source=take.id)
        calibration.save(path, take=asdict(take))

    return up_to_date(path, partial(_current, path, key), write)


def _current(path: Path, key: str) -> CameraCalibration | None:
    with suppress(InputError, TypeError):  # a damaged file is made again
        if path.is_file() and (calibration := CameraCalibration.load(path)).fingerprint == key:
            return calibration
    return None
