"""Matroska files that survive a crash, of frames that are never encoded again."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av

from rfcapture.drivers.camera.source import Shot
from rfcore.errors import RigError
from rfcore.files import replacing

# A cluster for each frame, handed to the system at once: a killed process loses one frame.
_CRASH_SAFE = {"cluster_time_limit": "1", "flush_packets": "1"}
_MILLISECOND = Fraction(1, 1000)


@contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turn FFmpeg's errors into ours, without the file name: a URL may hold a password."""
    try:
        yield
    except av.FFmpegError as error:
        raise RigError(f"Cannot {doing}: {error.strerror}.") from None


@contextmanager
def _probed(codec: str, key: Shot) -> Iterator[av.VideoStream]:
    with (
        explained(f"read the camera's {codec} frame"),
        av.open(io.BytesIO(key.data), "r", format=codec) as container,
    ):
        yield container.streams.video[0]


def frame_size(codec: str, key: Shot) -> tuple[int, int]:
    """The (width, height) that a key frame really has."""
    with _probed(codec, key) as stream:
        return stream.codec_context.width, stream.codec_context.height


class VideoWriter:
    def __init__(self, path: Path, codec: str, key: Shot) -> None:
        self._doing = f"write {path}"
        with _probed(codec, key) as template, explained(self._doing):
            self._file = av.open(str(path.absolute()), "w", "matroska", _CRASH_SAFE)
            # Not opaque, PyAV 14 opens an encoder and stores its parameter sets in the header.
            self._stream = self._file.add_stream_from_template(template, opaque=True)
        self._first_ns, self._last_ms = key.monotonic_ns, -1

    def write(self, shot: Shot) -> None:
        # For players only: the exact times are in the frame log.
        self._last_ms = max(round((shot.monotonic_ns - self._first_ns) / 1e6), self._last_ms + 1)
        packet = av.Packet(shot.data)
        packet.stream, packet.time_base = self._stream, _MILLISECOND
        packet.pts = packet.dts = self._last_ms
        packet.is_keyframe = shot.key
        with explained(self._doing):
            self._file.mux(packet)

    def close(self) -> None:
        with explained(self._doing):
            self._file.close()


def repair(path: Path, at_most: int) -> int:
    """Keep the first `at_most` whole frames of a file that was never closed, and count them."""
    try:
        with av.open(str(path.absolute()), format="matroska") as container:
            frames = sum(1 for _ in _whole_packets(container))
    except av.FFmpegError:  # it never came into being, or ends within its header
        frames = 0
    if not min(frames, at_most):
        path.unlink(missing_ok=True)
        return 0
    try:
        _rewrite(path, at_most)
    except (RigError, OSError):
        if frames > at_most:
            raise
        # On a full disk it stays as it is: readable, but with no table for seeking.
    return min(frames, at_most)


def _whole_packets(container: av.container.InputContainer) -> Iterator[av.Packet]:
    with suppress(av.FFmpegError):
        for packet in container.demux(video=0) if container.streams.video else ():
            if packet.is_corrupt or not packet.size:
                return
            yield packet


def _rewrite(path: Path, frames: int) -> None:
    with (
        explained(f"repair {path}"),
        replacing(path) as partial,
        av.open(str(path.absolute())) as torn,
        av.open(str(partial.absolute()), "w", "matroska") as whole,
    ):
        stream = whole.add_stream_from_template(torn.streams.video[0], opaque=True)
        for packet in islice(_whole_packets(torn), frames):
            packet.stream = stream
            whole.mux(packet)
