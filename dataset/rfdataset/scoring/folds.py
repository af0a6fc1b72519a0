"""Leaving each subject out, on a view of the dataset. No file changes."""

from __future__ import annotations

import copy
from collections import Counter

import numpy as np

from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfdataset.storage.layout import MAIN_SPLITS, NO_SPLIT, TEST, TRAIN
from rfdataset.storage.store import Store


def person_folds(store: Store) -> list[Store]:
    """For each subject a view that tests on them, and trains on the others' untagged takes."""
    take, split = store.load("take"), store.load("split")
    main = split < len(MAIN_SPLITS)
    people = sorted({name for row in np.unique(take[main]) for name in store.takes[row].subjects})
    if len(people) < 2:
        raise InputError(
            f"--folds person needs two named subjects, and {store.root} has {len(people)}. "
            "Name them in takes.csv, then run `rfdataset build`."
        )
    folds = []
    for number, person in enumerate(people):
        alone = np.array([record.subjects == [person] for record in store.takes])[take]
        others = np.array([bool(r.subjects) and person not in r.subjects for r in store.takes])[
            take
        ]
        own = np.where(main, MAIN_SPLITS.index(TEST), split)
        sides = np.select([alone, others & main], [own, MAIN_SPLITS.index(TRAIN)], NO_SPLIT)
        folds.append(_view(store, sides.astype(split.dtype), number))
    return folds


def _view(store: Store, split: np.ndarray, number: int) -> Store:
    view, names, take = copy.copy(store), store.attrs["split_names"], store.load("take")
    counts = Counter(zip(take.tolist(), split.tolist(), strict=True))
    view.replaced = {"split": split}
    view.takes = [
        record.model_copy(
            update={"samples": {n: counts[row, i] for i, n in enumerate(names) if counts[row, i]}}
        )
        for row, record in enumerate(store.takes)
    ]
    view.attrs = store.attrs | {
        "fingerprint": fingerprint(store.attrs["fingerprint"], "fold", number),
        "fold": {"number": number, "of": store.attrs["fingerprint"]},
        "split_unit": "subject",
        "split_leak": None,
    }
    return view
