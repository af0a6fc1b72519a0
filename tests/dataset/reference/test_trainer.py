"""The training loop, on a model small enough to reason about."""

import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from rfcore.errors import RigError
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.engine.loop import Trainer
from rfdataset.reference.engine.phases import Phase
from rfdataset.reference.engine.schedule import Schedule


class Stop(Exception):
    pass


def trainer(folder, validate=lambda model: 1.0, stop_at=None, scale=1.0):
    torch.manual_seed(0)
    first = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Flatten())
    second = nn.Sequential(nn.Dropout(0.2), nn.Linear(12, 1))
    model = nn.Sequential(first, second).to(memory_format=torch.channels_last)

    def batch(phase, step, fields):
        if (phase, step) == stop_at:
            raise Stop
        generator = torch.Generator().manual_seed(100 * phase + step)
        return {"x": torch.rand(4, 2, 4, 4, generator=generator) * (scale if step == 7 else 1)}

    def phase(name, part):
        return Phase(
            name,
            (part,),
            ("x",),
            loss=lambda batch: (model(batch["x"]) - 1).square().mean(),
            optimizer=lambda parameters: torch.optim.Adam(parameters, fused=True),
            epochs=2,
            learning_rate=lambda epoch: 0.02 / (1 + epoch // 1),
            budget_share=(0.5, 0.5),
            budget_epochs=(0, 2),
        )

    phases = [phase("first", first), phase("second", second)]
    schedule, machine = (
        Schedule(4, [20, 20], [(0, 2)] * 2, None),
        Machine(torch.device("cpu"), False),
    )
    checkpoint = folder / "checkpoint.safetensors"
    return Trainer(model, phases, schedule, machine, 0, batch, lambda: validate(model), checkpoint)


def weights(module):
    return torch.cat([value.flatten().float() for value in module.state_dict().values()])


def test_frozen_parts_stay_and_the_best_weights_of_the_last_phase_are_kept(tmp_path):
    errors, seen = iter([0] * 10 + [5, 4, 3, 1, 2, 3, 4, 5, 6, 7]), []

    def validate(model):
        seen.append([weights(part) for part in model])
        return next(errors)

    training = trainer(tmp_path, validate)
    history = training.fit()
    assert seen[0][1].equal(seen[9][1]) and not seen[0][0].equal(seen[9][0])
    assert seen[9][0].equal(seen[19][0]) and not seen[9][1].equal(seen[19][1])
    assert (history.best["phase"], history.best["step"]) == ("second", 8)
    assert weights(training.model[1]).equal(seen[13][1])
    assert [point["learning_rate"] for point in history.curve] == ([0.02] * 5 + [0.01] * 5) * 2


@pytest.mark.parametrize("stop_at", [(0, 5), (1, 0), (1, 13)])
def test_a_resumed_run_ends_with_the_same_weights(tmp_path, stop_at):
    def validate(model):
        return (model.eval()(torch.ones(1, 2, 4, 4)) - 1).abs().item()

    whole = trainer(tmp_path / "whole", validate)
    history = whole.fit()
    with pytest.raises(Stop):
        trainer(tmp_path, validate, stop_at).fit()
    resumed = trainer(tmp_path, validate, stop_at=(0, 0))
    assert resumed.fit() == history
    assert weights(resumed.model).equal(weights(whole.model))


def test_a_diverged_loss_stops_training(tmp_path):
    with pytest.raises(RigError, match="diverged: the loss of step 8 in the first phase is nan"):
        trainer(tmp_path, scale=torch.inf).fit()


TWO_HALVES = """
import sys, torch
from rfdataset.reference.engine.devices import average
from rfdataset.reference.pose.losses import transport_loss

def gradient(rows):
    weight = torch.eye(3, requires_grad=True)
    transport_loss(source[rows] @ weight, target[rows]).backward()
    average([weight.grad])
    return weight.grad

rank = int(sys.argv[1])
source, target = torch.randn(2, 16, 3, generator=torch.Generator().manual_seed(0))
alone = gradient(slice(None))
torch.distributed.init_process_group("gloo", sys.argv[2], rank=rank, world_size=2)
torch.testing.assert_close(gradient(slice(8 * rank, 8 * rank + 8)), alone)
torch.distributed.destroy_process_group()
"""


def test_two_processes_get_the_gradient_of_the_whole_batchs_transport(tmp_path):
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    halves = [
        subprocess.Popen(
            [sys.executable, "-c", TWO_HALVES, rank, (tmp_path / "store").as_uri()],
            env=os.environ | loopback,
        )
        for rank in "01"
    ]
    try:
        assert [half.wait(300) for half in halves] == [0, 0]
    finally:
        for half in halves:
            half.kill()
