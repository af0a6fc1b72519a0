"""The calibrations of Qualisys, Vicon, OpenCap and EasyMocap."""

import os
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

from rfcalib import load_cameras
from rfcore.errors import InputError
from tests.calibration.cameras.foreign_files import opencap, xcp
from tests.calibration.cameras.scenes import project, ring

POINTS_M = np.random.default_rng(0).uniform([-1, -1, 0], [1, 1, 2], (100, 3))


def assert_projects_like(found, true, error_px=1e-3):
    assert len(found) == len(true)
    for one, other in zip(found, true, strict=True):
        pixels = project(other, POINTS_M)
        seen = np.isfinite(pixels[:, 0])
        assert np.abs(one.for_size(other.size).project(POINTS_M) - pixels)[seen].max() < error_px


def test_the_real_qualisys_file(data):
    found = load_cameras(data / "cameras/pose2sim/Calib.qca.txt")
    converted = load_cameras(data / "cameras/pose2sim/Calib_qualisys.toml")
    # That conversion divides the distortions by 64, as if they were lengths.
    assert_projects_like(
        found, [replace(c, distortions=64 * c.distortions) for c in converted], 0.05
    )
    assert [camera.name for camera in found] == ["cam01", "cam02", "cam03", "cam04"]


def test_vicons_lens_model_is_turned_into_opencvs(tmp_path):
    cameras = ring(3)
    (tmp_path / "a.xcp").write_text(xcp(cameras, "2e-7 1e-13 -2e-20"))
    for found, true in zip(load_cameras(tmp_path / "a.xcp"), cameras, strict=True):
        offset = found.project(POINTS_M) - true.matrix[:2, 2]
        inside = (np.abs(offset) < [600, 340]).all(axis=1)
        r2 = np.sum(offset**2, axis=1, keepdims=True)
        ideal = offset * (1 + 2e-7 * r2 + 1e-13 * r2**2 - 2e-20 * r2**3) / true.matrix[0, 0]
        local = true.camera_from_world.apply(POINTS_M)
        assert inside.sum() > 50
        assert np.abs(ideal - local[:, :2] / local[:, 2:])[inside].max() < 0.1 / found.focal_px


def test_an_opencap_session(tmp_path):
    for number, camera in enumerate(cameras := ring(4)):
        (tmp_path / f"Cam{number}").mkdir()
        path = tmp_path / f"Cam{number}/cameraIntrinsicsExtrinsics.pickle"
        path.write_bytes(opencap(camera, protocol=2 + number))
    found = load_cameras(path)
    assert [(camera.name, camera.size) for camera in found][1] == ("Cam1", (1280, 720))
    assert_projects_like(found, cameras)


def test_a_pickle_runs_nothing(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content, message in (
        (Trap(), "mkdir, which is never run"),
        (np.array([{}]), "not numbers"),
    ):
        (tmp_path / "cam.pickle").write_bytes(pickle.dumps({"intrinsicMat": content}))
        with pytest.raises(InputError, match=message):
            load_cameras(tmp_path / "cam.pickle")
    assert not (tmp_path / "ran").exists()


def write_easymocap(folder, cameras):
    files = [cv2.FileStorage(str(folder / f"{n}tri.yml"), 1) for n in ("in", "ex")]
    for file in files:
        file.write("names", [f"0{n + 1}" for n in range(len(cameras))])
    for n, camera in enumerate(cameras, start=1):
        files[0].write(f"K_0{n}", camera.matrix)
        files[0].write(f"dist_0{n}", camera.distortions[None])
        files[1].write(f"R_0{n}", cv2.Rodrigues(camera.camera_from_world.rotation)[0])
        files[1].write(f"T_0{n}", camera.camera_from_world.translation_m[:, None])
    for file in files:
        file.release()


def test_easymocap_takes_the_size_that_it_lacks_from_the_pictures(tmp_path):
    off_centre = [[900, 0, 672], [0, 900, 378], [0, 0, 1]]  # twice that has the picture's shape
    cameras = [replace(camera, matrix=off_centre) for camera in ring(3)]
    write_easymocap(tmp_path, cameras)
    for name in ("intri.yml", "extri.yml"):
        assert_projects_like(found := load_cameras(tmp_path / name), cameras)
    with pytest.raises(InputError, match="W_01 and H_01"):
        found[0].for_size((640, 360))
    (tmp_path / "extri.yml").unlink()
    with pytest.raises(InputError, match=r"not in extri\.yml"):
        load_cameras(tmp_path / "intri.yml")


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [("a.cal", "", "OptiTrack"), ("cameras.txt", "# Camera list with one line of", "COLMAP")],
)
def test_other_kinds_are_named(tmp_path, name, text, kind):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=kind):
        load_cameras(tmp_path / name)
