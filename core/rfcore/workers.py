"""Running array work on every core."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from typing import Any, TypeVar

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


def without_library_threads() -> AbstractContextManager[object]:
    """Keeps BLAS and OpenMP from starting threads of their own."""
    return _libraries(len(sys.modules)).limit(limits=1)


@lru_cache(1)
def _libraries(modules: int) -> Any:
    """Finding them takes milliseconds, and only an import adds one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def thread_pool() -> Iterator[ThreadPoolExecutor]:
    """One thread per core, with BLAS kept from starting its own on top of them."""
    pool = ThreadPoolExecutor(cores())
    with without_library_threads():
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)  # so that an error or Ctrl-C ends the work soon


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    items = list(items)
    with thread_pool() as pool:
        return list((pool.map if len(items) > 1 else map)(function, items))
