"""The pose models: prediction speed, waiting for data, and their errors on a simulated study."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmarks.harness import (
    DATA,
    Figure,
    benchmark,
    best_seconds,
    long_benchmark,
)

OURS, CAUSAL = "rfpose-track", "rfpose-track-causal"
_REPEATED = ("rfpose-ot", OURS)
_FOUND_CM = 50  # a pose that is further from a person on average is not theirs
KEPT = Path("bench-results/pose-models").absolute()
MINUTES, LONGER_MINUTES, SEEDS = 2, 15, 3
SETS: dict[str, dict[str, Any]] = {
    "train": {"samples": 21_500},
    "test": {"samples": 2100, "activities": ["clips"], "seed": 1},
    "three": {"samples": 560, "activities": ["clips"], "seed": 2, "people": 3},
    "breathing": {"samples": 700, "activities": ["breathe"], "seed": 3},
    "fan": {"samples": 2100, "people": 0, "effects": ["fan", "drift"], "seed": 4},
}


@benchmark
def speed(scratch: Path) -> Iterator[Figure]:
    """Two one-loop cascades on the default grid. Prediction is timed at the model's full size."""
    from dataclasses import replace

    import rfdataset
    from rfcapture import create_study
    from rfdataset import reference
    from rfdataset.reference.engine.devices import choose_machine
    from rfdataset.reference.pose.stored import build_model
    from rfdataset.reference.predicting.recording import Recording
    from rfrig.sim.bulk import Plan, simulate

    study = create_study(scratch / "study", simulated=True, profile="one-loop")
    (take,) = simulate(study, Plan(seconds=10, true_labels=True))
    rfdataset.build(study.root, "100/0")
    for model in ("rfpose-ot-no-transport", OURS):
        lines: list[str] = []
        settings = reference.Settings(model, minutes=0.04, augment=False, device="cpu")
        run = scratch / model
        reference.train_reference(study.dataset_path, settings, output=run, announce=lines.append)
        (waiting,) = re.findall(r"spent (\d+) %", lines[-1])
        yield Figure(f"Training {model}: waiting for data", int(waiting), "% of a step", at_most=10)

    trained = reference.load_model(run, "cpu")
    config = replace(trained.config, shape=replace(trained.config.shape, narrowing=1))
    replace(trained, config=config, network=build_model(config, choose_machine("cpu"))).save(run)
    recording = Recording.of_take(study, take)
    frames = max(len(radar.frames.time_ns) for radar in recording.radars.values())
    poses_s, filmed_s = best_seconds(
        lambda: reference.predict_poses(run, recording, [scratch / "poses.npz"], "cpu"),
        lambda: reference.predict_poses(run, recording, [scratch / "poses.mp4"], "cpu"),
        repeats=2,
    )
    yield Figure(
        f"Prediction by {OURS}, raw frames of two radars to poses",
        1e3 * poses_s / frames,
        "ms a frame",
        at_most=14,
        beside=f"with the video: {1e3 * filmed_s / frames:.1f} ms; a pose every second frame",
    )


def simulated(name: str) -> Path:
    """One of `SETS`: two light-profile cascades, and a new body and room every 7 s."""
    import tempfile
    from dataclasses import replace

    from rfcapture import create_study
    from rfdataset import Grid
    from rfrig.sim.bulk import load_clips
    from rfrig.sim.teaching.lessons import Lessons, simulate_like
    from rfrig.sim.teaching.likeness import Likeness

    if not (path := KEPT / f"{name}.zarr").exists():
        with tempfile.TemporaryDirectory() as folder:
            like = Likeness.of(create_study(folder, simulated=True, cameras=0).root)
        products = like.products if name in ("train", "test") else ["presence"]
        like = replace(like, grid=Grid((0.4, 6.8), (-3.2, 3.2), 0.1), products=products)
        found = load_clips(DATA / "motion" / ("train" if name == "train" else "test"))
        clips = [clip for own in found.values() for clip in own]
        simulate_like(like, path, Lessons(clips=clips, for_testing=name != "train", **SETS[name]))
    return path


def _trained(model: str, seed: int = 0, minutes: float = MINUTES) -> dict[str, Any]:
    """A run's report on the test set, with its least validation error."""
    from rfdataset.reference import Settings, evaluate, train_reference

    report = train_reference(
        simulated("train"), Settings(model, minutes, seed=seed), runs_dir=KEPT / "runs"
    )
    assert report
    return evaluate(report["run"], simulated("test"))


