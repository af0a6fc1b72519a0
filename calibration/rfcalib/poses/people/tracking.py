"""Who is who: matching detections across views, and following each person through time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from rfcalib.cameras.camera import Camera
from rfcalib.poses.data.detections import Detections
from rfcore.arrays import Floats, Ints
from rfcore.skeleton import MIRROR, NECK, TORSO

MAX_PEOPLE = 12
LOST_AFTER_S = 1.0
_MATCH_M = 0.3  # how far a detection may lie from where its person is expected
_AGREE_M = 0.17  # how far from where the other views put them
_SETTLED_M = 0.06
_AMBIGUOUS_M = 0.08
_SWERVE_M_PER_S = 1.0
_SAME_PERSON_M = 0.2
_PAIR_M = 0.08  # how far each of two views may lie from a new person
_SIZE_M = (0.18, 0.8)  # the keypoints' spread, from a crouching child's to a giant's
_MIN_CONFIDENCE = 0.25


@dataclass(frozen=True, eq=False)
class Sights:
    """Detections as lines of sight in the world."""

    row: Ints  # [sight]: in the detections
    camera: Ints  # [sight]
    time_s: Floats  # [sight]
    origin_m: Floats  # [sight, 1, xyz]
    direction: Floats  # [sight, keypoint, xyz]
    weight: Floats  # [sight, keypoint]
    # The same for the points midway between left and right, which no swap can move.
    mid_direction: Floats
    mid_weight: Floats

    @classmethod
    def of(cls, cameras: Sequence[Camera], detections: Detections, time_s: Floats) -> Sights:
        """Those of the detections, made at `time_s` [detection], that show enough of a person."""
        direction = np.ones((*detections.confidence.shape, 3), np.float32)
        origin_m = np.empty((len(detections), 1, 3), np.float32)
        for index in np.unique(detections.camera):
            own, camera = detections.camera == index, cameras[index]
            direction[own, :, :2] = camera.normalize(detections.pixels[own])
            direction[own] = direction[own] @ camera.camera_from_world.rotation
            origin_m[own] = camera.centre_m
        weight = np.where(np.isnan(direction[..., 0]), 0, detections.confidence)
        direction = _unit(np.nan_to_num(direction))
        mid_weight = np.minimum(weight, weight[:, MIRROR])
        everything = cls(
            *(np.arange(len(detections)), detections.camera, time_s, origin_m, direction, weight),
            *(_unit(direction + direction[:, MIRROR]), mid_weight),
        )
        return everything[(mid_weight > _MIN_CONFIDENCE).sum(axis=1) >= 4]

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, index: Any) -> Sights:
        return Sights(*(getattr(self, column.name)[index] for column in fields(self)))

    def distance_m(self, pose_m: Floats) -> Floats:
        """How far each passes from a pose [..., sight or 1, keypoint, xyz], as [..., sight]."""
        mid_m = (pose_m + pose_m[..., MIRROR, :]) / 2
        miss_m = np.minimum(_miss_m(mid_m - self.origin_m, self.mid_direction), 1.5)
        return (miss_m * self.mid_weight).sum(axis=-1) / self.mid_weight.sum(axis=-1)

    def meet(self, expected_m: Floats, travel_m: Floats) -> Floats:
        """The pose nearest to these lines, each taken when the body was `travel_m` further on."""
        origin_m, pose_m = self.origin_m - travel_m, expected_m
        across = np.eye(3) - self.direction[..., None] * self.direction[..., None, :]
        for scale_m in (0.3, 0.1):
            weight = self.weight / (1 + (_miss_m(pose_m - origin_m, self.direction) / scale_m) ** 2)
            normal = weight[..., None, None] * across
            pull = (normal @ (origin_m - expected_m)[..., None]).sum(axis=0)
            # The slight pull towards what was expected settles what the lines leave open.
            pose_m = (
                expected_m + np.linalg.solve(normal.sum(axis=0) + 0.01 * np.eye(3), pull)[..., 0]
            )
        return pose_m


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _miss_m(offset_m: Floats, direction: Floats) -> Floats:
    """The distance of points from rays that start at the origin."""
    along_m = np.maximum((offset_m * direction).sum(axis=-1, keepdims=True), 0)
    return np.sqrt(np.square(offset_m - along_m * direction).sum(axis=-1))


def centre_m(pose_m: Floats) -> Floats:
    """The middle of the torso [..., xyz] of poses [..., keypoint, xyz]."""
    return pose_m[..., TORSO, :].mean(axis=-2)


@dataclass(eq=False)
class Track:
    """One person, from when they were found until they were lost."""

    pose_m: Floats  # [keypoint, xyz], rough, at `time_s`
    time_s: float
    found_s: float
    velocity: Floats = field(default_factory=lambda: np.zeros(3))
    agreeing: int = 0  # views, at the last tick
    ticks: list[int] = field(default_factory=list)  # at which two views agreed
    poses_m: list[Floats] = field(default_factory=list)  # at those ticks
    rows: list[Ints] = field(default_factory=list)  # the detections at those ticks
    misfit_m: list[float] = field(default_factory=list)  # their median distance from the pose

    def travel_m(self, seconds: Floats) -> Floats:
        """[..., 1, xyz] in `seconds` [...]."""
        return np.minimum(seconds, 0.4)[..., None, None] * self.velocity

    def expected_m(self, time_s: Floats | float) -> Floats:
        """[..., keypoint, xyz] at the times [...]."""
        return self.pose_m + self.travel_m(np.asarray(time_s) - self.time_s)

    def update(self, tick: int, time_s: float, sights: Sights) -> None:
        self.agreeing = 0
        if len(sights) < 2:
            return
        expected_m, travel_m = self.expected_m(time_s), self.travel_m(sights.time_s - time_s)
        pose_m = sights.meet(expected_m, travel_m)
        distance_m = sights.distance_m(pose_m + travel_m)
        self.agreeing = int((distance_m < _AGREE_M).sum())
        if self.agreeing < 2:
            return
        surprise_m = centre_m(pose_m) - centre_m(expected_m)
        self.velocity = self.velocity + surprise_m / (time_s - self.time_s + 0.1) * bool(self.ticks)
        self.pose_m, self.time_s = pose_m, time_s
        self.ticks.append(tick)
        self.poses_m.append(pose_m)
        self.rows.append(sights.row)
        self.misfit_m.append(float(np.sort(distance_m)[len(sights) // 2]))

    def settled_from(self, within: int) -> int:
        """The moment from which this is one person. A track can begin as a blend of two."""
        limit_m = max(2.5 * float(np.median(self.misfit_m)), _SETTLED_M)
        poor = np.array(self.misfit_m[:-1][:within]) > limit_m
        return int(np.flatnonzero(poor).max(initial=-1)) + 1


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []  # all, in order of appearance
        self.present: list[Track] = []

    def update(self, tick: int, time_s: float, sights: Sights) -> Sights:
        """Take in all that the cameras saw at about one time. Returns what fits nobody."""
        self.present = [track for track in self.present if time_s - track.time_s <= LOST_AFTER_S]
        if self.present:
            sights = self._follow(tick, time_s, sights)
        while len(self.present) < MAX_PEOPLE and (found := _newcomer(sights)):
            pose_m, own = found
            track = Track(pose_m, time_s, found_s=time_s)
            track.update(tick, time_s, sights[own])
            if track.ticks and not any(_same(track, other, 1.5) for other in self.present):
                self.tracks.append(track)
                self.present.append(track)
            sights = sights[np.setdiff1d(np.arange(len(sights)), own)]
        return sights

    def _follow(self, tick: int, time_s: float, sights: Sights) -> Sights:
        sights = _without_doubles(sights)
        expected_m = np.array([track.expected_m(sights.time_s) for track in self.present])
        distance_m = sights.distance_m(expected_m)  # [track, sight]
        reach_m = [_MATCH_M + _SWERVE_M_PER_S * (time_s - track.time_s) for track in self.present]
        distance_m[distance_m > np.array(reach_m)[:, None]] = np.inf
        nearest_m = distance_m.min(axis=0)
        # Someone hidden behind another must not be given that other's detection.
        distance_m[distance_m > nearest_m + _AMBIGUOUS_M] = np.inf
        owner = _assign(sights, distance_m)
        for index, track in enumerate(self.present):
            track.update(tick, time_s, sights[owner == index])
        self.present = [
            track
            for index, track in enumerate(self.present)
            if time_s - track.found_s > LOST_AFTER_S / 2
            or not any(_same(track, older, 1) for older in self.present[:index])
        ]
        return sights[(owner < 0) & (nearest_m > _AGREE_M)]


def _without_doubles(sights: Sights) -> Sights:
    """Of two detections of one body in one picture, keep the surer."""
    first, second = np.nonzero(np.triu(sights.camera[:, None] == sights.camera, 1))
    if not len(first):
        return sights
    one, other = sights.mid_direction[first], sights.mid_direction[second]
    weight = np.minimum(sights.mid_weight[first], sights.mid_weight[second])
    apart = (np.linalg.norm(one - other, axis=-1) * weight).sum(axis=1)
    size = (np.linalg.norm(one - one[:, NECK, None], axis=-1) * weight).sum(axis=1)
    sureness = sights.weight.sum(axis=1)
    doubles = np.where(sureness[first] < sureness[second], first, second)[apart < 0.08 * size]
    return sights[np.setdiff1d(np.arange(len(sights)), doubles)]


def _assign(sights: Sights, distance_m: Floats) -> Ints:
    """Each sight's track, or -1, from distances [track, sight]. A track gets one per camera."""
    camera = np.unique(sights.camera, return_inverse=True)[1]
    tracks, unmatched = len(distance_m), 10.0
    cost = np.full((len(sights), camera.max(initial=0) + 1, tracks), unmatched)
    cost[np.arange(len(sights)), camera] = np.minimum(distance_m.T**2, unmatched)
    cost = cost.reshape(len(sights), cost.shape[1] * tracks)
    sight, slot = linear_sum_assignment(cost)
    owner = np.full(len(sights), -1)
    owner[sight] = np.where(cost[sight, slot] < unmatched, slot % tracks, -1)
    return owner


