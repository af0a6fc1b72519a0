"""Scoring a pose model on a dataset's test sets."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from rfcalib.poses.data.poses import write_npz
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.pose.config import Config
from rfdataset.reference.pose.inputs import Inputs
from rfdataset.reference.pose.pictures import draw_poses
from rfdataset.reference.pose.stored import TrainedModel, predict
from rfdataset.reference.pose.waveforms import check_waveforms, waveforms_of
from rfdataset.scoring.errors import pose_errors
from rfdataset.scoring.predictions import about, sets_for_testing
from rfdataset.scoring.selection import single_person
from rfdataset.storage.layout import Grid

Predicted = list[tuple[Ints, Floats]]
"""Rows of the whole dataset [sample], and their poses [sample, keypoint, xyz]."""


def pose_scores(
    trained: TrainedModel, data: Dataset, folder: Path, save: Path | None
) -> dict[str, Any]:
    check_fits(trained.config, data)
    predicted: Predicted = [(np.zeros(0, int), np.zeros((0, len(data.skeleton), 3), np.float32))]
    scores = {
        n: _score(trained, test, folder, predicted) for n, test in sets_for_testing(data).items()
    }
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


def check_fits(config: Config, data: Dataset) -> None:
    require_product(data, config.model, config.feed.product)
    for what, needed, found in (
        ("the radars", ", ".join(config.radars), ", ".join(data.radars)),
        (
            "the sample period",
            f"{config.period_ns / 1e6:g} ms",
            f"{data.attrs['sample_period_ns'] / 1e6:g} ms",
        ),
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
    score = about(samples, skipped)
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
    picture = f"poses-{quote(str(data.split), safe='')}.png"
    marks = " (simulated)" * score["simulated"] + " (leaky)" * bool(score["leak"])
    title = f"{config.model} on the {data.split} split{marks}"
    draw_poses(predicted_m, true_m, samples.stretch, skeleton, title, folder / picture)
    baseline_m = trained.baseline(inputs.anchors_m(every))
    if trained.constant_m is not None:
        score["constant"] = pose_errors(
            np.broadcast_to(trained.constant_m, true_m.shape), true_m, skeleton
        )
        baseline_m = np.where(np.isnan(baseline_m), trained.constant_m, baseline_m)
    return score | {
        "model": pose_errors(predicted_m, true_m, skeleton, samples.groups),
        "baseline": pose_errors(baseline_m, true_m, skeleton),
        "baseline_name": config.feed.baseline,
        "picture": picture,
    }
