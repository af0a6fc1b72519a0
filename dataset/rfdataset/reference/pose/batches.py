"""The training batches of a pose model, each a function of its phase and step alone."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rfcore.arrays import Floats
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.engine.order import batch_indices
from rfdataset.reference.engine.phases import Batch
from rfdataset.reference.pose.augmentation import Mover
from rfdataset.reference.pose.inputs import Inputs


def labels(pose_m: Floats, error_m: Floats, own: int) -> dict[str, Tensor]:
    """A batch's labels, from those of its context: [sample, step, keypoint] and xyz for poses.

    `own` is the step of the sample itself.
    """
    context_m = torch.from_numpy(pose_m).float()
    return {
        "pose": context_m[:, own],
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
        context = self.inputs.neighbours(indices)
        pose_m, own = samples.pose_m[context], -self.inputs.offsets[0]
        batch = {"inputs": self.inputs(indices)} if "inputs" in fields else {}
        if self.mover:
            here_m, take = pose_m[:, own], samples.take[indices]
            move = self.mover.draw(here_m, np.random.default_rng([self.seed, phase, step, rank, 1]))
            batch = {k: self.mover.heatmaps(maps, here_m, take, move) for k, maps in batch.items()}
            pose_m = np.stack([move.of_poses(one_m) for one_m in pose_m.swapaxes(0, 1)], axis=1)
        return batch | labels(pose_m, samples.error_m[context], own)
