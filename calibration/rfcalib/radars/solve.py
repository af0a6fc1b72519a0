"""Placing one radar from a walk, and checking a known placement against any take."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import hypot

import numpy as np

from rfcalib.radars.clock import CLOCK_SPREAD_S, MAX_SHIFT_S, UndeterminedError, fit_clock
from rfcalib.radars.echoes import Echoes
from rfcalib.radars.guess import RivalPlacesError, guesses
from rfcalib.radars.model import AT, Prediction
from rfcalib.radars.placement import RadarPlacement
from rfcalib.radars.refine import Fit, Prior, outdoes, refine
from rfcalib.radars.track import Labels

FIT_FRAMES, CHECK_FRAMES = 600, 120

_MIN_FRAMES = 20
_MIN_ON_BODY, _MIN_ON_BODY_IN_A_CROWD = 0.25, 0.1
_MAX_ERROR_M = 0.15
_MIN_BREADTH_M = 0.25  # standard deviation of the track across its main direction
_WIDE_BEAM = 0.04  # in direction cosine: a single chip has about 0.1, a cascade 0.01
_SQUINT = 0.5  # of the beam's width: channel errors turn a heatmap, and no tape shows that
_TAPE_CHI2 = 25.0  # of five degrees of freedom
_NUDGE_M, _NUDGE_RAD = 0.25, np.radians(4)
_TOLERANCE_S = 0.05
_MIN_TRUST = 0.1  # below this a fit adds nothing to the stream's own clock


class MismatchError(UndeterminedError):
    """The echoes are not where a placement puts the labels. The message is a clause."""


@dataclass(frozen=True)
class Located:
    radar: RadarPlacement
    on_body: float | None = None  # share of the echo that lies on the labels; None if unchecked
    moved_m: float = 0.0  # how far this take alone would move the labels in the heatmap
    note: str = ""  # a clause about the radar


def place_radar(echoes: Echoes, labels: Labels, taped: RadarPlacement | None = None) -> Located:
    """Fit a radar to a walk. A taped mounting is a prior unless the walk contradicts it."""
    source, note = "walk and tape", ""
    if taped is not None:
        squint_rad = _SQUINT * echoes.resolution.cosine
        taped = replace(taped, axis_error_rad=hypot(taped.axis_error_rad, squint_rad))
    try:
        fit = _fit_unaided(echoes, labels)
    except UndeterminedError as error:
        if taped is None:
            raise
        fit = _fit_by_tape(echoes, labels, taped, error)
    else:
        if taped is not None and _agree(fit, taped):
            prior = Prior.around(taped).given("clock_s", fit.clock_s)
            fit = refine(echoes, labels, prior, fit.unknowns)
        else:
            source, note = "walk", _contradiction(fit.placement, taped) if taped else ""
    radar = replace(fit.placement, source=source)
    few = echoes.thinned(CHECK_FRAMES)
    _check_ends(few, labels, radar, fit)
    return Located(_timed(radar, fit, echoes), _on_body(few, labels, radar), note=note)


def check_radar(echoes: Echoes, labels: Labels, radar: RadarPlacement) -> Located:
    """`radar` with this take's clock offset, if the echoes then lie on the labels."""
    echoes = echoes.thinned(CHECK_FRAMES)
    unchecked = Located(untimed(radar), note="is not checked: too little labelled movement echoes")
    if len(echoes.time_s) < _MIN_FRAMES or not labels.moving(labels.time_s).any():
        return unchecked
    held = Prior.around(radar)
    fit = fit_clock(echoes, labels, held)
    timed = _timed(radar, fit, echoes)
    if (on_body := _on_body(echoes, labels, timed)) is None:
        return unchecked
    moved_m = _moved_m(echoes, labels, radar, fit)
    if radar.is_vertical:  # a body upside down covers much the same cells
        flipped = held.given("axis", -radar.axis).given("clock_s", fit.clock_s, CLOCK_SPREAD_S)
        if outdoes(refine(echoes, labels, flipped, steps=8), fit):
            raise MismatchError("its echoes are upside down")
    if radar.source == "taped" and abs(fit.clock_s) > _TOLERANCE_S + 3 * echoes.clock_error_s:
        _refuse_rival_places(echoes, labels, fit.clock_s)
    _check_ends(echoes, labels, radar, fit)
    return Located(timed, on_body, moved_m)


