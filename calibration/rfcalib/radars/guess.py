"""First guesses of a radar's mounting and clock, from the middle of each frame's echo."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from rfcalib.radars.clock import MAX_SHIFT_S, SHIFTS_S, UndeterminedError, choose_shift, overlapping
from rfcalib.radars.echoes import Echoes
from rfcalib.radars.model import AT, MOUNTING, PRIOR_MEAN, PRIOR_SPREAD
from rfcalib.radars.refine import Prior
from rfcalib.radars.track import Labels
from rfcore.arrays import Bools, Floats, Ints

_SCAN_FRAMES = 200
_MOVERS, _MIN_MOVER_SHARE, _RIVAL_SHARE, _CHOOSING_ROUNDS = 3, 0.12, 0.15, 3
_BODY_M = (0.45, 1.0)  # how far a body's echo reaches from its middle, in range and across
_SKIN_M = 0.07  # echoes come from this far in front of the bones
_SCATTER_M = 0.15
_STRAY_M = 0.08  # of residuals as `_regress` weighs them, which never pass `_SCATTER_M`
_RIVAL_SCATTER = 1.6  # a shift whose squared residuals are within this factor is a rival
_SAME_PLACE_M = 1.5
_HEIGHT_M, _HEIGHT_SPREAD_M = 1.1, 0.7
_ROLL_RAD, _PITCH_RAD = np.radians(10), np.radians(10)  # of a horizontal array; of a vertical one


class RivalPlacesError(UndeterminedError):
    """On a steady circle, a later clock looks like a radar further round it."""


def guesses(echoes: Echoes, labels: Labels) -> list[tuple[Prior, Floats]]:
    """A weak prior and starting unknowns for each sense that the walker's track allows."""
    echoes = echoes.thinned(_SCAN_FRAMES, 48)
    movers_m = _movers_m(echoes)
    track_m = labels.lone_middle_m(echoes.time_s + SHIFTS_S[:, None])  # [shift, frame, xyz]
    seen = np.isfinite(track_m[..., 0])
    usable = overlapping(seen)
    shifts_s, track_m, seen = SHIFTS_S[usable], np.nan_to_num(track_m[usable]), seen[usable]

    # Which mover is the walker? The strongest is the first try, and each fit then chooses anew.
    fits = [_follow(track_m, seen, movers_m, first) for first in _first_choices(movers_m)]
    costs = np.array([fit.range_scatter * fit.across_scatter for fit in fits])
    circle, slope, range_scatter, _, followed_m = (
        np.stack(values)[costs.argmin(axis=0), np.arange(len(seen))]
        for values in zip(*fits, strict=True)
    )
    scatter, floor_m = costs.min(axis=0), -circle[:, :2] / 2
    if range_scatter.min() > _STRAY_M**2:
        raise UndeterminedError(
            f"its echoes do not follow the walker at any clock offset within {MAX_SHIFT_S:g} s"
        )
    plausible = scatter < _RIVAL_SCATTER * scatter.min()
    if (apart_m := np.linalg.norm(np.ptp(floor_m[plausible], axis=0))) > _SAME_PLACE_M:
        raise RivalPlacesError(
            f"places {apart_m:.1f} m apart fit equally well, each with its own clock offset"
        )
    best = choose_shift(shifts_s, scatter, plausible, echoes.clock_error_s)

    weak = Prior(PRIOR_MEAN, PRIOR_SPREAD).given("clock_s", shifts_s[best])
    weak = weak.given(
        "position_m", np.r_[floor_m[best], _HEIGHT_M], np.r_[10, 10, _HEIGHT_SPREAD_M]
    )
    level = slope[best] * [1, 1, 0]
    if np.linalg.norm(level) > np.sqrt(0.5):
        priors = [weak.given("axis", level / np.linalg.norm(level), np.r_[1, 1, _ROLL_RAD])]
    else:  # a level track cannot tell which end of a vertical array is up
        priors = [weak.given("axis", np.r_[0, 0, up], _PITCH_RAD) for up in (1, -1)]
    found = track_m[best, seen[best]], *followed_m[best, seen[best]].T
    return [(prior, _on_track(prior, *found)) for prior in priors]


class _Followed(NamedTuple):
    """Each is [shift, ...]."""

    circle: Floats
    slope: Floats
    range_scatter: Floats
    across_scatter: Floats
    mover_m: Floats  # [shift, frame, (range, across)]


