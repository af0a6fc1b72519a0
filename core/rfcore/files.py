"""Files that are replaced atomically and carry a format version."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rfcore.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem}.{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1, default=plain) + "\n")


def plain(value: Any) -> Any:
    """The `default` of `json.dumps` for paths, numpy arrays and numpy scalars."""
    return value.as_posix() if isinstance(value, Path) else value.tolist()


def check_version(source: Path, found: object, supported: int) -> None:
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
