"""The errors of poses [sample, keypoint, xyz], over the keypoints whose label is not NaN."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rfcore.arrays import Bools, Floats
from rfcore.joints import part_of, side_of
from rfcore.skeleton import BODY, Skeleton

PCK_M = 0.15  # as MPI-INF-3DHP has it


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


def _root_shift_m(error_m: Floats, skeleton: Skeleton) -> Floats:
    """[sample, 1, xyz] of the point between the hips; without hips, of the first keypoint."""
    hips = [index for index, name in enumerate(skeleton.keypoints) if part_of(name) == "hip"]
    return error_m[:, hips or [0]].mean(axis=1, keepdims=True)


def aligned_m(predicted_m: Floats, true_m: Floats) -> Floats:
    """Each prediction shifted, turned and scaled onto its label, by Umeyama's least squares."""
    known = np.isfinite(true_m + predicted_m).all(axis=-1, keepdims=True)
    count = np.maximum(known.sum(axis=1, keepdims=True), 1)
    ours_m, theirs_m = (
        np.where(known, pose_m, 0).astype(float) for pose_m in (predicted_m, true_m)
    )
    middle_m = theirs_m.sum(axis=1, keepdims=True) / count
    ours_m = (ours_m - ours_m.sum(axis=1, keepdims=True) / count) * known
    left, spread, right = np.linalg.svd(ours_m.swapaxes(1, 2) @ (theirs_m - middle_m))
    mirrored = np.linalg.det(left @ right) < 0  # a mirror image is another pose
    left[mirrored, :, 2] *= -1
    spread[mirrored, 2] *= -1
    scale = spread.sum(axis=1) / np.maximum((ours_m**2).sum(axis=(1, 2)), 1e-12)
    fitted_m = scale[:, None, None] * ours_m @ left @ right + middle_m
    return np.where(known & (count >= 3), fitted_m, np.nan)


def measures(predicted_m: Floats, true_m: Floats, skeleton: Skeleton) -> dict[str, Floats]:
    """[sample, keypoint] of each measure.

    `absolute_m` has no alignment, and is RFPose-OT's SLE. `centred_m` first takes each pose's mean
    keypoint away, `root_relative_m` (MPJPE) its hips, and `procrustes_m` is PA-MPJPE. `pck` is 1
    within 15 cm of the label, relative to the hips.
    """
    error_m = predicted_m - true_m
    errors_m = {
        "absolute_m": error_m,
        "centred_m": error_m - centre_m(error_m)[:, None],
        "root_relative_m": error_m - _root_shift_m(error_m, skeleton),
        "procrustes_m": aligned_m(predicted_m, true_m) - true_m,
    }
    found = {name: np.linalg.norm(values_m, axis=-1) for name, values_m in errors_m.items()}
    relative_m = found["root_relative_m"]
    return found | {"pck": np.where(np.isnan(relative_m), np.nan, relative_m <= PCK_M)}


def pose_errors(
    predicted_m: Floats,
    true_m: Floats,
    skeleton: Skeleton = BODY,
    groups: Mapping[str, np.ndarray] | None = None,
    missing: Bools | bool = False,
) -> dict[str, Any]:
    """Tables of the `measures` by part of the body. A part with no label is None.

    `per_axis_m` is the mean absolute error of a coordinate, as MARS reports it, and `tracking_m`
    that of a pose's mean keypoint. `groups` names each sample, for a table `by_<group>` of each.
    `missing` [sample, keypoint] marks predictions that were filled in, which are wrong in `pck`.
    """
    error_m, found = predicted_m - true_m, measures(predicted_m, true_m, skeleton)
    found["pck"] *= np.logical_not(missing)
    shift_m = centre_m(error_m)
    per_axis_m = {axis: _mean(np.abs(error_m[..., index])) for index, axis in enumerate("xyz")}
    found["per_axis_m"] = np.abs(error_m).mean(axis=-1)
    errors: dict[str, Any] = {name: _table(values, skeleton) for name, values in found.items()} | {
        "per_axis_m": per_axis_m | {"overall": _mean(np.abs(error_m))},
        "tracking_m": {axis: _mean(np.abs(shift_m[:, index])) for index, axis in enumerate("xy")},
    }
    if groups is None:
        return errors
    errors["by_keypoint"] = {
        keypoint: {name: _mean(values[:, index]) for name, values in found.items()}
        for index, keypoint in enumerate(skeleton.keypoints)
    }
    for group, labels in groups.items():
        errors[f"by_{group}"] = {
            str(label): {"samples": int((labels == label).sum())}
            | {name: _table(v[labels == label], skeleton)["overall"] for name, v in found.items()}
            for label in np.unique(labels)
        }
    return errors
