"""What the user says about the files of an import, and which stream each entry is for."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rfcapture.importing.discovery import known_as, split_name
from rfcore.errors import InputError, suggestion


@dataclass(frozen=True)
class ImportOptions:
    """Each entry is `NAME=VALUE` for one stream, or `VALUE` for all that it can apply to."""

    timestamps: Sequence[str] = ()
    start: Sequence[str] = ()
    fps: Sequence[str] = ()
    config: Sequence[str] = ()
    calibration: Sequence[str] = ()
    radar_board: Sequence[str] = ()
    iq_order: Sequence[str] = ()
    lanes: Sequence[str] = ()
    # The rest are for labels, and take no NAME=.
    poses: Sequence[str] = ()  # files of measured 3D poses, one for each person
    unit: str | None = None
    up: str | None = None
    joint: Sequence[str] = ()  # KEYPOINT=JOINT
    keypoints: str | None = None  # a folder of another detector's 2D files
    layout: str | None = None


def by_name(option: str, entries: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in sorted(map(split_name, entries), key=lambda entry: entry[0] is not None):
        if not names:
            raise InputError(f"{option} applies to nothing that is imported. Leave it out.")
        if name and not known_as(name, names):
            raise InputError(
                f"{option} names '{name}', to which it cannot apply. {suggestion(name, names)}"
            )
        values |= dict.fromkeys([known_as(name, names) or ""] if name else names, value)
    return values


def files_by_name(option: str, entries: Sequence[str], names: Sequence[str]) -> dict[str, Path]:
    files = {name: Path(text) for name, text in by_name(option, entries, names).items()}
    for path in files.values():
        if not path.is_file():
            raise InputError(f"{option} names {path}, which is not a file. Check the path.")
    return files


def numbers_by_name(option: str, entries: Sequence[str], names: Sequence[str]) -> dict[str, float]:
    numbers = {}
    for name, text in by_name(option, entries, names).items():
        with suppress(ValueError):
            numbers[name] = float(text)
        if not 0.01 <= numbers.get(name, 0) <= 10_000:
            raise InputError(f"{option} is '{text}'; a positive number is needed.")
    return numbers
