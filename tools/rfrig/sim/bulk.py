"""Simulated takes written straight to a study, with no nodes and no waiting for real time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import rfradar
from rfcapture import Draft, Rig, Study, Take, new_take
from rfcapture.drafts import check_scene
from rfcore.arrays import Ints
from rfcore.disk import check_room
from rfcore.errors import InputError, suggestion
from rfcore.progress import track
from rfcore.workers import in_threads
from rfradar.points.clouds import POINTS_FILE
from rfrig.sim.motion import Motion, load_clip
from rfrig.sim.paths import to_and_fro
from rfrig.sim.people import ACTIVITIES, Body, Person, performer, seeded, walker
from rfrig.sim.points import firmware_points
from rfrig.sim.rendering import DEFAULT_SECONDS
from rfrig.sim.room import Room
from rfrig.sim.script import Script, check_seconds, true_mountings
from rfrig.sim.truth import Truth, exact_poses, truth_path
from rfrig.sim.vectors import unit
from rfsync import SAMPLE_PERIOD_NS

MAX_TAKES = 10_000
DROPPED_SHARE = 0.02  # of a cascade's frames
_CORRIDOR_M = (1.2, 7.2)  # from the radar; a walker turns half a metre before each end
_FIRST_ORIGIN_NS = 1_767_225_600 * 10**9  # a fixed date, so that the same plan gives the same takes
_TAKE_SPACING_NS = 1000 * 10**9


@dataclass(frozen=True)
class Plan:
    """Every subject makes `takes` takes in every scene, going through the activities in turn."""

    scenes: Sequence[str] = ("room1",)
    subjects: Sequence[str] = ("s01",)
    takes: int = 1
    seconds: float = DEFAULT_SECONDS[False]
    activities: Sequence[str] = ()  # of `ACTIVITIES` or the clips; by default a walk, or each clip
    clips: Path | None = None  # a folder of motion clips, named <anything>_<activity>.npz
    people: int = 1
    baffle: bool = False
    true_labels: bool = False  # write the true poses as labels, and no video
    tags: Sequence[str] = ()
    seed: int = 0
    corridor: bool = False  # gaits go to and fro along the first radar's line of sight
    effects: Sequence[str] | None = None  # of `room.EFFECTS`; by default each scene draws some


def simulate(study: Study, plan: Plan) -> list[Take]:
    """Add the plan's takes to a simulated study, after a board take if its video needs one."""
    clips = load_clips(plan.clips) if plan.clips else {}
    activities = itertools.cycle(plan.activities or sorted(clips) or ["walk"])
    _check(study, plan, [*clips, *ACTIVITIES])
    takes = []
    if not plan.true_labels and study.rig.cameras and not study.takes(board=True):
        script = Script(study.rig, DEFAULT_SECONDS[True], board=True, seed=plan.seed)
        takes.append(write_take(study, plan.scenes[0], script))
    sittings = list(itertools.product(plan.scenes, plan.subjects, range(plan.takes)))
    for scene, subject, _ in track(sittings, "Simulating takes", len(sittings)):
        activity = next(activities)
        rng = seeded("take", plan.seed, scene, sum(study.last_numbers().values()))
        rig = moved_rig(study.rig, scene)
        script = Script(
            rig,
            plan.seconds,
            tuple(_cast(plan, rig, subject, activity, clips.get(activity), rng)),
            room=replace(Room.of(scene, plan.effects), baffle=plan.baffle),
            seed=int(rng.integers(1 << 31)),
        )
        named = "+".join([subject, *(_companion(subject, n) for n in range(1, plan.people))])
        tags = [*plan.tags, *["baffle"] * plan.baffle]
        takes.append(write_take(study, scene, script, named, activity, tags, plan.true_labels))
    return takes


def moved_rig(rig: Rig, scene: str) -> Rig:
    """The rig with its radars' stand carried to a place that the scene's name decides."""
    rng = seeded("placement", scene.casefold())
    turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
    shift_m = rng.uniform([-0.4, -0.5, -0.15], [0.4, 0.3, 0.15])
    radars = dict(rig.radars)
    for name, radar in rig.radars.items():
        if radar.position_m and radar.axis:
            taped = {
                "position_m": tuple(turn.apply(shift_m + radar.position_m).round(3).tolist()),
                "axis": tuple(turn.apply(radar.axis).tolist()),
            }
            radars[name] = radar.model_copy(update=taped)
    return rig.model_copy(update={"radars": radars})


def write_take(
    study: Study,
    scene: str,
    script: Script,
    subject: str | None = None,
    activity: str | None = None,
    tags: Sequence[str] = (),
    true_labels: bool = False,
) -> Take:
    """Write one take with exact times, and its truth."""
    origin_ns = _FIRST_ORIGIN_NS + _TAKE_SPACING_NS * sum(study.last_numbers().values())
    devices = [*script.profiles, *(() if true_labels else script.rig.cameras)]
    with new_take(
        study,
        scene,
        board=script.board,
        subject=subject,
        activity=activity,
        tags=tags,
        rig=script.rig,
    ) as draft:
        times_ns = in_threads(lambda name: _write_stream(draft, script, name, origin_ns), devices)
    motions = [person.motion for person in script.people]
    truth = Truth(origin_ns, motions, dict(zip(devices, times_ns, strict=True)))
    truth.save(truth_path(study, draft.take))
    if true_labels:
        grid_ns = origin_ns + np.arange(0, round(script.seconds * 1e9), SAMPLE_PERIOD_NS)
        poses = exact_poses(truth.poses_at(grid_ns), grid_ns, draft.take.fingerprint)
        poses.save(study.poses_dir / f"{draft.take.id}.npz")
    return draft.take


