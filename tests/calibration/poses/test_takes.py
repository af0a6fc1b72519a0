"""`rfcalib poses` in a study. The simulator's true cameras stand in for a board take."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import rfcalib
from rfcalib.poses.data.poses import write_npz
from rfcalib.poses.detect.detectors import SteeredBlazePose
from rfcapture import Study, create_study
from rfcore.errors import InputError
from rfrig.sim.bulk import write_take
from rfrig.sim.script import Script, true_cameras
from rfrig.sim.truth import load_truth
from tests.calibration.poses.scenes import error_mm, turned, walker


def record(study, people, seconds=2):
    rig = study.rig.model_copy(update={"radars": {}})
    return write_take(study, "lab1", Script(rig, seconds, people))


def calibrate(patch, cameras, name):
    patch.setattr(
        rfcalib, "ensure_cameras", lambda *_: SimpleNamespace(cameras=cameras, fingerprint=name)
    )
    patch.setattr(rfcalib, "cameras_fingerprint", lambda *_: name)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    study = create_study(tmp_path_factory.mktemp("étude 1"), simulated=True, cameras=6)
    take = record(study, (walker(2),))
    with pytest.MonkeyPatch.context() as patch:
        calibrate(patch, true_cameras(study.rig), "true")
        rfcalib.ensure_poses(study, take)
    return study


@pytest.fixture
def study(labelled, tmp_path, monkeypatch):
    """The labelled study, moved to another place."""
    study = Study.find(shutil.copytree(labelled.root, tmp_path / "study"))
    calibrate(monkeypatch, true_cameras(study.rig), "true")
    return study


@pytest.fixture
def detector_runs(monkeypatch):
    runs, detect = [], SteeredBlazePose.detect
    monkeypatch.setattr(SteeredBlazePose, "detect", lambda *a: runs.append(a) or detect(*a))
    return runs


def report(run, study, options="", exit_code=0):
    result = run(f"rfcalib poses --json {options}", cwd=study.root, exit_code=exit_code)
    return json.loads(result.stdout)


def mean_mm(study, poses):
    true_m = load_truth(study, study.takes()[0]).poses_at(poses.time_ns)
    return np.nanmean(error_mm(poses.position_m, true_m))


def test_labels_lie_on_the_grid_and_near_the_truth(run, study, detector_runs):
    assert "lab1/0001 (up to date)" in run("rfcalib poses", cwd=study.root).output
    poses = rfcalib.Poses.load(study.root / "poses" / "lab1" / "0001.npz")
    assert not (poses.time_ns % 100_000_000).any()
    assert len(poses.time_ns) >= 19
    assert mean_mm(study, poses) < 25
    assert poses.source == "blazepose-full"
    assert poses.fingerprint == rfcalib.poses_fingerprint(study, study.takes()[0])
    assert not detector_runs


def test_a_new_calibration_moves_the_labels_without_the_detector(study, monkeypatch, detector_runs):
    take = study.takes()[0]
    before = rfcalib.ensure_poses(study, take)
    calibrate(monkeypatch, [turned(c, (0.2, 0, 0)) for c in true_cameras(study.rig)], "new")
    assert not rfcalib.has_fresh_poses(study, take)
    after = rfcalib.ensure_poses(study, take)
    assert np.nanmean(error_mm(after.position_m, before.position_m)) == pytest.approx(16, abs=5)
    assert not detector_runs


def test_crops_from_a_wrong_calibration_are_not_reused(run, study, monkeypatch, detector_runs):
    cameras, take = true_cameras(study.rig), study.takes()[0]
    shutil.rmtree(study.poses_dir)
    calibrate(monkeypatch, [turned(c, (8 * (n % 3 - 1), 0, 0)) for n, c in enumerate(cameras)], "x")
    refused = report(run, study, exit_code=2)["refused"]
    assert "lab1/0001 cannot be labelled" in refused["lab1/0001"]
    assert not rfcalib.poses_path(study, take).exists()
    calibrate(monkeypatch, cameras, "true")
    assert mean_mm(study, rfcalib.ensure_poses(study, take)) < 25
    assert len(detector_runs) == 2


def test_options_stay_with_the_take(run, study, detector_runs):
    take = study.takes()[0]
    assert not report(run, study, "--no-priors --people 1")["takes"][take.id]["up_to_date"]
    assert rfcalib.has_fresh_poses(study, take)
    settings = report(run, study, "--take lab1/1 --people 0")["takes"][take.id]["settings"]
    assert (settings["priors"], settings["people"]) == (False, None)
    assert not detector_runs


def test_a_trim_needs_no_detector(study, detector_runs):
    (study.root / "takes.csv").write_text("take,start_s,end_s\nlab1/0001,0.5,1.5\n")
    take = study.takes()[0]
    poses = rfcalib.ensure_poses(study, take)
    assert take.start_ns <= poses.time_ns[0] < poses.time_ns[-1] <= take.end_ns
    assert len(poses.time_ns) in (10, 11)
    assert mean_mm(study, poses) < 25
    assert not detector_runs


def test_a_damaged_file_is_made_again_alike_and_a_newer_one_is_kept(study):
    take = study.takes()[0]
    path = rfcalib.poses_path(study, take)
    content = path.read_bytes()
    path.write_bytes(content[:1000])
    rfcalib.ensure_poses(study, take)
    assert path.read_bytes() == content
    np.savez(path, format_version=2)
    with pytest.raises(InputError, match="Upgrade rfrig"):
        rfcalib.ensure_poses(study, take)
    write_npz(path)
    assert not rfcalib.has_fresh_poses(study, take)


def test_an_empty_room_and_true_labels(run, study):
    empty = record(study, (), seconds=1)
    exact = write_take(study, "lab1", Script(study.rig, 1, (walker(1),)), true_labels=True)
    takes = report(run, study)["takes"]
    assert takes[empty.id]["people"] == 0
    assert (takes[exact.id]["source"], takes[exact.id]["up_to_date"]) == ("simulator-truth", True)


def test_a_command_run_too_early_names_the_one_before(run, labelled, tmp_path):
    assert "rfcapture init" in run("rfcalib poses", cwd=tmp_path, exit_code=2).output
    create_study(tmp_path / "new", simulated=True, cameras=2)
    assert "rfcapture record" in run("rfcalib poses", cwd=tmp_path / "new", exit_code=2).output
    root = shutil.copytree(labelled.root, tmp_path / "old", ignore=shutil.ignore_patterns("poses"))
    assert "--board" in run("rfcalib poses", cwd=root, exit_code=2).output
    assert not (root / "poses").exists()
