"""USB (UVC) cameras through V4L2."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rfcapture.devices import CameraConfig
from rfcapture.drivers.camera.source import Camera, Session, Shot
from rfcapture.drivers.camera.usb import Control, Linux, UsbCamera
from rfcapture.drivers.camera.video import explained
from rfcore.errors import RigError

_EXPOSURE_STEP_S = 1e-4
_PERIODIC_SHARE = 0.8  # of a USB bus, which is all that cameras may reserve
_BYTES_PER_PIXEL = {"mjpeg": 0.5, "h264": 0.1}  # what a camera reserves, on the generous side


class V4l2Camera(Camera):
    unknown_latency_s = 0.02  # the camera's own read-out and encoder

    def __init__(self, config: CameraConfig, system: Linux | None = None) -> None:
        super().__init__(config)
        self.system = system or Linux()

    def find(self) -> str:
        return _described(self._usb())

    @contextmanager
    def run(self) -> Iterator[Session]:
        config, usb = self.config, self._usb()
        options = {
            "input_format": config.codec,
            "video_size": f"{config.width}x{config.height}",
            "framerate": f"{config.fps:g}",
        }
        doing = (
            f"start {_described(usb)} (close other programs that use it, join the video group, "
            f"and check that it has {config.codec} at this size and room on its USB bus)"
        )
        self._lock(usb.path)
        with explained(doing):
            container = self.system.open(usb.path, options)
        with container:
            settings = self._lock(usb.path)  # again, because some cameras forget when they start
            half_ns = round((settings["exposure_s"] or 0) * 5e8)
            to_middle_ns = half_ns if self.system.stamps_exposure_start() else -half_ns
            needed = config.width * config.height * config.fps * _BYTES_PER_PIXEL[config.codec]
            bus = f"USB bus {usb.port.partition('-')[0]}"
            yield Session(
                config.codec,
                {"device": config.device, "model": usb.name, **settings},
                self._shots(container, to_middle_ns),
                {bus: (needed, usb.megabits_per_s * 1e6 / 8 * _PERIODIC_SHARE)},
            )

    def _usb(self) -> UsbCamera:
        wanted, cameras = self.config.device, self.system.cameras()
        matching = [usb for usb in cameras if wanted and wanted in (usb.serial, usb.port)]
        if len(matching) == 1:
            return matching[0]
        listed = "; ".join(map(_described, matching or cameras)) or "none"
        if matching:
            raise RigError(f"Several cameras are '{wanted}': {listed}. Set `device` to a port.")
        found = f"No camera is '{wanted}'" if wanted else "It has no `device` in rig.toml"
        raise RigError(
            f"{found}. Plugged in: {listed}. Check its cable, and set `device` to its serial "
            "number or port."
        )

    def _lock(self, path: str) -> dict[str, Any]:
        """Switch the automatics off and read back. A control that a camera lacks is None."""
        config = self.config
        wanted = {
            Control.AUTOFOCUS: 0,
            Control.EXPOSURE_MODE: 1,
            Control.EXPOSURE_SLOWS_RATE: 0,
            Control.EXPOSURE: max(1, round(config.exposure_s / _EXPOSURE_STEP_S)),
            Control.FOCUS: config.focus,
            Control.ZOOM: None,
            Control.GAIN: config.gain,
        }
        found = {}
        for control, value in wanted.items():
            if (limits := self.system.limits(path, control)) is None:
                continue
            lowest, highest, default = limits
            if value is None:  # some C920s state defaults that lie far outside their ranges
                value = default if lowest <= default <= highest else lowest
            value = round(value)
            if not lowest <= value <= highest:
                unit = _EXPOSURE_STEP_S if control == Control.EXPOSURE else 1
                raise RigError(
                    f"The camera's {control.name.lower()} goes from {lowest * unit:g} to "
                    f"{highest * unit:g}, and rig.toml asks for {value * unit:g}. Change it."
                )
            self.system.set(path, control, value)
            found[control] = self.system.get(path, control)
        if found.get(Control.AUTOFOCUS) or found.get(Control.EXPOSURE_MODE, 1) != 1:
            raise RigError(
                "The camera keeps its automatic focus or exposure on, so no calibration of it "
                "would last. Use a camera that can be locked."
            )
        exposure = found.get(Control.EXPOSURE)
        return {
            "exposure_s": None if exposure is None else round(exposure * _EXPOSURE_STEP_S, 6),
            **{c.name.lower(): found.get(c) for c in (Control.FOCUS, Control.ZOOM, Control.GAIN)},
        }

    def _shots(self, container: Any, to_middle_ns: int) -> Iterator[Shot]:
        jpeg, damaged = self.config.codec == "mjpeg", False
        for packet in container.demux():
            data = bytes(packet)
            if packet.is_corrupt or not data or (jpeg and not data.startswith(b"\xff\xd8")):
                damaged = True
                continue
            key = jpeg or packet.is_keyframe
            if damaged := damaged and not key:
                continue
            stamp_ns = int(packet.pts * packet.time_base * 10**9)
            if abs(stamp_ns - time.monotonic_ns()) > 600e9:
                raise RigError(
                    "The camera's frames are not stamped with the monotonic clock. Load uvcvideo "
                    "without its `clock` option."
                )
            yield Shot(data, key, stamp_ns + to_middle_ns)


def _described(usb: UsbCamera) -> str:
    return f"{usb.name} (serial number {usb.serial or 'none'}, port {usb.port})"
