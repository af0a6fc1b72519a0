"""Placing radars from simulated walks. No open tool does this, so there is no peer."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path

from tools.benchmarks.harness import DATA, Figure, benchmark, run_command

MOUNTINGS = 20


@dataclass(frozen=True)
class Outcome:
    """The errors of one fit; infinite if it was refused."""

    mapping_m: float = inf
    clock_s: float = inf
    floor_m: float = inf
    height_m: float = inf
    centroids_m: float = inf  # the mapping error of the first guess alone
    covered: float = 0.0  # the share of the five stated bounds that hold

    @property
    def refused(self) -> bool:
        return self.mapping_m == inf


def _place(scratch: Path, path: str, vertical: bool, seed: int) -> Outcome:
    import numpy as np
    from threadpoolctl import threadpool_limits

    from rfcalib import RadarPlacement
    from rfcalib.radars.clock import UndeterminedError
    from rfcalib.radars.guess import guesses
    from rfcalib.radars.solve import FIT_FRAMES, place_radar
    from rfrig.sim.motion import load_clip
    from tools.benchmarks.walks import simulate_walk

    threadpool_limits(1)
    motion = load_clip(DATA / "motion/train/09_12_wander.npz") if path == "recorded" else path
    walk = simulate_walk(scratch / f"{path}-{vertical}-{seed}", motion, vertical, seed)
    echoes = walk.echoes(FIT_FRAMES)
    shutil.rmtree(walk.folder)
    try:
        radar = place_radar(echoes, walk.labels).radar
    except UndeterminedError:
        return Outcome()
    starts = [RadarPlacement(start[:3], start[3:6]) for _, start in guesses(echoes, walk.labels)]
    x, y, z = radar.position_m - walk.truth.position_m
    errors = walk.mapping_error_m(radar), walk.clock_error_s(radar), float(np.hypot(x, y)), abs(z)
    turn_rad = np.arccos(min(radar.axis @ walk.truth.axis, 1))
    bounds = [radar.mapping_error_m, radar.time_error_ns / 1e9, radar.floor_error_m]
    held = np.less([*errors, turn_rad], [*bounds, radar.height_error_m, radar.axis_error_rad])
    return Outcome(*errors, min(map(walk.mapping_error_m, starts)), float(held.mean()))


def _place_all(scratch: Path, cases: Sequence[tuple[str, bool, int]]) -> list[Outcome]:
    from concurrent.futures import ProcessPoolExecutor
    from functools import partial
    from multiprocessing import get_context

    from rfcore.workers import cores

    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        return list(pool.map(partial(_place, scratch), *zip(*cases, strict=True)))


def _quantile(outcomes: Sequence[Outcome], error: str, share: float) -> float:
    import numpy as np

    return float(np.quantile([getattr(o, error) for o in outcomes], share, method="higher"))


@benchmark
def walks(scratch: Path) -> Iterator[Figure]:
    """No tape; clocks up to 0.5 s off; a generated gait and a recorded walk in turn."""
    sides = (False, True)
    cases = [(("wander", "recorded")[n % 2], side, n) for side in sides for n in range(MOUNTINGS)]
    cases += [(path, side, n) for path in ("circle", "line") for side in sides for n in range(2)]
    outcomes = _place_all(scratch, cases)
    wanders, regular = outcomes[: 2 * MOUNTINGS], outcomes[2 * MOUNTINGS :]
    for name, found in (("Horizontal", wanders[:MOUNTINGS]), ("Vertical", wanders[MOUNTINGS:])):
        work = f"{name} radar from a simulated 30 s walk, {MOUNTINGS} mountings"
        centroids_cm = 100 * _quantile(found, "centroids_m", 0.5)
        yield Figure(
            f"{work}: keypoints in the heatmap, median",
            100 * _quantile(found, "mapping_m", 0.5),
            "cm",
            at_most=3,
            beside=f"echo centroids alone, sense given: {centroids_cm:.0f} cm",
        )
        yield Figure(
            f"{work}: keypoints in the heatmap, 90 %",
            100 * _quantile(found, "mapping_m", 0.9),
            "cm",
            at_most=5,
            beside=f"{sum(o.refused for o in found)} refused, which count as infinite",
        )
        yield Figure(
            f"{work}: clock, median",
            1000 * _quantile(found, "clock_s", 0.5),
            "ms",
            at_most=5,
            beside=f"90 %: {1000 * _quantile(found, 'clock_s', 0.9):.1f} ms",
        )
        yield Figure(
            f"{work}: position on the floor, median",
            100 * _quantile(found, "floor_m", 0.5),
            "cm",
            beside=f"height: {100 * _quantile(found, 'height_m', 0.5):.1f} cm",
        )
    placed = [o for o in wanders if not o.refused]
    covered = sum(o.covered for o in placed) / len(placed)
    yield Figure("Radar placement: stated 95 % bounds that hold", 100 * covered, "%")
    yield Figure(
        f"Radar placement: wrong senses or places, in {len(wanders)} walks and "
        f"{len(regular)} circles and lines",
        sum(not o.refused and o.mapping_m > 0.1 for o in outcomes),
        "fits",
        at_most=0,
        beside=f"{sum(o.refused for o in regular)} of the circles and lines refused",
    )


@benchmark
def command(scratch: Path) -> Iterator[Figure]:
    from rfcapture import create_study
    from rfrig.sim.bulk import Plan, simulate

    study = create_study(scratch / "study", simulated=True, cameras=0)
    simulate(study, Plan(true_labels=True))
    fit = run_command(["rfcalib", "radars"], cwd=study.root)
    yield Figure(
        "rfcalib radars: both radars from a simulated 30 s walk",
        fit.wall_s,
        "s",
        beside=f"{fit.peak_mb:.0f} MB",
    )
    simulate(study, Plan(subjects=["s02"], true_labels=True))
    check, again = (run_command(["rfcalib", "radars"], cwd=study.root) for _ in range(2))
    yield Figure(
        "rfcalib radars: checking one more 30 s take",
        check.wall_s,
        "s",
        beside=f"with nothing to do: {again.wall_s:.1f} s",
    )
