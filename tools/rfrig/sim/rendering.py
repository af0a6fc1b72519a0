"""A take rendered beforehand, which the emulated devices replay in real time.

The folder holds `<camera>.mkv`, `<radar>.npy` (int16 [frame, loop, chirp, sample, rx, iq]) and for
each device `<name>.time.npy`, the scene time of its frames. The emulators add `<name>.truth.npz`.
"""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfcapture import Study, Take
from rfcapture.coordinator.readiness import plan_take
from rfcore.progress import progress
from rfcore.text import name_key
from rfcore.workers import in_threads
from rfrig.sim.people import ACTIVITIES, Body, Person, seeded, walker
from rfrig.sim.room import Room
from rfrig.sim.script import Script, check_seconds
from rfrig.sim.truth import Truth, truth_path

DEFAULT_SECONDS = {True: 20.0, False: 30.0}
"""Of a board take, and of any other."""

SPARE_S = 2.0
"""Devices start early and stop late."""

_PEOPLE_FILE = "people.npz"


@dataclass(frozen=True)
class Rendering:
    folder: Path


def render_for_recording(
    study: Study,
    scene: str,
    board: bool,
    seconds: float,
    subject: str | None,
    activity: str | None,
    filmed: bool = True,
) -> Rendering:
    """Render the study's next take. One of `ACTIVITIES` is performed, and any other walked."""
    check_seconds(seconds)
    seed = sum(study.last_numbers().values())
    people: tuple[Person, ...] = ()
    if not board:
        body = Body.of(subject) if subject else Body()
        gait = next((name for name in ACTIVITIES if name_key(activity or "") == name), "walk")
        people = (walker(body, seconds + SPARE_S, seeded("walk", seed), gait),)
    # `check` goes on without a radar whose chirp file is wrong.
    usable = {name for name, p in plan_take(study).profiles.items() if not p.problems()}
    radars = {name: radar for name, radar in study.rig.radars.items() if name in usable}
    script = Script(
        study.rig.model_copy(
            update={"radars": radars, "cameras": study.rig.cameras if filmed else {}}
        ),
        seconds,
        people,
        board,
        Room.of(scene),
        seed,
    )
    folder = Path(tempfile.mkdtemp(prefix=".rendering-", dir=study.root))
    try:
        return render(script, folder)
    except BaseException:
        shutil.rmtree(folder)
        raise


def render(script: Script, folder: Path) -> Rendering:
    devices = [*script.profiles, *script.rig.cameras]
    with progress("Rendering the simulated take", len(devices)) as advance:

        def render_device(name: str) -> None:
            time_ns = script.frame_times_ns(name, script.seconds + SPARE_S)
            np.save(folder / f"{name}.time.npy", time_ns)
            if name in script.profiles:
                _save_echoes(script, name, time_ns / 1e9, folder / f"{name}.npy")
            else:
                script.film(name, time_ns / 1e9, folder / f"{name}.mkv")
            advance(1)

        in_threads(render_device, devices)
    Truth(0, [person.motion for person in script.people], {}).save(folder / _PEOPLE_FILE)
    return Rendering(folder)


def _save_echoes(script: Script, name: str, time_s: np.ndarray, path: Path) -> None:
    shape = (len(time_s), *script.profiles[name].raw_shape)
    with path.open("wb") as file:
        header = {"descr": "<i2", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for frame in script.echoes(name, time_s):
            file.write(frame.data)


def keep_truth(rendering: Rendering, study: Study, take: Take) -> None:
    """Store what the emulators really delivered beside the take, and delete the rendering."""
    origin_ns, time_ns = 0, {}
    for path in rendering.folder.glob("*.truth.npz"):
        with np.load(path) as log:
            origin_ns = int(log["origin_ns"])
            time_ns[path.name.removesuffix(".truth.npz")] = log["time_ns"]
    motions = Truth.load(rendering.folder / _PEOPLE_FILE).motions
    Truth(origin_ns, motions, time_ns).save(truth_path(study, take))
    shutil.rmtree(rendering.folder)
