"""Reading a video's frame times and pictures, turned as a player shows them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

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
        height, width = _picture(first, gray=True).shape
    return (width, height), np.round(time_s * 1e9).astype(np.int64)


def decode_video(path: Path, wanted: Sequence[int], *, gray: bool) -> Iterator[tuple[int, Image]]:
    """Yield (index, picture) for the rising frame indices `wanted`."""
    remaining = set(wanted)
    if not remaining:
        return
    with _opened(path) as container:
        stream = container.streams.video[0]
        in_order = not stream.codec_context.has_b_frames
        frames = _needed_frames(container, remaining) if in_order else _all_frames(container)
        for index, frame in frames:
            if index in remaining:
                remaining.remove(index)
                yield index, _picture(frame, gray)
                if not remaining:
                    return


def _all_frames(container: InputContainer) -> Iterator[tuple[int, av.VideoFrame]]:
    return enumerate(container.decode(video=0))


def _needed_frames(
    container: InputContainer, wanted: set[int]
) -> Iterator[tuple[int, av.VideoFrame]]:
    """Decode only the packets between a wanted frame and the keyframe before it."""
    stream = container.streams.video[0]
    waiting: list[av.Packet] = []
    index = -1
    for packet in container.demux(stream):
        if packet.is_keyframe or not packet.size:
            waiting.clear()
        waiting.append(packet)
        if packet.size and not packet.is_discard:
            index += 1
            packet.pts = index  # the decoder hands this on to the frame
        if index in wanted or not packet.size:
            for needed in waiting:
                for frame in stream.decode(needed):
                    yield int(frame.pts or 0), frame
            waiting.clear()


def _picture(frame: av.VideoFrame, gray: bool) -> Image:
    if gray and frame.format.name in _LUMA_FIRST:
        plane = frame.planes[0]
        rows = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)  # type: ignore[call-overload]
        pixels = rows[: frame.height, : frame.width]
    else:
        pixels = frame.to_ndarray(format="gray" if gray else "rgb24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
