"""What a benchmark is: a function of a scratch folder that yields figures."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

DATA = Path(os.environ.get("RFRIG_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


@dataclass(frozen=True)
class Figure:
    work: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    beside: str = ""  # the peers' figures from the same run, or other context

    @property
    def verdict(self) -> str:
        if self.at_most is not None:
            return f"{'met' if self.value <= self.at_most else 'MISSED'}: <= {self.at_most:g}"
        if self.at_least is not None:
            return f"{'met' if self.value >= self.at_least else 'MISSED'}: >= {self.at_least:g}"
        return ""


Benchmark = Callable[[Path], Iterator[Figure]]
QUICK: dict[str, Benchmark] = {}
LONG: dict[str, Benchmark] = {}


def _name(function: Benchmark) -> str:
    return f"{function.__module__.rpartition('.bench_')[2]}.{function.__name__}"


def benchmark(function: Benchmark) -> Benchmark:
    """Run this in `make bench`."""
    QUICK[_name(function)] = function
    return function


def long_benchmark(function: Benchmark) -> Benchmark:
    """Run this in `make bench-long`."""
    LONG[_name(function)] = function
    return function


def best_seconds(*works: Callable[[], object], repeats: int = 5) -> list[float]:
    """The shortest wall time of each work. They take turns, so that load hits all alike."""
    best = [float("inf")] * len(works)
    for _ in range(repeats):
        for index, work in enumerate(works):
            if len(works) > 1:
                time.sleep(0.15)  # the last work's BLAS threads spin on for about 0.1 s
            start = time.perf_counter()
            work()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


@dataclass(frozen=True)
class Usage:
    wall_s: float
    peak_mb: float  # proportional set size, summed over the command and its children


def run_command(words: Sequence[object], cwd: Path | None = None) -> Usage:
    """Run one of this environment's commands as a user would, and measure it."""
    import psutil

    program = Path(sys.executable).with_name(str(words[0]))
    start, peak = time.perf_counter(), 0
    with psutil.Popen([program, *map(str, words[1:])], cwd=cwd, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            try:
                family = [run, *run.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
                run.wait(timeout=0.25)
            except (psutil.NoSuchProcess, psutil.TimeoutExpired):
                continue
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, str(words))
    return Usage(time.perf_counter() - start, peak / 1e6)
