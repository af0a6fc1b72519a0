"""The mediapipe and aniposelib packages behind the same command."""

import json
import sys

import numpy as np
import pytest

from rfcalib import Poses, save_cameras
from tests.calibration.poses.scenes import error_mm, filmed, footage_of, ring, walker

PERSON, CAMERAS = walker(2), ring(6, (960, 540))


@pytest.mark.peers
@pytest.mark.parametrize(
    ("detector", "solver"),
    [("mediapipe", "robust"), ("blazepose", "anipose"), ("mediapipe", "anipose")],
)
def test_each_pairing_labels_a_walk(run, tmp_path, detector, solver):
    footage = footage_of(CAMERAS, 2)
    in_step_s = [-source.time_ns[0] / 1e9 for source in footage.sources]
    filmed(footage, [PERSON], tmp_path / "videos", late_s=in_step_s)
    save_cameras(tmp_path / "cameras.toml", CAMERAS)
    options = f"--cameras cameras.toml --detector {detector} --solver {solver} -o poses.npz --json"
    report = json.loads(run(f"rfcalib poses videos {options}", cwd=tmp_path).stdout)
    assert (report["source"], report["settings"]["solver"]) == (f"{detector}-full", solver)
    poses = Poses.load(tmp_path / "poses.npz")
    errors_mm = error_mm(poses.position_m[:, 0], PERSON.motion.at(poses.time_ns / 1e9))
    assert np.isfinite(errors_mm).mean() > 0.9
    assert np.nanmean(errors_mm) < 45
    assert np.mean(errors_mm < 1000 * poses.error_m[:, 0]) > 0.8


@pytest.mark.peers
def test_aniposelib_gets_the_cameras_and_the_times_right():
    from rfcalib.poses.triangulate.anipose_solver import triangulate_with_anipose
    from tests.calibration.poses.scenes import observe

    time_s, lag = np.arange(60) / 60, np.linspace(-0.4, 0.4, 6)
    pixels = observe(CAMERAS, PERSON.motion, 0.5 + time_s, late_s=lag / 60, noise_px=0)
    result = triangulate_with_anipose(
        CAMERAS, pixels, np.ones(pixels.shape[:3]), lag_frames=lag[:, None] + 0 * time_s
    )
    assert error_mm(result.position_m, PERSON.motion.at(0.5 + time_s)).mean() < 0.3


@pytest.mark.parametrize(
    ("option", "module", "extra"),
    [
        ("--detector mediapipe", "mediapipe", "mediapipe"),
        ("--solver anipose", "aniposelib", "anipose"),
    ],
)
def test_a_missing_extra_is_named(run, tmp_path, monkeypatch, option, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    filmed(footage_of(CAMERAS[:2], 0.2), [], tmp_path / "videos")
    save_cameras(tmp_path / "cameras.toml", CAMERAS)
    line = f"rfcalib poses videos --cameras cameras.toml -o poses.npz {option}"
    output = run(line, cwd=tmp_path, exit_code=1).output
    assert f"{extra} extra" in output and f'pip install "{module}' in output
