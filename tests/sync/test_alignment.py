import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rfsync import gap_after, interpolate, nearest, time_grid

EPOCH_NS = 1_800_000_000 * 10**9
times = st.lists(st.integers(0, 500), unique=True, max_size=30).map(sorted)


def test_the_grid_holds_the_multiples_inside():
    assert (time_grid(EPOCH_NS + 1, EPOCH_NS + 3 * 10**8) - EPOCH_NS).tolist() == [1e8, 2e8, 3e8]
    assert time_grid(-15, 5, 10).tolist() == [-10, 0]


@given(times, times, st.integers(0, 40))
def test_nearest_agrees_with_a_search(frames, wanted, tolerance):
    found = nearest(EPOCH_NS + np.array(frames, int), EPOCH_NS + np.array(wanted, int), tolerance)
    for time, index in zip(wanted, found, strict=True):
        best = min((abs(frame - time) for frame in frames), default=np.inf)
        assert index == -1 if best > tolerance else abs(frames[index] - time) == best


@given(times, times)
def test_a_line_is_reproduced_except_outside_and_in_gaps(frames, wanted):
    frame_ns, wanted_ns = np.array(frames, int), np.array(wanted, int)
    track = np.stack([2.0 * frame_ns, -1.0 * frame_ns], axis=1)
    found = interpolate(EPOCH_NS + frame_ns, track, EPOCH_NS + wanted_ns, 25)
    for time, value in zip(wanted, found, strict=True):
        before = max((frame for frame in frames if frame <= time), default=-np.inf)
        after = min((frame for frame in frames if frame >= time), default=np.inf)
        np.testing.assert_allclose(value, [2 * time, -time] if after - before <= 25 else np.nan)


def test_one_dropped_frame_is_a_gap_and_a_hit_ignores_an_unknown_neighbour():
    time_ns = np.array([0, 10, 20, 40, 50])
    assert gap_after(time_ns).tolist() == [False, False, True, False]
    found = interpolate(time_ns, np.array([1, np.nan, 3, 4, 5]), np.array([0, 5, 30, 45]))
    np.testing.assert_array_equal(found, [1, np.nan, np.nan, 4.5])
