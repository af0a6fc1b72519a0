"""The driver of every camera: frames from a `Camera` to a video and its frame log."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np

from rfcapture.drivers.camera.feed import Feed, Lost
from rfcapture.drivers.camera.source import Camera, Shot
from rfcapture.drivers.camera.video import VideoWriter, frame_size, repair
from rfcapture.drivers.interface import Device, Driver, Peek, Readiness, Step
from rfcapture.drivers.steps import try_steps
from rfcapture.streamfiles import StreamWriter, read_frames
from rfcore.errors import RigError

VIDEO_FILE = "video.mkv"
_TRIAL_FRAMES = 6
_TRIAL_TIMEOUT_S = 15  # a network camera may take 10 s to its next key frame
_SILENCE_S = 3
_RATE_TOLERANCE = 0.1


class CameraDriver(Driver):
    def __init__(self, device: Device, camera: Camera) -> None:
        super().__init__(device)
        self.camera, self.config = camera, camera.config
        self._feed: Feed | None = None
        self._peek: Peek | None = None

    def prepare(self, seconds: float) -> Readiness:
        """Judge the camera by a few of its frames, not by what it promises."""
        with closing(Feed(self.camera)) as feed:
            feed.keep = True
            shots = [self._trial_shot(feed) for _ in range(_TRIAL_FRAMES)]
        assert feed.session
        config, problems = self.config, []
        width, height = frame_size(feed.session.codec, shots[0])
        if (width, height) != (config.width, config.height):
            problems.append(
                f"It delivers {width} x {height} and rig.toml asks for {config.width} x "
                f"{config.height}. Choose a size that the camera has."
            )
        fps = 1e9 / max(float(np.median(np.diff([shot.monotonic_ns for shot in shots]))), 1)
        if abs(fps / config.fps - 1) > _RATE_TOLERANCE:
            problems.append(
                f"It delivers {fps:.1f} frames a second and rig.toml asks for {config.fps:g}. "
                "Choose a rate that the camera has, and an exposure shorter than its period."
            )
        return Readiness(
            {
                **feed.session.settings,
                "codec": feed.session.codec,
                "width": width,
                "height": height,
            },
            float(np.mean([len(shot.data) for shot in shots])) * config.fps,
            feed.session.links,
            tuple(problems),
        )

    def arm(self, stream: StreamWriter, seconds: float | None) -> None:
        unknown_s = self.camera.unknown_latency_s if self.config.latency_s is None else 0
        stream.describe(
            payload=VIDEO_FILE,
            period_ns=round(1e9 / self.config.fps),
            stamp_error_ns=round(unknown_s * 1e9),
        )
        self._feed = Feed(self.camera)
        try:
            self._feed.wait_until_running(_TRIAL_TIMEOUT_S)
        except RigError:
            self.close()
            raise

    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        feed, self._feed = self._feed, None
        assert feed
        feed.keep = True
        video = None
        with ExitStack() as stack:
            stack.callback(feed.close)
            stack.callback(setattr, self, "_peek", None)
            for shot in self._from(start_ns, self._until(stop, feed, stream, start_ns)):
                assert feed.session
                if video is None:
                    video = VideoWriter(stream.folder / VIDEO_FILE, feed.session.codec, shot)
                    stack.callback(video.close)
                self._store(shot, stream, video)
                if shot.key:
                    self._peek = Peek(feed.session.codec, shot.monotonic_ns, shot.data)

    def peek(self) -> Peek | None:
        return self._peek

    def finish(self, stream: StreamWriter) -> None:
        if stream.interrupted:
            stream.keep_frames(repair(stream.folder / VIDEO_FILE, len(read_frames(stream.folder))))

    def diagnose(self) -> Iterator[Step]:
        def frames() -> str:
            readiness = self.prepare(0)
            if readiness.problems:
                raise RigError(" ".join(readiness.problems))
            return f"{readiness.bytes_per_s / 1e6:.2f} MB/s with {json.dumps(readiness.settings)}"

        return try_steps(("find the camera", self.camera.find), ("lock and stream", frames))

    def close(self) -> None:
        if self._feed:
            self._feed.close()

    def _store(self, shot: Shot, stream: StreamWriter, video: VideoWriter) -> None:
        stream.add_frame(self._stamp_ns(shot))  # first, so that no frame is ever without its time
        video.write(shot)

    def _stamp_ns(self, shot: Shot) -> int:
        latency_ns = round((self.config.latency_s or 0) * 1e9)
        return self.device.clock.from_monotonic(shot.monotonic_ns - latency_ns)

    def _trial_shot(self, feed: Feed) -> Shot:
        item = feed.next(_TRIAL_TIMEOUT_S + 2 / self.config.fps)
        if isinstance(item, Shot):
            return item
        silent = f"The camera sent no frame in {_TRIAL_TIMEOUT_S} s. Plug it in again."
        raise RigError(item.reason if item else silent)

    def _from(self, start_ns: int, shots: Iterator[Shot]) -> Iterator[Shot]:
        """Everything from the key frame that the first frame of the take needs."""
        held: list[Shot] = []
        for shot in shots:
            held = [shot] if shot.key else [*held, shot]
            if self._stamp_ns(shot) >= start_ns:
                yield from held
                yield from shots

    def _until(
        self, stop: threading.Event, feed: Feed, stream: StreamWriter, start_ns: int
    ) -> Iterator[Shot]:
        """The frames exposed before the stop. Each time the camera is lost is one fault."""
        clock, lost = self.device.clock, False
        silence_ns = (_SILENCE_S + 2 / self.config.fps) * 1e9
        heard_ns, stop_ns, deadline = start_ns, None, float("inf")
        while (item := feed.next(0.05)) or time.monotonic() < deadline:
            if stop_ns is None and stop.is_set():
                stop_ns, deadline = clock.now_ns(), time.monotonic() + 0.5
            if isinstance(item, Shot):
                if stop_ns is not None and self._stamp_ns(item) > stop_ns:
                    return
                heard_ns, lost = max(clock.now_ns(), start_ns), False
                yield item
            elif stop_ns is not None and time.monotonic() > deadline:
                return
            elif not lost and (isinstance(item, Lost) or clock.now_ns() > heard_ns + silence_ns):
                stream.fault(item.reason if item else "The camera has stopped sending frames.")
                lost = True
