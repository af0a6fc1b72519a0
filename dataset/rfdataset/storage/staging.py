"""The hidden folder in which the next dataset grows, and the step that puts it in place."""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from rfcore.errors import RigError


class Staging:
    def __init__(self, target: Path) -> None:
        self.target = target
        self.folder = target.with_name(f".{target.name}.building")
        self.shards = self.folder / "shards"  # finished work, which outlives a crash
        self.next = self.folder / "next"
        self._replaced = self.folder / "replaced"

    @property
    def finished_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.shards.glob("*.shard"))

    def recover(self) -> None:
        """Clear away what a killed builder left, but for its finished shards."""
        if self._replaced.exists() and not self.target.exists():
            self._replaced.rename(self.target)
        for folder in (self.next, self._replaced):
            shutil.rmtree(folder, ignore_errors=True)
        for partial in self.folder.glob("*/.*"):
            partial.unlink(missing_ok=True)

    def publish(self) -> None:
        """Replace the dataset by `next`."""
        if not self.target.exists():
            self.next.rename(self.target)
        elif not _exchange(self.next, self.target):
            self.target.rename(self._replaced)  # `recover` undoes this if we die here
            self.next.rename(self.target)
        shutil.rmtree(self.folder, ignore_errors=True)


@contextmanager
def staging_for(target: Path) -> Iterator[Staging]:
    """The sole right to replace `target`. The system frees the lock if its holder is killed."""
    target = target.resolve()  # a link to another disk stays a link
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout as error:
        raise RigError(f"Another process is writing {target}. Wait for it to end.") from error
    try:
        staging = Staging(target)
        staging.recover()
        yield staging
    finally:
        lock.release()


def link(source: Path, name: Path) -> None:
    """Give a finished file a second name; on a disk without hard links, copy it."""
    try:
        os.link(source, name)
    except OSError:
        shutil.copyfile(source, name)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, where the system and the disk can."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    at_cwd, exchange = -100, 2
    return renameat2 is not None and not renameat2(
        at_cwd, bytes(one), at_cwd, bytes(other), exchange
    )
