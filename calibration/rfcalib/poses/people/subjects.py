"""From tracks to people: joining a person's tracks, and telling subjects from bystanders."""

from dataclasses import dataclass

import numpy as np

from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.settings import Area
from rfcalib.poses.people.tracking import Sights, Track, Tracker, centre_m
from rfcore.arrays import Floats, Ints
from rfcore.skeleton import BONES

_REAL_AFTER_S = 0.5  # a shorter track is a coincidence of stray detections
_SUBJECT_AFTER_S = 1.0  # in the capture area
_AREA_CAMERA_SHARE = 0.75
_SAME_SIZE = 0.07
_SPEED_M_PER_S = 2.0
_SURE_GAP_S = 1.5  # out of sight for longer, one person can have made way for another
_LATECOMER = 3  # times as long, to be the subject in place of someone who came and went before


@dataclass(frozen=True, eq=False)
class Person:
    ticks: Ints  # [moment], rising
    centre_m: Floats  # [moment, xyz]
    rows: list[Ints]  # each moment's detections
    size_m: float  # the sum of the bones' lengths
    sure_until: float = np.inf  # the tick from which this may be somebody of the same size

    @classmethod
    def of(cls, track: Track, first: int) -> "Person":
        """The track from its `first` moment on."""
        poses_m, (starts, ends) = np.array(track.poses_m[first:]), np.transpose(BONES)
        size_m = np.median(np.linalg.norm(poses_m[:, starts] - poses_m[:, ends], axis=-1), axis=0)
        ticks, rows = np.array(track.ticks[first:]), track.rows[first:]
        return cls(ticks, centre_m(poses_m), rows, float(size_m.sum()))

    def followed_by(self, later: "Person", period_s: float) -> "Person":
        long_gone = (later.ticks[0] - self.ticks[-1]) * period_s > _SURE_GAP_S
        return Person(
            np.concatenate([self.ticks, later.ticks]),
            np.concatenate([self.centre_m, later.centre_m]),
            self.rows + later.rows,
            max(self, later, key=lambda part: len(part.ticks)).size_m,
            min(self.sure_until, later.ticks[0] if long_gone else np.inf),
        )


def find_people(footage: Footage, sights: Sights) -> list[Person]:
    """Everyone on whom two views agree, in order of appearance."""
    tick = np.rint(sights.time_s / footage.period_s).astype(int)
    order = np.argsort(tick, kind="stable")
    bounds = np.searchsorted(tick[order], np.arange(len(footage.time_ns) + 1))
    tracker = Tracker()
    for now in np.flatnonzero(np.diff(bounds)).tolist():
        tracker.update(now, now * footage.period_s, sights[order[bounds[now] : bounds[now + 1]]])
    people: list[Person] = []
    for track in tracker.tracks:
        if len(track.ticks) >= (least := _ticks(footage, _REAL_AFTER_S)):
            new = Person.of(track, track.settled_from(within=int(least)))
            mismatches = [_mismatch(person, new, footage.period_s) for person in people]
            if mismatches and mismatches[best := int(np.argmin(mismatches))] < 1:
                people[best] = people[best].followed_by(new, footage.period_s)
            else:
                people.append(new)
    return people


def _ticks(footage: Footage, seconds: float) -> float:
    """The ticks in so many seconds, or half of a shorter clip."""
    return min(seconds / footage.period_s, len(footage.time_ns) / 2)


def _mismatch(earlier: Person, later: Person, period_s: float) -> float:
    """Under 1 if `later` may be `earlier` again: of their size, and within their reach."""
    gap_s = (later.ticks[0] - earlier.ticks[-1]) * period_s
    if gap_s <= 0:
        return np.inf
    apart_m = float(np.linalg.norm(later.centre_m[0] - earlier.centre_m[-1]))
    # Sizes from a few views are rough, so they count for less after a short gap.
    allowed = _SAME_SIZE * (1 + 2 / (1 + gap_s))
    unlike = abs(np.log(later.size_m / earlier.size_m)) / allowed
    return max(apart_m / (0.5 + _SPEED_M_PER_S * gap_s), unlike)


def choose_subjects(
    footage: Footage, people: list[Person], area: Area | None, count: int | None
) -> list[Person]:
    """Those who spent time in the capture area, longest first; at most `count`.

    Whoever comes after someone has left is taken for the operator, unless they stay far longer.
    Without an `area`, it is where nearly as many cameras look as at the best-seen person.
    """
    if area is not None:
        low, high = np.transpose(area)
        floor_m = [person.centre_m[:, :2] for person in people]
        inside = [((xy >= low) & (xy <= high)).all(axis=1) for xy in floor_m]
        cameras = [np.ones(len(person.ticks)) for person in people]
    else:
        cameras = [footage.in_view(person.centre_m).sum(axis=0) for person in people]
        most = max((np.quantile(seen_by, 0.9) for seen_by in cameras), default=0)
        inside = [seen_by > _AREA_CAMERA_SHARE * most for seen_by in cameras]
    time_inside = np.array([within.sum() for within in inside])
    # Between people who were there all along, the one seen by more cameras comes first.
    order = np.lexsort(([-seen_by.sum() for seen_by in cameras], -time_inside))
    enough = 0 if count and area is None else _ticks(footage, _SUBJECT_AFTER_S)
    chosen = [people[index] for index in order if time_inside[index] >= enough]
    subjects, others = chosen[:count], chosen[count:] if count else []
    for place, subject in enumerate(subjects):
        for other in others:
            before = other.ticks[-1] < subject.ticks[0]
            if before and _LATECOMER * len(other.ticks) > len(subject.ticks):
                subjects[place] = others.pop(others.index(other))
                break
    return subjects
