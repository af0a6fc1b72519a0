"""Pose errors as RFPose-OT reports them, and the baseline that a model has to beat."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from rfcore.arrays import Floats
from rfcore.joints import part_of, side_of
from rfcore.skeleton import BODY, Skeleton

BODY_BLUR_M = 0.15  # merges the glints of one body into one peak


def centre_m(pose_m: Floats) -> Floats:
    """The mean [sample, xyz] of the known keypoints of [sample, keypoint, xyz]."""
    return np.nanmean(pose_m, axis=1)


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean(dtype=np.float64)) if known.size else None


def _groups(skeleton: Skeleton) -> dict[str, list[int]]:
    """The keypoints of each part of the body, both sides together."""
    groups: dict[str, list[int]] = {}
    for index, name in enumerate(skeleton.keypoints):
        plural = f"{part_of(name)}s".replace("foots", "feet")
        groups.setdefault(plural if side_of(name) else part_of(name), []).append(index)
    return groups


def _table(distance_m: Floats, skeleton: Skeleton) -> dict[str, float | None]:
    """Means of [sample, keypoint] per group. Overall is the mean of the keypoints' means."""
    keypoints = np.array([_mean(column) for column in distance_m.T], dtype=float)
    table = {group: _mean(keypoints[members]) for group, members in _groups(skeleton).items()}
    return table | {"overall": _mean(keypoints)}


def pose_errors(predicted_m: Floats, true_m: Floats, skeleton: Skeleton = BODY) -> dict[str, Any]:
    """Errors of poses [sample, keypoint, xyz], over the keypoints whose label is not NaN.

    `absolute_m` is the paper's SLE, with no alignment. `centred_m` first takes each pose's mean
    keypoint away, and `tracking_m` is the error of that mean. `per_axis_m` is the mean absolute
    error of a coordinate, as MARS reports it. A group with no label is None.
    """
    error_m = predicted_m - true_m
    shift_m = centre_m(error_m)
    per_axis_m = {axis: _mean(np.abs(error_m[..., index])) for index, axis in enumerate("xyz")}
    return {
        "absolute_m": _table(np.linalg.norm(error_m, axis=-1), skeleton),
        "centred_m": _table(np.linalg.norm(error_m - shift_m[:, None], axis=-1), skeleton),
        "per_axis_m": per_axis_m | {"overall": _mean(np.abs(error_m))},
        "tracking_m": {axis: _mean(np.abs(shift_m[:, index])) for index, axis in enumerate("xy")},
    }


def peaks_m(heatmap_db: Floats, depth_m: Floats, across_m: Floats) -> Floats:
    """The floor point [sample, xyz] of most power in horizontal [sample, lag, depth, across]."""
    level_db = heatmap_db.astype(np.float32)
    level_db -= level_db.max(axis=(1, 2, 3), keepdims=True)
    power = np.exp(np.maximum(level_db, -100) * np.float32(np.log(10) / 10)).sum(axis=1)
    blur = [0, *(BODY_BLUR_M / abs(axis[1] - axis[0]) for axis in (depth_m, across_m))]
    power = gaussian_filter(power, blur, truncate=2.5)
    rows, columns = np.unravel_index(power.reshape(len(power), -1).argmax(axis=1), power.shape[1:])
    return np.stack([across_m[columns], depth_m[rows], np.zeros(len(rows))], axis=-1)


@dataclass(frozen=True)
class MeanPose:
    """The baseline: the training samples' mean pose, placed where the echo is."""

    from_peak_m: Floats  # [keypoint, xyz]

    @classmethod
    def fit(cls, pose_m: Floats, peak_m: Floats) -> "MeanPose":
        body_m = mean_pose_m(pose_m)
        offset_m = centre_m(pose_m - body_m) - peak_m
        # The median, because some peaks are reflections far from the body.
        return cls(body_m + np.nanmedian(offset_m, axis=0))

    def __call__(self, peak_m: Floats) -> Floats:
        return peak_m[:, None] + self.from_peak_m


def mean_pose_m(pose_m: Floats) -> Floats:
    """The mean [keypoint, xyz] of poses, unswayed by where in the room a keypoint went unseen."""
    floor_m = centre_m(pose_m) * [1, 1, 0]
    body_m = np.ma.masked_invalid(pose_m - floor_m[:, None]).mean(axis=0)
    return body_m.filled(body_m.mean(axis=0)) + floor_m.mean(axis=0)
