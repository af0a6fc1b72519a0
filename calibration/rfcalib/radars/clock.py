"""Searching for the shift that puts a radar's frames on the labels' time line."""

import numpy as np

from rfcalib.radars.echoes import Echoes
from rfcalib.radars.model import Prediction, Spots
from rfcalib.radars.refine import Fit, Prior, outdoes, refine
from rfcalib.radars.track import Labels
from rfcore.arrays import Bools, Floats
from rfcore.errors import InputError

MAX_SHIFT_S = 15.0
CLOCK_SPREAD_S = 0.2  # of the prior around a shift that the scan suggests
_STEP_S = 0.05
SHIFTS_S = np.linspace(-MAX_SHIFT_S, MAX_SHIFT_S, round(2 * MAX_SHIFT_S / _STEP_S) + 1)

_USUAL_SHIFT_S = 1.0
_TIMED_S = 0.1  # a stream that claims this was timed by a clock, not by a person's estimate
_SAME_SHIFT_S = 0.35  # less than a step, so that rivals a step apart count
_SCAN_POINTS, _MAX_PEAKS, _PEAK_DEPTH = 16, 4, 0.4
_MIN_OVERLAP_FRAMES = 10
_ALONE_EVIDENCE = 0.2


class UndeterminedError(InputError):
    """The take leaves rival answers, or too little to go by. The message is a clause."""


def overlapping(labelled: Bools) -> Bools:
    """[shift]: whether enough frames meet a label, given `labelled` [shift, frame]."""
    count = labelled.sum(axis=1)
    if count.max() < _MIN_OVERLAP_FRAMES:
        raise UndeterminedError(
            f"its echoes and the labels share too few frames within {MAX_SHIFT_S:g} s of each other"
        )
    return count >= max(_MIN_OVERLAP_FRAMES, count.max() / 2)


def choose_shift(shifts_s: Floats, cost: Floats, plausible: Bools, clock_error_s: float) -> int:
    """The index of the one plausible shift. Each array is [shift].

    Laps repeat, so a shift that the stream could well have beats an equal one far beyond it.
    """
    usual_s = max(_USUAL_SHIFT_S, clock_error_s)
    if (plausible & (np.abs(shifts_s) <= usual_s)).any():
        plausible = plausible & (np.abs(shifts_s) <= usual_s + _SAME_SHIFT_S)
    best = int(np.argmin(np.where(plausible, cost, np.inf)))
    rivals_s = shifts_s[plausible & (np.abs(shifts_s - shifts_s[best]) > _SAME_SHIFT_S)]
    if len(rivals_s):
        raise UndeterminedError(
            f"clock offsets of {shifts_s[best]:+.1f} s and {rivals_s[0]:+.1f} s fit equally well"
        )
    return best


def fit_clock(echoes: Echoes, labels: Labels, held: Prior) -> Fit:
    """The clock offset of a radar whose mounting is known.

    A timed stream keeps its own clock, give or take a little, unless a shift is clearly better.
    """
    fits = [refine(echoes, labels, held.given("clock_s", 0.0, CLOCK_SPREAD_S), steps=10)]
    for shift_s in _peaks_s(echoes, labels, held.mean):
        if abs(shift_s) > 1.5 * _STEP_S:
            prior = held.given("clock_s", shift_s, CLOCK_SPREAD_S)
            fits.append(refine(echoes, labels, prior, steps=10))
    plausible = np.array([not any(outdoes(other, fit) for other in fits) for fit in fits])
    best = fits[0]
    if echoes.clock_error_s <= _TIMED_S and not labels.is_walk:
        # An exercise repeats, and by chance one repeat fits better than the true one.
        top = max(fits, key=lambda fit: _lead(fit, fits[0]))
        rivals = [fits[0], *(f for f in fits if abs(f.clock_s - top.clock_s) > _SAME_SHIFT_S)]
        if all(_lead(top, rival) > _ALONE_EVIDENCE for rival in rivals):
            best = top
    elif not plausible[0] or echoes.clock_error_s > _TIMED_S:
        shifts_s, cost = np.array([(fit.clock_s, -fit.mean_evidence) for fit in fits]).T
        plausible[np.argmin(cost)] |= not plausible.any()
        best = fits[choose_shift(shifts_s, cost, plausible, echoes.clock_error_s)]
    prior = held.given("clock_s", best.clock_s, CLOCK_SPREAD_S)
    return refine(echoes, labels, prior, best.unknowns)


def _lead(fit: Fit, other: Fit) -> float:
    """In mean evidence, over the frames that meet a label at both clocks."""
    gain = fit.evidence - other.evidence
    return float(np.nansum(gain) / max(np.isfinite(gain).sum(), 1))


def _peaks_s(echoes: Echoes, labels: Labels, unknowns: Floats) -> list[float]:
    """The few shifts at which an ordinary body explains the echoes best."""
    echoes = echoes.thinned(len(echoes.time_s), _SCAN_POINTS)
    # Shifted frames are rounded to common steps, each of which is predicted once.
    ticks = np.rint((echoes.time_s + SHIFTS_S[:, None]) / _STEP_S)
    unique, index = np.unique(ticks, return_inverse=True)
    pieces = np.array_split(unique * _STEP_S, 1 + len(unique) * labels.people // 1000)
    spots = Spots.joined(
        Prediction(unknowns, labels.blobs(piece), echoes.resolution).spots for piece in pieces
    )
    labelled = spots.share.sum(axis=1)[index] > 0
    usable = overlapping(labelled)
    shifts_s, labelled = SHIFTS_S[usable], labelled[usable]
    evidence = np.stack([spots[frames].evidence(echoes) for frames in index[usable]])
    # Each shift meets other frames, so each frame is judged against its own best.
    score = ((evidence - evidence.max(axis=0)) * labelled).sum(axis=1) / labelled.sum(axis=1)
    open_ = score > score.max() - _PEAK_DEPTH
    near = np.abs(shifts_s) <= _USUAL_SHIFT_S
    peaks_s: list[float] = []
    while open_.any() and len(peaks_s) < _MAX_PEAKS:
        pool = open_ & near if (open_ & near).any() and not peaks_s else open_
        peaks_s.append(float(shifts_s[np.argmax(np.where(pool, score, -np.inf))]))
        open_ &= np.abs(shifts_s - peaks_s[-1]) > _SAME_SHIFT_S
    return peaks_s
