"""The camera model against OpenCV, and the calibration files of six tools."""

import tomllib
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tomli_w
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rfcalib import Camera, load_cameras, match_cameras, save_cameras
from rfcore.errors import InputError
from tests.calibration.cameras.scenes import project, ring

POINTS_M = np.random.default_rng(0).uniform([-2, -2, 0], [2, 2, 2], (200, 3))


def assert_alike(found, true):
    assert len(found) == len(true)
    for one, other in zip(found, true, strict=True):
        assert (one.size, one.fisheye) == (other.size, other.fisheye)
        np.testing.assert_allclose(one.project(POINTS_M), other.project(POINTS_M), atol=1e-6)


@given(st.floats(-0.2, 0.2), st.floats(0.02, 0.1), st.floats(-0.003, 0.003), st.integers(0, 2))
def test_projection_and_its_inverse_agree_with_opencv(k1, k2, decentring, model):
    terms = [k1, k2, decentring, -decentring, 0.01, 0.1, 0.02, 0.0][: (4, 5, 8)[model]]
    camera = replace(ring(1)[0], distortions=terms, fisheye=model == 0)
    pixels = project(camera, POINTS_M)
    seen = np.isfinite(pixels[:, 0])
    local = camera.camera_from_world.apply(POINTS_M[seen])
    assert camera.project(POINTS_M[seen]) == pytest.approx(pixels[seen], abs=1e-6)
    assert camera.normalize(pixels[seen]) == pytest.approx(local[:, :2] / local[:, 2:], abs=1e-5)
    assert np.isnan(camera.normalize(pixels[~seen])).all()


def test_points_behind_or_far_beside_a_camera_are_not_folded_into_its_picture():
    camera = Camera("a", (1280, 720), [[900, 0, 640], [0, 900, 360], [0, 0, 1]], [-0.2, 0, 0, 0])
    assert np.isnan(camera.project(np.array([[0, 0, -1.0], [2.2, 0, 1]]))).all()


def test_a_calibration_follows_scaled_pictures_and_refuses_turned_ones():
    camera = ring(1)[0]
    half = camera.for_size((640, 360)).project(POINTS_M)
    np.testing.assert_allclose(half, (camera.project(POINTS_M) + 0.5) / 2 - 0.5)
    assert np.array_equal(camera.for_size((1280, 736)).matrix, camera.matrix)
    with pytest.raises(InputError, match="turned or cropped"):
        camera.for_size((720, 1280))


def test_cameras_are_matched_by_name():
    cameras = ring(3)
    assert_alike(match_cameras(cameras, ["Cam_02_json", "cam-00"]), cameras[2::-2])
    with pytest.raises(InputError, match="cam1 matches none"):
        match_cameras(cameras, ["cam00", "cam1"])


def test_thirteen_cameras_keep_their_order_in_the_file_and_as_sorted_text(tmp_path):
    cameras = [replace(camera, name=f'é "{n}') for n, camera in enumerate(ring(13))]
    save_cameras(path := tmp_path / "my rig.toml", cameras)
    assert_alike(load_cameras(path), cameras)
    tables = tomllib.loads(path.read_text(encoding="utf-8"))
    del tables["metadata"]
    for keys in tables, sorted(tables):  # as Pose2Sim and aniposelib go through them
        assert [tables[key]["name"] for key in keys] == [camera.name for camera in cameras]


@pytest.mark.peers
def test_aniposelib_and_rfrig_read_each_others_files(tmp_path):
    from aniposelib.cameras import CameraGroup

    cameras = ring(13)
    cameras[3] = replace(cameras[3], distortions=[0.05, 0.01, 0, 0], fisheye=True)
    save_cameras(tmp_path / "ours.toml", cameras, {"quality": [{"name": "cam00", "views": 3}]})
    group = CameraGroup.load(str(tmp_path / "ours.toml"))
    assert group.get_names() == [camera.name for camera in cameras]
    expected = [camera.project(POINTS_M / 2) for camera in cameras]
    np.testing.assert_allclose(group.project(POINTS_M / 2), expected, atol=1e-6)
    group.dump(str(tmp_path / "theirs.toml"))
    assert_alike(load_cameras(tmp_path / "theirs.toml"), cameras)


def edited(path, change, **metadata):
    save_cameras(path, ring(3))
    tables = tomllib.loads(path.read_text())
    del tables["metadata"]
    for table in tables.values():
        table.update(change(table))
    path.write_text(tomli_w.dumps({**tables, "metadata": metadata}))
    return path


