"""A simulated study of six gaits, and what speed alone can tell of them."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.stats import norm

import rfdataset
import rfradar
from rfcapture import Study, create_study
from rfcore.arrays import Floats, Ints
from rfcore.files import write_text
from rfcore.skeleton import L_HIP, R_HIP
from rfdataset.reference.activity.cubes import cube_layout, usable_cubes
from rfdataset.storage.layout import CUBE_FRAMES
from rfrig.sim.bulk import Plan, simulate
from rfrig.sim.truth import Truth

GAITS = ("fast", "slow", "pockets", "limping", "bottle", "swinging")
# As in the light profile: the same sweep and resolution, to 9.7 m, with a third of the samples.
SAMPLING = {"numAdcSamples": 80, "adcSamplingFrequency": 2500}


def gait_study(folder: Path, profile: str, people: int, seconds: float, corridor: bool) -> Study:
    """Each person walks each gait once, in a room of their own. Goes on where it was stopped.

    Raw files are deleted once they are in the dataset, so the disk holds one person's at most.
    """
    if not (folder / "rig.toml").exists():
        _one_radar_study(folder, profile)
    study = Study(folder)
    for number in range(1, people + 1):
        scene, done = f"room{number:02d}", folder / f"done{number:02d}"
        if not done.exists():
            if missing := GAITS[study.last_numbers().get(scene, 0) :]:
                plan = Plan([scene], [f"s{number:02d}"], len(missing), seconds, missing)
                simulate(study, replace(plan, corridor=corridor))
            rules = rfdataset.SplitRules("100/0", by="subject")
            if failed := rfdataset.build(study, rules, cell_m=2.0, workers=1).failed:
                raise RuntimeError(failed)
            done.touch()
        shutil.rmtree(study.recordings_dir / scene, ignore_errors=True)
    return study


def _one_radar_study(folder: Path, profile: str) -> None:
    create_study(folder, simulated=True, cameras=0, profile="full")
    config = (rfradar.PROFILES_DIR / profile).read_text()
    for key, value in SAMPLING.items():
        config = re.sub(rf"(?m)^{key} = \S+", f"{key} = {value}", config)
    write_text(folder / "cascade-77.toml", config)
    rig = (folder / "rig.toml").read_text()
    write_text(folder / "rig.toml", re.sub(r"(?ms)^\[\w+\.vertical\].*?(?=^\[|\Z)", "", rig))


def split_by_person(study: Study, people: int) -> None:
    """The last sixth of the people are the test split."""
    tested = tuple(f"s{number:02d}" for number in range(people - people // 6 + 1, people + 1))
    rules = rfdataset.SplitRules("80/20", by="subject", test_subjects=tested)
    rfdataset.build(study, rules, workers=1)


def with_shuffled_labels(study: Study, folder: Path) -> Study:
    """A copy in which each person's takes have traded their labels at random."""
    if not (folder / "takes.csv").exists():
        shutil.rmtree(folder, ignore_errors=True)
        ignore = shutil.ignore_patterns("runs")
        shutil.copytree(study.root, folder, copy_function=os.link, ignore=ignore)
    rng = np.random.default_rng(0)
    rows = [
        f"{scene}/{number:04d},{gait}"
        for scene in sorted(study.last_numbers())
        for number, gait in enumerate(rng.permutation(GAITS), 1)
    ]
    write_text(folder / "takes.csv", "\n".join(["take,activity", *rows, ""]))
    rfdataset.build(folder, workers=1)
    return Study(folder)


def speed_only_accuracy(study: Study) -> float:
    """On the test split, of one Gaussian per gait over the true mean speed during each cube."""
    (speed, gait), (test_speed, test_gait) = (_speeds(study, name) for name in ("train", "test"))
    each = [speed[gait == number] for number in range(len(GAITS))]
    likelihood = [norm.pdf(test_speed, own.mean(), own.std()) for own in each]
    return float(np.mean(np.argmax(likelihood, axis=0) == test_gait))


def _speeds(study: Study, split: str) -> tuple[Floats, Ints]:
    data = rfdataset.open(study.dataset_path, split)
    period_s = cube_layout(data, "The benchmark")["frame_period_s"]
    data, _ = usable_cubes(data, period_s, {})
    take, time_ns, gait = data.read(fields=["take", "time_ns", "activity"]).values()
    around_s = period_s * np.arange(-CUBE_FRAMES // 2, CUBE_FRAMES // 2)
    speed_m_per_s = np.empty(len(data))
    for row in np.unique(take):
        truth = Truth.load(study.root / "simulation" / f"{data.attrs['takes'][row]['id']}.npz")
        time_s = (time_ns[take == row, None] - truth.origin_ns) / 1e9 + around_s
        pose_m = truth.motions[0].at(time_s.ravel())
        hips_m = pose_m[:, [R_HIP, L_HIP], :2].mean(axis=1).reshape(*time_s.shape, 2)
        step_m = np.linalg.norm(np.diff(hips_m, axis=1), axis=-1)
        speed_m_per_s[take == row] = np.nanmean(step_m, axis=1) / period_s
    return speed_m_per_s, gait
