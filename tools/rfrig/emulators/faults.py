"""What an emulated device does wrong: `Faults(unplug_s=2).save(rendering, "cam03")`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from rfcore.files import write_json
from rfcore.text import read_json


@dataclass(frozen=True)
class Faults:
    """The defaults are those of healthy hardware. Times count from the start of the take."""

    unplug_s: float | None = None  # a camera or single chip is unplugged; a cascade stops by itself
    replug_s: float | None = None  # cameras
    damaged_frames: float = 0.0  # the share of a camera's frames that the USB bus spoils
    dropped_frames: float = 0.02  # the share that a cascade drops
    late_stamps: float = 0.03  # the share of frames stamped up to half a period late
    failed_setups: int = 0  # how often a cascade's set-up ends its process before it succeeds
    old_cython: bool = False  # mmwcas was built with Cython 0.29, which swallows a failed set-up
    records_nothing: bool = False  # either radar reports success and delivers no data
    lost_packets: float = 0.0  # shares of a DCA1000's packets, as are the next two
    late_packets: float = 0.0
    repeated_packets: float = 0.0
    last_packet_s: float = 2.0  # how long a DCA1000 holds its last packet back

    @classmethod
    def load(cls, rendering: Path, name: str) -> Self:
        path = rendering / f"{name}.faults.json"
        return cls(**read_json(path)) if path.exists() else cls()

    def save(self, rendering: Path, name: str) -> None:
        write_json(rendering / f"{name}.faults.json", asdict(self))

    def unplugged(self, since_start_ns: int) -> bool:
        since_s = since_start_ns / 1e9
        back = self.replug_s is not None and since_s >= self.replug_s
        return self.unplug_s is not None and since_s >= self.unplug_s and not back


@dataclass(frozen=True)
class CascadeTimings:
    """By default the slowest of 14 runs in a log of two real boards under mmwave-cli."""

    start_s: float = 2.3
    stop_s: float = 2.0

    @classmethod
    def load(cls, rendering: Path) -> Self:
        path = rendering / "cascade-timings.json"
        return cls(**read_json(path)) if path.exists() else cls()

    def save(self, rendering: Path) -> None:
        write_json(rendering / "cascade-timings.json", asdict(self))
