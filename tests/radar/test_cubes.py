import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfradar
from rfcore.errors import InputError
from tests.radar.scenes import as_complex, echo, openradar_capture, quantised, shipped


def plain_cube(signals):
    """Power [frame, antenna, range, doppler] from numpy's float64 transforms."""
    frames, loops, _, _, samples = signals.shape
    window = np.outer(np.hanning(samples + 2)[1:-1], np.hanning(loops + 2)[1:-1])
    planes = np.moveaxis(signals, 1, -1).reshape(frames, -1, samples, loops)
    return np.abs(np.fft.fftshift(np.fft.fft2(planes * window / window.sum()), axes=-1)) ** 2


@given(
    st.sampled_from([(2, 5), (7, 16), (16, 63), (64, 256)]),
    st.integers(1, 2),
    st.integers(1, 3),
    st.booleans(),
)
def test_cube_is_the_windowed_transform(plane, chirps, receivers, as_int16):
    shape = (2, plane[0], chirps, plane[1], receivers, 2)
    raw = np.random.default_rng(0).integers(-32768, 32767, shape, np.int16)
    frames, power = raw if as_int16 else as_complex(raw), plain_cube(as_complex(raw))
    before = frames.copy()
    combined, apart = rfradar.trd_cube(frames), rfradar.trd_cube(frames, per_antenna=True)
    assert combined.dtype == np.float32
    np.testing.assert_allclose(combined, 10 * np.log10(power.mean(axis=1)), atol=0.01)
    np.testing.assert_allclose(apart, 10 * np.log10(power), atol=0.01)
    np.testing.assert_allclose(rfradar.trd_cube(frames, range_bins=3), combined[:, :3], atol=0.01)
    assert np.array_equal(frames, before)


@pytest.mark.parametrize(
    ("name", "speed"),
    [("cascade-light-79.toml", -0.9), ("cascade-activity-77.toml", 4.5), ("iwr6843isk.cfg", -3)],
)
def test_axes_are_physical_and_positive_recedes(name, speed):
    profile = shipped(name)
    frames = quantised(echo(profile, [(3, 4, 100, speed), (0, 2, 1000)]))[None]
    (cube,) = rfradar.trd_cube(frames, remove_static=True)
    row, column = np.unravel_index(cube.argmax(), cube.shape)
    assert profile.range_m[row] == pytest.approx(5, abs=profile.range_bin_m)
    assert profile.velocity_m_per_s[column] == pytest.approx(
        speed, abs=0.6 * profile.velocity_bin_m_per_s
    )
    assert cube.max() == pytest.approx(40, abs=3)
    assert rfradar.trd_cube(frames).max() == pytest.approx(60, abs=1.5)


def test_real_objects_moving_in_opposite_directions(data, tmp_path):
    capture = rfradar.open_capture(openradar_capture(data, tmp_path, "doppler_example_1"))
    ((_, (cube,)),) = rfradar.range_doppler_batches(capture)
    assert np.unravel_index(cube[:, 67:].argmax(), (128, 61)) == (60, 7 - 3)
    assert np.unravel_index(cube[:, :61].argmax(), (128, 61)) == (61, 64 - 6)


def test_projections_and_spectrogram():
    cube = np.zeros((2, 4, 5), np.float32)
    cube[1, 2, 3] = 40
    planes = rfradar.projections(cube)
    assert (planes.range_doppler[2, 3], planes.time_doppler[1, 3], planes.time_range[1, 2]) == (
        20,
        10,
        8,
    )
    assert rfradar.spectrogram(cube)[:, 3] == pytest.approx(10 * np.log10([4, 10_003]))


def test_silence_has_a_floor_and_one_loop_has_no_cube():
    assert rfradar.trd_cube(np.zeros((1, 4, 1, 1, 8), np.complex64)) == pytest.approx(-100)
    with pytest.raises(InputError, match="no Doppler axis"):
        rfradar.trd_cube(np.ones((1, 1, 12, 16, 8), np.complex64))
