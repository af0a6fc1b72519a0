"""The solver against simulated rigs whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest

from rfcalib import Board, relocate_camera
from rfcalib.cameras.calibrate import calibrate_lenses, calibrate_rig, update_rig
from rfcalib.cameras.relocation import displacement
from rfcore.errors import InputError
from rfcore.rigid import Rigid
from rfrig.sim.board import waved
from tests.calibration.cameras.scenes import (
    BOARD,
    error_m,
    filmed,
    moved,
    photographed,
    project,
    ring,
    sight,
)

CAMERAS = ring(6)


@pytest.fixture(scope="module")
def sightings():
    return filmed(CAMERAS)


@pytest.fixture(scope="module")
def calibration(sightings):
    return calibrate_rig(sightings, BOARD, need_floor=True)


def test_free_running_cameras_are_found_in_the_floors_frame(calibration):
    assert error_m(calibration.cameras, CAMERAS) < 0.001
    for found, true, quality in zip(calibration.cameras, CAMERAS, calibration.quality, strict=True):
        assert not found.fisheye
        assert quality.rms_px == pytest.approx(0.2 * np.sqrt(2), rel=0.15)
        assert abs(found.focal_px - true.focal_px) < 4 * quality.focal_sigma_px < 4
        assert displacement(true, found)[0] < 4 * quality.position_sigma_m < 0.02


def test_the_same_input_gives_the_same_bits(sightings, calibration):
    assert calibrate_rig(sightings, BOARD).report() == calibration.report()


def test_hidden_delays_jitter_and_mixed_rates_are_modelled():
    late_s = np.array([0, 0.15, 0.03, 0, 0.08, 0])
    seen = filmed(CAMERAS, fps=[10, 10, 15, 8, 10, 12], late_s=late_s, jitter_s=0.01)
    result = calibrate_rig(seen, BOARD, need_floor=True)
    assert error_m(result.cameras, CAMERAS) < 0.0015
    offset_s = np.array([quality.time_offset_s for quality in result.quality])
    assert offset_s - offset_s[0] == pytest.approx(-late_s, abs=0.005)


def test_a_rolling_shutter_is_measured():
    rng, seen = np.random.default_rng(0), []
    for camera in CAMERAS:
        stamp_s = (np.arange(200) + rng.uniform()) / 10
        top, bottom = (
            project(camera, np.array([waved(t + dt, 20).apply(BOARD.corners_m) for t in stamp_s]))
            for dt in (-0.015, 0.015)
        )
        rolled = top + (bottom - top) * (top + bottom)[..., 1:] / 2 / camera.size[1]
        plain = sight(camera, BOARD, [waved(t, 20) for t in stamp_s], stamp_s, rng, 0)
        pixels = rolled[np.searchsorted(stamp_s + 0.01, plain.time_ns / 1e9)]
        seen.append(replace(plain, pixels=pixels + rng.normal(0, 0.1, pixels.shape)))
    result = calibrate_rig(seen, BOARD)
    assert [quality.readout_s for quality in result.quality] == pytest.approx([0.03] * 6, abs=0.003)
    assert error_m(result.cameras, CAMERAS) < 0.001


def test_fisheye_rotated_and_mixed_cameras_need_no_flag():
    cameras = list(CAMERAS)
    wide = np.array([[400, 0, 645], [0, 400, 355], [0, 0, 1]])
    cameras[0] = replace(cameras[0], matrix=wide, distortions=[0.02, -0.01, 0, 0], fisheye=True)
    cameras[0] = moved(cameras[0], -cameras[0].centre_m * [0.45, 0.45, 0.2], [0, 25, 0])
    cameras[1] = moved(cameras[1], turn_deg=[0, 0, 180])
    cameras[2] = moved(ring(6, (1920, 1080))[2], turn_deg=[0, 0, 90])
    cameras[3] = ring(6, (640, 480))[3]
    result = calibrate_rig(filmed(cameras), BOARD, need_floor=True)
    assert [camera.fisheye for camera in result.cameras] == [True] + [False] * 5
    assert error_m(result.cameras, cameras) < 0.0015


def test_wrong_corners_and_misnumbered_views_do_no_harm(sightings):
    rng, spoilt = np.random.default_rng(0), []
    for seen in sightings:
        pixels = seen.pixels.copy()
        wrong = rng.random(pixels.shape[:2]) < 0.04
        pixels[wrong] += rng.normal(0, 15, (wrong.sum(), 2))
        pixels[5::25] = pixels[5::25, ::-1]
        spoilt.append(replace(seen, pixels=pixels))
    result = calibrate_rig(spoilt, BOARD, need_floor=True)
    assert error_m(result.cameras, CAMERAS) < 0.0015
    assert min(quality.outlier_share for quality in result.quality) > 0.03


@pytest.mark.parametrize("grid", [(6, 4), (5, 5)])
def test_a_symmetric_chessboard_may_be_numbered_from_any_corner(grid):
    board, rng = Board("chessboard", *grid, 0.12), np.random.default_rng(0)
    seen = photographed(CAMERAS, board, 100)
    for own in seen:
        for view in own.pixels:
            turns = rng.integers(4) if grid[0] == grid[1] else 2 * rng.integers(2)
            view[:] = np.rot90(view.reshape(*grid[::-1], 2), turns).reshape(-1, 2).copy()
    assert error_m(calibrate_rig(seen, board).cameras, CAMERAS, align=True) < 0.002


def test_a_two_sided_board_on_its_face_leaves_the_cameras_above_ground(sightings):
    across, down = BOARD.grid
    mirrored = np.arange(across * down).reshape(down, across)[::-1].ravel()
    result = calibrate_rig([replace(s, pixels=s.pixels[:, mirrored]) for s in sightings], BOARD)
    assert error_m(result.cameras, CAMERAS) < 0.001


def test_a_board_held_still_in_the_air_is_no_floor():
    seen = filmed(CAMERAS, seconds=17, path=lambda time_s: waved(min(time_s, 14.5), 20))
    with pytest.raises(InputError, match="lying on the floor"):
        calibrate_rig(seen, BOARD, need_floor=True)
    result = calibrate_rig(seen, BOARD)
    assert result.world == "guessed"
    heights_m = np.array([camera.centre_m[2] for camera in result.cameras])
    assert heights_m.min() > 0
    assert np.ptp(heights_m - [camera.centre_m[2] for camera in CAMERAS]) < 0.3


def test_cameras_that_saw_too_little_are_refused_by_name(sightings):
    seen = list(sightings)
    seen[1] = seen[1].select(np.arange(0))
    seen[4] = seen[4].select(seen[4].time_ns > 18e9)  # many frames, all of the resting board
    with pytest.raises(InputError, match=r"(?s)cam01 never saw.*cam04 has 1 different views"):
        calibrate_rig(seen, BOARD)


def test_a_split_rig_is_refused_with_its_groups(sightings):
    seen = [
        s.select(s.time_ns < 8e9 if index < 3 else s.time_ns > 9e9)
        for index, s in enumerate(sightings)
    ]
    with pytest.raises(InputError, match=r"cam00, cam01, cam02 \| cam03, cam04, cam05"):
        calibrate_rig(seen, BOARD)


def test_a_camera_bumped_during_the_take_is_refused():
    cameras = ring(10)
    seen = filmed(cameras)
    after = filmed([*cameras[:2], moved(cameras[2], turn_deg=[0.5, 0.5, 0])])[2]
    pixels = seen[2].pixels.copy()
    both, later, earlier = np.intersect1d(after.time_ns, seen[2].time_ns, return_indices=True)
    pixels[earlier[both > 9e9]] = after.pixels[later[both > 9e9]]
    seen[2] = replace(seen[2], pixels=pixels)
    with pytest.raises(InputError, match=r"cam02 is .* px from .* part of the time"):
        calibrate_rig(seen, BOARD)


def test_videos_that_start_seconds_apart_are_refused():
    with pytest.raises(InputError, match="do not agree"):
        calibrate_rig(filmed(CAMERAS, late_s=[0, 0, 0, 2.5, 0, 0]), BOARD)


def test_a_board_that_never_tilts_leaves_the_focal_length_open():
    rng, camera = np.random.default_rng(0), replace(CAMERAS[0], camera_from_world=Rigid.identity())
    square_on = np.diag([1.0, -1, -1])
    poses = [Rigid(square_on, shift) for shift in rng.uniform([-1, -0.5, 3], [1, 0.5, 4], (30, 3))]
    with pytest.raises(InputError, match="cam00's focal length"):
        calibrate_lenses([sight(camera, BOARD, poses, np.arange(30), rng, 0.2)], BOARD)


@pytest.mark.parametrize("extra_terms", [[], [0.01, 0, 0]])
def test_known_lenses_are_kept_exactly(extra_terms):
    cameras = [replace(c, distortions=[*c.distortions, *extra_terms]) for c in CAMERAS]
    result = calibrate_rig(filmed(cameras), BOARD, lenses=cameras[::-1])
    assert error_m(result.cameras, cameras) < 0.001
    for found, true in zip(result.cameras, cameras, strict=True):
        assert np.array_equal(found.matrix, true.matrix)
        assert np.array_equal(found.distortions, true.distortions)


@pytest.mark.parametrize(
    ("shift_m", "turn_deg"), [([0.8, 0.5, -0.9], [8, -12, 3]), ([0, 0, 0], [0.25, 0, 0])]
)
def test_a_short_take_relocates_only_the_camera_that_moved(calibration, shift_m, turn_deg):
    now = [*CAMERAS[:4], moved(CAMERAS[4], shift_m, turn_deg), CAMERAS[5]]
    seen = filmed(now, seconds=4, path=lambda time_s: waved(time_s + 4, 20), seed=3)
    result = update_rig(seen, BOARD, calibration.cameras)
    assert displacement(now[4], result.cameras[4])[0] < 0.01
    assert error_m(result.cameras, now) < 0.001
    assert [note[:5] for note in result.notes if " moved by" in note] == ["cam04"]
    for index in 0, 1, 2, 3, 5:
        assert displacement(calibration.cameras[index], result.cameras[index])[0] < 1e-12


def test_an_update_needs_cameras_that_stayed(calibration):
    rng = np.random.default_rng(0)
    now = [moved(camera, turn_deg=rng.normal(0, 2, 3)) for camera in CAMERAS]
    with pytest.raises(InputError, match="which cameras moved"):
        update_rig(filmed(now, seconds=10), BOARD, calibration.cameras)


def test_keypoints_relocate_a_camera_despite_noise_and_outliers():
    rng = np.random.default_rng(0)
    now = moved(CAMERAS[0], [1.0, 0.3, -0.8], [10, 15, 0])
    points_m = rng.uniform([-1.5, -1.5, 0], [1.5, 1.5, 1.7], (200, 14, 3))
    pixels = project(now, points_m) + rng.normal(0, 3, (200, 14, 2))
    pixels[::5] = pixels[::5, ::-1]
    points_m += rng.normal(0, 0.01, points_m.shape)
    points_m[::7] = np.nan
    result = relocate_camera(CAMERAS[0], points_m, pixels)
    assert displacement(now, result.camera)[0] < 4 * result.sigma_m < 0.03
    assert result.moved_m == pytest.approx(np.linalg.norm([1.0, 0.3, -0.8]), abs=0.01)
    with pytest.raises(InputError, match="No position of cam00"):
        relocate_camera(CAMERAS[0], points_m, pixels[::-1])
    with pytest.raises(InputError, match="200 are needed"):
        relocate_camera(CAMERAS[0], points_m[:10], pixels[:10])