def _movers_m(echoes: Echoes) -> Floats:
    """The middles [frame, mover, (range, across)] of the largest groups of points, largest first.

    A frame with fewer groups repeats its first.
    """
    points_m = np.stack([echoes.range_m, echoes.range_m * echoes.cosine], axis=-1)
    scaled = points_m / np.array(_BODY_M, np.float32)
    close = ((scaled[:, :, None] - scaled[:, None]) ** 2).sum(axis=-1) < 1
    free, middles_m = np.ones(close.shape[:2], bool), list[Floats]()
    for _ in range(_MOVERS):
        centre = ((close & free[:, None]).sum(axis=2) * free).argmax(axis=1)
        group = close[np.arange(len(close)), centre] & free
        own = echoes.among(group, 20)
        range_m = np.median(own.range_m, axis=1) + _SKIN_M
        across_m = range_m * np.quantile(own.cosine, [0.2, 0.4, 0.6, 0.8], axis=1).mean(axis=0)
        large = group.mean(axis=1, keepdims=True) > _MIN_MOVER_SHARE
        middle_m = np.c_[range_m, across_m]
        middles_m.append(np.where(large, middle_m, middles_m[0]) if middles_m else middle_m)
        free &= ~group
    return np.stack(middles_m, axis=1)


def _first_choices(movers_m: Floats) -> list[Ints]:
    """[frame] each: the largest mover, and where there are several, the outermost on each side."""
    largest = np.zeros(len(movers_m), int)
    ends = [*movers_m.argmin(axis=1).T, *movers_m.argmax(axis=1).T]
    return [largest, *(end for end in ends if (end != largest).mean() > _RIVAL_SHARE)]


def _follow(track_m: Floats, seen: Bools, movers_m: Floats, first: Ints) -> _Followed:
    """On a level track both measurements are linear in the unknowns, for any one clock shift."""
    design, floor_m2 = track_m * [1, 1, 0] + [0, 0, 1], (track_m[..., :2] ** 2).sum(axis=-1)
    frames, chosen = np.arange(len(movers_m)), np.broadcast_to(first, seen.shape)
    for _ in range(_CHOOSING_ROUNDS):
        mover_m = movers_m[frames, chosen]
        range_m, across_m = np.moveaxis(mover_m, -1, 0)
        circle, range_scatter = _regress(design, range_m**2 - floor_m2, seen / (2 * range_m))
        slope, across_scatter = _regress(design, across_m, 1.0 * seen)
        expected_m = design @ np.stack([circle, slope], axis=-1)
        expected_m[..., 0] = np.sqrt(np.abs(expected_m[..., 0] + floor_m2))
        chosen = (((movers_m - expected_m[:, :, None]) / _BODY_M) ** 2).sum(axis=-1).argmin(axis=2)
    return _Followed(circle, slope, range_scatter, across_scatter, mover_m)


def _regress(design: Floats, values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Robust coefficients [shift, 3], and the weighted residuals' mean square [shift]."""
    design, values, trust = design * weight[..., None], values * weight, 1.0 * (weight > 0)
    for _ in range(4):
        trusted = (design * trust[..., None]).swapaxes(1, 2)
        solution = np.linalg.solve(trusted @ design + 1e-9 * np.eye(3), trusted @ values[..., None])
        squares_m2 = (values - (design @ solution)[..., 0]) ** 2
        trust = 1 / (1 + squares_m2 / _SCATTER_M**2)
    return solution[..., 0], (trust * squares_m2).sum(axis=1) / (weight > 0).sum(axis=1)


def _on_track(prior: Prior, track_m: Floats, range_m: Floats, across_m: Floats) -> Floats:
    """The unknowns that put the track [frame, xyz] on the echoes' middles [frame]."""
    free = slice(MOUNTING.start, AT["axis"].stop)
    # An echo's middle wanders with the limbs and with aspect, so frames are far from independent.
    noise_m = _SCATTER_M * np.sqrt(len(track_m) / 10)

    def residuals(values: Floats) -> Floats:
        offset_m, axis = track_m - values[AT["position_m"]], values[AT["axis"]]
        misses_m = np.r_[
            np.linalg.norm(offset_m, axis=1) - range_m,
            offset_m @ axis / np.linalg.norm(axis) - across_m,
        ]
        softened_m = misses_m / (1 + (misses_m / _SCATTER_M) ** 2) ** 0.25
        return np.r_[softened_m / noise_m, (values - prior.mean[free]) / prior.spread[free]]

    start = prior.mean.copy()
    start[free] = least_squares(residuals, start[free], method="lm", xtol=1e-4).x
    start[AT["axis"]] /= np.linalg.norm(start[AT["axis"]])
    return start
