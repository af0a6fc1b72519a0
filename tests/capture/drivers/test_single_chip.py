import socket
import struct
import tempfile
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rfradar
from rfcapture.drivers.single_chip import receiver as receiving
from rfcapture.drivers.single_chip.assembly import Assembly
from rfcapture.drivers.single_chip.card import Card, Code, Link
from rfcapture.drivers.single_chip.driver import SingleChipDriver
from rfcapture.drivers.single_chip.receiver import Packets, Receiver
from rfcapture.drivers.single_chip.uart import CommandPort, setup_commands
from rfcapture.streamfiles import StreamWriter, read_frames
from rfcore.errors import RigError
from rfrig.emulators import Faults, make_driver
from rfrig.emulators.dca1000 import Dca1000
from rfrig.emulators.firmware import Firmware
from tests.capture.drivers import takes

PROFILE = rfradar.load_profile(rfradar.PROFILES_DIR / "iwr6843isk.cfg")


def recorded(tmp_path, seconds, **faults):
    device, rendering = takes.single_chip(tmp_path)
    Faults(last_packet_s=0.1, **faults).save(rendering, "radar")
    with closing(make_driver(device, rendering)) as driver:
        assert not driver.prepare(seconds).problems
        stream = takes.record(driver, tmp_path / "take", seconds)
    truth = takes.truth(rendering, "radar")
    sent = rfradar.dca1000_words(np.load(rendering / "radar.npy")[truth["frame"]], device.profile)
    return stream, truth, sent.tobytes(), (stream.folder / "adc_data.bin").read_bytes()


def test_late_and_repeated_packets_change_nothing(tmp_path):
    stream, truth, sent, stored = recorded(tmp_path, 1, late_packets=0.05, repeated_packets=0.05)
    assert stored == sent and not stream.faults
    assert not read_frames(stream.folder)["missing_bytes"].any()
    assert 0 < np.median(takes.errors_ms(stream.folder, truth["time_ns"])) < 10


def test_lost_packets_move_no_other_byte_and_are_counted_in_their_frames(tmp_path):
    stream, truth, sent, stored = recorded(tmp_path, 0.6, lost_packets=0.03)
    sent, stored = (np.frombuffer(content, np.uint8) for content in (sent, stored))
    lost = np.repeat(~np.logical_or.reduceat(stored, range(0, len(stored), 1456)), 1456)[
        : len(sent)
    ]
    assert lost.any() and np.array_equal(stored[~lost], sent[~lost])
    missing = lost.reshape(len(truth["frame"]), -1).sum(axis=1)
    assert read_frames(stream.folder)["missing_bytes"].tolist() == missing.tolist()


def test_a_card_that_sends_nothing_is_a_fault(tmp_path, monkeypatch):
    monkeypatch.setattr("rfcapture.drivers.single_chip.driver._DRAIN_S", 0.5)
    stream, _, _, stored = recorded(tmp_path, 0.1, records_nothing=True)
    assert not stored and "no data" in stream.faults[0].fault


def test_an_unplugged_radar_keeps_what_it_sent(tmp_path):
    device, rendering = takes.single_chip(tmp_path)
    Faults(unplug_s=0.3).save(rendering, "radar")
    with closing(make_driver(device, rendering)) as driver:
        with pytest.raises(RigError, match="USB cable"):
            takes.record(driver, tmp_path / "take", 0.7)
        driver.finish(StreamWriter(tmp_path / "take"))
    frames = len(read_frames(tmp_path / "take"))
    assert frames >= len(takes.truth(rendering, "radar")["frame"]) - 1 > 10
    assert len(rfradar.open_capture(tmp_path / "take" / "adc_data.bin", device.profile)) == frames


def test_a_killed_recorder_keeps_whole_frames_with_their_times(tmp_path):
    device, rendering = takes.killed(
        "single_chip", tmp_path, lambda: len(read_frames(tmp_path / "take")) > 20
    )
    make_driver(device, rendering).finish(StreamWriter(tmp_path / "take"))
    log = read_frames(tmp_path / "take")
    capture = rfradar.open_capture(tmp_path / "take" / "adc_data.bin", device.profile)
    assert len(capture) == len(log) > 20 and capture.valid.all()


