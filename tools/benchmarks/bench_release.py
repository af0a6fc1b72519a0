"""Where people wait, beside the first release: both run the same commands on the same files."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from tools.benchmarks.harness import Figure, long_benchmark, run_command

RELEASE = "0239040"
SECONDS, REPEATS = 60, 2
_PACKAGES = "core", "sync", "radar", "capture", "calibration", "dataset", "tools"


def _release(scratch: Path) -> dict[str, str]:
    """The environment in which the commands are the release's."""
    tree = subprocess.run(["git", "archive", RELEASE], check=True, capture_output=True).stdout
    (scratch / "release.tar").write_bytes(tree)
    shutil.unpack_archive(scratch / "release.tar", scratch / "release")
    return {"PYTHONPATH": os.pathsep.join(str(scratch / "release" / p) for p in _PACKAGES)}


def _study(folder: Path, release: dict[str, str], profile: str, *options: object) -> Path:
    with patch.dict(os.environ, release):
        run_command(["rfcapture", "init", folder, "--simulated", "--profile", profile])
        run_command(["rfrig", "simulate", "--scenes", "hall", "--seed", 7, *options], folder)
    os.sync()
    return folder


def _fresh_copy(study: Path) -> Path:
    shutil.rmtree(copy := study.with_name("copy"), ignore_errors=True)
    shutil.copytree(study, copy, ignore=shutil.ignore_patterns("recordings"))
    shutil.copytree(study / "recordings", copy / "recordings", copy_function=os.link)
    return copy


def _compared(work: str, study: Path, release: dict[str, str], old: str, new: str) -> Figure:
    """The two take turns, each with its cameras calibrated before."""
    best_s = [float("inf")] * 2
    for _ in range(REPEATS):
        for side, (environment, line) in enumerate(((release, old), ({}, new))):
            with patch.dict(os.environ, environment):
                run_command(["rfcalib", "cameras"], copy := _fresh_copy(study))
                best_s[side] = min(best_s[side], run_command(line.split(), copy).wall_s)
    beside = "{1:.1f} s; the release {0:.1f} s".format(*best_s)
    return Figure(work, best_s[0] / best_s[1], "x the release", at_least=2, beside=beside)


@long_benchmark
def take(scratch: Path) -> Iterator[Figure]:
    release = _release(scratch)
    study = _study(scratch / "study", release, "full", "--seconds", SECONDS)
    build, report = "rfdataset build", "rfdataset report hall/2"
    work = "A simulated minute of the full rig, raw files to heatmaps, cubes and poses"
    yield _compared(work, study, release, build, f"{build} --products heatmap,cube")
    yield _compared("The report on that take", study, release, report, report)
