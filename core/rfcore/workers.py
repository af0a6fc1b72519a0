"""Running array work on every core."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    """The cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """One thread per core, with BLAS kept from starting its own on top of them."""
    from threadpoolctl import threadpool_limits

    pool = ThreadPoolExecutor(cores())
    with threadpool_limits(1):
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)  # so that an error or Ctrl-C ends the work soon


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    with thread_pool() as pool:
        return list(pool.map(function, items))
