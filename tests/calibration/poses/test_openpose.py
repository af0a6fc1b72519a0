"""`rfcalib poses FOLDER` on OpenPose-style files of a known motion."""

import json

import numpy as np
import pytest

from rfcalib import Poses, save_cameras
from rfcore.skeleton import KEYPOINTS, L_ANKLE, NOSE
from tests.calibration.poses.scenes import error_mm, project, read_trc, ring, walker

CAMERAS, MOTION, FRAMES = ring()[:9:3], walker(3).motion, 20
TRUE_M = MOTION.at(np.arange(FRAMES) / 30)

# The models' own published orders, by name. Points that we do not use sit on the nose or a foot.
FACE = "nose nose nose nose nose"
COCO_LIMBS = (
    "l_shoulder r_shoulder l_elbow r_elbow l_wrist r_wrist l_hip r_hip l_knee r_knee "
    "l_ankle r_ankle"
)
ARMS, FEET = "r_shoulder r_elbow r_wrist l_shoulder l_elbow l_wrist", "l_ankle " * 6
LEGS = "r_hip r_knee r_ankle l_hip l_knee l_ankle"
ORDERS = {
    "coco17": f"{FACE} {COCO_LIMBS}",
    "coco18": f"nose neck {ARMS} {LEGS} nose nose nose nose",
    "body25": f"nose neck {ARMS} r_hip {LEGS} nose nose nose nose {FEET}",
    "body25b": f"{FACE} {COCO_LIMBS} nose nose {FEET}",
    "halpe26": f"{FACE} {COCO_LIMBS} nose nose r_hip {FEET}",
    "blazepose": f"{'nose ' * 11} l_shoulder r_shoulder l_elbow r_elbow l_wrist r_wrist "
    f"{'l_wrist r_wrist ' * 3} l_hip r_hip l_knee r_knee {'l_ankle r_ankle ' * 3}",
}


def write_folder(root, layout="body25", people=(TRUE_M,), edit=lambda points: points):
    rows = [KEYPOINTS.index(name) for name in ORDERS[layout].split()]
    for camera in CAMERAS:
        folder = root / "clés 2D" / f"{camera.name.upper()}_json"
        folder.mkdir(parents=True)
        for frame in range(FRAMES):
            listed = []
            for person_m in people[:: 1 if frame % 2 else -1]:
                pixels = project(camera, person_m[frame, rows])
                points = np.nan_to_num(np.column_stack([pixels, 0.9 + 0 * pixels[:, 0]]))
                listed.append({"pose_keypoints_2d": edit(points).ravel().tolist()})
            path = folder / f"take2_{frame:012}_keypoints.json"
            path.write_text(json.dumps({"version": 1.3, "people": listed}))
    save_cameras(root / "cameras.toml", CAMERAS[::-1])


@pytest.fixture
def poses(run, tmp_path):
    def poses(options="-o poses.npz", exit_code=0):
        line = f"rfcalib poses 'clés 2D' --cameras cameras.toml {options}"
        result = run(line, cwd=tmp_path, exit_code=exit_code)
        assert not exit_code or not list(tmp_path.glob("poses*"))
        return result.output

    return poses


@pytest.mark.parametrize("layout", ORDERS)
def test_every_layout_is_recognised(poses, tmp_path, layout):
    write_folder(tmp_path, layout)
    assert "paired by the numbers" in poses()
    with np.load(tmp_path / "poses.npz") as file:
        assert file["source"] == f"openpose-{layout}"
        assert file["keypoints"].tolist() == list(KEYPOINTS)
        assert file["time_s"] == pytest.approx(np.arange(FRAMES) / 30, abs=1e-6)
        assert error_mm(file["position_m"][:, 0], TRUE_M).max() < 1


def test_a_layout_that_the_files_contradict_is_refused(poses, tmp_path):
    write_folder(tmp_path, "body25b")
    assert "ordered as body25b" in poses("--layout body25 -o poses.npz", exit_code=2)
    assert "Did you mean 'halpe26'" in poses("--layout halpe -o poses.npz", exit_code=2)
    poses("--layout BODY_25B -o poses.npz")


