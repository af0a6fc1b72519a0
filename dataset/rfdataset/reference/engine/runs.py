"""A run's folder: what was asked, how far it came, and the model. Nothing in it is pickled."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import filelock
import safetensors
import safetensors.torch
from torch import Tensor

from rfcore.errors import InputError, RigError
from rfcore.files import check_version, fingerprint, replacing, visible, write_json
from rfcore.text import read_json
from rfdataset.reference.engine.schedule import Schedule

FORMAT_VERSION = 1
CONFIG = "config.json"
CHECKPOINT = "checkpoint.safetensors"
MODEL = "model.safetensors"

TensorGroups = Mapping[str, Mapping[str, Tensor]]


@dataclass(frozen=True)
class RunConfig:
    """Everything that decides a run's result, but for the machine."""

    model: str
    seed: int
    augment: bool
    schedule: Schedule
    dataset_fingerprint: str

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        stored = asdict(self)
        if self.schedule.learning_rate is None:  # so that earlier runs keep their fingerprints
            del stored["schedule"]["learning_rate"]
        return stored


@contextmanager
def claimed(run: Path, config: RunConfig) -> Iterator[None]:
    """The sole right to train in this folder, which must be new or hold this very run."""
    _refuse_other_content(run, config)
    run.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(run / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise RigError(f"Another process is training in {run}. Wait for it to end.") from error
    try:
        _refuse_other_content(run, config)
        for left_by_a_kill in run.glob(".*.partial.*"):
            left_by_a_kill.unlink()
        identity = {"format_version": FORMAT_VERSION, "fingerprint": config.fingerprint}
        write_json(run / CONFIG, identity | config.to_dict())
        yield
    finally:
        lock.release()


def _refuse_other_content(run: Path, config: RunConfig) -> None:
    if (run / CONFIG).exists():
        if read_json(run / CONFIG).get("fingerprint") != config.fingerprint:
            raise InputError(
                f"{run} holds a run with other settings or another dataset. "
                "Choose another --output, or delete that folder."
            )
    elif visible(run):
        raise InputError(f"{run} holds files and is no run. Choose a new or empty --output.")


def newest_run(runs_dir: Path, poses_only: bool = False) -> Path:
    """The finished run that was trained last.

    Args:
        runs_dir: The folder that holds the runs.
        poses_only: Pass over activity models.

    Returns:
        Its folder.

    Examples:
        >>> reference.newest_run(Path("runs"))
    """
    models = sorted(runs_dir.glob(f"*/{MODEL}"), key=lambda model: model.stat().st_mtime_ns)
    if poses_only:
        models = [model for model in models if "baseline" in load_tensors(model)[0]]
    if not models:
        raise InputError(
            f"{runs_dir} holds no finished run. Run `rfdataset train-reference` first."
        )
    return models[-1].parent


def load_finished(run: Path) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
    if not (run / MODEL).is_file():
        raise InputError(
            f"{run} holds no {MODEL}. Run `rfdataset train-reference` first; "
            "it takes up a run that was stopped."
        )
    return load_tensors(run / MODEL)


def save_tensors(path: Path, groups: TensorGroups, facts: Mapping[str, Any]) -> None:
    tensors = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, members in groups.items()
        for name, tensor in members.items()
    }
    metadata = {"rfrig": json.dumps({"format_version": FORMAT_VERSION, **facts})}
    with replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, metadata))


def load_tensors(path: Path) -> tuple[dict[str, dict[str, Tensor]], dict[str, Any]]:
    groups: dict[str, dict[str, Tensor]] = {}
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {}).get("rfrig", "{}"))
            for key in file.keys():  # noqa: SIM118 - it is no dict
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except (safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete it and run `rfdataset train-reference` again."
        ) from error
    check_version(path, facts.pop("format_version", None), FORMAT_VERSION)
    return groups, facts