def _same(one: Track, other: Track, slack: float) -> bool:
    apart_m = one.pose_m - other.expected_m(one.time_s)
    return bool(np.linalg.norm(apart_m[TORSO, :], axis=1).mean() < slack * _SAME_PERSON_M)


def _newcomer(sights: Sights) -> tuple[Floats, Ints] | None:
    """The human-sized pose on which most cameras agree, and their sights."""
    first, second = np.nonzero(sights.camera[:, None] < sights.camera)
    if not len(first):
        return None
    pose_m, miss_m = _pair_poses(sights[first], sights[second])
    size_m = np.linalg.norm(pose_m.std(axis=1), axis=1)
    likely = np.flatnonzero((size_m > _SIZE_M[0]) & (size_m < _SIZE_M[1]) & (miss_m < _PAIR_M))
    if not len(likely):
        return None
    likely = likely[np.argsort(miss_m[likely], kind="stable")[:200]]
    distance_m = sights.distance_m(pose_m[likely, None])
    best = np.maximum(1 - (distance_m / _MATCH_M) ** 2, 0).sum(axis=1).argmax()
    near_m = np.where(distance_m[best] < _MATCH_M, distance_m[best], np.inf)
    return pose_m[likely[best]], np.flatnonzero(_assign(sights, near_m[None]) == 0)


