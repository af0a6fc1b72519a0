import os
import pickle
import shutil
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfradar
from rfcore.errors import InputError
from tests.radar.scenes import (
    DEVICES,
    REAL_CASCADE,
    as_complex,
    echo,
    index_bytes,
    quantised,
    real_cascade_frame,
    shipped,
    write_part,
)

PROFILE = shipped("cascade-light-77.toml", loops=2, samples=32)
CHIP_BYTES = 2 * 12 * 32 * 16
RAW = np.random.default_rng(0).integers(-999, 999, (10, *PROFILE.raw_shape), np.int16)
STAMPS = [7_000_000 + 50_000 * k for k in range(10)]


def opened(folder):
    return rfradar.open_capture(folder, PROFILE)


def test_frames_come_back_as_written(tmp_path):
    capture = pickle.loads(pickle.dumps(opened(write_part(tmp_path / "séance 1", RAW, STAMPS))))
    assert (len(capture), capture.notes) == (10, [])
    assert capture[2:5].dtype == np.complex64
    assert np.array_equal(capture[2:5], as_complex(RAW[2:5]))
    assert np.array_equal(capture[-1], as_complex(RAW[-1]))
    assert np.array_equal(capture.raw([7, 1], slice(1, 2)), RAW[[7, 1], 1:])
    assert capture[3:3].shape == (0, 2, 12, 16, 32)
    assert capture.device_time_ns.tolist() == [1000 * stamp for stamp in STAMPS]
    assert len(opened(tmp_path / "séance 1" / "slave2_0000_data.bin")) == 10


def test_writer_gives_the_bytes_of_the_format(tmp_path):
    rfradar.write_cascade(tmp_path / "ours", PROFILE, RAW, STAMPS, frames_per_file=6)
    theirs = write_part(tmp_path / "theirs", RAW[6:], STAMPS[6:], part=1)
    for name in (f"{device}_0001_data.bin" for device in DEVICES):
        assert (tmp_path / "ours" / name).read_bytes() == (theirs / name).read_bytes()
    assert rfradar.read_index(tmp_path / "ours/slave1_0001_idx.bin").time_us.tolist() == STAMPS[6:]