def untimed(radar: RadarPlacement) -> RadarPlacement:
    """The mounting alone: every start of a radar has a clock offset of its own."""
    return replace(radar, time_offset_ns=0, time_error_ns=0)


def _fit_unaided(echoes: Echoes, labels: Labels) -> Fit:
    if echoes.resolution.cosine > _WIDE_BEAM:
        raise UndeterminedError("its beam is too wide to place it without a taped mounting")
    if len(echoes.time_s) < _MIN_FRAMES:
        raise UndeterminedError(f"only {len(echoes.time_s)} of its frames show a moving echo")
    if labels.track_spread_m[0] < _MIN_BREADTH_M:
        raise UndeterminedError("the walk keeps near one line, and it could stand on either side")
    starts = guesses(echoes, labels)
    prior, start = starts[0]
    if len(starts) > 1:
        half = echoes.thinned(FIT_FRAMES // 2)
        fits = [refine(half, labels, *each, steps=15) for each in starts]
        best = int(fits[1].mean_evidence > fits[0].mean_evidence)
        if not outdoes(fits[best], fits[1 - best]):
            raise UndeterminedError("it fits as well upside down")
        prior, start = starts[best][0], fits[best].unknowns
    fit = refine(echoes, labels, prior, start)
    if _on_body(echoes.thinned(CHECK_FRAMES), labels, fit.placement) is None:
        raise UndeterminedError("too little labelled movement echoes")
    if fit.mapping_error_m > _MAX_ERROR_M:
        raise UndeterminedError(f"labels could lie {100 * fit.mapping_error_m:.0f} cm off")
    return fit


def _fit_by_tape(
    echoes: Echoes, labels: Labels, taped: RadarPlacement, doubt: UndeterminedError
) -> Fit:
    """The tape decides between the answers that a walk leaves, if the echoes bear it out."""
    try:
        checked = check_radar(echoes, labels, taped)
    except UndeterminedError as error:
        raise MismatchError(f"{doubt}; with the mounting in rig.toml, {error}") from None
    if checked.on_body is None:
        raise doubt
    clock_s = checked.radar.time_offset_ns / 1e9
    fit = refine(echoes, labels, Prior.around(taped).given("clock_s", clock_s, CLOCK_SPREAD_S))
    if not _agree(_freed(echoes, labels, taped, fit), taped):
        raise MismatchError(f"{doubt}; and its echoes contradict the mounting in rig.toml")
    return fit


def _agree(fit: Fit, taped: RadarPlacement) -> bool:
    at, prior = slice(0, AT["axis"].stop), Prior.around(taped)
    difference = fit.unknowns[at] - prior.mean[at]
    covariance = fit.covariance[at, at] + np.diag(prior.spread[at] ** 2)
    return bool(difference @ np.linalg.solve(covariance, difference) < _TAPE_CHI2)


def _contradiction(found: RadarPlacement, taped: RadarPlacement) -> str:
    turned_deg = np.degrees(np.arccos(np.clip(found.axis @ taped.axis, -1, 1)))
    moved_cm = 100 * np.linalg.norm(found.position_m - taped.position_m)
    return (
        f"stands {moved_cm:.0f} cm and {turned_deg:.1f} degrees from its mounting in rig.toml, "
        "which was not used"
    )


def _timed(radar: RadarPlacement, fit: Fit, echoes: Echoes) -> RadarPlacement:
    """`radar` with the fit's clock offset, weighed against the stream's clock where both agree."""
    offset_ns, error_ns = fit.placement.time_offset_ns, fit.placement.time_error_ns
    claimed_ns = 1e9 * echoes.clock_error_s
    both_ns = np.hypot(error_ns, claimed_ns)
    trust = (claimed_ns / both_ns) ** 2 if abs(offset_ns) < 2 * both_ns else 1.0
    if trust < _MIN_TRUST:
        return untimed(radar)
    return replace(
        radar,
        time_offset_ns=round(trust * offset_ns),
        time_error_ns=round(np.sqrt(trust) * error_ns),
    )


def _on_body(echoes: Echoes, labels: Labels, radar: RadarPlacement) -> float | None:
    """The share of echo on an ordinary body at the labels, in a typical frame where they move."""
    time_s = echoes.time_s + radar.time_offset_ns / 1e9
    telling, needed = labels.moving(time_s), _MIN_ON_BODY_IN_A_CROWD
    if telling.sum() < _MIN_FRAMES:
        return None
    if (alone := telling & ~labels.crowded(time_s)).sum() >= _MIN_FRAMES:
        telling, needed = alone, _MIN_ON_BODY
    spots = Prediction(Prior.around(radar).mean, labels.blobs(time_s), echoes.resolution).spots
    share = float(np.median(spots.touched(echoes)[telling].mean(axis=1)))
    if share < needed:
        raise MismatchError(
            f"only {100 * share:.0f} % of its echo lies on the labels "
            f"at the best clock offset within {MAX_SHIFT_S:g} s"
        )
    return share


def _refuse_rival_places(echoes: Echoes, labels: Labels, clock_s: float) -> None:
    """Tape and clock disagree. On a steady circle nothing tells which of them is wrong."""
    try:
        if labels.track_spread_m[0] >= _MIN_BREADTH_M:
            guesses(echoes, labels)
    except RivalPlacesError:
        raise MismatchError(f"either that or its clock is wrong, by {clock_s:+.2f} s") from None
    except UndeterminedError:
        pass


def _freed(echoes: Echoes, labels: Labels, radar: RadarPlacement, fit: Fit) -> Fit:
    loose = Prior.around(radar).given("clock_s", fit.clock_s, CLOCK_SPREAD_S)
    loose = loose.given("position_m", spread=_NUDGE_M).given("axis", spread=_NUDGE_RAD)
    return refine(echoes, labels, loose, fit.unknowns, steps=12)


def _moved_m(echoes: Echoes, labels: Labels, radar: RadarPlacement, fit: Fit) -> float:
    """How far these echoes would move the labels, were `radar` free. Refuses if that is far."""
    freed = _freed(echoes, labels, radar, fit).placement
    moved_m = freed.apart_m(radar, labels.pose_m(echoes.time_s + fit.clock_s))
    squint_m = _SQUINT * echoes.resolution.cosine * float(np.median(echoes.range_m))
    explained_m = hypot(radar.mapping_error_m, freed.mapping_error_m, squint_m)
    if moved_m > max(echoes.tolerance_m, explained_m):
        raise MismatchError(f"its echoes lie {100 * moved_m:.0f} cm from the labels")
    slip_s = abs(freed.time_offset_ns / 1e9 - fit.clock_s)
    if slip_s > _TOLERANCE_S + 2 * freed.time_error_ns / 1e9:
        raise MismatchError(f"its echoes are {1000 * slip_s:.0f} ms out of step with the labels")
    return moved_m


def _check_ends(echoes: Echoes, labels: Labels, radar: RadarPlacement, fit: Fit) -> None:
    """A radar that is knocked during a take still fits one end of it."""
    moving = np.flatnonzero(labels.moving(echoes.time_s + fit.clock_s))
    count = max(len(moving) // 4, _MIN_FRAMES)
    for frames in (moving[:count], moving[-count:]) if len(moving) >= 2 * count else ():
        end = echoes[frames]
        try:
            _on_body(end, labels, replace(radar, time_offset_ns=fit.placement.time_offset_ns))
            _moved_m(end, labels, radar, fit)
        except MismatchError as error:
            first_s, last_s = np.maximum(end.time_s[[0, -1]] + fit.clock_s, 0)
            raise MismatchError(f"from {first_s:.0f} s to {last_s:.0f} s {error}") from None
