"""Which limb is the left one. Views that agree with each other may still all be mirrored."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from rfcalib.poses.triangulate.intersection import SIDE_COUPLING, Intersection
from rfcore.arrays import Floats
from rfcore.skeleton import KEYPOINTS, MIRROR

_LOG_ODDS_PER_VIEW = 1.5  # that a view has the sides right: about 82 %


def settle_sides(fit: Intersection) -> Intersection:
    """Name each pair of keypoints by the views' vote, and by continuity where that is close."""
    if fit.views.shape[1] != len(KEYPOINTS) or not fit.swapped.any():
        return fit
    against = np.count_nonzero(fit.swapped & (fit.weight > 0), axis=0)
    margin = (fit.views - 2 * against) @ (SIDE_COUPLING / SIDE_COUPLING.sum(axis=0).clip(min=1))
    flip = np.zeros(margin.shape, bool)
    for right, left in enumerate(MIRROR):
        if right < left and margin[:, right].min() < 3:
            apart_m = fit.position_m[:, right] - fit.position_m[:, left]
            belief = _max_sum(_LOG_ODDS_PER_VIEW * margin[:, right], _continuity(apart_m))
            flip[:, right] = flip[:, left] = belief < 0
    if not flip.any():
        return fit
    frame = np.arange(len(flip))[:, None]
    keypoint = np.where(flip, MIRROR, np.arange(len(KEYPOINTS)))
    return replace(
        fit,
        position_m=fit.position_m[frame, keypoint],
        covariance_m2=fit.covariance_m2[frame, keypoint],
        views=fit.views[frame, keypoint],
        weight=fit.weight[:, frame, keypoint],
        swapped=fit.swapped ^ flip,
    )


def _continuity(apart_m: Floats) -> Floats:
    """Log odds [frame - 1] that a pair, `apart_m` [frame, xyz], keeps its names a frame on."""
    kept, exchanged = (np.square(apart_m[1:] + sign * apart_m[:-1]).sum(axis=1) for sign in (-1, 1))
    if np.isnan(kept).all():
        return np.zeros(len(kept))
    usual = np.nanmedian(np.minimum(kept, exchanged)) + 1e-9
    return np.nan_to_num(3 * np.log((usual + exchanged) / (usual + kept)))


def _max_sum(own: Floats, links: Floats) -> Floats:
    """Each frame's log odds, by max-sum message passing along a chain of two-way choices."""

    def message(before: float, step: tuple[float, float]) -> float:
        link, here = step
        return here + max(-abs(link), min(abs(link), before if link > 0 else -before))

    def sweep(own: Floats, links: Floats) -> Floats:
        steps = zip(links.tolist(), own[1:].tolist(), strict=True)
        return np.array(list(accumulate(steps, message, initial=float(own[0]))))

    return sweep(own, links) + sweep(own[::-1], links[::-1])[::-1] - own
