"""What a take's own residuals say about its cameras and its detector."""

from dataclasses import dataclass

import numpy as np

from rfcalib.poses.triangulation import Triangulation
from rfcore.arrays import Bools, Floats, Ints

WINDOW_S = 2.0
_MIN_RAYS = 40  # in a window
_MIN_LOOKS = 10


@dataclass(frozen=True)
class Fault:
    camera: int
    tick: int  # from which the camera is left out
    reason: str


def misses_m(result: Triangulation) -> Floats:
    """By how much each ray passes its keypoint [camera, frame, keypoint, xy]; NaN without both."""
    rays = result.rays
    x, y, nearness = rays.viewpoints.project(np.moveaxis(result.position_m, -1, 0))
    depth_m = np.where(rays.seen, 1 / nearness, np.nan)
    return np.stack([(rays.x - x) * depth_m, (rays.y - y) * depth_m], axis=-1)


def median_length(vectors: Floats) -> float:
    """Of those vectors [..., xy] that are known."""
    length = np.linalg.norm(vectors, axis=-1)
    return float(np.nanmedian(length)) if np.isfinite(length).any() else np.nan


def persistence(miss_m: Floats, frames_apart: int) -> float:
    """The share of the misses' variance that is still there some frames later, from 0 to 1."""
    limit_m = 2 * median_length(miss_m)
    clipped_m = miss_m.clip(-limit_m, limit_m)
    now, later = clipped_m[:, :-frames_apart], clipped_m[:, frames_apart:]
    both = np.isfinite(now + later)
    if both.sum() < 200:
        return 0.5  # too short to tell: that of a usual network
    now, later = now[both].astype(float), later[both].astype(float)
    return float(np.clip(2 * (now @ later) / (now @ now + later @ later + 1e-30), 0, 1))


def displaced_camera(miss_m: Floats, tick: Ints, period_s: float) -> Fault | None:
    """The camera whose rays miss by far more than the others', window after window.

    `tick` [frame] is each frame's place in the take. Two cameras cannot tell which is wrong.
    """
    window_ticks = max(1, round(WINDOW_S / period_s))
    window = np.minimum(tick // window_ticks, max(round(tick.max() / window_ticks) - 1, 0))
    misfit_m = np.array([_misfit_m(miss_m[:, window == w]) for w in range(window.max() + 1)])
    excess = np.full(misfit_m.shape, np.nan)  # [window, camera]
    for row, misfits in zip(excess, misfit_m, strict=True):
        if len(judged := np.flatnonzero(np.isfinite(misfits))) >= 3:
            for camera in judged:
                others_m = np.median(misfits[judged[judged != camera]])
                row[camera] = misfits[camera] / _limit_m(others_m, len(judged))
    worst = None, 0.0
    for camera, (ratios, misfits) in enumerate(zip(excess.T, misfit_m.T, strict=True)):
        judged = np.flatnonzero(np.isfinite(ratios))
        start = _lasting(ratios[judged] > 1, min(2, len(judged)))
        if start is not None and (ratio := np.median(ratios[judged[start:]])) > worst[1]:
            size_mm = 1000 * np.median(misfits[judged[start:]])
            reason = f"its view of the person is {size_mm:.0f} mm off the other cameras'"
            # It may have moved late in the window before the first bad one.
            since = 0 if start == 0 else int(judged[start - 1]) * window_ticks
            worst = Fault(camera, since, reason), ratio
    return worst[0]


def _misfit_m(miss_m: Floats) -> list[float]:
    """Each camera's common miss. A roll or a wrong focal length shows as scatter instead."""
    misfits = []
    for own in miss_m.reshape(len(miss_m), -1, 2):
        own = own[np.isfinite(own[:, 0])]
        if len(own) < _MIN_RAYS:
            misfits.append(np.nan)
        else:
            misfits.append(max(np.hypot(*np.median(own, axis=0)), 0.5 * median_length(own)))
    return misfits


def _limit_m(others_m: float, cameras: int) -> float:
    """The fewer the cameras, the more it costs to lose one, and the less sure is the blame."""
    return max(2.5 * others_m, 0.02 + 0.5 / cameras**2 * 1.6)


def _lasting(bad: Bools, least: int) -> int | None:
    """Where a stretch begins that is mostly bad, at least `least` times, and runs to the end."""
    lead = np.cumsum(np.where(bad, 1, -1)[::-1])[::-1]
    if not len(bad) or lead.max() < least:
        return None
    return int(lead.argmax())


def blind_cameras(looked: Bools, matched: Bools) -> list[Fault]:
    """Cameras that stopped finding people where they should have, both as [camera, tick]."""
    faults = []
    for camera, (looks, hits) in enumerate(zip(looked, matched, strict=True)):
        ticks = np.flatnonzero(looks)
        start = _lasting(~hits[ticks], max(_MIN_LOOKS, len(ticks) // 10))
        if start is not None and hits[ticks[start:]].mean() < 0.2:
            reason = "it does not see the person where the other cameras do"
            faults.append(Fault(camera, int(ticks[start]) if start else 0, reason))
    return faults
