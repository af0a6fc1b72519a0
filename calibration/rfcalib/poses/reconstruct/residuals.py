"""What a take's own residuals say about its cameras."""

from dataclasses import dataclass, replace

import numpy as np

from rfcalib.poses.triangulate.intersection import intersect
from rfcalib.poses.triangulate.medians import median_length
from rfcalib.poses.triangulate.rays import Rays
from rfcore.arrays import Bools, Floats, Ints

WINDOW_S = 2.0
MAX_MEDIAN_MISS_M = 0.07
_OFF = "its view of the person is {:.0f} mm off the other cameras'"
_MIN_RAYS = 40  # in a window
_MIN_LOOKS = 10
_MIN_GOOD_FRAMES = 5  # fewer, before the bad ones, may be chance
_OUTVOTED_FROM = 7  # cameras: among fewer, a wrong one drags the others' residuals along


@dataclass(frozen=True)
class Fault:
    camera: int
    tick: int  # from which the camera is left out
    reason: str


def misses_m(rays: Rays, position_m: Floats) -> Floats:
    """By how much each ray passes its keypoint [camera, frame, keypoint, xy]; NaN without both."""
    x, y, nearness = rays.viewpoints.project(np.moveaxis(position_m, -1, 0))
    depth_m = np.where(rays.seen, 1 / nearness, np.nan)
    return np.stack([(rays.x - x) * depth_m, (rays.y - y) * depth_m], axis=-1)


def displaced_camera(rays: Rays, miss_m: Floats, tick: Ints, period_s: float) -> Fault | None:
    """The camera whose rays miss by far more than the others', window after window.

    `tick` [frame] is each frame's place in the take. Two cameras cannot tell which is wrong.
    """
    window_ticks = max(1, round(WINDOW_S / period_s))
    window = np.minimum(tick // window_ticks, max(round(tick.max() / window_ticks) - 1, 0))
    misfit_m = _misfits_m(miss_m, window)
    cameras = np.flatnonzero(np.isfinite(misfit_m).any(axis=0))
    if len(cameras) < 3:
        return None
    least_m = _least_fault_m(len(cameras))
    if fault := _outlying(misfit_m, least_m, window_ticks):
        return _from_its_onset(fault, miss_m, tick, window_ticks)
    strained = (misfit_m > least_m).any(axis=1)
    if not (3 < len(cameras) < _OUTVOTED_FROM and strained.sum() >= min(2, len(misfit_m))):
        return None
    # Blame the camera without which the rest agree best.
    trials = []
    for camera in cameras:
        others = np.arange(len(miss_m)) != camera
        fit = intersect(replace(rays, precision=rays.precision * others[:, None, None]))
        misfit_m = _misfits_m(misses_m(rays, fit.position_m), window)
        trials.append((np.nan_to_num(misfit_m[strained][:, others]).sum(), misfit_m, fit))
    _, misfit_m, fit = min(trials, key=lambda trial: trial[0])
    fault = _outlying(misfit_m, least_m, window_ticks)
    return fault and _from_its_onset(fault, misses_m(rays, fit.position_m), tick, window_ticks)


def _from_its_onset(fault: Fault, miss_m: Floats, tick: Ints, window_ticks: int) -> Fault:
    """Windows tell that a camera moved. Single frames then tell when, within the first two."""
    length_m = np.ma.median(np.ma.masked_invalid(np.linalg.norm(miss_m, axis=-1)), axis=2)
    seen = np.flatnonzero(~np.ma.getmaskarray(length_m[fault.camera]))
    seen = seen[np.argsort(tick[seen], kind="stable")]
    own_m = length_m.data[fault.camera, seen]
    halfway_m = (np.ma.median(length_m) + np.median(own_m[-window_ticks:])) / 2
    good = _lasting(own_m > halfway_m, 1) or 0
    if good < _MIN_GOOD_FRAMES:
        return fault
    onset = np.clip(tick[seen[good - 1]] + 1, fault.tick, fault.tick + 2 * window_ticks)
    return replace(fault, tick=int(onset))


def _least_fault_m(cameras: int) -> float:
    """The fewer the cameras, the more it costs to lose one: 25 mm among 13, 70 mm among 4."""
    return 0.02 + 0.8 / cameras**2


def _misfits_m(miss_m: Floats, window: Ints) -> Floats:
    """The common miss [window, camera]. A roll or a wrong focal length shows as scatter instead."""
    order = np.argsort(window, kind="stable")
    parts = np.split(order, np.cumsum(np.bincount(window))[:-1])
    misfit_m = np.full((len(parts), len(miss_m)), np.nan)
    for row, frames in zip(misfit_m, parts, strict=True):
        for camera, own in enumerate(miss_m[:, frames]):
            if len(own := own[np.isfinite(own[..., 0])]) >= _MIN_RAYS:
                row[camera] = max(np.hypot(*np.median(own, axis=0)), median_length(own) / 2)
    return misfit_m


def _outlying(misfit_m: Floats, least_m: float, window_ticks: int) -> Fault | None:
    excess = np.full(misfit_m.shape, np.nan)
    for row, misfits in zip(excess, misfit_m, strict=True):
        if len(judged := np.flatnonzero(np.isfinite(misfits))) >= 3:
            for camera in judged:
                others_m = np.median(misfits[judged[judged != camera]])
                row[camera] = misfits[camera] / max(2.5 * others_m, least_m)
    worst, worst_ratio = None, 0.0
    for suspect, (ratios, misfits) in enumerate(zip(excess.T, misfit_m.T, strict=True)):
        judged = np.flatnonzero(np.isfinite(ratios))
        start = _lasting(ratios[judged] > 1, min(2, len(misfit_m)))
        if start is not None and (ratio := np.median(ratios[judged[start:]])) > worst_ratio:
            reason = _OFF.format(1000 * np.median(misfits[judged[start:]]))
            # It may have moved late in the window before the first bad one.
            since = 0 if start == 0 else int(judged[start - 1]) * window_ticks
            worst, worst_ratio = Fault(suspect, since, reason), float(ratio)
    return worst


def _lasting(bad: Bools, least: int) -> int | None:
    """Where a stretch begins that runs to the end and has `least` more bad than good."""
    lead = np.cumsum(np.where(bad, 1, -1)[::-1])[::-1]
    if not len(bad) or lead.max() < least:
        return None
    return int(lead.argmax())


def straying_camera(miss_m: Floats) -> Fault | None:
    """The camera that misses most, if that is too much for labels whatever the others do."""
    median_m = np.nan_to_num([median_length(own) for own in miss_m])
    median_m *= np.isfinite(miss_m[..., 0]).sum(axis=(1, 2)) >= _MIN_RAYS
    if (worst_m := median_m.max()) <= MAX_MEDIAN_MISS_M:
        return None
    return Fault(int(median_m.argmax()), 0, _OFF.format(1000 * worst_m))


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
