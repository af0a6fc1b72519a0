"""Board takes of a simulated study: which calibration holds for which take."""

import json
import shutil

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import rfcalib
from rfcalib.cameras.history import step_for
from rfcalib.cameras.relocation import displacement
from rfcapture import Study, create_study, new_take
from rfcore.errors import InputError
from rfcore.rigid import Rigid
from rfrig.sim import board, footage
from rfrig.sim.lens import Lens
from rfrig.sim.people import Body, walker
from tests.calibration.cameras.scenes import error_m, moved, project, ring

CAMERAS = ring(9)[:3]
PAPER = board.Print.charuco(6, 4, 0.2, 0.15, "4X4_50")


def swayed(time_s):
    """In front of the three cameras for 4 s, then on the floor."""
    held = 0.5 + 0.5 * np.cos(np.pi * np.clip(time_s - 3, 0, 1))
    wave = np.sin(np.array([2.1, 1.3, 2.9, 1.7, 2.5, 1.1]) * time_s + np.arange(6))
    turn = Rotation.from_euler("ZXZ", held * ([50, 60, 0] + wave[:3] * [20, 25, 15]), degrees=True)
    return Rigid(turn.as_matrix(), held * ([0.3, -0.3, 1.1] + wave[3:] * [0.8, 0.8, 0.4]))


def record(study, scene, cameras=CAMERAS[:1], seconds=0.1, path=swayed, people=(), **labels):
    origin_ns = 10**18 + 10**11 * len(study.take_folders())
    with new_take(study, scene, **labels) as draft:
        for index, camera in enumerate(cameras):
            time_s, lens = (np.arange(round(10 * seconds)) + index / 3) / 10, Lens(camera)
            stream = draft.stream(camera.name, "camera", payload="video.mkv", period_ns=10**8)
            frames = (board.draw(lens, PAPER, path(moment_s)) for moment_s in time_s)
            frames = footage.of_people(camera, people, time_s) if people else frames
            footage.write_video(stream.folder / "video.mkv", frames, camera.size, 10)
            stream.set_frames(origin_ns + (time_s * 1e9).astype(np.int64), np.arange(len(time_s)))
            stream.mark_stopped()
    return draft.take


@pytest.fixture
def study(tmp_path):
    create_study(tmp_path / "étude 1", simulated=True, cameras=3)
    return Study.find(tmp_path / "étude 1")


def test_a_moved_camera_gets_a_new_calibration_and_earlier_takes_keep_theirs(run, study):
    first = record(study, "lab1", CAMERAS, 5.3, board=True)
    early = record(study, "lab1")
    assert json.loads(run("rfcalib cameras --json", cwd=study.root).stdout)["world"] == "floor"
    before = rfcalib.ensure_cameras(study, early)
    assert error_m(before.cameras, CAMERAS) < 0.002
    stored = study.calibration_dir / "cameras/lab1/0001.toml"
    written_ns = stored.stat().st_mtime_ns

    now = [*CAMERAS[:2], moved(CAMERAS[2], [-0.2, -0.5, -0.6], [5, 0, 0])]
    record(study, "lab2", now, 2, board=True)
    late = record(study, "lab2")
    assert "cam02 moved by 0.8" in run("rfcalib cameras", cwd=study.root).output
    after = rfcalib.ensure_cameras(study, late)
    assert after.fingerprint == rfcalib.cameras_fingerprint(study, late) != before.fingerprint
    assert displacement(now[2], after.cameras[2])[0] < 0.005
    assert displacement(before.cameras[0], after.cameras[0])[0] < 1e-9
    latest = rfcalib.load_cameras(study.calibration_dir / "cameras.toml")
    assert latest[2].centre_m == pytest.approx(after.cameras[2].centre_m)

    shutil.rmtree(first.path)  # archived elsewhere
    assert rfcalib.ensure_cameras(study, early).report() == before.report()
    assert rfcalib.ensure_cameras(study, late).report() == after.report()
    assert stored.stat().st_mtime_ns == written_ns


