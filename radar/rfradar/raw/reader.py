"""What each raw file format gives a `Capture`."""

from pathlib import Path
from typing import Protocol

import numpy as np

from rfcore.arrays import Bools, Complexes, Ints
from rfcore.errors import InputError
from rfradar.profile import Profile


class FrameReader(Protocol):
    path: Path
    profile: Profile
    frame_number: Ints  # [frame]
    device_time_ns: Ints | None  # [frame]
    stamped: Bools  # [frame]
    first_in_file: Bools  # [frame]

    @property
    def notes(self) -> list[str]:
        """What is wrong with the files. A caller may add to the list."""

    def read(self, frame: int, loops: range, out: Ints) -> None:
        """Fill int16 [loop, chirp, sample, rx, iq] with consecutive loops of one frame."""

    def find_valid(self) -> Bools:
        """[frame]: whether all of a frame's samples reached the disk."""


def read_into(path: Path, offset: int, out: np.ndarray) -> None:
    """Fill a contiguous array from a file. Unlike a memory map, this keeps no pages resident."""
    with path.open("rb") as file:
        file.seek(offset)
        if (count := file.readinto(out.data)) != out.nbytes:
            raise InputError(
                f"{path} ends at byte {offset + count:,}, and {offset + out.nbytes:,} are needed. "
                "It has changed since it was opened: run the command again."
            )


def to_complex(raw: Ints) -> Complexes:
    """complex64 [...] of int16 [..., iq]."""
    return raw.astype(np.float32, order="C").view(np.complex64)[..., 0]
