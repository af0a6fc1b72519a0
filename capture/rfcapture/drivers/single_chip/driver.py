"""The driver of a single-chip radar behind a DCA1000."""

import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from ipaddress import IPv4Address
from pathlib import Path

from rfcapture.devices import RadarConfig
from rfcapture.drivers.interface import Device, Driver, Peek, Readiness, Step
from rfcapture.drivers.single_chip.assembly import Assembly
from rfcapture.drivers.single_chip.card import BYTES_PER_S, USABLE_SHARE, Card, Code, Link
from rfcapture.drivers.single_chip.receiver import Receiver
from rfcapture.drivers.single_chip.uart import (
    CommandPort,
    HaltedError,
    memory_problems,
    serial_ports,
    setup_commands,
)
from rfcapture.drivers.steps import try_steps
from rfcapture.streamfiles import StreamWriter, read_frames
from rfcore.errors import RigError

DATA_FILE = "adc_data.bin"
_DRAIN_S = 2.5  # the card holds its last packet back for 2 s
_REORDER_NS = 150_000_000  # how long a frame waits for late packets before it is logged
_SILENCE_S = 2
_BOOT_S = 1.0
_STALL_S = 0.04  # the socket must hold what arrives while the node is busy for this long
_NO_DATA = (
    "The DCA1000 sends no data. Check the ribbon cable to the radar, and that no firewall blocks "
    "the data port."
)


