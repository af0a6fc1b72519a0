"""The point-cloud driver in front of an emulated demo firmware and its two serial ports."""

import itertools
import os
import struct
import threading
import time
import tty
from contextlib import suppress
from pathlib import Path

import numpy as np

from rfcapture.drivers.interface import Device, Readiness
from rfcapture.drivers.single_chip.points import PointCloudDriver
from rfcapture.streamfiles import StreamWriter
from rfcore.arrays import Floats
from rfradar import Profile
from rfrig.emulators.firmware import Firmware
from rfrig.emulators.replay import Replay, begin_scene, sleep_until
from rfrig.sim.points import firmware_points

_BYTE_S = 10 / 921_600
_PROCESSING_S = 0.004  # as the statistics in TI's own xWR68xx recording state
_FIRST_FRAME = 1


def demo_packet(frame_number: int, points: Floats, cycles: int = 0) -> bytes:
    """[point, (x, y, z, velocity, SNR in dB)] as mmw_output.h of SDK 3.3 lays them out."""
    sides = np.c_[10 * points[:, 4], np.full(len(points), 700)].round().astype("<i2")
    parts = {1: points[:, :4].astype("<f4").tobytes(), 7: sides.tobytes()} if len(points) else {}
    body = b"".join(struct.pack("<2I", kind, len(part)) + part for kind, part in parts.items())
    size = -(-(40 + len(body)) // 32) * 32
    header = struct.pack("<4H", 0x0102, 0x0304, 0x0506, 0x0708) + struct.pack(
        "<8I", 0x03030002, size, 0xA6843, frame_number, cycles % 2**32, len(points), len(parts), 0
    )
    return (header + body).ljust(size, b"\x0f")


class Board:
    def __init__(self, rendering: Path, name: str, profile: Profile) -> None:
        self._rendering, self._name, self._profile = rendering, name, profile
        self.firmware = Firmware(self._start, self._stop, profile.board)
        self._port, self._far_end = os.openpty()
        tty.setraw(self._far_end)
        os.set_blocking(self._port, False)
        self.wiring = {"uart": self.firmware.path, "data_uart": os.ttyname(self._far_end)}
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def close(self) -> None:
        self._stop()
        self.firmware.close()
        os.close(self._port)
        os.close(self._far_end)

    def _start(self, frames: int) -> None:
        self._stopped.clear()
        self._thread = threading.Thread(target=self._send, args=(time.monotonic_ns(),), daemon=True)
        self._thread.start()

    def _stop(self) -> None:
        self._stopped.set()
        if self._thread:
            self._thread.join()
        self._thread = None

    def _send(self, start_ns: int) -> None:
        profile = self._profile
        replay, beats = Replay(self._rendering, self._name, profile.frame_period_s), list[int]()
        for number, beat in enumerate(itertools.count(replay.beat_after(start_ns)), _FIRST_FRAME):
            (points,) = firmware_points(profile, [replay.radar_frame(beat, profile.raw_shape)])
            packet = demo_packet(number, points)
            sent_s = profile.active_s + _PROCESSING_S + len(packet) * _BYTE_S
            sleep_until(replay.monotonic_ns(beat) + round(1e9 * sent_s) + replay.late_ns())
            if self._stopped.is_set() or replay.faults.records_nothing:
                break
            if replay.faults.unplugged(replay.monotonic_ns(beat) - start_ns):
                self.firmware.unplug()
                break
            if replay.rng.random() < replay.faults.lost_packets:
                packet = packet[: replay.rng.integers(1, len(packet) - 8)]
            else:
                beats.append(beat)
            with suppress(BlockingIOError):  # nobody reads, and a UART does not wait
                os.write(self._port, packet)
        replay.save_truth(beats)


class EmulatedPointCloud(PointCloudDriver):
    def __init__(self, device: Device, rendering: Path) -> None:
        super().__init__(device)
        self._rendering = rendering
        self.board: Board | None = None

    def prepare(self, seconds: float) -> Readiness:
        replay = Replay(self._rendering, self.device.name, self.profile.frame_period_s)
        replay.check_radar(self.profile.raw_shape)
        readiness = super().prepare(seconds)
        readiness.settings["device"] = "simulated"
        return readiness

    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        begin_scene(self._rendering, self.device.clock, start_ns)
        super().record(stream, start_ns, stop)

    def close(self) -> None:
        super().close()
        if self.board:
            self.board.close()
        self.board = None

    def _connect(self) -> str:
        self.board = self.board or Board(self._rendering, self.device.name, self.profile)
        self.config = self.config.model_copy(update=self.board.wiring)
        return super()._connect()
