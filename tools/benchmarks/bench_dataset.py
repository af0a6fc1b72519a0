"""Reading a dataset beside .npy files and Zarr libraries; building one at scale and under kills."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tools.benchmarks.harness import (
    Figure,
    benchmark,
    best_seconds,
    long_benchmark,
    run_command,
)

_FIELDS = ["heatmap_horizontal", "heatmap_vertical", "pose"]
_BATCH = 64


class _NpyFiles:
    """The usual layout: both heatmaps of a sample in one file, and the poses in memory."""

    def __init__(self, folder: Path, data: Any) -> None:
        import numpy as np

        folder.mkdir()
        self.files = [str(folder / f"{index}.npy") for index in range(len(data))]
        self.pose = data.read(fields=["pose"])["pose"]
        for index, file in enumerate(self.files):
            np.save(file, np.stack(list(data.read(index, _FIELDS[:2]).values())))

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> dict[str, Any]:
        import numpy as np

        return {"heatmaps": np.load(self.files[index]), "pose": self.pose[index]}


class _PlainZarr:
    """One sample at a time, which on shards is zarr-python's fastest way."""

    def __init__(self, data: Any) -> None:
        import zarr

        root = zarr.open_group(data.path, mode="r")
        self.arrays, self.pose = {name: root[name] for name in _FIELDS[:2]}, root["pose"][:]

    def __len__(self) -> int:
        return len(self.pose)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: a[index] for name, a in self.arrays.items()} | {"pose": self.pose[index]}


def _stacking(samples: Any) -> Callable[[Any], Any]:
    import numpy as np

    def read(indices: Any) -> Any:
        found = [samples[index] for index in indices.tolist()]
        return {name: np.stack([sample[name] for sample in found]) for name in found[0]}

    return read


