"""The training batches of a pose model, each a function of its phase and step alone."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from rfcore.arrays import Ints
from rfdataset.reference.augmentation import Mover
from rfdataset.reference.devices import Machine
from rfdataset.reference.inputs import Inputs
from rfdataset.reference.phases import Batch


@lru_cache(maxsize=2)
def _order(count: int, seed: int, phase: int, epoch: int) -> Ints:
    return np.random.default_rng([seed, phase, epoch]).permutation(count)


def batch_indices(count: int, size: int, seed: int, phase: int, step: int) -> Ints:
    """The next `size` of `count` samples, from one shuffled epoch after another."""
    epochs, places = np.divmod(step * size + np.arange(size), count)
    return np.concatenate(
        [_order(count, seed, phase, epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)]
    )


@dataclass(frozen=True)
class PoseBatches:
    inputs: Inputs
    mover: Mover | None
    size: int  # of all processes together
    seed: int
    machine: Machine

    def __call__(self, phase: int, step: int, fields: tuple[str, ...]) -> Batch:
        samples, rank, processes = self.inputs.samples, self.machine.rank, self.machine.processes
        indices = batch_indices(len(samples), self.size, self.seed, phase, step)
        indices = indices.reshape(processes, -1)[rank]
        pose_m = samples.pose_m[indices]
        batch = {"heatmaps": self.inputs(indices)} if "heatmaps" in fields else {}
        if self.mover:
            move = self.mover.draw(pose_m, np.random.default_rng([self.seed, phase, step, rank, 1]))
            take = samples.take[indices]
            batch = {k: self.mover.heatmaps(maps, pose_m, take, move) for k, maps in batch.items()}
            pose_m = move.of_poses(pose_m)
        return batch | {"pose": torch.from_numpy(pose_m)}
