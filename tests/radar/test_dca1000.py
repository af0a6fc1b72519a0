import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import rfradar
from rfcore.errors import InputError
from tests.radar.scenes import (
    as_complex,
    echo,
    openradar_capture,
    quantised,
    real_pcap_stream,
    shipped,
    two_lane_bytes,
)

PROFILE = shipped("iwr6843isk.cfg", loops=8, samples=63, word_order="iiqq")
ROOM = [(0.0, 0.2, 300), (1, 2, 300), (-2, 3, 200), (0.5, 1.2, 100, 1.0)]
RAW = quantised(np.stack([echo(PROFILE, ROOM, 0.05 * k) for k in range(5)]), noise=5)
SIGNALS = as_complex(RAW)
STREAM = two_lane_bytes(SIGNALS, "iiqq")


def opened(folder, content, profile=PROFILE, **options):
    (folder / "adc_data.bin").write_bytes(content)
    return rfradar.open_capture(folder / "adc_data.bin", profile, **options)


def packets(stream):
    chunks = [(start, stream[start : start + 1456]) for start in range(0, len(stream), 1456)]
    return [
        struct.pack("<II", start // 1456 + 1, len(chunk)) + start.to_bytes(6, "little") + chunk
        for start, chunk in chunks
    ]


@pytest.mark.parametrize("order", ["iiqq", "qqii", "iqiq", "qiqi"])
def test_two_lanes_in_every_order(tmp_path, order):
    profile, stream = replace(PROFILE, word_order=order), two_lane_bytes(SIGNALS, order)
    capture = opened(tmp_path, stream, profile)
    assert np.array_equal(capture[:], SIGNALS)
    assert np.array_equal(capture.raw(3, slice(2, 5)), RAW[3, 2:5])
    assert not capture.notes
    assert rfradar.dca1000_words(RAW, profile).tobytes() == stream


@pytest.mark.parametrize(
    ("lanes", "real", "words"),
    [
        (4, False, np.concatenate([RAW[..., 0], RAW[..., 1]], axis=-1)),
        (4, True, RAW[..., 0]),
        (2, True, RAW[..., 0].swapaxes(-1, -2)),
    ],
)
def test_four_lanes_and_real_samples(tmp_path, lanes, real, words):
    profile = replace(PROFILE, lanes=lanes, real=real)
    assert np.array_equal(
        opened(tmp_path, words.tobytes(), profile)[:], SIGNALS.real if real else SIGNALS
    )
    assert np.array_equal(rfradar.dca1000_words(RAW, profile), words.ravel())


def test_twelve_bits_and_toggled_top_bit(tmp_path):
    words = np.frombuffer(STREAM, "<u2")
    assert np.array_equal(
        opened(tmp_path, (words & 0xFFF).tobytes(), replace(PROFILE, bits=12))[:], SIGNALS
    )
    assert np.array_equal(opened(tmp_path, (words ^ 0x8000).tobytes())[:], SIGNALS)


@pytest.mark.parametrize("headers", [False, True])
def test_parts_join_in_numeric_order(tmp_path, headers):
    content = b"".join(packets(STREAM)) if headers else STREAM
    size = len(content) // 11 + 1
    for part in range(11):
        (tmp_path / f"é 1_Raw_{part}.bin").write_bytes(content[part * size : (part + 1) * size])
    (tmp_path / "other_Raw_0.bin").write_bytes(b"1")
    assert np.array_equal(rfradar.open_capture(tmp_path / "é 1_Raw_0.bin", PROFILE)[:], SIGNALS)
    (tmp_path / "é 1_Raw_4.bin").unlink()
    with pytest.raises(InputError, match=r"Raw_4\.bin is missing"):
        rfradar.open_capture(tmp_path / "é 1_Raw_0.bin", PROFILE)


@given(st.sets(st.integers(0, 82), max_size=3), st.integers(1, 75), st.booleans())
def test_lost_reordered_and_repeated_packets(tmp_path_factory, lost, late, headers):
    sent = packets(STREAM)
    if headers:
        arrived = [packet for number, packet in enumerate(sent) if number not in lost]
        arrived[late : late + 2] = arrived[late + 1], arrived[late], arrived[late]
    else:
        arrived = [bytes(1456) if k in lost else packet[14:] for k, packet in enumerate(sent)]
    capture = opened(tmp_path_factory.mktemp("loss"), b"".join(arrived))
    hit = {byte // PROFILE.frame_bytes for k in lost for byte in (1456 * k, 1456 * k + 1455)}
    assert set(np.flatnonzero(~capture.valid)) == hit
    assert np.array_equal(capture[:][capture.valid], SIGNALS[capture.valid])


def test_silent_receivers_are_not_lost_packets(tmp_path):
    profile = replace(PROFILE, samples=256)
    signals = as_complex(quantised(echo(profile, ROOM))) * np.array([1, 0, 0, 0])[:, None]
    assert opened(tmp_path, two_lane_bytes(signals, "iiqq"), profile).valid.all()


def test_truncated_last_frame_is_reported(tmp_path):
    capture = opened(tmp_path, STREAM[:-1001])
    assert np.array_equal(capture[:], SIGNALS[:4])
    assert "truncated last frame, 23,191 bytes" in capture.notes[0]


def test_config_that_does_not_fit_is_refused_with_both_sizes(tmp_path):
    with pytest.raises(InputError, match=r"120,960 bytes.* 193,536"):
        opened(tmp_path, STREAM, replace(PROFILE, loops=64))
    with pytest.raises(InputError, match=r"repeat every 3,024 bytes.* 3,840"):
        opened(tmp_path, STREAM, replace(PROFILE, samples=80))
    with pytest.raises(InputError, match="config is for a cascade"):
        opened(tmp_path, STREAM, shipped("cascade-77.toml"))


def test_real_frame_with_a_transmitter_too_many(data, tmp_path):
    path = openradar_capture(data, tmp_path, "doppler_example_1")
    wrong = replace(rfradar.load_profile(tmp_path / "radar.cfg"), transmitters=(0, 2, 1), loops=16)
    with pytest.raises(InputError, match=r"repeat every 4,096 bytes.* 6,144"):
        rfradar.open_capture(path, wrong)


@given(st.integers(0, 10**6), st.sampled_from([2, 4]))
def test_the_right_config_is_accepted_when_everything_moves(tmp_path_factory, seed, lanes):
    rng, profile = np.random.default_rng(seed), replace(PROFILE, lanes=lanes)
    movers = [(0.3 * k, 1.1 * k + rng.random(), 300, rng.uniform(-4, 4)) for k in (1, 3, 5)]
    raw = quantised(echo(profile, movers))
    stream = rfradar.dca1000_words(raw, profile).tobytes()
    capture = opened(tmp_path_factory.mktemp("movers"), stream + stream[:999], profile)
    assert np.array_equal(capture.raw(0), raw)


@pytest.mark.parametrize("name", ["simple_frame_1", "doppler_example_1"])
@pytest.mark.parametrize("order", ["qqii", "iqiq"])
def test_wrong_word_order_of_real_frames_is_refused(data, tmp_path, name, order):
    right = rfradar.open_capture(openradar_capture(data, tmp_path, name))
    expected = right[0]
    assert not right.notes  # though the strongest echo lies in the far half
    path = openradar_capture(data, tmp_path, name, order)
    with pytest.raises(InputError, match=f"--iq-order {order}"):
        rfradar.open_capture(path)
    assert np.array_equal(rfradar.open_capture(path, iq_order=order)[0], expected)


def test_wrong_lane_count_is_refused(tmp_path):
    with pytest.raises(InputError, match="sharp ones with --lanes 2 --iq-order iiqq"):
        opened(tmp_path, STREAM, replace(PROFILE, lanes=4))


def test_mirrored_scene_without_leakage_is_not_silent(tmp_path):
    signals = as_complex(quantised(echo(PROFILE, [(1, 2, 300)])))
    (note,) = opened(tmp_path, two_lane_bytes(signals, "qqii")).notes
    assert "I and Q are probably exchanged" in note


def test_real_packet_capture(data, tmp_path):
    stored = b"".join(real_pcap_stream(data))
    profile = shipped("iwr6843isk.cfg", loops=16, samples=256, transmitters=(0,), enabled_rx=(0,))
    frames = opened(tmp_path, stored, profile)[:]
    assert frames.ravel()[[4065, 3293]].tolist() == [223 + 120j, -90 - 615j]
    assert rfradar.trd_cube(frames)[0, 3:].max(axis=1).argmax() + 3 == 59
    with pytest.raises(InputError, match="--iq-order qqii"):
        opened(tmp_path, stored, replace(profile, word_order="iiqq"))


@pytest.mark.parametrize("board", ["iwr6843isk", "iwr6843ods", "iwr6843aop"])
def test_echoes_tell_boards_with_the_same_config_apart(tmp_path, board):
    true = replace(PROFILE, board=board)
    signals = echo(true, [(0.2, 2, 300), (-2, 3, 200)]) * true.channel_gain[..., None]
    stream = two_lane_bytes(as_complex(quantised(signals, noise=20)), "iiqq")
    assert opened(tmp_path, stream, replace(PROFILE, board_assumed=True)).profile.board == board


def test_header_claiming_terabytes_is_refused(tmp_path):
    sent = packets(STREAM)
    sent[9] = sent[9][:8] + b"\xff" * 6 + sent[9][14:]
    with pytest.raises(InputError, match="lost bytes"):
        opened(tmp_path, b"".join(sent))


@example(17, 9, 0, 0)  # a byte count that points at another packet's place
@given(st.integers(1, 80), st.integers(0, 13), st.integers(0, 255), st.integers(0, 130_000))
def test_mangled_packet_headers_are_read_or_refused(tmp_path_factory, packet, byte, value, length):
    content = bytearray(b"".join(packets(STREAM)))
    content[1470 * packet + byte] = value
    try:
        capture = opened(
            tmp_path_factory.mktemp("fuzz"), content[-length:] if byte == 0 else content
        )
    except InputError as error:
        assert "adc_data.bin" in str(error)
    else:
        if byte:
            valid = np.flatnonzero(capture.valid)
            assert np.array_equal(capture.raw(valid), RAW[valid])
