"""Wrong configs that must be caught, and damaged files that must not crash a reader."""

import resource
import signal
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tools.benchmarks.harness import DATA, Figure, benchmark

SIMULATED = range(100)  # the thresholds were set on seeds from 1000, and on the real captures
DAMAGED_FILES = 1000  # of each kind
MOST_CPU_S, MOST_MORE_BYTES = 2, 1 << 30  # for one file


@benchmark
def wrong_counts(scratch: Path) -> Iterator[Figure]:
    from tests.radar import miscounts

    real = miscounts.real(DATA, scratch).values()
    for name, captures in (("real", real), ("simulated", map(miscounts.simulated, SIMULATED))):
        tried, caught, named = Counter[str](), Counter[str](), 0
        refused = []
        for content, profile in captures:
            refused.append(bool(miscounts.refusal(scratch, content, profile)))
            for kind, wrong in miscounts.mistakes(profile):
                message = miscounts.refusal(scratch, content, wrong) or ""
                tried[kind] += 1
                caught[kind] += bool(message)
                named += miscounts.cause(kind, profile) in message
        kinds = ", ".join(f"{kind} {caught[kind]} of {tried[kind]}" for kind in tried)
        yield Figure(
            f"Wrong counts caught, {name} captures",
            100 * caught.total() / tried.total(),
            "%",
            at_least=95,
            beside=f"{kinds}; {named} refusals give the true value",
        )
        beside = f"of {len(refused)}"
        yield Figure(f"Right configs refused, {name}", sum(refused), "", at_most=0, beside=beside)


@benchmark
def fuzzing(scratch: Path) -> Iterator[Figure]:
    import psutil

    from tests.fuzzing import damaged, is_read, samples

    def too_slow(*_: object) -> None:
        raise KeyboardInterrupt  # which no reader catches

    kinds, faults, read = samples(), [], 0
    for name, (content, reader) in kinds.items():  # loads what they import
        is_read(scratch / name, content, reader)
    most_bytes = psutil.Process().memory_info().vms + MOST_MORE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
    signal.signal(signal.SIGPROF, too_slow)
    for name, (content, reader) in kinds.items():
        for seed in range(DAMAGED_FILES):
            mangled = damaged(content, seed)
            signal.setitimer(signal.ITIMER_PROF, MOST_CPU_S)
            try:
                read += is_read(scratch / name, mangled, reader)
            except (Exception, KeyboardInterrupt) as error:
                faults.append(f"{name}, seed {seed}: {error!r:.80}")
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
    beside = f"of {len(kinds) * DAMAGED_FILES:,} files of {len(kinds)} kinds; {read:,} were read"
    yield Figure(
        "Tracebacks, warnings and hangs",
        len(faults),
        "",
        at_most=0,
        beside="; ".join([beside, *faults[:5]]),
    )
