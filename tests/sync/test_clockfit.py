import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfcore.errors import InputError
from rfsync import fit_clock

EPOCH_NS = 1_800_000_000 * 10**9


def node_ns(true_s, drift, offset_s=7.0, bend=0.0):
    return np.rint((offset_s + true_s * (1 + drift) + bend * true_s**2) * 1e9).astype(np.int64)


def exchanges(true_s, up_s, down_s, drift, step=(np.inf, 0), **clock):
    arrived = true_s + up_s
    server = EPOCH_NS + np.rint((arrived + (arrived > step[0]) * step[1]) * 1e9).astype(np.int64)
    received = node_ns(arrived + 2e-5 + down_s, drift, **clock)
    return np.stack([node_ns(true_s, drift, **clock), server, server + 20_000, received], axis=1)


def loaded(rng, count):
    """50 µs on the wire, and most packets also wait for the processor."""
    return 5e-5 + rng.exponential(3e-3, count) * (rng.random(count) < 0.6)


def errors_s(fit, true_s, drift, **clock):
    stamps = node_ns(true_s, drift, **clock)
    return np.abs((fit.to_reference(stamps) - EPOCH_NS) / 1e9 - true_s), fit.error_ns(stamps) / 1e9


@given(st.integers(0, 999), st.floats(-1e-4, 1e-4), st.sampled_from([3, 30, 600]))
def test_offset_and_drift_come_from_the_quickest_exchanges(seed, drift, seconds):
    rng, at = np.random.default_rng(seed), np.arange(0, seconds, 0.125)
    fit = fit_clock(exchanges(at, loaded(rng, len(at)), loaded(rng, len(at)), drift))
    error, stated = errors_s(fit, np.linspace(0, seconds, 200), drift)
    assert np.all(error <= stated)
    assert error.max() < (1e-3 if seconds == 3 else 5e-5)
    assert fit.steps == 0


def test_a_lopsided_link_is_covered_by_the_stated_error():
    at = np.arange(0, 30, 0.125)
    error, stated = errors_s(fit_clock(exchanges(at, 3e-3, 1e-3, 5e-5)), at, 5e-5)
    assert error == pytest.approx(1e-3, abs=5e-6)  # half the difference, which NTP cannot see
    assert np.all(stated >= error)


def test_a_crystal_that_warms_up_is_followed():
    at, bend = np.arange(0, 3600, 0.125), 10e-6 / 3600 / 2  # 10 ppm in an hour: 2 ms off a line
    fit = fit_clock(exchanges(at, 5e-5, 5e-5, 0, bend=bend))
    assert errors_s(fit, at[::50], 0, bend=bend)[0].max() < 1e-5


@pytest.mark.parametrize("step_s", [3600, -1, 0.05])
def test_a_stepped_server_leaves_one_even_time_line(step_s):
    rng, at = np.random.default_rng(1), np.arange(0, 60, 0.125)
    delays = loaded(rng, len(at)), loaded(rng, len(at))
    fit = fit_clock(exchanges(at, *delays, 8e-5, step=(25.01, step_s)))
    error, stated = errors_s(fit, at, 8e-5)
    assert fit.steps == 1
    assert error.max() < 1e-4
    assert np.all(error <= stated)


def test_a_silent_server_is_bridged_and_the_stated_error_grows():
    rng, at = np.random.default_rng(2), np.arange(0, 20, 0.125)
    fit = fit_clock(exchanges(at, loaded(rng, len(at)), loaded(rng, len(at)), -1e-4))
    error, stated = errors_s(fit, np.array([10.0, 60, 600]), -1e-4)
    assert np.all(error <= stated)
    assert error[1] < 1e-4  # ignoring the drift would cost 4 ms
    assert stated[0] < stated[1] < stated[2]


def test_one_exchange_allows_for_any_crystal():
    fit = fit_clock(exchanges(np.zeros(1), 1e-4, 1e-4, 1e-4))
    error, stated = errors_s(fit, np.array([100.0]), 1e-4)
    assert error == pytest.approx(0.01, rel=0.01)
    assert stated > error


def test_no_exchange_is_no_time():
    with pytest.raises(InputError, match="never answered"):
        fit_clock(np.zeros((0, 4), np.int64))
