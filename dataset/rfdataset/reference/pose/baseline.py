"""The baseline that a pose model has to beat."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from rfcore.arrays import Floats
from rfdataset.scoring.errors import centre_m

BODY_BLUR_M = 0.15  # merges the glints of one body into one peak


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
