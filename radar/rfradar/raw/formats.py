"""The raw formats: how each is recognised, which configs go with it, and how it is read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from rfcore.errors import InputError
from rfradar.antennas import CASCADE
from rfradar.config import formats as config
from rfradar.profile import Profile
from rfradar.raw.cascade import CascadeReader, data_files
from rfradar.raw.dca1000 import Dca1000Reader
from rfradar.raw.parts import part_files, recording_names
from rfradar.raw.reader import FrameReader
from rfradar.raw.signatures import why_not_raw


@dataclass(frozen=True)
class RawFormat:
    name: str
    find: Callable[[Path], list[Path]]  # its recordings that a path is, belongs to or holds
    configs: tuple[config.ConfigFormat, ...]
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
    return Dca1000Reader(path, profile, insist=bool(iq_order or lanes))


def _wrong_config(path: Path, found: str, configured: str) -> InputError:
    return InputError(
        f"{path} is {found}, and the config is for {configured}. "
        "Give the config that this was recorded with."
    )


_STUDIO = (config.STUDIO_JSON, config.STUDIO_LOG)
_ONE_CHIP = (*_STUDIO, config.STUDIO_XML, config.SDK_CFG, config.CONSTANTS)
FORMATS = (
    RawFormat("cascade", _find_cascade, (*_STUDIO, config.CLI_TOML), _open_cascade),
    RawFormat("dca1000", _find_dca1000, _ONE_CHIP, _open_dca1000),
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
    """Studio's log of a recording, or else the one config file beside it."""
    if path.is_dir():
        return config.config_beside(path, [], raw.configs)
    if reason := why_not_raw(path):
        raise InputError(reason)
    return config.config_beside(path.parent, recording_names(path), raw.configs)
