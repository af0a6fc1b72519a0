"""The cascade's driver. The board records to its own SSD; the data is moved when it is fetched."""

import math
import secrets
import threading
import time
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rfcapture.devices import RadarConfig
from rfcapture.drivers.cascade.clock import measure_tie
from rfcapture.drivers.cascade.ledger import LEDGER_FILE, Ledger
from rfcapture.drivers.cascade.settings import mmwcas_settings
from rfcapture.drivers.cascade.shell import BoardShell, UnreachableError
from rfcapture.drivers.cascade.transfer import is_written, move_capture, wait_for_index
from rfcapture.drivers.cascade.worker import Worker, WrongSetupError
from rfcapture.drivers.interface import Device, Driver, Readiness, Step
from rfcapture.drivers.steps import try_steps
from rfcapture.streamfiles import StreamWriter
from rfcore.errors import InputError, RigError
from rfradar import DEVICES, open_capture
from rfradar.raw.writers import FILE_BYTES, FILE_FRAMES

CAPTURE_FOLDER = "capture"
CONTROL_PORT = 5001
SETUP_ATTEMPTS = 4  # three set-ups in ten fail
_SETUP_TIMEOUT_S = 180
_TRIAL_CAPTURE = "rfrig_trial"
_RECORDS_NOTHING = (
    "The board reports success and records nothing, as it does after about one boot in four. "
    "Power-cycle it; a reboot hangs."
)


