"""A node's drivers, which stay configured from one take to the next."""

import errno
import logging
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from rfcapture.devices import CameraConfig, RadarConfig
from rfcapture.drivers.interface import Device, Driver, DriverFactory, Step
from rfcapture.node.storage import checked_name
from rfcapture.protocol import Message
from rfcapture.rig import without_password
from rfcore.errors import RigError
from rfradar import Profile
from rfsync import Clock

T = TypeVar("T")
log = logging.getLogger(__name__)


def explained(error: BaseException) -> str:
    """The text to send to the coordinator. Anything unexpected also leaves its trace here."""
    if isinstance(error, OSError) and error.errno == errno.ENODEV:
        return "unplugged: check its cable"
    if isinstance(error, RigError | OSError):
        return without_password(re.sub(r"\[Errno \d+\] ", "", str(error)))
    log.error("unexpected failure", exc_info=error)
    return without_password(f"{type(error).__name__}: {error}")


def at_once(work: Callable[[str], T], names: Iterable[str]) -> tuple[dict[str, T], dict[str, str]]:
    """Do `work` for all devices together. Gives the results, and the reasons of those that fail."""
    names = list(names)
    with ThreadPoolExecutor(max(len(names), 1)) as pool:
        futures = {name: pool.submit(work, name) for name in names}
    errors = {name: explained(e) for name, future in futures.items() if (e := future.exception())}
    return {name: futures[name].result() for name in names if name not in errors}, errors


class Devices:
    """Devices are described by specs: the coordinator's JSON form of an entry in rig.toml."""

    def __init__(self, folder: Path, clock: Clock, make_driver: DriverFactory) -> None:
        self._folder, self._clock, self._make_driver = folder, clock, make_driver
        self._drivers: dict[str, tuple[Message, Driver]] = {}
        self.settings: dict[str, Message] = {}

    def driver(self, name: str, spec: Message) -> Driver:
        """The kept driver, replaced first if the device's entry has changed."""
        if name in self._drivers and self._drivers[name][0] != spec:
            self.close([name])
        if name not in self._drivers:
            self._drivers[name] = spec, self._build(name, spec)
        return self._drivers[name][1]

    def driver_to_finish(self, name: str, spec: Message) -> tuple[Driver, bool]:
        """A driver for an earlier take, and whether it is a spare one that the caller closes."""
        if name in self._drivers and self._drivers[name][0] != spec:
            return self._build(name, spec), True
        return self.driver(name, spec), False

    def prepare(self, specs: dict[str, Message], seconds: float, keep: list[str]) -> Message:
        """Each device's `Readiness`. Drivers that the rig no longer has let go of their device."""
        self.close(set(self._drivers) - set(keep))
        ready, errors = at_once(lambda name: self.driver(name, specs[name]).prepare(seconds), specs)
        self.settings |= {name: readiness.settings for name, readiness in ready.items()}
        return {"ready": {name: asdict(item) for name, item in ready.items()}, "errors": errors}

    def diagnose(self, name: str, spec: Message) -> list[Message]:
        steps: list[Step] = []
        try:
            steps.extend(self.driver(name, spec).diagnose())
        except Exception as error:
            steps.append(Step("driver", False, explained(error)))
        return [{**asdict(step), "detail": without_password(step.detail)} for step in steps]

    def abandon(self, names: Iterable[str]) -> None:
        """Forget drivers that hang."""
        for name in names:
            self._drivers.pop(name, None)

    def close(self, names: Iterable[str] | None = None) -> None:
        names = list(self._drivers if names is None else names)
        for name, reason in at_once(lambda name: self._drivers.pop(name)[1].close(), names)[
            1
        ].items():
            log.warning("closing %s: %s", name, reason)

    def _build(self, name: str, spec: Message) -> Driver:
        work_dir = self._folder / checked_name(name)
        work_dir.mkdir(parents=True, exist_ok=True)
        if spec["kind"] == "camera":
            device = Device(name, CameraConfig(**spec["config"]), self._clock, work_dir)
        else:
            config, profile = RadarConfig(**spec["config"]), Profile.from_dict(spec["profile"])
            device = Device(name, config, self._clock, work_dir, profile, spec["config_text"])
        return self._make_driver(device)
