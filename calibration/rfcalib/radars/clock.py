"""Searching for the shift that puts a radar's frames on the labels' time line."""

import numpy as np

from rfcalib.radars.echoes import Echoes
from rfcalib.radars.labels import Labels
from rfcalib.radars.model import Prediction, Spots
from rfcalib.radars.refine import lead
from rfcore.arrays import Bools, Floats
from rfcore.errors import InputError

MAX_SHIFT_S = 15.0
_STEP_S = 0.1
SHIFTS_S = np.linspace(-MAX_SHIFT_S, MAX_SHIFT_S, round(2 * MAX_SHIFT_S / _STEP_S) + 1)

_USUAL_SHIFT_S = 1.0
_SAME_SHIFT_S = 0.35  # less than a step, so that rivals a step apart count
_SCAN_FRAMES, _SCAN_POINTS = 80, 16
_MIN_OVERLAP_FRAMES = 10
_CLEAR_LEAD, _CLEAR_EVIDENCE = 3.0, 0.05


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

    Laps repeat, so a shift that a timed stream could have beats an equal one far beyond it.
    """
    usual_s = max(_USUAL_SHIFT_S, clock_error_s)
    if (plausible & (np.abs(shifts_s) <= usual_s)).any():
        plausible = plausible & (np.abs(shifts_s) <= usual_s + _USUAL_SHIFT_S)
    best = int(np.argmin(np.where(plausible, cost, np.inf)))
    rivals_s = shifts_s[plausible & (np.abs(shifts_s - shifts_s[best]) > _SAME_SHIFT_S)]
    if len(rivals_s):
        raise UndeterminedError(
            f"clock offsets of {shifts_s[best]:+.1f} s and {rivals_s[0]:+.1f} s fit equally well"
        )
    return best


def scan_clock(echoes: Echoes, labels: Labels, unknowns: Floats) -> float:
    """The clock offset, to a tenth of a second, of a radar whose mounting is known."""
    echoes = echoes.thinned(_SCAN_FRAMES, _SCAN_POINTS)
    # Shifted frames fall on common half steps, each of which is predicted once.
    ticks = np.rint((echoes.time_s + SHIFTS_S[:, None]) / (_STEP_S / 2))
    unique, index = np.unique(ticks, return_inverse=True)
    pieces = np.array_split(unique * _STEP_S / 2, 1 + len(unique) * labels.people // 1000)
    spots = Spots.joined(
        Prediction(unknowns, labels.blobs(piece), echoes.resolution).spots for piece in pieces
    )
    labelled = spots.share.any(axis=1)[index]
    usable = overlapping(labelled)
    shifts_s, index, labelled = SHIFTS_S[usable], index[usable], labelled[usable]
    evidence = np.stack([spots[frames].evidence(echoes) for frames in index])  # [shift, frame]
    mean = evidence.sum(axis=1) / labelled.sum(axis=1)
    best = np.argmax(mean)
    shortfall = np.where(labelled & labelled[best], evidence[best] - evidence, 0)
    plausible = (lead(echoes.time_s, shortfall.T) < _CLEAR_LEAD) | (
        mean > mean[best] - _CLEAR_EVIDENCE
    )
    if plausible[np.abs(shifts_s) < _STEP_S / 2].any():
        return 0.0
    return float(shifts_s[choose_shift(shifts_s, -mean, plausible, echoes.clock_error_s)])
