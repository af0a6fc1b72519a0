"""Calibrating from sightings of the board: a whole rig, its lenses alone, or its moved cameras."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.boards.sightings import Sightings
from rfcalib.cameras.calibration import CameraCalibration, CameraQuality
from rfcalib.cameras.camera import Camera
from rfcalib.cameras.relocation import displacement, in_previous_world
from rfcalib.cameras.solver.floor import MIN_REST_S, floor_frame, guessed_frame
from rfcalib.cameras.solver.intrinsics import LensFit, distinct_views, fit_lens, known_lens
from rfcalib.cameras.solver.quality import assess, disagreements, loose_lenses
from rfcalib.cameras.solver.solve import Solution, SplitRigError, solve_rig
from rfcapture.importing.folders import camera_key, natural_order
from rfcore.errors import InputError, raise_problems

MAX_CAMERAS = 64
MIN_VIEWS = 6  # different ones, for a camera whose lens is unknown
MIN_VIEWS_WITH_LENS = 3
_LOW_COVERAGE = 0.2
_LATE_S = 0.01


def calibrate_rig(
    sightings: Sequence[Sightings],
    board: Board,
    *,
    lenses: Sequence[Camera] = (),
    fisheye: bool | None = None,
    need_floor: bool = False,
) -> CameraCalibration:
    """Find every camera's pose, and the lens of each that `lenses` does not hold."""
    solution = _solve(sightings, board, _by_key(lenses), fisheye)
    report = _checked(solution)
    notes = [*_board_notes(sightings), *_camera_notes(solution, report)]
    if floor := floor_frame(solution, board):
        world, solution = "floor", solution.in_frame(floor)
    elif need_floor:
        raise InputError(
            "The board was not seen lying on the floor, which sets the world's origin. Record it "
            f"again, and end with the board face up on the floor for {3 * MIN_REST_S:.0f} s, in "
            "plain view of at least two cameras."
        )
    else:
        world, solution = "guessed", solution.in_frame(guessed_frame(solution, board))
        notes.append(
            "The board was not seen lying on the floor, so up is guessed from how the cameras "
            "are held and the origin is arbitrary. Distances are not affected."
        )
    return CameraCalibration(
        solution.cameras, "", tuple(report), tuple(notes), world, board=str(board)
    )


def calibrate_lenses(
    sightings: Sequence[Sightings], board: Board, *, fisheye: bool | None = None
) -> CameraCalibration:
    """Each camera's lens, from views that need not be shared with any other camera."""
    cameras, report, notes = [], [], list(_board_notes(sightings))
    for lens in _lenses(sightings, board, {}, fisheye, most=150, tolerance=1e-5):
        solution = Solution([lens], lens.projection, lens.prior)
        cameras.append(lens.camera)
        report += (own := _checked(solution))
        notes += _camera_notes(solution, own)
    return CameraCalibration(
        tuple(cameras), "", tuple(report), tuple(notes), "none", board=str(board)
    )


def update_rig(
    sightings: Sequence[Sightings],
    board: Board,
    previous: Sequence[Camera],
    *,
    lenses: Sequence[Camera] = (),
    fisheye: bool | None = None,
) -> CameraCalibration:
    """Place the cameras that moved or are new, in the world of the `previous` ones.

    The others, and those that did not see the board, stay exactly as they were.
    """
    before = _by_key(previous)
    needed = [
        seen
        for seen in sightings
        if camera_key(seen.name) not in before
        or len(distinct_views(seen, 3)) >= MIN_VIEWS_WITH_LENS
    ]
    if len(needed) < 3:
        raise InputError(
            f"Only {' and '.join(seen.name for seen in needed) or 'no camera'} saw enough of the "
            "board. Wave it where a moved camera and at least two unmoved ones see it."
        )
    try:
        solution = _solve(needed, board, before | _by_key(lenses), fisheye)
    except SplitRigError as error:
        linked, *others = error.groups
        if len(linked) < 3 or any(camera_key(n) not in before for names in others for n in names):
            raise
        needed = [seen for seen in needed if seen.name in linked]
        solution = _solve(needed, board, before | _by_key(lenses), fisheye)
    _checked(solution)
    known = {i: before[key] for i, s in enumerate(needed) if (key := camera_key(s.name)) in before}
    solution, unmoved = in_previous_world(solution, known)
    report = _checked(solution)
    notes = list(_board_notes(sightings))
    for index, camera in enumerate(solution.cameras):
        if index not in known:
            notes.append(f"{camera.name} is new.")
        elif index not in unmoved:
            moved_m, turned_rad = displacement(known[index], camera)
            notes.append(
                f"{camera.name} moved by {moved_m:.3f} m and turned by "
                f"{np.degrees(turned_rad):.2f} degrees; it was placed again."
            )
    if len(unmoved) == len(needed):
        notes.append("None of the cameras that saw the board has moved.")
    solved = _by_key(solution.cameras)
    if unseen := [camera.name for key, camera in before.items() if key not in solved]:
        notes.append(f"Kept unchecked, as they saw too little of the board: {', '.join(unseen)}.")
    cameras = sorted((before | solved).values(), key=lambda camera: natural_order(camera.name))
    return CameraCalibration(
        tuple(cameras), "", tuple(report), tuple(notes), "previous", board=str(board)
    )


