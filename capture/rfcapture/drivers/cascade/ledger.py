"""What the node knows about a cascade's take before its data is copied, and the frame times."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from rfcapture.drivers.cascade.clock import Tie, to_node_ns
from rfcapture.streamfiles import FORMAT_VERSION
from rfcore.arrays import Ints
from rfcore.files import check_version, write_json
from rfcore.text import read_json
from rfradar import Profile

LEDGER_FILE = "cascade.json"
STAMP_DELAY_NS = 2_000_000  # allowed from the end of a frame's last chirp to its stamp
_LEADING_PERIODS = 3  # the recorder misses the first frame or two
_DROPPED_SHARE = 0.05  # the most that a board is known to lose


@dataclass(frozen=True, eq=False)
class Stamps:
    node_ns: Ints  # [frame] of the first chirp
    error_ns: int
    method: str
    estimated: bool


@dataclass
class Ledger:
    capture: str  # its folder on the SSD
    profile: Profile
    ties: list[Tie] = field(default_factory=list)  # before the take and after it
    # On the node's clock: the start command was sent, had returned, and the stop was sent.
    asked_ns: int | None = None
    started_ns: int | None = None
    stopped_ns: int | None = None
    method: str = ""  # how the frames got their times

    @classmethod
    def load(cls, folder: Path) -> Self:
        content = read_json(folder / LEDGER_FILE)
        check_version(folder / LEDGER_FILE, content.pop("format_version", None), FORMAT_VERSION)
        content["profile"] = Profile.from_dict(content["profile"])
        content["ties"] = [Tie(**tie) for tie in content["ties"]]
        return cls(**content)

    def save(self, folder: Path) -> None:
        write_json(folder / LEDGER_FILE, {"format_version": FORMAT_VERSION, **asdict(self)})

    def stamps(self, timer_ns: Ints | None, frames: int) -> Stamps:
        """From the index's timer readings [frame], or without them from the start command."""
        period_ns = round(self.profile.frame_period_s * 1e9)
        asked_ns = self.asked_ns or 0
        started_ns = self.started_ns or asked_ns + 500_000_000
        start_error_ns = started_ns - asked_ns + _LEADING_PERIODS * period_ns
        if timer_ns is None:
            node_ns: Ints = started_ns + period_ns * np.arange(1, frames + 1)
            error_ns = start_error_ns + round(_DROPPED_SHARE * frames * period_ns)
            return Stamps(node_ns, error_ns, "start command and frame period", True)
        if self.ties:
            # The recorder stamps a frame when it has all of it.
            first_chirp_ns = timer_ns - round(self.profile.active_s * 1e9)
            node_ns, error_ns = to_node_ns(first_chirp_ns, self.ties)
            error_ns += STAMP_DELAY_NS
            if asked_ns - error_ns <= node_ns[0] <= started_ns + 20 * period_ns + 10**9:
                return Stamps(node_ns, error_ns, "journal and uptime", len(self.ties) < 2)
        node_ns = started_ns + period_ns + timer_ns - timer_ns[0]
        return Stamps(node_ns, start_error_ns, "start command and index", True)
