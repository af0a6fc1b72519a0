"""A camera's video for jumping about in: opened once, and read from the nearest key frame."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer

from rfcalib.footage.sources import Source, stream_source
from rfcapture.streams import CameraStream
from rfcore.arrays import Image

Read = Callable[[int], Image | None]
_LISTING = threading.Lock()  # threads that list packets together only hand the interpreter about


@dataclass(frozen=True, eq=False)
class _OpenSource(Source):
    read: Read = field(kw_only=True)

    def reader(self, *, gray: bool = False) -> AbstractContextManager[Read]:
        return nullcontext(self.read)


def seeking_source(stream: CameraStream, files: ExitStack) -> Source:
    """The frames that labelling reads. An imported or damaged video is read as labelling does."""
    if stream.video_path.suffix == ".mkv":
        # Probing would decode several frames, which takes longer than the jump itself.
        video = files.enter_context(
            av.open(f"file:{stream.video_path}", "r", "matroska", {"skip_frame": "all"})
        )
        packets = video.demux(video=0) if video.streams.video else ()
        with _LISTING:
            listed = [(packet.pts or 0, packet.is_keyframe) for packet in packets if packet.size]
        ticks = [tick for tick, _ in listed]
        if len(ticks) == len(stream) and (np.diff(ticks) > 0).all():
            read = _Seeker(video, ticks, [key for _, key in listed]).read
            frames = stream.time_ns, stream.frame_number
            paths = (stream.video_path,)
            return _OpenSource(stream.name, "video", paths, None, *frames, "timestamps", read=read)
    return stream_source(stream)


class _Seeker:
    def __init__(self, video: InputContainer, ticks: list[int], keys: list[bool]) -> None:
        self._video, self._stream = video, video.streams.video[0]
        self._stream.codec_context.thread_count = 1  # cameras run in parallel
        self._ticks, self._keys = ticks, keys
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._index = len(ticks)
        self._image: Image | None = None

    def read(self, index: int) -> Image | None:
        if index != self._index:
            if index < self._index or any(self._keys[self._index + 2 : index + 1]):
                self._video.seek(self._ticks[index], stream=self._stream)
                self._frames = self._decoded()
            wanted = self._ticks[index]
            frame = next((one for one in self._frames if (one.pts or 0) >= wanted), None)
            if frame is None or frame.pts != wanted:
                self._index = len(self._ticks)  # so that the next one is sought
                return None
            self._index, self._image = index, _rgb(frame)
        return self._image

    def _decoded(self) -> Iterator[av.VideoFrame]:
        for packet in self._video.demux(self._stream):
            with suppress(av.InvalidDataError):  # that frame is missing
                yield from self._stream.decode(packet)


def _rgb(frame: av.VideoFrame) -> Image:
    pixels: Any
    if frame.format.name == "yuv420p" and frame.width % 2 == frame.height % 2 == 0:
        pixels = cv2.cvtColor(frame.to_ndarray(), cv2.COLOR_YUV2RGB_I420)  # several times quicker
    else:
        pixels = frame.to_ndarray(format="rgb24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
