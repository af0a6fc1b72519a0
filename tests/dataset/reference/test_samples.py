"""Which samples train and validate, and what a batch holds."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfdataset
from rfcore.errors import InputError
from rfdataset.reference.engine.order import batch_indices
from rfdataset.reference.pose.augmentation import Mover
from rfdataset.reference.pose.feeds import HeatmapFeed, model_input
from rfdataset.reference.pose.inputs import Inputs
from rfdataset.reference.pose.model import Shape
from rfdataset.scoring.selection import context_offsets, hold_out, single_person
from tests.dataset.reference.walks import BODY_M, GRID, blobs_db, walk, write


def training_samples(folder, takes, **rules):
    return single_person(rfdataset.open(write(folder, takes, **rules), "train"))


def inputs_of(samples, coarsening, context):
    cells = tuple(size // coarsening for size in GRID.shape)
    shape = Shape(2, 2 * context, cells, [], [], coarsening)
    return Inputs(samples, HeatmapFeed("heatmap", GRID), shape)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """Take 0 lacks samples 10 and 11."""
    gap = np.isin(np.arange(30), [10, 11])
    takes = [walk(30, split="train", unlabelled_person=gap), walk(20, 2, split="train")]
    return training_samples(tmp_path_factory.mktemp("walk"), [*takes, walk(9, split="test")])[0]


def test_flagged_crowded_and_unlabelled_samples_are_skipped_and_counted(tmp_path):
    take = walk(20, split="train", unlabelled_person=np.arange(20) == 3)
    pose_m = np.concatenate([take.pose_m, np.full_like(take.pose_m, np.nan)], axis=1)
    pose_m[4:6, 1] = pose_m[4:6, 0]
    pose_m[6:9] = np.nan
    pose_m[9] = pose_m[9, ::-1]  # the only person is the second
    pose_m[10, 0, 4, 1] = np.nan
    take.heatmaps_db["vertical"][11] = -50
    found, skipped = training_samples(
        tmp_path, [replace(take, pose_m=pose_m), walk(9, split="test")]
    )
    assert skipped == {"no label": 3, "several people": 2, "weak echo": 1, "unlabelled person": 1}
    kept = [0, 1, 2, 9, 10, *range(12, 20)]
    expected_m = take.pose_m[kept, 0]
    expected_m[4, 4] = np.nan
    np.testing.assert_allclose(found.pose_m, expected_m, atol=1e-6)


def test_validation_keeps_subjects_whole(tmp_path):
    takes = [walk(10, subject=name) for n in range(5) for name in (f"s{n}", f"S{n}")]
    whole, _ = training_samples(tmp_path, takes)
    train, validation, unit = hold_out(whole)
    assert unit == "subject"
    assert len(validation) == 20
    assert len(train) == len(whole) - 20
    assert not set(train.take // 2) & set(validation.take // 2)


def test_validation_from_one_take_lies_a_second_from_training(tmp_path):
    whole, _ = training_samples(tmp_path, [walk(100, split="train"), walk(25, split="test")])
    train, validation, unit = hold_out(whole)
    assert (unit, len(train), len(validation)) == ("block", 81, 10)
    assert validation.time_ns.min() - train.time_ns.max() == 1_000_000_000
    with pytest.raises(InputError, match="8 usable samples, too few"):
        hold_out(whole[np.arange(8)])


def test_context_keeps_each_heatmap_at_its_time_and_within_its_take(samples):
    found = samples.neighbours(np.array([0, 5, 9, 10, 27, 28]), context_offsets(7, False))
    assert (samples.time_ns[found] // 100_000_000).tolist() == [
        [0, 0, 0, 0, 1, 2, 3],
        [2, 3, 4, 5, 6, 7, 8],
        [6, 7, 8, 9, 9, 9, 12],
        [9, 12, 12, 12, 13, 14, 15],
        [26, 27, 28, 29, 29, 29, 29],
        [0, 0, 0, 0, 1, 2, 3],
    ]
    assert samples.take[found].tolist() == [[0] * 7] * 5 + [[1] * 7]


def test_inputs_are_pooled_magnitudes_in_order_of_time(samples, tmp_path):
    inputs = inputs_of(samples, coarsening=2, context=3)
    direct = inputs(np.array([15, 2]))
    for radar, stored in enumerate(samples.data.read([14, 15, 16], inputs._fields).values()):
        pooled = rfdataset.to_magnitude(stored).reshape(3, 2, 20, 2, 24, 2).mean(axis=(3, 5))
        pooled /= pooled.max(axis=(1, 2, 3), keepdims=True)
        np.testing.assert_allclose(direct[0, radar], pooled.reshape(6, 20, 24), atol=1e-3)
    with (tmp_path / "scratch").open("w+b") as scratch:
        inputs.keep_in(scratch)
        assert inputs(np.array([15, 2])).equal(direct)


def test_inputs_do_not_depend_on_the_gain():
    heatmap_db = blobs_db(np.array([[0.3, 2.0]]), "horizontal").round()
    for gain_db in (-40, 110):
        assert model_input(heatmap_db + gain_db, 2).equal(model_input(heatmap_db, 2))


@given(st.integers(1, 90), st.integers(1, 70), st.integers(0, 2**32 - 1))
def test_each_epoch_holds_each_sample_once(count, size, seed):
    steps = range(-(-2 * count // size))
    drawn = np.concatenate([batch_indices(count, size, seed, 0, step) for step in steps])
    assert sorted(drawn[:count]) == sorted(drawn[count : 2 * count]) == list(range(count))


@given(seed=st.integers(0, 2**31), coarsening=st.sampled_from([1, 2]))
def test_a_moved_echo_lies_on_the_moved_label(samples, seed, coarsening):
    rng = np.random.default_rng(seed)
    indices, mover = rng.integers(len(samples), size=4), Mover.of(samples.data, coarsening)
    pose_m = samples.pose_m[indices]
    move = mover.draw(pose_m, rng)
    moved_m = move.of_poses(pose_m)
    maps = inputs_of(samples, coarsening, 1)(indices)
    power = mover.heatmaps(maps, pose_m, samples.take[indices], move)[:, :, 0].numpy() ** 2
    power /= power.sum(axis=(2, 3), keepdims=True)
    depth_m, across_m = (axis.reshape(-1, coarsening).mean(axis=1) for axis in GRID.axes_m)
    x, y, _ = moved_m.mean(axis=1).T
    np.testing.assert_allclose(power.sum(3) @ depth_m, np.c_[y, np.hypot(x - 0.4, y)], atol=0.02)
    np.testing.assert_allclose(power.sum(2) @ across_m, np.c_[x, 0 * x], atol=0.02)

    def handedness(pose):
        return np.linalg.det(pose[..., [0, 2, 8], :] - pose[..., [1], :])

    np.testing.assert_allclose(handedness(moved_m), handedness(BODY_M), atol=1e-5)
