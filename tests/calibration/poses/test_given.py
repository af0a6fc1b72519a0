"""Labels from other programs: 2D keypoints, and measured poses beside them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rfcalib
from rfcapture import create_study
from rfcore.skeleton import KEYPOINTS
from tests.calibration.poses.scenes import error_mm, project, ring, walker
from tests.calibration.poses.test_openpose import ORDERS
from tests.calibration.poses.test_takes import calibrate
from tests.capture.importing.mocap import write_trc, y_up

CAMERAS, MOTION = ring()[:12:3], walker(6).motion
TIME_S = np.arange(120) / 30
COCO = ORDERS["coco17"].split()


def seen(camera, names):
    """[frame, point, (x, y, confidence)]"""
    pixels = project(camera, MOTION.at(TIME_S)[:, [KEYPOINTS.index(name) for name in names]])
    return np.nan_to_num(np.dstack([pixels, 0.9 + 0 * pixels[..., 0]])).round(2)


def openpose(folder, camera):
    (folder / camera.name).mkdir()
    for number, points in enumerate(seen(camera, ORDERS["body25"].split())):
        content = {"people": [{"pose_keypoints_2d": points.ravel().tolist()}]}
        (folder / camera.name / f"v_{number:012}_keypoints.json").write_text(json.dumps(content))


def mmpose(folder, camera):
    frames = [
        {
            "frame_id": number,
            "instances": [{"keypoints": p[:, :2].tolist(), "keypoint_scores": p[:, 2].tolist()}],
        }
        for number, p in enumerate(seen(camera, COCO + ["nose"] * 116), 1)
    ]
    content = {"meta_info": {"dataset_name": "coco_wholebody"}, "instance_info": frames}
    (folder / f"results_{camera.name}.json").write_text(json.dumps(content))


def alphapose(folder, camera):
    listed = [
        {"image_id": f"{number}.jpg", "category_id": 1, "keypoints": points.ravel().tolist()}
        for number, points in enumerate(seen(camera, ORDERS["halpe26"].split()))
    ]
    (folder / camera.name).mkdir()
    (folder / camera.name / "alphapose-results.json").write_text(json.dumps(listed))


def deeplabcut(folder, camera):
    names = [name for name in KEYPOINTS[::-1] if name != "neck"]
    parts = [n.replace("l_", "left_").replace("r_", "right_") for n in names for _ in range(3)]
    header = [["scorer", *["DLC"] * len(parts)], ["bodyparts", *parts]]
    header.append(["coords", *["x", "y", "likelihood"] * len(names)])
    rows = [[number, *points.ravel()] for number, points in enumerate(seen(camera, names))]
    text = "\n".join(",".join(map(str, row)) for row in header + rows)
    (folder / f"{camera.name}DLC_resnet50_walkJan1shuffle1_1000.csv").write_text(text)


def detected(tmp_path, write):
    (tmp_path / "2d").mkdir()
    for camera in CAMERAS:
        write(tmp_path / "2d", camera)
    return tmp_path / "2d"


@pytest.fixture
def study(tmp_path, monkeypatch):
    calibrate(monkeypatch, CAMERAS, "true")
    return create_study(tmp_path / "study", cameras=13)


@pytest.mark.parametrize("write", [openpose, mmpose, alphapose, deeplabcut])
def test_each_detectors_files_label_a_take_and_a_folder(run, study, tmp_path, write):
    folder = detected(tmp_path, write)
    run("rfcapture import --scene a --fps 30 --keypoints", folder, cwd=study.root)
    take = study.takes()[0]
    poses = rfcalib.ensure_poses(study, take)
    assert poses.source.startswith(write.__name__)
    true_m = MOTION.at((poses.time_ns - take.start_ns) / 1e9)
    assert error_mm(poses.position_m[:, 0], true_m).mean() < 10
    rfcalib.save_cameras(tmp_path / "cameras.toml", CAMERAS)
    run("rfcalib poses 2d --cameras cameras.toml --fps 30 -o out.npz", cwd=tmp_path)
    found_m = rfcalib.Poses.load(tmp_path / "out.npz").position_m[:, 0]
    assert error_mm(found_m, MOTION.at(TIME_S)).mean() < 10


def test_measured_poses_are_moved_into_the_cameras_world_and_clock(
    run, study, tmp_path, monkeypatch
):
    measured_m = MOTION.at(0.4 + np.arange(400) / 100)
    measured_m[:, KEYPOINTS.index("nose"), 2] += 0.08
    measured_m = measured_m @ Rotation.from_euler("z", 2).as_matrix() + [3, -1, 0]
    file = write_trc(tmp_path / "mocap.trc", y_up(measured_m), 100)
    run(
        "rfcapture import --scene a --fps 30 --keypoints",
        detected(tmp_path, mmpose),
        cwd=study.root,
    )
    run("rfcapture import --take a/1 --poses", file, cwd=study.root)
    take = study.takes()[0]
    monkeypatch.setattr(type(study), "takes", lambda *_, **__: [take])  # as if it had a board take
    poses = rfcalib.ensure_poses(study, take)
    assert poses.details["shift_s"] == pytest.approx(0.4, abs=0.005)
    true_m = MOTION.at((poses.time_ns - take.start_ns) / 1e9)
    assert error_mm(poses.position_m[:, 0, 1:], true_m[:, 1:]).mean() < 10
    assert poses.details["difference_m"]["nose"] == pytest.approx(0.08, abs=0.01)
    assert poses.details["difference_m"]["l_knee"] < 0.015


def test_a_poses_file_that_was_edited_is_never_replaced(run, study, tmp_path, monkeypatch):
    run("rfcapture import --scene a --keypoints", detected(tmp_path, mmpose), cwd=study.root)
    take = study.takes()[0]
    made = rfcalib.ensure_poses(study, take)
    replace(made, position_m=made.position_m + 0.5).save(rfcalib.poses_path(study, take))
    calibrate(monkeypatch, CAMERAS, "newer")
    kept = rfcalib.ensure_poses(study, take)
    np.testing.assert_allclose(kept.position_m, made.position_m + 0.5, atol=1e-6)
    assert "used as it is" in kept.notes[-1]
