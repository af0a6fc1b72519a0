"""The live page: what it knows about the rig, and the thread that keeps its pictures fresh."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from rfcapture import Study
from rfcapture.coordinator.readiness import RigCheck, check_rig, plan_take
from rfcapture.coordinator.recording import POLL_S, SILENCE_S, Outcome, Running
from rfcapture.coordinator.rehearsal import rehearse
from rfcapture.coordinator.session import connect
from rfcapture.take import take_id
from rfcore.errors import RigError
from rfrig.terminal import livetable
from rfrig.terminal.streamstates import STARTING, StreamState, StreamStates
from rfrig.web import pages
from rfrig.web.live import screens
from rfrig.web.live.painting import LAST_TAKE, Tile, paint_forever
from rfrig.web.live.screens import Screen
from rfrig.web.live.server import serving

NICENESS = 15  # of the process that makes the pictures
PICTURE_S = 1.0  # the least time between two pictures of one device
_UNWATCHED_S = 5.0  # with no browser for this long, the nodes are asked for no pictures
_OLD_S = 5.0
_LAST_WORD_S = 0.5  # for open pages to fetch the last screen


class LivePage:
    def __init__(self, study: Study, board: bool) -> None:
        self.url = ""
        self._study, self._board = study, board
        devices = study.rig.cameras if board else study.rig.devices
        self._node_of = {name: device.node for name, device in devices.items()}
        self._screen = Screen("Setting up the devices")
        self._running: Running | None = None
        self._tiles: dict[str, Tile] = {}
        self._painted: dict[str, float] = {}  # when each live picture was taken from its node
        self._asked = -_UNWATCHED_S
        self._large = ""  # the device whose tile is enlarged
        self._ended = threading.Event()

    def check(
        self, seconds: float, launcher: Sequence[str], checked: Callable[[RigCheck], None]
    ) -> RigCheck:
        """Check the rig, then run its devices until Ctrl-C. Nothing is kept.

        The result also lists the devices that were down at the end.
        """
        plan, states = plan_take(self._study, self._board), dict[str, StreamState]()

        def show(running: Running, now: dict[str, StreamState]) -> None:
            unarmed = [f"{fault.source}: {fault.message}" for fault in running.manifest.faults]
            for name, state in (screens.blamed(unarmed, self._node_of) | now).items():
                if state.text != STARTING or name not in states:  # a new round changes nothing
                    states[name] = state
            self._screen = screens.checking(seconds, check.problems, own, states)

        with livetable.signals_as_ctrl_c(), connect(self._study, plan.specs, launcher) as session:
            checked(check := check_rig(session, plan, seconds, self._board))
            own = screens.blamed(check.problems, self._node_of)
            print("Showing the devices until Ctrl-C. Nothing is kept.", file=sys.stderr, flush=True)
            with suppress(KeyboardInterrupt):
                while rehearse(session, plan, check, lambda running: self._watch(running, show)):
                    pass
                self._screen = screens.checking(seconds, check.problems, own, {})
                threading.Event().wait()
        failed = screens.failures({name: s for name, s in states.items() if name not in own})
        for line in failed:
            print(f"Not ready: {line}", file=sys.stderr)
        check = replace(check, problems=[*check.problems, *failed])
        self.end(screens.checked(self._screen))
        return check

    @contextmanager
    def operate(self, running: Running) -> Iterator[None]:
        """An `Operator`: the terminal's table and keys, and this page."""
        faults = running.manifest.faults

        def show(running: Running, states: dict[str, StreamState]) -> None:
            title = f"Recording {livetable.title_of(running)}"
            self._screen = screens.recording(title, faults, states)

        try:
            with livetable.operate(running), self._watch(running, show):
                yield
        finally:
            self._screen = screens.fetching(take_id(running.folder), faults, self._screen.states)

    def conclude(self, outcome: Outcome) -> None:
        self.end(screens.verdict(outcome))

    def refuse(self, error: Exception) -> None:
        self.end(screens.refused(str(error), self._node_of))

    def end(self, screen: Screen) -> None:
        """The last screen, which an open page keeps when the command has gone."""
        self._screen = screen
        self._ended.set()
        if time.monotonic() < self._asked + _UNWATCHED_S:
            time.sleep(_LAST_WORD_S)

    def state(self) -> dict[str, Any]:
        """What the browser shows."""
        now = self._asked = time.monotonic()
        screen = self._screen
        tiles = {name: {"name": name, **self._tiles.get(name, {})} for name in self._node_of}
        for name, painted in self._painted.copy().items():
            tiles[name]["old_s"] = round(now - painted) if now - painted > _OLD_S else 0
        for name, state in screen.states.items():
            tiles[name] |= vars(state)
        banner = {key: value for key, value in vars(screen).items() if key != "states"}
        return banner | {"tiles": list(tiles.values())}

    def next_state(self, query: dict[str, str]) -> dict[str, Any]:
        self._large = query.get("large", "")
        self._ended.wait(POLL_S)
        return self.state()

    def fetch_pictures(self, painter: Connection, over: threading.Event) -> None:
        """One picture at a time, so that a busy machine makes fewer and nothing queues up."""

        def paint(name: str, form: str, data: bytes) -> None:
            painter.send((name, form, data, name == self._large))
            self._tiles[name] = painter.recv()

        seen: dict[str, int] = {}
        with suppress(EOFError, OSError), painter:
            for name, radar in self._study.rig.radars.items():
                if radar.driver == "cascade" and not self._board:
                    paint(name, LAST_TAKE, b"")
            while not over.wait(PICTURE_S):
                # The board's coverage adds up, so it is followed even while nobody looks.
                wanted = self._board or time.monotonic() < self._asked + _UNWATCHED_S
                for name, peek in self._peeks(seen) if wanted else ():
                    seen[name], taken = peek["number"], time.monotonic()
                    paint(name, peek["form"], peek["data"])
                    self._painted[name] = taken

    def _peeks(self, seen: dict[str, int]) -> Iterator[tuple[str, dict[str, Any]]]:
        if not (running := self._running):
            return
        for name, node in running.manifest.expected.items():
            heard, link = running.statuses.get(node, (0, {}))[0], running.session.links.get(node)
            if link and not running.over.is_set() and time.monotonic() < heard + SILENCE_S:
                with suppress(RigError):
                    if peek := link.ask("peek", 1.0, name=name, seen=seen.get(name)):
                        yield name, peek

    @contextmanager
    def _watch(
        self, running: Running, show: Callable[[Running, dict[str, StreamState]], None]
    ) -> Iterator[None]:
        """Follow the streams even while no browser does, so that one that comes late is right."""
        states, left = StreamStates(running), threading.Event()

        def follow() -> None:
            while not (left.wait(POLL_S / 2) or running.over.is_set()):
                show(running, states.now())

        self._running, follower = running, threading.Thread(target=follow, daemon=True)
        show(running, states.now())
        follower.start()
        try:
            yield
        finally:
            left.set()
            follower.join()
            self._running = None
        show(running, states.now())


@contextmanager
def open_page(study: Study, board: bool, listen: str | None = None) -> Iterator[LivePage]:
    page, over = LivePage(study, board), threading.Event()
    values = {"study": study.root.name, "simulated": study.rig.simulated}
    html = pages.render("live.html", [pages.TEMPLATES / "live.js"], connect=True, **values)
    with serving(html, page.state, listen, {"next": page.next_state}) as page.url:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        painter = context.Process(
            target=paint_forever, args=(study, board, NICENESS, theirs), daemon=True
        )
        with theirs:
            painter.start()
        threading.Thread(target=page.fetch_pictures, args=(ours, over), daemon=True).start()
        try:
            yield page
        except (RigError, OSError) as error:
            page.refuse(error)
            raise
        finally:
            over.set()
            painter.kill()
            painter.join()