def _cm(report: dict[str, Any], who: str = "model", kind: str = "absolute_m") -> float:
    return float(100 * report["splits"]["test"][who][kind]["overall"])


@long_benchmark
def table(scratch: Path) -> Iterator[Figure]:
    """Every model for raw frames at one budget, on bodies, motions and rooms that none has seen."""
    from rfdataset.reference.catalogue import MODELS

    test_cm = {}
    for model in [name for name, kind in MODELS.items() if kind.reads in ("heatmap", "presence")]:
        reports = [_trained(model, seed) for seed in range(SEEDS if model in _REPEATED else 1)]
        errors_cm = [_cm(report) for report in reports]
        test_cm[model], first = float(np.mean(errors_cm)), reports[0]
        # Fans draw the peak away. No baseline could place the mean pose better than the truth.
        placed_cm = _cm(first, "baseline", "centred_m")
        beside = (
            f"seeds {np.round(errors_cm, 1)}; MPJPE {_cm(first, kind='root_relative_m'):.1f}; "
            f"PA-MPJPE {_cm(first, kind='procrustes_m'):.1f}; "
            f"validation {100 * first['training']['chosen']['validation']:.1f}; "
            f"mean pose at peak {_cm(first, 'baseline'):.1f}, at the true place {placed_cm:.1f}"
        )
        most_cm = {OURS: 9, "rfpose-ot": 0.75 * placed_cm}.get(model)
        most_cm = 1.15 * test_cm[OURS] if model == CAUSAL else most_cm
        yield Figure(f"{model}, simulated", test_cm[model], "cm", at_most=most_cm, beside=beside)


def followed(run: Path, name: str) -> tuple[Any, float]:
    """As `predict` sees a set: each labelled person's error in cm, and others' poses a sample."""
    from scipy.optimize import linear_sum_assignment

    import rfdataset
    from rfdataset.reference import load_model
    from rfdataset.reference.predicting.stream import predictions

    trained, data = load_model(run, "cpu"), rfdataset.open(simulated(name))
    fields, errors_cm, extra = data.fields_of(trained.network.reads), [], 0
    for take in range(len(data.takes)):
        own = data.read(data.array("take") == take, ["time_ns", "pose", *fields])
        samples = zip(own["time_ns"].tolist(), np.stack([own[f] for f in fields], 1), strict=True)
        for one, true_m in zip(predictions(trained, samples), own["pose"], strict=True):
            true_m = true_m[np.isfinite(true_m[:, 0, 0])]
            found_m = np.array(list(one.poses_m.values())).reshape(-1, *true_m.shape[1:])
            apart_cm = 100 * np.linalg.norm(true_m[:, None] - found_m, axis=-1).mean(axis=-1)
            matched_cm = apart_cm[linear_sum_assignment(apart_cm.clip(max=_FOUND_CM))]
            matched_cm = matched_cm[matched_cm < _FOUND_CM]
            errors_cm += [*matched_cm, *[np.nan] * (len(true_m) - len(matched_cm))]
            extra += len(found_m) - len(matched_cm)
    return np.array(errors_cm), extra / len(data)


@long_benchmark
def people(scratch: Path) -> Iterator[Figure]:
    """Our model at a longer budget, and what `predict` finds with it."""
    report = _trained(OURS, minutes=LONGER_MINUTES)
    yield Figure(f"{OURS} at {LONGER_MINUTES} minutes, simulated", _cm(report), "cm", at_most=9)
    run = report["run"]
    found = {name: followed(run, name) for name in SETS if name != "train"}
    share = {name: 100 * np.isfinite(cm).mean() for name, (cm, _) in found.items() if len(cm)}
    one_cm, three_cm = (np.nanmean(found[name][0]) for name in ("test", "three"))
    yield Figure(
        "One person: found",
        share["test"],
        "%",
        beside=f"{one_cm:.1f} cm; {found['test'][1]:.3f} false poses a sample",
    )
    yield Figure("A person who only breathes: found", share["breathing"], "%", at_least=98)
    yield Figure(
        "An empty room with a fan: a pose", 100 * found["fan"][1], "% of samples", at_most=0.1
    )
    yield Figure("Three people: found", share["three"], "%", at_least=95)
    yield Figure(
        "Their error", three_cm / one_cm, "x one person's", at_most=1.3, beside=f"{three_cm:.1f} cm"
    )
