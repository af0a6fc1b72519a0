import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfcalib.poses.reconstruct.priors import refine
from rfcore.skeleton import L_ANKLE, NOSE, R_WRIST
from tests.calibration.poses.scenes import error_mm, limb_deviation_mm, walker

MOTION, NOISE_M = walker(12).motion, 0.01


def refined(true_m, seed=0, spoil=lambda noisy_m: None, views=6):
    noisy_m = true_m + np.random.default_rng(seed).normal(0, NOISE_M, true_m.shape)
    spoil(noisy_m)
    covariance_m2 = np.broadcast_to(NOISE_M**2 * np.eye(3), (*true_m.shape, 3))
    return noisy_m, refine(noisy_m, covariance_m2, np.full(true_m.shape[:2], views))


@pytest.mark.parametrize(("fps", "gain"), [(10, 0.85), (60, 0.7)])
def test_priors_lower_the_error(fps, gain):
    true_m = MOTION.at(np.arange(10 * fps) / fps)
    noisy_m, refined_m = refined(true_m)
    assert error_mm(refined_m, true_m).mean() < gain * error_mm(noisy_m, true_m).mean()
    assert limb_deviation_mm(refined_m) < 0.5 * limb_deviation_mm(noisy_m)


def test_a_sudden_hop_is_neither_delayed_nor_flattened():
    true_m = np.repeat(MOTION.at(np.array([1.0])), 100, axis=0)
    true_m[50:53, :, 2] += np.array([0.3, 0.4, 0.3])[:, None]
    height_m = (refined(true_m)[1] - true_m[0])[47:56, :, 2].mean(axis=1)
    assert height_m == pytest.approx([0, 0, 0, 0.3, 0.4, 0.3, 0, 0, 0], abs=0.01)


@given(seed=st.integers(0, 999), share=st.floats(0, 1), frames=st.integers(1, 40))
def test_gaps_are_never_filled(seed, share, frames):
    true_m = MOTION.at(np.arange(frames) / 10)
    true_m[np.random.default_rng(seed).random(true_m.shape[:2]) < share] = np.nan
    errors_mm = error_mm(refined(true_m, seed)[1], true_m)
    assert (np.isnan(errors_mm) == np.isnan(true_m[..., 0])).all()
    assert np.nanmax(errors_mm, initial=0) < 70


def test_keypoints_that_no_body_could_reach_are_dropped():
    def spoil(noisy_m):
        noisy_m[20, R_WRIST] += [0, 0, -0.5]
        noisy_m[40:45, L_ANKLE] += [0, 0, -0.6]
        noisy_m[60, NOSE] += [0.8, 0, 0]

    true_m = MOTION.at(np.arange(100) / 10)
    noisy_m = true_m.copy()
    spoil(noisy_m)
    variance_m2 = NOISE_M**2 * (1 + 3 * (noisy_m != true_m).any(axis=-1))
    refined_m = refine(noisy_m, variance_m2[..., None, None] * np.eye(3), np.full((100, 14), 2))
    assert (np.isnan(refined_m[..., 0]) == (noisy_m != true_m).any(axis=-1)).all()
