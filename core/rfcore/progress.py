"""Progress bars on a terminal's standard error; nothing at all when it is piped."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

_terminal = threading.Lock()


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which any thread may call. Only the outermost bar is drawn."""
    if not sys.stderr.isatty() or not _terminal.acquire(blocking=False):
        yield lambda amount: None
        return
    try:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(description), total=total)
            yield lambda amount: bar.advance(task, amount)
    finally:
        _terminal.release()


def track(items: Iterable[T], description: str, total: float | None) -> Iterator[T]:
    """Yield `items` under a progress bar."""
    with progress(description, total) as advance:
        for item in items:
            yield item
            advance(1)
