"""Scoring an activity model, each cube by the folds that never saw it, and the scores in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from rfcore.errors import InputError
from rfcore.text import name_key
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.activity.cubes import Views, cube_layout, usable_cubes
from rfdataset.reference.activity.folds import LEAKS, units, unseen
from rfdataset.reference.activity.stored import TrainedFolds, probabilities
from rfdataset.scoring.predictions import sets_for_testing
from rfdataset.storage.layout import TRAIN, VALIDATION

CROSS_VALIDATED = f"{TRAIN}+{VALIDATION}"


def cross_validated(data: Dataset) -> Dataset:
    """The samples that folds are made of."""
    splits = [data.attrs["split_names"].index(name) for name in (TRAIN, VALIDATION)]
    return data.subset(np.isin(data.array("split")[data.rows], splits))


def activity_scores(trained: TrainedFolds, data: Dataset) -> dict[str, Any]:
    config = trained.config
    if (found := cube_layout(data, config.model)) != config.cube:
        raise InputError(
            f"The model was trained on cubes of {config.cube}, and {data.path} has {found}. "
            "Record with the same chirp profile, or run `rfdataset train-reference` on this one."
        )
    sets = {CROSS_VALIDATED: cross_validated(data)} | sets_for_testing(data)
    return {
        "activities": config.activities,
        "folds": config.folds,
        "folds_by": config.folds_by,
        "leak": LEAKS[config.folds_by],
        "splits": {name: _score(trained, samples) for name, samples in sets.items()},
    }


def _score(trained: TrainedFolds, data: Dataset) -> dict[str, Any]:
    config, by = trained.config, trained.config.folds_by
    known = {name_key(name): number for number, name in enumerate(config.activities)}
    label = np.array([*(known.get(name_key(n), -1) for n in data.attrs["activity_names"]), -1])
    also = {
        "unknown activity": label[data.array("activity")[data.rows]] < 0,
        # A nameless person may be one that the folds have learnt from.
        "no person": (units(data, by) == "") & (by == "person"),
        "seen in training": ~np.any([unseen(data, by, seen) for seen in trained.seen], axis=0),
    }
    data, skipped = usable_cubes(data, config.cube["frame_period_s"], also)
    score: dict[str, Any] = {"samples": len(data), "skipped": skipped}
    if not len(data):
        return score
    take, activity = data.read(fields=["take", "activity"]).values()
    true, views = label[activity], Views(data, config.branches)
    votes, by_fold = np.zeros((len(data), len(known))), []
    for network, seen in zip(trained.networks, trained.seen, strict=True):
        own = np.flatnonzero(unseen(data, by, seen))
        if len(own):
            found = probabilities(network, views, own)
            votes[own] += found
        by_fold.append(float(np.mean(found.argmax(axis=1) == true[own])) if len(own) else None)
    confusion = np.zeros((len(known), len(known)), int)
    np.add.at(confusion, (true, votes.argmax(axis=1)), 1)
    return score | {
        "simulated": any(data.takes[row].simulated for row in np.unique(take)),
        "accuracy": float(confusion.trace() / len(data)),
        "fold_accuracy": by_fold,
        "commonest_share": float(confusion.sum(axis=1).max() / len(data)),
        "confusion": confusion.tolist(),  # [true, predicted]
    }


def describe_folds(count: int, by: str) -> str:
    leak = (
        f" They are LEAKY: {LEAKS[by]}." if LEAKS[by] else " No fold is scored on its own people."
    )
    return f"Folds: {count}, by {by}.{leak}"


def confusion_table(report: Mapping[str, Any], score: Mapping[str, Any]) -> Iterator[list[str]]:
    """Its rows, the header first."""
    yield ["True \\ predicted", *report["activities"], "Recall"]
    for number, (name, row) in enumerate(
        zip(report["activities"], score["confusion"], strict=True)
    ):
        yield [name, *map(str, row), _percent(row[number] / sum(row) if any(row) else None)]


def accuracy_line(report: Mapping[str, Any], score: Mapping[str, Any]) -> str:
    folds = f"{'leaky ' if report['leak'] else ''}folds by {report['folds_by']}"
    return (
        f"{report['model']} accuracy: {_percent(score['accuracy'])} ({folds}: "
        f"{', '.join(map(_percent, score['fold_accuracy']))}). "
        f"Always naming the commonest activity gives {_percent(score['commonest_share'])}."
    )


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f} %"