def test_too_much_data_and_too_small_a_buffer_are_both_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(receiving, "_SOCKET_BYTES", 50_000)
    device, rendering = takes.radar(
        tmp_path, "iwr6843isk.cfg", "dca1000", loops=2, frame_period_s=1e-4
    )
    with closing(make_driver(device, rendering)) as driver:
        rate, buffer = driver.prepare(1).problems
    assert "983 Mbit/s" in rate and "rmem_max" in buffer


def test_an_entry_without_addresses_contacts_nothing(tmp_path):
    (step,) = SingleChipDriver(takes.single_chip(tmp_path)[0]).diagnose()
    assert not step.ok and "host_address" in step.detail


def test_requests_are_the_bytes_that_ti_s_tool_sends():
    with (
        closing(Dca1000()) as emulator,
        closing(Card(Link(emulator.address, emulator.host))) as card,
    ):
        card.configure(replace(PROFILE, frame_period_s=0.015))
    assert [request.hex(" ") for request in emulator.requests] == [
        "5a a5 09 00 00 00 aa ee",
        "5a a5 01 00 00 00 aa ee",
        "5a a5 03 00 06 00 01 02 01 02 03 1e aa ee",
        "5a a5 09 00 00 00 aa ee",
        "5a a5 0b 00 06 00 be 05 35 0c 00 00 aa ee",
    ]


def test_a_cfg_file_is_sent_without_comments_start_or_end_and_with_streaming_on():
    cfg = "% made by hand\r\nsensorStop\r\n\r\nframeCfg 0 2  16 50 100 1 0 % 5 s\r\n"
    assert setup_commands(cfg + "lvdsStreamCfg -1 0 0 0\r\nmyOwn 1\r\nsensorStart\r\n") == [
        *("sensorStop", "flushCfg", "frameCfg 0 2 16 0 100 1 0"),
        *("myOwn 1", "lvdsStreamCfg -1 0 1 0"),
    ]


def test_each_kind_of_answer_from_the_firmware():
    firmware = Firmware(lambda frames: None, lambda: None)
    with closing(firmware), closing(CommandPort(firmware.path)) as port:
        assert port.send("sensorStop") == "Ignored: Sensor is already stopped; Done"
        with pytest.raises(RigError, match="'chirpComnCfg' is not recognized"):
            port.send("chirpComnCfg 8")
        with pytest.raises(RigError, match="Error -1"):
            port.send("sensorStart")
        with pytest.raises(RigError, match="close other"):
            CommandPort(firmware.path)


@given(st.lists(st.lists(st.tuples(st.integers(0, 24), st.integers(1, 6)), max_size=4), max_size=6))
def test_any_arrival_order_gives_the_bytes_that_arrived(batches):
    profile = replace(PROFILE, loops=1)  # 6144 bytes, a little over 4 packets
    stream = np.random.default_rng(0).integers(1, 256, (30, 1456), np.uint8)
    arrived = np.zeros(30, bool)
    with tempfile.TemporaryFile() as file:
        assembly = Assembly(file.fileno(), profile, time.monotonic_ns())
        for runs in filter(None, batches):
            packet = np.concatenate([np.arange(first, first + count) for first, count in runs])
            assembly.add(Packets(packet * 1456, 0 * packet + 1456, stream[packet], 0 * packet))
            arrived[packet] = True
        assembly.complete_last_frame()
        stored = np.fromfile(file, np.uint8)
    expected = np.trim_zeros((stream * arrived[:, None]).ravel(), "b")
    expected = np.pad(expected, (0, -len(expected) % 6144))
    assert np.array_equal(stored, expected)
    missing = (expected.reshape(-1, 6144) == 0).sum(axis=1).tolist()
    assert [assembly.missing_bytes[k] for k in range(len(assembly.first_chirp_ns))] == missing


