"""The training batches of a pose model, each a function of its phase and step alone."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from rfcore.arrays import Floats, Ints
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.engine.phases import Batch
from rfdataset.reference.pose.augmentation import Mover
from rfdataset.reference.pose.inputs import Inputs


@lru_cache(maxsize=2)
def _order(count: int, seed: int, phase: int, epoch: int) -> Ints:
    return np.random.default_rng([seed, phase, epoch]).permutation(count)


def batch_indices(count: int, size: int, seed: int, phase: int, step: int) -> Ints:
    """The next `size` of `count` samples, from one shuffled epoch after another."""
    epochs, places = np.divmod(step * size + np.arange(size), count)
    return np.concatenate(
        [_order(count, seed, phase, epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)]
    )


def labels(pose_m: Floats, error_m: Floats) -> dict[str, Tensor]:
    """A batch's labels, from those of its context: [sample, step, keypoint] and xyz for poses."""
    context_m = torch.from_numpy(pose_m).float()
    return {
        "pose": context_m[:, pose_m.shape[1] // 2],
        "context_pose": context_m,
        "context_error_m": torch.from_numpy(error_m).float(),
    }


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
        context = samples.neighbours(indices, self.inputs.context)
        pose_m, middle = samples.pose_m[context], self.inputs.context // 2
        batch = {"heatmaps": self.inputs(indices)} if "heatmaps" in fields else {}
        if self.mover:
            here_m, take = pose_m[:, middle], samples.take[indices]
            move = self.mover.draw(here_m, np.random.default_rng([self.seed, phase, step, rank, 1]))
            batch = {k: self.mover.heatmaps(maps, here_m, take, move) for k, maps in batch.items()}
            pose_m = np.stack([move.of_poses(one_m) for one_m in pose_m.swapaxes(0, 1)], axis=1)
        return batch | labels(pose_m, samples.error_m[context])
