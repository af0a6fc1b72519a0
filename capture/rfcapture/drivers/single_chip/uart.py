"""The command line of TI's mmWave SDK demo firmware."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import serial

from rfcore.errors import RigError
from rfradar import Profile

_PROMPT = b"mmwDemo:/>"
_HALTED = re.compile(rb"Exception: [ -~]+, line \d+\.")
_L3_KIB = {"1642": 768, "6843": 768, "1843": 1024}
STREAM_ADC = "lvdsStreamCfg -1 0 1 0"  # TI's Visualizer exports its files with this switched off
SEND_POINTS = "guiMonitor -1 1 0 0 0 0 0"  # with their SNR; plots would overload the port


class HaltedError(RigError):
    """The firmware answers no more until it is reset."""


def memory_problems(profile: Profile) -> list[str]:
    """The demo keeps a whole frame's range spectra in the chip's L3 memory."""
    range_bins = 1 << (profile.samples - 1).bit_length() - profile.real
    cube_kib = 4 * range_bins * profile.chirps * profile.loops * profile.receivers // 1024
    return [
        f"A frame needs {cube_kib:,} KiB of the chip's memory, which has {most:,}. Use fewer loops "
        "or samples."
        for chip, most in _L3_KIB.items()
        if chip in profile.board and cube_kib > most
    ]


def setup_commands(cfg: str, output: str = STREAM_ADC) -> list[str]:
    """The lines of a .cfg file to send before a take with no end. `output` replaces its own."""
    commands = ["sensorStop", "flushCfg"]
    for line in cfg.splitlines():
        words = line.partition("%")[0].partition("#")[0].split()
        if not words or words[0] in ("sensorStop", "flushCfg", "sensorStart", output.split()[0]):
            continue
        if words[0] == "frameCfg":
            words[4] = "0"  # a file's frame count would end the take early
        commands.append(" ".join(words))
    return [*commands, output]


def serial_ports() -> str:
    """By names that last from one boot to the next."""
    return ", ".join(map(str, sorted(Path("/dev/serial/by-id").glob("*")))) or "none"


class CommandPort:
    def __init__(self, path: str, timeout_s: float = 5) -> None:
        self.path = path
        try:
            self._serial = serial.Serial(path, 115_200, timeout=timeout_s, exclusive=True)
        except serial.SerialException as error:
            raise RigError(
                f"Cannot open the radar's command port {path}: {error}. Plug it in, close other "
                "programs that use it and add this user to the dialout group."
            ) from error

    def send(self, command: str) -> str:
        """The firmware's answer. Anything but `Done` raises `RigError`."""
        try:
            self._serial.read(self._serial.in_waiting)  # the boot banner may be waiting
            self._serial.write(command.encode() + b"\n")
            answer = self._answer(command.encode())
        except (serial.SerialException, OSError) as error:
            raise RigError(f"Lost the radar's port {self.path}. Check its USB cable.") from error
        if halted := _HALTED.search(answer):
            raise HaltedError(
                f"The radar on {self.path} halted at `{command}`, saying: {halted[0].decode()} "
                "It does so when channelCfg, adcCfg or lowPower have changed since it was switched "
                "on. Press its reset button."
            )
        if not answer.endswith(_PROMPT):
            raise HaltedError(
                f"The radar on {self.path} did not answer `{command}`. Use the lower-numbered "
                "(or 'Enhanced') port, flash the SDK's demo firmware and press the reset button."
            )
        lines = answer.removesuffix(_PROMPT).decode(errors="replace").splitlines()
        lines = [line.strip() for line in lines if line.strip()]
        if "Done" not in lines or any(line.startswith("Error") for line in lines):
            raise RigError(
                f"The radar on {self.path} refused `{command}`: {'; '.join(lines)}. Use a .cfg "
                "file for this board and SDK version, and reset the board after changing it."
            )
        return "; ".join(lines)

    @contextmanager
    def chirping(self) -> Iterator[None]:
        """Start the radar, and stop it afterwards. Of two errors, the first is the cause."""
        try:
            self.send("sensorStart")
            yield
        except HaltedError:
            raise
        except BaseException:
            with suppress(RigError):
                self.send("sensorStop")
            raise
        self.send("sensorStop")

    def _answer(self, echo: bytes) -> bytes:
        """What follows the echo. A prompt before that belongs to the banner."""
        heard, deadline = b"", time.monotonic() + self._serial.timeout
        while True:
            answer = heard.partition(echo)[2]
            if answer.endswith(_PROMPT) or _HALTED.search(answer) or time.monotonic() > deadline:
                return answer
            heard += self._serial.read(self._serial.in_waiting or 1)

    def close(self) -> None:
        with suppress(serial.SerialException, OSError):
            self._serial.close()
