"""Which recordings the given paths hold, and which camera or radar each is."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rfcapture.importing.folders import subfolders, videos_in, with_suffix
from rfcapture.importing.points import holds_points
from rfcapture.rig import MAX_CAMERAS, MAX_RADARS, NAME, Rig
from rfcapture.video import chapters
from rfcore.errors import InputError, suggestion
from rfcore.text import name_key
from rfradar.raw.signatures import is_uart_stream, unread_kind


@dataclass(frozen=True)
class Recording:
    name: str
    kind: str  # camera, radar or points
    path: Path


def split_name(text: str) -> tuple[str | None, str]:
    """`NAME=VALUE`, or a value alone. A path that exists is never split."""
    name, equals, value = text.partition("=")
    return (name, value) if equals and NAME.fullmatch(name) and not _exists(text) else (None, text)


def _exists(text: str) -> bool:
    try:
        return Path(text).exists()
    except OSError:
        return False


def known_as(name: str, names: Iterable[str]) -> str | None:
    return next((other for other in names if name_key(other) == name_key(name)), None)


def discover(arguments: Sequence[str], rig: Rig, present: Iterable[str]) -> list[Recording]:
    """`arguments` are `[NAME=]PATH`; `present` are the streams that the take already has."""
    found: list[tuple[str | None, str, str, Path]] = []
    for name, text in map(split_name, arguments):
        if not _exists(text) or not text:
            raise InputError(f"{text} does not exist. Give videos, radar files or their folders.")
        inside = list(_recordings(Path(text).absolute()))
        if not inside or (name and len(inside) > 1):
            raise InputError(
                f"{text} holds {len(inside)} videos or radar recordings"
                + (f", and {name}= names one. Give one file." if inside else ". Check the path.")
            )
        found += [(name, *recording) for recording in inside]
    paths = {path for *_, path in found}
    found = [one for one in found if chapters(one[3])[0] not in paths - {one[3]}]
    if len(found) > MAX_CAMERAS + MAX_RADARS:
        raise InputError(
            f"These are {len(found)} recordings; a take has up to {MAX_CAMERAS + MAX_RADARS}, "
            "made at the same time. Import one take at a time."
        )
    claimed = [*present, *(typed or own for typed, own, _, _ in found)]
    free = [name for name in rig.radars if not known_as(name, claimed)]
    sources = [
        Recording(camera_name(given or own, rig), kind, path)
        if kind == "camera"
        else Recording(_radar_name(given, own, path, rig, free, kind), kind, path)
        for given, own, kind, path in found
    ]
    seen: dict[str, Recording] = {}
    for source in sources:
        if (twin := seen.setdefault(name_key(source.name), source)) is not source:
            raise InputError(
                f"{twin.path} and {source.path} are both {source.name}. Import one take at a "
                "time, and name each file as in NAME=PATH."
            )
    return sources


def _recordings(path: Path) -> Iterator[tuple[str, str, Path]]:
    """Each with the name that its file or folder suggests."""
    if path.is_file():
        if reason := unread_kind(path):
            raise InputError(reason)
        other = "radar" if path.suffix.lower() == ".bin" else "camera"
        yield path.stem, "points" if holds_points(path) else other, path
        return
    for folder in (path, *subfolders(path)):
        streams = list(filter(is_uart_stream, with_suffix(folder, (".dat", ".bin"))))
        yield from ((stream.stem, "points", stream) for stream in streams)
        if set(with_suffix(folder, [".bin"])) - set(streams):
            yield folder.name, "radar", folder
    yield from ((name, "camera", video) for name, video in videos_in(path))


def camera_name(name: str, rig: Rig) -> str:
    plain = "_".join("".join(c if c.isalnum() or c in "-_" else " " for c in name).split())
    if known_as(name, rig.radars):
        raise InputError(f"{name} is a radar of rig.toml, and this is a video. Use NAME=PATH.")
    return known_as(name, rig.cameras) or plain


def _radar_name(
    given: str | None, own: str, path: Path, rig: Rig, free: list[str], kind: str
) -> str:
    if name := known_as(given or own, rig.radars):
        return name
    if not rig.radars:
        return given or "radar"
    # Points need no config, so only a name that looks misspelt has to be in rig.toml.
    if given and kind == "points" and not difflib.get_close_matches(given, rig.radars, cutoff=0.8):
        return given
    if given:
        raise InputError(f"rig.toml has no radar '{given}'. {suggestion(given, rig.radars)}")
    if len(free) != 1:
        choices = " or ".join(f"{name}={path}" for name in free or rig.radars)
        raise InputError(f"Say which radar of rig.toml recorded this: {choices}")
    return free[0]