def test_real_index_with_its_late_stamp(data, tmp_path):
    profile = shipped("cascade-77.toml", loops=64, frame_period_s=0.1)
    for device in DEVICES:
        shutil.copy(data / REAL_CASCADE / f"{device}_0000_idx.bin", tmp_path)
        with (tmp_path / f"{device}_0000_data.bin").open("wb") as file:
            file.truncate(2047 << 20)
    capture = rfradar.open_capture(tmp_path, profile)
    assert capture.frame_number.tolist() == list(range(8))
    assert capture.device_time_ns[[0, -1]].tolist() == [353_878_446_000, 354_603_359_000]
    assert not capture.valid.any()  # pre-allocated and never written

    rfradar.write_index(tmp_path / "slave2_x", profile, capture.device_time_ns // 1000)
    ours, real = ((tmp_path / name).read_bytes() for name in ("slave2_x", "slave2_0000_idx.bin"))
    assert ours[:44] + ours[52:92] == real[:44] + real[52:92]  # two words in a record are junk
    with pytest.raises(InputError, match=r"3,145,728 bytes.* 786,432"):
        rfradar.open_capture(tmp_path, shipped("cascade-77.toml"))


def test_preallocated_parts_with_drops_and_late_stamps(tmp_path):
    numbers = np.array([0, 1, 2, 4, 5, 6, 9, 10, 11, 12])
    stamps = (50_000 * numbers + [0, 0, 30_000, 0, 0, 0, 0, 12_000, 0, 0]).tolist()
    write_part(tmp_path, RAW[:6], stamps[:6])
    write_part(tmp_path, RAW[6:], stamps[6:], part=1)
    for path in tmp_path.glob("*_data.bin"):
        os.truncate(path, 20 * CHIP_BYTES + 5)
    capture = opened(tmp_path)
    assert np.array_equal(capture.raw(slice(None)), RAW)
    assert np.array_equal(capture.frame_number, numbers)
    assert np.flatnonzero(capture.first_in_file).tolist() == [0, 6]
    assert rfradar.differenceable_frames(capture).tolist() == [1, 2, 4, 5, 7, 8, 9]
    assert capture.notes == ["The board dropped 3 of 13 frames."]


@pytest.mark.parametrize("size", [4 * CHIP_BYTES + 100, 50 * CHIP_BYTES])
def test_crash_in_the_second_part(tmp_path, size):
    write_part(tmp_path, RAW[:6], STAMPS[:6])
    write_part(tmp_path, RAW[6:], None, part=1)
    for path in tmp_path.glob("*_0001_data.bin"):
        path.write_bytes((path.read_bytes() + b"\1" * 100).ljust(size, b"\0"))
    capture = opened(tmp_path)
    assert np.array_equal(capture.raw(slice(None)), RAW)
    assert capture.stamped.tolist() == [True] * 6 + [False] * 4
    assert (capture.device_time_ns // 1000).tolist() == STAMPS
    assert "no index" in " ".join(capture.notes)


def test_without_any_index_there_are_no_times(tmp_path):
    capture = opened(write_part(tmp_path, RAW, None))
    assert capture.device_time_ns is None
    assert capture.time_s == pytest.approx(0.05 * np.arange(10))


def test_wrong_config_is_noticed_without_an_index(tmp_path):
    recorded = shipped("cascade-light-77.toml", samples=50)
    room = echo(recorded, [(1, 2, 300), (-2, 3, 200), (0.5, 4, 200)])
    write_part(tmp_path, quantised(np.stack([room] * 2)), None)
    with pytest.raises(InputError, match=r"every 9,600 bytes.* 15,360"):
        rfradar.open_capture(tmp_path, shipped("cascade-light-77.toml"))


def test_shorter_device_file(tmp_path):
    os.truncate(write_part(tmp_path, RAW, STAMPS) / "slave2_0000_data.bin", 7 * CHIP_BYTES + 9)
    capture = opened(tmp_path)
    assert np.array_equal(capture.raw(slice(None)), RAW[:7])
    assert "slave2_0000_data.bin is truncated" in capture.notes[0]


def test_chips_are_joined_by_stamp_when_one_drops_a_frame(tmp_path):
    write_part(tmp_path, RAW, STAMPS)
    kept = [0, 1, 2, 4, 5, 6, 7, 8, 9]
    other = write_part(tmp_path / "other", RAW[kept], [STAMPS[k] for k in kept])
    for path in other.glob("slave1_*"):
        shutil.copy(path, tmp_path)
    (tmp_path / "slave3_0000_idx.bin").unlink()
    capture = opened(tmp_path)
    assert capture.frame_number.tolist() == kept
    assert np.array_equal(capture.raw(slice(None)), RAW[kept])


def test_missing_device_file(tmp_path):
    write_part(tmp_path, RAW[:6], STAMPS[:6])
    (write_part(tmp_path, RAW[6:], STAMPS[6:], part=1) / "slave1_0001_data.bin").unlink()
    assert len(opened(tmp_path)) == 6
    assert "slave1_0001_data.bin" in opened(tmp_path).notes[0]
    (tmp_path / "master_0000_data.bin").unlink()
    with pytest.raises(InputError, match=r"lacks master_0000_data\.bin"):
        opened(tmp_path)


def test_unwritten_frame_is_invalid_and_never_differenced(tmp_path):
    raw = RAW.copy()
    raw[4, ..., 8:12, :] = 0
    capture = opened(write_part(tmp_path, raw, STAMPS))
    assert np.flatnonzero(~capture.valid).tolist() == [4]
    assert rfradar.differenceable_frames(capture).tolist() == [1, 2, 3, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("stamps", "message"),
    [([2 * us for us in STAMPS], r"100\.0 ms apart.* 50\.0 ms"), (STAMPS[::-1], "go backwards")],
)
def test_stamps_that_do_not_fit(tmp_path, stamps, message):
    with pytest.raises(InputError, match=message):
        opened(write_part(tmp_path, RAW, stamps))


def test_exchanged_i_and_q_are_noticed_on_the_real_frame(data, tmp_path):
    raw, profile = real_cascade_frame(data)[None, None], shipped("cascade-one-loop-77.toml")
    assert not rfradar.open_capture(write_part(tmp_path, raw, [0]), profile).notes
    (note,) = rfradar.open_capture(write_part(tmp_path, raw[..., ::-1], [0]), profile).notes
    assert "I and Q" in note


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [
        (12, struct.pack("<I", 0xFFFFFFFF), "claims 4,294,967,295 frames"),
        (24 + 28, struct.pack("<I", 0xFFFFFFFF), "claims 4,294,967,295 bytes"),
        (24 + 32, b"\xff" * 8, "timestamp"),
        (0, b"RIFF", "bckt"),
    ],
)
def test_absurd_index_is_refused(tmp_path, offset, value, message):
    index = bytearray(index_bytes([5], 2, 12, 32))
    index[offset : offset + len(value)] = value
    (tmp_path / "master_0000_idx.bin").write_bytes(index)
    with pytest.raises(InputError, match=message):
        rfradar.read_index(tmp_path / "master_0000_idx.bin")


@given(
    st.lists(st.tuples(st.integers(0, 503), st.integers(0, 255)), max_size=4), st.integers(0, 900)
)
def test_a_mangled_index_never_mixes_frames(tmp_path_factory, edits, length):
    folder = write_part(tmp_path_factory.mktemp("fuzz"), RAW, STAMPS)
    index = bytearray(index_bytes(STAMPS, 2, 12, 32))
    for offset, value in edits:
        index[offset] = value
    (folder / "master_0000_idx.bin").write_bytes(index[:length])
    try:
        capture = opened(folder)
    except InputError as error:
        assert str(folder) in str(error)
    else:
        assert (np.diff(capture.frame_number) > 0).all()
        assert all(
            (frame == RAW).all(axis=(1, 2, 3, 4, 5)).any() for frame in capture.raw(slice(None))
        )
