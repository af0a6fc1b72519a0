from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rfradar
from rfcore.errors import InputError
from rfcore.workers import only_cores
from tests.radar.scenes import (
    direct_sum,
    echo,
    peak,
    quantised,
    random_targets,
    shipped,
    write_part,
)

LIGHT = shipped("cascade-light-77.toml")


@pytest.fixture(scope="module")
def imager():
    return rfradar.Imager(shipped("cascade-one-loop-77.toml"))


@pytest.fixture(scope="module")
def close_up():
    return rfradar.Imager(LIGHT, np.linspace(3.5, 4.5, 41), np.linspace(0.5, 1.5, 51))


def error_db(imager, targets, rng):
    """Over each target's own cell, where most of the energy is, and 150 others."""
    frame = echo(imager.profile, targets)
    rows, columns = rng.integers(imager.shape, size=(150, 2)).T
    rows = [*rows, *(np.abs(imager.depth_m - target[1]).argmin() for target in targets)]
    columns = [*columns, *(np.abs(imager.across_m - target[0]).argmin() for target in targets)]
    points = imager.depth_m[rows], imager.across_m[columns]
    exact = direct_sum(imager.profile, frame[0], imager.channels, imager.window, *points)
    error = imager(frame[None].astype(np.complex64))[0, rows, columns] - exact
    return 20 * np.log10(np.linalg.norm(error) / np.linalg.norm(exact))


@settings(max_examples=6)
@given(st.integers(0, 10**6))
def test_random_scenes_match_the_direct_sum(imager, seed):
    rng = np.random.default_rng(seed)
    assert error_db(imager, random_targets(rng, 12), rng) <= -40


@pytest.mark.parametrize(
    ("profile", "window"),
    [
        (shipped("cascade-one-loop-77.toml", slope_hz_per_s=120e12, sample_rate_hz=8.3e6), True),
        (replace(LIGHT, loops=1), False),
        (shipped("cascade-activity-79.toml", loops=1), True),
        (shipped("iwr6843isk.cfg", loops=1, samples=63), True),
    ],
    ids=["wide sweep", "no window", "one transmitter", "single chip"],
)
def test_other_waveforms_on_an_uneven_grid(profile, window):
    rng = np.random.default_rng(1)
    depth_m, across_m = rng.uniform(0, 7, 60), np.sort(rng.uniform(-5, 5, 50))[::-1]
    imager = rfradar.Imager(profile, depth_m, across_m, window=window)
    targets = [(across_m[k], depth_m[k], 1) for k in range(0, 50, 4)]
    assert error_db(imager, targets, rng) <= -40


def test_default_grid_amplitude_and_batches(imager):
    assert (imager.shape, len(imager.channels[0])) == ((160, 200), 86)
    assert (imager.depth_m[0], imager.across_m[-1]) == pytest.approx((0.025, 4.975))
    frames = echo(imager.profile, [(-0.275, 0.525, 3j)]) * np.arange(1, 6).reshape(5, 1, 1, 1, 1)
    images = imager(frames)
    assert images.dtype == np.complex64
    assert images[:, 10, 94] == pytest.approx(3j * np.arange(1, 6), rel=0.01)
    np.testing.assert_allclose(imager(frames, magnitudes=True), np.abs(images), rtol=1e-5)
    assert imager(frames[:0]).shape == (0, 160, 200)


def test_cells_beyond_the_range_span_are_empty_rather_than_aliased():
    imager = rfradar.Imager(LIGHT, rfradar.cell_centres(0, 14, 0.1), np.zeros(1))
    image = np.abs(imager(echo(LIGHT, [(0, 2.05, 1)])))[:, 0]
    assert image[20] == pytest.approx(1, rel=0.01)
    assert not image[imager.depth_m > 9.8].any()


