"""Finding each camera's files in a folder, for an import and for `rfcalib ... FOLDER` alike."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path

from rfcapture.video import VIDEO_SUFFIXES, chapters
from rfcore.errors import InputError
from rfcore.files import visible
from rfcore.text import name_key


def camera_key(name: str) -> str:
    """What all spellings of a camera's name share. Pose2Sim calls cam01 `int_cam01_img`."""
    name = re.sub(r"^(?:int|ext)_(.+)_img$", r"\1", name)
    return name_key(re.sub(r"[\W_]json$", "", name, flags=re.IGNORECASE))


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts cam2 before cam10."""
    return [(int(number or 0), text) for number, text in re.findall(r"(\d*)(\D*)", name.casefold())]


def entries(folder: Path) -> list[Path]:
    """Without what operating systems and file servers leave behind."""
    own = (path for path in visible(folder) if not path.name.startswith(("__", "@")))
    return sorted(own, key=lambda path: natural_order(path.name))


def subfolders(folder: Path) -> list[Path]:
    return [entry for entry in entries(folder) if entry.is_dir()]


def with_suffix(folder: Path, suffixes: Container[str]) -> list[Path]:
    return [path for path in entries(folder) if path.suffix.lower() in suffixes and path.is_file()]


def videos_in(folder: Path) -> list[tuple[str, Path]]:
    """Each with its camera's name: the file's own, or that of a folder that holds only this one.

    Folders of several videos count only if there are no others, as they often hold results.
    """
    found = [(video.stem, video) for video in _videos(folder)]
    inside = {sub: _videos(sub) for sub in subfolders(folder)}
    found += [(sub.name, videos[0]) for sub, videos in inside.items() if len(videos) == 1]
    return found or [(video.stem, video) for videos in inside.values() for video in videos]


def _videos(folder: Path) -> list[Path]:
    return [path for path in with_suffix(folder, VIDEO_SUFFIXES) if chapters(path)[0] == path]


def split_number(path: Path) -> tuple[str, int] | None:
    """The text before the last number in a file's name, and that number."""
    match = re.fullmatch(r"(.*?)[\W_]*(\d{1,18})\D*", path.stem)
    return (match[1], int(match[2])) if match else None


def by_number(files: Iterable[Path]) -> dict[int, Path]:
    """One camera's files by their frame's number, rising."""
    numbered: dict[int, Path] = {}
    for path in files:
        if (parts := split_number(path)) and (twin := numbered.setdefault(parts[1], path)) != path:
            raise InputError(
                f"{twin} and {path.name} are both frame {parts[1]}: the last number in a name "
                "is the frame's. Rename or move one of them."
            )
    return dict(sorted(numbered.items()))


def by_prefix(files: Iterable[Path]) -> dict[str, list[Path]]:
    """Numbered files of several cameras that lie in one folder, by camera."""
    groups = defaultdict(list)
    for path in files:
        if parts := split_number(path):
            groups[parts[0] or path.resolve().parent.name].append(path)
    return {name: paths for name, paths in groups.items() if len(paths) > 1}


def refuse_twin_cameras(found: Iterable[tuple[str, Path]]) -> None:
    seen: dict[str, Path] = {}
    for name, path in found:
        if (twin := seen.setdefault(camera_key(name), path)) != path:
            raise InputError(
                f"{twin} and {path} are both camera {name}. Rename or move one of them."
            )
