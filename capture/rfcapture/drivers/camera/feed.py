"""A thread that keeps reading a camera, and opens it again when it comes back."""

import errno
import threading
from collections import deque
from dataclasses import dataclass

import av

from rfcapture.drivers.camera.source import Camera, Session, Shot
from rfcore.errors import RigError

MAX_WAITING_BYTES = 48 << 20  # a stalled disk costs frames, not the node's memory
_RETRY_S = 0.3
_UNPLUGGED = "unplugged: check its cable"


@dataclass(frozen=True)
class Lost:
    """Frames are missing from here on; whatever follows starts with a key frame."""

    reason: str


class Feed:
    """Reading blocks for as long as a camera likes, so no other thread does it."""

    def __init__(self, camera: Camera) -> None:
        self.keep = False  # until set, only the frames since the last key frame wait
        self.session: Session | None = None
        self._camera = camera
        self._waiting: deque[Shot | Lost] = deque()
        self._waiting_bytes = 0
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="camera", daemon=True)
        self._thread.start()

    def wait_until_running(self, timeout_s: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.session or self._waiting, timeout_s)
            if not self.session:
                failures = [item.reason for item in self._waiting if isinstance(item, Lost)]
                raise RigError(failures[0] if failures else "The camera hangs. Plug it in again.")

    def next(self, timeout_s: float) -> Shot | Lost | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._waiting, timeout_s):
                return None
            item = self._waiting.popleft()
            self._waiting_bytes -= len(item.data) if isinstance(item, Shot) else 0
            return item

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)  # a camera that hangs must not hold up the take

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                with self._camera.run() as session:
                    with self._changed:
                        self.session = session
                        self._changed.notify()
                    self._read(session)
                reason = "The camera's stream ended."
            except RigError as error:
                reason = str(error)
            except (av.FFmpegError, OSError) as error:
                # Never the file's name: a URL may hold a password.
                cause = f"Cannot read the camera: {error.strerror or error}."
                reason = _UNPLUGGED if error.errno == errno.ENODEV else cause
            self._put(Lost(reason))
            self._closed.wait(_RETRY_S)

    def _read(self, session: Session) -> None:
        decodable = False
        for shot in session.shots:
            if self._closed.is_set():
                return
            if self._waiting_bytes > MAX_WAITING_BYTES:
                decodable = False
                self._put(Lost("The node's disk is slower than the camera."))
            elif decodable := decodable or shot.key:
                self._put(shot)

    def _put(self, item: Shot | Lost) -> None:
        with self._changed:
            if isinstance(item, Lost) and self._waiting and item == self._waiting[-1]:
                return
            if isinstance(item, Shot) and item.key and not self.keep:
                self._waiting.clear()
                self._waiting_bytes = 0
            self._waiting.append(item)
            self._waiting_bytes += len(item.data) if isinstance(item, Shot) else 0
            self._changed.notify()
