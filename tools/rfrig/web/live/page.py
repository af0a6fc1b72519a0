"""The live page: what it knows about the rig, and the thread that keeps its pictures fresh."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from rfcapture import Study
from rfcapture.coordinator.readiness import RigCheck, check_rig, plan_take
from rfcapture.coordinator.recording import SILENCE_S, Running
from rfcapture.coordinator.rehearsal import rehearse
from rfcapture.coordinator.session import connect
from rfcore.errors import RigError
from rfrig.terminal import livetable
from rfrig.web import pages
from rfrig.web.live.painting import LAST_TAKE, Tile, paint_forever
from rfrig.web.live.server import serving

NICENESS = 15  # of the process that makes the pictures
PICTURE_S = 1.0  # the least time between two pictures of one device
_UNWATCHED_S = 5.0  # with no browser for this long, the nodes are asked for no pictures
_OLD_S = 5.0


class LivePage:
    def __init__(self, study: Study, board: bool) -> None:
        self.url = ""
        self._study, self._board = study, board
        self._title = "Setting up the devices"
        self._problems: list[str] = []
        self._watched: tuple[Running, livetable.LiveTable] | None = None
        self._tiles: dict[str, Tile] = {}
        self._painted: dict[str, float] = {}  # when each live picture was taken from its node
        self._asked = -_UNWATCHED_S
        self._lock = threading.Lock()

    def check(
        self, seconds: float, launcher: Sequence[str], checked: Callable[[RigCheck], None]
    ) -> RigCheck:
        """Check the rig, then run its devices until Ctrl-C. Nothing is kept."""
        plan = plan_take(self._study, self._board)
        with livetable.signals_as_ctrl_c(), connect(self._study, plan.specs, launcher) as session:
            checked(check := check_rig(session, plan, seconds, self._board))
            self._problems = check.problems
            self._title = "Not ready" if check.problems else f"Ready for a take of {seconds:g} s"
            print("Showing the devices until Ctrl-C. Nothing is kept.", file=sys.stderr, flush=True)
            with suppress(KeyboardInterrupt):
                while rehearse(session, plan, check, self._watch):
                    pass
                threading.Event().wait()
        return check

    @contextmanager
    def operate(self, running: Running) -> Iterator[None]:
        """An `Operator`: the terminal's table and keys, and this page."""
        self._title = "The take is over"
        with livetable.operate(running), self._watch(running):
            yield

    def state(self) -> dict[str, Any]:
        """What the browser shows."""
        now = self._asked = time.monotonic()
        rig, title, problems = self._study.rig, self._title, list(self._problems)
        names = rig.cameras if self._board else [*rig.radars, *rig.cameras]
        tiles = {name: {"name": name, **self._tiles.get(name, {})} for name in names}
        for name in rig.radars.keys() & tiles.keys():
            tiles[name]["blind"] = rig.radars[name].driver == "cascade"  # it counts at the stop
        for name, painted in self._painted.copy().items():
            tiles[name]["old_s"] = round(now - painted) if now - painted > _OLD_S else 0
        if self._watched:
            running, table = self._watched
            title = f"Recording {table.title}" if running.keep else title
            problems += [f"{fault.source}: {fault.message}" for fault in running.manifest.faults]
            for name, node in running.manifest.expected.items():
                with self._lock:
                    *figures, state = table.cells(name, node)
                tiles[name] |= {"figures": figures, "bad": getattr(state, "style", "") == "red"}
                tiles[name]["state"] = str(state) if running.keep or tiles[name]["bad"] else ""
        return {"title": title, "problems": problems, "tiles": list(tiles.values())}

    def fetch_pictures(self, painter: Connection, over: threading.Event) -> None:
        """One picture at a time, so that a busy machine makes fewer and nothing queues up."""

        def paint(name: str, form: str, data: bytes) -> None:
            painter.send((name, form, data))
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
        if not (watched := self._watched):
            return
        running = watched[0]
        for name, node in running.manifest.expected.items():
            heard, link = running.statuses.get(node, (0, {}))[0], running.session.links.get(node)
            if link and not running.over.is_set() and time.monotonic() < heard + SILENCE_S:
                with suppress(RigError):
                    if peek := link.ask("peek", 1.0, name=name, seen=seen.get(name)):
                        yield name, peek

    @contextmanager
    def _watch(self, running: Running) -> Iterator[None]:
        self._watched = running, livetable.LiveTable(running, keys=False)
        try:
            yield
        finally:
            self._watched = None


@contextmanager
def open_page(study: Study, board: bool, listen: str | None = None) -> Iterator[LivePage]:
    page, over = LivePage(study, board), threading.Event()
    values = {"study": study.root.name, "simulated": study.rig.simulated}
    html = pages.render("live.html", [pages.TEMPLATES / "live.js"], connect=True, **values)
    with serving(html, page.state, listen) as page.url:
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
        finally:
            over.set()
            painter.kill()
            painter.join()
