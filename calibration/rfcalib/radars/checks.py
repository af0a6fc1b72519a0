"""Whether a take's echoes bear a placement out."""

from dataclasses import replace
from math import hypot

import numpy as np

from rfcalib.radars.clock import CLOCK_SPREAD_S, MAX_SHIFT_S, UndeterminedError
from rfcalib.radars.echoes import Echoes
from rfcalib.radars.model import AT, Prediction
from rfcalib.radars.placement import RadarPlacement
from rfcalib.radars.refine import Fit, Prior, refine
from rfcalib.radars.track import Labels

MIN_FRAMES = 20
SQUINT = 0.5  # of the beam's width: channel errors turn a heatmap, and no tape shows that
TOLERANCE_S = 0.05

_MIN_ON_BODY, _MIN_ON_BODY_IN_A_CROWD = 0.1, 0.06  # a fan, a wall and an operator take the rest
_NUDGE_M, _NUDGE_RAD = 0.25, np.radians(4)
_SCALE_SPREAD, _SCALE_TOLERANCE, _SCALE_WALK_S = 0.1, 0.022, 10.0


class MismatchError(UndeterminedError):
    """The echoes are not where a placement puts the labels. The message is a clause."""


def share_on_body(echoes: Echoes, labels: Labels, radar: RadarPlacement) -> float | None:
    """The share of echo on an ordinary body at the labels, in a typical frame where they move."""
    time_s = echoes.time_s + radar.time_offset_ns / 1e9
    telling, needed = labels.moving(time_s), _MIN_ON_BODY_IN_A_CROWD
    if telling.sum() < MIN_FRAMES:
        return None
    if (alone := telling & ~labels.crowded(time_s)).sum() >= MIN_FRAMES:
        telling, needed = alone, _MIN_ON_BODY
    spots = Prediction(Prior.around(radar).mean, labels.blobs(time_s), echoes.resolution).spots
    # Between the strokes of an exercise a fan or a curtain has all the echo.
    typical = 0.5 if labels.is_walk else 0.8
    share = float(np.quantile(spots.touched(echoes)[telling].mean(axis=1), typical))
    if share < needed:
        raise MismatchError(
            f"only {100 * share:.0f} % of its echo lies on the labels "
            f"at the best clock offset within {MAX_SHIFT_S:g} s"
        )
    return share


def freed_fit(echoes: Echoes, labels: Labels, radar: RadarPlacement, fit: Fit) -> Fit:
    return refine(echoes, labels, _loose(radar, fit), fit.unknowns, steps=12)


def _loose(radar: RadarPlacement, fit: Fit) -> Prior:
    loose = Prior.around(radar).given("clock_s", fit.clock_s, CLOCK_SPREAD_S)
    return loose.given("position_m", spread=_NUDGE_M).given("axis", spread=_NUDGE_RAD)


def checked_move_m(echoes: Echoes, labels: Labels, radar: RadarPlacement, fit: Fit) -> float:
    """How far these echoes would move the labels, were `radar` free. Refuses if that is far."""
    freed = freed_fit(echoes, labels, radar, fit).placement
    moved_m = freed.apart_m(radar, labels.pose_m(echoes.time_s + fit.clock_s))
    squint_m = SQUINT * echoes.resolution.cosine * float(np.median(echoes.range_m))
    explained_m = hypot(radar.mapping_error_m, freed.mapping_error_m, squint_m)
    if moved_m > max(echoes.tolerance_m, explained_m):
        raise MismatchError(f"its echoes lie {100 * moved_m:.0f} cm from the labels")
    slip_s = abs(freed.time_offset_ns / 1e9 - fit.clock_s)
    if slip_s > TOLERANCE_S + 2 * freed.time_error_ns / 1e9:
        raise MismatchError(f"its echoes are {1000 * slip_s:.0f} ms out of step with the labels")
    return moved_m


def check_ends(echoes: Echoes, labels: Labels, radar: RadarPlacement, fit: Fit) -> None:
    """A radar that is knocked during a take has one place at its start and another at its end."""
    moving = echoes[np.flatnonzero(labels.moving(echoes.time_s + fit.clock_s))]
    count = max(len(moving.time_s) // 4, MIN_FRAMES)
    if len(moving.time_s) < 2 * count:
        return
    timed = replace(radar, time_offset_ns=fit.placement.time_offset_ns)
    fits, shifts_m = [], []
    for end in (moving[np.arange(count)], moving[np.arange(-count, 0)]):
        fits.append(freed_fit(end, labels, radar, fit))
        points_m = labels.pose_m(end.time_s + fit.clock_s).reshape(-1, 3)
        try:
            share_on_body(end, labels, timed)
            step_m = fits[-1].placement.to_heatmap(points_m) - radar.to_heatmap(points_m)
            shifts_m.append(np.nanmean(step_m, axis=0))
        except MismatchError:
            continue
    apart_m = float(np.linalg.norm(shifts_m[0] - shifts_m[-1])) if shifts_m else 0.0
    explained_m = hypot(*(each.mapping_error_m for each in fits))
    if len(shifts_m) == 1 or apart_m > max(echoes.tolerance_m, explained_m):
        by = f" by {100 * apart_m:.0f} cm" * (len(shifts_m) == 2)
        at_s = labels.first_s + fit.clock_s + _change_s(moving, labels, fit.clock_s, fits)
        raise MismatchError(f"it seems to have been moved{by} at {at_s:.1f} s")


def _change_s(echoes: Echoes, labels: Labels, clock_s: float, fits: list[Fit]) -> float:
    """The time at which the second fit begins to explain the frames better than the first."""
    blobs = labels.blobs(echoes.time_s + clock_s)
    early, late = (
        Prediction(fit.unknowns, blobs, echoes.resolution).spots.evidence(echoes) for fit in fits
    )
    lead = np.clip(early - late, -1, 1)
    return float(echoes.time_s[np.argmax(np.abs(np.cumsum(lead - lead.mean())))])


def scale_error(echoes: Echoes, labels: Labels, radar: RadarPlacement, fit: Fit) -> float:
    """By what share the room is larger than the labels say; 0 unless that is beyond doubt."""
    if labels.walked_s < _SCALE_WALK_S:
        return 0.0
    loose = _loose(radar, fit).given("scale", spread=_SCALE_SPREAD)
    scaled = refine(echoes, labels, loose, fit.unknowns)
    spread = np.sqrt(scaled.covariance[AT["scale"], AT["scale"]].item())
    scale = scaled.value("scale")
    return scale if abs(scale) > max(_SCALE_TOLERANCE, 3 * spread) else 0.0