def _write_stream(draft: Draft, script: Script, name: str, origin_ns: int) -> Ints:
    """Write one device's files, and return the reference times [frame] of its frames."""
    scene_ns = script.frame_times_ns(name, script.seconds)
    number = np.arange(len(scene_ns))
    if name in script.rig.cameras:
        period_ns = round(1e9 / script.rig.cameras[name].fps)
        stream = draft.stream(name, "camera", payload="video.mkv", period_ns=period_ns)
        script.film(name, scene_ns / 1e9, stream.folder / stream.info.payload)
    else:
        profile, cascade = script.profiles[name], script.rig.radars[name].driver == "cascade"
        period_ns = round(1e9 * profile.frame_period_s)
        payload = "capture" if cascade else "adc_data.bin"
        stream = draft.stream(name, "radar", payload=payload, period_ns=period_ns)
        if script.rig.radars[name].driver == "uart":
            stream.describe(kind="points", payload=POINTS_FILE)
            clouds = rfradar.Clouds.of(
                firmware_points(profile, script.echoes(name, scene_ns / 1e9))
            )
            (stream.folder / POINTS_FILE).write_bytes(clouds.to_bytes())
        elif cascade:
            number = number[seeded("drops", script.seed, name).random(len(number)) > DROPPED_SHARE]
            frames = script.echoes(name, scene_ns[number] / 1e9)
            rfradar.write_cascade(
                stream.folder / payload, profile, frames, scene_ns[number] // 1000
            )
        else:
            with (stream.folder / payload).open("wb") as file:
                for frame in script.echoes(name, scene_ns / 1e9):
                    file.write(rfradar.dca1000_words(frame, profile).data)
    stream.set_frames(origin_ns + scene_ns[number], number)
    stream.mark_stopped()
    return origin_ns + scene_ns[number]


def _companion(subject: str, number: int) -> str:
    return f"guest{seeded(subject, number).integers(10**5, 10**6)}"


def _cast(
    plan: Plan,
    rig: Rig,
    subject: str,
    activity: str,
    clips: list[Motion] | None,
    rng: np.random.Generator,
) -> Iterator[Person]:
    for number in range(plan.people):
        body = Body.of(_companion(subject, number) if number else subject)
        if clips:
            yield performer(body, plan.seconds, rng, clips)
        elif plan.corridor:
            radar_m = next(iter(true_mountings(rig).values())).translation_m[:2]
            ends_m = radar_m - np.outer(_CORRIDOR_M, unit(radar_m))
            yield walker(body, plan.seconds, rng, activity, partial(to_and_fro, ends_m=ends_m))
        else:
            yield walker(body, plan.seconds, rng, activity)


def load_clips(folder: Path) -> dict[str, list[Motion]]:
    """By activity, which is a file's name less any leading numbers: 02_05_boxing.npz."""
    clips: dict[str, list[Motion]] = {}
    for path in sorted(folder.glob("*.npz")):
        clips.setdefault(path.stem.lstrip("0123456789_") or "clip", []).append(load_clip(path))
    if not clips:
        raise InputError(f"{folder} holds no .npz motion clips.")
    return clips


def _check(study: Study, plan: Plan, activities: Sequence[str]) -> None:
    if not study.rig.simulated:
        raise InputError(
            f"{study.root} is a real rig's study, and simulated takes stay out of those. "
            "Run `rfcapture init --simulated` in a new folder."
        )
    check_seconds(plan.seconds)
    if plan.corridor and (plan.clips or not study.rig.radars):
        raise InputError("--corridor is for the built-in gaits, before a radar. Leave it out.")
    if plan.corridor and study.rig.cameras and not plan.true_labels:
        raise InputError("The corridor is longer than the cameras see. Add `--labels truth`.")
    for scene in plan.scenes:
        check_scene(scene)
        Room.of(scene, plan.effects)
    for activity in set(plan.activities) - set(activities):
        raise InputError(f"There is no activity '{activity}'. {suggestion(activity, activities)}")
    count = len(plan.scenes) * len(plan.subjects) * plan.takes
    if not 1 <= count <= MAX_TAKES:
        raise InputError(f"The plan has {count:,} takes; one call makes 1 to {MAX_TAKES:,}.")
    profiles = Script(study.rig, plan.seconds).profiles.values()
    needed = count * plan.seconds * sum(p.frame_bytes / p.frame_period_s for p in profiles)
    check_room(study.recordings_dir / plan.scenes[0], needed, "ask for fewer or shorter takes")
