"""Opening a video, and finding its frames and their times without decoding more than the first."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError

VIDEO_SUFFIXES = {
    *(".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts", ".webm"),
    *(".h264", ".h265", ".mjpeg", ".mjpg"),
}
_CHAPTER = re.compile(r"G([OPHX])(PR|\d\d)(\d{4}\.MP4)", re.IGNORECASE)
_OURS = "matroska,webm"  # whose times start at 0
_BARE_FORMATS = ("h264", "hevc", "mjpeg", "jpeg_pipe")  # FFmpeg makes their times up


@dataclass(frozen=True)
class VideoScan:
    first: av.VideoFrame
    frames: int
    own_ns: Ints | None  # [frame] from the first; None if the file holds no times
    first_ns: int  # over 0 where the file has lost its first frames
    guessed_fps: float
    ticks: Ints | None  # [frame], rising: the times at which a player shows them, if it has any
    key: Bools  # [frame]: whether it needs no earlier one

    def steady_ns(self, fps: float) -> Ints:
        return np.rint(np.arange(self.frames) * (1e9 / fps)).astype(np.int64)


def chapters(path: Path) -> list[Path]:
    """A GoPro cuts a recording into GH010042, GH020042 and so on, or GOPR0042 and GP010042."""
    if not (own := _CHAPTER.fullmatch(path.name)):
        return [path]
    found = {
        0 if match[2].upper() == "PR" else int(match[2]): other
        for other in path.parent.iterdir()
        if (match := _CHAPTER.fullmatch(other.name)) and match[3].upper() == own[3].upper()
        if _family(match[1]) == _family(own[1])
    }
    if missing := set(range(min(found), max(found))) - found.keys():
        raise InputError(f"{path} lacks its chapter {min(missing)}. Copy it from the camera.")
    return [found[number] for number in sorted(found)]


def _family(letter: str) -> str:
    return letter.upper().replace("O", "P")


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    if len(parts := chapters(path)) == 1:
        with path.open("rb") as file, av.open(file, "r") as container:
            yield container
        return
    quoted = (os.fspath(part.absolute()).replace("'", "'\\''") for part in parts)
    script = "".join(f"file 'file:{name}'\n" for name in quoted).encode()
    options = {"safe": "0", "protocol_whitelist": "file"}
    with av.open(io.BytesIO(script), "r", "concat", options) as container:
        yield container


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
    try:
        with _opened(path) as container:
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
        stream, first, pts, dts, key = container.streams.video[0], None, [], [], []
        for packet in container.demux(stream):
            if first is None:
                first = next(iter(packet.decode()), None)
            if packet.size and not packet.is_discard:
                pts.append(packet.pts)
                dts.append(packet.dts)
                key.append(packet.is_keyframe)
        time_base = None if container.format.name in _BARE_FORMATS else stream.time_base
        ours = container.format.name == _OURS
        guessed_fps = float(stream.guessed_rate or 25)
    if first is None:
        raise InputError(f"{path} holds no frames. Copy or record it again.")
    ticks = dts if None in pts else pts  # AVI stores only the order of decoding
    own_ns, first_ns, shown, keys = None, 0, None, np.array(key)
    if time_base and None not in ticks and len(set(ticks)) == len(ticks):
        rising = np.sort(np.array(ticks))
        shown, keys = None if None in pts else rising, keys[np.argsort(np.array(ticks))]
        first_ns = round(rising[0] * time_base * 10**9) * ours
        own_ns = np.rint((rising - rising[0]) * float(time_base * 10**9)).astype(np.int64)
    return VideoScan(first, len(ticks), own_ns, first_ns, guessed_fps, shown, keys)
