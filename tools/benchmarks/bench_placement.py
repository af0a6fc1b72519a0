"""Placing radars from simulated walks. No open tool does this, so there is no peer."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmarks.harness import DATA, Figure, benchmark, run_command

ROOMS, SCALED_ROOMS = 52, 20
_IN_PLACE = ("exercise", "wave", "sit", "wander")


@dataclass(frozen=True)
class Outcome:
    """The errors of one fit; infinite if it was refused."""

    mapping_m: float = inf
    bound_m: float = inf
    clock_s: float = inf
    coherence: float = 0.0
    scale_error: float = 0.0

    @property
    def refused(self) -> bool:
        return self.mapping_m == inf


def _placed(walk: Any, taped: Any = None, scale: float = 1.0) -> Outcome:
    """As a scene's walk is used: the channels first, if they are out of focus."""
    import rfradar
    from rfcalib.radars.channels import channels_from_walk
    from rfcalib.radars.clock import UndeterminedError
    from rfcalib.radars.solve import FIT_FRAMES, place_radar
    from rfradar.dsp.focus import IN_FOCUS

    capture, channels = rfradar.open_capture(walk.folder, walk.profile), None
    labels = replace(walk.labels, position_m=scale * walk.labels.position_m)
    snapshots = rfradar.Snapshots.of(capture)
    try:
        if snapshots and snapshots.coherence(None) < IN_FOCUS:
            channels = channels_from_walk(
                capture, lambda errors: walk.echoes(FIT_FRAMES, errors), labels, taped
            )
        found = place_radar(walk.echoes(FIT_FRAMES, channels), labels, taped)
    except UndeterminedError:
        return Outcome()
    errors = walk.mapping_error_m(found.radar, channels), found.radar.mapping_error_m
    clock_s = walk.clock_error_s(found.radar)
    return Outcome(*errors, clock_s, walk.focus(channels)[0], found.scale_error)


def _walk(scratch: Path, number: int, path: str = "", seconds: float = 30, **more: Any) -> Any:
    """Level and upright radars, and a generated gait and a recorded walk, take turns."""
    from threadpoolctl import threadpool_limits

    from rfrig.sim.motion import load_clip
    from tools.benchmarks.walks import BENCHMARK_SEEDS, hard_effects, simulate_walk

    threadpool_limits(1)
    seed, clip = BENCHMARK_SEEDS[number], DATA / "motion/train/09_12_wander.npz"
    motion = path or ("wander" if number % 4 < 2 else load_clip(clip))
    more = {"effects": hard_effects(seed)} | more
    return simulate_walk(scratch / str(number), motion, bool(number % 2), seed, seconds, **more)


def _room(scratch: Path, number: int) -> list[Outcome]:
    """Without a tape; with one that is 2 cm and 1 degree off; and with labels 5 % too large."""
    from scipy.spatial.transform import Rotation

    from rfcalib import RadarPlacement

    walk, rng = _walk(scratch, number), np.random.default_rng(number)
    turn = Rotation.from_rotvec(rng.normal(0, 0.012, 3))
    position_m = walk.truth.position_m + rng.normal(0, 0.012, 3)
    taped = RadarPlacement(position_m, turn.apply(walk.truth.axis))
    found = [_placed(walk), _placed(walk, taped)]
    found += [_placed(walk, taped, 1.05)] if number < SCALED_ROOMS else []
    shutil.rmtree(walk.folder)
    return found


