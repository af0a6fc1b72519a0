"""The whole chain on the simulated rig, scored against its truth."""

import shutil
import threading
from collections.abc import Iterator
from pathlib import Path

from tools.benchmarks.harness import Figure, benchmark, run_command


@benchmark
def chain(scratch: Path) -> Iterator[Figure]:
    import numpy as np

    import rfdataset
    from rfcapture import Study
    from rfrig.sim import scoring

    used, finished = [shutil.disk_usage(scratch).used], threading.Event()

    def watch_disk() -> None:
        while not finished.wait(0.2):
            used.append(shutil.disk_usage(scratch).used)

    threading.Thread(target=watch_disk, daemon=True).start()
    usage = run_command(["rfrig", "demo", scratch])
    finished.set()
    yield Figure("rfrig demo", usage.wall_s, "s", at_most=300)
    yield Figure("Peak memory", usage.peak_mb, "MB", at_most=4000)
    yield Figure("Peak disk", (max(used) - used[0]) / 1e6, "MB", at_most=2000)

    study = Study.find(scratch)
    (take,) = study.takes(board=False)
    yield Figure("Test samples", len(rfdataset.open(study.dataset_path, "test")), "", at_least=30)
    label_mm = 1e3 * float(np.nanmean(scoring.label_errors_m(study, take)))
    yield Figure("Mean label error in the radar frame", label_mm, "mm", at_most=40)
    errors = scoring.time_errors(study, take)
    yield Figure("Worst camera time error", 1e3 * errors.camera_s, "ms", at_most=1)
    yield Figure("Worst cascade time error", 1e3 * errors.radar_s, "ms", at_most=10)


@benchmark
def help_time(scratch: Path) -> Iterator[Figure]:
    from rfrig import cli

    lines = [[group.name, name, "--help"] for group in cli.PROGRAMS for name in group.commands]
    yield Figure(
        "Slowest --help", max(run_command(line).wall_s for line in lines), "s", at_most=0.3
    )
