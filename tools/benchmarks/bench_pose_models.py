"""The pose models: prediction speed, waiting for data, and their errors on a simulated study."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rfcore.text import read_json
from tools.benchmarks.harness import (
    DATA,
    Figure,
    benchmark,
    best_seconds,
    long_benchmark,
    run_command,
)

OURS = "rfpose-zoom"
KEPT = Path("bench-results/pose-study").absolute()
MINUTES = 10
_TESTED = ",".join(f"t{number}" for number in range(1, 8))
_TESTING = ["--subjects", _TESTED, "--seconds", 8, "--clips", DATA / "motion/test"]
SESSIONS = (
    ["--scenes", 4, "--subjects", 9, "--seconds", 14, "--clips", DATA / "motion/train"],
    ["--scenes", "test1,test2", *_TESTING],
    ["--scenes", "test3", *_TESTING, "--baffle"],
)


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
    frames = max(len(radar.capture) for radar in recording.radars.values())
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


def _dataset() -> Path:
    """Made once and kept, less its raw frames, so that a stopped benchmark goes on."""
    dataset, simulated = KEPT / "dataset.zarr", KEPT / "simulated"
    if dataset.exists():
        return dataset
    if not simulated.exists():
        if (KEPT / "simulating").exists():
            shutil.rmtree(KEPT)
        run_command(["rfcapture", "init", KEPT, "--simulated", "--profile", "one-loop"])
        (KEPT / "simulating").touch()
        for session in SESSIONS:
            run_command(["rfrig", "simulate", "--labels", "truth", *session], KEPT)
        (KEPT / "simulating").rename(simulated)
    grid = ["--depth", "0.4:6.8", "--across", "-3.2:3.2"]
    run_command(["rfdataset", "build", "--test-subject", _TESTED, *grid], KEPT)
    shutil.rmtree(KEPT / "recordings")
    return dataset


def _overall_cm(errors: dict[str, Any]) -> dict[str, float]:
    return {kind: 100 * errors[f"{kind}_m"]["overall"] for kind in ("absolute", "centred")}


def _validation_cm(run: Path) -> tuple[float, float]:
    """The least error of the last phase, and by how much its last third lowered that."""
    curve = read_json(run / "curves.json")["curve"]
    errors_cm = [100 * p["validation"] for p in curve if p["phase"] == curve[-1]["phase"]]
    return min(errors_cm), min(errors_cm[: 2 * len(errors_cm) // 3]) - min(errors_cm)


@long_benchmark
def table(scratch: Path) -> Iterator[Figure]:
    """Every pose model at one budget, on bodies, motions and placements that none has seen."""
    import rfdataset
    from rfdataset.reference import Settings, train_reference
    from rfdataset.reference.catalogue import MODELS

    dataset, test_cm = _dataset(), {}
    yield Figure("Simulated samples", len(rfdataset.open(dataset)), "samples", at_least=5000)
    for model in [name for name, kind in MODELS.items() if kind.reads == "heatmap"]:
        report = train_reference(dataset, Settings(model, MINUTES), runs_dir=KEPT / "runs")
        assert report
        validation_cm, fall_cm = _validation_cm(report["run"])
        rows = {model: "model"} if test_cm else {"mean pose at peak": "baseline", model: "model"}
        for name, who in rows.items():
            test, baffle = (_overall_cm(report["splits"][s][who]) for s in ("test", "baffle"))
            beside = "centred {:.1f}; behind the baffle {absolute:.1f}, centred {centred:.1f}"
            beside = beside.format(test["centred"], **baffle)
            if who == "model":
                beside += f"; validation {validation_cm:.1f}, {fall_cm:.1f} lower in the last third"
            yield Figure(f"{name}, simulated test set", test["absolute"], "cm", beside=beside)
            test_cm[name] = test

    ours = test_cm[OURS]
    best_cm, best = min((cm["absolute"], n) for n, cm in test_cm.items() if "rfpose-ot" in n)
    yield Figure(f"{OURS} against {best}", ours["absolute"] / best_cm, "of its error", at_most=0.5)
    for kind, mean_cm in test_cm["mean pose at peak"].items():
        work = f"{OURS} against the mean pose, {kind}"
        yield Figure(work, 100 * (1 - ours[kind] / mean_cm), "% lower", at_least=30)
