"""Scoring predictions that were made anywhere, on the samples that our models are scored on."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfdataset.reading.dataset import Dataset
from rfdataset.scoring.errors import pose_errors
from rfdataset.scoring.selection import PoseSamples, single_person
from rfdataset.storage.layout import TRAIN, VALIDATION
from rfdataset.storage.store import Location, open_store

_FARTHEST_M = 50.0
_FORM = "`sample` [n], the rows of the whole dataset, and `pose_m` [n, person, keypoint, xyz]"


def sets_for_testing(data: Dataset) -> dict[str, Dataset]:
    names = [name for name in data.attrs["split_names"] if name not in (TRAIN, VALIDATION)]
    return {name: Dataset(data.store, name, None) for name in names}


def about(samples: PoseSamples, skipped: Mapping[str, int]) -> dict[str, Any]:
    """What every score of a test set says besides the errors."""
    data = samples.data
    return {
        "samples": len(samples),
        "skipped": skipped,
        "simulated": any(data.takes[take].simulated for take in np.unique(samples.take)),
        "leak": data.leak(str(data.split)),
    }


def score(
    dataset: Location, predictions: str | os.PathLike[str] | Mapping[str, Any]
) -> dict[str, Any]:
    """The errors of predicted poses on each test set, as `evaluate --json` has them.

    `predictions` is an .npz file or a mapping with `sample`, the rows of the whole dataset
    (`data.rows`), and `pose_m` [sample, person, keypoint, xyz] in metres. A sample's first person
    who is not NaN is scored. A keypoint without a prediction is counted in `missing`, is wrong in
    `pck`, and gets the training split's mean pose in the other measures.

    Args:
        dataset: The dataset's folder or address.
        predictions: The predicted poses.

    Returns:
        A dict with `model` (a name), `dataset_fingerprint` and `splits`. Each test set there has
        `samples`, `skipped`, `simulated` and `leak`. One with samples also has `missing`, and the
        scores of `model` and `constant`, as in a run's metrics.json.

    Examples:
        >>> test = rfdataset.open("dataset.zarr", "test")
        >>> mine = {"sample": test.rows, "pose_m": np.zeros((len(test), 1, 14, 3))}
        >>> rfdataset.score("dataset.zarr", mine)["splits"]["test"]["model"]["pck"]["overall"]
    """
    data = Dataset(open_store(dataset), None, None)
    rows, pose_m = _checked(data, predictions)
    if not (usual := data.attrs["statistics"].get("pose")):
        usual = {"mean": np.zeros((len(data.skeleton), 3))}
    constant_m, splits = np.nan_to_num(np.array(usual["mean"], float)), {}
    every_m = np.full((len(data), *constant_m.shape), np.nan)
    first = np.isfinite(pose_m.sum(axis=3)).sum(axis=2).astype(bool).argmax(axis=1)
    every_m[rows] = pose_m[np.arange(len(rows)), first]
    for name, test in sets_for_testing(data).items():
        samples, skipped = single_person(test)
        splits[name] = about(samples, skipped)
        if len(samples):
            predicted_m, true_m = every_m[samples.data.rows], samples.pose_m
            missing = ~np.isfinite(predicted_m.sum(axis=2))
            filled_m = np.where(missing[..., None], constant_m, predicted_m)
            lacking = missing & np.isfinite(true_m[..., 0])
            splits[name] |= {
                "missing": {
                    "samples": int(lacking.any(axis=1).sum()),
                    "keypoints": int(lacking.sum()),
                },
                "model": pose_errors(filled_m, true_m, data.skeleton, samples.groups, missing),
                "constant": pose_errors(
                    np.broadcast_to(constant_m, true_m.shape), true_m, data.skeleton
                ),
            }
    name = "predictions" if isinstance(predictions, Mapping) else Path(predictions).stem
    return {"model": name, "dataset_fingerprint": data.attrs["fingerprint"], "splits": splits}


def _checked(
    data: Dataset, given: str | os.PathLike[str] | Mapping[str, Any]
) -> tuple[Ints, Floats]:
    try:
        arrays = given if isinstance(given, Mapping) else np.load(given)
        rows, pose_m = np.asarray(arrays["sample"]), np.asarray(arrays["pose_m"], float)
        made_for = str(arrays.get("dataset_fingerprint", data.attrs["fingerprint"]))
    except (OSError, ValueError, KeyError, IndexError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read the predictions ({error}). An .npz needs {_FORM}."
        ) from error
    pose_m = pose_m[:, None] if pose_m.ndim == 3 else pose_m
    if made_for != data.attrs["fingerprint"]:
        raise InputError(f"The predictions are of another build than {data.path}. Predict again.")
    shape = (*pose_m.shape[:1], *pose_m.shape[2:])
    if (
        rows.dtype.kind not in "iu"
        or shape != (*rows.shape, len(data.skeleton), 3)
        or not pose_m.size
    ):
        raise InputError(
            f"The predictions have shapes {rows.shape} and {pose_m.shape}. They need {_FORM}, "
            f"with {len(data.skeleton)} keypoints."
        )
    if rows.min() < 0 or rows.max() >= len(data) or len(np.unique(rows)) < len(rows):
        raise InputError(f"`sample` must name each row once, from 0 to {len(data) - 1:,}.")
    if (
        tested := np.concatenate([test.rows for test in sets_for_testing(data).values()])
    ).size and (
        not np.isin(rows, tested).any()
        or (np.array_equal(rows, np.arange(len(tested))) and tested[-1] >= len(rows))
    ):
        raise InputError(
            "`sample` does not hold the rows of a test set. It counts in the whole dataset: use "
            "`rfdataset.open(path, 'test').rows`."
        )
    if (np.abs(pose_m) > _FARTHEST_M).mean() > 0.25:
        raise InputError(f"`pose_m` reaches {np.nanmax(pose_m):,.0f}. Give it in metres.")
    return rows, pose_m
