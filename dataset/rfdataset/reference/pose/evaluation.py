"""Scoring a run on a dataset's test sets."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.files import fingerprint, write_json
from rfcore.progress import track
from rfdataset.reading import dataset as reader
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.activity.evaluation import activity_scores
from rfdataset.reference.activity.networks import ACTIVITY_MODELS
from rfdataset.reference.activity.stored import TrainedFolds
from rfdataset.reference.engine.devices import choose_machine
from rfdataset.reference.engine.runs import FORMAT_VERSION, Config, load_finished
from rfdataset.reference.pose.inputs import Inputs
from rfdataset.reference.pose.metrics import peaks_m, pose_errors
from rfdataset.reference.pose.pictures import draw_poses
from rfdataset.reference.pose.selection import PoseSamples, single_person
from rfdataset.reference.pose.stored import TrainedModel, load_model, predict
from rfdataset.reference.pose.waveforms import check_waveforms, waveforms_of
from rfdataset.storage.layout import TRAIN, VALIDATION, Grid

_AT_ONCE = 16


def evaluate(
    run: str | os.PathLike[str], dataset: str | os.PathLike[str], device: str | None = None
) -> dict[str, Any]:
    """The errors of a run's model and of its baseline on each test set, stored in the run too.

    Results on another dataset than the one it was trained on go into a folder of their own.
    """
    groups, facts = load_finished(Path(run))
    config, data = facts["config"], reader.open(dataset)
    folder = Path(run)
    if data.attrs["fingerprint"] != config["dataset_fingerprint"]:
        folder /= f"on-{fingerprint(data.attrs['fingerprint'])[:8]}"
    if config["model"] in ACTIVITY_MODELS:
        scores = activity_scores(TrainedFolds.of(groups, facts, choose_machine(device)), data)
    else:
        trained = load_model(run, device)
        _check_fits(trained.config, data)
        tests = [name for name in data.attrs["split_names"] if name not in (TRAIN, VALIDATION)]
        scores = {"splits": {n: _score(trained, reader.open(dataset, n), folder) for n in tests}}
    metrics = {
        "format_version": FORMAT_VERSION,
        "model": config["model"],
        "dataset_fingerprint": data.attrs["fingerprint"],
        "training": facts["training"],
        **scores,
    }
    write_json(folder / "metrics.json", metrics)
    return {"run": Path(run), "folder": folder} | metrics


def heatmap_peaks_m(samples: PoseSamples, indices: Ints) -> Floats:
    """[sample, xyz] under the peak of the first radar's heatmaps, at their stored resolution."""
    data = samples.data
    field, axes_m = data.heatmap_fields[0], Grid.from_dict(data.attrs["grid"]).axes_m
    parts = np.split(indices, range(_AT_ONCE, len(indices), _AT_ONCE))
    return np.concatenate(
        [
            peaks_m(data.read(part, [field])[field], *axes_m)
            for part in track(parts, "Finding peaks", len(parts))
        ]
    )


def require_heatmaps(data: Dataset, model: str) -> None:
    if len(data.heatmap_fields) < len(data.radars):
        raise InputError(
            f"{model} needs heatmaps and poses, and {data.path} has no heatmaps. "
            "Build a dataset from takes, or import HIBER."
        )


def _check_fits(config: Config, data: Dataset) -> None:
    require_heatmaps(data, config.model)
    for what, needed, found in (
        ("the radars", ", ".join(config.radars), ", ".join(data.radars)),
        ("the grid", Grid.from_dict(config.grid), Grid.from_dict(data.attrs["grid"])),
    ):
        if found != needed:
            raise InputError(
                f"The model was trained on {what} {needed}, and {data.path} has {found}. "
                "Build the dataset alike, or run `rfdataset train-reference` on this one."
            )


def _score(trained: TrainedModel, data: Dataset, folder: Path) -> dict[str, Any]:
    samples, skipped = single_person(data)
    # A dataset that was split anew may offer for testing what this model has learnt from.
    if (seen := samples.near(trained.seen)).any():
        samples, skipped = samples[~seen], skipped | {"seen in training": int(seen.sum())}
    score: dict[str, Any] = {"samples": len(samples), "skipped": skipped}
    if not len(samples):
        return score
    check_waveforms(trained.waveforms, waveforms_of(samples), f"the {data.split} split")
    config, every = trained.config, np.arange(len(samples))
    inputs = Inputs(samples, config.shape.coarsening, config.context)
    predicted_m = predict(trained.network, inputs, every)
    simulated = any(data.attrs["takes"][take]["simulated"] for take in np.unique(samples.take))
    picture = f"poses-{quote(str(data.split), safe='')}.png"
    title = f"{config.model} on the {data.split} split{' (simulated)' if simulated else ''}"
    draw_poses(predicted_m, samples.pose_m, samples.stretch, title, folder / picture)
    return score | {
        "simulated": simulated,
        "model": pose_errors(predicted_m, samples.pose_m),
        "baseline": pose_errors(trained.baseline(heatmap_peaks_m(samples, every)), samples.pose_m),
        "picture": picture,
    }
