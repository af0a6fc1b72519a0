"""Presence maps, on a real person who only breathes and on a board that drifts."""

from dataclasses import replace

import numpy as np
import pytest

import rfradar


@pytest.fixture(scope="module")
def breathing(data):
    folder = data / "radar/vital-sign"
    capture = rfradar.open_capture(folder / "demo.bin", folder / "derived.cfg")
    return capture, rfradar.Imager(capture.profile, np.arange(0.3, 5, 0.05), np.arange(-2, 2, 0.05))


def test_a_real_person_who_only_breathes_is_the_strongest_echo(breathing):
    capture, imager = breathing
    presence = rfradar.Presence(capture, imager)
    maps = np.array([presence(frame) for frame in range(40, len(capture), 2)])
    rows, columns = np.unravel_index(maps.reshape(len(maps), -1).argmax(axis=1), imager.shape)
    range_m = np.hypot(imager.depth_m[rows], imager.across_m[columns])
    assert (np.abs(range_m - 0.70) < 0.15).mean() > 0.98
    assert np.quantile(maps.max(axis=(1, 2)) / np.median(maps, axis=(1, 2)), 0.02) > 10


def test_a_map_rests_on_earlier_frames_alone_in_any_order(breathing, data, tmp_path):
    capture, imager = breathing
    content = (data / "radar/vital-sign/demo.bin").read_bytes()
    (tmp_path / "cut.bin").write_bytes(content[: 151 * capture.profile.frame_bytes])
    cut = rfradar.open_capture(tmp_path / "cut.bin", replace(capture.profile, board_assumed=False))
    going = rfradar.Presence(capture, imager)
    last = [going(frame) for frame in range(0, 151, 2)][-1]
    np.testing.assert_array_equal(rfradar.Presence(cut, imager)(150), last)


def test_a_wall_stays_out_while_the_channels_drift(tmp_path):
    profile = replace(rfradar.load_profile(rfradar.PROFILES_DIR / "iwr6843isk.cfg"), loops=4)
    rng, time_s = np.random.default_rng(0), 0.05 * np.arange(100)[:, None, None, None, None]
    wall = 2000 * np.exp(4j * np.pi * 3.0 * profile.frequency_hz / 299_792_458)[:, None]
    signal = wall * np.exp(1j * time_s * rng.normal(0, 0.05, (3, 1, 4)))
    raw = np.stack([signal.real, signal.imag], -1) + rng.normal(0, 10, (100, *profile.raw_shape))
    rfradar.dca1000_words(raw.astype(np.int16), profile).tofile(tmp_path / "a.bin")
    capture = rfradar.open_capture(tmp_path / "a.bin", profile, iq_order="iiqq")
    cells = rfradar.Presence(capture, rfradar.Imager(profile))(99)
    assert cells.max() < 2000 / 300  # in the background's 2 s of delay, it turns by about 0.1 rad
