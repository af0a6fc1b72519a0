"""A Raspberry Pi Camera Module 3, in place of the picamera2 package."""

import threading
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, ClassVar

from rfrig.emulators.sensor import Sensor

CONNECTOR = "/base/soc/i2c0mux/i2c@1/imx708@1a"
_LINE_US = 13  # an exposure is a whole number of the sensor's lines


def picamera2(sensor: Sensor) -> Any:
    """What `import picamera2` gives, with its `encoders` and `outputs`."""

    class Picamera2(_Camera):
        @staticmethod
        def global_camera_info() -> list[dict[str, Any]]:
            return [{"Model": "imx708", "Id": CONNECTOR, "Num": 0}] if sensor.plugged_in else []

        def __init__(self, camera_num: int = 0) -> None:
            super().__init__(sensor)

    return SimpleNamespace(
        Picamera2=Picamera2,
        encoders=SimpleNamespace(H264Encoder=_Encoder),
        outputs=SimpleNamespace(Output=SimpleNamespace),
    )


class _Encoder:
    def __init__(
        self, bitrate: int, repeat: bool, iperiod: int, profile: str, framerate: float = 30
    ) -> None:
        # A Pi 5's LibavH264Encoder shares the bit rate out among `framerate` frames a second.
        self.frame_bits = bitrate / framerate
        self.firsttimestamp: int | None = None  # microseconds


class _Camera:
    sensor_modes: ClassVar = [
        {
            "size": (1536, 864),
            "fps": 120.13,
            "bit_depth": 10,
            "crop_limits": (768, 432, 3072, 1728),
        },
        {"size": (2304, 1296), "fps": 56.03, "bit_depth": 10, "crop_limits": (0, 0, 4608, 2592)},
        {"size": (4608, 2592), "fps": 14.35, "bit_depth": 10, "crop_limits": (0, 0, 4608, 2592)},
    ]
    camera_controls: ClassVar = {"AfMode": (0, 2, 0), "LensPosition": (0.0, 32.0, 1.0)}

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._configuration: dict[str, Any] = {}
        self._stopped = threading.Event()
        self._running = False

    def create_video_configuration(self, **parts: Any) -> dict[str, Any]:
        return parts

    def configure(self, configuration: dict[str, Any]) -> None:
        self._configuration = configuration

    def camera_configuration(self) -> dict[str, Any]:
        return self._configuration

    def start(self) -> None:
        self._running = True

    def capture_metadata(self) -> dict[str, Any]:
        if not self._running:
            raise RuntimeError("the camera has not been started")
        controls, size = (
            self._configuration["controls"],
            self._configuration["sensor"]["output_size"],
        )
        return {
            "ExposureTime": controls["ExposureTime"] // _LINE_US * _LINE_US,
            "AnalogueGain": controls.get("AnalogueGain", 2.0),
            "LensPosition": controls["LensPosition"],
            "ScalerCrop": next(m["crop_limits"] for m in self.sensor_modes if m["size"] == size),
        }

    def start_encoder(self, encoder: _Encoder, output: Any) -> None:
        threading.Thread(target=self._encode, args=(encoder, output), daemon=True).start()

    def stop_encoder(self) -> None:
        self._stopped.set()

    def close(self) -> None:
        self._running = False

    def _encode(self, encoder: _Encoder, output: Any) -> None:
        half_us, decodable = self.capture_metadata()["ExposureTime"] // 2, False
        with suppress(OSError):  # a loose ribbon cable just goes quiet
            for exposure in self._sensor.exposures():
                if self._stopped.is_set():
                    return
                if decodable := not exposure.damaged and (decodable or exposure.key):
                    stamp_us = exposure.middle_ns // 1000 + half_us
                    encoder.firsttimestamp = encoder.firsttimestamp or stamp_us
                    since_us = stamp_us - encoder.firsttimestamp
                    output.outputframe(exposure.data, exposure.key, since_us, None, False)
