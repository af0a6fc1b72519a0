"""A study's calibrations: one for each board take, made when it is first needed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from filelock import FileLock

from rfcalib.cameras import history
from rfcalib.cameras.board import Board
from rfcalib.cameras.calibration import CameraCalibration
from rfcalib.cameras.files import load_cameras
from rfcalib.cameras.history import BoardTake, Step
from rfcalib.cameras.sightings import Sightings, find_board
from rfcalib.sources import take_sources
from rfcapture import Study, Take
from rfcore.errors import InputError
from rfcore.files import fingerprint

CLOSE_UP_COVERAGE = 0.5
LATEST_FILE = "cameras.toml"


def ensure_cameras(study: Study, take: Take) -> CameraCalibration:
    """The calibration that held when `take` was recorded; computed first if missing or stale."""
    step = history.step_for(study, take)
    calibration = _ensure(study, step)
    if step.take.recorded_ns > take.recorded_ns:
        return calibration.noted(f"{take.id} uses the later board take {step.take.id}.")
    return calibration


def cameras_fingerprint(study: Study, take: Take) -> str:
    """The fingerprint that `ensure_cameras` gives, without calibrating."""
    return history.step_for(study, take).fingerprint


def calibrate_study(study: Study) -> CameraCalibration:
    """Bring every board take's calibration up to date, and return the latest."""
    *earlier, latest = history.steps(study)
    calibration, notes = _ensure(study, latest), []
    for step in earlier:
        try:
            _ensure(study, step)
        except InputError as error:
            notes.append(str(error))
    calibration.save(study.calibration_dir / LATEST_FILE)
    return calibration.noted(*notes)


def _ensure(study: Study, step: Step) -> CameraCalibration:
    def calibrate(sightings: list[Sightings], board: Board) -> CameraCalibration:
        from rfcalib.cameras.calibrate import calibrate_rig, update_rig

        path = study.calibration_dir / history.LENSES_FILE
        lenses = list(load_cameras(path, lenses_only=True)) if step.lenses_sha256 else []
        for take in step.close_ups:
            key = fingerprint(history.METHOD, take.fingerprint)
            lenses += _stored(study, take, key, _calibrate_close_up).cameras
        try:
            calibration = calibrate_rig(sightings, board, lenses=lenses, need_floor=True)
        except InputError as error:
            if (previous := _last_good(study, step.before)) is None:
                raise
            try:
                calibration = update_rig(sightings, board, previous.cameras, lenses=lenses)
            except InputError as second:
                reason = "" if str(second) == str(error) else f" {second}"
                raise InputError(
                    f"{error}\nNor can it update {previous.source}.{reason}"
                ) from error
            return calibration.noted(
                f"This take updates {previous.source} and keeps its origin, as it is no whole "
                f"calibration. {str(error).partition('.')[0]}."
            )
        if step.before:
            return calibration.noted("The origin is new: tape the radars from the board again.")
        return calibration

    return _stored(study, step.take, step.fingerprint, calibrate)


def _last_good(study: Study, step: Step | None) -> CameraCalibration | None:
    while step:
        with suppress(InputError):
            return _ensure(study, step)
        step = step.before
    return None


def _calibrate_close_up(sightings: list[Sightings], board: Board) -> CameraCalibration:
    from rfcalib.cameras.calibrate import calibrate_lenses

    best = max(sightings, key=lambda seen: seen.coverage)
    if best.coverage < CLOSE_UP_COVERAGE:
        raise InputError(
            f"The board covered {best.coverage:.0%} of {best.name}'s picture at best; a close-up "
            f"needs {CLOSE_UP_COVERAGE:.0%}. Carry it to the picture's edges."
        )
    return calibrate_lenses([s for s in sightings if s.coverage >= CLOSE_UP_COVERAGE], board)


def _sightings(take: Take) -> tuple[list[Sightings], Board]:
    board = Board(**take.rig.board.model_dump())
    if not (sources := take_sources(take)):
        raise InputError("It holds no video. Run `rfcapture check`, then record it again.")
    found = find_board(sources, board, (take.start_ns, take.end_ns))
    nothing = np.empty(0, np.int64), np.empty((0, len(board.corners_m), 2))
    silent = [name for name in take.rig.cameras if name not in take.cameras]
    return found + [Sightings(name, (0, 0), *nothing) for name in silent], board


def _stored(
    study: Study,
    take: BoardTake,
    key: str,
    calibrate: Callable[[list[Sightings], Board], CameraCalibration],
) -> CameraCalibration:
    """The take's calibration from its file, made first unless that has the fingerprint `key`."""
    path = take.calibration_path(study)
    if calibration := _current(path, key):
        return calibration
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.stem}.lock")):
        if calibration := _current(path, key):  # another process has just made it
            return calibration
        try:
            sightings, board = _sightings(study.take(take.id))
            calibration = calibrate(sightings, board)
        except InputError as error:
            raise InputError(
                f"The board take {take.id} cannot be used. {error}\n"
                "To go on without it, mark it as excluded in takes.csv."
            ) from error
        calibration = replace(calibration, fingerprint=key, source=take.id, board=str(board))
        calibration.save(path, take=asdict(take))
    return CameraCalibration.load(path)  # so that every caller has the very same numbers


def _current(path: Path, key: str) -> CameraCalibration | None:
    with suppress(InputError, TypeError):  # a damaged file is made again
        if path.is_file() and (calibration := CameraCalibration.load(path)).fingerprint == key:
            return calibration
    return None
