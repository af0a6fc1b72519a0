"""The files that every stream's folder holds beside its payload, and their writer.

stream.json   what the stream is; replaced atomically
frames.bin    one `FRAME` record per frame of the payload; append-only while recording
clock.bin     the node's NTP exchanges; append-only
events.jsonl  faults, and the orderly end; append-only
"""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rfcore.errors import InputError
from rfcore.files import check_version, replacing, write_json
from rfcore.text import read_json

FORMAT_VERSION = 1
INFO_FILE = "stream.json"
FRAMES_FILE = "frames.bin"
CLOCK_FILE = "clock.bin"
EVENTS_FILE = "events.jsonl"
CHECKSUMS_FILE = "checksums.json"

FRAME = np.dtype([("stamp_ns", "<i8"), ("counter", "<i8"), ("missing_bytes", "<i8")])
NO_COUNTER = -1


@dataclass(frozen=True)
class StreamInfo:
    kind: str  # a key of `streams.KINDS`, or else of a stream that is kept and ignored
    payload: str = ""  # relative to the folder: the file or folder that holds the frames
    period_ns: int = 0  # nominal; 0 if unknown
    # "node": raw stamps, fitted against counters and through clock.bin when read.
    # "reference": final times, read as they are.
    clock: Literal["node", "reference"] = "reference"
    stamp_error_ns: int = 0  # bound on an error that all stamps share, which no fit can see
    estimated: bool = False  # the stamps were made up from a start time and a period
    settings: dict[str, Any] = field(default_factory=dict)
    # A radar's own configuration, board and calibration, where they are not the rig's.
    config: str | None = None
    board: str | None = None
    calibration: str | None = None


@dataclass(frozen=True)
class Event:
    stamp_ns: int  # on the stream's clock
    fault: str  # empty for the orderly end


def read_kind(folder: Path) -> str:
    path = folder / INFO_FILE
    if not isinstance(kind := read_json(path).get("kind"), str):
        raise InputError(f"{path} is damaged: it names no kind. Restore it from a backup.")
    return kind


def read_info(folder: Path) -> StreamInfo:
    path = folder / INFO_FILE
    content = read_json(path)
    check_version(path, content.pop("format_version", None), FORMAT_VERSION)
    try:
        return StreamInfo(**content)
    except TypeError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a backup.") from error


def read_records(path: Path, record: np.dtype[Any]) -> NDArray[Any]:
    """The whole records of an append-only log. A crash may leave half a record, or zeros."""
    raw = path.read_bytes() if path.exists() else b""
    count = -(-len(raw.rstrip(b"\0")) // record.itemsize)
    return np.frombuffer(raw, record, min(count, len(raw) // record.itemsize))


def read_frames(folder: Path) -> NDArray[np.void]:
    return read_records(folder / FRAMES_FILE, FRAME)


def read_events(folder: Path) -> list[Event]:
    path = folder / EVENTS_FILE
    events = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(ValueError, TypeError):  # a line torn by a crash
            events.append(Event(**json.loads(line)))
    return events


def append(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)


class StreamWriter:
    """Logs one stream. Everything reaches the operating system before a method returns."""

    def __init__(
        self, folder: Path, info: StreamInfo | None = None, now_ns: Callable[[], int] = lambda: 0
    ) -> None:
        """Begin a stream with `info`, or reopen the one in `folder`."""
        self.folder = folder
        self.info = info or read_info(folder)
        self._now_ns = now_ns
        events = read_events(folder)
        self.faults = [event for event in events if event.fault]
        self.interrupted = len(self.faults) == len(events)
        self.frames = self.dropped = 0  # for the live table; a driver may set them itself
        self._last: tuple[int, int] | None = None
        if info:
            self.describe()

    def describe(self, **changes: Any) -> None:
        """Set fields of `StreamInfo`."""
        self.info = replace(self.info, **changes)
        write_json(self.folder / INFO_FILE, {"format_version": FORMAT_VERSION, **asdict(self.info)})

    def add_frame(self, stamp_ns: int, counter: int = NO_COUNTER, missing_bytes: int = 0) -> None:
        """Log the payload's next frame.

        `stamp_ns` is mid-exposure or the first chirp; it may be late, but not early. `counter` is
        the device's own count, with holes where frames were dropped, if it has one.
        """
        record = np.array((stamp_ns, counter, missing_bytes), FRAME)
        append(self.folder / FRAMES_FILE, record.tobytes())
        if self._last is not None and counter != NO_COUNTER:
            self.dropped += max(counter - self._last[1] - 1, 0)
        elif self._last is not None and self.info.period_ns:
            self.dropped += max(int((stamp_ns - self._last[0]) / self.info.period_ns - 0.75), 0)
        self.dropped += missing_bytes > 0
        self.frames += 1
        self._last = stamp_ns, counter

    def set_frames(
        self, stamp_ns: ArrayLike, counter: ArrayLike = NO_COUNTER, missing_bytes: ArrayLike = 0
    ) -> None:
        """Replace the log with these frames [frame]."""
        records = np.empty(np.shape(stamp_ns), FRAME)
        records["stamp_ns"], records["counter"] = stamp_ns, counter
        records["missing_bytes"] = missing_bytes
        with replacing(self.folder / FRAMES_FILE) as partial:
            partial.write_bytes(records.tobytes())

    def keep_frames(self, count: int) -> None:
        """Cut the log down to the frames that the payload really holds. Needs no free space."""
        count = min(count, len(read_frames(self.folder)))
        with (self.folder / FRAMES_FILE).open("ab") as file:
            file.truncate(count * FRAME.itemsize)

    def fault(self, message: str) -> None:
        """Note something that went wrong now; the take is then not reported as clean."""
        self.faults.append(Event(self._now_ns(), message))
        self._log(self.faults[-1])

    def mark_stopped(self) -> None:
        """The node calls this when the driver has stopped in good order."""
        self.interrupted = False
        self._log(Event(self._now_ns(), ""))

    def _log(self, event: Event) -> None:
        with suppress(OSError):  # on a full disk the coordinator still hears of it
            append(self.folder / EVENTS_FILE, f"\n{json.dumps(asdict(event))}".encode())