def _by_key(cameras: Sequence[Camera]) -> dict[str, Camera]:
    return {camera_key(camera.name): camera for camera in cameras}


def _solve(
    sightings: Sequence[Sightings], board: Board, known: Mapping[str, Camera], fisheye: bool | None
) -> Solution:
    if not 2 <= len(sightings) <= MAX_CAMERAS:
        raise InputError(f"A rig needs 2 to {MAX_CAMERAS} cameras; this has {len(sightings)}.")
    lenses = _lenses(sightings, board, known, fisheye, most=30, tolerance=3e-3)
    return solve_rig(sightings, lenses, board)


def _lenses(
    sightings: Sequence[Sightings],
    board: Board,
    known: Mapping[str, Camera],
    fisheye: bool | None,
    most: int,
    tolerance: float,
) -> list[LensFit]:
    chosen = [(distinct_views(seen, most), known.get(camera_key(seen.name))) for seen in sightings]
    raise_problems(
        "Some cameras saw too little of the board. Record it again and show its face to each of "
        "these, in different places and at different tilts:",
        (
            f"{seen.name} has {len(seen)} different views; {needed} are needed"
            if len(seen)
            else f"{seen.name} never saw the board"
            for seen, lens in chosen
            if len(seen) < (needed := MIN_VIEWS_WITH_LENS if lens else MIN_VIEWS)
        ),
    )
    return [
        known_lens(seen, replace(lens, name=seen.name), board)
        if lens
        else fit_lens(seen, board, fisheye, tolerance)
        for seen, lens in chosen
    ]


def _checked(solution: Solution) -> list[CameraQuality]:
    raise_problems(
        "The cameras do not agree on where the board was. They must film the same moments, stand "
        "still and keep their focus, and the board must be flat. Record it again; for pictures "
        "taken of each camera in turn, use --lenses-only.",
        disagreements(solution),
    )
    report = assess(solution)
    raise_problems(
        "These views do not determine every lens. Record the board again, nearer to these "
        "cameras and tilted by about 45 degrees in all directions:",
        loose_lenses(solution, report),
    )
    return report


def _board_notes(sightings: Sequence[Sightings]) -> Iterator[str]:
    variants = {variant for seen in sightings for variant in seen.variants}
    for variant, note in {
        "inverted": "The board is inverted: white markers on black.",
        "legacy": "The board has the legacy layout of OpenCV before 4.6.",
        "mirrored": "The board was also seen mirrored, from behind.",
    }.items():
        if variant in variants:
            yield note


def _camera_notes(solution: Solution, report: Sequence[CameraQuality]) -> Iterator[str]:
    fitted = [q for q, lens in zip(report, solution.lenses, strict=True) if not lens.held]
    if narrow := [quality.name for quality in fitted if quality.coverage < _LOW_COVERAGE]:
        yield (
            f"The board covered under {_LOW_COVERAGE:.0%} of the picture of {', '.join(narrow)}, "
            "so their lenses are guessed towards the edges. Close-ups would measure them."
        )
    if late := [q for q in report if abs(q.time_offset_s) > _LATE_S]:
        offsets = ", ".join(f"{q.name} {q.time_offset_s * 1e3:+.0f} ms" for q in late)
        yield f"Frame times were corrected by the board's motion: {offsets}."
