"""Running a build's jobs: in this process, on all cores, or on a Dask cluster."""

from __future__ import annotations

import concurrent.futures
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from rfcore.errors import InputError, RigError, import_extra
from rfcore.progress import track
from rfcore.workers import cores, only_cores, without_library_threads

Job = TypeVar("Job")
Result = TypeVar("Result")

_THREAD_SETTINGS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_RESUME = "Finished work is kept: run the command again"


class Workers(ExitStack):
    """A context that starts processes only once there is more than one job at a time."""

    def __init__(self, count: int | None = None, scheduler: str | None = None) -> None:
        super().__init__()
        self._count, self._scheduler = count or cores(), scheduler
        self._executor: Any = None

    def map(
        self, function: Callable[[Job], Result], jobs: Sequence[Job], description: str
    ) -> list[Result]:
        """The result of each job. Jobs may be run twice on a cluster, so they must not mind."""
        if self._scheduler and jobs:
            finished = self._on_cluster(function, jobs)
        elif min(len(jobs), self._count) <= 1:
            finished = enumerate(_Call(function, job, cores())() for job in jobs)
        else:
            finished = self._on_cores(function, jobs)
        # One job draws its own bar, which says more.
        results = dict(track(finished, description, len(jobs)) if len(jobs) > 1 else finished)
        return [results[index] for index in range(len(jobs))]

    def _on_cores(self, function: Callable[[Job], Any], jobs: Sequence[Job]) -> Iterator[Any]:
        import loky

        if self._executor is None:
            self._executor = loky.ProcessPoolExecutor(
                self._count,
                initializer=_end_with,
                initargs=(os.getpid(),),
                env=dict.fromkeys(_THREAD_SETTINGS, "1"),
            )
            self.push(lambda failure, *_: self._executor.shutdown(kill_workers=bool(failure)))
        share = max(1, cores() // min(len(jobs), self._count))
        calls = (_Call(function, job, share) for job in jobs)
        futures = {self._executor.submit(call): index for index, call in enumerate(calls)}
        try:
            for future in concurrent.futures.as_completed(futures):
                yield futures[future], future.result()
        except loky.BrokenProcessPool as error:
            raise RigError(
                f"A worker process died, perhaps for lack of memory. {_RESUME}, "
                "with fewer --workers if it happens again."
            ) from error

    def _on_cluster(self, function: Callable[[Job], Any], jobs: Sequence[Job]) -> Iterator[Any]:
        distributed = import_extra("distributed", "cluster")
        if self._executor is None:
            try:
                client = distributed.Client(self._scheduler, timeout=10, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"No Dask scheduler answers at {self._scheduler}: {error}. "
                    "Start one with `dask scheduler`, or leave out --scheduler."
                ) from error
            self._executor = self.enter_context(client)
        futures = [self._executor.submit(_Call(function, job, 1), pure=False) for job in jobs]
        position = {future.key: index for index, future in enumerate(futures)}
        try:
            for future in distributed.as_completed(futures, loop=self._executor.loop):
                yield position[future.key], future.result()
        except (distributed.KilledWorker, concurrent.futures.CancelledError) as error:
            raise RigError(f"The cluster gave up on a job: {error}. {_RESUME}.") from error


class _Call:
    """A job with its share of the cores. Dask would walk through a dataclass or a partial."""

    def __init__(self, function: Callable[[Any], Any], job: Any, share: int) -> None:
        self.function, self.job, self.share = function, job, share

    def __call__(self) -> Any:
        with only_cores(self.share), without_library_threads():
            return self.function(self.job)


def _end_with(builder: int) -> None:
    """Make this worker stop when the builder is killed, rather than stay behind."""

    def watch() -> None:
        while os.getppid() == builder:
            time.sleep(0.1)
        os._exit(1)

    if os.name == "posix":  # elsewhere a parent's id stays the same after its death
        threading.Thread(target=watch, daemon=True).start()
