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


class Firmware:
    """`start(frames)` is called when samples or points begin to leave; 0 is no end."""

    def __init__(self, start: Callable[[int], None], stop: Callable[[], None]) -> None:
        self._start, self._stop = start, stop
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.path = os.ttyname(self._slave)
        self.settings: dict[str, list[str]] = {}
        self.running = False
        self._unplugged = threading.Event()
        os.write(self._master, f"***\n\rxWR68xx MMW Demo 03.05.00.04\n\r***\n\r{PROMPT}".encode())
        self._thread = threading.Thread(target=self._serve, name="firmware", daemon=True)
        self._thread.start()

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
                    answer = "\n\r".join([line, *self._answer(*line.split()), PROMPT])
                    os.write(self._master, answer.encode())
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
        elif command in (*_NEEDED, *_OPTIONAL.split()):
            self.settings[command] = list(arguments)
        else:
            return [f"'{command}' is not recognized as a CLI command"]
        return ["Done"]

    def _sensor_start(self) -> list[str]:
        if self.running or any(command not in self.settings for command in _NEEDED):
            return [
                "Error: Full configuration must be provided before sensor can be started",
                "Error -1",
            ]
        self.running = True
        samples = self.settings.get("lvdsStreamCfg", ["0"] * 4)[2] == "1"
        if samples or self.settings.get("guiMonitor", ["0"] * 2)[1] != "0":
            self._start(int(self.settings["frameCfg"][3]))
        return ["Debug: Init Calibration Status = 0x1ffe", "Done"]
