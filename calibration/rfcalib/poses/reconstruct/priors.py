"""What bodies add to triangulation: bones keep their length, and keypoints move smoothly."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solveh_banded
from scipy.ndimage import uniform_filter1d

from rfcalib.poses.triangulate.medians import median
from rfcore.arrays import Bools, Floats, Ints
from rfcore.skeleton import BONES, L_HIP, LIMB_BONES, R_HIP

_ALL_BONES = np.array([*BONES, (R_HIP, L_HIP)])
_RIGID_BONES = np.array([*LIMB_BONES, (R_HIP, L_HIP)])
_BONE_PLAY_M = 0.008  # keypoints are not quite the joints' centres
_MIN_FRAMES = 10
_THIRD_DIFFERENCE = np.array([-1.0, 3, -3, 1])  # steady acceleration costs nothing, so nothing lags
_LEAST_MOTION = 0.25  # times the noise: jerk that is assumed even where none shows
_MEDIAN_CHI2_3 = 0.79  # of the mean of three squared normal numbers
_FEW_VIEWS = 3
_DISLOCATED_M, _DISLOCATED_SHARE = 0.1, 0.15  # beyond a bone's own scatter
_RESTING_QUANTILE = 0.3  # of the keypoints: the jerk of the calmest ones is all noise


def refine(position_m: Floats, covariance_m2: Floats, views: Ints) -> Floats:
    """One person's better track [frame, keypoint, xyz]. It drops keypoints and never adds any."""
    if len(position_m) < _MIN_FRAMES:
        return position_m
    position_m = np.where(_spikes(position_m, covariance_m2, views)[..., None], np.nan, position_m)
    position_m[_dislocated(position_m, covariance_m2)] = np.nan
    unknown = np.isnan(position_m[..., 0])
    covariance_m2 = np.where(unknown[..., None, None], np.eye(3), covariance_m2)
    return _keep_bones(_whittaker_smooth(position_m, covariance_m2), covariance_m2)


def refined_covariance(covariance_m2: Floats, moved_m: Floats) -> Floats:
    """What is left of the covariance after `refine` moved keypoints by [frame, keypoint, xyz].

    The usual move is noise that was removed. An unusual one shows that something was amiss.
    """
    outer_m2 = moved_m[..., None] * moved_m[..., None, :]
    removed = median(np.einsum("...ii", outer_m2) / np.einsum("...ii", covariance_m2))
    return covariance_m2 * np.clip(1 - 1.5 * removed, 0.4, 1)[:, None, None] + outer_m2 / 4


def _spikes(position_m: Floats, covariance_m2: Floats, views: Ints) -> Bools:
    """Keypoints on which few views met by chance: they jump away and straight back."""
    step_m = np.linalg.norm(np.diff(position_m, axis=0), axis=-1)
    across_m = np.linalg.norm(position_m[2:] - position_m[:-2], axis=-1)
    noise_m = np.sqrt(median(np.einsum("...ii", covariance_m2)))
    spikes = np.zeros(views.shape, bool)
    spikes[1:-1] = np.minimum(step_m[1:], step_m[:-1]) > 2 * across_m + 6 * noise_m
    return spikes & (views <= _FEW_VIEWS)


def _bones(position_m: Floats, bones: Ints) -> tuple[Floats, Floats, Floats]:
    """Each bone's direction [frame, bone, xyz], its excess length [frame, bone], and its length."""
    along_m = position_m[:, bones[:, 1]] - position_m[:, bones[:, 0]]
    length_m = np.linalg.norm(along_m, axis=-1)
    usual_m = median(length_m)
    return along_m / (length_m[..., None] + 1e-12), length_m - usual_m, usual_m