def test_a_close_up_supplies_that_cameras_lens(study):
    def near(time_s):
        wave = np.sin(np.array([4.1, 3.3, 2.9, 5.0, 3.1, 1.1]) * time_s + np.arange(6))
        turn = Rotation.from_euler("xyz", [180, 0, 0] + wave[:3] * [30, 30, 10], degrees=True)
        local = Rigid(turn.as_matrix(), [0, 0, 1.5] + wave[3:] * [0.6, 0.35, 0.1])
        return CAMERAS[1].camera_from_world.inverse() @ local

    take = record(study, "lab1", CAMERAS, 5.3, board=True)
    without = rfcalib.cameras_fingerprint(study, take)
    record(study, "lab1", CAMERAS[1:2], 2.5, near, board=True, tags=["Close-up"])
    calibration = rfcalib.calibrate_study(study)
    assert calibration.fingerprint != without
    assert [quality.focal_sigma_px == 0 for quality in calibration.quality] == [False, True, False]
    assert calibration.cameras[1].focal_px == pytest.approx(CAMERAS[1].focal_px, rel=0.002)


def test_a_walking_person_relocates_a_camera_from_that_take_on(run, tmp_path):
    study, cameras = create_study(tmp_path, simulated=True, cameras=5), ring(5)
    board_take = record(study, "lab1", board=True)
    step = step_for(study, board_take)
    known = rfcalib.CameraCalibration(tuple(cameras), step.fingerprint, source=board_take.id)
    known.save(step.take.calibration_path(study))
    early = record(study, "lab1")
    now = [*cameras[:4], moved(cameras[4], [0.5, 0.3, -0.5], [6, 8, 0])]
    person = walker(Body.of("s01"), 6, np.random.default_rng(0), "walk")
    walk = record(study, "lab1", now, 6, people=[person])
    late = record(study, "lab1")

    refusal = run("rfcalib cameras --take lab1/3 --relocate cam4", cwd=tmp_path, exit_code=2)
    assert "Did you mean 'cam04'" in refusal.output
    result = run("rfcalib cameras --take lab1/3 --relocate CAM04", cwd=tmp_path)
    assert "cam04 moved by 0." in result.output
    assert rfcalib.ensure_cameras(study, early).source == board_take.id
    after = rfcalib.ensure_cameras(study, late)
    assert after.source == walk.id
    body_m = person.motion.at(np.arange(6.0))
    miss_px = np.linalg.norm(after.cameras[4].project(body_m) - project(now[4], body_m), axis=-1)
    assert np.nanmean(miss_px) < 3


def test_a_take_uses_the_last_board_take_unless_only_the_next_is_of_its_scene(study):
    plan = ["a", "a*", "a", "a*", "a", "b", "b*", "b", "c"]  # scenes; a star marks a board take
    takes = [record(study, word[0], board=word.endswith("*")) for word in plan]

    def used():
        return [step_for(study, take).take.id for take in takes if not take.is_board]

    assert used() == ["a/0002", "a/0002", "a/0004", "b/0002", "b/0002", "b/0002"]
    (study.root / "takes.csv").write_text("take,exclude\na/0004,yes\n")
    assert used()[2] == "a/0002"


def test_takes_do_not_fall_back_behind_an_unreadable_board_take(study):
    _, damaged, take = (record(study, "a", board=board) for board in (True, True, False))
    (damaged.path / "take.json").write_text("{")
    with pytest.raises(InputError, match="a/0002 may be a board take"):
        step_for(study, take)
    (study.root / "takes.csv").write_text("take,exclude\na/0002,yes\n")
    assert step_for(study, take).take.id == "a/0001"


def test_a_camera_without_video_is_refused_by_name(study):
    take = record(study, "lab1", CAMERAS[:2], 1.5, board=True)
    with pytest.raises(InputError, match=r"(?s)lab1/0001 cannot calibrate.*cam02 never saw"):
        rfcalib.ensure_cameras(study, take)
    assert not list(study.calibration_dir.rglob("*.toml"))


def test_run_too_early_it_names_the_command_and_writes_nothing(run, study, tmp_path):
    before = set(tmp_path.rglob("*"))
    assert "rfcapture init" in run("rfcalib cameras", cwd=tmp_path, exit_code=2).output
    result = run("rfcalib cameras", cwd=study.root, exit_code=2)
    assert "rfcapture record --scene lab1 --board" in result.output
    assert set(tmp_path.rglob("*")) == before
