"""Data association: which detections are of which person, and their triangulation."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy.ndimage import convolve1d, maximum_filter1d

from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.data.settings import Area
from rfcalib.poses.people.subjects import Person, choose_subjects, find_people
from rfcalib.poses.people.tracking import LOST_AFTER_S, Sights
from rfcalib.poses.reconstruct import residuals
from rfcalib.poses.reconstruct.residuals import Fault
from rfcalib.poses.triangulate.triangulation import Triangulation, triangulate
from rfcore.arrays import Bools, Floats, Ints
from rfcore.skeleton import KEYPOINTS, TORSO

_MIN_CONFIDENCE = 0.05
_MIN_SEEN_SHARE = 0.2  # of the pictures that should show a person, for a camera to confirm them
_STRANGER_CONFIDENCE, _STRANGER_M, _STRANGER_WINDOW_S = 0.4, 0.5, 2.0
_SEPARATOR = 10  # empty frames between people, so that no motion is seen from one to the next


class Association:
    """It takes the cameras' `delay_s` [camera] as given, and does without those at fault."""

    def __init__(
        self,
        footage: Footage,
        detections: Detections,
        delay_s: Floats,
        faults: Mapping[int, Fault],
        count: int | None,
        area: Area | None,
    ) -> None:
        self.footage, self.given_delay_s, self.faults = footage, delay_s, dict(faults)
        time_s = footage.seconds(detections) + delay_s[detections.camera]
        tick = np.rint(time_s / footage.period_s).astype(int)
        self._until = np.full(len(footage.cameras), len(footage.time_ns))
        self._until[list(faults)] = [fault.tick for fault in faults.values()]
        usable = (tick >= 0) & (tick < self._until[detections.camera])
        self._detections, self._time_s, self._tick = (
            detections[usable],
            time_s[usable],
            tick[usable],
        )
        self._sights = Sights.of(footage.cameras, self._detections, self._time_s)
        self._looked = self._marks(np.arange(len(self._detections)))

        found = find_people(footage, self._sights)
        self.unconfirmed = [one for one in found if self._is_phantom(one)]
        self.everyone = [one for one in found if one not in self.unconfirmed]
        self.subjects = choose_subjects(footage, self.everyone, area, count)
        # Subjects are solved as one long track, which shares noise and delays between them.
        spans = [np.arange(one.ticks[0], one.ticks[-1] + 1) for one in self.subjects]
        starts = np.cumsum([0, *(len(span) + _SEPARATOR for span in spans)])
        self.frames = [slice(s, s + len(span)) for s, span in zip(starts, spans, strict=False)]
        padded = [np.pad(span, (0, _SEPARATOR), mode="edge") for span in spans]
        self._tick_of_frame = np.concatenate([np.zeros(0, int), *padded])

    def _marks(self, rows: Ints) -> Bools:
        """Where these detections are [camera, tick]."""
        marks = np.zeros((len(self.footage.cameras), len(self.footage.time_ns)), bool)
        marks[self._detections.camera[rows], self._tick[rows]] = True
        return marks

    def _expected(self, person: Person) -> Bools:
        """The pictures [camera, tick] that were looked at and should show this person."""
        expected = np.zeros_like(self._looked)
        expected[:, person.ticks] = self.footage.in_view(person.centre_m)
        return expected & self._looked

    def _is_phantom(self, person: Person) -> bool:
        """Any two cameras that face a person nearly agree on one, however wrong they are."""
        expected = self._expected(person).sum(axis=1)
        sees = self._marks(np.concatenate(person.rows)).sum(axis=1) > _MIN_SEEN_SHARE * expected
        return bool(
            sees.sum() <= 2 <= (~sees & (expected > _MIN_SEEN_SHARE * expected.max())).sum()
        )

    def strangers(self) -> Bools:
        """[tick]: whether two cameras see somebody who has no place, about then."""
        rows = [r for one in (*self.everyone, *self.unconfirmed) for r in one.rows]
        stray = self._sights[~np.isin(self._sights.row, np.concatenate([np.zeros(0, int), *rows]))]
        stray = stray[(stray.weight[:, TORSO] > _STRANGER_CONFIDENCE).all(axis=1)]
        for person in (*self.everyone, *self.unconfirmed):  # a poor view of someone who has one
            time_s = person.ticks * self.footage.period_s
            at_m = [np.interp(stray.time_s, time_s, along) for along in person.centre_m.T]
            offset_m = np.transpose(at_m) - stray.origin_m[:, 0]
            aside_m = np.linalg.norm(np.cross(offset_m, stray.direction[:, TORSO].mean(1)), axis=1)
            there = np.abs(stray.time_s - stray.time_s.clip(time_s[0], time_s[-1])) < LOST_AFTER_S
            stray = stray[(aside_m > _STRANGER_M) | ~there]
        window = 1 + 2 * round(_STRANGER_WINDOW_S / self.footage.period_s)
        marks = self._marks(stray.row)
        lately = maximum_filter1d(marks, window, axis=1).sum(axis=0) >= 2
        return lately & (convolve1d(1.0 * marks.sum(axis=0), np.ones(window), mode="constant") > 3)

    def placed(self) -> Bools:
        """For each tick at which most cameras saw someone, whether anyone has a place."""
        sighted = self._marks(self._sights.row)
        most = np.flatnonzero(2 * sighted.sum(axis=0) > max(3, self._looked.any(axis=1).sum()))
        return np.isin(most, [tick for one in self.everyone for tick in one.ticks.tolist()])

    @cached_property
    def views(self) -> tuple[Floats, Floats, Floats]:
        """The pixels, weight and lag_frames of `triangulate`."""
        cameras = self.footage.cameras
        shape = (len(cameras), len(self._tick_of_frame), len(KEYPOINTS))
        pixels, weight = np.full((*shape, 2), np.nan, np.float32), np.zeros(shape, np.float32)
        lag = np.zeros(shape[:2])
        centre_m = np.array([camera.centre_m for camera in cameras])
        focal_px = np.array([camera.focal_px for camera in cameras])
        for person, frames in zip(self.subjects, self.frames, strict=True):
            rows = np.concatenate(person.rows)
            moment = np.repeat(np.arange(len(person.ticks)), list(map(len, person.rows)))
            own = self._detections[rows]
            place = own.camera, frames.start + person.ticks[moment] - person.ticks[0]
            # A detector errs in proportion to the person's size: measure misses in millimetres.
            range_m = np.linalg.norm(person.centre_m[moment] - centre_m[own.camera], axis=1)
            scale = own.confidence * (1000 * range_m / focal_px[own.camera])[:, None]
            pixels[place], weight[place] = own.pixels, scale**2 * (own.confidence > _MIN_CONFIDENCE)
            lag[place] = self._time_s[rows] / self.footage.period_s - person.ticks[moment]
        return pixels, weight, np.where(np.abs(lag) < 0.01, 0, lag)

    @cached_property
    def result(self) -> Triangulation:
        """Of all subjects, each in their `frames`."""
        pixels, weight, lag = self.views
        return triangulate(self.footage.cameras, pixels, weight, lag_frames=lag)

    @property
    def found_delay_s(self) -> Floats:
        """Beyond the given one [camera]."""
        return self.result.delay_frames * self.footage.period_s

    @cached_property
    def miss_m(self) -> Floats:
        return residuals.misses_m(self.result.rays, self.result.position_m)

    def fault(self) -> Fault | None:
        """The next camera to leave out."""
        expected = np.any([self._expected(person) for person in self.subjects], axis=0)
        matched = self._marks(np.concatenate([r for one in self.everyone for r in one.rows]))
        rays, period_s = self.result.rays, self.footage.period_s
        found = [
            residuals.displaced_camera(rays, self.miss_m, self._tick_of_frame, period_s),
            *residuals.blind_cameras(expected, matched),
            residuals.straying_camera(self.miss_m),
        ]
        return next((f for f in found if f and f.tick < self._until[f.camera]), None)
