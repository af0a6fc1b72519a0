"""Building from a study that cannot be written to."""

import shutil
from collections.abc import Callable
from pathlib import Path

from rfcapture import Study
from rfcore.errors import InputError
from rfcore.files import visible

_DERIVED = ("calibration", "poses", "splits.toml")


def writable_twin(study: Study, output: Path, announce: Callable[[str], object] | None) -> Study:
    """A study beside `output` that links to this one's files, and has its own derived ones."""
    if output.resolve().is_relative_to(study.root.resolve()):
        raise InputError(f"{study.root} is read-only. Name a place elsewhere with --output.")
    twin = output.resolve().with_suffix(".study")
    twin.mkdir(parents=True, exist_ok=True)
    for link in filter(Path.is_symlink, visible(twin)):
        link.unlink()
    for entry in visible(study.root.resolve()):
        if entry.name not in _DERIVED:
            (twin / entry.name).symlink_to(entry)
            continue
        for file in filter(Path.is_file, [entry, *entry.rglob("[!.]*")]):
            copy = twin / file.relative_to(entry.parent)
            if not copy.exists() or copy.stat().st_mtime_ns < file.stat().st_mtime_ns:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
    if announce:
        announce(f"The study is read-only, so calibrations, poses and splits.toml go to {twin}.")
    return Study(twin)
