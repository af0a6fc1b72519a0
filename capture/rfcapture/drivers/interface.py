"""What a node asks of a device.

A node keeps one driver per device for as long as the device's entry in rig.toml stays the same:

    prepare, [arm, record]      before and during every take
    finish                      once per take, when it is fetched
    close                       when the node ends or the entry changes

The node owns the take's folder, the clock log, checksums and the transfer. The driver owns the
payload (video or radar files) and tells a `StreamWriter` when each frame of it was captured.
A driver reports failure by raising `RigError` or `OSError`; the other streams go on.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rfcapture.devices import CameraConfig, RadarConfig
from rfcapture.streamfiles import StreamWriter
from rfradar import Profile
from rfsync import Clock

GEOMETRY_SETTINGS = ("device", "width", "height", "focus", "zoom", "sensor_mode")
"""The read-back settings that must not change between a board take and the takes it calibrates."""


@dataclass(frozen=True)
class Device:
    """Everything a driver is built from."""

    name: str
    config: CameraConfig | RadarConfig  # its paths name files of the coordinator: do not open them
    clock: Clock  # the node's; every stamp is taken on it
    work_dir: Path  # this device's own folder on the node; it exists and outlives the process
    profile: Profile | None = None  # radars only
    config_text: str = ""  # radars only: the content of the chirp configuration file


@dataclass(frozen=True)
class Readiness:
    settings: dict[str, Any]  # read back from the device, as JSON values; stored with each take
    bytes_per_s: float  # what recording writes to the node's disk
    # Buses it shares with other devices of the node, such as {"USB bus 1": (needed, capacity)},
    # in bytes per second. The node adds up the needs of its devices.
    links: dict[str, tuple[float, float]] = field(default_factory=dict)
    problems: tuple[str, ...] = ()  # each one stops a take: found, needed and the next step
    lead_s: float = 0.0  # how long before the start `record` must be called


@dataclass(frozen=True)
class Step:
    """One line of `rfcapture check --device`."""

    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class Peek:
    """Bytes as the device delivered them. The coordinator decodes them, to spare the node."""

    form: str  # a key frame's codec, "points", or "dca1000": the first loop of two frames in a row
    number: int  # differs from one to the next
    data: bytes


class Driver(ABC):
    """Building one touches no hardware. Its methods but `peek` run one at a time, on any thread."""

    def __init__(self, device: Device) -> None:
        self.device = device

    @abstractmethod
    def prepare(self, seconds: float) -> Readiness:
        """Connect and configure, unless that still holds from the last take, and read back.

        `seconds` is the planned length. This may take minutes the first time.
        """

    @abstractmethod
    def arm(self, stream: StreamWriter, seconds: float | None) -> None:
        """Do all that can be done before the start, and call `stream.describe(payload=...)`.

        `seconds` is None for a take that runs until it is stopped. `record` always follows a
        successful `arm`, with `stop` already set if the take was called off.
        """

    @abstractmethod
    def record(self, stream: StreamWriter, start_ns: int, stop: threading.Event) -> None:
        """Start at `start_ns` on the node's clock and record until `stop` is set.

        Always leave the device stopped. Return within seconds of `stop`, leaving slow copies to
        `finish`. Write so that killing the process loses under half a second.
        """

    def peek(self) -> Peek | None:
        """Something recent to look at, if the device has it. Called while `record` runs."""
        return None

    @abstractmethod
    def finish(self, stream: StreamWriter) -> None:
        """Make the folder final: the frame log lists exactly the frames of the payload.

        Copy what is still on the device, verify it and free it there. If `stream.interrupted`,
        `record` never returned or it raised: repair what it left. Other takes or a reboot may
        have come between, and `prepare` may not have run, so rely on the folder alone. After a
        failure this is called again.
        """

    @abstractmethod
    def diagnose(self) -> Iterator[Step]:
        """Try the device step by step, ending at the first step that fails."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the device."""


DriverFactory = Callable[[Device], Driver]
