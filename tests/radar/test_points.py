"""Points found in raw frames, and the demo firmware's stream of points."""

import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfradar
from rfcore.errors import InputError
from rfradar.points.uart import PacketReader
from tests.radar.scenes import C, openradar_capture, real_point_misses_m, shipped, sweep_hz


def moving(profile, place_m, speed_m_per_s, seed=0):
    """[loop, chirp, rx, sample] of one receding scatterer in noise, by the signal equation."""
    slot = np.arange(profile.loops * profile.chirps).reshape(profile.loops, -1, 1)
    moved_m = speed_m_per_s * slot * (profile.idle_s + profile.ramp_end_s)
    at_m = place_m + moved_m * place_m / np.linalg.norm(place_m)
    path_m = np.linalg.norm(at_m - profile.tx_position_m, axis=-1)[..., None]
    path_m = path_m + np.linalg.norm(at_m[:, :, None] - profile.rx_position_m, axis=-1)
    signal = 20 * np.exp(2j * np.pi * path_m[..., None] * sweep_hz(profile) / C)
    return signal + np.random.default_rng(seed).normal(0, 10, (*signal.shape, 2)) @ [1, 1j]


@pytest.mark.parametrize("config", ["iwr6843isk.cfg", "cascade-77.toml"])
@pytest.mark.parametrize(
    ("place_m", "speed_m_per_s"), [((0.8, 2.5, 0.3), 0.7), ((-1.5, 3.0, -0.4), -0.5)]
)
def test_a_mover_is_found_with_its_height_and_velocity(config, place_m, speed_m_per_s):
    profile = shipped(config)
    points = rfradar.PointFinder(profile)(moving(profile, np.array(place_m), speed_m_per_s))
    assert points[0, :3] == pytest.approx(place_m, abs=0.06)
    assert points[0, 3] == pytest.approx(speed_m_per_s, abs=profile.velocity_bin_m_per_s)
    assert np.linalg.norm(points[:, :3] - place_m, axis=1).max() < 0.25


def test_noise_and_furniture_give_no_point():
    profile = shipped("iwr6843isk.cfg")
    find, place_m = rfradar.PointFinder(profile), np.array([0.5, 2, 0])
    assert not any(len(find(moving(profile, place_m, 0, seed))) for seed in range(10))
    still = rfradar.PointFinder(profile, keep_static=True)(moving(profile, place_m, 0))
    assert still[0, :4] == pytest.approx([*place_m, 0], abs=0.05)


def test_the_real_cascade_frames_reflectors_are_found(data, tmp_path):
    assert real_point_misses_m(data, tmp_path).max() < 0.08


def test_the_command_finds_the_two_real_movers(data, tmp_path, run):
    capture = openradar_capture(data, tmp_path, "doppler_example_1")
    run("rfdataset points --iq-order iiqq -o found.csv --config radar.cfg", capture, cwd=tmp_path)
    found = np.genfromtxt(tmp_path / "found.csv", delimiter=",", names=True, encoding="utf-8-sig")
    near = np.abs(np.hypot(found["x_m"], found["y_m"]) - 2.95) < 0.15
    assert found["velocity_m_per_s"][near].min() < -0.45
    assert found["velocity_m_per_s"][near].max() > 0.5


@pytest.fixture(scope="module")
def stream(data):
    return next((data / "radar" / "uart").glob("*.dat")).read_bytes()


def packets(content, piece=1 << 20):
    reader = PacketReader()
    parts = [content[start : start + piece] for start in range(0, len(content), piece)]
    return [p for part in parts for p in reader.feed(part)] + list(reader.feed(b"", last=True))


@pytest.mark.parametrize("piece", [1, 37, 1 << 20])
def test_the_real_stream_is_read_in_any_pieces(stream, piece):
    found = packets(stream[:20_000] if piece == 1 else stream, piece)
    assert (found[0].frame_number, len(found[0].points)) == (209, 7)
    assert found[0].points[0, :3] == pytest.approx([0.019, 0.085, 0], abs=1e-3)
    assert [p.frame_number for p in found] == list(range(209, 209 + len(found)))
    assert piece == 1 or len(found) == 101


@given(st.floats(0, 1), st.integers(1, 300))
def test_lost_bytes_cost_two_packets_at_most_and_change_no_other(stream, where, count):
    start, whole = int(where * len(stream)), {p.frame_number: p.points for p in packets(stream)}
    found = packets(stream[:start] + stream[start + count :])
    assert len(found) >= len(whole) - 2
    np.testing.assert_equal([p.points for p in found], [whole[p.frame_number] for p in found])


@given(st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 2**32 - 1)), max_size=8))
def test_a_damaged_stream_gives_points_or_a_refusal(stream, changes):
    content = bytearray(stream[:8100])
    for word, value in changes:
        struct.pack_into("<I", content, 4 * word, value)
    try:
        found = packets(bytes(content))
    except InputError:
        return
    assert all(np.isfinite(packet.points[:, :4]).all() for packet in found)


def test_the_packed_points_of_an_xwrl():
    body = struct.pack("<4f2H", 0.001, 0.01, 0.25, 1, 1, 1)
    body += struct.pack("<4h2B4h2B", -500, 2000, 300, -75, 80, 9, 1, 2, 3, 4, 255, 9)
    body = struct.pack("<2I", 301, len(body)) + body + struct.pack("<2I", 306, 8) + bytes(8)
    head = struct.pack("<8I", 0x05050402, 128, 0xA6432, 42, 0, 2, 2, 0xFFFFFFFF)
    packet = (bytes([2, 1, 4, 3, 6, 5, 8, 7]) + head + body).ljust(128, b"\xa5")
    (found,) = PacketReader().feed(packet, last=True)
    expected = [[-0.5, 2, 0.3, -0.75, 20], [0.001, 0.002, 0.003, 0.04, 63.75]]
    assert found.frame_number == 42 and found.points == pytest.approx(np.array(expected))
