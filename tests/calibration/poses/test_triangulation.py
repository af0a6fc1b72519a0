from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfcalib import triangulate
from rfcalib.poses.triangulate.intersection import radius_95
from rfcore.errors import InputError
from rfcore.rigid import Rigid
from rfcore.skeleton import MIRROR, NOSE, R_KNEE, R_WRIST
from tests.calibration.poses.scenes import error_mm, observe, project, ring, spoil, walker

CAMERAS, MOTION = ring(), walker(30).motion
TIME_S = 0.5 + np.arange(300) / 10
TRUE_M = MOTION.at(TIME_S)


def mean_mm(result):
    return np.nanmean(error_mm(result.position_m, TRUE_M))


def best_possible_mm(noise_px, seen):
    """The Cramér-Rao bound's mean error with these views [camera, frame, keypoint]."""
    information = np.zeros((*TRUE_M.shape, 3))
    for camera, own in zip(CAMERAS, seen, strict=True):
        steps = [project(camera, TRUE_M + 1e-5 * axis) for axis in np.eye(3)]
        slope = np.nan_to_num(np.stack(steps, -1) - project(camera, TRUE_M)[..., None]) / 1e-5
        information += own[..., None, None] * slope.swapaxes(-1, -2) @ slope / noise_px**2
    rms_m = np.sqrt(np.trace(np.linalg.inv(information), axis1=-2, axis2=-1))
    return 1000 * 0.915 * rms_m.mean()  # a chi variable's mean over its root mean square


@given(
    count=st.integers(2, 8),
    keypoints=st.sampled_from([1, 5, 14]),
    shift_m=st.floats(-500, 500),
    seed=st.integers(0, 99),
)
def test_exact_pixels_give_exact_points_wherever_the_origin_is(count, keypoints, shift_m, seed):
    old_from_new = Rigid(np.eye(3), np.full(3, -shift_m))
    cameras = [
        replace(c, camera_from_world=c.camera_from_world @ old_from_new) for c in ring(count)
    ]
    points_m = np.random.default_rng(seed).uniform(0, 1, (3, keypoints, 3)) + shift_m
    result = triangulate(cameras, np.array([project(c, points_m) for c in cameras]))
    assert error_mm(result.position_m, points_m).max() < 0.05
    assert (result.views == count).all()


def test_fisheye_cameras():
    cameras = [replace(c, fisheye=True, distortions=[0.05, -0.01, 0, 0]) for c in CAMERAS[::3]]
    zero, pixels = np.zeros(3), []
    for camera in cameras:
        local_m = camera.camera_from_world.apply(TRUE_M[:5]).reshape(-1, 1, 3)
        flat = cv2.fisheye.projectPoints(local_m, zero, zero, camera.matrix, camera.distortions)[0]
        pixels.append(flat.reshape(5, 14, 2))
    assert error_mm(triangulate(cameras, pixels).position_m, TRUE_M[:5]).max() < 0.05


@pytest.mark.parametrize("noise_px", [0.2, 2, 6])
def test_outliers_cost_little_at_any_noise_level(noise_px):
    pixels = observe(CAMERAS, MOTION, TIME_S, noise_px=noise_px, outliers=0.1, missing=0.1)
    clean = observe(CAMERAS, MOTION, TIME_S, noise_px=noise_px, missing=0.1)
    result = triangulate(CAMERAS, pixels)
    assert mean_mm(result) < 1.08 * best_possible_mm(noise_px, (pixels == clean).all(axis=-1))
    assert result.noise_px.mean() == pytest.approx(noise_px, rel=0.15)
    assert 0.92 < np.mean(error_mm(result.position_m, TRUE_M) < 1000 * result.error_m) < 0.98
    assert not result.delay_frames.any()


@pytest.mark.parametrize(("step", "share"), [(1, 0.15), (3, 0.15), (1, 0.25)])
def test_swapped_views_are_put_right_even_when_they_are_a_frames_majority(step, share):
    cameras = CAMERAS[::step]
    straight = triangulate(cameras, observe(cameras, MOTION, TIME_S))
    swapped = triangulate(cameras, observe(cameras, MOTION, TIME_S, swapped=share))
    assert mean_mm(swapped) < 1.15 * mean_mm(straight)


def test_legs_swapped_without_the_arms():
    pixels = observe(CAMERAS[:8:2], MOTION, TIME_S)
    expected_mm = mean_mm(triangulate(CAMERAS[:8:2], pixels))
    pixels[1, :, 8:] = pixels[1][:, MIRROR][:, 8:]
    assert mean_mm(triangulate(CAMERAS[:8:2], pixels)) < 1.1 * expected_mm


