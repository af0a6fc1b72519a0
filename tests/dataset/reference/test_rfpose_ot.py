from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rfdataset.reference.catalogue import MODELS
from rfdataset.reference.engine import schedule
from rfdataset.reference.pose import budget
from rfdataset.reference.pose.losses import pose_loss, transport_loss
from rfdataset.reference.pose.model import Shape
from rfdataset.reference.pose.models.rfpose_ot import PoseVolume, RFPoseOT
from tests.dataset.reference.walks import BODY_M

BOUNDS_M = [[-2, 1, 0], [2, 5, 2]]
FULL = Shape(2, 40, (160, 200), BODY_M.tolist(), BOUNDS_M)
SMALL = replace(FULL, frames=2, cells=(20, 24), coarsening=4, narrowing=4)
seeds = st.integers(0, 2**31)


def test_it_has_the_size_that_the_paper_reports():
    from torch.utils.flop_counter import FlopCounterMode

    model = RFPoseOT(FULL).eval()
    used = [p for part in (model.rf_encoder, model.predictor) for p in part.parameters()]
    assert round(sum(p.numel() for p in used), -3) == 7_024_000
    with torch.no_grad(), FlopCounterMode(display=False) as flops:
        assert model(torch.rand(1, 2, 40, 160, 200)).shape == (1, 14, 3)
    assert flops.get_total_flops() / 2 == pytest.approx(1.302e9, rel=0.005)


def test_the_published_schedule():
    model = RFPoseOT(SMALL)
    steps = budget.published_schedule(model, samples=640)
    assert (steps.batch, steps.steps) == (64, [1000, 1000, 500])
    for phase in model.phases():
        assert [phase.learning_rate(e) for e in (0, 9.9, 10, 35)] == [2e-3, 2e-3, 1e-3, 2.5e-4]


def test_a_larger_budget_buys_more_steps_and_then_a_larger_model():
    shapes = [
        replace(FULL, frames=2, cells=(160 // c, 200 // c), coarsening=c, narrowing=n)
        for c, n in RFPoseOT.sizes[-3:]
    ]
    budgets_s = 30, 60, 3600
    short, same, larger = sizes = [
        budget.largest_affordable(RFPoseOT, shapes, seconds) for seconds in budgets_s
    ]
    few, more, enough = map(budget.budget_schedule, map(RFPoseOT, sizes), sizes, budgets_s)
    assert short == same == shapes[-1]
    assert more.steps[-1] == pytest.approx(2 * few.steps[-1], abs=1)
    assert larger == shapes[0]
    assert enough.steps[-1] >= budget.ENOUGH_STEPS
    assert [schedule.default_budget_s(n) for n in (200, 5000, 89_090)] == [45, 1000, 1800]


def test_the_ablations_drop_what_they_name():
    batch = {"inputs": torch.rand(2, 2, 2, 20, 24), "pose": torch.tensor(BODY_M).float()}
    batch["pose"] = batch["pose"].repeat(2, 1, 1)
    batch["pose"][:, 0, 0] += 1  # from the mean pose, at which an untrained model starts
    phases = {name: build(SMALL).phases() for name, build in MODELS.items() if "-ot" in name}
    assert [len(own) for own in phases.values()] == [3, 1, 3]
    losses = [own[-1].loss(batch).item() for own in phases.values()]
    assert losses == pytest.approx([1 + (13 / 14) ** 0.5, 1 + (13 / 14) ** 0.5, 1], abs=1e-5)


def test_the_pose_volume_is_the_sum_of_gaussians_of_the_known_keypoints():
    pose_m = BODY_M + np.array([0.73, 2.41, 0])
    pose_m[4] = np.nan
    volume = PoseVolume(BOUNDS_M, 1)(torch.tensor(pose_m[None], dtype=torch.float32))[0]
    z, y, x = np.meshgrid(
        *(mid + 0.1 * (np.arange(n) - (n - 1) / 2) for mid, n in ((1, 32), (3, 64), (0, 64))),
        indexing="ij",
    )
    squares = ((np.stack([x, y, z], -1)[..., None, :] - pose_m) ** 2).sum(-1)
    np.testing.assert_allclose(volume, np.nansum(np.exp(-squares / 0.02), -1), atol=1e-4)


def test_the_pose_volume_grows_to_hold_a_large_room():
    volume = PoseVolume([[-5, 0, 0], [5, 12, 2]], 1)
    assert volume(torch.tensor([[[5.0, 12, 2]]])).max() > 0.6


@given(seeds)
def test_transport_is_the_cheapest_of_all_pairings(seed):
    source, target = np.random.default_rng(seed).normal(size=(2, 5, 3))
    best = min(permutations(range(5)), key=lambda p: np.abs(source - target[list(p)]).sum())
    moving = torch.tensor(source, requires_grad=True)
    loss = transport_loss(moving, torch.tensor(target))
    assert loss.item() == pytest.approx(np.abs(source - target[list(best)]).sum() / 5)
    loss.backward()
    assert torch.allclose(moving.grad.abs(), torch.tensor(0.2).double())


def test_diverged_features_give_a_loss_that_is_not_finite():
    assert transport_loss(torch.full((3, 2), torch.nan), torch.ones(3, 2)).isnan()


@given(seeds)
def test_unknown_keypoints_count_as_if_they_did_not_exist(seed):
    rng = np.random.default_rng(seed)
    predicted, true = rng.normal(size=(2, 14, 3))
    known = rng.permutation(14) < rng.integers(1, 15)
    error = (predicted - true)[known]
    true[~known, rng.integers(3)] = np.nan
    moving = torch.tensor(predicted[None], requires_grad=True)
    loss = pose_loss(moving, torch.tensor(true[None]), centred=True)
    assert loss.item() == pytest.approx(
        np.linalg.norm(error) + np.linalg.norm(error - error.mean(axis=0))
    )
    loss.backward()
    assert moving.grad.isfinite().all()
    assert not moving.grad[0, ~known].any()
