"""What each camera saw: a take's videos, or a folder of videos, images or OpenPose files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import cv2
import numpy as np

from rfcalib.cameras.camera import camera_key, natural_order
from rfcalib.footage.video import size_and_times, video_reader
from rfcapture.importing.stamps import read_stamps, stamps_of
from rfcapture.video import VIDEO_SUFFIXES
from rfcore.arrays import Image, Ints
from rfcore.errors import InputError

if TYPE_CHECKING:
    from rfcapture import Take

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".tif", ".tiff", ".webp"}
NUMBERED_FPS = 30
"""The rate at which `time_ns` counts files that have only a number."""


Timing = Literal["timestamps", "video", "numbers"]


@dataclass(frozen=True, eq=False)
class Source:
    """One camera's frames. It holds no open file, so it can be sent to another process."""

    name: str
    kind: Literal["video", "images", "openpose"]
    paths: tuple[Path, ...]  # the video, or one file per frame
    size: tuple[int, int] | None  # width, height as shown; OpenPose files do not say
    time_ns: Ints  # [frame], rising
    frame_number: Ints  # [frame]
    timing: Timing  # where `time_ns` comes from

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
            return video_reader(self.paths[0], gray)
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
    """The cameras of a take that delivered frames, on the reference time line."""
    return tuple(
        replace(
            _video_source(name, stream.video_path),
            time_ns=stream.time_ns,
            frame_number=stream.frame_number,
            timing="timestamps",
        )
        for name, stream in take.cameras.items()
        if len(stream.time_ns)
    )


def folder_sources(folder: Path | str, *, openpose: bool = True) -> tuple[Source, ...]:
    """One source per camera, in name order. OpenPose files, if allowed, go before pictures."""
    folder = Path(folder)
    entries = _entries(folder)
    inside = {entry: _entries(entry) for entry in entries if entry.is_dir()}
    sources: list[Source] = []
    if openpose:
        sources = _numbered_sources(inside, ".json") or _loose_sources(entries, ".json")
    if not sources:
        sources = [_video_source(path.stem, path) for path in _videos(entries)]
    if not sources or sources[0].kind == "video":
        filmed = {sub: found for sub, files in inside.items() if len(found := _videos(files)) == 1}
        sources += [_video_source(sub.name, found[0]) for sub, found in filmed.items()]
        pictured = {sub: files for sub, files in inside.items() if sub not in filmed}
        sources += _numbered_sources(pictured, *IMAGE_SUFFIXES)
    sources = sources or _loose_sources(entries, *IMAGE_SUFFIXES)
    if not sources:
        raise InputError(
            f"{folder} holds no camera's frames. It needs one video, or one folder of images"
            f"{' or OpenPose JSON' if openpose else ''}, per camera, named after the camera."
        )
    seen: dict[str, Source] = {}
    for source in sources:
        if (twin := seen.setdefault(camera_key(source.name), source)) is not source:
            raise InputError(
                f"{twin.paths[0]} and {source.paths[0]} are both camera {source.name}. "
                "Rename or move one of them."
            )
    sources.sort(key=lambda source: natural_order(source.name))
    stamps = [entry for entry in entries if entry.name.casefold() == "timestamps.csv"]
    return tuple(_with_timestamps(sources, stamps[0]) if stamps else _on_one_rate(sources))


def pairing_note(sources: Sequence[Source]) -> str | None:
    """What a report says about sources without timestamps."""
    if all(source.has_timestamps for source in sources):
        return None
    if any(source.timing == "video" for source in sources):
        return "No timestamps: frames were paired by each video's own frame times."
    return "No timestamps: frames were paired by the numbers in their file names."


def _entries(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__")))
    return sorted(visible, key=lambda path: natural_order(path.name))


def _videos(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]


def _video_source(name: str, path: Path) -> Source:
    size, time_ns = size_and_times(path)
    return Source(name, "video", (path,), size, time_ns, np.arange(len(time_ns)), "video")


def _split_number(path: Path) -> tuple[str, int] | None:
    """The text before the last number in a file's name, and that number."""
    match = re.fullmatch(r"(.*?)[\W_]*(\d{1,18})\D*", path.stem)
    return (match[1], int(match[2])) if match else None


def _numbered_sources(groups: dict[Path, list[Path]], *suffixes: str) -> list[Source]:
    sources = []
    for group, files in groups.items():
        numbered: dict[int, Path] = {}
        for path in files:
            if path.suffix.lower() not in suffixes or not (parts := _split_number(path)):
                continue
            if (twin := numbered.setdefault(parts[1], path)) is not path:
                raise InputError(
                    f"{twin} and {path.name} are both frame {parts[1]}: the last number in a name "
                    "is the frame's. Rename or move one of them."
                )
        if numbered:
            numbers = np.array(sorted(numbered))
            paths = tuple(numbered[number] for number in numbers)
            time_ns = np.round(numbers * (1e9 / NUMBERED_FPS)).astype(np.int64)
            name = re.sub(r"(?i)[\W_]json$", "", group.name)
            source = Source(name, "openpose", paths, None, time_ns, numbers, "numbers")
            if ".json" not in suffixes:
                height, width = _read_image(paths[0], gray=True).shape
                source = replace(source, kind="images", size=(width, height))
            sources.append(source)
    return sources


def _loose_sources(files: list[Path], *suffixes: str) -> list[Source]:
    groups = defaultdict(list)
    for path in files:
        if parts := _split_number(path):
            groups[Path(parts[0] or path.resolve().parent.name)].append(path)
    return _numbered_sources({k: v for k, v in groups.items() if len(v) > 1}, *suffixes)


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


def _with_timestamps(sources: list[Source], path: Path) -> list[Source]:
    """Apply a table such as caliscope's: a row for each camera and frame."""
    table, stamped = read_stamps(path), []
    for source in sources:
        period_ns = float(np.median(np.diff(source.time_ns))) if len(source) > 1 else 1e8
        time_ns = stamps_of(path, table, [source.name], len(source), period_ns)
        stamped.append(replace(source, time_ns=time_ns, timing="timestamps"))
    return stamped