def _pair_poses(a: Sights, b: Sights) -> tuple[Floats, Floats]:
    """Where pairs of sights come closest [pair, keypoint, xyz], and by how much they miss that."""
    base_m, cosine = b.origin_m - a.origin_m, (a.mid_direction * b.mid_direction).sum(axis=-1)
    on_a, on_b = ((base_m * sight.mid_direction).sum(axis=-1) for sight in (a, b))
    range_m = np.array([on_a - cosine * on_b, cosine * on_a - on_b]) / np.maximum(
        1 - cosine**2, 1e-6
    )
    shared = np.minimum(a.mid_weight, b.mid_weight)
    total = shared.sum(axis=1, keepdims=True) + 1e-9
    # What only one of them shows lies about as far from it as the rest.
    range_m = np.where(shared > 0, range_m, (shared * range_m).sum(axis=2, keepdims=True) / total)
    near_m = np.array(
        [s.origin_m + r[..., None] * s.mid_direction for s, r in zip((a, b), range_m, strict=True)]
    )
    shown = np.array([a.mid_weight > 0, b.mid_weight > 0])[..., None]
    middle_m = (shared[..., None] * near_m[0]).sum(axis=1, keepdims=True) / total[..., None]
    pose_m = (shown * near_m).sum(axis=0) / shown.sum(axis=0).clip(min=1)
    miss_m = (shared * np.linalg.norm(near_m[0] - near_m[1], axis=-1) / total).sum(axis=1) / 2
    believable = (np.count_nonzero(shared, axis=1) >= 4) & (range_m > 0).all(axis=(0, 2))
    return np.where(shown.any(axis=0), pose_m, middle_m), np.where(believable, miss_m, np.inf)
