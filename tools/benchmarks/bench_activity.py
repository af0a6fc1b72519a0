"""3D-OPEN on six simulated gaits. Studies and runs are kept, so a stopped benchmark goes on."""

import os
from collections.abc import Iterator
from pathlib import Path

from tools.benchmarks.harness import Figure, long_benchmark

KEPT = Path(os.environ.get("RFRIG_GAIT_STUDIES", "bench-results/gait-studies")).absolute()
PEOPLE = int(os.environ.get("RFRIG_GAIT_PEOPLE", 24))
MINUTES = float(os.environ.get("RFRIG_GAIT_MINUTES", 3))  # for each model
SECONDS = 12  # of each gait


def _accuracy(work: str, study: Path, model: str, at_least: float | None = None) -> Figure:
    from rfdataset import reference

    settings = reference.Settings(model, minutes=MINUTES, max_folds=1)
    report = reference.train_reference(study / "dataset.zarr", settings, runs_dir=study / "runs")
    assert report
    test, fold = report["splits"]["test"], report["splits"]["train+validation"]
    beside = (
        f"{test['samples']} test cubes; {100 * fold['accuracy']:.1f} % on the {fold['samples']} of "
        f"the first fold's other people; {PEOPLE} people, {MINUTES:g} min; chance 16.7 %"
    )
    return Figure(f"{work}, simulated", 100 * test["accuracy"], "%", None, at_least, beside)


@long_benchmark
def one_transmitter(scratch: Path) -> Iterator[Figure]:
    from tools.benchmarks import gaits

    folder = KEPT / f"one-transmitter-{PEOPLE}"
    study = gaits.gait_study(folder, "cascade-activity-77.toml", PEOPLE, SECONDS)
    gaits.split_by_person(study, PEOPLE)
    yield _accuracy("3d-open on six gaits, by person", folder, "3d-open", at_least=90)
    yield Figure("True speed alone, simulated", 100 * gaits.speed_only_accuracy(study), "%")
    for model in ("efficientnet-spectrogram", "efficientnet-3d"):
        yield _accuracy(model, folder, model)
    shuffled = gaits.with_shuffled_labels(study, KEPT / f"shuffled-{PEOPLE}")
    yield _accuracy("3d-open on shuffled labels", shuffled.root, "3d-open")


@long_benchmark
def default_profile(scratch: Path) -> Iterator[Figure]:
    from tools.benchmarks import gaits

    folder = KEPT / f"default-{PEOPLE}"
    gaits.split_by_person(gaits.gait_study(folder, "cascade-77.toml", PEOPLE, SECONDS), PEOPLE)
    yield _accuracy("3d-open on six gaits, 16 loops of 12 transmitters", folder, "3d-open")