def _dislocated(position_m: Floats, covariance_m2: Floats) -> Bools:
    """The less certain end of each bone whose length is far off."""
    _, excess_m, usual_m = _bones(position_m, _ALL_BONES)
    limit_m = _DISLOCATED_M + _DISLOCATED_SHARE * usual_m + 3 * median(np.abs(excess_m))
    frame, bone = np.nonzero(np.abs(excess_m) > limit_m)
    variance_m2 = np.einsum("...ii", covariance_m2[frame[:, None], _ALL_BONES[bone]])
    dislocated = np.zeros(position_m.shape[:2], bool)
    dislocated[frame, _ALL_BONES[bone, variance_m2.argmax(axis=1)]] = True
    return dislocated


def _whittaker_smooth(position_m: Floats, covariance_m2: Floats) -> Floats:
    """A Whittaker smoother of order 3, whose penalty is high only where the jerk is noise."""
    frames, order = len(position_m), len(_THIRD_DIFFERENCE) - 1
    variance = np.einsum("...ii", covariance_m2) / 3
    jerk = np.square(np.diff(position_m, order, axis=0)).mean(axis=-1)
    noise = sliding_window_view(variance, order + 1, axis=0) @ _THIRD_DIFFERENCE**2
    whole = np.isfinite(jerk)  # nothing is smoothed across a gap
    if not whole.any():
        return position_m
    # A view's error that persists from frame to frame leaves no jerk, and cannot be smoothed away.
    noise = noise * np.minimum(
        1, np.nanquantile(median(jerk / noise), _RESTING_QUANTILE) / _MEDIAN_CHI2_3
    )
    excess = np.where(whole, jerk - noise, 0)
    motion = np.maximum(uniform_filter1d(excess, 5, axis=0), uniform_filter1d(excess, 25, axis=0))
    penalty = whole / (np.maximum(motion, _LEAST_MOTION * noise) + 1e-12)

    precision, smoothed_m = np.linalg.inv(covariance_m2), np.empty_like(position_m)
    for keypoint in range(position_m.shape[1]):
        band = np.zeros((3 * order + 1, frames, 3))  # [diagonal below the main one, frame, xyz]
        for row, column in zip(*np.tril_indices(3), strict=True):
            band[row - column, :, column] = precision[:, keypoint, row, column]
        for row, column in zip(*np.tril_indices(order + 1), strict=True):
            product = (
                _THIRD_DIFFERENCE[row] * _THIRD_DIFFERENCE[column] * penalty[:, keypoint, None]
            )
            band[3 * (row - column), column : frames - order + column] += product
        weighted_m = precision[:, keypoint] @ np.nan_to_num(position_m[:, keypoint, :, None])
        solved = solveh_banded(band.reshape(len(band), -1), weighted_m.ravel(), lower=True)
        smoothed_m[:, keypoint] = solved.reshape(frames, 3)
    return smoothed_m + 0 * position_m


def _keep_bones(position_m: Floats, covariance_m2: Floats) -> Floats:
    """One Kalman update with the bones' usual lengths: the least certain keypoints move most."""
    direction, excess_m, _ = _bones(position_m, _RIGID_BONES)
    direction, excess_m = np.nan_to_num(direction), np.nan_to_num(excess_m)
    ends = np.zeros((len(_RIGID_BONES), position_m.shape[1]))
    np.put_along_axis(ends, _RIGID_BONES, np.array([[-1, 1]]), axis=1)
    moved_m = np.empty_like(position_m)
    for first in range(0, len(position_m), 1000):
        part = slice(first, first + 1000)
        jacobian = ends[..., None] * direction[part, :, None]  # [frame, bone, keypoint, xyz]
        gain = np.einsum("fkij,fbkj->fbki", covariance_m2[part], jacobian)
        normal = np.einsum("faki,fbki->fab", jacobian, gain) + _BONE_PLAY_M**2 * np.eye(
            len(_RIGID_BONES)
        )
        multiplier = np.linalg.solve(normal, excess_m[part, :, None])[..., 0]
        moved_m[part] = position_m[part] - np.einsum("fb,fbki->fki", multiplier, gain)
    return moved_m
