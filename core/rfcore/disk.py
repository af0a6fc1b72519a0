"""Refusing work before it fills a disk."""

import shutil
from pathlib import Path

from rfcore.errors import RigError

MARGIN_BYTES = 100e6


def check_room(
    target: Path, needed_bytes: float, or_else: str = "choose another disk with --output"
) -> None:
    """`target` is the file or folder that is about to be written."""
    folder = next(folder for folder in target.resolve().parents if folder.exists())
    free = shutil.disk_usage(folder).free
    if needed_bytes + MARGIN_BYTES > free:
        raise RigError(
            f"This needs {in_units(needed_bytes + MARGIN_BYTES)} of free space in {folder}, "
            f"which has {in_units(free)}. Free some, or {or_else}."
        )


def in_units(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.0f} MB"
