"""Reading a video's frame times and pictures, turned as a player shows them."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from rfcore.arrays import Image, Ints
from rfcore.errors import InputError

_LUMA_FIRST = {"gray", "nv12", "yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"}


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video stream. Check that it is the right file.")
            container.streams.video[0].codec_context.thread_count = 1  # cameras run in parallel
            yield container
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a readable video ({error.strerror}). Copy or export it again."
        ) from error


def scan_video(path: Path) -> tuple[tuple[int, int], Ints]:
    """The picture's (width, height), and each frame's time from the first in ns [frame]."""
    with _opened(path) as container:
        stream = container.streams.video[0]
        first, ticks = None, []
        for packet in container.demux(stream):
            if first is None:
                first = next(iter(packet.decode()), None)
            if packet.size and not packet.is_discard:
                ticks.append(packet.pts)
        if first is None:
            raise InputError(f"{path} holds no frames. Copy or record it again.")
        if None in ticks or len(set(ticks)) < len(ticks) or stream.time_base is None:
            time_s = np.arange(len(ticks)) / float(stream.guessed_rate or 25)
        else:
            time_s = (np.sort(np.array(ticks)) - np.min(np.array(ticks))) * float(stream.time_base)
        height, width = _picture(first, True, VideoReformatter()).shape
    return (width, height), np.round(time_s * 1e9).astype(np.int64)


@contextmanager
def video_reader(path: Path, gray: bool) -> Iterator[Callable[[int], Image | None]]:
    """Yield `read(index)` for rising indices; it gives None for a frame the file lacks."""
    with _opened(path) as container:
        yield _Reader(container, gray).read


class _Reader:
    """Decodes only the packets between a wanted frame and the keyframe before it."""

    def __init__(self, container: InputContainer, gray: bool) -> None:
        self.stream = container.streams.video[0]
        self.packets = container.demux(self.stream)
        self.gray = gray
        self.converter = VideoReformatter()
        # Reordered frames can depend on packets before their keyframe, so none is skipped.
        self.reordered = self.stream.codec_context.has_b_frames
        self.waiting: list[av.Packet] = []
        self.decoded: deque[av.VideoFrame] = deque()  # their `pts` is their index
        self.count = 0

    def read(self, index: int) -> Image | None:
        while True:
            while self.decoded and (self.decoded[0].pts or 0) < index:
                self.decoded.popleft()
            if self.decoded:
                frame = self.decoded[0]
                return _picture(frame, self.gray, self.converter) if frame.pts == index else None
            if (packet := next(self.packets, None)) is None:
                return None
            self._feed(packet, index)

    def _feed(self, packet: av.Packet, wanted: int) -> None:
        if self.reordered:
            for frame in self.stream.decode(packet):
                frame.pts, self.count = self.count, self.count + 1
                self.decoded.append(frame)
            return
        if packet.is_keyframe or not packet.size:
            self.waiting.clear()
        self.waiting.append(packet)
        if packet.size and not packet.is_discard:
            packet.pts, self.count = self.count, self.count + 1
        if self.count > wanted or not packet.size:
            for needed in self.waiting:
                self.decoded.extend(f for f in self.stream.decode(needed) if (f.pts or 0) >= wanted)
            self.waiting.clear()


def _picture(frame: av.VideoFrame, gray: bool, converter: VideoReformatter) -> Image:
    if gray and frame.format.name in _LUMA_FIRST:
        plane = frame.planes[0]
        rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)  # type: ignore[call-overload]
        pixels = rows[: frame.height, : frame.width]
    else:
        pixels = converter.reformat(
            frame, format="gray" if gray else "rgb24", threads=1
        ).to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
