"""A study's calibrations: one for each board take, and which of them holds for a take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock

from rfcalib.cameras.board import Board
from rfcalib.cameras.calibration import CameraCalibration
from rfcalib.cameras.files import load_cameras
from rfcalib.cameras.sightings import Sightings, find_board
from rfcalib.sources import take_sources
from rfcore.errors import InputError
from rfcore.files import file_sha256, fingerprint
from rfcore.text import name_key

if TYPE_CHECKING:
    from rfcapture import Study, Take

METHOD = 1  # raise it when the same takes would give another calibration
CLOSE_UP_TAG = "close-up"
CLOSE_UP_COVERAGE = 0.5
LENSES_FILE = "lenses.toml"
LATEST_FILE = "cameras.toml"


def ensure_cameras(study: Study, take: Take) -> CameraCalibration:
    """The calibration that held when `take` was recorded; computed first if missing or stale."""
    step = _step_for(study, take)
    calibration = step.ensure()
    if step.take.recorded_ns > take.recorded_ns:
        note = f"{take.id} uses the cameras of the later board take {step.take.id}."
        return replace(calibration, notes=(*calibration.notes, note))
    return calibration


def cameras_fingerprint(study: Study, take: Take) -> str:
    """The fingerprint that `ensure_cameras` gives, without calibrating."""
    return _step_for(study, take).fingerprint


def calibrate_study(study: Study) -> CameraCalibration:
    """Bring every board take's calibration up to date, and return the latest."""
    *earlier, latest = _steps(study)
    calibration, notes = latest.ensure(), []
    for step in earlier:
        try:
            step.ensure()
        except InputError as error:
            notes.append(str(error))
    calibration.save(study.calibration_dir / LATEST_FILE)
    return replace(calibration, notes=(*calibration.notes, *notes))


@dataclass(frozen=True, eq=False)
class _Step:
    """One board take, with everything else that its calibration rests on."""

    study: Study
    take: Take
    close_ups: Sequence[Take]
    before: _Step | None

    @cached_property
    def fingerprint(self) -> str:
        lenses = self.study.calibration_dir / LENSES_FILE
        return fingerprint(
            METHOD,
            [_take_fingerprint(take) for take in (self.take, *self.close_ups)],
            lenses.is_file() and file_sha256(lenses),
            self.before and self.before.fingerprint,
        )

    def ensure(self) -> CameraCalibration:
        return _stored(self.study, self.take, self.fingerprint, self._calibrate)

    def _calibrate(self) -> CameraCalibration:
        from rfcalib.cameras.calibrate import calibrate_rig, update_rig

        path = self.study.calibration_dir / LENSES_FILE
        lenses = list(load_cameras(path, lenses_only=True)) if path.is_file() else []
        for take in self.close_ups:
            lenses += _close_up(self.study, take).cameras
        sightings, board = _sightings(self.take)
        try:
            calibration = calibrate_rig(sightings, board, lenses=lenses, need_floor=True)
        except InputError as error:
            if (previous := self._previous()) is None:
                raise
            try:
                calibration = update_rig(sightings, board, previous.cameras, lenses=lenses)
            except InputError as second:
                raise InputError(
                    f"{error}\nNor does it update the calibration of {previous.source}. {second}"
                ) from error
            note = f"It updates {previous.source}, whose origin is kept. It is no new calibration: "
            return _noted(calibration, note + str(error).partition(".")[0].lower() + ".")
        if self.before:
            return _noted(calibration, "The origin is new: tape the radars from the board again.")
        return calibration

    def _previous(self) -> CameraCalibration | None:
        step = self.before
        while step:
            with suppress(InputError):
                return step.ensure()
            step = step.before
        return None


def _noted(calibration: CameraCalibration, note: str) -> CameraCalibration:
    return replace(calibration, notes=(*calibration.notes, note))


