"""Files that are replaced atomically and carry a format version."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rfcore.errors import InputError
from rfcore.scratch import scratch_path

_CLUTTER = ("thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = scratch_path(path.parent, path.stem, path.suffix)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_clutter(name: str) -> bool:
    """Whether a file manager or a file server has put this into a folder."""
    return name.casefold() in _CLUTTER


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without hidden ones and clutter. Empty if there is no such folder."""
    return sorted(path for path in folder.glob("[!.]*") if not is_clutter(path.name))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1, default=plain) + "\n")


def plain(value: Any) -> Any:
    """The `default` of `json.dumps` for paths, numpy arrays and numpy scalars."""
    return value.as_posix() if isinstance(value, Path) else value.tolist()


def check_version(source: Path | str, found: object, supported: int) -> None:
    """Refuse a stored `format_version` that this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise InputError(f"{source} has no format version: it is damaged or not made by rfrig.")
    if found > supported:
        raise InputError(
            f"{source} has format version {found}, and this rfrig reads up to {supported}. "
            "Upgrade rfrig."
        )


def fingerprint(*inputs: Any) -> str:
    """A stable digest of JSON-like values, which tells when a derived file is stale."""
    text = json.dumps(inputs, sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
