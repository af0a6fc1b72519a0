"""From every camera's 2D detections to the labels of a take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfcalib.poses import residuals
from rfcalib.poses.detections import Detections
from rfcalib.poses.footage import Footage
from rfcalib.poses.intersection import radius_95
from rfcalib.poses.labels import Poses
from rfcalib.poses.people import Area, Person, choose_subjects, find_people
from rfcalib.poses.priors import refine
from rfcalib.poses.residuals import Fault
from rfcalib.poses.tracking import Sights
from rfcalib.poses.triangulation import Triangulation, triangulate
from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.skeleton import KEYPOINTS, L_SHOULDER, NECK, R_SHOULDER

Solver = Callable[..., Triangulation]
"""Called like `triangulate`, with cameras, pixels, weight and lag_frames."""

MAX_ERROR_M = 0.3
MAX_MEDIAN_MISS_M = 0.08
_MIN_CONFIDENCE = 0.05
_NOTED_DELAY_S = 0.02
_SHARED = 0.6  # of a view's persistent error variance, the part that all views have in common
_SEPARATOR = 10  # empty frames between people, so that no motion is seen from one to the next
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
    cameras = len(footage.cameras)
    delay_s, faults = np.zeros(cameras), dict[int, Fault]()
    for attempt in range(cameras + 2):
        scene = _Scene(footage, detections, delay_s, faults, people, area)
        scene.check_agreement()
        if not scene.subjects:
            break
        found_s = scene.result.delay_frames * footage.period_s
        if fault := scene.fault():
            faults[fault.camera] = fault
            if 2 * len(faults) >= cameras:
                names = ", ".join(footage.cameras[camera].name for camera in sorted(faults))
                raise InputError(
                    f"Of {cameras} cameras, {names} disagree with the rest about where the person "
                    f"is; most need to agree. {_RECALIBRATE}"
                )
        elif attempt <= len(faults) and np.abs(found_s).max() > 0.05:
            delay_s = delay_s + found_s  # late enough to have spoilt the matching
        else:
            break
    return scene.poses(priors, solver)


@dataclass(eq=False)
class _Scene:
    """One attempt: who was there, given these delays and without these cameras."""

    footage: Footage
    detections: Detections
    delay_s: Floats  # [camera]
    faults: dict[int, Fault]
    count: int | None
    area: Area | None

    def __post_init__(self) -> None:
        footage, self.faults = self.footage, dict(self.faults)
        self.ticks = len(footage.time_ns)
        time_s = footage.seconds(self.detections) + self.delay_s[self.detections.camera]
        tick = np.rint(time_s / footage.period_s).astype(int)
        until = np.full(len(footage.cameras), self.ticks)
        until[list(self.faults)] = [fault.tick for fault in self.faults.values()]
        usable = (tick >= 0) & (tick < until[self.detections.camera])
        self.detections, self.time_s, self.tick = (
            self.detections[usable],
            time_s[usable],
            tick[usable],
        )
        self.sights = Sights.of(footage.cameras, self.detections, self.time_s)
        self.everyone = find_people(footage, self.sights)
        self.subjects = choose_subjects(footage, self.everyone, self.area, self.count)
        # Subjects are solved as one long track, which shares noise and delays between them.
        spans = [np.arange(one.ticks[0], one.ticks[-1] + 1) for one in self.subjects]
        self.starts = np.cumsum([0, *(len(span) + _SEPARATOR for span in spans)])
        padded = [np.pad(span, (0, _SEPARATOR), mode="edge") for span in spans]
        self.tick_of_frame = np.concatenate([np.zeros(0, int), *padded])

    def check_agreement(self) -> None:
        sighted = np.zeros((len(self.footage.cameras), self.ticks), bool)
        sighted[self.sights.camera, self.tick[self.sights.row]] = True
        several = np.flatnonzero(sighted.sum(axis=0) >= max(2, sighted.any(axis=1).sum() // 3))
        placed = np.isin(several, [tick for one in self.everyone for tick in one.ticks.tolist()])
        if len(several) >= min(3, self.ticks) and placed.mean() < 0.4:
            raise InputError(
                f"Several cameras see a person in {len(several)} frames, but their views meet in "
                f"a human-sized body in only {placed.sum()}. {_RECALIBRATE}"
            )

    @cached_property
    def views(self) -> tuple[Floats, Floats, Floats]:
        """The pixels, weight and lag_frames of `triangulate`."""
        cameras = self.footage.cameras
        shape = (len(cameras), len(self.tick_of_frame), len(KEYPOINTS))
        pixels, weight = np.full((*shape, 2), np.nan, np.float32), np.zeros(shape, np.float32)
        lag = np.zeros(shape[:2])
        centre_m, focal_px = map(
            np.array, zip(*((c.centre_m, c.focal_px) for c in cameras), strict=True)
        )
        for person, start in zip(self.subjects, self.starts, strict=False):
            rows = np.concatenate(person.rows)
            moment = np.repeat(np.arange(len(person.ticks)), list(map(len, person.rows)))
            own = self.detections[rows]
            place = own.camera, start + person.ticks[moment] - person.ticks[0]
            # A detector errs in proportion to the person's size: measure misses in millimetres.
            range_m = np.linalg.norm(person.centre_m[moment] - centre_m[own.camera], axis=1)
            scale = own.confidence * (1000 * range_m / focal_px[own.camera])[:, None]
            pixels[place], weight[place] = own.pixels, scale**2 * (own.confidence > _MIN_CONFIDENCE)
            lag[place] = self.time_s[rows] / self.footage.period_s - person.ticks[moment]
        return pixels, weight, np.where(np.abs(lag) < 0.01, 0, lag)

    @cached_property
    def result(self) -> Triangulation:
        pixels, weight, lag = self.views
        return triangulate(self.footage.cameras, pixels, weight, lag_frames=lag)

    @cached_property
    def miss_m(self) -> Floats:
        return residuals.misses_m(self.result)

    def fault(self) -> Fault | None:
        """The next camera to leave out."""
        shape = (len(self.footage.cameras), self.ticks)
        looked, expected, matched = np.zeros((3, *shape), bool)
        looked[self.detections.camera, self.tick] = True
        for person in self.everyone:
            expected[:, person.ticks] |= self.footage.in_view(person.centre_m)
            rows = np.concatenate(person.rows)
            matched[self.detections.camera[rows], self.tick[rows]] = True
        found = [
            *residuals.blind_cameras(looked & expected, matched),
            residuals.displaced_camera(self.miss_m, self.tick_of_frame, self.footage.period_s),
        ]
        sooner = (f for f in found if f and f.tick < self.faults.get(f.camera, _NONE).tick)
        return next(sooner, None)

    def poses(self, priors: bool, solver: Solver | None) -> Poses:
        shape = (self.ticks, len(self.subjects), len(KEYPOINTS))
        position_m, error_m = np.full((*shape, 3), np.nan), np.full(shape, np.nan)
        views = np.zeros(shape, np.uint8)
        if self.subjects:
            result, covariance_m2 = self._solve(solver)
        for index, (person, start) in enumerate(zip(self.subjects, self.starts, strict=False)):
            span = np.s_[person.ticks[0] : person.ticks[-1] + 1, index]
            own = slice(start, start + person.ticks[-1] + 1 - person.ticks[0])
            raw_m, views[span] = result.position_m[own], result.views[own]
            position_m[span] = (
                refine(raw_m, result.covariance_m2[own], views[span]) if priors else raw_m
            )
            moved_m = np.linalg.norm(position_m[span] - raw_m, axis=-1)
            error_m[span] = np.hypot(radius_95(covariance_m2[own]), MOVED * moved_m)
        unknown = ~(error_m <= MAX_ERROR_M)
        position_m[unknown], error_m[unknown], views[unknown] = np.nan, np.nan, 0
        shoulders = [R_SHOULDER, L_SHOULDER]
        position_m[:, :, NECK] = position_m[:, :, shoulders].mean(axis=2)
        error_m[:, :, NECK] = np.linalg.norm(error_m[:, :, shoulders], axis=2) / 2
        views[:, :, NECK] = views[:, :, shoulders].min(axis=2)
        others = [one for one in self.everyone if one not in self.subjects]
        return Poses(
            position_m=position_m,
            time_ns=self.footage.time_ns,
            error_m=error_m,
            views=views,
            person_id=np.arange(len(self.subjects)),
            bystanders=self._present(others),
            source="",
            notes=tuple(self._notes(len(others))),
            details={"cameras": self._camera_figures()},
        )

    def _solve(self, solver: Solver | None) -> tuple[Triangulation, Floats]:
        """The final triangulation, and its covariance with the error that views share."""
        result, miss_m = self.result, self.miss_m
        if (median_m := residuals.median_length(miss_m)) > MAX_MEDIAN_MISS_M:
            raise InputError(
                f"The cameras' views of the person miss each other by {1000 * median_m:.0f} mm "
                f"(median); labels need under {1000 * MAX_MEDIAN_MISS_M:.0f} mm. {_RECALIBRATE}"
            )
        # Where a detector is wrong for many frames, it is partly wrong alike in all views, which
        # no residual shows.
        lasting = residuals.persistence(miss_m, max(1, round(0.2 / self.footage.period_s)))
        usual_m = np.nan_to_num([residuals.median_length(m) for m in np.moveaxis(miss_m, 2, 0)])
        shared_m2 = _SHARED * lasting * np.square(usual_m)[:, None, None] * np.eye(3)
        if solver is not None:
            pixels, weight, lag = self.views
            lag = lag + result.delay_frames[:, None]
            result = solver(self.footage.cameras, pixels, weight, lag_frames=lag)
        return result, result.covariance_m2 + shared_m2

    def _present(self, people: list[Person]) -> Floats:
        """How many of them were there at each tick, bridging the moments they were lost."""
        count, bridged = np.zeros(self.ticks, int), 1 / self.footage.period_s
        for person in people:
            since = np.arange(person.ticks[0], person.ticks[-1] + 1)
            after = np.searchsorted(person.ticks, since)
            gap = np.diff(person.ticks, prepend=person.ticks[0])[after]
            count[since] += (gap <= bridged) | (person.ticks[after] == since)
        return count

    def _camera_figures(self) -> dict[str, dict[str, float | None]]:
        if not self.subjects:
            return {}
        delay_s = self.delay_s + self.result.delay_frames * self.footage.period_s
        figures = {}
        for index, camera in enumerate(self.footage.cameras):
            miss_m, fault = residuals.median_length(self.miss_m[index]), self.faults.get(index)
            used = bool(np.isfinite(miss_m))
            figures[camera.name] = {
                "median_miss_m": miss_m if used else None,
                "delay_s": float(delay_s[index]) if used else None,
                "left_out_from_s": fault and fault.tick * self.footage.period_s,
            }
        return figures

    def _notes(self, bystanders: int) -> list[str]:
        notes = [
            f"{self.footage.cameras[fault.camera].name} is left out"
            f"{f' from {fault.tick * self.footage.period_s:.1f} s on' if fault.tick else ''}: "
            f"{fault.reason}. It was bumped, is blocked or is wrongly calibrated; record the "
            "board again and run `rfcalib cameras`."
            for fault in self.faults.values()
        ]
        delays = [
            f"{name} {1000 * delay_s:+.0f} ms"
            for name, figures in self._camera_figures().items()
            if abs(delay_s := figures["delay_s"] or 0) > _NOTED_DELAY_S
        ]
        if delays:
            notes.append(f"Frame times corrected from the motion: {', '.join(delays)}.")
        if bystanders:
            notes.append(f"Bystanders seen and not labelled: {bystanders}.")
        if not self.subjects:
            notes.append("Nobody was found in the capture area.")
        return notes


_NONE = Fault(-1, 1 << 62, "")
MOVED = 0.0