class SingleChipDriver(Driver):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        assert device.profile and isinstance(device.config, RadarConfig)
        self.profile, self.config = device.profile, device.config
        self._held = ExitStack()  # the ports, from `arm` to the end of `record`
        self._socket_bytes = 0
        self._whole_pair: tuple[Path, int] | None = None  # the file, and the earlier frame

    def prepare(self, seconds: float) -> Readiness:
        problems = memory_problems(self.profile)
        with self._held:
            self._connect()
            settings = {"device": self.config.uart, "fpga_version": self._card.version()}
            if not problems:
                self._try_config()
        rate, limit = self.profile.bytes_per_s, max(BYTES_PER_S.values())
        if rate > USABLE_SHARE * limit:
            problems.append(
                f"The profile makes {rate * 8e-6:.0f} Mbit/s and a DCA1000 safely sends "
                f"{USABLE_SHARE * limit * 8e-6:.0f}. Use fewer loops or a longer frame period."
            )
        needed = max(2 * self.profile.frame_bytes, round(rate * _STALL_S))
        if self._socket_bytes < needed:
            problems.append(
                f"Its socket buffer has {self._socket_bytes:,} bytes and needs {needed:,}. On the "
                f"node, run: sudo sysctl -w net.core.rmem_max={max(needed, 1 << 26)}"
            )
        return Readiness(settings, rate, problems=tuple(problems))

    def arm(self, stream: StreamWriter, seconds: float | None) -> None:
        stream.describe(payload=DATA_FILE, period_ns=round(self.profile.frame_period_s * 1e9))
        try:
            self._connect()
            self._configure()
        except BaseException:
            self.close()
            raise

    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        with self._held, (stream.folder / DATA_FILE).open("wb") as file:
            if stop.wait((start_ns - self.device.clock.now_ns()) / 1e9):
                return
            assembly = Assembly(file.fileno(), self.profile, time.monotonic_ns())
            self._held.callback(setattr, self, "_whole_pair", None)
            self._stream(assembly, stop, stream)
            assembly.complete_last_frame()
            frames = range(len(assembly.first_chirp_ns))
            stream.set_frames(
                [self.device.clock.from_monotonic(ns) for ns in assembly.first_chirp_ns],
                frames,
                [assembly.missing_bytes[frame] for frame in frames],
            )
            for fault in self._card.faults():
                stream.fault(f"During the take {fault}.")
            if not frames and not stream.faults:
                stream.fault(_NO_DATA)
            if assembly.strays:
                stream.fault(f"{assembly.strays} packets had impossible byte counts.")

    def peek(self) -> Peek | None:
        if not (pair := self._whole_pair):
            return None
        (path, first), size = pair, self.profile.frame_bytes
        with path.open("rb") as file:
            loops = [
                os.pread(file.fileno(), size // self.profile.loops, frame * size)
                for frame in (first, first + 1)
            ]
        return Peek("dca1000", first, b"".join(loops))

    def finish(self, stream: StreamWriter) -> None:
        path = stream.folder / DATA_FILE
        if stream.interrupted and path.exists():
            whole = path.stat().st_size // self.profile.frame_bytes
            frames = min(whole, len(read_frames(stream.folder)))
            os.truncate(path, frames * self.profile.frame_bytes)
            stream.keep_frames(frames)

    def diagnose(self) -> Iterator[Step]:
        def trial() -> str:
            stop = threading.Event()
            threading.Timer(0.5 + 3 * self.profile.frame_period_s, stop.set).start()
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                assembly = Assembly(nowhere.fileno(), self.profile, time.monotonic_ns())
                self._stream(assembly, stop, None)
            if not assembly.end:
                raise RigError(" ".join([_NO_DATA, *self._card.faults()]))
            return f"{assembly.end:,} bytes, of which {assembly.missing_bytes.total():,} were lost"

        with self._held:
            yield from try_steps(
                ("open the ports", self._connect),
                ("reach the DCA1000", lambda: f"FPGA version {self._card.version()}"),
                ("configure radar and card", self._try_config),
                ("record a trial", trial),
            )

    def close(self) -> None:
        self._held.close()

    def _connect(self) -> str:
        config = self.config
        if not (config.uart and _is_ipv4(config.address) and _is_ipv4(config.host_address)):
            raise RigError(
                "It needs `address`, `host_address` and `uart` in rig.toml. A new DCA1000 is "
                f"192.168.33.180 and sends to 192.168.33.30. Serial ports here: {serial_ports()}."
            )
        link = Link(config.address, config.host_address, config.command_port, config.data_port)
        self._uart = self._held.enter_context(closing(CommandPort(config.uart)))
        self._card = self._held.enter_context(closing(Card(link)))
        self._receiver = self._held.enter_context(closing(Receiver(link, self.profile.bytes_per_s)))
        self._socket_bytes = self._receiver.socket_bytes
        return f"{config.uart}, and a socket buffer of {self._socket_bytes:,} bytes"

    def _configure(self) -> str:
        commands = setup_commands(self.device.config_text)
        for command in commands:
            self._uart.send(command)
        self._card.configure(self.profile)
        return f"{len(commands)} commands accepted"

    def _try_config(self) -> str:
        """The firmware checks a config only when it starts."""

        def attempt() -> str:
            accepted = self._configure()
            with self._uart.chirping():
                return accepted

        try:
            return attempt()
        except HaltedError:
            self._card.ask(Code.RESET_RADAR)
            time.sleep(_BOOT_S)
            return f"{attempt()}, after a reset"

    def _stream(
        self, assembly: Assembly, stop: threading.Event, stream: StreamWriter | None
    ) -> None:
        """Receive from start to stop. The commands are slow, so another thread gives them."""
        for _ in self._receiver.take():
            pass  # left from an earlier run
        failed, silent = threading.Event(), False
        heard, silence_s = time.monotonic(), _SILENCE_S + 2 * self.profile.frame_period_s
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self._run_radar, stop, failed)
            try:
                while True:
                    done = running.done()
                    time.sleep(0.01)
                    for packets in self._receiver.take():
                        assembly.add(packets)
                        heard, silent = time.monotonic(), False
                    if stream:
                        self._log_settled(assembly, stream)
                        if not (silent or stop.is_set()) and time.monotonic() > heard + silence_s:
                            stream.fault(_NO_DATA)
                            silent = True
                    if done:
                        return running.result()
            finally:
                failed.set()

    def _run_radar(self, stop: threading.Event, failed: threading.Event) -> None:
        self._card.ask(Code.START)  # the card first, so that its byte 0 begins a frame
        try:
            with self._uart.chirping():
                while not (stop.wait(0.1) or failed.is_set()):
                    pass
            self._card.wait_until_complete(_DRAIN_S)
        finally:
            self._card.ask(Code.STOP)

    def _log_settled(self, assembly: Assembly, stream: StreamWriter) -> None:
        """Keep the frame log close behind the data, in case the process is killed."""
        for frame in range(stream.frames, assembly.end // self.profile.frame_bytes):
            stamp_ns, missing = assembly.first_chirp_ns[frame], assembly.missing_bytes[frame]
            if missing and time.monotonic_ns() < stamp_ns + _REORDER_NS:
                return
            stream.add_frame(self.device.clock.from_monotonic(stamp_ns), frame, missing)
            if frame and not (missing or assembly.missing_bytes[frame - 1]):
                self._whole_pair = stream.folder / DATA_FILE, frame - 1


def _is_ipv4(text: str) -> bool:
    try:
        return bool(IPv4Address(text))
    except ValueError:
        return False
