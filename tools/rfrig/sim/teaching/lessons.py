"""A dataset of many short simulated takes, each with a new body and room."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

import rfradar
from rfcore.arrays import Floats, Ints
from rfcore.disk import check_room
from rfcore.errors import InputError, suggestion
from rfcore.files import fingerprint, replacing
from rfcore.rigid import Rigid
from rfcore.skeleton import BODY
from rfcore.workers import cores
from rfdataset.preprocessing import RadarFrames, pair_frames
from rfdataset.products.contents import Contents
from rfdataset.products.product import Radar
from rfdataset.splits.assignment import Splits
from rfdataset.splits.plan import SplitPlan
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import MAIN_SPLITS, TEST, TRAIN, VALIDATION
from rfdataset.writing.assembly import assembling
from rfdataset.writing.outcome import BuildReport
from rfdataset.writing.samples import Offer, TakeSamples, frame_arrays, known_labels, pairing_arrays
from rfdataset.writing.workers import Workers
from rfrig.sim import echo, studio
from rfrig.sim.motion import Motion
from rfrig.sim.people import ACTIVITIES, Person, seeded
from rfrig.sim.points import firmware_points
from rfrig.sim.room import Room
from rfrig.sim.teaching.casting import CLIPS, cast
from rfrig.sim.teaching.likeness import LabRadar, Likeness
from rfrig.sim.teaching.memory import MemoryReader

TAKE_S = 7.0
VALIDATION_EVERY = 15
_STAND_M = np.array([0.4, 0.4, 0.15])  # by how much the radars' stand moves between takes


@dataclass(frozen=True)
class Lessons:
    samples: int = 20_000  # about
    clips: Sequence[Motion] = ()
    activities: Sequence[str] = ()  # built-in ones or "clips", in place of all other motions
    people: int = 1
    effects: Sequence[str] | None = None  # by default each room draws some
    seed: int = 0
    for_testing: bool = False  # every take goes into the test split


@dataclass(frozen=True)
class _Job:
    like: Likeness
    lessons: Lessons
    contents: Contents
    number: int
    folder: Path  # for its rows, until the dataset has them
    inputs: str


def simulate_like(
    like: Likeness,
    output: Path,
    lessons: Lessons,
    workers: int | None = None,
    announce: Callable[[str], object] | None = None,
) -> BuildReport:
    """Write a dataset with the lab's radars, grid, products and keypoints."""
    known = (*ACTIVITIES, *[CLIPS] * bool(lessons.clips))
    for activity in set(lessons.activities) - set(known):
        raise InputError(f"There is no activity '{activity}'. {suggestion(activity, known)}")
    contents = Contents.of(like.products, like.grid, like.skeleton)
    motions = [motion.position_m.sum() for motion in (*like.motions, *lessons.clips)]
    radars = {n: [r.profile.to_dict(), r.position_m, r.axis] for n, r in like.radars.items()}
    asked = vars(replace(lessons, clips=(), samples=0)), vars(like.grid)
    inputs = fingerprint(radars, motions, like.middle_m, *asked)
    with assembling(output, "the simulator", Workers(workers), announce) as assembly:
        folder, count = (
            assembly.staging.folder / "rows",
            max(2, ceil(lessons.samples / 10 / TAKE_S)),
        )
        jobs = [_Job(like, lessons, contents, number, folder, inputs) for number in range(count)]
        takes = assembly.workers.map(_take, jobs[: cores()], "Simulating the first takes")
        check_room(output, 2 * count * sum(f.stat().st_size for f in folder.glob("0-*.npy")))
        takes += assembly.workers.map(_take, jobs[len(takes) :], "Simulating takes")
        assembly.run_split_by(partial(_splits, lessons.for_testing), takes, contents)
    return assembly.report


def _splits(for_testing: bool, takes: Sequence[TakeSamples]) -> Splits:
    names = [
        TEST if for_testing else VALIDATION if n % VALIDATION_EVERY == 1 else TRAIN
        for n in range(len(takes))
    ]
    of_take: dict[str, Ints] = {
        take.id: np.full(len(take.time_ns), MAIN_SPLITS.index(name))
        for take, name in zip(takes, names, strict=True)
    }
    return Splits(SplitPlan(unit="subject"), list(MAIN_SPLITS), of_take, {})