class CascadeDriver(Driver):
    settle_s = 2.0  # the recorder needs this long between arming and the first chirp
    lead_s = 3.0  # starting takes 1.6 to 2.3 s, and the recorder misses the first frames
    patience_s = 5.0  # for the first frame to reach the SSD, and for the index

    def __init__(
        self,
        device: Device,
        shell: BoardShell,
        module: str = "mmwcas",
        environment: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(device)
        assert device.profile and isinstance(device.config, RadarConfig)
        self.profile, self.config, self.shell = device.profile, device.config, shell
        self._module, self._environment = module, environment or {}
        self._chip_bytes = self.profile.frame_bytes // len(DEVICES)
        self._worker: Worker | None = None  # set while the board is configured and known to record
        self._boot_id = ""  # of the boot that the worker has set up
        self._planned_s = 0.0

    def prepare(self, seconds: float) -> Readiness:
        self._planned_s, problems = seconds, []
        free = self._free_bytes()  # first: it is quick, and set-up is not
        if free < (needed := self._files(seconds) * len(DEVICES) * FILE_BYTES):
            problems.append(
                f"The board's SSD has {free / 1e9:.0f} GB free and the take needs "
                f"{needed / 1e9:.0f}. Run `rfcapture fetch`, or delete old captures in /mnt/ssd."
            )
        elif not self._is_set_up():
            self._set_up()
            self._trial()
        settings = {"device": self.config.address, "mmwcas": self._settings()["mimo"]}
        return Readiness(
            settings, self.profile.bytes_per_s, problems=tuple(problems), lead_s=self.lead_s
        )

    def arm(self, stream: StreamWriter, seconds: float | None) -> None:
        stream.describe(payload=CAPTURE_FOLDER, period_ns=round(self.profile.frame_period_s * 1e9))
        ledger = Ledger(f"rfrig_{secrets.token_hex(8)}", self.profile)
        ledger.save(stream.folder)
        try:
            settled = self._arm(ledger.capture, self._files(seconds or self._planned_s))
            self._tie(ledger, stream)
            time.sleep(max(0, settled - time.monotonic()))
        except BaseException:
            self.close()  # which de-arms
            raise

    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        clock, ledger = self.device.clock, None
        try:
            ledger = Ledger.load(stream.folder)
            if stop.wait((start_ns - clock.now_ns()) / 1e9 - self.lead_s):
                return
            ledger.asked_ns = clock.now_ns()
            ledger.save(stream.folder)
            self._call("mmw_start_frame")
            ledger.started_ns = clock.now_ns()
            ledger.save(stream.folder)
            with suppress(UnreachableError):  # no reason to end a take that may be fine
                self._expect_frames(ledger.capture)
            while not stop.wait(0.25):
                # The board counts nothing until it stops, so this is what it should have by now.
                stream.frames = (clock.now_ns() - ledger.started_ns) // stream.info.period_ns
                if not (self._worker and self._worker.alive):
                    raise RigError("The process that controls the board died. Power-cycle it.")
            ledger.stopped_ns = clock.now_ns()
        finally:
            for failure in self._stop():
                stream.fault(failure)
            if ledger and ledger.started_ns:
                self._tie(ledger, stream)

    def finish(self, stream: StreamWriter) -> None:
        if not (stream.folder / LEDGER_FILE).exists():
            return  # it was never armed
        ledger, folder = Ledger.load(stream.folder), stream.folder / CAPTURE_FOLDER
        if not folder.exists():
            wait_for_index(self.shell, ledger.capture, self.patience_s)
        move_capture(self.shell, ledger.capture, folder, ledger.profile.frame_bytes // len(DEVICES))
        if all(any(folder.glob(f"{device}_*_data.bin")) for device in DEVICES):
            _log_frames(stream, ledger, folder)
        elif ledger.asked_ns and not stream.faults:
            stream.fault(
                f"The board's SSD holds no frames in /mnt/ssd/{ledger.capture}. If they turn up, "
                "attach them with `rfcapture import`."
            )

    def diagnose(self) -> Iterator[Step]:
        def tie() -> str:
            return f"within {measure_tie(self.shell, self.device.clock).error_ns / 1e6:.1f} ms"

        return try_steps(
            ("log in over ssh", lambda: f"{self._free_bytes() / 1e9:.0f} GB free on the SSD"),
            ("configure the chips", self._set_up),
            ("record a trial", self._trial),
            ("tie the board's timer", tie),
        )

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.close()

    def _free_bytes(self) -> int:
        if not self.config.address:
            raise RigError("It has no `address` in rig.toml. A new board has 192.168.33.180.")
        return self.shell.free_bytes()

    def _files(self, seconds: float) -> int:
        """For each chip. Without pre-allocated files the recorder stops by itself."""
        frames = (self.lead_s + seconds + self.patience_s) / self.profile.frame_period_s
        return math.ceil(frames / min(FILE_FRAMES, FILE_BYTES // self._chip_bytes))

    def _settings(self) -> dict[str, Any]:
        is_toml = self.config.config.suffix.lower() == ".toml"
        given = tomllib.loads(self.device.config_text).get("mimo", {}) if is_toml else {}
        return mmwcas_settings(self.profile, given)

    def _is_set_up(self) -> bool:
        """The extension does not notice that its board was switched off."""
        return bool(self._worker and self._worker.alive) and self.shell.boot_id() == self._boot_id

    def _set_up(self) -> str:
        if self._is_set_up():
            return "still configured"
        failures, self._boot_id = [], self.shell.boot_id()
        for attempt in range(1, SETUP_ATTEMPTS + 1):
            self.close()
            self._worker = Worker(self._module, self._environment)
            try:
                self._call("mmw_set_config", self._settings())
                self._call("mmw_init", self.config.address, CONTROL_PORT)
            except WrongSetupError:
                raise
            except RigError as error:
                failures.append(str(error))
            else:
                return "; ".join([f"attempt {attempt} succeeded", *failures])
        raise RigError(
            f"Setting up the board failed {SETUP_ATTEMPTS} times, the last because {failures[-1]}. "
            f"Close other programs on its port {CONTROL_PORT} and power-cycle it."
        )

    def _trial(self) -> str:
        """Only a recording tells a good boot from a bad one, so make one before anyone walks."""
        self.shell.remove(_TRIAL_CAPTURE)
        try:
            time.sleep(max(0, self._arm(_TRIAL_CAPTURE, 1) - time.monotonic()))
            self._call("mmw_start_frame")
            self._expect_frames(_TRIAL_CAPTURE)
        finally:
            failures = self._stop()
            with suppress(RigError):
                self.shell.remove(_TRIAL_CAPTURE)
        if failures:
            raise RigError(failures[0])
        return "frames reach the SSD"

    def _call(self, function: str, *arguments: Any) -> None:
        """After any failure the board is set up afresh."""
        if self._worker is None:
            raise RigError("The board is not set up. Run `rfcapture check`.")
        try:
            slow = function in ("mmw_init", "mmw_arming_tda")
            self._worker.call(function, *arguments, timeout_s=_SETUP_TIMEOUT_S if slow else 30)
        except RigError:
            self.close()
            raise

    def _arm(self, capture: str, files: int) -> float:
        """The monotonic time from which the chirps may start."""
        until_stopped, sixteen_bits = 0, 0
        self._call("mmw_arming_tda", capture, until_stopped, files, sixteen_bits)
        return time.monotonic() + self.settle_s

    def _expect_frames(self, capture: str) -> None:
        deadline = time.monotonic() + self.patience_s + 4 * self.profile.frame_period_s
        while True:
            overdue = time.monotonic() > deadline
            time.sleep(0.1)
            if self._has_frame(capture):
                return
            if overdue:
                self.close()
                raise RigError(_RECORDS_NOTHING)

    def _has_frame(self, capture: str) -> bool:
        sizes = self.shell.sizes(capture)
        return all(
            sizes.get(file) and is_written(self.shell, capture, file, 0, self._chip_bytes)
            for file in (f"{device}_0000_data.bin" for device in DEVICES)
        )

    def _stop(self) -> list[str]:
        """Stop the chirps and de-arm. If the first fails, closing the worker still de-arms."""
        try:
            if self._worker:
                self._call("mmw_stop_frame")
                self._call("mmw_dearming_tda")
        except RigError as error:
            return [f"The board did not stop in good order: {error}."]
        return []

    def _tie(self, ledger: Ledger, stream: StreamWriter) -> None:
        try:
            ledger.ties.append(measure_tie(self.shell, self.device.clock))
        except RigError as error:
            stream.fault(f"The board's timer could not be tied to the node's clock. {error}")
        ledger.save(stream.folder)


def _log_frames(stream: StreamWriter, ledger: Ledger, folder: Path) -> None:
    try:
        capture = open_capture(folder, config=ledger.profile)
    except InputError as error:  # trying again cannot help, and the files must still be fetched
        stream.fault(f"Its files are kept, but cannot be read: {error}")
        return
    stamps = ledger.stamps(capture.device_time_ns, len(capture))
    if not capture.stamped.all():
        stamps = replace(stamps, estimated=True)
    stream.set_frames(stamps.node_ns, capture.frame_number)
    stream.describe(stamp_error_ns=stamps.error_ns, estimated=stamps.estimated)
    if ledger.method:
        return  # a fetch that is being repeated has noted the faults
    if stamps.estimated and not stream.interrupted and not stream.faults:
        stream.fault(f"Its frame times are estimated from the {stamps.method}.")
    early_s = ((ledger.stopped_ns or 0) - int(stamps.node_ns[-1]) - stamps.error_ns) / 1e9
    if ledger.stopped_ns and early_s > 1 + 3 * ledger.profile.frame_period_s:
        stream.fault(f"The board stopped recording by itself, {early_s:.1f} s before the end.")
    ledger.method = stamps.method
    ledger.save(stream.folder)
