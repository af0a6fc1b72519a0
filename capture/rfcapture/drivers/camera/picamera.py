"""Raspberry Pi cameras through picamera2."""

import importlib
import queue
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rfcapture.devices import CameraConfig
from rfcapture.drivers.camera.source import Camera, Session, Shot
from rfcore.errors import RigError

_FOCUS_DIOPTRES = 0.25  # 4 m
_BITS_PER_PIXEL = 0.5  # about 5 Mbit/s for 720p at 10 fps
_SETTLING_FRAMES = 8  # a lens and a sensor follow a new setting within these
_SILENCE_S = 3


def _installed() -> Any:
    try:
        for part in ("picamera2.encoders", "picamera2.outputs"):
            importlib.import_module(part)
        return importlib.import_module("picamera2")
    except ImportError as error:
        raise RigError(
            "picamera2 cannot be imported. Run `sudo apt install python3-picamera2`, and make the "
            "node's environment with --system-site-packages."
        ) from error


class PiCamera(Camera):
    unknown_latency_s = 0.0  # the stamp is that of the sensor's first row

    def __init__(self, config: CameraConfig, library: Callable[[], Any] = _installed) -> None:
        super().__init__(config)
        self._library = library

    def find(self) -> str:
        info = self._choose()[1]
        return f"{info['Model']} at {info['Id']}"

    @contextmanager
    def run(self) -> Iterator[Session]:
        config, library = self.config, self._library()
        number, info = self._choose()
        with ExitStack() as stack:
            try:
                camera = library.Picamera2(number)
                stack.callback(camera.close)
                settings = self._start(camera)
                frames: queue.SimpleQueue[tuple[bytes, bool, int]] = queue.SimpleQueue()
                encoder = library.encoders.H264Encoder(
                    bitrate=round(config.width * config.height * config.fps * _BITS_PER_PIXEL),
                    framerate=config.fps,  # a Pi 5 would share the bit rate among 30 frames
                    repeat=True,  # parameter sets before every key frame
                    iperiod=max(1, round(config.fps)),
                    profile="baseline",  # which has no B-frames
                )
                camera.start_encoder(encoder, _output(library, frames))
                stack.callback(camera.stop_encoder)
            except RuntimeError as error:
                raise RigError(
                    f"Cannot start {info['Model']}: {error}. Close other programs that use it."
                ) from error
            shots = self._shots(frames, encoder, settings["exposure_s"])
            yield Session("h264", {"device": info["Id"], "model": info["Model"], **settings}, shots)

    def _choose(self) -> tuple[int, dict[str, Any]]:
        """The camera whose `Id`, which names its connector, contains `device`."""
        cameras = self._library().Picamera2.global_camera_info()
        matching = [(n, info) for n, info in enumerate(cameras) if self.config.device in info["Id"]]
        if len(matching) != 1:
            listed = "; ".join(f"{info['Model']} at {info['Id']}" for info in cameras) or "none"
            raise RigError(
                f"{len(matching)} cameras match '{self.config.device}', and one must. Connected: "
                f"{listed}. Check the ribbon cable, or set `device` to a part of one's path."
            )
        return matching[0]

    def _start(self, camera: Any) -> dict[str, Any]:
        config, mode = self.config, self._sensor_mode(camera.sensor_modes)
        period_us = round(1e6 / config.fps)
        controls = {
            "FrameDurationLimits": (period_us, period_us),
            "ExposureTime": round(config.exposure_s * 1e6),
        }
        if config.gain is not None:
            controls["AnalogueGain"] = config.gain
        if movable := "LensPosition" in camera.camera_controls:
            focus = _FOCUS_DIOPTRES if config.focus is None else config.focus
            controls |= {"AfMode": 0, "LensPosition": focus}  # 0 is manual
        camera.configure(
            camera.create_video_configuration(
                main={"size": (config.width, config.height), "format": "YUV420"},
                sensor={"output_size": mode["size"], "bit_depth": mode["bit_depth"]},
                controls=controls,
            )
        )
        camera.start()
        metadata = [camera.capture_metadata() for _ in range(_SETTLING_FRAMES)][-1]
        sensor = camera.camera_configuration()["sensor"]
        return {
            "exposure_s": metadata["ExposureTime"] / 1e6,
            "gain": metadata["AnalogueGain"],
            "focus": round(metadata["LensPosition"], 2) if movable else None,
            "zoom": list(metadata["ScalerCrop"]),
            "sensor_mode": [*sensor["output_size"], sensor["bit_depth"]],
        }

    def _sensor_mode(self, modes: list[dict[str, Any]]) -> dict[str, Any]:
        """By default the widest view that is fast enough, read out with the fewest pixels."""
        config = self.config
        usable = [m for m in modes if m["fps"] >= config.fps and m["size"][0] >= config.width]
        if config.sensor_mode is not None:
            usable = modes[config.sensor_mode : config.sensor_mode + 1]
        if not usable:
            listed = "; ".join(f"{n}: {m['size']} to {m['fps']:g} fps" for n, m in enumerate(modes))
            raise RigError(f"No sensor mode fits rig.toml. Choose from {listed}.")
        return min(usable, key=lambda m: (-m["crop_limits"][2], m["size"][0], -m["bit_depth"]))

    def _shots(
        self, frames: queue.SimpleQueue[tuple[bytes, bool, int]], encoder: Any, exposure_s: float
    ) -> Iterator[Shot]:
        while True:
            try:
                data, key, since_us = frames.get(timeout=_SILENCE_S + 2 / self.config.fps)
            except queue.Empty:
                raise RigError("The camera sends no frames. Check its ribbon cable.") from None
            # The encoder counts from its first frame; the sensor stamps the end of the exposure.
            stamp_ns = (encoder.firsttimestamp + since_us) * 1000
            yield Shot(data, key, stamp_ns - round(exposure_s * 5e8))


def _output(library: Any, frames: queue.SimpleQueue[tuple[bytes, bool, int]]) -> Any:
    def outputframe(frame: bytes, keyframe: bool = True, timestamp: int = 0, *_: Any) -> None:
        frames.put((bytes(frame), bool(keyframe), timestamp))

    output = library.outputs.Output()
    output.outputframe = outputframe
    return output
