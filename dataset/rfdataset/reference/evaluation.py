"""Scoring a run on a dataset's test sets."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import rfdataset
from rfcore.errors import InputError
from rfcore.files import fingerprint, write_json
from rfdataset.reference.activity.task import ActivityTask
from rfdataset.reference.catalogue import model_class
from rfdataset.reference.engine.model import Model, Task
from rfdataset.reference.engine.runs import FORMAT_VERSION, load_finished
from rfdataset.reference.pose.model import PoseModel
from rfdataset.reference.pose.task import PoseTask
from rfdataset.scoring.words import duration
from rfdataset.storage.store import Location, Store


def task_of(model: type[Model]) -> type[Task]:
    return PoseTask if issubclass(model, PoseModel) else ActivityTask


def evaluate(
    run: str | os.PathLike[str],
    dataset: Location | Store,
    device: str | None = None,
    save: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """The errors of a run's model and of its baseline on each test set, stored in the run too.

    Results on another dataset than the one it was trained on go into a folder of their own.
    `save` names an .npz file for the predicted poses.

    Args:
        run: The run's folder.
        dataset: The dataset's folder or address.
        device: `cuda`, `mps` or `cpu`; by default the first that is present.
        save: By default they are not kept.

    Returns:
        The contents of metrics.json, with `model`, `recipe`, `seed`, `training` and the scores in
        `splits`. `run` is the run's folder, and `folder` is where the results were written.

    Examples:
        >>> run = reference.newest_run(Path("runs"))
        >>> reference.evaluate(run, "dataset.zarr")["splits"]["test"]["model"]["absolute_m"]
    """
    if save and Path(save).suffix.lower() != ".npz":
        raise InputError(f"Cannot write {save}: its name must end in .npz.")
    facts, data = load_finished(Path(run))[1], rfdataset.open(dataset)
    config, folder = facts["config"], Path(run)
    if data.attrs["fingerprint"] != config["dataset_fingerprint"]:
        folder /= f"on-{fingerprint(data.attrs['fingerprint'])[:8]}"
    task = task_of(model_class(config["model"]))
    metrics = {
        "format_version": FORMAT_VERSION,
        "model": config["model"],
        "dataset_fingerprint": data.attrs["fingerprint"],
        "seed": config["seed"],
        "recipe": _recipe(config, facts["training"], data.attrs["fingerprint"]),
        "fold": data.attrs.get("fold"),
        "training": facts["training"],
        **task.score(Path(run), data, folder, device, Path(save) if save else None),
    }
    write_json(folder / "metrics.json", metrics)
    return {"run": Path(run), "folder": folder} | metrics


def _recipe(config: dict[str, Any], training: dict[str, Any], scored_on: str) -> str:
    """How it was trained, in words that differ whenever a setting does, but for the seed."""
    schedule = config["schedule"]
    counts = training["samples"]  # an activity model has them for each fold
    samples = (counts[0] if isinstance(counts, list) else counts)["train"]
    epochs = schedule["steps"][-1] * schedule["batch"] / samples
    length = duration(schedule["budget_s"]) if schedule["budget_s"] else f"{epochs:.0f} epochs"
    parts = [length, f"batch {schedule['batch']}", *["augmented"] * config["augment"]]
    for key, words in (
        ("context", "context {}"),
        ("folds_by", "folds by {}"),
        ("started_from", "from {:.8}"),
    ):
        parts += [words.format(config[key])] if key in config else []
    if rate := schedule.get("learning_rate"):
        parts.append(f"rate {rate:g}")
    if config["dataset_fingerprint"] != scored_on:
        parts.append(f"on dataset {config['dataset_fingerprint'][:8]}")
    return ", ".join(parts)
