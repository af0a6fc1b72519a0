"""The terminal during a take: a live table of the streams, and keys that mark activities."""

import os
import select
import signal
import sys
import termios
import threading
import time
import tty
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rfcapture.coordinator.recording import SILENCE_S, Running
from rfcapture.take import take_id

COLUMNS = ("frames", "rate", "drops", "clock", "disk", "state")
UNNAMED = "marked"
RATE_SAMPLES = 6  # of a node's statuses, so about three seconds


@contextmanager
def operate(running: Running) -> Iterator[None]:
    """An `Operator` for a person at a terminal. When piped it prints one line and reads no key."""
    with signals_as_ctrl_c(), ExitStack() as stack:
        if keys := sys.stdin.isatty():
            stack.enter_context(_reading_keys(running))
        if sys.stderr.isatty():
            table, console = LiveTable(running, keys), Console(stderr=True)
            stack.enter_context(Live(table, console=console, refresh_per_second=2, transient=True))
        else:
            length = f"for {s:g} s" if (s := running.request.seconds) else "until Ctrl-C"
            print(f"Recording {take_id(running.folder)} {length}", file=sys.stderr, flush=True)
        yield


@contextmanager
def signals_as_ctrl_c() -> Iterator[None]:
    """So that a hang-up or a plain kill also stops the devices."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                previous = signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, previous)
        yield


def press(running: Running, key: str) -> None:
    """Space begins or ends an activity, a digit begins or ends that one, and q ends the take."""
    names = list(running.request.activities) or [UNNAMED]
    marks = running.manifest.marks
    if key in ("q", "Q"):
        running.stop()
    elif key == " ":
        running.mark(None if running.activity else marks[-1].name if marks else names[0])
    elif name := dict(zip("123456789", names, strict=False)).get(key):
        running.mark(None if running.activity == name else name)


@contextmanager
def _reading_keys(running: Running) -> Iterator[None]:
    terminal = sys.stdin.fileno()

    def read() -> None:
        while not running.over.is_set():
            if select.select([terminal], [], [], 0.1)[0]:
                typed = os.read(terminal, 64).decode(errors="ignore")
                if not typed:
                    return
                for key in typed.partition("\x1b")[0]:  # function keys send digits too
                    press(running, key)

    before = termios.tcgetattr(terminal)
    tty.setcbreak(terminal)
    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        yield
    finally:
        running.stop()
        reader.join()
        with suppress(termios.error):  # the terminal has hung up
            termios.tcsetattr(terminal, termios.TCSAFLUSH, before)


class LiveTable:
    def __init__(self, running: Running, keys: bool) -> None:
        self._running, self._keys = running, keys
        self._counts: dict[str, deque[tuple[float, int]]] = defaultdict(
            lambda: deque(maxlen=RATE_SAMPLES)
        )

    @property
    def title(self) -> str:
        running = self._running
        title = f"{take_id(running.folder)}  {max(running.elapsed_s, 0):.0f} s"
        title += f" of {running.request.seconds:g}" if running.request.seconds else ""
        return title + (f"  activity: {running.activity}" if running.activity else "")

    def __rich__(self) -> Group:
        running = self._running
        table = Table("stream", *COLUMNS, box=None)
        for name, node in running.manifest.expected.items():
            table.add_row(name, *self.cells(name, node))
        names = list(running.request.activities)[:9]
        digits = "".join(f"  {n}: {name}" for n, name in enumerate(names, 1)) * (len(names) > 1)
        keys = f"space: begin or end an activity{digits}  q: stop" if self._keys else "Ctrl-C: stop"
        return Group(Text(self.title, "bold"), table, Text(keys, "dim"))

    def cells(self, name: str, node: str) -> list[str | Text]:
        heard, status = self._running.statuses.get(node, (0, {"streams": {}}))
        if not (stream := status["streams"].get(name)):
            restarted = heard and status["take"] != self._running.manifest.uid
            return [*[""] * 5, Text("node restarted", "red") if restarted else "starting"]
        counts = self._counts[name]
        if stream["frames"] and (not counts or counts[-1][0] != heard):
            counts.append((heard, stream["frames"]))
        rate = ""
        if len(counts) > 1:
            rate = f"{(counts[-1][1] - counts[0][1]) / (counts[-1][0] - counts[0][0]):.1f} Hz"
        state = Text("recording", "green")
        if (silent_s := time.monotonic() - heard) > SILENCE_S:
            state = Text(f"no contact for {silent_s:.0f} s", "red")
        elif stream["faults"]:
            state = Text(stream["faults"][-1], "red")
        error_ns = status["clock_error_ns"]
        clock = "unknown" if error_ns is None else f"±{error_ns / 1e6:.2f} ms"
        disk = f"{status['free_bytes'] / 1e9:.1f} GB"
        return [str(stream["frames"]), rate, str(stream["dropped"]), clock, disk, state]
