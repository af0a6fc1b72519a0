"""How large a model is and how many steps it trains: as published, or fitted to a time budget.

A budget becomes step counts through a fixed cost model and never by watching the clock, so the
same command trains the same steps on any machine, idle or busy.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor, nn

from rfdataset.reference.engine.phases import Phase
from rfdataset.reference.pose.batches import labels
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.storage.layout import LAGS

BATCH = 64
BUDGET_BATCH = 32  # on a short budget, more steps beat larger ones
SIZES = ((1, 1), (2, 1), (2, 2), (2, 4), (4, 2), (4, 4))
"""(coarsening, narrowing), dearest first."""
ENOUGH_STEPS = 10_000  # in the last phase; a budget buys a larger model only beyond these

# Seconds of training on one core of an AMD EPYC (Zen 5) in bfloat16, fitted over all sizes.
STEP_S = 4e-3
PARAMETER_S = 5e-9
MULTIPLY_ADD_S = 2e-11
ACTIVATION_S = 5e-9
INPUT_CELL_S = 6e-9


@dataclass(frozen=True)
class Schedule:
    batch: int
    steps: list[int]  # [phase]
    epochs: list[tuple[int, int]]  # [phase], the part of the learning rate's course it follows
    budget_s: float | None  # None for the published schedule


def default_budget_s(samples: int) -> float:
    """What a CPU gets unasked: 45 s for a first try, rising to half an hour at 9,000 samples."""
    return min(max(45, round(samples * 0.2, -1)), 1800)


def published_schedule(model: PoseModel, samples: int) -> Schedule:
    phases = model.phases()
    steps = [math.ceil(phase.epochs * samples / BATCH) for phase in phases]
    batch = round(BATCH * model.batch_share)
    return Schedule(batch, steps, [(0, phase.epochs) for phase in phases], None)


def budget_schedule(model: PoseModel, shape: Shape, budget_s: float) -> Schedule:
    phases, batch = model.phases(), round(BUDGET_BATCH * model.batch_share)
    steps = []
    for phase in phases:
        early, late = phase.budget_share
        seconds = early * min(budget_s, 60) + late * max(budget_s - 60, 0)
        steps.append(max(1, int(seconds / step_seconds(model, shape, phase, batch))))
    return Schedule(batch, steps, [phase.budget_epochs for phase in phases], budget_s)


def largest_affordable(
    build: Callable[[Shape], PoseModel], shapes: list[Shape], budget_s: float
) -> Shape:
    """The first of `shapes` that the budget can train for long enough, or else the last."""

    def affordable(shape: Shape) -> bool:
        return budget_schedule(build(shape), shape, budget_s).steps[-1] >= ENOUGH_STEPS

    return [shapes[-1], *takewhile(affordable, reversed(shapes))][-1]


def step_seconds(model: PoseModel, shape: Shape, phase: Phase, batch: int) -> float:
    """The modelled time of one step, from the layers that a dry run of its loss passes."""
    trained = {layer for part in phase.trains for layer in part.modules()}
    heatmaps = torch.zeros(1, shape.radars, shape.frames, *shape.cells)
    sample_s = INPUT_CELL_S * heatmaps.numel() * ("heatmaps" in phase.fields)

    def count(layer: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        nonlocal sample_s
        seconds = MULTIPLY_ADD_S * output.numel() * layer.get_parameter("weight")[0].numel()
        seconds += ACTIVATION_S * (inputs[0].numel() + output.numel())
        sample_s += seconds if layer in trained else seconds / 3  # no backward pass

    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    hooks = [layer.register_forward_hook(count) for layer in layers]
    model.eval()
    with torch.no_grad():
        pose_m = np.tile(shape.mean_pose_m, (1, shape.frames // LAGS, 1, 1))
        phase.loss({"heatmaps": heatmaps} | labels(pose_m, 0 * pose_m[..., 0]))
    for hook in hooks:
        hook.remove()
    parameters = sum(p.numel() for part in phase.trains for p in part.parameters())
    return STEP_S + PARAMETER_S * parameters + batch * sample_s