def _evict(folder: Path) -> None:
    os.sync()
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _bytes_in(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


@benchmark
def reading(scratch: Path) -> Iterator[Figure]:
    import numpy as np
    import tensorstore
    from torch.utils.data import DataLoader

    import rfdataset
    from tests.dataset.studies import RADARS

    rng, count = np.random.default_rng(0), 2048
    maps = {radar: rng.random((count // 4, 2, 160, 200), np.float32) for radar in RADARS}
    take = rfdataset.ArrayTake(maps, pose_m=rng.random((count // 4, 1, 14, 3)))
    rfdataset.write_arrays(scratch / "d.zarr", [take] * 4, split=rfdataset.SplitRules("100/0"))
    data = rfdataset.open(scratch / "d.zarr", fields=_FIELDS)
    files, plain = _NpyFiles(scratch / "npy", data), _PlainZarr(data)
    spec: Any = {"driver": "zarr3"}
    stores = [
        tensorstore.open(spec | {"kvstore": f"file://{data.path / name}"}).result()
        for name in _FIELDS[:2]
    ]
    batches = rng.permutation(count).reshape(-1, _BATCH)

    def through_tensorstore(indices: Any) -> Any:
        return [read.result() for read in [store[indices].read() for store in stores]]

    def epoch(read: Callable[[Any], Any], batch_count: int | None = None) -> Callable[[], Any]:
        return lambda: sum(len(read(indices)) for indices in batches[:batch_count])

    def against(work: str, seconds: list[float], beside: str = "") -> Iterator[Figure]:
        ours, npy, zarr = np.array([count, count, 2 * _BATCH]) / seconds[:3]
        rates = f"samples/s: ours {ours:,.0f}, .npy {npy:,.0f}, zarr-python {zarr:,.0f}{beside}"
        yield Figure(f"{work}, against one .npy per sample", ours / npy, "x", None, 2, rates)
        yield Figure(f"{work}, against zarr-python", ours / zarr, "x", at_least=20)

    works = [epoch(data.read), epoch(_stacking(files)), epoch(_stacking(plain), 2)]
    seconds = best_seconds(*works, epoch(through_tensorstore), repeats=4)
    beside = f", tensorstore {count / seconds[3]:,.0f}"
    yield from against("Shuffled batches of 64 through data.read", seconds, beside)

    for workers in (0, 2):
        loaders = [
            DataLoader(
                samples,  # type: ignore[arg-type]
                batch_sampler=chosen.tolist(),
                num_workers=workers,
                persistent_workers=bool(workers),
            )
            for samples, chosen in ((data, batches), (files, batches), (plain, batches[:2]))
        ]
        works = [lambda loader=loader: sum(map(len, loader)) for loader in loaders]  # type: ignore[misc]
        yield from against(f"DataLoader, {workers} workers", best_seconds(*works, repeats=4))
        del loaders, works

    cold = []
    for read, folder in ((data.read, data.path), (_stacking(files), scratch / "npy")):
        _evict(folder)
        cold.append(count / best_seconds(epoch(read), repeats=1)[0])
    beside = f".npy {cold[1]:,.0f}"
    yield Figure("data.read, cold page cache", cold[0], "samples/s", beside=beside)

    hiber_file = scratch / "hiber.npy"
    np.save(hiber_file, np.zeros((2, 160, 200)))
    hiber, ours = 2 * hiber_file.stat().st_size, _bytes_in(data.path, "heatmap_*/*") / count
    whole = _bytes_in(data.path, "**/*") / count
    beside = (
        f"HIBER's two files {hiber / 1e3:.3f}; ours {ours / 1e3:.3f}, {whole / 1e3:.3f} with labels"
    )
    yield Figure("Heatmaps of a sample on disk", ours / 1e3, "kB", hiber / 4e3, beside=beside)


@benchmark
def paper_scale(scratch: Path) -> Iterator[Figure]:
    """151 takes of 590 samples. Rows and shards are a 100th the size, so the files are as many."""
    import numpy as np

    import rfdataset
    from rfdataset.storage import chunks
    from tests.dataset.studies import RADARS

    chunks.SHARD_BYTES //= 100
    rng, path, grid = np.random.default_rng(0), scratch / "d.zarr", rfdataset.Grid(cell_m=0.5)
    maps = dict.fromkeys(RADARS, rng.random((590, 2, *grid.shape)).astype(np.float16))
    cubes = dict.fromkeys(RADARS, rng.random((1180, 4, 9)).astype(np.float16))
    pose_m = rng.random((590, 1, 14, 3))
    takes = [rfdataset.ArrayTake(maps, cubes, pose_m, subject=f"s{n % 10}") for n in range(151)]
    rfdataset.write_arrays(path, takes, grid)
    code = "import time; t = time.perf_counter(); import sys, rfdataset; "
    code += "rfdataset.open(sys.argv[1], 'train')[0]; print(time.perf_counter() - t)"
    opening = min(float(subprocess.check_output([sys.executable, "-c", code, path])) for _ in "123")
    beside = "a new process: imports and the first sample included"
    yield Figure(f"Opening {len(rfdataset.open(path)):,} samples", opening, "s", 0.5, beside=beside)
    files = sum(file.is_file() for file in path.rglob("*"))
    beside = "with cubes; rows and shards scaled down alike"
    yield Figure("Files of that dataset", files, "files", at_most=4999, beside=beside)
    yield Figure("rfdataset info on it", run_command(["rfdataset", "info", path]).wall_s, "s")


def _one_loop_study(folder: Path, takes: int, seconds: float) -> Any:
    import rfcapture
    from rfrig.sim.bulk import Plan, simulate

    study = rfcapture.create_study(folder, simulated=True, cameras=0, profile="one-loop")
    subjects = [f"s{number}" for number in range(takes)]
    simulate(study, Plan(subjects=subjects, seconds=seconds, true_labels=True))
    return study


def _scaling(scratch: Path, takes: int, seconds: float) -> Iterator[Figure]:
    study, usages = _one_loop_study(scratch / "study", 10 * takes, seconds), []
    for count in (takes, 10 * takes):
        rows = [f"{take.id},yes\n" for take in study.catalog().everything[count:]]
        (study.root / "takes.csv").write_text("".join(["take,exclude\n", *rows]))
        for derived in (study.dataset_path, study.calibration_dir):
            shutil.rmtree(derived, ignore_errors=True)
        os.sync()  # or the build's own syncs would wait for the simulator's files
        usages.append(run_command(["rfdataset", "build", "--resplit"], study.root))
    few, many = usages
    sizes = f"{takes} and {10 * takes} simulated takes of {seconds:g} s"
    ratio, beside = many.wall_s / few.wall_s / 10, f"{few.wall_s:.1f} and {many.wall_s:.1f} s"
    yield Figure(f"Build time per take, 10x over 1x ({sizes})", ratio, "x", 1.15, beside=beside)
    beside = f"{few.peak_mb:.0f} MB at 1x"
    yield Figure("Peak memory at 10x, all processes", many.peak_mb, "MB", 2000, beside=beside)
    for work, words in (("nothing changed", []), ("another split", ["--split", "70/10/20"])):
        usage = run_command(["rfdataset", "build", *words], study.root)
        yield Figure(f"Build at 10x with {work}", usage.wall_s, "s")
    yield Figure("Verify at 10x", run_command(["rfdataset", "verify"], study.root).wall_s, "s")


@benchmark
def scaling(scratch: Path) -> Iterator[Figure]:
    yield from _scaling(scratch, 2, 8)


@long_benchmark
def scaling_with_minutes(scratch: Path) -> Iterator[Figure]:
    yield from _scaling(scratch, 2, 60)


@benchmark
def kills(scratch: Path) -> Iterator[Figure]:
    """A dataset of two takes grows to four. It must be whole after every kill."""
    import numpy as np

    import rfdataset
    from tests.dataset.processes import building, cluster
    from tests.dataset.studies import contents

    start = _one_loop_study(scratch / "start", 4, 3).root
    (start / "takes.csv").write_text("take,exclude\nroom1/1,yes\nroom1/3,yes\n")
    rfdataset.build(start, "50/50")
    (start / "takes.csv").unlink()
    study = scratch / "study"

    def reset() -> None:
        shutil.rmtree(study, ignore_errors=True)
        shutil.copytree(start, study, copy_function=os.link)

    reset()
    whole_s = run_command(["rfdataset", "build"], study).wall_s
    old, new = contents(start / "dataset.zarr"), contents(study / "dataset.zarr")
    wrong, killed, rng = 0, 0, np.random.default_rng(0)
    while killed < 30:
        reset()
        for moment_s in np.sort(rng.uniform(0, whole_s, min(6, 30 - killed))):
            with building(study) as builder, suppress(subprocess.TimeoutExpired):
                builder.wait(moment_s)
                break
            killed += 1
            wrong += contents(study / "dataset.zarr") not in (old, new)
        run_command(["rfdataset", "build"], study)
        wrong += contents(study / "dataset.zarr") != new
    yield Figure("Wrong datasets after 30 kills at random moments, and reruns", wrong, "", 0)

    for workers in (1, 2):
        reset()
        with cluster(workers, scratch) as (client, _):
            usage = run_command(
                ["rfdataset", "build", "--scheduler", client.scheduler.address], study
            )
        differing = len(contents(study / "dataset.zarr").items() ^ new.items())
        beside = f"{usage.wall_s:.1f} s; local {whole_s:.1f} s"
        yield Figure(
            f"Files that differ on {workers} Dask workers", differing, "", 0, beside=beside
        )


@benchmark
def properties(scratch: Path) -> Iterator[Figure]:
    tests = ["tests/dataset/test_alignment.py", "tests/dataset/test_splits.py"]
    words = ["-q", "-m", "hypothesis", f"--basetemp={scratch / 'tests'}", *tests]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *words], capture_output=True, text=True
    )
    work = "Property tests over rates, offsets, gaps and splits: exit status"
    yield Figure(work, result.returncode, "", 0, beside=result.stdout.splitlines()[-1])


@benchmark
def full_rig_minute(scratch: Path) -> Iterator[Figure]:
    import rfcalib
    import rfcapture
    from rfrig.sim.bulk import Plan, simulate

    study = rfcapture.create_study(scratch / "study", simulated=True, profile="full")
    simulate(study, Plan(seconds=60))
    os.sync()
    started = time.perf_counter()
    rfcalib.calibrate_study(study)
    beside = f"the cameras were calibrated before, in {time.perf_counter() - started:.0f} s"
    usage = run_command(["rfdataset", "build"], study.root)
    work = "A simulated minute of 13 cameras and two 16-loop radars, raw files to dataset"
    yield Figure(work, usage.wall_s, "s", at_most=90, beside=beside)
    yield Figure("Peak memory of that build", usage.peak_mb, "MB")
