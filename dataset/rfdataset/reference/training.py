"""`train_reference`: from a dataset to a finished, evaluated run, for any kind of model."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import rfdataset
from rfcore.errors import InputError
from rfcore.files import write_json
from rfdataset.reference.catalogue import default_model, model_class
from rfdataset.reference.engine.curves import draw_curves
from rfdataset.reference.engine.devices import choose_machine, joined, on_all_cores
from rfdataset.reference.engine.loop import Trainer
from rfdataset.reference.engine.model import Task
from rfdataset.reference.engine.runs import (
    CHECKPOINT,
    FORMAT_VERSION,
    MODEL,
    claimed,
    load_finished,
)
from rfdataset.reference.evaluation import evaluate, task_of
from rfdataset.reference.pose.model import PoseModel
from rfdataset.reference.settings import Settings
from rfdataset.scoring.folds import person_folds
from rfdataset.scoring.words import duration
from rfdataset.storage.store import Location, Store, open_store


def train_reference(
    dataset: Location | Store,
    settings: Settings | None = None,
    *,
    runs_dir: str | os.PathLike[str] = "runs",
    output: str | os.PathLike[str] | None = None,
    announce: Callable[[str], object] = lambda line: None,
) -> dict[str, Any] | None:
    """Train, or go on where the same call was stopped, and return the report of `evaluate`.

    The run's folder is `output`, or else one in `runs_dir` named after its settings and dataset.
    `announce` hears the plan before training starts. Under `torchrun`, the first process alone
    announces, writes and reports; the others return None.

    Args:
        dataset: The dataset's folder or address.
        settings: The model, the budget and so on.
        runs_dir: The folder that holds the runs.
        output: The run's folder.
        announce: Called with each line that the command would print before the long work.

    Returns:
        The dict that `evaluate` gives.

    Examples:
        >>> reference.train_reference("dataset.zarr", reference.Settings("rfpose-track", minutes=1))
    """
    dataset = open_store(dataset)
    settings = _with_model(settings or Settings(), dataset)
    machine = choose_machine(settings.device)
    model = model_class(str(settings.model))
    task = task_of(model).plan(dataset, model, settings, machine)
    config = task.config
    if (batch := config.schedule.batch) % (2 * machine.processes):  # batch norm needs 2 samples
        raise InputError(
            f"{machine.processes} processes cannot share a batch of {batch} evenly. "
            f"Start a number that divides {batch // 2}."
        )
    run = Path(
        output or Path(runs_dir) / f"{config.model.rpartition(':')[2]}-{config.fingerprint[:8]}"
    )
    if machine.rank:
        if not (run / MODEL).exists():
            _train(task, run, lambda line: None)
        return None
    with claimed(run, config):
        for line in task.describe():
            announce(line)
        if (run / MODEL).exists():
            announce("This run has finished before. Delete its folder to train it again.")
            (run / MODEL).touch()  # it is now the newest run
        else:
            _train(task, run, announce)
        for checkpoint in run.glob(f"*{CHECKPOINT}"):
            checkpoint.unlink()
        return evaluate(run, dataset, machine.device.type)


def train_runs(
    dataset: Location,
    settings: Settings | None = None,
    seeds: int = 1,
    *,
    runs_dir: str | os.PathLike[str] = "runs",
    announce: Callable[[str], object] = lambda line: None,
) -> list[dict[str, Any]]:
    """`train_reference` for `seeds` seeds from that of `settings` on; gives each run's report.

    With `folds="person"`, a pose model is also trained once for each subject, who is left out.
    `rfdataset.summarised(reports)` gives the means and deviations.

    Args:
        dataset: The dataset's folder or address.
        settings: The model, the budget and so on.
        seeds: How many seeds.
        runs_dir: The folder that holds the runs.
        announce: Called with each line that the command would print before the long work.

    Returns:
        For each run, the dict that `evaluate` gives.

    Examples:
        >>> reference.train_runs("dataset.zarr", reference.Settings(minutes=1), seeds=3)
    """
    stores = [open_store(dataset)]
    settings = _with_model(settings or Settings(), stores[0])
    if settings.folds == "person" and issubclass(model_class(str(settings.model)), PoseModel):
        stores, settings = person_folds(stores[0]), replace(settings, folds=None)
    each = [(replace(settings, seed=settings.seed + n), s) for n in range(seeds) for s in stores]
    reports = []
    for number, (own, store) in enumerate(each, 1):
        announce(f"\nRun {number} of {len(each)}")
        reports.append(train_reference(store, own, runs_dir=runs_dir, announce=announce))
    return list(filter(None, reports))


def _with_model(settings: Settings, store: Store) -> Settings:
    if settings.model is None and settings.start_from:
        return replace(
            settings, model=load_finished(Path(settings.start_from))[1]["config"]["model"]
        )
    return replace(settings, model=settings.model or default_model(rfdataset.open(store)))


def _train(task: Task, run: Path, announce: Callable[[str], object]) -> None:
    start, config, machine = time.perf_counter(), task.config, task.machine
    if any(run.glob(f"*{CHECKPOINT}")):
        announce("Resuming from the last checkpoint.")
    # A finished fit keeps its checkpoint until the last one ends, and resumes at its end.
    with joined(machine), on_all_cores(), task.fits(run) as fits:
        trainers = [
            Trainer(
                fit.network,
                fit.phases,
                config.schedule,
                machine,
                config.seed,
                fit.batch,
                fit.validate,
                run / fit.checkpoint,
            )
            for fit in fits
        ]
        histories = [trainer.fit() for trainer in trainers]
    if machine.rank:
        return
    curve = [point for history in histories for point in history.curve]
    write_json(run / "curves.json", {"format_version": FORMAT_VERSION, "curve": curve})
    draw_curves(curve, run / "curves.png", task.error_unit)
    facts = {
        "device": machine.device.type,
        "precision": machine.precision,
        "processes": machine.processes,
    }
    task.save(run, fits, [history.best for history in histories], facts)
    waiting = sum(t.waiting_s for t in trainers) / max(sum(t.stepping_s for t in trainers), 1e-9)
    announce(
        f"Trained in {duration(time.perf_counter() - start)}; "
        f"steps spent {100 * waiting:.0f} % of their time waiting for data."
    )
