"""The raw formats: how each is recognised, which configs go with it, and how it is read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from rfcore.errors import InputError
from rfradar.antennas import CASCADE
from rfradar.profile import Profile
from rfradar.raw.bytestream import part_files
from rfradar.raw.cascade import CascadeReader, data_files
from rfradar.raw.dca1000 import Dca1000Reader
from rfradar.raw.reader import FrameReader


@dataclass(frozen=True)
class RawFormat:
    name: str
    find: Callable[[Path], list[Path]]  # its recordings that a path is, belongs to or holds
    config_endings: tuple[str, ...]
    open: Callable[[Path, Profile, str | None, int | None], FrameReader]  # with I/Q order and lanes


def _find_cascade(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    files = [file for parts in data_files(folder).values() for file in parts.values()]
    return [folder] if files and path in (folder, *files) else []


def _open_cascade(
    path: Path, profile: Profile, iq_order: str | None, lanes: int | None
) -> FrameReader:
    if profile.board != CASCADE:
        raise _wrong_config(path, "a cascade capture", "one chip")
    if iq_order or lanes:
        raise InputError("A cascade has one word order. Leave out --iq-order and --lanes.")
    return CascadeReader(path, profile)


def _find_dca1000(path: Path) -> list[Path]:
    """Its files have no signature, so a file that is named directly may have any name."""
    if path.is_file():
        return [path]
    files = [p for p in path.iterdir() if p.suffix.lower() == ".bin" and "_idx" not in p.name]
    return sorted({part_files(file)[0] for file in files})


def _open_dca1000(
    path: Path, profile: Profile, iq_order: str | None, lanes: int | None
) -> FrameReader:
    if profile.board == CASCADE:
        raise _wrong_config(path, "one chip's", "a cascade")
    order = (iq_order or profile.word_order).lower()
    profile = replace(profile, word_order=order, lanes=lanes or profile.lanes)
    return Dca1000Reader(path, profile, check=not (iq_order or lanes))


def _wrong_config(path: Path, found: str, configured: str) -> InputError:
    return InputError(
        f"{path} is {found}, and the config is for {configured}. "
        "Give the config that this was recorded with."
    )


FORMATS = (
    RawFormat("cascade", _find_cascade, (".mmwave.json", ".toml"), _open_cascade),
    RawFormat("dca1000", _find_dca1000, (".mmwave.json", ".cfg"), _open_dca1000),
)
"""The first that finds a recording reads it."""


def find_recording(path: Path) -> tuple[RawFormat, Path]:
    """The format and the place of the one recording that `path` is, belongs to or holds."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a cascade folder or a DCA1000 .bin file.")
    for raw in FORMATS:
        if len(found := raw.find(path)) == 1:
            return raw, found[0]
    raise InputError(
        f"{path} holds no cascade data such as master_0000_data.bin, and {len(found)} "
        "DCA1000 recordings. Give a cascade folder or one .bin file."
    )


def find_config(raw: RawFormat, path: Path) -> Path:
    """The one config file beside a recording."""
    folder = path if path.is_dir() else path.parent
    found = sorted(f for f in folder.iterdir() if f.name.lower().endswith(raw.config_endings))
    if len(found) != 1:
        raise InputError(
            f"Raw files do not hold their chirp profile, and {folder} has {len(found)} config "
            "files. Name the one that this was recorded with (--config)."
        )
    return found[0]
