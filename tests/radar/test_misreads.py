"""Files that could be read wrongly without a word: each gives the truth or names the cause."""

import struct
from dataclasses import replace

import numpy as np
import pytest

import rfradar
from rfcore.errors import InputError
from rfradar.raw.parts import part_files
from tests.radar import miscounts
from tests.radar.scenes import as_complex, echo, peak, quantised, shipped, two_lane_bytes
from tests.radar.texts import LOW_POWER

PROFILE = shipped("iwr6843isk.cfg", loops=16, samples=64, word_order="iiqq")
ROOM = [(1, 2, 300), (-2, 3, 200), (0.5, 1.2, 100, 1.0)]
RAW = quantised(np.stack([echo(PROFILE, ROOM, 0.05 * k) for k in range(4)]), noise=5)
SIGNALS = as_complex(RAW)
STREAM = two_lane_bytes(SIGNALS, "iiqq")


def opened(folder, content, profile=PROFILE, **options):
    (folder / "adc_data.bin").write_bytes(content)
    return rfradar.open_capture(folder / "adc_data.bin", profile, **options)


def strongest(capture, frame=1):
    """(range, velocity) in a cube, and (across, depth) in a heatmap and as a point."""
    profile, imager = capture.profile, rfradar.Imager(capture.profile)
    cube = rfradar.trd_cube(capture[frame : frame + 1], remove_static=True)[0]
    row, column = np.unravel_index(cube.argmax(), cube.shape)
    ((_, heatmap),) = rfradar.heatmap_batches(capture, imager, [frame])
    return (
        (profile.range_m[row], profile.velocity_m_per_s[column]),
        peak(heatmap[0], imager.depth_m, imager.across_m),
        rfradar.PointFinder(profile)(capture[frame])[0, :2],
    )


@pytest.mark.parametrize(
    "case",
    ["four-lanes-two-rx", "studio-parts", "studio-parts/adc_data_1.bin", "two-tx-at-once"],
)
def test_the_cases_give_the_references_mover(data, case):
    capture = rfradar.open_capture(data / "radar/cases" / case)
    found, expected = (
        strongest(capture),
        strongest(rfradar.open_capture(data / "radar/cases/reference")),
    )
    assert len(capture) == 8 and capture.valid.all()
    assert found[0] == pytest.approx((2.03, 0.75), abs=0.08)
    assert np.abs(np.subtract(found[1:], expected[1:])).max() < 0.11


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("wrong-sample-count/adc_data.bin", "a chirp has 128 samples, and the config says 256"),
        ("studio-parts/adc_data_1.bin", "begins in mid-chirp"),
        ("not-raw/adc_data.npy", "NumPy array"),
        ("not-raw/adc_data.mat", "MATLAB file"),
        ("not-raw/dca.pcap", "packet capture"),
        ("not-raw/pHistBytes_1.bin", "UART"),
        ("not-raw/r.cfg", "is text"),
    ],
)
def test_the_cases_that_are_refused_under_any_name(data, tmp_path, case, message):
    path = data / "radar/cases" / case
    with pytest.raises(InputError, match=message):
        opened(tmp_path, path.read_bytes(), path.with_name("r.cfg"))


def test_wrong_counts_of_real_captures_are_refused_with_the_right_ones(data, tmp_path):
    for content, profile in miscounts.real(data, tmp_path).values():
        assert miscounts.refusal(tmp_path, content, profile) is None
        for kind, wrong in miscounts.mistakes(profile):
            assert miscounts.cause(kind, profile) in miscounts.refusal(tmp_path, content, wrong)


@pytest.mark.parametrize("lanes", [2, 4])
def test_movers_alone_and_another_radars_bursts_contradict_nothing(tmp_path, lanes):
    profile = replace(PROFILE, loops=2, lanes=lanes)
    movers = [(-1.5, 2, 60, 0.7), (0.3, 3, 60, -1.1), (2, 4, 60, 0.4)]
    raw = quantised(np.stack([echo(profile, movers, 0.02 * k) for k in range(12)]))
    rng = np.random.default_rng(0)
    for frame, at in enumerate(rng.integers(58, size=12)):
        raw[frame, 0, frame % 3, at : at + 6] += rng.integers(-3000, 3000, (6, 1, 2), np.int16)
    content = rfradar.dca1000_words(raw, profile).tobytes()
    assert miscounts.refusal(tmp_path, content, profile) is None
    assert "sharp ones" in miscounts.refusal(tmp_path, content, replace(profile, lanes=6 - lanes))


def test_insisting_leaves_a_note(tmp_path):
    capture = opened(tmp_path, STREAM, replace(PROFILE, transmitters=(0, 2)), iq_order="iiqq")
    assert "as with 3 transmitter(s)" in capture.notes[0]


@pytest.mark.parametrize("lanes", [[0, 1], [1, 3]])
def test_four_lanes_with_two_receivers(tmp_path, lanes):
    profile = replace(PROFILE, lanes=4, enabled_rx=(1, 3))
    words = np.zeros((*RAW.shape[:4], 2, 4), np.int16)
    words[..., lanes] = RAW[..., 1::2, :].swapaxes(-1, -2)
    assert np.array_equal(opened(tmp_path, words.tobytes(), profile)[:], SIGNALS[..., 1::2, :])
    with pytest.raises(InputError, match="on 4 of its four lanes"):
        opened(tmp_path, RAW.swapaxes(-1, -2).tobytes(), profile)


