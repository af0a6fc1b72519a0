"""A model taught by the simulator, live on an emulated radar, and as ONNX."""

import json
import shutil
from contextlib import closing
from functools import partial
from itertools import islice

import numpy as np
import onnxruntime
import pytest
import torch

import rfcapture
import rfdataset
from rfdataset.reference import Recording, load_model
from rfdataset.reference.pose.exporting import FromRows
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.reference.pose.models.clusters import ClusterFollower
from rfdataset.reference.pose.tracking import Tracker
from rfdataset.reference.predicting.prediction import fitted, samples_of
from rfdataset.reference.predicting.stream import predictions
from rfrig import emulators
from rfrig.live_poses.radars import live_samples
from rfrig.sim.rendering import render_for_recording
from tests.dataset.studies import peak_m


@pytest.fixture(scope="module")
def study(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("taught")
    study = rfcapture.create_study(folder, "single-chip", simulated=True, cameras=0)
    config = study.rig.radars["horizontal"].config
    config.write_text(config.read_text().replace("frameCfg 0 2 64", "frameCfg 0 2 4"))
    run("rfrig simulate --seconds 6 --labels truth --effect none", cwd=folder)
    run(
        "rfdataset build --split 100/0 --products presence --cell 0.1 --depth 1:6 --across -3:3",
        cwd=folder,
    )
    run("rfrig simulate --like . --samples 200 --effect none --activity walk", cwd=folder)
    train = "rfdataset train-reference --device cpu"
    run(f"{train} simulated.zarr --model rfpose-track-causal --minutes 0.1 -o taught", cwd=folder)
    run(f"{train} --from taught --epochs 1 --lr 1e-5 -o tuned", cwd=folder)
    return study


def test_the_lessons_have_the_lab_s_form_and_their_echoes_lie_on_their_labels(study):
    own, taught = (rfdataset.open(study.root / name) for name in ("dataset.zarr", "simulated.zarr"))
    assert (taught.attrs["grid"], taught.attrs["profiles"]) == (
        own.attrs["grid"],
        own.attrs["profiles"],
    )
    assert len({take.subject for take in taught.takes}) == 3 and rfdataset.verify(taught.path).ok
    found = taught.read(fields=["presence_horizontal", "pose"])
    off_m = peak_m(taught, found["presence_horizontal"]) - found["pose"][:, 0, 1, 1::-1]
    assert np.median(np.linalg.norm(off_m, axis=1)) < 0.4
    assert not list(study.root.glob(".simulated.zarr.building"))


def test_a_run_that_goes_on_from_another_finds_the_person(study, run):
    report = json.loads(
        run("rfdataset predict room1/1 --run tuned --json -o p.npz", cwd=study.root).stdout
    )
    assert report["poses"] > 0.85 * report["samples"]
    found, data = np.load(study.root / "p.npz"), rfdataset.open(study.dataset_path)
    found_m = found["pose_m"][np.isin(found["time_ns"], data.array("time_ns"))]
    true_m = data.array("pose")[:, 0]
    assert np.nanmedian(np.linalg.norm(found_m - true_m, axis=-1)) < 0.3


def test_live_poses_are_those_of_predict_on_the_same_frames(study, tmp_path):
    trained = load_model(study.root / "tuned", "cpu")
    rendering = render_for_recording(study, "live", False, 2, None, None, False).folder
    samples = live_samples(study, trained, partial(emulators.make_driver, rendering=rendering))
    with closing(samples):
        live = list(predictions(trained, islice(samples, 1, 21)))
        shutil.copy(next(study.root.glob(".live*/*/horizontal/adc_data.bin")), tmp_path)
    config = [study.rig.radars["horizontal"].config]
    files = Recording.of_files([tmp_path / "adc_data.bin"], config)
    later = predictions(trained, samples_of(trained, *fitted(trained, files)))
    assert sum(bool(one.poses_m) for one in live) > 10
    for one, other in zip(live[:-1], later, strict=False):
        np.testing.assert_equal(one.poses_m, other.poses_m)
    assert not list(study.root.glob(".live*"))


def test_onnx_takes_stored_rows_and_agrees_with_torch(study, run):
    run("rfdataset export --run tuned -o model.onnx", cwd=study.root)
    rows = rfdataset.open(study.dataset_path)[20:36]["presence_horizontal"].astype("f4")[None, None]
    (found_m,) = onnxruntime.InferenceSession(study.root / "model.onnx").run(None, {"rows": rows})
    with torch.no_grad():
        expected_m = FromRows(load_model(study.root / "tuned", "cpu")).eval()(
            torch.from_numpy(rows)
        )
    assert np.abs(found_m - expected_m.numpy()).max() < 1e-4


def test_people_keep_their_slots_through_misses_and_a_glint_gets_none():
    tracker, rng, slots = Tracker(), np.random.default_rng(0), []
    for step in range(60):
        places_m = np.array([[-3 + 0.1 * step, 3], [3 - 0.1 * step, 3.8], rng.uniform(5, 50, 2)])
        seen = rng.permutation(3)[: 2 + (step < 5 or step % 4 > 0)]
        tracker.update(places_m[seen], np.array([0.9, 0.8, 0.7])[seen])
        slots.append({round(track.place_m[1], 1): n for n, track in tracker.shown.items()})
    assert set(slots[4]) == {3, 3.8} and all(later == slots[4] for later in slots[5:])


class MiddleOfPoints(PoseModel):
    reads, causal = "points", True

    def forward(self, points):
        return points[..., :3].flatten(1, 3).nanmean(dim=1, keepdim=True)


def test_each_of_two_people_gets_their_own_points():
    shape = Shape(1, 4, (64, 5), [], [], frames_per_step=1)
    follower, rng = ClusterFollower(MiddleOfPoints(shape)), np.random.default_rng(0)
    for tick in range(30):
        true_m = np.array([[-1.5 + 0.1 * tick, 2, 1], [1.5 - 0.1 * tick, 3.5, 1]])
        points = np.full((64, 5), np.nan, np.float32)
        points[:40, :3] = true_m.repeat([24, 16], axis=0) + rng.normal(0, 0.12, (40, 3))
        points[40:43, :3] = rng.uniform([3, 1, 0], [6, 6, 2], (3, 3))  # reflections
        points[:43, 3:] = 1
        follower.add(tick, torch.from_numpy(points)[None, None])
        if tick >= 4:
            found = follower.poses_m(tick)
            lag_m = [[0.15, 0, 0], [-0.15, 0, 0]]  # the middle of four samples
            assert len(found) == 2
            assert np.abs(np.vstack([found[0], found[1]]) + lag_m - true_m).max() < 0.1
