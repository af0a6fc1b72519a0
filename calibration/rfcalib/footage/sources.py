"""What each camera saw: a take's videos, or a folder of videos, images or keypoint files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np

from rfcalib.footage.holes import surviving_frames
from rfcalib.footage.video import size_and_times, video_reader
from rfcapture.importing import folders
from rfcapture.importing.keypoints.folder import NUMBERED_FPS, CameraKeypoints
from rfcapture.importing.keypoints.stream import video_times_ns
from rfcapture.importing.stamps import read_stamps, stamps_of, table_beside
from rfcore.arrays import Image, Ints
from rfcore.errors import InputError

if TYPE_CHECKING:
    from rfcapture import Take
    from rfcapture.streams import CameraStream

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".tif", ".tiff", ".webp"}

Kind = Literal["video", "images", "keypoints"]
Timing = Literal["timestamps", "video", "numbers"]


@dataclass(frozen=True, eq=False)
class Source:
    """One camera's frames. It holds no open file, so it can be sent to another process."""

    name: str
    kind: Kind
    paths: tuple[Path, ...]  # the video, or one file per frame
    size: tuple[int, int] | None  # width, height as shown; keypoint files do not say
    time_ns: Ints  # [frame], rising
    frame_number: Ints  # [frame]
    timing: Timing  # where `time_ns` comes from
    spoilt: frozenset[int] = frozenset()  # frames that rest on one that the file has lost

    def __len__(self) -> int:
        return len(self.time_ns)

    @property
    def has_timestamps(self) -> bool:
        return self.timing == "timestamps"

    def frames(
        self, indices: Iterable[int] | None = None, *, gray: bool = False
    ) -> Iterator[tuple[int, Image]]:
        """Yield (index, picture [y, x] or [y, x, rgb]) in rising order, of all or some frames."""
        wanted = sorted(set(range(len(self)) if indices is None else map(int, indices)))
        with self.reader(gray=gray) as read:
            for index in wanted:
                if (image := read(index)) is not None:
                    yield index, image

    def reader(
        self, *, gray: bool = False
    ) -> AbstractContextManager[Callable[[int], Image | None]]:
        """Yield `read(index)` for rising indices; it gives None for a frame a cut video lacks."""
        if self.kind == "video":
            return video_reader(self.paths[0], gray, self.spoilt)
        return nullcontext(lambda index: self._image(index, gray))

    def _image(self, index: int, gray: bool) -> Image:
        image = _read_image(self.paths[index], gray)
        if image.shape[1::-1] != self.size:
            raise InputError(
                f"{self.paths[index]} is {image.shape[1::-1]} pixels and {self.paths[0]} is "
                f"{self.size}. One camera's pictures need one size: move the odd ones away."
            )
        return image


def take_sources(take: Take) -> tuple[Source, ...]:
    """The cameras of a take that delivered frames, on the reference time line.

    Args:
        take: The take.

    Returns:
        One source of pictures for each of them.

    Examples:
        >>> rfcalib.take_sources(take)
    """
    return tuple(stream_source(stream) for stream in take.cameras.values())


def stream_source(stream: CameraStream) -> Source:
    source = _video_source(stream.name, stream.video_path)
    kept: Ints = np.arange(len(stream))
    if len(source) < len(stream):
        kept, spoilt = surviving_frames(stream)
        source = replace(source, spoilt=frozenset(np.flatnonzero(spoilt).tolist()))
    times = stream.time_ns[kept], stream.frame_number[kept]
    timing: Timing = "video" if stream.estimated else "timestamps"
    return replace(source, time_ns=times[0], frame_number=times[1], timing=timing)


def folder_sources(folder: Path | str) -> tuple[Source, ...]:
    """One source of pictures per camera, in name order.

    Args:
        folder: One video, or one folder of images, for each camera.

    Returns:
        The sources.

    Examples:
        >>> rfcalib.folder_sources("videos")
    """
    folder = Path(folder)
    sources = [_video_source(name, path) for name, path in folders.videos_in(folder)]
    filmed = {source.paths[0].parent for source in sources}
    pictured = (sub for sub in folders.subfolders(folder) if sub not in filmed)
    sources += _image_sources(
        {sub.name: folders.with_suffix(sub, IMAGE_SUFFIXES) for sub in pictured}
    )
    sources = sources or _image_sources(
        folders.by_prefix(folders.with_suffix(folder, IMAGE_SUFFIXES))
    )
    if not sources:
        raise InputError(
            f"{folder} holds no camera's frames. It needs one video, or one folder of images, "
            "per camera, named after the camera. For poses, a detector's keypoint files will do."
        )
    folders.refuse_twin_cameras((source.name, source.paths[0]) for source in sources)
    sources.sort(key=lambda source: folders.natural_order(source.name))
    return _with_timestamps(_on_one_rate(sources), folder)


