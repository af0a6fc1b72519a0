"""Where people wait, beside the first release: both run the same commands on the same files."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from tools.benchmarks.harness import Figure, long_benchmark, run_command

RELEASE = "0239040"
SECONDS = 60
_PACKAGES = "core", "sync", "radar", "capture", "calibration", "dataset", "tools"


def _release(scratch: Path) -> dict[str, str]:
    """The environment in which the commands are the release's."""
    tree = subprocess.run(["git", "archive", RELEASE], check=True, capture_output=True).stdout
    (scratch / "release.tar").write_bytes(tree)
    shutil.unpack_archive(scratch / "release.tar", scratch / "release")
    return {"PYTHONPATH": os.pathsep.join(str(scratch / "release" / p) for p in _PACKAGES)}


def _record(study: Path) -> None:
    run_command(["rfcapture", "init", study, "--simulated", "--profile", "full"])
    run_command(["rfrig", "simulate", "--scenes", "hall", "--seed", 7, "--seconds", SECONDS], study)
    os.sync()


def _calibrated_copy(study: Path, name: str) -> Path:
    copy = shutil.copytree(study, study.with_name(name), copy_function=os.link)
    run_command(["rfcalib", "cameras"], copy)
    return copy


def _seconds(study: Path, side: str, products: list[str]) -> list[float]:
    reported, built = (_calibrated_copy(study, f"{side} {use}") for use in ("report", "build"))
    train = "rfdataset train-reference --model rfpose-zoom --minutes 0.4"
    return [
        run_command(["rfdataset", "build", *products], built).wall_s,
        run_command(["rfdataset", "report", "hall/2"], reported).wall_s,
        run_command(train.split(), built).wall_s,
    ]


@long_benchmark
def take(scratch: Path) -> Iterator[Figure]:
    with patch.dict(os.environ, _release(scratch)):
        _record(study := scratch / "study")
        old = _seconds(study, "old", [])
    new = _seconds(study, "new", ["--products", "heatmap,cube"])
    works = {
        "A simulated minute of the full rig, raw files to heatmaps, cubes and poses": 2,
        "The report on that take, not yet labelled": 2,
        "The same training steps of rfpose-zoom, with start-up and scoring": 1.5,
    }
    for (work, target), old_s, new_s in zip(works.items(), old, new, strict=True):
        beside = f"{new_s:.1f} s; the release {old_s:.1f} s"
        yield Figure(work, old_s / new_s, "x the release", at_least=target, beside=beside)
