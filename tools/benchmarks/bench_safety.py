"""What damage to a dataset costs."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmarks.harness import Figure, benchmark

FLIPS = 100


def _rows(path: Path) -> dict[tuple[str, str, int], bytes]:
    """Every sample, with its pose, and every frame, by take and time."""
    import rfdataset

    data, found = rfdataset.open(path), {}
    values = data.read(fields=["take", "time_ns", "pose", *data.heatmap_fields])
    for row, (take, time_ns) in enumerate(zip(values.pop("take"), values["time_ns"], strict=True)):
        found["sample", data.takes[take].id, time_ns] = b"".join(
            v[row].data for v in values.values()
        )
    for radar, field in zip(data.radars, data.fields_of("cube"), strict=True):
        takes, times_ns = (data.array(f"radars/{radar}/row_{name}") for name in ("take", "time_ns"))
        frames = data.store.read(field, np.arange(len(takes)))
        for take, time_ns, frame in zip(takes, times_ns, frames, strict=True):
            found[radar, data.takes[take].id, time_ns] = frame.tobytes()
    return found


def flip_and_build(study: Any, file: Path, rng: np.random.Generator) -> int:
    """How many rows a flipped bit has cost. They are named, and the others are as they were."""
    import rfdataset

    before, content = _rows(study.dataset_path), bytearray(file.read_bytes())
    content[rng.integers(len(content))] ^= 1 << rng.integers(8)
    file.write_bytes(content)
    report = rfdataset.build(study, workers=1)
    after = _rows(study.dataset_path)
    gone = before.keys() - after.keys()
    assert after.items() <= before.items()
    assert [take for _, take, _ in gone] == [line.split()[0] for line in report.lost]
    assert rfdataset.verify(study.dataset_path).ok
    return len(gone)


@benchmark
def flips(scratch: Path) -> Iterator[Figure]:
    import rfcapture
    import rfdataset
    from rfrig.sim.bulk import Plan, simulate

    study = rfcapture.create_study(scratch / "study", simulated=True, cameras=0)
    simulate(study, Plan(subjects=["s1", "s2", "s3"], seconds=6, true_labels=True))
    rfdataset.build(study, cell_m=0.1)
    shutil.rmtree(study.recordings_dir / "room1")
    rng, lost = np.random.default_rng(0), []
    for flip in range(FLIPS):
        files = sorted(path for path in study.dataset_path.rglob("*") if path.is_file())
        # By size, as chance has it, and by file, so that the small ones are hit too.
        weight = np.array([file.stat().st_size ** (flip % 2) for file in files])
        lost.append(
            flip_and_build(study, files[rng.choice(len(files), p=weight / weight.sum())], rng)
        )
    work = f"{FLIPS} flipped bits in a dataset without raw takes: most rows lost by one"
    yield Figure(work, max(lost), "rows", at_most=1, beside=f"{sum(lost)} in all, each named")
