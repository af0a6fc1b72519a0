"""The terminal during a take: a live table of the streams, and keys that mark activities."""

import os
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from rfcapture.coordinator.recording import Running
from rfcapture.take import take_id
from rfrig.terminal.streamstates import StreamStates

COLUMNS = ("frames", "rate", "drops", "clock", "disk", "state")
UNNAMED = "marked"
_COLOURS = {"good": "green", "check": "yellow", "fix": "red", "unknown": ""}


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


def title_of(running: Running) -> str:
    title = f"{take_id(running.folder)}  {max(running.elapsed_s, 0):.0f} s"
    title += f" of {running.request.seconds:g}" if running.request.seconds else ""
    return title + (f"  activity: {running.activity}" if running.activity else "")


class LiveTable:
    def __init__(self, running: Running, keys: bool) -> None:
        self._running, self._keys, self._states = running, keys, StreamStates(running)

    def __rich__(self) -> Group:
        running = self._running
        table = Table("stream", *COLUMNS, box=None)
        for name, s in self._states.now().items():
            state = Text(s.text, _COLOURS[s.tone])
            table.add_row(name, s.frames, s.rate, s.drops, s.clock, s.disk, state)
        names = list(running.request.activities)[:9]
        digits = "".join(f"  {n}: {name}" for n, name in enumerate(names, 1)) * (len(names) > 1)
        keys = f"space: begin or end an activity{digits}  q: stop" if self._keys else "Ctrl-C: stop"
        return Group(Text(title_of(running), "bold"), table, Text(keys, "dim"))
