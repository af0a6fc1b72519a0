"""A run's config, and its trained networks, one for each fold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rfcore.arrays import Floats, Ints
from rfdataset.reference.activity.cubes import Views
from rfdataset.reference.activity.networks import Branch, Classifier
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.engine.runs import MODEL, RunConfig, TensorGroups, save_tensors
from rfdataset.reference.engine.schedule import Schedule

_AT_ONCE = 32


@dataclass(frozen=True)
class ActivityConfig(RunConfig):
    folds_by: str
    folds: int
    activities: list[str]
    cube: dict[str, Any]
    branches: dict[str, Branch]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> ActivityConfig:
        views = {view: Branch(**branch) for view, branch in stored["branches"].items()}
        return cls(**{**stored, "branches": views, "schedule": Schedule(**stored["schedule"])})

    def network(self, machine: Machine) -> Classifier:
        """With the first weights that the seed gives."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.seed)
            network = Classifier(self.branches, len(self.activities), self.augment)
        return network.to(machine.device)


@torch.no_grad()
def probabilities(network: Classifier, views: Views, indices: Ints) -> Floats:
    """[sample, activity]"""
    device = next(network.eval().parameters()).device
    logits = [
        network({view: cells.to(device) for view, cells in views(part).items()})
        for part in np.split(indices, range(_AT_ONCE, len(indices), _AT_ONCE))
    ]
    return torch.cat(logits).softmax(dim=1).cpu().numpy()


@dataclass(frozen=True)
class TrainedFolds:
    config: ActivityConfig
    networks: list[Classifier]  # [fold]
    seen: list[list[str]]  # [fold], the marks of the takes that trained or validated it
    training: dict[str, Any]  # how it went

    def save(self, run: Path) -> None:
        groups = {f"fold{n}": network.state_dict() for n, network in enumerate(self.networks, 1)}
        facts = {"config": self.config.to_dict(), "seen": self.seen, "training": self.training}
        save_tensors(run / MODEL, groups, facts)

    @classmethod
    def of(cls, groups: TensorGroups, facts: Mapping[str, Any], machine: Machine) -> TrainedFolds:
        config = ActivityConfig.from_dict(facts["config"])
        networks = [config.network(machine).eval() for _ in range(config.folds)]
        for number, network in enumerate(networks, 1):
            network.load_state_dict(groups[f"fold{number}"])
        return cls(config, networks, facts["seen"], facts["training"])
