"""A trained pose model, with all that is needed to use it and to judge it."""

from __future__ import annotations

import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.progress import track
from rfdataset.reference.catalogue import model_class
from rfdataset.reference.engine.devices import Machine, choose_machine
from rfdataset.reference.engine.runs import MODEL, load_finished, save_tensors
from rfdataset.reference.pose.baseline import MeanPose
from rfdataset.reference.pose.config import Config
from rfdataset.reference.pose.inputs import Inputs
from rfdataset.reference.pose.model import PoseModel
from rfdataset.reference.pose.waveforms import Waveform, Waveforms

_CELLS_AT_ONCE, _AT_ONCE = 1 << 18, 8  # more fall out of a CPU's cache


def build_model(config: Config, machine: Machine) -> PoseModel:
    """The model with the first weights that its seed gives."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        model = config.model_class(config.shape)
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model.to(machine.device)


@torch.no_grad()
def predict(model: PoseModel, inputs: Inputs, indices: Ints) -> Floats:
    """Poses [sample, keypoint, xyz] in float32, whatever precision the model was trained in."""
    device = next(model.eval().parameters()).device
    shape = inputs.shape
    step = max(_AT_ONCE, _CELLS_AT_ONCE // (shape.radars * shape.frames * math.prod(shape.cells)))
    parts = np.split(indices, range(step, len(indices), step))
    poses_m = [model(inputs(part).to(device)) for part in track(parts, "Predicting", len(parts))]
    return torch.cat(poses_m).cpu().numpy()


@dataclass(frozen=True)
class TrainedModel:
    config: Config
    network: PoseModel
    baseline: MeanPose
    seen: list[list[Any]]  # the spans of time that trained or validated it
    waveforms: Waveforms
    training: dict[str, Any]  # how it went
    constant_m: Floats | None = None  # [keypoint, xyz]: the training samples' mean pose

    def save(self, run: Path) -> None:
        baseline = {"from_peak_m": torch.from_numpy(self.baseline.from_peak_m)}
        if self.constant_m is not None:
            baseline["constant_m"] = torch.from_numpy(self.constant_m)
        groups = {"model": self.network.state_dict(), "baseline": baseline}
        facts = {"config": self.config.to_dict(), "seen": self.seen, "training": self.training}
        facts["waveforms"] = {name: list(map(asdict, own)) for name, own in self.waveforms.items()}
        save_tensors(run / MODEL, groups, facts)


def load_model(run: str | os.PathLike[str], device: str | None = None) -> TrainedModel:
    """The finished model of a run folder, on the best device or the one named."""
    groups, facts = load_finished(Path(run))
    if not issubclass(model_class(name := facts["config"]["model"]), PoseModel):
        raise InputError(f"{run} holds {name}, which gives no poses. Name a pose model's --run.")
    config = Config.from_dict(facts["config"])
    network = build_model(config, choose_machine(device))
    network.load_state_dict(groups["model"])
    baseline = MeanPose(groups["baseline"]["from_peak_m"].numpy())
    waveforms = {name: [Waveform(**w) for w in own] for name, own in facts["waveforms"].items()}
    seen, training = facts["seen"], facts["training"]
    constant_m = groups["baseline"].get("constant_m")
    constant = None if constant_m is None else constant_m.numpy()
    return TrainedModel(config, network.eval(), baseline, seen, waveforms, training, constant)
