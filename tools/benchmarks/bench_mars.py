"""The point-cloud models on MARS: real radar frames with Kinect poses."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.benchmarks.harness import DATA, Figure, long_benchmark

KEPT = Path("bench-results/mars").absolute()
PUBLISHED_CM = 5.87
SUBJECTS = [f"subject{number}" for number in range(1, 5)]


def _dataset(scratch: Path, name: str, split: Any) -> Path:
    """Made once and kept, so that a stopped benchmark goes on."""
    import rfdataset
    from tests.dataset.mars import write_release

    if not (path := KEPT / f"{name}.zarr").exists():
        if not (scratch / "MARS").exists():
            write_release(DATA, scratch / "MARS")
        rfdataset.import_mars(scratch / "MARS", path, split)
    return path


def _test_score(dataset: Path, model: str, **settings: Any) -> dict[str, Any]:
    from rfdataset.reference import Settings, train_reference

    report = train_reference(dataset, Settings(model, **settings), runs_dir=KEPT / "runs")
    assert report
    return report["splits"]["test"]


def _cm(score: dict[str, Any], who: str = "model") -> tuple[float, float]:
    """Per axis, and as a distance."""
    return 100 * score[who]["per_axis_m"]["overall"], 100 * score[who]["absolute_m"]["overall"]


@long_benchmark
def published(scratch: Path) -> Iterator[Figure]:
    """Every person and recording is on both sides of this split."""
    dataset = _dataset(scratch, "published", "published")
    for model, settings, most_cm in (
        ("rfpose-points", {"minutes": 5}, 2.9),
        ("mars-cnn", {"paper": True}, 1.15 * PUBLISHED_CM),
    ):
        score = _test_score(dataset, model, **settings)
        axis_cm, distance_cm = _cm(score)
        beside = (
            f"{score['samples']:,} frames; distance {distance_cm:.2f} cm; a constant pose "
            f"{_cm(score, 'constant')[0]:.2f} per axis; published {PUBLISHED_CM}"
        )
        work = f"{model}, real, published split (leaky)"
        yield Figure(work, axis_cm, "cm per axis", at_most=most_cm, beside=beside)


@long_benchmark
def left_out(scratch: Path) -> Iterator[Figure]:
    import numpy as np

    from rfdataset import SplitRules

    datasets = [_dataset(scratch, name, SplitRules(test_subjects=(name,))) for name in SUBJECTS]
    for model in ("rfpose-points", "mars-cnn"):
        scores = [_test_score(dataset, model, minutes=3) for dataset in datasets]
        rows = {model: "model"} | ({"A constant pose": "constant"} if model == "mars-cnn" else {})
        for name, who in rows.items():
            axis_cm, distance_cm = np.array([_cm(score, who) for score in scores]).T
            beside = f"distance {distance_cm.mean():.1f} cm; by subject {axis_cm.round(1)}"
            work = f"{name}, real, each subject left out"
            yield Figure(work, axis_cm.mean(), "cm per axis", beside=beside)


@long_benchmark
def taught(scratch: Path) -> Iterator[Figure]:
    """The three minutes of `left_out`, of which the first is spent on simulated points."""
    import numpy as np

    from rfdataset import SplitRules
    from rfdataset.reference import Settings, train_reference
    from rfrig.sim.teaching.lessons import Lessons, simulate_like
    from rfrig.sim.teaching.likeness import Likeness

    axis_cm = []
    for name in SUBJECTS:
        dataset, lessons = (
            _dataset(scratch, name, SplitRules(test_subjects=(name,))),
            KEPT / f"like-{name}.zarr",
        )
        if not lessons.exists():
            simulate_like(Likeness.of(dataset), lessons, Lessons(samples=4200))
        first = train_reference(lessons, Settings("rfpose-points", 1), runs_dir=KEPT / "runs")
        assert first
        axis_cm.append(
            _cm(_test_score(dataset, "rfpose-points", minutes=2, start_from=first["run"]))[0]
        )
    work = "rfpose-points, pretrained on the simulator, real, each subject left out"
    yield Figure(
        work,
        float(np.mean(axis_cm)),
        "cm per axis",
        at_most=5.5,
        beside=f"by subject {np.round(axis_cm, 1)}",
    )
