"""A video's frames and their times, found without decoding more than the first."""

from pathlib import Path

import av
import numpy as np

from rfcapture.importing.found import Copy, Found
from rfcore.errors import InputError

SUFFIXES = {
    *(".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".ts", ".webm"),
    *(".h264", ".h265", ".mjpeg", ".mjpg"),
}
_BARE_FORMATS = ("h264", "hevc", "mjpeg", "jpeg_pipe")  # FFmpeg makes their times up


def find_video(name: str, path: Path, fps: float | None) -> Found:
    """`fps` replaces the file's own times."""
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video stream. Check that it is the right file.")
            stream, decodes, pts, dts = container.streams.video[0], False, [], []
            for packet in container.demux(stream):
                decodes = decodes or bool(packet.decode())
                if packet.size and not packet.is_discard:
                    pts.append(packet.pts)
                    dts.append(packet.dts)
            time_base = None if container.format.name in _BARE_FORMATS else stream.time_base
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a readable video ({error.strerror}). Copy or export it again."
        ) from error
    if not decodes:
        raise InputError(f"{path} holds no frames. Copy or record it again.")
    ticks = dts if None in pts else pts  # AVI stores only the order of decoding
    own_ns = None
    if fps:
        own_ns = np.rint(np.arange(len(ticks)) * (1e9 / fps)).astype(np.int64)
    elif time_base and None not in ticks and len(set(ticks)) == len(ticks):
        rising = np.sort(np.array(ticks))
        own_ns = np.rint((rising - rising[0]) * float(time_base * 10**9)).astype(np.int64)
    payload = f"video{path.suffix.lower()}"
    return Found(
        name, "camera", [Copy.whole(path, payload)], own_ns, len(ticks), {"payload": payload}
    )
