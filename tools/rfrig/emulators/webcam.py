"""A UVC webcam, in place of sysfs, the control ioctls and FFmpeg's V4L2 input."""

import errno
import os
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import Self

import av

from rfcapture.drivers.camera.usb import Control, Linux, UsbCamera
from rfrig.emulators.sensor import Sensor

# Lowest, highest and default value. Like most webcams it wakes with every automatic on.
_LIMITS = {
    Control.AUTOFOCUS: (0, 1, 1),
    Control.EXPOSURE_MODE: (0, 3, 3),
    Control.EXPOSURE_SLOWS_RATE: (0, 1, 1),
    Control.EXPOSURE: (3, 2047, 250),
    # Some Logitech C920s report these two defaults, which lie outside their ranges.
    Control.FOCUS: (0, 250, 8189),
    Control.ZOOM: (100, 500, 57343),
    Control.GAIN: (0, 255, 0),
}
_AT_POWER_ON = {c: usual if usual <= high else low for c, (low, high, usual) in _LIMITS.items()}


class Webcam(Linux):
    def __init__(self, sensor: Sensor, serial: str, bus: int) -> None:
        self.sensor = sensor
        self._usb = UsbCamera("/dev/null", "Simulated webcam", serial, f"{bus}-1", 480)
        self._values = dict(_AT_POWER_ON)

    def cameras(self) -> list[UsbCamera]:
        return [self._usb] if self.sensor.plugged_in else []

    def stamps_exposure_start(self) -> bool:
        return False

    def limits(self, path: str, control: Control) -> tuple[int, int, int] | None:
        return _LIMITS.get(control)

    def get(self, path: str, control: Control) -> int:
        return self._values[control]

    def set(self, path: str, control: Control, value: int) -> None:
        automatic = {
            Control.FOCUS: self._values[Control.AUTOFOCUS],
            Control.EXPOSURE: self._values[Control.EXPOSURE_MODE] != 1,
        }
        if automatic.get(control):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        self._values[control] = value

    def open(self, path: str, options: Mapping[str, str]) -> Self:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._values = dict(_AT_POWER_ON)

    def demux(self) -> Iterator[av.Packet]:
        for exposure in self.sensor.exposures():
            packet = av.Packet(exposure.data)
            end_ns = exposure.middle_ns + self._values[Control.EXPOSURE] * 100_000 // 2
            packet.pts = (end_ns + exposure.late_ns) // 1000
            packet.time_base = Fraction(1, 1_000_000)
            packet.is_keyframe, packet.is_corrupt = exposure.key, exposure.damaged
            yield packet
