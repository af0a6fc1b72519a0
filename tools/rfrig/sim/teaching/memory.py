"""A capture whose frames are only in memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rfcore.arrays import Bools, Ints
from rfradar import Profile


class MemoryReader:
    """An `rfradar` frame reader of int16 frames [loop, chirp, sample, rx, iq]."""

    def __init__(self, profile: Profile, frames: Iterable[Ints]) -> None:
        self.path, self.profile, self.notes = Path("simulated"), profile, list[str]()
        self._frames = list(frames)
        self.frame_number: Ints = np.arange(len(self._frames))
        self.device_time_ns: Ints | None = None
        self.stamped = self.first_in_file = np.zeros(len(self._frames), bool)

    def read(self, frame: int, loops: range, out: Ints) -> None:
        out[...] = self._frames[frame][loops.start : loops.stop]

    def find_valid(self) -> Bools:
        return np.ones(len(self._frames), bool)
