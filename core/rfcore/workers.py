"""Running array work on every core."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_limits: list[int] = []


def cores() -> int:
    """The cores this process may use."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([own or 1, *_limits])


@contextmanager
def only_cores(count: int) -> Iterator[None]:
    """Cap `cores`, in a process that is one of several sharing the machine."""
    _limits.append(count)
    try:
        yield
    finally:
        _limits.remove(count)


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
