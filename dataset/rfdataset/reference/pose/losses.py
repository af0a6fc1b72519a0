"""The pose losses. Poses are [sample, keypoint, xyz] in metres; NaN labels are masked."""

import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor

from rfdataset.reference.engine.devices import gather

RADAR_ERROR_M = 0.15


def masked_error_m(predicted_m: Tensor, true_m: Tensor) -> tuple[Tensor, Tensor]:
    """The absolute and the centred error, both zero where there is no label."""
    known = true_m.isfinite().all(dim=-1, keepdim=True)
    error_m = (predicted_m - true_m.nan_to_num()) * known
    shift_m = error_m.sum(dim=1, keepdim=True) / known.sum(dim=1, keepdim=True).clamp(min=1)
    return error_m, (error_m - shift_m) * known


def keypoint_loss(predicted_m: Tensor, true_m: Tensor, label_error_m: Tensor) -> Tensor:
    """Ours: the mean distance of a keypoint from its label, absolute plus centred.

    A label counts less once its own error radius nears what a radar can tell.
    """
    errors_m = torch.stack(masked_error_m(predicted_m, true_m))
    weight = (1 + (label_error_m.nan_to_num() / RADAR_ERROR_M).square()).rsqrt()
    return (weight * torch.linalg.vector_norm(errors_m, dim=-1).sum(dim=0)).mean()


def pose_loss(predicted_m: Tensor, true_m: Tensor, *, centred: bool) -> Tensor:
    """The batch mean of the absolute error's norm, plus the centred error's if `centred`."""
    error_m, centred_m = masked_error_m(predicted_m, true_m)
    loss = torch.linalg.vector_norm(error_m, dim=(1, 2))
    if centred:
        loss = loss + torch.linalg.vector_norm(centred_m, dim=(1, 2))
    return loss.mean()


def transport_loss(source: Tensor, target: Tensor) -> Tensor:
    """The exact Kantorovich distance between two batches [sample, feature] under an L1 cost.

    Between equally many points of equal weight an optimal plan is a permutation, so an assignment
    solver finds it. The plan is constant in the backward pass. Several processes solve for their
    joint batch, and each returns the mean cost of its own rows.
    """
    sources, own_rows = gather(source.detach())
    targets, _ = gather(target.detach())
    cost = cdist(sources.cpu().numpy(), targets.cpu().numpy(), "cityblock")
    # Features that have diverged must reach the trainer as a loss, not stop the solver.
    _, partner = linear_sum_assignment(torch.from_numpy(cost).nan_to_num(0, 0, 0).numpy())
    return (source - targets[partner[own_rows]]).abs().sum(dim=1).mean()
