"""Placing one radar from a walk, and checking a known placement against any take."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import hypot

import numpy as np

from rfcalib.radars.checks import (
    MIN_FRAMES,
    SQUINT,
    TOLERANCE_S,
    MismatchError,
    check_ends,
    checked_move_m,
    freed_fit,
    scale_error,
    share_on_body,
)
from rfcalib.radars.clock import CLOCK_SPREAD_S, UndeterminedError, fit_clock
from rfcalib.radars.echoes import Echoes
from rfcalib.radars.guess import RivalPlacesError, guesses
from rfcalib.radars.model import AT
from rfcalib.radars.placement import RadarPlacement
from rfcalib.radars.refine import Fit, Prior, outdoes, refine
from rfcalib.radars.track import Labels

FIT_FRAMES, CHECK_FRAMES = 600, 120

_MAX_ERROR_M = 0.15
_MIN_BREADTH_M = 0.25  # standard deviation of the track across its main direction
_WIDE_BEAM = 0.04  # in direction cosine: a single chip has about 0.1, a cascade 0.01
_TAPE_CHI2 = 25.0  # of five degrees of freedom
_HELD_RAD = 1e-3
_MIN_TRUST = 0.1  # below this a fit adds nothing to the stream's own clock


@dataclass(frozen=True)
class Located:
    radar: RadarPlacement
    on_body: float | None = None  # share of the echo that lies on the labels; None if unchecked
    moved_m: float = 0.0  # how far this take alone would move the labels in the heatmap
    note: str = ""  # a clause about the radar
    scale_error: float = 0.0  # by what share a walk finds the room larger than its labels


def place_radar(echoes: Echoes, labels: Labels, taped: RadarPlacement | None = None) -> Located:
    """Fit a radar to a walk. A taped mounting is a prior unless the walk contradicts it."""
    fit, by_tape = fit_walk(echoes, labels, taped)
    radar = replace(fit.placement, source="walk and tape" if by_tape else "walk")
    note = _contradiction(radar, taped) if taped and not by_tape else ""
    few = echoes.thinned(CHECK_FRAMES)
    if not (scale := scale_error(echoes.thinned(FIT_FRAMES // 2), labels, radar, fit)):
        check_ends(few, labels, radar, fit)
    return Located(_timed(radar, fit, echoes), share_on_body(few, labels, radar), 0.0, note, scale)


def fit_walk(echoes: Echoes, labels: Labels, taped: RadarPlacement | None) -> tuple[Fit, bool]:
    """The fit, and whether the tape is part of it."""
    if taped is not None:
        squint_rad = SQUINT * echoes.resolution.cosine
        taped = replace(taped, axis_error_rad=hypot(taped.axis_error_rad, squint_rad))
    try:
        fit = _fit_unaided(echoes, labels)
    except UndeterminedError as error:
        if taped is None:
            raise
        return _fit_by_tape(echoes, labels, taped, error), True
    if taped is None or not _agree(fit, taped):
        return fit, False
    prior = Prior.around(taped).given("clock_s", fit.clock_s)
    if echoes.squint_spread > echoes.resolution.cosine:  # echoes can hardly tell it from a turn
        prior = prior.given("axis", spread=_HELD_RAD)
    return refine(echoes, labels, prior, fit.unknowns), True


def check_radar(echoes: Echoes, labels: Labels, radar: RadarPlacement) -> Located:
    """`radar` with this take's clock offset, if the echoes then lie on the labels."""
    echoes = echoes.thinned(CHECK_FRAMES)
    unchecked = Located(untimed(radar), note="is not checked: too little labelled movement echoes")
    if len(echoes.time_s) < MIN_FRAMES or not labels.moving(labels.time_s).any():
        if labels.is_walk:
            raise MismatchError("nothing echoes where the labels walk")
        return unchecked
    held = Prior.around(radar)
    fit = fit_clock(echoes, labels, held)
    timed = _timed(radar, fit, echoes)
    check_ends(echoes, labels, radar, fit)
    if (on_body := share_on_body(echoes, labels, timed)) is None:
        return unchecked
    moved_m = checked_move_m(echoes, labels, radar, fit)
    if radar.is_vertical:  # a body upside down covers much the same cells
        flipped = held.given("axis", -radar.axis).given("clock_s", fit.clock_s, CLOCK_SPREAD_S)
        if outdoes(refine(echoes, labels, flipped, steps=8), fit):
            raise MismatchError("its echoes are upside down")
    if radar.source == "taped" and abs(fit.clock_s) > TOLERANCE_S + 3 * echoes.clock_error_s:
        _refuse_rival_places(echoes, labels, fit.clock_s)
    return Located(timed, on_body, moved_m)


def untimed(radar: RadarPlacement) -> RadarPlacement:
    """The mounting alone: every start of a radar has a clock offset of its own."""
    return replace(radar, time_offset_ns=0, time_error_ns=0)


def _fit_unaided(echoes: Echoes, labels: Labels) -> Fit:
    if echoes.resolution.cosine > _WIDE_BEAM:
        raise UndeterminedError("its beam is too wide to place it without a measured position")
    if len(echoes.time_s) < MIN_FRAMES:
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
    straight = replace(echoes, cosine=echoes.cosine - np.float32(fit.value("squint")))
    if share_on_body(straight.thinned(CHECK_FRAMES), labels, fit.placement) is None:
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
    if not _agree(freed_fit(echoes, labels, taped, fit), taped):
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


def _refuse_rival_places(echoes: Echoes, labels: Labels, clock_s: float) -> None:
    """Tape and clock disagree. On a steady circle nothing tells which of them is wrong."""
    try:
        if labels.track_spread_m[0] >= _MIN_BREADTH_M:
            guesses(echoes, labels)
    except RivalPlacesError:
        raise MismatchError(f"either that or its clock is wrong, by {clock_s:+.2f} s") from None
    except UndeterminedError:
        pass
