"""Hidden files and folders of work in progress, and clearing those that a kill has left."""

import hashlib
import os
import platform
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

_HOST = hashlib.sha256(platform.node().encode()).hexdigest()[:6]
_OWNED = re.compile(rf"\..*\.{_HOST}-(\d+)-[0-9a-f]{{8}}\.partial(\.[^.]*)?")


def scratch_path(folder: Path, stem: str, suffix: str = "") -> Path:
    """A new hidden name in `folder`, which tells whose it is."""
    clear_abandoned(folder)
    return folder / f".{stem}.{_HOST}-{os.getpid()}-{secrets.token_hex(4)}.partial{suffix}"


@contextmanager
def scratch_folder(parent: Path, stem: str) -> Iterator[Path]:
    (folder := scratch_path(parent, stem)).mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@lru_cache(256)  # listing a folder for each of its files would take quadratic time
def clear_abandoned(folder: Path) -> None:
    """Delete what dead processes of this machine have left in `folder`."""
    for path in folder.glob(".*.partial*"):
        if (owned := _OWNED.fullmatch(path.name)) and _is_dead(int(owned[1])):
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _is_dead(process: int) -> bool:
    if os.name != "posix":  # there, asking would kill it
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
