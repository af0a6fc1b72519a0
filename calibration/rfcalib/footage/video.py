"""Reading a video's frame times and pictures, turned as a player shows them."""

from collections import deque
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from rfcapture.video import open_video, scan_video
from rfcore.arrays import Image, Ints

_USUAL_LEVEL, _MOST_GAIN = 200, 16
_LUMA_FIRST = {"gray", "nv12", "yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"}


def size_and_times(path: Path) -> tuple[tuple[int, int], Ints]:
    """The picture's (width, height), and each frame's time from the first in ns [frame]."""
    scan = scan_video(path)
    height, width = _picture(scan.first, True, VideoReformatter()).shape
    return (width, height), scan.steady_ns(scan.guessed_fps) if scan.own_ns is None else scan.own_ns


def brightened(image: Image) -> Image:
    """A dim picture at the level that the networks learnt from. Others are left as they are."""
    level = np.quantile(image[::32, ::32].max(axis=2), 0.98)
    gain = min(_USUAL_LEVEL / max(level, 1), _MOST_GAIN)
    return np.asarray(cv2.convertScaleAbs(image, alpha=gain), np.uint8) if gain > 2 else image


def picture_size(path: Path) -> tuple[int, int]:
    return size_and_times(path)[0]


@contextmanager
def video_reader(
    path: Path, gray: bool, spoilt: Container[int] = ()
) -> Iterator[Callable[[int], Image | None]]:
    """Yield `read(index)` for rising indices; it gives None for a frame the file lacks."""
    with open_video(path) as container:
        read = _Reader(container, gray, path).read
        yield lambda index: None if index in spoilt else read(index)


class _Reader:
    """Decodes only the packets between a wanted frame and the keyframe before it."""

    def __init__(self, container: InputContainer, gray: bool, path: Path) -> None:
        self.stream = container.streams.video[0]
        self.packets = container.demux(self.stream)
        self.gray = gray
        self.converter = VideoReformatter()
        # Reordered frames can depend on packets before their keyframe, so none is skipped.
        self.reordered = self.stream.codec_context.has_b_frames
        ticks = scan_video(path).ticks if self.reordered else None
        self.places = {} if ticks is None else {tick: n for n, tick in enumerate(ticks.tolist())}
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
            for frame in self._decoded(packet):
                frame.pts, self.count = self.places.get(frame.pts, self.count), self.count + 1
                self.decoded.append(frame)
            return
        if packet.is_keyframe or not packet.size:
            self.waiting.clear()
        self.waiting.append(packet)
        if packet.size and not packet.is_discard:
            packet.pts, self.count = self.count, self.count + 1
        if self.count > wanted or not packet.size:
            for needed in self.waiting:
                self.decoded.extend(f for f in self._decoded(needed) if (f.pts or 0) >= wanted)
            self.waiting.clear()

    def _decoded(self, packet: av.Packet) -> list[av.VideoFrame]:
        try:
            return self.stream.decode(packet)
        except av.InvalidDataError:  # that frame is missing, and the others keep their places
            return []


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