def _steps(study: Study) -> list[_Step]:
    catalog = study.catalog()
    close_ups: list[Take] = []
    boards: list[tuple[Take, list[Take]]] = []
    just_calibrated = False
    for take in catalog.takes:
        if take.is_board and name_key(CLOSE_UP_TAG) in map(name_key, take.tags):
            close_ups.append(take)
            if just_calibrated:  # so that close-ups can mend a board take that was refused
                boards[-1][1].append(take)
        elif just_calibrated := take.is_board:
            boards.append((take, list(close_ups)))
    if not boards:
        raise InputError(
            "The study has no board take to calibrate the cameras from. Run "
            f"`rfcapture record --scene {catalog.takes[-1].scene if catalog.takes else 'lab1'} "
            "--board` first." + "".join(f"\n  {note}" for note in catalog.notes)
        )
    steps: list[_Step] = []
    for take, own in boards:
        steps.append(_Step(study, take, own, steps[-1] if steps else None))
    return steps


def _step_for(study: Study, take: Take) -> _Step:
    """The last board take before `take`, unless only a later one is of its scene."""
    steps = _steps(study)
    earlier = [step for step in steps if step.take.recorded_ns <= take.recorded_ns][-1:]
    nearest = earlier + [step for step in steps if step.take.recorded_ns > take.recorded_ns][:1]
    return next((step for step in nearest if step.take.scene == take.scene), nearest[0])


def _take_fingerprint(take: Take) -> str:
    return fingerprint(take.id, take.fingerprint, take.correction.start_ns, take.correction.end_ns)


def _sightings(take: Take) -> tuple[list[Sightings], Board]:
    board = Board(**take.rig.board.model_dump())
    if not (sources := take_sources(take)):
        raise InputError("It holds no video. Run `rfcapture check`, then record it again.")
    found = find_board(sources, board, (take.start_ns, take.end_ns))
    nothing = np.empty(0, np.int64), np.empty((0, len(board.corners_m), 2))
    silent = [name for name in take.rig.cameras if name not in take.cameras]
    return found + [Sightings(name, (0, 0), *nothing) for name in silent], board


def _close_up(study: Study, take: Take) -> CameraCalibration:
    def calibrate() -> CameraCalibration:
        from rfcalib.cameras.calibrate import calibrate_lenses

        sightings, board = _sightings(take)
        near = [seen for seen in sightings if seen.coverage >= CLOSE_UP_COVERAGE]
        if not near:
            best = max(sightings, key=lambda seen: seen.coverage)
            raise InputError(
                f"The board covered {best.coverage:.0%} of {best.name}'s picture at best; a "
                f"close-up needs {CLOSE_UP_COVERAGE:.0%}. Carry it to the picture's edges."
            )
        return calibrate_lenses(near, board)

    return _stored(study, take, fingerprint(METHOD, _take_fingerprint(take), "lenses"), calibrate)


def _stored(
    study: Study, take: Take, key: str, calibrate: Callable[[], CameraCalibration]
) -> CameraCalibration:
    """The take's calibration from its file; made first unless the file has the fingerprint `key`."""
    path = study.calibration_dir / "cameras" / f"{take.id}.toml"
    if calibration := _current(path, key):
        return calibration
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.stem}.lock")):
        if calibration := _current(path, key):  # another process has just made it
            return calibration
        try:
            calibration = calibrate()
        except InputError as error:
            path.unlink(missing_ok=True)
            raise InputError(
                f"The board take {take.id} cannot be used. {error}\n"
                "To go on without it, mark it as excluded in takes.csv."
            ) from error
        board = str(Board(**take.rig.board.model_dump()))
        replace(calibration, fingerprint=key, source=take.id, board=board).save(path)
    return CameraCalibration.load(path)  # so that every caller has the very same numbers


def _current(path: Path, key: str) -> CameraCalibration | None:
    with suppress(InputError, TypeError):  # a damaged file is made again
        if path.is_file() and (calibration := CameraCalibration.load(path)).fingerprint == key:
            return calibration
    return None
