"""The command line of TI's mmWave SDK demo firmware."""

from contextlib import suppress
from pathlib import Path

import serial

from rfcore.errors import RigError

_PROMPT = b"mmwDemo:/>"
STREAM_ADC = "lvdsStreamCfg -1 0 1 0"  # TI's Visualizer exports its files with this switched off
SEND_POINTS = "guiMonitor -1 1 0 0 0 0 0"  # with their SNR; plots would overload the port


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
            # The answer follows the echo; a prompt before that belongs to the banner.
            self._serial.read_until(command.encode())
            answer = self._serial.read_until(_PROMPT)
        except (serial.SerialException, OSError) as error:
            raise RigError(f"Lost the radar's port {self.path}. Check its USB cable.") from error
        if not answer.endswith(_PROMPT):
            raise RigError(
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

    def close(self) -> None:
        with suppress(serial.SerialException, OSError):
            self._serial.close()
