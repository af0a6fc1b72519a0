"""What a coordinator can have a node do. Jobs run one at a time."""

import logging
import shutil
from pathlib import Path

import numpy as np

from rfcapture.drivers.interface import Driver, DriverFactory
from rfcapture.node.devices import Devices, at_once, explained
from rfcapture.node.recorder import Recorder
from rfcapture.node.storage import Checksums, Storage
from rfcapture.protocol import CHUNK_BYTES, Message, disk_id, encode
from rfcapture.streamfiles import INFO_FILE, StreamInfo, StreamWriter
from rfcore.errors import RigError
from rfsync import Clock, TimeClient
from rfsync.ntp import Exchange

log = logging.getLogger(__name__)

JOBS = ("prepare", "diagnose", "arm", "start", "stop", "held", "seal", "release")


class Node:
    def __init__(
        self, folder: Path, make_driver: DriverFactory, clock: Clock, simulated: bool = False
    ) -> None:
        self.folder, self.simulated = folder, simulated
        self.storage = Storage(folder)
        self._clock = clock
        self._devices = Devices(folder / "devices", clock, make_driver)
        self._time: TimeClient | None = None
        self._recorder: Recorder | None = None

    @property
    def recording(self) -> bool:
        return self._recorder is not None and self._recorder.running

    def follow(self, server: tuple[str, int] | None) -> None:
        """Query this time server from now on, or none. A running take keeps its own."""
        if self.recording:
            return
        if self._time:
            self._time.close()
        self._time = TimeClient(self._clock, server, self._log_clock) if server else None

    def status(self) -> Message:
        recorder, fit = self._recorder, self._time and self._time.fit()
        return {
            "simulated": self.simulated,
            "disk": disk_id(self.folder),
            "free_bytes": shutil.disk_usage(self.folder).free,
            "clock_error_ns": int(fit.error_ns(np.array([self._clock.now_ns()]))[0])
            if fit
            else None,
            "take": recorder and recorder.uid,
            "started": recorder and recorder.started,
            "recording": self.recording,
            "streams": recorder.status() if recorder else {},
        }

    def peek(self, name: str, seen: int | None) -> list[bytes]:
        """The reply for the live page: a device's latest `Peek`, unless that is `seen`."""
        peek = self._recorder.peek(name) if self._recorder else None
        if not peek or peek.number == seen or len(peek.data) > CHUNK_BYTES:
            return [encode({})]
        return [encode({"form": peek.form, "number": peek.number}), peek.data]

    def prepare(self, specs: dict[str, Message], seconds: float, keep: list[str]) -> Message:
        self._become_idle()
        return self._devices.prepare(specs, seconds, keep)

    def diagnose(self, name: str, spec: Message) -> list[Message]:
        self._become_idle()
        return self._devices.diagnose(name, spec)

    def arm(self, uid: str, specs: dict[str, Message], seconds: float | None) -> None:
        self._become_idle()
        self.storage.begin(uid, specs)

        def arm_one(name: str) -> tuple[Driver, StreamWriter]:
            spec, settings = specs[name], self._devices.settings[name]
            driver = self._devices.driver(name, spec)
            info = StreamInfo(spec["kind"], "", spec["period_ns"], "node", settings=settings)
            writer = StreamWriter(self.storage.folder(uid, name), info, self._clock.now_ns)
            driver.arm(writer, seconds)
            return driver, writer

        armed, errors = at_once(arm_one, specs)
        recorder = Recorder(uid, self._clock, armed)
        recorder.log_clock(list(self._time.recent) if self._time else [])
        self._recorder = recorder
        if errors:
            self.stop(uid)
            raise RigError("; ".join(f"{name}: {reason}" for name, reason in errors.items()))

    def start(self, uid: str, start_ns: int, seconds: float | None, keep: bool = True) -> None:
        """Start at this reference time. A take that is not to be kept is dropped at its stop."""
        recorder, fit = self._recorder, self._time and self._time.fit()
        if not recorder or recorder.uid != uid or recorder.stopping or not fit:
            raise RigError("it is no longer armed for this take")
        now_ns = self._clock.now_ns()
        wait_ns = start_ns - int(fit.to_reference(np.array([now_ns]))[0])
        if keep:
            self.storage.mark_started(uid)
        recorder.start(now_ns + wait_ns, seconds)
        log.info("recording %s", uid)

    def stop(self, uid: str) -> Message:
        """Stop this take if it is the current one, and tell how its streams did."""
        recorder = self._recorder
        if not recorder or recorder.uid != uid:
            return {}
        self._devices.abandon(recorder.stop())
        if not self.storage.started(uid):
            self._discard(uid)
        return recorder.status()

    def held(self) -> dict[str, list[str]]:
        self._become_idle()
        for uid in self.storage.held():
            if not self.storage.started(uid):
                self._discard(uid)
        return self.storage.held()

    def seal(self, uid: str, name: str) -> Checksums:
        self._become_idle()
        self._finish(uid, name)
        return self.storage.seal(uid, name)

    def release(self, uid: str, name: str, checksums: Checksums) -> None:
        self._become_idle()
        self.storage.release(uid, name, checksums)

    def close(self) -> None:
        if self._recorder:
            self.stop(self._recorder.uid)
        self.follow(None)
        self._devices.close()

    def _become_idle(self) -> None:
        """A take that was armed and left, or that has reached its end, makes way."""
        if recorder := self._recorder:
            if recorder.running and self.storage.started(recorder.uid) and not recorder.stopping:
                raise RigError(
                    "it is still recording a take. Run `rfcapture recover` in that take's study."
                )
            self.stop(recorder.uid)
            self._recorder = None

    def _finish(self, uid: str, name: str) -> None:
        done = self.storage.done_marker(uid, name)
        if not done.exists():
            driver, spare = self._devices.driver_to_finish(name, self.storage.spec(uid, name))
            try:
                driver.finish(
                    StreamWriter(self.storage.folder(uid, name), None, self._clock.now_ns)
                )
            finally:
                if spare:
                    driver.close()
            done.touch()

    def _discard(self, uid: str) -> None:
        """Drop a take that never started; finishing it frees what a board set aside."""
        for name in self.storage.held().get(uid, []):
            try:
                if (self.storage.folder(uid, name) / INFO_FILE).exists():
                    self._finish(uid, name)
            except Exception as error:
                log.info("dropping %s, which never started: %s", name, explained(error))
        self.storage.discard(uid)

    def _log_clock(self, exchanges: list[Exchange]) -> None:
        if recorder := self._recorder:
            recorder.log_clock(exchanges)