def _refused(scratch: Path, number: int) -> bool:
    """Whether a good take fails its check against the true placement."""
    from rfcalib.radars.clock import UndeterminedError
    from rfcalib.radars.solve import CHECK_FRAMES, check_radar
    from tools.benchmarks.walks import BENCHMARK_SEEDS, hard_effects

    effects = set(hard_effects(BENCHMARK_SEEDS[number])) - {"uncalibrated", "stale-channels"}
    walk = _walk(scratch, number, _IN_PLACE[number // 2 % 4], 10, effects=sorted(effects))
    known = replace(walk.truth, time_offset_ns=0, source="walk", mapping_error_m=0.04)
    walk = replace(walk, time_ns=walk.time_ns + walk.truth.time_offset_ns)
    echoes = replace(walk.echoes(CHECK_FRAMES, None, known), clock_error_s=0.005)
    shutil.rmtree(walk.folder)
    try:
        check_radar(echoes, walk.labels, known)
    except UndeterminedError:
        return True
    return False


def _real_board(scratch: Path, number: int) -> Outcome:
    import rfradar
    from tests.radar.scenes import REAL_CASCADE

    board = rfradar.load_calibration(DATA / REAL_CASCADE / "calibration.mat", 256)
    return _placed(_walk(scratch, number, effects=(), board=board))


def _regular(scratch: Path, number: int) -> Outcome:
    return _placed(_walk(scratch, number, ("circle", "line")[number // 2 % 2], effects=()))


def _each(work: Callable[[Path, int], Any], scratch: Path, numbers: Sequence[int]) -> list[Any]:
    from concurrent.futures import ProcessPoolExecutor
    from functools import partial
    from multiprocessing import get_context

    from rfcore.workers import cores

    with ProcessPoolExecutor(cores(), get_context("spawn")) as pool:
        return list(pool.map(partial(work, scratch), numbers))


@benchmark
def walks(scratch: Path) -> Iterator[Figure]:
    """Clocks are up to 0.5 s off."""
    rooms = _each(_room, scratch, range(ROOMS))
    for index, how in enumerate(("without a tape", "with a tape")):
        found = [room[index] for room in rooms]
        placed = [one for one in found if not one.refused]
        errors_cm = 100 * np.array([one.mapping_m for one in placed])
        work = f"Radars placed from a simulated 30 s walk in {ROOMS} hard rooms, {how}"
        beside = (
            f"median {np.median(errors_cm):.1f} cm, worst {errors_cm.max():.1f} cm; "
            f"{len(found) - len(placed)} refused; "
            f"clock, median {1000 * np.median([one.clock_s for one in placed]):.1f} ms"
        )
        within = 100 * (errors_cm < 4).sum() / len(found)
        yield Figure(f"{work}: labels within 4 cm", within, "%", at_least=95, beside=beside)
        outside = sum(one.mapping_m > one.bound_m + 0.02 for one in placed)
        yield Figure(f"{work}: outside the stated bound by over 2 cm", outside, "fits", at_most=0)
    scaled = [room[2] for room in rooms[:SCALED_ROOMS]]
    wrongly = sum(bool(one.scale_error) for room in rooms for one in room[:2])
    yield Figure(
        f"A board 5 % too long, in {SCALED_ROOMS} of those rooms: named",
        sum(bool(one.scale_error) for one in scaled),
        "times",
        at_least=19,
        beside=f"{sum(one.refused for one in scaled)} more refused; "
        f"a right board is named in {wrongly} of {2 * ROOMS} fits",
    )
    regular = _each(_regular, scratch, range(100, 108))
    yield Figure(
        "Circles and lines, without a tape: radars over 10 cm off",
        sum(0.1 < one.mapping_m < inf for one in regular),
        "fits",
        at_most=0,
        beside=f"{sum(one.refused for one in regular)} of {len(regular)} refused",
    )


@benchmark
def checks(scratch: Path) -> Iterator[Figure]:
    refused = _each(_refused, scratch, range(200, 300))
    work = "Good simulated takes of 10 s in hard rooms (walks, exercise, waving, sitting): refused"
    yield Figure(work, 100 * float(np.mean(refused)), "%", at_most=2, beside=f"of {len(refused)}")


@benchmark
def channels(scratch: Path) -> Iterator[Figure]:
    found = _each(_real_board, scratch, range(400, 404))
    work = "Channels from a simulated 30 s walk, with a real board's errors, worst of 4"
    yield Figure(f"{work}: coherence", min(one.coherence for one in found), "", at_least=0.95)
    yield Figure(f"{work}: labels", 100 * max(one.mapping_m for one in found), "cm", at_most=4)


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
