"""Pose2Sim's trial: a person balancing before four cameras, two of which also see a bystander."""

import json
from dataclasses import replace

import numpy as np
import pytest

from rfcalib import Poses, PoseSettings, poses_from_folder
from rfcalib.poses.folder import read_folder
from rfcalib.poses.reconstruct.reconstruction import reconstruct
from rfcore.errors import InputError
from tests.calibration.poses import scenes
from tests.calibration.poses.scenes import error_mm, limb_deviation_mm


@pytest.fixture(scope="module")
def their_m(pose2sim):
    """Pose2Sim's own result, from OpenPose: a peer's, not the truth."""
    return scenes.read_trc(next((pose2sim / "single").glob("*.trc")))[1]


@pytest.fixture(scope="module")
def trial(pose2sim, qualisys):
    footage, (detections, _) = read_folder(pose2sim / "single" / "pose", qualisys, fps=60)
    return footage, detections


def test_the_videos_give_the_subject_and_not_the_bystander(run, pose2sim, their_m, tmp_path):
    inputs = pose2sim / "single" / "videos", "--cameras", pose2sim / "Calib_qualisys.toml"
    report = json.loads(run("rfcalib poses --json -o poses.npz", *inputs, cwd=tmp_path).stdout)
    poses = Poses.load(tmp_path / "poses.npz")
    assert poses.position_m.shape == (100, 1, 14, 3)
    assert poses.time_ns / 1e9 == pytest.approx(np.arange(100) / 60, abs=1e-4)
    assert report["keypoints_known"] > 0.99
    apart_mm = error_mm(poses.position_m[:, 0], their_m)
    assert np.nanmean(apart_mm) < 55
    assert np.nanmean(apart_mm, axis=1).max() < 90  # no frame has left and right exchanged
    assert report["notes"] == ["No timestamps: frames were paired by each video's own frame times."]

    run("rfcalib poses --no-priors -o poses.trc", *inputs, cwd=tmp_path)  # from the cached 2D
    assert limb_deviation_mm(scenes.read_trc(tmp_path / "poses.trc")[1]) < 14


def test_the_openpose_files_give_steadier_limbs_than_pose2sim(pose2sim, qualisys, their_m):
    folder, settings = pose2sim / "single" / "pose", PoseSettings(priors=False)
    poses = poses_from_folder(folder, qualisys, settings, fps=60)
    assert poses.source == "openpose-body25b"
    assert np.isfinite(poses.position_m).all()
    assert limb_deviation_mm(poses.position_m[:, 0]) <= 17 < limb_deviation_mm(their_m)
    assert np.nanmean(error_mm(poses.position_m[:, 0], their_m)) < 40
    assert poses.bystanders.mean() > 0.9


def test_the_order_of_people_in_a_file_means_nothing(trial):
    footage, detections = trial
    shuffled = detections[np.random.default_rng(0).permutation(len(detections))]
    first, second = (reconstruct(footage, d).position_m for d in (detections, shuffled))
    assert error_mm(first, second).max() < 0.1


def test_the_error_radius_ranks_a_left_out_cameras_misses(trial):
    for radius_m, miss_px in scenes.left_out_errors(*trial):
        assert scenes.rank_correlation(radius_m, miss_px, centred=True) > 0.1


def test_a_camera_that_is_nine_frames_early_is_found(trial):
    footage, detections = trial
    early = replace(footage.sources[2], time_ns=footage.sources[2].time_ns - 150_000_000)
    sources = (*footage.sources[:2], early, footage.sources[3])
    figures = reconstruct(replace(footage, sources=sources), detections).details["cameras"]
    assert [own["delay_s"] for own in figures.values()] == pytest.approx([0, 0, 0.15, 0], abs=0.015)


@pytest.mark.parametrize("bumped", range(4))
def test_a_camera_turned_by_three_degrees_is_the_one_left_out(trial, bumped):
    footage, detections = trial
    cameras = list(footage.cameras)
    cameras[bumped] = scenes.turned(cameras[bumped], (0, -3, 0))
    poses = reconstruct(replace(footage, cameras=tuple(cameras)), detections)
    assert [note.split()[0] for note in poses.notes if "left out" in note] == [f"cam0{bumped + 1}"]


def test_two_cameras_exchanged_are_refused(trial):
    footage, detections = trial
    cameras = tuple(footage.cameras[n] for n in (1, 0, 2, 3))
    with pytest.raises(InputError, match="camera names match"):
        reconstruct(replace(footage, cameras=cameras), detections)
