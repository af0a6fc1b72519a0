"""Scoring a pose model on a dataset's test sets."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

import rfdataset
from rfcalib.poses.data.poses import write_npz
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.pose.config import Config
from rfdataset.reference.pose.inputs import Inputs
from rfdataset.reference.pose.metrics import pose_errors
from rfdataset.reference.pose.pictures import draw_poses
from rfdataset.reference.pose.selection import single_person
from rfdataset.reference.pose.stored import TrainedModel, predict
from rfdataset.reference.pose.waveforms import check_waveforms, waveforms_of
from rfdataset.storage.layout import TRAIN, VALIDATION, Grid

Predicted = list[tuple[Ints, Floats]]
"""Rows of the whole dataset [sample], and their poses [sample, keypoint, xyz]."""


def pose_scores(
    trained: TrainedModel, data: Dataset, folder: Path, save: Path | None
) -> dict[str, Any]:
    _check_fits(trained.config, data)
    tests = [name for name in data.attrs["split_names"] if name not in (TRAIN, VALIDATION)]
    predicted: Predicted = [(np.zeros(0, int), np.zeros((0, len(data.skeleton), 3), np.float32))]
    scores = {n: _score(trained, rfdataset.open(data.path, n), folder, predicted) for n in tests}
    if save:
        rows, pose_m = map(np.concatenate, zip(*predicted, strict=True))
        order = np.argsort(rows)
        about = {"keypoints": data.skeleton.keypoints, "model": trained.config.model}
        about["dataset_fingerprint"] = data.attrs["fingerprint"]
        write_npz(save, sample=rows[order], pose_m=pose_m[order, None], **about)
    return {"splits": scores}


def require_product(data: Dataset, model: str, product: str) -> None:
    if len(data.fields_of(product)) < len(data.radars):
        raise InputError(
            f"{model} needs poses and the product '{product}' of every radar, and {data.path} has "
            f"no {product.removesuffix('s')}s: {data.lacks(product)}"
        )


def _check_fits(config: Config, data: Dataset) -> None:
    require_product(data, config.model, config.feed.product)
    for what, needed, found in (
        ("the radars", ", ".join(config.radars), ", ".join(data.radars)),
        ("the grid", Grid.from_dict(config.grid), Grid.from_dict(data.attrs["grid"])),
        (
            "the keypoints",
            *(", ".join(s.keypoints) for s in (config.shape.skeleton, data.skeleton)),
        ),
    ):
        if found != needed:
            raise InputError(
                f"The model was trained on {what} {needed}, and {data.path} has {found}. "
                "Build the dataset alike, or run `rfdataset train-reference` on this one."
            )


def _score(
    trained: TrainedModel, data: Dataset, folder: Path, predicted: Predicted
) -> dict[str, Any]:
    samples, skipped = single_person(data)
    # A dataset that was split anew may offer for testing what this model has learnt from.
    if (seen := samples.near(trained.seen)).any():
        samples, skipped = samples[~seen], skipped | {"seen in training": int(seen.sum())}
    score: dict[str, Any] = {"samples": len(samples), "skipped": skipped}
    if not len(samples):
        return score
    check_waveforms(trained.waveforms, waveforms_of(samples), f"the {data.split} split")
    config, every = trained.config, np.arange(len(samples))
    inputs = Inputs(samples, config.feed, config.shape, trained.network.causal)
    predicted_m, true_m, skeleton = (
        predict(trained.network, inputs, every),
        samples.pose_m,
        data.skeleton,
    )
    predicted.append((samples.data.rows, predicted_m))
    simulated = any(data.takes[take].simulated for take in np.unique(samples.take))
    picture, leak = f"poses-{quote(str(data.split), safe='')}.png", data.leak(str(data.split))
    marks = " (simulated)" * simulated + " (leaky)" * bool(leak)
    title = f"{config.model} on the {data.split} split{marks}"
    draw_poses(predicted_m, true_m, samples.stretch, skeleton, title, folder / picture)
    baseline_m = trained.baseline(inputs.anchors_m(every))
    if trained.constant_m is not None:
        score["constant"] = pose_errors(trained.constant_m[None], true_m, skeleton)
        baseline_m = np.where(np.isnan(baseline_m), trained.constant_m, baseline_m)
    return score | {
        "simulated": simulated,
        "leak": leak,
        "model": pose_errors(predicted_m, true_m, skeleton),
        "baseline": pose_errors(baseline_m, true_m, skeleton),
        "baseline_name": config.feed.baseline,
        "picture": picture,
    }