def _take(job: _Job) -> TakeSamples:
    like, lessons = job.like, job.lessons
    name = f"sim-{job.inputs[:6]}-{job.number}"
    rng, room = (
        seeded(lessons.seed, job.number),
        Room.of(f"{lessons.seed} {job.number}", lessons.effects),
    )
    roles = cast(like, lessons.clips, lessons.activities, lessons.people, TAKE_S, rng)
    own_poses = any(role[2] == "own" for role in roles)
    # The simulator's world has its origin on the floor, in the middle of the people.
    *moved_m, lift_m = rng.uniform(-_STAND_M, _STAND_M) * (not own_poses)
    middle_m, people = np.add(like.middle_m, [*moved_m, 0]), [role[0] for role in roles]
    radars, about = {}, {}
    for radar_name, lab in like.radars.items():
        position_m = np.add(lab.position_m, [0, 0, lift_m])
        world_from_array = studio.mounting(position_m - middle_m, lab.axis)
        placed = Rigid(world_from_array.rotation, position_m)
        radar = echo.Radar(lab.profile, world_from_array, room, int(rng.integers(1 << 31)))
        radars[radar_name] = _recorded(radar_name, lab, radar, people, placed, rng)
        about[radar_name] = {
            "position_m": position_m.tolist(),
            "axis": lab.axis.tolist(),
            "frame_period_s": lab.profile.frame_period_s,
            "profile": None if lab.gives_points else fingerprint(lab.profile.to_dict()),
            "differenced": not lab.gives_points,
        }
    pairing = pair_frames({n: radar.frames for n, radar in radars.items()})
    pose_m = np.full((len(pairing.time_ns), max(1, len(roles)), len(like.skeleton), 3), np.nan)
    for slot, (_, labels, source) in enumerate(roles):
        found_m = labels.at(pairing.time_ns / 1e9) + middle_m
        pose_m[:, slot] = (
            found_m if source == "own" else like.skeleton.pick(found_m, BODY.keypoints)
        )
    samples: dict[str, Array] = known_labels(pose_m) | {"time_ns": pairing.time_ns}
    frames, offers = dict[str, Array](), list[Offer]()
    for radar_name, radar_ in radars.items():
        own, paired = radar_.frames, pairing.frames[radar_name]
        offset_ns = own.midpoint_ns(paired) - pairing.time_ns[:, None]
        samples |= pairing_arrays(radar_name, paired, offset_ns, 0 * paired)
        frames |= frame_arrays(radar_name, own.number, own.time_ns)
        offers += _offers(job, radar_, paired[:, 0])
    span = {"start_ns": 0, "end_ns": round(1e9 * TAKE_S)}
    return TakeSamples.of(
        samples,
        frames,
        offers,
        {
            "profiles": {
                about[n]["profile"]: lab.profile.to_dict() for n, lab in like.radars.items()
            }
        },
        id=f"{name}/0001",
        scene=name,
        subject="+".join(f"{name}-{slot}" for slot in range(len(roles))) or None,
        activities=[{"name": role[2]} | span for role in roles[:1]],
        simulated=True,
        labels="simulator-truth",
        radars=about,
    )


def _recorded(
    name: str,
    lab: LabRadar,
    radar: echo.Radar,
    people: Sequence[Person],
    radar_from_array: Rigid,
    rng: np.random.Generator,
) -> Radar:
    period_ns = round(1e9 * lab.profile.frame_period_s)
    time_ns = np.arange(0, round(1e9 * TAKE_S), period_ns)
    raw = radar.frames(people, time_ns / 1e9, int(rng.integers(1 << 31)))
    opened: Any = (
        rfradar.Clouds.of(firmware_points(lab.profile, raw))
        if lab.gives_points
        else rfradar.Capture(MemoryReader(lab.profile, raw))
    )
    number, profile = np.arange(len(time_ns)), None if lab.gives_points else lab.profile
    frames = RadarFrames(time_ns, number, number >= 0, period_ns, differenced=bool(profile))
    return Radar(name, lambda: opened, profile, frames, radar_from_array)


def _offers(job: _Job, radar: Radar, numbers: Ints) -> Iterator[Offer]:
    for product in job.contents.products.values():
        if product.axes[0] == "sample" and not product.lacking(radar):
            file = job.folder / f"{job.number}-{product.path(radar.name)}.npy"
            with replacing(file) as partial_file:
                np.save(partial_file, np.array(list(product.rows(radar, numbers)), product.dtype))
            source = partial(_stored_rows, file, numbers)
            yield Offer.of(
                product, radar.name, product.shape(radar), source, job.inputs, job.number
            )


def _stored_rows(file: Path, stored: Ints, numbers: Ints) -> Floats:
    return np.asarray(np.load(file, mmap_mode="r")[np.searchsorted(stored, numbers)])
