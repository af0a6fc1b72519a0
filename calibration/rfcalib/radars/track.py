"""A take's 3D poses as a function of time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfcalib.poses.data.poses import Poses
from rfcalib.radars.body import Blobs, flesh_out
from rfcore.arrays import Bools, Floats, Ints
from rfcore.skeleton import BODY, L_HIP, NECK, R_HIP
from rfsync import interpolate

_STEP_S = 0.1
_MOVED_M, _MOVED_WITHIN_S = 0.1, 0.5  # well above the noise of labels
_SPOT_M = 0.35
_WALKING_M_PER_S = 0.3
_MIN_WALK_S, _MIN_SPREAD_M = 6.0, 0.4


@dataclass(frozen=True, eq=False)
class Labels:
    """Times in seconds count from the first label."""

    time_ns: Ints  # [frame], at least one
    position_m: Floats  # [frame, person, keypoint, xyz]; NaN where unknown
    bystanders: Ints | int = 0  # [frame] people who are seen and not labelled
    clock_error_s: float = 0.0  # of measured poses that no video has timed
    first_s: float = 0.0  # the first label's time in the untrimmed take, for messages

    @classmethod
    def of(
        cls, poses: Poses, start_ns: int, end_ns: int, origin_ns: int | None = None
    ) -> Labels | None:
        """Those within a span; None if it holds no label."""
        poses = poses.on(BODY)
        kept = (poses.time_ns >= start_ns) & (poses.time_ns <= end_ns)
        if kept.sum() < 2 or np.isnan(poses.position_m[kept]).all():
            return None
        error_s = poses.details.get("time_error_s", 0.0)
        first_s = 0.0 if origin_ns is None else (int(poses.time_ns[kept][0]) - origin_ns) / 1e9
        found = poses.time_ns[kept], poses.position_m[kept], poses.bystanders[kept]
        return cls(*found, error_s, first_s)

    @property
    def people(self) -> int:
        return self.position_m.shape[1]

    @property
    def time_s(self) -> Floats:
        return self.seconds(self.time_ns)

    def seconds(self, time_ns: Ints) -> Floats:
        return (time_ns - self.time_ns[0]) / 1e9

    def _at(self, values: Floats, time_s: Floats) -> Floats:
        wanted_ns = self.time_ns[0] + np.rint(time_s.ravel() * 1e9).astype(np.int64)
        found = interpolate(self.time_ns, values, wanted_ns)
        return found.reshape(*time_s.shape, *values.shape[1:])

    def pose_m(self, time_s: Floats) -> Floats:
        """[..., person, keypoint, xyz] at times [...]."""
        return self._at(self.position_m, time_s)

    def blobs(self, time_s: Floats) -> Blobs:
        before_m, now_m, after_m = self.pose_m(time_s + _STEP_S * np.c_[[-0.5, 0, 0.5]])
        return flesh_out(now_m, (after_m - before_m) / _STEP_S)

    def moving(self, time_s: Floats) -> Bools:
        """[frame]: whether two keypoints of somebody move, which leaves a differenced echo."""
        before_m, after_m = self.pose_m(time_s + _MOVED_WITHIN_S * np.c_[[-0.5, 0.5]])
        moved = np.linalg.norm(after_m - before_m, axis=-1) > _MOVED_M
        return (moved.sum(axis=2) >= 2).any(axis=1)

    @cached_property
    def body_moves(self) -> bool:
        """If only an arm does, its echo says less about a mounting."""
        spread_m = np.ma.masked_invalid(self.position_m).std(axis=0).filled(0)
        return bool((np.linalg.norm(spread_m, axis=-1) > _MOVED_M / 2).sum() > 4)

    def roam(self, time_s: Floats) -> bool:
        """Whether nobody keeps to one spot for a third of these times [frame]."""
        necks_m = self.pose_m(time_s[:: 1 + len(time_s) // 100])[:, :, NECK, :2]
        apart_m = np.linalg.norm(necks_m[:, None] - necks_m, axis=-1)
        return bool((apart_m < _SPOT_M).mean(axis=1).max() < 1 / 3)

    def crowded(self, time_s: Floats) -> Bools:
        """[frame]: whether somebody without a label may be echoing too."""
        return self._at(self.bystanders * np.ones(len(self.time_ns)), time_s) > 0

    @cached_property
    def _lone_middle_m(self) -> Floats:
        middle_m = np.array([0.2, 0.4, 0.4]) @ self.position_m[:, :, [NECK, R_HIP, L_HIP]]
        alone = np.isfinite(middle_m[..., 0]).sum(axis=1, keepdims=True) == 1
        return np.where(alone, np.nansum(middle_m, axis=1), np.nan)

    def lone_middle_m(self, time_s: Floats) -> Floats:
        """[..., xyz] of the body's middle; NaN unless exactly one person is labelled."""
        return self._at(self._lone_middle_m, time_s)

    @cached_property
    def walked_m(self) -> Floats:
        """[point, xy] on the floor, for each tenth of a second in which one person walks alone."""
        time_s = np.unique(np.round(self.time_s / _STEP_S)) * _STEP_S
        before_m, after_m = self.lone_middle_m(time_s + np.c_[[-0.5, 0.5]])[..., :2]
        walking = np.linalg.norm(after_m - before_m, axis=-1) > _WALKING_M_PER_S
        track_m = self.lone_middle_m(time_s[walking])[:, :2]
        return track_m[np.isfinite(track_m[:, 0])]

    @property
    def walked_s(self) -> float:
        return len(self.walked_m) * _STEP_S

    @property
    def is_walk(self) -> bool:
        """Whether one person walks long and far enough to say something about a mounting."""
        return self.walked_s >= _MIN_WALK_S and self.track_spread_m[1] >= _MIN_SPREAD_M

    @property
    def track_spread_m(self) -> Floats:
        """The walked track's standard deviations across and along its main direction."""
        if len(self.walked_m) < 2:
            return np.zeros(2)
        return np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(self.walked_m.T))))
