"""Cross-validation: which takes each fold trains on, validates on and never sees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfdataset.reading.dataset import Dataset
from rfdataset.storage.records import TakeRecord

FOLDS = 4
VALIDATION_EVERY = 10
LEAKS = {
    "person": None,
    "take": "a fold may be tested on the people it learnt from",
    "antenna": "a fold is tested on the very recordings it learnt from",
}
_REMEDIES = {
    "person": "Name the subjects in takes.csv (`--subjects` on import), or record more people. "
    "`--folds take` needs no names, but is leaky.",
    "take": "Record more takes, then run `rfdataset build`.",
    "antenna": "`rfdataset import walking --per-antenna` keeps the antennas apart.",
}


@dataclass(frozen=True)
class Fold:
    train: Ints  # positions among the samples
    validation: Ints
    seen: list[str]  # the `marks` of both


def unit_of(record: TakeRecord, by: str) -> str:
    """A take's person, recording or antenna; empty if that is not known."""
    if by == "antenna":
        return "" if record.antenna is None else f"rx{record.antenna + 1}"
    return "+".join(record.subjects) if by == "person" else record.recording


def units(data: Dataset, by: str) -> np.ndarray:
    """[sample] the `unit_of` its take."""
    names = np.array([unit_of(record, by) for record in data.takes])
    return names[data.array("take")[data.rows]]


def marks(record: TakeRecord, by: str) -> set[str]:
    """What a fold remembers of a take, as digests. Its files count, as people can be renamed."""
    own = () if by == "antenna" else (record.raw, record.recorded and record.mark)
    unit = unit_of(record, by)
    return {str(mark) for mark in (unit and fingerprint(by, unit), *own) if mark}


def unseen(data: Dataset, by: str, seen: Sequence[str]) -> Bools:
    """[sample] whether a fold that has `seen` these marks may be scored on it."""
    known, takes = set(seen), data.takes  # runs of 0.1.0 have the units themselves
    met = [bool(known & {unit_of(record, by), *marks(record, by)}) for record in takes]
    people = {n for r, own in zip(takes, met, strict=True) if own for n in r.subjects}
    again = [by == "person" and bool(people & set(record.subjects)) for record in takes]
    return ~np.logical_or(met, again)[data.array("take")[data.rows]]


def make_folds(data: Dataset, by: str) -> list[Fold]:
    """Up to four folds, the same for every model and seed."""
    take, activity = data.read(fields=["take", "activity"]).values()
    unit, kept_whole = units(data, by), units(data, "take" if by == "antenna" else by)
    dealt = [name for name in _in_order(unit, activity) if name]
    if len(dealt) < 3:
        raise InputError(
            f"Folds by {by} need at least 3 in the train and validation splits, and {data.path} "
            f"has {len(dealt)}. {_REMEDIES[by]}"
        )
    folds = []
    for number in range(min(FOLDS, len(dealt))):
        used = ~np.isin(unit, dealt[number::FOLDS])
        rest = _in_order(kept_whole[used], activity[used])
        validation = used & np.isin(kept_whole, rest[::VALIDATION_EVERY])
        train = used & ~validation
        if len(np.unique(activity[train])) < 2:
            raise InputError(
                f"Fold {number + 1} by {by} is left with fewer than two activities to train on. "
                "Record each activity with more people and in more takes."
            )
        seen = set().union(*(marks(data.takes[row], by) for row in np.unique(take[used])))
        folds.append(Fold(np.flatnonzero(train), np.flatnonzero(validation), sorted(seen)))
    return folds


def _in_order(unit: np.ndarray, activity: Ints) -> list[str]:
    """Shuffled within their first activity, so that dealing them out shares each activity."""
    names, firsts = np.unique(unit, return_index=True)
    first_activity = dict(zip(names.tolist(), activity[firsts].tolist(), strict=True))
    return sorted(first_activity, key=lambda name: (first_activity[name], fingerprint(name)))