def test_millimetres_are_refused_until_the_file_says_so(tmp_path):
    def in_mm(table):
        return {"translation": [1000 * value for value in table["translation"]]}

    with pytest.raises(InputError, match='unit = "mm"'):
        load_cameras(edited(tmp_path / "a.toml", in_mm))
    assert_alike(load_cameras(edited(tmp_path / "a.toml", in_mm, unit="mm")), ring(3))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"distortions": [float("nan")] * 5}, "`distortions` of camera cam00"),
        ({"rotation": np.diag([1.0, 1, -1]).tolist()}, "not a rotation"),
        ({"matrix": [[900, 0, 0], [0, 900, 0], [640, 360, 1]]}, "fx, 0, cx"),
        ({"translation": [0, 0, 0]}, "not where the cameras stand"),
        ({"fisheye": "false"}, "true or false"),
    ],
)
def test_a_broken_camera_is_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        load_cameras(edited(tmp_path / "a.toml", lambda table: change))


def test_kalibr_chains_each_camera_to_the_one_before(tmp_path):
    cameras, chain = ring(12), {}
    cameras[1] = replace(cameras[1], distortions=[0.05, 0.01, 0, 0], fisheye=True)
    for index, camera in enumerate(cameras):
        step = camera.camera_from_world @ cameras[index - 1].camera_from_world.inverse()
        matrix = np.vstack([np.column_stack([step.rotation, step.translation_m]), [0, 0, 0, 1]])
        chain[f"cam{index}"] = {
            "camera_model": "pinhole",
            "intrinsics": camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
            "distortion_model": "equidistant" if camera.fisheye else "radtan",
            "distortion_coeffs": camera.distortions[:4].tolist(),
            "resolution": list(camera.size),
        } | ({"T_cn_cnm1": matrix.tolist()} if index else {})
    (tmp_path / "camchain.yaml").write_text(yaml.safe_dump(chain))
    first = cameras[0].camera_from_world
    found = load_cameras(tmp_path / "camchain.yaml")
    assert_alike(
        [replace(c, camera_from_world=c.camera_from_world @ first) for c in found], cameras
    )


@pytest.mark.parametrize("suffix", [".yml", ".xml"])
def test_an_opencv_stereo_pair(tmp_path, suffix):
    left, right = ring(2)
    step = right.camera_from_world @ left.camera_from_world.inverse()
    storage = cv2.FileStorage(str(path := tmp_path / f"pair{suffix}"), cv2.FILE_STORAGE_WRITE)
    values = [1280, 720, left.matrix, left.distortions, right.matrix, right.distortions]
    keys = ["image_width", "image_height", "M1", "D1", "M2", "D2", "R", "T"]
    for key, value in zip(keys, [*values, step.rotation, step.translation_m], strict=True):
        storage.write(key, value)
    storage.release()
    first = left.camera_from_world
    found = [replace(c, camera_from_world=c.camera_from_world @ first) for c in load_cameras(path)]
    assert_alike(found, [left, right])


def test_real_files_of_caliscope_pose2sim_and_opencv(data):
    eleven = load_cameras(data / "cameras/caliscope/eleven_cameras/camera_array.toml")
    assert [camera.name for camera in eleven] == [f"cam_{n}" for n in range(1, 12)]
    assert eleven[9].matrix[0, 0] == pytest.approx(1122.9379)
    four = load_cameras(data / "cameras/caliscope/post_optimization/camera_array.toml")
    assert four[0].camera_from_world.rotation[0, 1] == pytest.approx(0.563988)
    lab = load_cameras(data / "cameras/pose2sim/Calib_qualisys.toml")
    (scene,) = match_cameras(load_cameras(data / "cameras/pose2sim/Calib_scene.toml"), ["cam01"])
    assert np.linalg.norm(scene.centre_m - lab[0].centre_m) < 0.15
    assert lab[0].size == (1088, 1920)
    assert lab[0].centre_m == pytest.approx([1.460, -1.909, 1.897], abs=0.001)  # from Qualisys
    (left,) = load_cameras(data / "cameras/opencv/left_intrinsics.yml")
    assert (left.name, left.size, round(left.focal_px, 1)) == ("left", (640, 480), 535.9)


def test_a_comment_may_precede_opencvs_header(data, tmp_path):
    text = (data / "cameras/opencv/left_intrinsics.yml").read_text()
    (tmp_path / "left.yml").write_text(f"# caméra gauche\n\n{text}", encoding="utf-8")
    (camera,) = load_cameras(tmp_path / "left.yml", lenses_only=True)
    assert camera.matrix[0, 0] == pytest.approx(535.9, abs=0.1)