@pytest.mark.parametrize("board", ["xwr1843boost", "iwr6843ods", "iwr6843aop", "awr1843aop"])
def test_single_chip_boards(board):
    profile = shipped("iwr6843isk.cfg", board=board, loops=1, range_bias_m=0.1)
    signs = np.array(rfradar.BOARDS[board].rx_sign)[:, None]
    imager = rfradar.Imager(profile, np.arange(1, 5, 0.04), np.arange(-3, 3, 0.04))
    image = imager(echo(profile, [(1.86, 2.48, 1)]) * signs)  # at 3 m, heard at 3.1 m
    assert peak(image, imager.depth_m, imager.across_m) == pytest.approx([1.8, 2.4], abs=0.041)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LIGHT, np.arange(2000.0), np.arange(2000.0)), "limit is 1,000,000"),
        ((LIGHT, np.array([20.0])), "reaches 9.7 m"),
        ((LIGHT, np.array([-1.0])), "distance from the array"),
        ((LIGHT, np.array([np.nan])), "finite"),
        ((shipped("iwr6843isk.cfg", board="unknown"),), "--board"),
        ((shipped("iwr6843isk.cfg", transmitters=(0,), enabled_rx=(0,)),), "two antennas"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(InputError, match=message):
        rfradar.Imager(*arguments)


def capture_of(folder, targets, numbers=(0,), profile=LIGHT):
    frames = np.stack([echo(profile, targets, 0.05 * number) for number in numbers])
    stamps_us = [50_000 * number for number in numbers]
    return rfradar.open_capture(write_part(folder, quantised(frames), stamps_us), profile)


def stream(capture, imager, frames=None, **options):
    batches = list(rfradar.heatmap_batches(capture, imager, frames, **options))
    return tuple(np.concatenate(part) for part in zip(*batches, strict=True))


@pytest.mark.parametrize("speed", [-1.2, 0.0, 0.6, 1.2])
def test_motion_phase_is_removed(tmp_path, close_up, speed):
    capture = capture_of(tmp_path, [(1, 4, 1000, speed)])
    still = np.abs(close_up(echo(LIGHT, [(1, 4, 1000)])))
    (image,) = stream(capture, close_up, keep_static=True)[1]
    assert np.abs(image - still).max() < 70
    if abs(speed) > 1:
        assert np.abs(np.abs(close_up(capture[0])) - still).max() > 200


def test_one_loop_cannot_be_compensated_but_motion_hardly_moves_the_peak(tmp_path, close_up):
    capture = capture_of(tmp_path, [(1, 4, 1000, 1.5)], profile=replace(LIGHT, loops=1))
    (image,) = stream(capture, close_up, keep_static=True)[1]
    assert peak(image, close_up.depth_m, close_up.across_m) == pytest.approx([1, 4], abs=0.021)


def test_loops_are_averaged_in_power(tmp_path, close_up):
    capture = capture_of(tmp_path, [(1, 4, 1000, 2 * LIGHT.velocity_bin_m_per_s)])
    assert np.abs(close_up(capture[0].mean(axis=0, keepdims=True))).max() < 30
    assert stream(capture, close_up, keep_static=True, loops=8)[1].max() == pytest.approx(
        1000, 0.05
    )


def test_differences_drop_clutter_and_never_cross_a_gap(tmp_path, close_up):
    capture = capture_of(tmp_path, [(1.2, 4.2, 9000), (0.8, 3.7, 100, 0.31)], [0, 1, 2, 4, 5])
    frames, images = stream(capture, close_up, complex_values=True)
    assert frames.tolist() == [1, 2, 4]
    whole = stream(capture, close_up, keep_static=True, complex_values=True)[1]
    assert images == pytest.approx(whole[frames] - whole[frames - 1], abs=0.05)
    assert peak(images[0], close_up.depth_m, close_up.across_m) == pytest.approx(
        [0.8, 3.7], abs=0.06
    )
    with pytest.raises(ValueError, match="after a gap"):
        stream(capture, close_up, [3])


def test_empty_room_keeps_someone_who_lies_still(tmp_path, close_up):
    room = capture_of(tmp_path / "room", [(1.2, 4.2, 9000)], [0, 1])
    take = capture_of(tmp_path / "take", [(1.2, 4.2, 9000), (0.8, 3.7, 50)], [0, 1])
    assert stream(take, close_up)[1].max() < 1
    image = stream(take, close_up, background=room)[1][0]
    assert image.max() == pytest.approx(50, rel=0.02)
    assert peak(image, close_up.depth_m, close_up.across_m) == pytest.approx([0.8, 3.7])


def test_a_frames_bits_do_not_depend_on_its_company(tmp_path, close_up):
    profile = replace(LIGHT, loops=2)
    raw = np.random.default_rng(0).integers(-99, 99, (60, *profile.raw_shape), np.int16)
    capture = rfradar.open_capture(write_part(tmp_path, raw, None), profile)
    frames, images = stream(capture, close_up)
    with only_cores(1):
        assert np.array_equal(stream(capture, close_up)[1], images)
    assert np.array_equal(stream(capture, close_up, frames[[50, 7, 8]])[1], images[[50, 7, 8]])
