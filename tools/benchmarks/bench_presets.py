"""The cheap rigs, simulated, through the README's commands as they are typed."""

from collections.abc import Iterator
from pathlib import Path

from rfcore.text import read_json
from tools.benchmarks.harness import Figure, long_benchmark, run_command

CHAIN = (
    "rfcapture record --scene lab1 --board",
    "rfcalib cameras",
    "rfcapture record --scene lab1",
    "rfcapture record --scene lab1",
    "rfdataset build --split 80/20",
    "rfdataset train-reference",
    "rfdataset predict lab1/0003",
)


def _chain(scratch: Path, preset: str) -> Iterator[Figure]:
    run_command(["rfcapture", "init", "--simulated", "--preset", preset], scratch)
    seconds = sum(run_command(line.split(), scratch).wall_s for line in CHAIN)
    score = read_json(next(scratch.glob("runs/*/metrics.json")))["splits"]["test"]
    model_cm, baseline_cm = (
        100 * score[who]["absolute_m"]["overall"] for who in ("model", "baseline")
    )
    beside = f"baseline {baseline_cm:.1f}; {score['samples']} test samples; {seconds:.0f} s in all"
    yield Figure(
        f"--preset {preset}, simulated", model_cm, "cm", at_most=baseline_cm, beside=beside
    )


@long_benchmark
def point_cloud(scratch: Path) -> Iterator[Figure]:
    return _chain(scratch, "point-cloud")


@long_benchmark
def two_chips(scratch: Path) -> Iterator[Figure]:
    return _chain(scratch, "two-chips")
