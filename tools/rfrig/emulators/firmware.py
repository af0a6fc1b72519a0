"""The command line of TI's demo firmware, on a pseudo-terminal."""

import os
import select
import threading
import tty
from collections.abc import Callable

PROMPT = "mmwDemo:/>"
_NEEDED = ("dfeDataOutputMode", "channelCfg", "adcCfg", "profileCfg", "chirpCfg", "frameCfg")
_OPTIONAL = (
    "adcbufCfg lowPower guiMonitor cfarCfg multiObjBeamForming clutterRemoval calibDcRangeSig "
    "extendedMaxVelocity bpmCfg lvdsStreamCfg compRangeBiasAndRxChanPhase CQRxSatMonitor "
    "measureRangeBiasAndRxChanPhase CQSigImgMonitor analogMonitor aoaFovCfg cfarFovCfg calibData "
    "peakGrouping nearFieldCfg"
)
_WITH_BPM = ("iwr6843isk", "xwr1642boost")  # SDK 3.5's xwr18xx and xwr64xx demos lack the command


class Firmware:
    """`start(frames)` is called when samples or points begin to leave; 0 is no end."""

    def __init__(
        self, start: Callable[[int], None], stop: Callable[[], None], board: str = "iwr6843isk"
    ) -> None:
        self._start, self._stop, self._board = start, stop, board
        self._opened_with: list[list[str] | None] | None = None
        self._halted = False
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.path = os.ttyname(self._slave)
        self.settings: dict[str, list[str]] = {}
        self.running = False
        self._unplugged = threading.Event()
        os.write(self._master, f"***\n\rxWR68xx MMW Demo 03.05.00.04\n\r***\n\r{PROMPT}".encode())
        self._thread = threading.Thread(target=self._serve, name="firmware", daemon=True)
        self._thread.start()

    def reset(self) -> None:
        self.settings, self.running, self._opened_with, self._halted = {}, False, None, False
        self._stop()

    def unplug(self) -> None:
        self._unplugged.set()

    def close(self) -> None:
        self.unplug()
        self._thread.join()

    def _serve(self) -> None:
        typed = b""
        while not self._unplugged.is_set():
            if select.select([self._master], [], [], 0.05)[0]:
                *lines, typed = (typed + os.read(self._master, 4096)).split(b"\n")
                for line in map(bytes.decode, lines):
                    if not self._halted:
                        answer = [
                            line,
                            *self._answer(*line.split()),
                            "" if self._halted else PROMPT,
                        ]
                        os.write(self._master, "\n\r".join(answer).encode())
        os.close(self._master)
        os.close(self._slave)

    def _answer(self, command: str = "%", *arguments: str) -> list[str]:
        if command.startswith("%"):
            return ["Skipped"]
        if command == "sensorStart":
            return self._sensor_start()
        if command == "sensorStop":
            was_running, self.running = self.running, False
            self._stop()
            return ["Done"] if was_running else ["Ignored: Sensor is already stopped", "Done"]
        if command == "flushCfg":
            self.settings = {}
        elif command in (*_NEEDED, *_OPTIONAL.split()) and (
            command != "bpmCfg" or self._board in _WITH_BPM
        ):
            self.settings[command] = list(arguments)
        else:
            return [f"'{command}' is not recognized as a CLI command"]
        return ["Done"]

    def _cube_bytes(self) -> int:
        first, last, loops = map(int, self.settings["frameCfg"][:3])
        range_bins = 1 << (int(self.settings["profileCfg"][9]) - 1).bit_length()
        receivers = int(self.settings["channelCfg"][0]).bit_count()
        return 4 * range_bins * (last - first + 1) * loops * receivers

    def _sensor_start(self) -> list[str]:
        if self.running or any(command not in self.settings for command in _NEEDED):
            return [
                "Error: Full configuration must be provided before sensor can be started",
                "Error -1",
            ]
        # MmwDemo_CLISensorStart of mmw_cli.c asserts that these are those of the first start.
        fixed = [self.settings.get(name) for name in ("channelCfg", "adcCfg", "lowPower")]
        if fixed != (self._opened_with or fixed):
            self._halted = True
            return ["Exception: ./mss/mmw_cli.c, line 288."]
        self._opened_with = fixed
        if self._cube_bytes() > (1024 if "1843" in self._board else 768) << 10:
            return ["Error -1"]  # the object detection chain finds no room in L3
        self.running = True
        samples = self.settings.get("lvdsStreamCfg", ["0"] * 4)[2] == "1"
        if samples or self.settings.get("guiMonitor", ["0"] * 2)[1] != "0":
            self._start(int(self.settings["frameCfg"][3]))
        return ["Debug: Init Calibration Status = 0x1ffe", "Done"]
