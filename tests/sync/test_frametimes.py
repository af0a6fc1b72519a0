import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rfsync import fit_frame_times, number_frames

START_NS = 1_800_000_000 * 10**9


def stamps(seed, count, period_ns, drop=0.05, late=0.05):
    rng = np.random.default_rng(seed)
    number = np.flatnonzero(rng.random(count) > drop)
    true_ns = START_NS + np.rint(number * period_ns).astype(np.int64)
    delay = rng.uniform(0, 1e5, len(number))
    delay += (rng.random(len(number)) < late) * rng.uniform(0, 0.55 * period_ns, len(number))
    return number - number[0], true_ns, true_ns + delay.astype(np.int64)


@example(400, 25, 0.0, False)  # so few frames that the beat is uncertain
@given(st.integers(0, 999), st.sampled_from([25, 200, 3000]), st.floats(-1e-3, 1e-3), st.booleans())
def test_late_stamps_and_drops_move_no_frame(seed, count, drift, counted):
    number, true_ns, stamp_ns = stamps(seed, count, 5e7 * (1 + drift))
    fit = fit_frame_times(stamp_ns, 5e7, number if counted else None)
    assert np.array_equal(fit.frame_number, number)
    assert np.abs(fit.time_ns - true_ns).max() < 2e5
    assert np.mean(np.abs(fit.time_ns - true_ns) <= fit.error_ns) > 0.99


def test_the_steps_of_a_real_cascade():
    steps_us = [0, 99_981, 99_997, 99_997, 100_013, 99_996, 100_279, 124_650]
    fit = fit_frame_times(np.cumsum(steps_us) * 1000, 1e8)
    assert fit.frame_number.tolist() == list(range(8))
    assert np.abs(fit.time_ns - np.arange(8) * 1e8).max() < 1e5


def test_frames_that_arrive_together_after_a_stall_keep_their_places():
    true_ns = np.arange(100) * 10**8
    stamp_ns = true_ns.copy()
    stamp_ns[40:45] = true_ns[44] + 10**6 + np.arange(5) * 1000
    assert np.abs(fit_frame_times(stamp_ns, 1e8).time_ns - true_ns).max() < 1e4


@pytest.mark.parametrize("shift_ns", [37_000_000, 81_000_000, 2_000_000])
@pytest.mark.parametrize("at", [20, 100, 150])
def test_a_camera_that_restarts_has_a_new_phase(shift_ns, at):
    true_ns = np.arange(300) * 10**8
    true_ns[at:] += 2 * 10**9 + shift_ns
    stamp_ns = true_ns + np.random.default_rng(0).integers(0, 100_000, 300)
    stamp_ns[[at - 9, at + 8]] += 30_000_000
    fit = fit_frame_times(stamp_ns, 1e8)
    assert np.abs(fit.time_ns - true_ns).max() < 2.5e5


def test_a_camera_that_slows_down_in_the_dark_is_followed():
    true_ns = np.cumsum([33_333_333] * 150 + [41_000_000] * 100 + [33_333_333] * 150)
    fit = fit_frame_times(true_ns, 33_333_333)
    assert np.abs(fit.time_ns - true_ns).max() < 2.5e5


def test_a_device_at_another_rate_than_it_says_has_no_holes():
    assert np.array_equal(number_frames(np.arange(100) * 41_666_667, 33_333_333), np.arange(100))


def test_a_stream_without_a_beat_keeps_its_stamps():
    stamp_ns = np.cumsum(np.random.default_rng(0).integers(2 * 10**7, 9 * 10**7, 300))
    assert np.array_equal(fit_frame_times(stamp_ns, 33e6).time_ns, stamp_ns)


@given(st.lists(st.integers(0, 10**10), max_size=40), st.sampled_from([0, 10**8]))
def test_any_stamps_give_rising_times_and_numbers(values, period_ns):
    fit = fit_frame_times(np.array(sorted(values), np.int64), period_ns)
    assert len(fit.time_ns) == len(fit.error_ns) == len(values)
    assert np.all(np.diff(fit.time_ns) > 0)
    assert np.all(np.diff(fit.frame_number) > 0)
