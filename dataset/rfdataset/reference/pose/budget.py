"""A pose model's size and steps: as published, or from a budget through a model of their cost."""

import math
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor, nn

from rfdataset.reference.engine.phases import Phase
from rfdataset.reference.engine.schedule import BATCH, BUDGET_BATCH, Schedule
from rfdataset.reference.pose.batches import labels
from rfdataset.reference.pose.model import PoseModel, Shape

ENOUGH_STEPS = 10_000  # in the last phase; a budget buys a larger model only beyond these

# Seconds of training on one core of an AMD EPYC (Zen 5) in bfloat16, fitted over all sizes.
STEP_S = 4e-3
PARAMETER_S = 5e-9
MULTIPLY_ADD_S = 2e-11
ACTIVATION_S = 5e-9
INPUT_CELL_S = 6e-9


def published_schedule(model: PoseModel, samples: int) -> Schedule:
    phases = model.phases()
    batch = round(BATCH * model.batch_share)
    steps = [math.ceil(phase.epochs * samples / max(batch, BATCH)) for phase in phases]
    return Schedule(batch, steps, [(0, phase.epochs) for phase in phases], None)


def budget_schedule(model: PoseModel, shape: Shape, budget_s: float) -> Schedule:
    phases, batch = model.phases(), round(BUDGET_BATCH * model.batch_share)
    steps = []
    for phase in phases:
        early, late = phase.budget_share
        seconds = early * min(budget_s, 60) + late * max(budget_s - 60, 0)
        steps.append(max(1, int(seconds / step_seconds(model, shape, phase, batch))))
    return Schedule(batch, steps, [phase.budget_epochs for phase in phases], budget_s)


def largest_affordable(build: type[PoseModel], shapes: list[Shape], budget_s: float) -> Shape:
    """The first of `shapes` that the budget can train for long enough, or else the last."""

    def affordable(shape: Shape) -> bool:
        return budget_schedule(build(shape), shape, budget_s).steps[-1] >= ENOUGH_STEPS

    return [shapes[-1], *takewhile(affordable, reversed(shapes))][-1]


def step_seconds(model: PoseModel, shape: Shape, phase: Phase, batch: int) -> float:
    """The modelled time of one step, from the layers that a dry run of its loss passes."""
    trained = {layer for part in phase.trains for layer in part.modules()}
    inputs = torch.zeros(1, shape.radars, shape.frames, *shape.cells)
    if shape.spread:  # points, whose frames are seldom full
        inputs[..., shape.cells[0] // 2 :, :] = torch.nan
    sample_s = INPUT_CELL_S * inputs.numel() * ("inputs" in phase.fields)

    def count(layer: nn.Module, given: tuple[Tensor], output: Tensor) -> None:
        nonlocal sample_s
        seconds = MULTIPLY_ADD_S * output.numel() * layer.get_parameter("weight")[0].numel()
        seconds += ACTIVATION_S * (given[0].numel() + output.numel())
        sample_s += seconds if layer in trained else seconds / 3  # no backward pass

    layers = [
        layer
        for layer in model.modules()
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.Conv3d | nn.Linear)
    ]
    hooks = [layer.register_forward_hook(count) for layer in layers]
    model.eval()
    with torch.no_grad():
        pose_m = np.tile(shape.mean_pose_m, (1, shape.steps, 1, 1))
        phase.loss({"inputs": inputs} | labels(pose_m, 0 * pose_m[..., 0], 0))
    for hook in hooks:
        hook.remove()
    parameters = sum(p.numel() for part in phase.trains for p in part.parameters())
    return STEP_S + PARAMETER_S * parameters + batch * sample_s