def test_a_frame_is_timed_by_its_first_packet_less_the_chirps_in_it():
    profile = replace(PROFILE, loops=1)  # chirps of 2048 bytes and 90 us, frames of 50 ms
    packet = np.array([0, 1, 2, 3, 4, 14])  # frame 2 is lost, and the start of frame 3
    arrival_ns = np.array([90, 180, 270, 280, 50_090, 150_180]) * 1000
    with tempfile.TemporaryFile() as file:
        assembly = Assembly(file.fileno(), profile, time.monotonic_ns())
        payload = np.ones((7, 1456), np.uint8)
        offset = np.append(packet * 1456, 1 << 40)
        assembly.add(Packets(offset, np.full(7, 1456), payload, np.append(arrival_ns, 0)))
    assert list(assembly.first_chirp_ns) == [0, 50_000_000, 100_000_000, 150_000_000]
    assert assembly.strays == 1


def datagrams(pcap):
    """The (destination port, payload) of each packet."""
    content, offset = pcap.read_bytes(), 24
    while offset < len(content):
        size = struct.unpack_from("<I", content, offset + 8)[0]
        frame = content[offset + 16 : offset + 16 + size]
        port, length = struct.unpack_from(">HH", frame, 36)
        yield port, frame[42 : 34 + length]
        offset += 16 + size


class RecordedCard:
    """Plays a packet capture from where the card was: each reply waits for its request."""

    def __init__(self, pcap):
        with closing(Dca1000()) as free:
            self.link = Link(free.address, free.host)
        self.listener, self.sender = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        self.listener.bind((self.link.card, 4096))
        self.listener.settimeout(20)
        self.sender.bind((self.link.card, 1024))
        self.packets = list(datagrams(pcap))
        self.thread = threading.Thread(target=self.play)
        self.thread.start()

    def play(self):
        for port, payload in self.packets:
            if port == 4096 and payload[2] != Code.STATUS:
                self.listener.recv(1024)
            self.sender.sendto(payload, (self.link.host, port))

    def close(self):
        self.thread.join()
        self.listener.close()
        self.sender.close()


def test_the_replies_of_a_real_card(data):
    real = RecordedCard(data / "radar" / "mmwave-capture-std" / "test_cmd.pcap")
    codes = [payload[2] for _, payload in real.packets if payload[2] != Code.STATUS]
    with closing(real), closing(Card(real.link)) as card:
        answers = [card.version() if code == Code.VERSION else card.ask(code) for code in codes]
    assert len(real.packets) == 10 and set(answers) == {0, "2.8"}


def test_the_frame_of_a_real_card(data, tmp_path):
    real = RecordedCard(data / "radar" / "mmwave-capture-std" / "test_one_frame.pcap")
    profile = replace(PROFILE, loops=16, transmitters=(0,), enabled_rx=(0,), samples=256)
    with (
        closing(real),
        closing(Card(real.link)) as card,
        closing(Receiver(real.link, 1e6)) as receiver,
        socket.socket(type=socket.SOCK_DGRAM) as stranger,
        (tmp_path / "adc.bin").open("wb") as file,
    ):
        assembly = Assembly(file.fileno(), profile, start_ns := time.monotonic_ns())
        stranger.sendto(bytes(10) + b"\xff" * 1456, (real.link.host, 4098))
        for code in (Code.PING, Code.RESET, Code.CONFIGURE, Code.PACKETS, Code.START):
            card.ask(code)
        card.wait_until_complete(20)
        takes.wait_for(lambda: [*map(assembly.add, receiver.take())] and assembly.end == 16_384)
        assert not card.faults() and not assembly.missing_bytes.total()
    assert start_ns - 10**6 < assembly.first_chirp_ns[0] < time.monotonic_ns()
    samples = rfradar.open_capture(tmp_path / "adc.bin", profile, iq_order="qqii")[0].ravel()
    assert (samples[4065], samples[3293]) == (223 + 120j, -90 - 615j)
