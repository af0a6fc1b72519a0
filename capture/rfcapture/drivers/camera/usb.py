"""USB cameras as Linux shows them: sysfs for who they are, ioctls for their controls."""

import errno
import fcntl
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import av

_GET, _SET, _QUERY = 0xC008561B, 0xC008561C, 0xC0445624  # VIDIOC_G_CTRL, _S_CTRL, _QUERYCTRL
_VALUE = struct.Struct("=Ii")
_LIMITS = struct.Struct("=II32siiiiI8x")  # id, type, name, minimum, maximum, step, default, flags
_DISABLED = 1


class Control(IntEnum):
    GAIN = 0x980913
    EXPOSURE_MODE = 0x9A0901  # 1 is manual
    EXPOSURE = 0x9A0902  # in 100 us
    EXPOSURE_SLOWS_RATE = 0x9A0903
    FOCUS = 0x9A090A
    AUTOFOCUS = 0x9A090C
    ZOOM = 0x9A090D


@dataclass(frozen=True)
class UsbCamera:
    path: str  # /dev/videoN, valid until it is unplugged
    name: str
    serial: str  # many webcams have none, or all have the same
    port: str  # such as 1-4.2: bus 1, port 4, then port 2 of a hub
    megabits_per_s: float


class Linux:
    """All that the V4L2 camera takes from the system, which an emulator replaces."""

    def __init__(self, sysfs: Path = Path("/sys")) -> None:
        self._sysfs = sysfs

    def cameras(self) -> list[UsbCamera]:
        found = []
        for entry in sorted(self._sysfs.glob("class/video4linux/video*")):
            usb = (entry / "device").resolve().parent
            # A camera's second node carries metadata; other nodes are no USB device at all.
            if _attribute(entry / "index") == "0" and (speed := _attribute(usb / "speed")):
                name, serial = _attribute(entry / "name"), _attribute(usb / "serial")
                found.append(UsbCamera(f"/dev/{entry.name}", name, serial, usb.name, float(speed)))
        return found

    def stamps_exposure_start(self) -> bool:
        """Otherwise uvcvideo stamps a frame's first packet, which follows the exposure."""
        return _attribute(self._sysfs / "module/uvcvideo/parameters/hwtimestamps") in ("1", "Y")

    def limits(self, path: str, control: Control) -> tuple[int, int, int] | None:
        """The (lowest, highest, default) value, or None if the camera lacks the control."""
        try:
            answer = self.ioctl(path, _QUERY, _LIMITS.pack(control, 0, b"", 0, 0, 0, 0, 0))
        except OSError as error:
            if error.errno == errno.EINVAL:
                return None
            raise
        *_, lowest, highest, _, default, flags = _LIMITS.unpack(answer)
        return None if flags & _DISABLED else (lowest, highest, default)

    def get(self, path: str, control: Control) -> int:
        return int(_VALUE.unpack(self.ioctl(path, _GET, _VALUE.pack(control, 0)))[1])

    def set(self, path: str, control: Control, value: int) -> None:
        self.ioctl(path, _SET, _VALUE.pack(control, value))

    def ioctl(self, path: str, request: int, argument: bytes) -> bytes:
        with Path(path).open("r+b", buffering=0) as node:
            return fcntl.ioctl(node, request, argument)

    def open(self, path: str, options: Mapping[str, str]) -> Any:
        """A PyAV container whose packets carry the kernel's monotonic stamps."""
        return av.open(path, format="v4l2", options=dict(options))


def _attribute(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
