"""Opening a video, and finding its frames and their times without decoding more than the first."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from rfcore.arrays import Ints
from rfcore.errors import InputError

VIDEO_SUFFIXES = {
    *(".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts", ".webm"),
    *(".h264", ".h265", ".mjpeg", ".mjpg"),
}
_BARE_FORMATS = ("h264", "hevc", "mjpeg", "jpeg_pipe")  # FFmpeg makes their times up


@dataclass(frozen=True)
class VideoScan:
    first: av.VideoFrame
    frames: int
    own_ns: Ints | None  # [frame] from the first; None if the file holds no times
    guessed_fps: float

    def steady_ns(self, fps: float) -> Ints:
        return np.rint(np.arange(self.frames) * (1e9 / fps)).astype(np.int64)


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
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


def scan_video(path: Path) -> VideoScan:
    with open_video(path) as container:
        stream, first, pts, dts = container.streams.video[0], None, [], []
        for packet in container.demux(stream):
            if first is None:
                first = next(iter(packet.decode()), None)
            if packet.size and not packet.is_discard:
                pts.append(packet.pts)
                dts.append(packet.dts)
        time_base = None if container.format.name in _BARE_FORMATS else stream.time_base
        guessed_fps = float(stream.guessed_rate or 25)
    if first is None:
        raise InputError(f"{path} holds no frames. Copy or record it again.")
    ticks = dts if None in pts else pts  # AVI stores only the order of decoding
    own_ns = None
    if time_base and None not in ticks and len(set(ticks)) == len(ticks):
        rising = np.sort(np.array(ticks))
        own_ns = np.rint((rising - rising[0]) * float(time_base * 10**9)).astype(np.int64)
    return VideoScan(first, len(ticks), own_ns, guessed_fps)
