"""Building a study of 1,000 takes again: with nothing changed, and with one take more."""

import os
import resource
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tools.benchmarks.harness import Figure, long_benchmark, run_command

_SCENES, _TAKES, _SUBJECTS = 10, 100, 20
_TINY_GRID = ("--cell", "0.5")


def cpu_seconds(words: Sequence[object], cwd: Path) -> float:
    """Of a command and its children. Other work on the machine changes it less than wall time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run_command(words, cwd)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def copy_take(study: Any, take: Any, take_id: str, later_ns: int, subject: str) -> None:
    """The same frames and labels, as if recorded later. The raw files are hard links."""
    import rfcalib
    from rfcapture import Take
    from rfcapture.streamfiles import StreamWriter

    folder = shutil.copytree(take.path, study.recordings_dir / take_id, copy_function=os.link)
    for name, stream in take.streams.items():
        writer = StreamWriter(folder / "streams" / name)
        writer.set_frames(stream.time_ns + later_ns, stream.frame_number)
    recorded_ns = take.recorded_ns + later_ns
    manifest = take.manifest.model_copy(update={"recorded_ns": recorded_ns, "subject": subject})
    manifest.save(folder)
    poses = rfcalib.Poses.load(rfcalib.poses_path(study, take))
    moved = {"time_ns": poses.time_ns + later_ns, "fingerprint": Take(folder, manifest).fingerprint}
    replace(poses, **moved).save(study.poses_dir / f"{take_id}.npz")


def thousand_takes(folder: Path) -> Any:
    """Ten scenes of two single chips. Each has a walk, and then takes of one second."""
    from rfcapture.study import NUMBERS_FILE
    from rfcore.files import write_json
    from rfrig.sim.bulk import Plan, simulate
    from tests.dataset.studies import chip_study

    study = chip_study(folder, "two-chips")
    walk, short = (
        simulate(study, Plan(seconds=seconds, true_labels=True, effects=[]))[0]
        for seconds in (12, 1)
    )
    for index in range(2, _SCENES * _TAKES):
        scene, number = divmod(index, _TAKES)
        take_id, subject = f"room{scene + 1}/{number + 1:04d}", f"s{index % _SUBJECTS + 1:02d}"
        copy_take(study, short if number else walk, take_id, index * 10**9 * 100, subject)
    last = {f"room{scene + 1}": _TAKES for scene in range(_SCENES)}
    write_json(study.recordings_dir / NUMBERS_FILE, last)
    return study


def added_take(study: Any, alone: Path, seconds: float) -> Figure:
    """A walk in the last scene. Alone, it is a study of its own with the same grid."""
    from rfrig.sim.bulk import Plan, simulate
    from tests.dataset.studies import chip_study

    other = chip_study(alone, "two-chips")
    (take,) = simulate(other, Plan(seconds=seconds, true_labels=True, effects=[], seed=1))
    scene = f"room{_SCENES}"
    take_id = f"{scene}/{study.last_numbers()[scene] + 1:04d}"
    later_ns = study.takes()[-1].recorded_ns - take.recorded_ns + 100 * 10**9
    copy_take(other, take, take_id, later_ns, "s01")
    for folder, name in (("recordings", take_id), ("poses", f"{take_id}.npz")):
        (alone / folder / name).rename(study.root / folder / name)
    alone_s = cpu_seconds(["rfdataset", "build", "--split", "100/0", *_TINY_GRID], alone)
    added_s = cpu_seconds(["rfdataset", "build"], study.root)
    work = f"One new take of {seconds:g} s added to 1,000, over that take built alone"
    beside = f"{added_s:.1f} and {alone_s:.1f} CPU s"
    return Figure(work, added_s / alone_s, "x", at_most=2, beside=beside)


def unchanged(study: Any) -> Figure:
    commands = [["rfdataset", "build"], ["rfcapture", "list"]]
    rounds = [[cpu_seconds(words, study.root) for words in commands] for _ in range(2)]
    build_s, list_s = map(min, zip(*rounds, strict=True))
    work = "Build of 1,000 short takes with nothing changed, over `rfcapture list`"
    beside = f"{build_s:.1f} and {list_s:.1f} CPU s"
    return Figure(work, build_s / list_s, "x", at_most=2, beside=beside)


@long_benchmark
def thousand(scratch: Path) -> Iterator[Figure]:
    study = thousand_takes(scratch / "study")
    first_s = cpu_seconds(["rfdataset", "build", *_TINY_GRID], study.root)
    yield Figure("First build of 1,000 short takes on a grid of 0.5 m", first_s, "CPU s")
    yield unchanged(study)
    for seconds in (30, 2):
        yield added_take(study, scratch / f"alone-{seconds}", seconds)
