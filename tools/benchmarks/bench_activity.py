"""3D-OPEN on six simulated gaits. Studies and runs are kept, so a stopped benchmark goes on."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tools.benchmarks.harness import Figure, long_benchmark

KEPT = Path("bench-results/gait-studies").absolute()
PEOPLE = 48
SECONDS = 12  # of each gait: about an hour in all, as in the paper's dataset
FOLD_MINUTES = 4
ONE_TRANSMITTER = "cascade-activity-77.toml"


def _study(name: str, profile: str, corridor: bool) -> Path:
    from tools.benchmarks import gaits

    study = gaits.gait_study(KEPT / f"{name}-{PEOPLE}", profile, PEOPLE, SECONDS, corridor)
    gaits.split_by_person(study, PEOPLE)
    return study.root


def _accuracy(
    work: str, study: Path, model: str = "3d-open", folds: int = 4, fold_minutes: int = FOLD_MINUTES
) -> Figure:
    from rfdataset import reference

    settings = reference.Settings(model, minutes=folds * fold_minutes, max_folds=folds)
    report = reference.train_reference(study / "dataset.zarr", settings, runs_dir=study / "runs")
    assert report
    test, crossed = report["splits"]["test"], report["splits"]["train+validation"]
    beside = (
        f"{test['samples']} test cubes; the first fold alone {100 * test['fold_accuracy'][0]:.1f} %"
        f"; cross-validation {100 * crossed['accuracy']:.1f} % of {crossed['samples']}"
    )
    work = f"{work}, {folds} of 4 folds, simulated"
    return Figure(work, 100 * test["accuracy"], "%", beside=beside)


@long_benchmark
def corridor(scratch: Path) -> Iterator[Figure]:
    from rfcapture import Study
    from tools.benchmarks import gaits

    study = _study("corridor", ONE_TRANSMITTER, corridor=True)
    yield replace(_accuracy("3d-open on six gaits", study), at_least=90)
    for model in ("efficientnet-spectrogram", "efficientnet-3d"):
        yield _accuracy(model, study, model)
    yield Figure("True speed alone, simulated", 100 * gaits.speed_only_accuracy(Study(study)), "%")
    shuffled = gaits.with_shuffled_labels(Study(study), KEPT / f"shuffled-{PEOPLE}")
    yield _accuracy("3d-open on shuffled labels (chance is 16.7 %)", shuffled.root, folds=1)


@long_benchmark
def longer(scratch: Path) -> Iterator[Figure]:
    study = _study("corridor", ONE_TRANSMITTER, corridor=True)
    figure = _accuracy("3d-open with twice the budget", study, fold_minutes=2 * FOLD_MINUTES)
    yield replace(figure, at_least=90)


@long_benchmark
def default_profile(scratch: Path) -> Iterator[Figure]:
    study = _study("default", "cascade-77.toml", corridor=True)
    yield _accuracy("3d-open with 16 loops of 12 transmitters", study, folds=1)


@long_benchmark
def wandering(scratch: Path) -> Iterator[Figure]:
    study = _study("wandering", ONE_TRANSMITTER, corridor=False)
    yield _accuracy("3d-open on wandering walks", study, folds=1)
