"""Poses on the cameras' pictures: at any moment, or as one video of all cameras side by side."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from itertools import repeat
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from rfcalib.cameras.camera import Camera
from rfcalib.footage.sources import Source
from rfcalib.poses.data.poses import Poses
from rfcore.arrays import Floats, Image
from rfcore.drawing import draw_skeleton
from rfcore.errors import InputError, RigError
from rfcore.files import replacing
from rfcore.progress import track
from rfcore.workers import thread_pool
from rfsync import SAMPLE_PERIOD_NS, median_period_ns

_NEAR_PERIODS = 0.75  # a frame that is further from a moment shows another pose
_VIDEO_PX = 1920
_TILE_PX = 960


@dataclass(frozen=True)
class Still:
    caption: str  # the camera's name, and how late its frame is or why there is none
    image: Image | None = None  # [y, x, rgb]
    camera: Camera | None = None  # for this picture's size; None if it is not calibrated

    def pixels(self, pose_m: Floats) -> Floats:
        """[..., xy] of world points [..., xyz]; NaN without a calibration."""
        if self.camera is None:
            return np.full((*pose_m.shape[:-1], 2), np.nan)
        return self.camera.project(pose_m)


class Playback:
    """One camera's pictures by time, in any order. Going forward is quickest."""

    def __init__(
        self,
        name: str,
        source: Source | Callable[[], Source],
        camera: Camera | None,
        delay_s: float = 0.0,
    ) -> None:
        """A function for `source` is called when needed. `delay_s` is added to its times."""
        self.name, self._camera, self._delay_ns = name, camera, round(1e9 * delay_s)
        self._source = source
        self._files = ExitStack()
        self._read: Callable[[int], Image | None] | None = None
        self._index = -1

    def at(self, time_ns: int) -> Still:
        """An unreadable file is no error: the other cameras are still worth seeing."""
        try:
            return self._at(time_ns - self._delay_ns)
        except (RigError, OSError, av.FFmpegError):
            self.close()
            return Still(f"{self.name}: its video cannot be read")

    def close(self) -> None:
        self._read = None
        self._files.close()

    def _at(self, time_ns: int) -> Still:
        source = self._source = self._source() if callable(self._source) else self._source
        index = int(np.abs(source.time_ns - time_ns).argmin())
        late_ns = int(source.time_ns[index]) - time_ns
        if abs(late_ns) > _NEAR_PERIODS * (median_period_ns(source.time_ns) or SAMPLE_PERIOD_NS):
            return Still(f"{self.name}: no frame at this time")
        if self._read is None or index < self._index:
            self.close()
            self._read = self._files.enter_context(source.reader())
        self._index = index
        if (image := self._read(index)) is None:
            return Still(f"{self.name}: this frame is damaged")
        caption = f"{self.name}, {late_ns / 1e6:+z.0f} ms"
        try:
            return Still(caption, image, self._camera and self._camera.for_size(image.shape[1::-1]))
        except InputError:
            return Still(f"{caption}, calibrated at another size", image)


def camera_delays_s(details: Mapping[str, Any]) -> dict[str, float]:
    """What labelling added to each camera's times, from the `details` of its poses."""
    starts_s = details.get("starts_s", {})
    return {
        name: (figures["delay_s"] or 0.0) + starts_s.get(name, 0.0)
        for name, figures in details.get("cameras", {}).items()
    }


def write_overlay(
    poses: Poses, cameras: Sequence[Camera], sources: Sequence[Source], path: Path
) -> list[Path]:
    """An .mp4 with one frame for each of the poses'. `cameras` holds one for each source.

    Args:
        poses: The poses.
        cameras: The calibrated cameras.
        sources: The pictures to draw on.
        path: The video to write.

    Returns:
        The files that were written.

    Examples:
        >>> rfcalib.write_overlay(poses, cameras, rfcalib.take_sources(take), Path("poses.mp4"))
    """
    delays_s = camera_delays_s(poses.details)
    playbacks = [
        Playback(source.name, source, camera, delays_s.get(camera.name, 0.0))
        for source, camera in zip(sources, cameras, strict=True)
    ]
    columns = math.ceil(math.sqrt(len(sources)))
    rows = math.ceil(len(sources) / columns)
    width = min(_VIDEO_PX // columns, _TILE_PX) // 2 * 2
    height = 2 * round(width * np.median([c.size[1] / c.size[0] for c in cameras]) / 2)
    beat, rate_hz = poses.beats()
    with ExitStack() as stack:
        file = stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        movie = stack.enter_context(av.open(file, "w", "mp4"))
        for playback in playbacks:
            stack.callback(playback.close)
        pool = stack.enter_context(thread_pool())
        rate = Fraction(rate_hz).limit_denominator(1001)
        stream = movie.add_stream("libx264", rate=rate, options={"preset": "superfast"})
        stream.codec_context.width, stream.codec_context.height = columns * width, rows * height
        for frame in track(range(len(beat)), "Drawing the overlay", len(beat)):
            tiles = np.zeros((rows * columns, height, width, 3), np.uint8)
            stills = pool.map(Playback.at, playbacks, repeat(int(poses.time_ns[frame])))
            for tile, still in zip(tiles, stills, strict=False):
                _draw(tile, still, poses, frame)
            picture = np.vstack([np.hstack([*row]) for row in np.split(tiles, rows)])
            planes: Any = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
            encoded = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            encoded.pts = int(beat[frame])  # so a frame is held across a gap
            movie.mux(stream.encode(encoded))
        movie.mux(stream.encode())
    return [path]


def _draw(tile: Image, still: Still, poses: Poses, frame: int) -> None:
    if still.image is not None:
        scale = min(np.divide(tile.shape[:2], still.image.shape[:2]))
        small: Any = cv2.resize(still.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        draw_skeleton(small, still.pixels(poses.position_m[frame]) * scale, poses.skeleton)
        tile[: len(small), : small.shape[1]] = small
    tile[:24] //= 3
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(tile, still.caption, (6, 17), font, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