@pytest.mark.parametrize("most_s", [0.05, 0.15])
def test_hidden_delays_are_found_from_the_motion(most_s):
    late_s = np.random.default_rng(1).uniform(0, most_s, 13)
    late_s -= np.median(late_s)
    faults = {"outliers": 0.1, "missing": 0.1}
    result = triangulate(CAMERAS, observe(CAMERAS, MOTION, TIME_S, late_s=late_s, **faults))
    assert result.delay_frames / 10 == pytest.approx(late_s, abs=0.002)
    in_step = triangulate(CAMERAS, observe(CAMERAS, MOTION, TIME_S, **faults))
    assert mean_mm(result) < 1.15 * mean_mm(in_step)


def test_stated_lags_are_compensated():
    late_s = np.linspace(0, 0.045, 13)
    pixels = observe(CAMERAS, MOTION, TIME_S, late_s=late_s)
    told = triangulate(CAMERAS, pixels, lag_frames=10 * late_s[:, None], find_delays=False)
    assert mean_mm(told) < 7 < 20 < mean_mm(triangulate(CAMERAS, pixels, find_delays=False))


def test_unrelated_frames_get_no_delay():
    order = np.random.default_rng(0).permutation(300)
    result = triangulate(CAMERAS, observe(CAMERAS, MOTION, TIME_S[order], swapped=0.1))
    assert not result.delay_frames.any()
    assert np.nanmean(error_mm(result.position_m, TRUE_M[order])) < 6.5


def test_a_keypoint_without_two_agreeing_views_is_nan():
    cameras = CAMERAS[:6:2]
    pixels = observe(cameras, MOTION, TIME_S)
    pixels[1:, 10, NOSE] = np.nan
    pixels[:, 11] = np.nan
    pixels[2, 12, R_WRIST] = np.nan
    pixels[1, 12, R_WRIST, 1] += 120
    result = triangulate(cameras, pixels)
    for where in ((10, NOSE), 11, (12, R_WRIST)):
        assert np.isnan(result.position_m[where]).all()
        assert np.isnan(result.error_m[where]).all()
        assert not result.views[where].any()
    assert np.isfinite(result.position_m[12, R_KNEE]).all()


def test_weights_favour_the_better_views():
    exact = observe(CAMERAS, MOTION, TIME_S, noise_px=0)
    noise_px = np.random.default_rng(0).choice([1.0, 5.0], exact.shape[:3])
    pixels = spoil(exact, np.random.default_rng(1), noise_px[..., None])
    weighted = triangulate(CAMERAS, pixels, noise_px**-2)
    assert mean_mm(weighted) < 0.7 * mean_mm(triangulate(CAMERAS, pixels))


@pytest.mark.parametrize("frames", [0, 1, 30])
def test_nothing_seen(frames):
    result = triangulate(CAMERAS, np.full((13, frames, 14, 2), np.nan))
    assert result.position_m.shape == (frames, 14, 3)
    assert np.isnan(result.position_m).all()


@pytest.mark.parametrize("sigma", [(1, 1, 1), (1, 1, 0.1), (3, 0.2, 0.2)])
def test_the_radius_holds_95_percent(sigma):
    errors = np.random.default_rng(0).normal(0, sigma, (100_000, 3))
    held = np.linalg.norm(errors, axis=1) < radius_95(np.diag(np.square(sigma)))
    assert held.mean() == pytest.approx(0.95, abs=0.005)


def test_wrong_shapes_are_named():
    with pytest.raises(InputError, match=r"\(13, frames, keypoints, 2\)"):
        triangulate(CAMERAS, np.zeros((12, 5, 14, 2)))
    with pytest.raises(InputError, match="at least two cameras"):
        triangulate(CAMERAS[:1], np.zeros((1, 5, 14, 2)))


@pytest.mark.parametrize("chosen", [(0, 3), (3, 5), (0, 1, 2), (7, 9, 11), (0, 1, 2, 3)])
def test_a_few_cameras_on_one_side_find_a_delay_too(chosen):
    """To them, a delay looks much like a change of depth."""
    cameras, late_s = [CAMERAS[number] for number in chosen], np.zeros(len(chosen))
    late_s[0] = 0.1
    found_s = (
        0.1 * triangulate(cameras, observe(cameras, MOTION, TIME_S, late_s=late_s)).delay_frames
    )
    assert np.ptp(found_s - late_s) < 0.01
