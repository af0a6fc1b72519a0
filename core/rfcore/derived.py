"""Files that are computed from others, and made again when those change."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

T = TypeVar("T")


def up_to_date(path: Path, read: Callable[[], T | None], write: Callable[[], object]) -> T:
    """What `read` finds in `path`. While that is None, one process calls `write` and others wait.

    The result always comes from the file, so that every caller has the very same numbers.
    """
    if (found := read()) is None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.stem}.lock")):
            if (found := read()) is None:
                write()
                found = read()
    assert found is not None
    return found
