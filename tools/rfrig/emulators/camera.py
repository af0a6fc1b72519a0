"""The camera driver in front of an emulated camera."""

import threading
import zlib
from array import array
from pathlib import Path

from rfcapture.devices import CameraConfig
from rfcapture.drivers.camera.driver import CameraDriver
from rfcapture.drivers.camera.picamera import PiCamera
from rfcapture.drivers.camera.source import Camera, Shot
from rfcapture.drivers.camera.v4l2 import V4l2Camera
from rfcapture.drivers.camera.video import VideoWriter
from rfcapture.drivers.interface import Device, Readiness
from rfcapture.streamfiles import StreamWriter
from rfrig.emulators.picamera import picamera2
from rfrig.emulators.replay import begin_scene
from rfrig.emulators.sensor import Sensor
from rfrig.emulators.webcam import Webcam


class EmulatedCamera(CameraDriver):
    """A network camera of the rig is played by a webcam."""

    def __init__(self, device: Device, rendering: Path) -> None:
        assert isinstance(device.config, CameraConfig)
        self._rendering = rendering
        self._sensor = Sensor(rendering, device.name, device.config.fps)
        self._beats = array("q")
        config = device.config.model_copy(update={"codec": "h264", "latency_s": 0.0, "device": ""})
        camera: Camera
        if config.driver == "picamera2":
            camera = PiCamera(config, lambda: picamera2(self._sensor))
        else:
            webcam = Webcam(self._sensor, device.name, bus=zlib.crc32(device.name.encode()))
            camera = V4l2Camera(config.model_copy(update={"device": device.name}), webcam)
        super().__init__(device, camera)

    def prepare(self, seconds: float) -> Readiness:
        _ = self._sensor.path  # or else it says what is missing
        return super().prepare(seconds)

    def arm(self, stream: StreamWriter, seconds: float | None) -> None:
        self._sensor.hold()
        super().arm(stream, seconds)

    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        sensor, self._beats = self._sensor, array("q")
        sensor.begin(begin_scene(self._rendering, self.device.clock, start_ns))
        assert sensor.replay
        try:
            super().record(stream, start_ns, stop)
        finally:
            sensor.replay.save_truth(self._beats, sensor.dropped, sensor.overrun)
            sensor.end()

    def _store(self, shot: Shot, stream: StreamWriter, video: VideoWriter) -> None:
        super()._store(shot, stream, video)
        replay = self._sensor.replay
        assert replay
        self._beats.append(replay.beat_after(shot.monotonic_ns - round(0.75 * replay.period_ns)))
