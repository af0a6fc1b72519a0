"""Every command that reads a study, on a small one and on one with takes ten times as long."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from tools.benchmarks.harness import Figure, Usage, long_benchmark, run_command

SECONDS = 6, 60
_TAKE = "recordings/room1/0002"
_RAW = f"{_TAKE}/streams/horizontal/capture --config cascade-light-77.toml"
LINES = (
    "rfcapture list --verify",
    "rfcalib cameras",
    "rfcalib poses --take room1/0003",
    "rfdataset report room1/0002",  # labels it and places the radars
    "rfcalib radars",
    "rfdataset build --split 50/50",
    "rfdataset build",
    "rfdataset info",
    "rfdataset verify",
    "rfdataset report",
    "rfdataset export -o export.h5",
    "rfdataset export --format hiber -o hiber",
    "rfdataset import hiber hiber --split 50/50",
    "rfdataset train-reference --model rfpose-zoom --minutes 0.1",
    "rfdataset evaluate",
    "rfdataset predict room1/0002",
    "rfdataset runs",
    "rfdataset export -o model.onnx",
    "rfdataset publish -o release --licence CC-BY-4.0",
    "rfdataset build --repair",
    "rfrig simulate --like . --samples {samples}",
    "rfcalib poses --take room1/0003 -o overlay.mp4",
    "rfcalib poses --take room1/0003 -o poses.trc",
    f"rfdataset points {_RAW}",
    "rfcapture import --study other --scene lab2 radar=points.csv --poses poses.trc --fps 20",
    f"rfdataset heatmaps {_RAW}",
    f"rfdataset cubes {_RAW}",
    f"rfcapture import --study other --scene lab1 horizontal={_RAW}",
)


def _usages(study: Path, seconds: int) -> list[Usage]:
    run_command(["rfcapture", "init", study, "--simulated"])
    run_command(["rfcapture", "init", study / "other"])
    run_command(["rfrig", "simulate", "--subjects", 2, "--seconds", seconds], study)
    (study / "subjects.csv").write_text("subject,consent\ns01,yes\ns02,yes\n")
    usages = [run_command(line.format(samples=20 * seconds).split(), study) for line in LINES]
    shutil.rmtree(study)
    return usages


@long_benchmark
def small_and_large(scratch: Path) -> Iterator[Figure]:
    """A board take, and two takes of 13 cameras and two radars."""
    small, large = (_usages(scratch / f"{seconds} s", seconds) for seconds in SECONDS)
    for line, short, long in zip(LINES, small, large, strict=True):
        beside = f"small: {short.wall_s:.1f} s; {short.peak_mb:.0f} and {long.peak_mb:.0f} MB"
        at_most = 60 if line.startswith("rfdataset report") else None
        yield Figure(line.replace(_RAW, "CAPTURE"), long.wall_s, "s", at_most, beside=beside)