def test_25_keypoints_without_a_nose_need_the_layout(poses, tmp_path):
    write_folder(tmp_path, edit=lambda points: points * (np.arange(25) > 0)[:, None])
    assert "Say which with --layout" in poses(exit_code=2)
    poses("--layout body25 -o poses.npz")
    position_m = Poses.load(tmp_path / "poses.npz").position_m[:, 0]
    assert np.isnan(position_m[:, NOSE]).all()
    assert error_mm(position_m, TRUE_M)[:, NOSE + 1 :].max() < 1


def test_trc_is_y_up_with_empty_cells_for_unknowns(poses, tmp_path):
    write_folder(tmp_path, edit=lambda points: points * (np.arange(25) != 14)[:, None])
    poses("--fps 60 -o =poses.trc")
    lines = [line.split("\t") for line in (tmp_path / "=poses.trc").read_text().splitlines()]
    assert lines[0] == ["PathFileType", "4", "(X/Y/Z)", "_poses.trc"]
    assert lines[2] == ["60", "60", "20", "14", "m", "60", "1", "20"]
    assert [float(cell) for cell in lines[5][2:5]] == pytest.approx(
        TRUE_M[0, NOSE, [1, 2, 0]], abs=1e-3
    )
    assert lines[5][-3:] == ["", "", ""]
    time_s, position_m = read_trc(tmp_path / "=poses.trc")
    assert time_s == pytest.approx(np.arange(FRAMES) / 60, abs=1e-6)
    assert error_mm(position_m, TRUE_M)[:, :L_ANKLE].max() < 1


def test_each_person_gets_a_trc_file(poses, tmp_path):
    people = [TRUE_M - TRUE_M[0, NOSE] * [1, 1, 0] + [x_m, 0, 0] for x_m in (-0.6, 0.6)]
    write_folder(tmp_path, people=people)
    report = json.loads(poses("-o poses.trc --json"))
    assert report["files"] == ["poses_P1.trc", "poses_P2.trc"]
    found = sorted(
        (read_trc(tmp_path / name)[1] for name in report["files"]), key=lambda m: m[0, 0, 0]
    )
    assert error_mm(np.array(found), np.array(people)).max() < 1


def test_a_missing_file_does_not_shift_the_others(poses, tmp_path):
    write_folder(tmp_path)
    next(tmp_path.glob("*/CAM03_json/*0005_keypoints.json")).unlink()
    poses()
    result = Poses.load(tmp_path / "poses.npz")
    assert result.views[4:7, 0, NOSE].tolist() == [3, 2, 3]
    assert error_mm(result.position_m[:, 0], TRUE_M).max() < 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"people": [{"pose_keypoints_2d": [1, 2', "is not valid JSON"),
        ('{"annotations": []}', "is not OpenPose JSON"),
        ('{"people": [{"pose_keypoints_2d": [1, 2]}]}', "is not OpenPose JSON"),
        ('{"people": [{"pose_keypoints_2d": [1, 2, 1]}]}', "lists 1 keypoints"),
    ],
)
def test_a_bad_file_is_named(poses, tmp_path, content, message):
    write_folder(tmp_path)
    path = next(tmp_path.glob("*/CAM03_json/*0005_keypoints.json"))
    path.write_text(content)
    assert f"{path.name} {message}" in poses(exit_code=2)


def test_coordinates_that_are_not_pixels_are_refused(poses, tmp_path):
    write_folder(tmp_path, edit=lambda points: points / [1280, 720, 1])
    assert "must be pixels" in poses(exit_code=2)


def test_frame_numbers_far_apart_are_refused_at_once(poses, tmp_path):
    write_folder(tmp_path)
    for path in tmp_path.glob("*/*/*0019_keypoints.json"):
        path.rename(path.with_name("take2_999999999_keypoints.json"))
    assert "that one take may have" in poses(exit_code=2)


def test_an_unknown_output_format_is_refused(poses, tmp_path):
    write_folder(tmp_path)
    assert "must end in .npz, .trc, .c3d or .mp4" in poses("-o poses.csv", exit_code=2)


@pytest.mark.parametrize("fps", ["0", "nan", "1e9"])
def test_an_impossible_frame_rate_is_refused(poses, tmp_path, fps):
    write_folder(tmp_path)
    assert "between 0.1 and 1000" in poses(f"--fps {fps} -o poses.npz", exit_code=2)
