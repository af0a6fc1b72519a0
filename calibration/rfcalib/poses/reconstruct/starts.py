"""Videos that were started by hand, seconds apart: their offsets, from the motion.

Both rays of a keypoint lie in one plane through the two cameras. At the right lag, each pair of
cameras so sees the keypoints at the same angles about the line between them.
"""

from itertools import combinations

import numpy as np
from scipy.ndimage import minimum_filter1d

from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.people.tracking import Sights
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError

MAX_START_S = 10.0
_FINE_S = 0.15  # the triangulation finds offsets up to this by itself
_CAP_M = 0.05
_FRAMES, _PARTNERS = 120, 4  # of each camera, to compare
_PRIOR_FRAMES = 10  # of the usual cost, so that a short overlap cannot win by luck
_MIN_DEPTH_M, _RIVAL_DEPTH = 0.003, 0.2  # of a curve's minimum; the share within which rivals lie
_SAME_S = 0.35


def find_starts(footage: Footage, detections: Detections) -> Floats:
    """What to add to each camera's times [camera]. Cameras that have timestamps keep them."""
    timed = np.array([source.has_timestamps for source in footage.sources])
    if timed.all():
        return np.zeros(len(timed))
    step_s = max(footage.period_s, 1 / 30)
    sights = Sights.of(footage.cameras, detections, footage.seconds(detections))
    seen = [sights[sights.camera == camera] for camera in range(len(timed))]
    reach = round(MAX_START_S / step_s)
    lags = np.arange(-reach, reach + 1)
    curves = {}  # by (a, b): the cost of adding each lag more to b's times than to a's
    for a, b in combinations(range(len(timed)), 2):
        near = min(b - a, len(timed) - (b - a)) <= _PARTNERS // 2 or timed[a] != timed[b]
        if near and len(seen[a]) and len(seen[b]):
            curves[a, b] = _curve(seen[a], seen[b], step_s, reach)
            curves[b, a] = curves[a, b][::-1]

    def cost(camera: int, placed: dict[int, int]) -> Floats:
        """[lag], against the cameras that are placed, less what is usual."""
        others = [other for other in placed if (other, camera) in curves]
        each = [np.interp(lags - placed[o], lags, curves[o, camera], 0, 0) for o in others]
        return np.mean(each, axis=0) if each else 0.0 * lags

    anchors = np.flatnonzero(timed) if timed.any() else [np.argmax(list(map(len, seen)))]
    placed = dict.fromkeys(map(int, anchors), 0)
    while waiting := [camera for camera in range(len(timed)) if camera not in placed]:
        camera = min(waiting, key=lambda one: cost(one, placed).min())
        placed[camera] = _choose(cost(camera, placed), lags, step_s, placed)[0]
    for camera in np.flatnonzero(~timed).tolist():
        others = {other: lag for other, lag in placed.items() if other != camera}
        placed[camera], rival = _choose(cost(camera, others), lags, step_s, others)
        if rival is not None:
            raise InputError(
                f"The motion repeats, so {footage.cameras[camera].name} could start "
                f"{placed[camera] * step_s:+.1f} s or {rival * step_s:+.1f} s from where its "
                "file says. Cut the videos to a common start, or give them timestamps."
            )
    starts_s = step_s * np.array([placed[camera] for camera in range(len(timed))])
    starts_s -= 0 if timed.any() else np.sort(starts_s)[len(timed) // 2]
    return starts_s * (np.abs(starts_s).max() > _FINE_S)


def _choose(
    cost: Floats, lags: Ints, step_s: float, others: dict[int, int]
) -> tuple[int, int | None]:
    """The best lag, and a rival to it. Among rivals, a start together with the others wins."""
    together = int(np.sort(list(others.values()))[len(others) // 2])
    if cost.min() > -_MIN_DEPTH_M:
        return together, None
    good = cost < (1 - _RIVAL_DEPTH) * cost.min()
    good &= cost == minimum_filter1d(cost, 1 + 2 * round(_SAME_S / step_s))
    recorded = good & (np.abs(lags - together) * step_s <= _FINE_S + 1e-9)
    best = int(lags[np.where(recorded if recorded.any() else good, cost, np.inf).argmin()])
    rivals = lags[good & (np.abs(lags - best) * step_s > _SAME_S)]
    return best, None if recorded.any() or not len(rivals) else int(rivals[0])


def _curve(a: Sights, b: Sights, step_s: float, reach: int) -> Floats:
    """[lag]: how closely each detection's rays meet its best match's, less what is usual."""
    base_m = (b.origin_m[0] - a.origin_m[0])[0]
    across, up = np.linalg.svd(base_m[None])[2][1:].astype(np.float32)
    tick_a, tick_b = (np.rint(one.time_s / step_s).astype(int) for one in (a, b))
    angle_a, angle_b = (one.direction @ (across + 1j * up) for one in (a, b))
    angle_a, angle_b = (angle / (np.abs(angle) + 1e-9) for angle in (angle_a, angle_b))
    lever_m = float(np.clip(np.linalg.norm(base_m), 2, 4))  # about the people's distance from it
    total, count = np.zeros((2, 2 * reach + 1))
    ticks = np.unique(tick_a)
    for tick in ticks[:: 1 + len(ticks) // _FRAMES].tolist():
        own, theirs = tick_a == tick, np.abs(tick - tick_b) <= reach
        weight = np.minimum(a.weight[own, None], b.weight[theirs]) > 0.2
        miss_m = np.minimum(lever_m * np.abs(angle_a[own, None] - angle_b[theirs]), _CAP_M)
        # Two capped misses count for every match, so that one of few keypoints is a poor one.
        match_m = ((miss_m * weight).sum(axis=2) + 2 * _CAP_M) / (weight.sum(axis=2) + 2)
        best_m = np.full((len(total), own.sum()), np.inf)
        np.minimum.at(best_m, tick - tick_b[theirs] + reach, match_m.T)
        if (met := np.isfinite(best_m[:, 0])).any():
            # Someone who stands still matches at every lag, and so has no say.
            total[met] += (best_m[met] - np.median(best_m[met], axis=0)).sum(axis=1)
            count += met
    return total / (count + _PRIOR_FRAMES)
