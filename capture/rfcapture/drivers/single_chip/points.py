"""The driver of a single-chip radar on USB alone, whose demo firmware sends points."""

import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing

import serial

from rfcapture.devices import RadarConfig
from rfcapture.drivers.interface import Device, Driver, Peek, Readiness, Step
from rfcapture.drivers.single_chip.uart import (
    SEND_POINTS,
    CommandPort,
    memory_problems,
    serial_ports,
    setup_commands,
)
from rfcapture.drivers.steps import try_steps
from rfcapture.streamfiles import StreamWriter, append
from rfcore.errors import RigError
from rfradar.points.clouds import POINTS_FILE, Clouds
from rfradar.points.uart import Packet, PacketReader

BAUD = 921_600
BYTES_PER_S = BAUD / 10
_PROCESSING_NS = 20_000_000  # a bound on the firmware's time between the last chirp and sending
_SILENCE_S = 2
_NO_DATA = "The radar sends no points. Check that `data_uart` in rig.toml is its data port."


class PointCloudDriver(Driver):
    def __init__(self, device: Device) -> None:
        super().__init__(device)
        assert device.profile and isinstance(device.config, RadarConfig)
        self.profile, self.config = device.profile, device.config
        self._held = ExitStack()  # the ports, from `arm` to the end of `record`
        self._latest: Packet | None = None

    def prepare(self, seconds: float) -> Readiness:
        if not (problems := memory_problems(self.profile)):
            with self._held:
                self._connect()
                self._configure()
                self._trial()  # the firmware checks its config only when it starts
        return Readiness({"device": self.config.uart}, BYTES_PER_S, problems=tuple(problems))

    def arm(self, stream: StreamWriter, seconds: float | None) -> None:
        period_ns = round(self.profile.frame_period_s * 1e9)
        stream.describe(
            kind="points", payload=POINTS_FILE, period_ns=period_ns, stamp_error_ns=_PROCESSING_NS
        )
        try:
            self._connect()
            self._configure()
        except BaseException:
            self.close()
            raise

    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        path = stream.folder / POINTS_FILE
        with self._held:
            path.touch()
            if stop.wait((start_ns - self.device.clock.now_ns()) / 1e9):
                return
            self._held.callback(setattr, self, "_latest", None)
            with closing(self._packets(stop)) as packets:
                for packet, stamp_ns in packets:
                    append(path, Clouds.of([packet.points]).to_bytes(stream.frames))
                    stream.add_frame(stamp_ns, packet.frame_number)
                    self._latest = packet

    def peek(self) -> Peek | None:
        packet = self._latest
        return Peek("points", packet.frame_number, packet.points.tobytes()) if packet else None

    def finish(self, stream: StreamWriter) -> None:
        """Nothing is left to do: points are written before their frame is logged."""

    def diagnose(self) -> Iterator[Step]:
        with self._held:
            yield from try_steps(
                ("open the ports", self._connect),
                ("configure the radar", self._configure),
                ("record a trial", self._trial),
            )

    def close(self) -> None:
        self._held.close()

    def _connect(self) -> str:
        config = self.config
        if not (config.uart and config.data_uart):
            raise RigError(
                f"It needs `uart` and `data_uart` in rig.toml. Serial ports here: {serial_ports()}."
            )
        self._commands = self._held.enter_context(closing(CommandPort(config.uart)))
        try:
            port = serial.Serial(config.data_uart, BAUD, timeout=0.05, exclusive=True)
        except serial.SerialException as error:
            raise RigError(
                f"Cannot open the radar's data port {config.data_uart}: {error}. "
                f"Serial ports here: {serial_ports()}."
            ) from error
        self._data = self._held.enter_context(port)
        return f"{config.uart} and {config.data_uart}"

    def _configure(self) -> str:
        commands = setup_commands(self.device.config_text, SEND_POINTS)
        for command in commands:
            self._commands.send(command)
        return f"{len(commands)} commands accepted"

    def _trial(self) -> str:
        with closing(self._packets(threading.Event())) as packets:
            return f"a frame of {len(next(packets)[0].points)} points"

    def _packets(self, stop: threading.Event) -> Generator[tuple[Packet, int], None, None]:
        """Run the radar until `stop`. Yield each packet, and the latest time of its first chirp."""
        reader, silence_s = PacketReader(), _SILENCE_S + 2 * self.profile.frame_period_s
        self._data.reset_input_buffer()
        with self._commands.chirping():
            heard = time.monotonic()
            while not stop.is_set():
                data, now_ns = self._read(), self.device.clock.now_ns()
                for packet in reader.feed(data):
                    heard = time.monotonic()
                    taken_s = self.profile.active_s + packet.size_bytes / BYTES_PER_S
                    yield packet, now_ns - round(1e9 * taken_s)
                if time.monotonic() > heard + silence_s:
                    raise RigError(_NO_DATA)

    def _read(self) -> bytes:
        try:
            return self._data.read(self._data.in_waiting or 1)
        except OSError as error:
            raise RigError("The radar was unplugged: check its USB cable.") from error