def keypoint_sources(folder: Path, cameras: Sequence[CameraKeypoints]) -> tuple[Source, ...]:
    """The frames in which a detector looked, at their videos' times if those lie there too."""
    videos = {folders.camera_key(name): path for name, path in folders.videos_in(folder)}
    sources = []
    for found in cameras:
        source = _numbered(found.camera, "keypoints", found.paths, found.number)
        if path := videos.get(folders.camera_key(found.camera)):
            (video,) = _with_timestamps([_video_source(found.camera, path)], folder)
            time_ns = video_times_ns(found.paths[0], found.number, video.time_ns)
            source = replace(source, size=video.size, time_ns=time_ns, timing=video.timing)
        sources.append(source)
    return _with_timestamps(_on_one_rate(sources), folder)


def pairing_note(sources: Sequence[Source]) -> str | None:
    """What a report says about sources without timestamps."""
    if all(source.has_timestamps for source in sources):
        return None
    if any(source.timing == "video" for source in sources):
        return "No timestamps: frames were paired by each video's own frame times."
    return "No timestamps: frames were paired by the numbers in their file names."


def _video_source(name: str, path: Path) -> Source:
    size, time_ns = size_and_times(path)
    return Source(name, "video", (path,), size, time_ns, np.arange(len(time_ns)), "video")


def _numbered(name: str, kind: Kind, paths: Iterable[Path], number: Ints) -> Source:
    time_ns = np.round(number * (1e9 / NUMBERED_FPS)).astype(np.int64)
    return Source(name, kind, tuple(paths), None, time_ns, number, "numbers")


def _image_sources(groups: dict[str, list[Path]]) -> list[Source]:
    sources = []
    for name, files in groups.items():
        if numbered := folders.by_number(files):
            source = _numbered(name, "images", numbered.values(), np.array(list(numbered)))
            height, width = _read_image(source.paths[0], gray=True).shape
            sources.append(replace(source, size=(width, height)))
    return sources


def _read_image(path: Path, gray: bool) -> Image:
    content = np.fromfile(path, np.uint8)
    flag = cv2.IMREAD_GRAYSCALE if gray else cv2.IMREAD_COLOR_RGB
    image = cv2.imdecode(content, flag) if content.size else None
    if image is None:
        raise InputError(f"{path} is not a readable image. Export it again or move it away.")
    return image.astype(np.uint8, copy=False)


def _on_one_rate(sources: list[Source]) -> list[Source]:
    """Beside videos, numbered files count at the videos' rate."""
    steps = [np.diff(source.time_ns) for source in sources if source.timing == "video"]
    if not any(map(len, steps)):
        return sources
    period_ns = np.median(np.concatenate(steps))
    return [
        replace(source, time_ns=(source.frame_number * period_ns).astype(np.int64))
        if source.timing == "numbers"
        else source
        for source in sources
    ]


def _with_timestamps(sources: Sequence[Source], folder: Path) -> tuple[Source, ...]:
    """Apply each camera's own table, or one such as caliscope's with a row per camera and frame."""
    read, stamped = cache(read_stamps), []
    for source in sources:
        path = table_beside(source.paths[0]) if source.kind == "video" else None
        path = path or table_beside(folder / f"{source.name}.mp4")
        if path and path not in source.paths and not source.has_timestamps:
            period_ns = float(np.median(np.diff(source.time_ns))) if len(source) > 1 else 1e8
            time_ns = stamps_of(path, read(path), [source.name], len(source), period_ns)
            source = replace(source, time_ns=time_ns, timing="timestamps")
        stamped.append(source)
    if 0 < sum(source.has_timestamps for source in stamped) < len(stamped):
        names = ", ".join(source.name for source in stamped if not source.has_timestamps)
        raise InputError(
            f"{folder} has timestamps for some cameras, and none for {names}. "
            "Add their tables, or move the others away."
        )
    return tuple(stamped)
