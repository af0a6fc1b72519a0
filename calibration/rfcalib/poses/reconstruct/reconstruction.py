"""From every camera's 2D detections to the labels of a take."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.data.poses import Poses
from rfcalib.poses.data.settings import Area
from rfcalib.poses.people.subjects import Person
from rfcalib.poses.people.tracking import LOST_AFTER_S
from rfcalib.poses.reconstruct.association import Association
from rfcalib.poses.reconstruct.priors import refine, refined_covariance
from rfcalib.poses.reconstruct.residuals import Fault
from rfcalib.poses.reconstruct.uncertainty import (
    crowding,
    shared_variance_m2,
    unseen_covariance_m2,
    without_aiming_errors,
)
from rfcalib.poses.triangulate.intersection import radius_95
from rfcalib.poses.triangulate.medians import median_length
from rfcalib.poses.triangulate.triangulation import Triangulation
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.skeleton import KEYPOINTS, L_SHOULDER, NECK, R_SHOULDER

Solver = Callable[..., Triangulation]
"""Called like `triangulate`, with cameras, pixels, weight and lag_frames."""

MAX_ERROR_M = 0.35
_MIN_KNOWN_SHARE = 0.3  # of a person's keypoints, for them to be labelled at all
_UNSUPPORTED_ERROR_M = 0.13  # set on Panoptic's two moments
_UNNOTICED_S = 2.0  # a newcomer is there for a while before the search finds them
_UNKNOWN_DELAY_S = {True: 0.03, False: 0.1}  # between two cameras, with timestamps and without
MAX_DELAY_S = 0.35
_MIN_PLACED_SHARE = 0.4
_NOTED_DELAY_S = 0.02
_REMATCH_DELAY_S = 0.05
_RECALIBRATE = (
    "Check that the calibration is this rig's and that the camera names match; if cameras were "
    "moved, record the board again and run `rfcalib cameras`."
)


def reconstruct(
    footage: Footage,
    detections: Detections,
    *,
    people: int | None = None,
    area: Area | None = None,
    priors: bool = True,
    solver: Solver | None = None,
) -> Poses:
    """Label the subjects. Cameras that disagree with the rest are left out, with a note."""
    association = _consistent_association(footage, detections, people, area)
    position_m, error_m, views = _labels(association, priors, solver)
    placed = [
        _well_placed(footage, one, views[one.ticks, index], error_m[one.ticks, index])
        for index, one in enumerate(association.subjects)
    ]
    subjects = list(compress(association.subjects, placed))
    others = [p for p in (*association.everyone, *association.unconfirmed) if p not in subjects]
    bystanders = _head_count(footage, others)
    unplaced = association.strangers()
    for first in (one.ticks[0] for one in (*subjects, *others)):
        unplaced[max(0, first - round(_UNNOTICED_S / footage.period_s)) : first] = True
    bystanders += unplaced & (bystanders == 0)
    doubts = [one.sure_until for one in subjects if people and np.isfinite(one.sure_until)]
    for tick in doubts:
        bystanders[int(tick) :] = np.maximum(bystanders[int(tick) :], 1)
    figures = _camera_figures(association)
    notes = _notes(association, figures) + _people_notes(footage, subjects, others, doubts)
    return Poses(
        position_m=position_m[:, placed],
        time_ns=footage.time_ns,
        error_m=error_m[:, placed],
        views=views[:, placed],
        person_id=np.arange(len(subjects)),
        bystanders=bystanders,
        source="",
        notes=tuple(notes),
        details={"cameras": figures},
    )


def _well_placed(footage: Footage, person: Person, views: Ints, error_m: Floats) -> bool:
    """Two close views that the others do not bear out can agree on a skeleton beside the body."""
    unsupported = np.median(views) <= 2 <= np.median(footage.in_view(person.centre_m).sum(0)) - 2
    known_m = error_m[np.isfinite(error_m)]
    if len(known_m) < _MIN_KNOWN_SHARE * error_m.size:
        return False
    return not unsupported or bool(np.median(known_m) < _UNSUPPORTED_ERROR_M)


def _consistent_association(
    footage: Footage, detections: Detections, people: int | None, area: Area | None
) -> Association:
    """Associate again for each camera that is left out, or refuse the calibration."""
    cameras = len(footage.cameras)
    delay_s: Floats = np.zeros(cameras)
    faults, rematched = dict[int, Fault](), False
    while True:
        association = Association(footage, detections, delay_s, faults, people, area)
        placed = association.placed()
        if len(placed) >= min(3, len(footage.time_ns)) and placed.mean() < _MIN_PLACED_SHARE:
            raise InputError(
                f"Most cameras see a person in {len(placed)} frames, but their views meet in "
                f"a human-sized body in only {placed.sum()}. {_RECALIBRATE}"
            )
        if not association.subjects:
            return association
        if not rematched and np.abs(association.found_delay_s).max() > _REMATCH_DELAY_S:
            delay_s, rematched = association.found_delay_s, True
        elif fault := association.fault():
            # The faulty camera may have passed for a late one, or made others seem so.
            faults[fault.camera], delay_s, rematched = fault, np.zeros(cameras), False
            if 2 * len(faults) >= cameras:
                names = ", ".join(footage.cameras[camera].name for camera in sorted(faults))
                raise InputError(
                    f"Too many of the {cameras} cameras disagree about where the person is "
                    f"({names}); most need to agree. {_RECALIBRATE}"
                )
        else:
            _check_delays(association)
            return association


def _check_delays(association: Association) -> None:
    """A wrong calibration can pass for a long delay, so none is believed."""
    if (spread_s := np.ptp(association.given_delay_s + association.found_delay_s)) > MAX_DELAY_S:
        raise InputError(
            f"The cameras only agree if their frames are taken {1000 * spread_s:.0f} ms apart; up "
            f"to {1000 * MAX_DELAY_S:.0f} ms is corrected. Cut the videos to a common start. "
            f"{_RECALIBRATE}"
        )


def _labels(
    association: Association, priors: bool, solver: Solver | None
) -> tuple[Floats, Floats, Ints]:
    """The position_m, error_m and views of `Poses`."""
    shape = (len(association.footage.time_ns), len(association.subjects), len(KEYPOINTS))
    position_m, error_m = np.full((*shape, 3), np.nan), np.full(shape, np.nan)
    views = np.zeros(shape, np.uint8)
    if not association.subjects:
        return position_m, error_m, views
    result, aiming_m2 = without_aiming_errors(association.result)
    shared_m2 = shared_variance_m2(result, association.footage.period_s)
    if solver is not None:
        pixels, weight, lag = association.views
        lag = lag + result.delay_frames[:, None]
        result = solver(association.footage.cameras, pixels, weight, lag_frames=lag)
    timed = all(source.has_timestamps for source in association.footage.sources)
    real_m2 = unseen_covariance_m2(result, association.footage.period_s, _UNKNOWN_DELAY_S[timed])
    for index, (person, frames) in enumerate(
        zip(association.subjects, association.frames, strict=True)
    ):
        span = np.s_[person.ticks[0] : person.ticks[-1] + 1, index]
        raw_m, covariance_m2 = result.position_m[frames], result.covariance_m2[frames]
        views[span] = result.views[frames]
        position_m[span] = refine(raw_m, covariance_m2, views[span]) if priors else raw_m
        covariance_m2 = refined_covariance(covariance_m2, position_m[span] - raw_m)
        unseen_m2 = aiming_m2 + shared_m2 * crowding(person, association.everyone)[:, None]
        covariance_m2 = covariance_m2 + unseen_m2[..., None, None] * np.eye(3)
        measured = radius_95(covariance_m2) <= MAX_ERROR_M
        error_m[span] = np.where(measured, radius_95(covariance_m2 + real_m2[frames]), np.nan)
    unknown = np.isnan(error_m)
    position_m[unknown], error_m[unknown], views[unknown] = np.nan, np.nan, 0
    shoulders = [R_SHOULDER, L_SHOULDER]
    position_m[:, :, NECK] = position_m[:, :, shoulders].mean(axis=2)
    error_m[:, :, NECK] = error_m[:, :, shoulders].mean(axis=2)
    views[:, :, NECK] = views[:, :, shoulders].min(axis=2)
    return position_m, error_m, views


def _head_count(footage: Footage, people: list[Person]) -> Ints:
    """How many of them were there [tick], counting the moments they were hidden."""
    count = np.zeros(len(footage.time_ns), int)
    for person in people:
        gaps = np.flatnonzero(np.diff(person.ticks) * footage.period_s > LOST_AFTER_S)
        for stay in np.split(person.ticks, gaps + 1):
            count[stay[0] : stay[-1] + 1] += 1
    return count


def _camera_figures(association: Association) -> dict[str, dict[str, float | None]]:
    if not association.subjects:
        return {}
    delay_s, figures = association.given_delay_s + association.found_delay_s, {}
    for index, camera in enumerate(association.footage.cameras):
        miss_m, fault = median_length(association.miss_m[index]), association.faults.get(index)
        used = bool(np.isfinite(miss_m))
        figures[camera.name] = {
            "median_miss_m": miss_m if used else None,
            "delay_s": float(delay_s[index]) if used else None,
            "left_out_from_s": association.footage.take_s(fault.tick) if fault else None,
        }
    return figures


def _notes(association: Association, figures: dict[str, dict[str, float | None]]) -> list[str]:
    notes = []
    for fault in association.faults.values():
        since = f" from {association.footage.take_s(fault.tick):.1f} s on" if fault.tick else ""
        name = association.footage.cameras[fault.camera].name
        notes.append(
            f"{name} is left out{since}: {fault.reason}. It "
            "was bumped, is blocked or is wrongly calibrated. In a study, `rfcalib cameras "
            f"--relocate {name} --take ID` places a moved camera again."
        )
    delays = [
        f"{name} {1000 * delay_s:+.0f} ms"
        for name, own in figures.items()
        if abs(delay_s := own["delay_s"] or 0) > _NOTED_DELAY_S
    ]
    if delays:
        notes.append(f"Frame times corrected from the motion: {', '.join(delays)}.")
    return notes


def _people_notes(
    footage: Footage, subjects: list[Person], others: list[Person], doubts: list[float]
) -> list[str]:
    notes = [
        f"From {footage.take_s(tick):.1f} s the subject is back, or somebody of their size. Those "
        "frames are labelled and flagged."
        for tick in doubts
    ]
    if others:
        notes.append(f"Bystanders seen and not labelled: {len(others)}.")
    if not subjects:
        notes.append("Nobody was found in the capture area.")
    return notes
