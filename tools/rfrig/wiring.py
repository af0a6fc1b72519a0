"""Hands nodes their devices and clocks: real ones, or those of the simulated rig.

Run as a module, with a rendering's folder, it is the launcher of simulated local nodes.
"""

import random
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rfcapture.coordinator.readiness import plan_take
from rfcapture.coordinator.recording import Operator, Outcome, Running, TakeRequest, record_take
from rfcapture.coordinator.recovery import Fetched, fetch_takes, recorded_takes
from rfcapture.node.jobs import Node
from rfcapture.node.local import REAL_DEVICES, fork_nodes
from rfcapture.study import Study
from rfcore.errors import raise_problems
from rfsync import Clock

TAKE_FILE = "take.txt"  # in a rendering: the take that replayed it
RENDERINGS = ".rendering-*"
CHECK_S = 1.0  # of rendering, for the devices to be tried on


@dataclass(frozen=True)
class SkewedClock(Clock):
    offset_ns: int
    drift: float

    @classmethod
    def of(cls, name: str) -> "SkewedClock":
        """Off by up to 30 s and 100 ppm; the same for the same name."""
        chance = random.Random(name)
        return cls(round(chance.uniform(1, 30) * 1e9), chance.uniform(-100e-6, 100e-6))

    def from_monotonic(self, monotonic_ns: int) -> int:
        return monotonic_ns + round(monotonic_ns * self.drift) + self.offset_ns


def make_node(name: str, folder: Path, rendering: Path | None = None) -> Node:
    """A node with real devices, or with emulated ones that replay `rendering`."""
    if rendering is None:
        from rfcapture.drivers import make_driver

        return Node(folder, make_driver, Clock())
    from rfrig import emulators

    replay = partial(emulators.make_driver, rendering=rendering)
    return Node(folder, replay, SkewedClock.of(name), simulated=True)


def replaying(rendering: Path) -> tuple[str, ...]:
    """The launcher of local nodes that replay this rendering."""
    return "rfrig.wiring", str(rendering)


def record(study: Study, request: TakeRequest, operator: Operator | None = None) -> Outcome:
    """Record a take. A simulated one is rendered first, and its truth is kept afterwards."""
    if not _replays_here(study):
        return record_take(study, request, operator)
    from rfrig.sim.rendering import DEFAULT_SECONDS

    raise_problems("The rig cannot be simulated:", plan_take(study, request.board).problems)
    request = replace(request, seconds=request.seconds or DEFAULT_SECONDS[request.board])
    with _rendered(study, request) as folder:

        def noting_take(running: Running) -> AbstractContextManager[object]:
            (folder / TAKE_FILE).write_text(running.manifest.uid)
            return operator(running) if operator else nullcontext()

        outcome = record_take(study, request, noting_take, replaying(folder))
    _keep_truths(study)
    return outcome


def fetch(study: Study, recover: bool = False) -> Fetched:
    if not _replays_here(study):
        return fetch_takes(study, recover)
    # Finishing a stream reads no rendering, so any folder will do.
    fetched = fetch_takes(study, recover, replaying(study.nodes_dir))
    _keep_truths(study)
    for folder in study.root.glob(RENDERINGS) if recover else ():
        if not (folder / TAKE_FILE).exists():  # its command was killed before the take began
            shutil.rmtree(folder)
    return fetched


@contextmanager
def launcher_for_checks(study: Study, board: bool = False) -> Iterator[Sequence[str]]:
    if not _replays_here(study):
        yield replaying(study.nodes_dir) if study.rig.simulated else REAL_DEVICES
        return
    with _rendered(study, TakeRequest("check", CHECK_S, board)) as folder:
        yield replaying(folder)


def _replays_here(study: Study) -> bool:
    """Simulated nodes with a host were started by hand, with a rendering of their own."""
    return study.rig.simulated and any(node.host is None for node in study.rig.nodes.values())


@contextmanager
def _rendered(study: Study, request: TakeRequest) -> Iterator[Path]:
    from rfrig.sim.rendering import render_for_recording

    activity = next(iter(request.activities), None)
    folder = render_for_recording(
        study, request.scene, request.board, request.seconds or 0, request.subject, activity
    ).folder
    try:
        yield folder
    finally:
        if not (folder / TAKE_FILE).exists():
            shutil.rmtree(folder, ignore_errors=True)


def _keep_truths(study: Study) -> None:
    from rfrig.sim.rendering import Rendering, keep_truth

    complete = {t.manifest.uid: t for t in recorded_takes(study) if t.manifest.state == "complete"}
    for note in study.root.glob(f"{RENDERINGS}/{TAKE_FILE}"):
        if take := complete.get(note.read_text()):
            keep_truth(Rendering(note.parent), study, take)


if __name__ == "__main__":
    # Imported before the fork, so that all nodes share them.
    import rfrig.emulators.camera
    import rfrig.emulators.cascade  # noqa: F401

    fork_nodes(partial(make_node, rendering=Path(sys.argv[1])))
