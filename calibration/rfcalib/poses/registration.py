"""Measured poses into the cameras' world and onto their clock: a rigid fit at each shift."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from rfcalib.poses.data.poses import Poses
from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.rigid import Rigid
from rfcore.skeleton import BODY
from rfsync import interpolate

MAX_SHIFT_S = 15.0
MAX_DIFFERENCE_M = 0.15  # a detector and motion capture place joints about 5 cm apart
_STEP_S = 0.05
_SCAN_FRAMES, _MIN_FRAMES = 120, 5
_RIVAL_COST, _SAME_SHIFT_S = 1.1, 0.35


@dataclass(frozen=True)
class Registration:
    world_from_file: Rigid
    shift_ns: int  # add this to the measured poses' times
    difference_m: dict[str, float | None]  # by keypoint: the mean distance that remains


@dataclass(frozen=True)
class _Pair:
    """One person as measured, and one as filmed."""

    measured: Poses
    person: int
    time_ns: np.ndarray  # [frame]
    filmed_m: Floats  # [frame, keypoint, xyz]

    def fit(self, shift_s: float) -> tuple[Rigid, Floats]:
        """The transform, and the distances [frame, keypoint] after it."""
        track_m = self.measured.position_m[:, self.person]
        own_m = interpolate(self.measured.time_ns, track_m, self.time_ns - round(1e9 * shift_s))
        rigid, kept = Rigid.identity(), np.isfinite((own_m + self.filmed_m).sum(axis=-1))
        distance_m = np.full(kept.shape, np.nan)
        for _ in range(2 * (kept.any(axis=1).sum() >= _MIN_FRAMES)):  # then without the outliers
            rigid = Rigid.fit(self.filmed_m[kept], own_m[kept])
            distance_m = np.linalg.norm(rigid.apply(own_m) - self.filmed_m, axis=-1)
            kept = distance_m <= 3 * np.nanmedian(distance_m)
        return rigid, distance_m

    def cost(self, shift_s: float) -> tuple[float, int]:
        """The mean distance, and of how many keypoints."""
        distance_m = self.fit(shift_s)[1]
        known_m = np.minimum(distance_m[np.isfinite(distance_m)], 1.0)
        return float(known_m.mean()) if len(known_m) else np.inf, len(known_m)


def register(measured: Poses, filmed: Poses, time_error_s: float) -> Registration:
    """By the first measured person. `time_error_s` is how far off the measured times may be."""
    measured, filmed = measured.on(BODY), filmed.on(BODY)
    reach_s = MAX_SHIFT_S if time_error_s > _SAME_SHIFT_S else _SAME_SHIFT_S
    shifts_s = _STEP_S * np.arange(-round(reach_s / _STEP_S), round(reach_s / _STEP_S) + 1)
    every = slice(None, None, 1 + len(filmed.time_ns) // _SCAN_FRAMES)
    costs = []
    for track_m in filmed.position_m.swapaxes(0, 1):
        pair = _Pair(measured, 0, filmed.time_ns[every], track_m[every])
        cost, count = np.transpose([pair.cost(shift_s) for shift_s in shifts_s])
        costs.append(np.where(count >= count.max() / 2, cost, np.inf))
    if not costs or np.min(costs) > MAX_DIFFERENCE_M:
        raise InputError(
            "Its measured poses match nobody whom its cameras see, at any clock offset within "
            f"{reach_s:g} s. Check that they are of this take, and their unit and rate."
        )
    person = int(np.argmin(np.min(costs, axis=1)))
    near_s = _likeliest(shifts_s, costs[person])
    pair = _Pair(measured, 0, filmed.time_ns, filmed.position_m[:, person])
    bounds_s = near_s - _STEP_S, near_s + _STEP_S
    shift_s = minimize_scalar(lambda s: pair.cost(s)[0], bounds=bounds_s, options={"xatol": 1e-4}).x
    rigid, distance_m = pair.fit(shift_s)
    means_m = np.ma.masked_invalid(distance_m).mean(axis=0).round(4).tolist()
    return Registration(
        rigid, round(1e9 * shift_s), dict(zip(BODY.keypoints, means_m, strict=True))
    )


def _likeliest(shifts_s: Floats, cost: Floats) -> float:
    """Where an exercise repeats, the recorded start decides between shifts that fit alike."""
    plausible = cost <= _RIVAL_COST * cost.min()
    best_s = shifts_s[cost.argmin()]
    if (np.abs(shifts_s[plausible] - best_s) <= _SAME_SHIFT_S).all():
        return float(best_s)
    if (near := plausible & (np.abs(shifts_s) <= _SAME_SHIFT_S)).any():
        return float(shifts_s[np.where(near, cost, np.inf).argmin()])
    raise InputError(
        f"Its measured poses fit its video at offsets from {shifts_s[plausible].min():+.1f} to "
        f"{shifts_s[plausible].max():+.1f} s. Import them again with --start poses=SECONDS."
    )
