"""One take on one node: a thread per device, and a watch over the time and the disk."""

import shutil
import threading
import time
from contextlib import suppress

import numpy as np

from rfcapture.drivers.interface import Driver, Peek
from rfcapture.node.devices import explained
from rfcapture.node.storage import files_in, flush_to_disk
from rfcapture.protocol import Message
from rfcapture.streamfiles import CLOCK_FILE, StreamWriter, append
from rfsync import Clock
from rfsync.alignment import MAX_TAKE_S
from rfsync.ntp import Exchange

ARMED_S = 300  # how long an armed node waits for the start
STOP_S = 60  # how long a driver may take to stop
FLUSH_S = 2.0  # what a power cut can cost
RESERVE_BYTES = 100_000_000  # left free, so that files can be closed and the system runs on


class Recorder:
    def __init__(
        self, uid: str, clock: Clock, streams: dict[str, tuple[Driver, StreamWriter]]
    ) -> None:
        self.uid = uid
        self.started = False
        self._clock = clock
        self._writers = {name: writer for name, (_, writer) in streams.items()}
        self._drivers = {name: driver for name, (driver, _) in streams.items()}
        self._start_ns = clock.now_ns()
        self._end_ns = self._start_ns + ARMED_S * 10**9
        self._go, self._stop = threading.Event(), threading.Event()
        self._log_lock = threading.Lock()
        self._logging = True
        self._threads = {
            name: threading.Thread(target=self._record, args=stream, daemon=True)
            for name, stream in streams.items()
        }
        keepers = [threading.Thread(target=job, daemon=True) for job in (self._watch, self._flush)]
        for thread in (*self._threads.values(), *keepers):
            thread.start()

    @property
    def running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads.values())

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    def start(self, start_ns: int, seconds: float | None) -> None:
        self.started, self._start_ns = True, start_ns
        self._end_ns = start_ns + int((seconds or MAX_TAKE_S) * 1e9)
        self._go.set()

    def stop(self) -> list[str]:
        """End the take, and name the devices whose drivers hang."""
        self._stop.set()
        self._go.set()
        deadline = time.monotonic() + STOP_S
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))
        stuck = [name for name, thread in self._threads.items() if thread.is_alive()]
        for name in stuck:
            self._writers[name].fault(f"its driver did not stop within {STOP_S} s")
        with self._log_lock:
            self._logging = False
        self._threads = {}
        return stuck

    def log_clock(self, exchanges: list[Exchange]) -> None:
        """Each stream has its own copy, so that it is whole by itself."""
        content = np.array(exchanges, "<i8").tobytes()
        with self._log_lock:
            for name, thread in self._threads.items():
                if self._logging and thread.is_alive():
                    with suppress(OSError):
                        append(self._writers[name].folder / CLOCK_FILE, content)

    def status(self) -> Message:
        return {
            name: {
                "frames": writer.frames,
                "dropped": writer.dropped,
                "faults": [event.fault for event in writer.faults[:20]],
            }
            for name, writer in self._writers.items()
        }

    def peek(self, name: str) -> Peek | None:
        return self._drivers[name].peek() if name in self._drivers else None

    def _record(self, driver: Driver, writer: StreamWriter) -> None:
        self._go.wait()
        try:
            driver.record(writer, self._start_ns, self._stop)
        except Exception as error:
            writer.fault(explained(error))
        else:
            if not self._stop.is_set():
                writer.fault("the device stopped by itself")
            writer.mark_stopped()

    def _watch(self) -> None:
        folders = [writer.folder for writer in self._writers.values()]
        while (left_s := (self._end_ns - self._clock.now_ns()) / 1e9) > 0:
            if self._stop.wait(min(left_s, 0.2)) or not self.running:
                return
            if (free := shutil.disk_usage(folders[0]).free) < RESERVE_BYTES:
                for writer in self._writers.values():
                    writer.fault(f"stopped: the node's disk is full ({free / 1e6:.0f} MB left)")
                break
        self._stop.set()
        self._go.set()

    def _flush(self) -> None:
        while not self._stop.wait(FLUSH_S):
            for writer in self._writers.values():
                with suppress(OSError):
                    flush_to_disk([*files_in(writer.folder), writer.folder])