@pytest.mark.parametrize("order", ["iiqq", "iqiq"])
def test_interleaved_receivers(tmp_path, order):
    stream = two_lane_bytes(SIGNALS.swapaxes(-1, -2), order)
    with pytest.raises(InputError, match=f"--iq-order rx-{order}, which has each sample's"):
        opened(tmp_path, stream)
    capture = opened(tmp_path, stream, iq_order=f"rx-{order}")
    assert np.array_equal(capture[:], SIGNALS)
    assert rfradar.dca1000_words(RAW, capture.profile).tobytes() == stream


def test_numbered_recordings_are_not_parts_and_files_of_1_gib_are(tmp_path):
    for number in range(2):
        (tmp_path / f"walk_{number}.bin").write_bytes(STREAM)
    assert len(rfradar.open_capture(tmp_path / "walk_1.bin", PROFILE)) == 4
    with pytest.raises(InputError, match="2 DCA1000 recordings"):
        rfradar.open_capture(tmp_path, PROFILE)
    with (tmp_path / "walk_0.bin").open("ab") as file:
        file.truncate(1 << 30)
    assert len(part_files(tmp_path / "walk_1.bin", 1 << 16)) == 2


@pytest.mark.parametrize("with_points", [False, True])
@pytest.mark.parametrize("reordered", [False, True])
def test_lvds_headers(tmp_path, with_points, reordered):
    def packet(id_, body):
        return struct.pack("<QHHIHH", id_, 48 + len(body), 0, 0, 3, 32).ljust(64, b"\x0f") + body

    stream = b""
    for number, frame in enumerate(RAW.swapaxes(-2, -3)):
        stream += b"".join(packet(0x0CDA0ADC0CDA0ADC, c.tobytes()) for c in np.vstack(frame))
        stream += packet(0x09CC0CC909CC0CC9, b"\x01" * 40 * number) * with_points
    words = np.frombuffer(stream, "<i2").reshape(-1, 4)
    content = bytearray((words if reordered else words[:, [0, 2, 1, 3]]).tobytes())
    content[1456 * 50 : 1456 * 51] = bytes(1456)
    capture = opened(tmp_path, content)
    assert capture.valid.tolist() == [True, False, True, True]
    assert np.array_equal(capture[2:], SIGNALS[2:])
    with pytest.raises(InputError, match="1,024 bytes between two LVDS headers"):
        opened(tmp_path, content, replace(PROFILE, samples=128))


def configured(folder, masks, bpm=""):
    chirps = "".join(f"chirpCfg {n} {n} 0 0 0 0 0 {mask}\n" for n, mask in enumerate(masks))
    (folder / "isk.cfg").write_text(
        f"channelCfg 15 7 0\nprofileCfg 0 60 30 6 60 0 0 60 0 64 1250 0 0 30\n{chirps}"
        f"frameCfg 0 {len(masks) - 1} 32 0 50 1 0\n{bpm}"
    )
    return rfradar.load_profile(folder / "isk.cfg")


def fired(profile, weights, targets):
    """[frame, loop, chirp, rx, sample] when each chirp has these weights of TX1 to TX3."""
    alone = [replace(profile, transmitters=(tx,) * profile.chirps, together=()) for tx in range(3)]
    echoes = [[echo(one, targets, 0.05 * frame) for one in alone] for frame in range(2)]
    return np.einsum("ftlcrs,ct->flcrs", echoes, weights)


@pytest.mark.parametrize("speed", [0, -0.6, 0.75])  # of the velocity limit
def test_bpm_is_decoded_into_turns(tmp_path, speed):
    profile = configured(tmp_path, [5, 2, 5], "bpmCfg -1 1 0 2")
    targets = [(0.7, 1.5, 1000, speed * profile.max_velocity_m_per_s)]
    sent = quantised(fired(profile, [[1, 0, 1], [0, 1, 0], [1, 0, -1]], targets))
    capture = opened(tmp_path, two_lane_bytes(as_complex(sent), "iiqq"), profile)
    error = np.abs(capture[:] - fired(profile, np.eye(3), targets))
    assert error[:, 2:-2].max() < (50 if speed else 5)  # of 1000


@pytest.mark.parametrize("masks", [[5], [5, 5], [3, 6]])
def test_transmitters_that_fire_together_give_directions_by_the_receivers(tmp_path, masks):
    profile = configured(tmp_path, masks)
    weights = [[mask >> tx & 1 for tx in range(3)] for mask in masks[: profile.chirps]]
    sent = quantised(fired(profile, weights, [(-0.9, 1.3, 500, 0.5)]))
    cube, *places_m = strongest(opened(tmp_path, two_lane_bytes(as_complex(sent), "iiqq"), profile))
    assert cube == (
        pytest.approx(1.6, abs=0.1),
        pytest.approx(0.5, abs=profile.velocity_bin_m_per_s / 2),
    )
    assert np.abs(np.subtract(places_m, [-0.9, 1.3])).max() < 0.08


def test_an_xwrls_scrambled_words(tmp_path):
    (tmp_path / "a.cfg").write_text(LOW_POWER.replace("128 4", "128 1"))
    profile = rfradar.load_profile(tmp_path / "a.cfg")
    room = echo(replace(profile, board="iwr6843isk"), ROOM[:2])
    samples = quantised(room)[..., 0]  # [loop, chirp, sample, rx]
    # The bits leave highest first, four at a time; the first of each four on the last wire.
    bits = (samples.reshape(-1, 1) >> np.arange(11, -1, -1) & 1).reshape(-1, 12, 4)[..., ::-1]
    words = (bits << np.arange(11, -1, -1)[:, None]).sum(axis=1).astype("<i2")
    assert np.array_equal(opened(tmp_path, words.tobytes(), profile).raw(0)[..., 0], samples)
    with pytest.raises(InputError, match="--iq-order rx-iiqq"):
        opened(tmp_path, (samples & 0xFFF).tobytes(), profile)
