"""One stream's recording outside the study, ready to be copied in."""

import hashlib
import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Ints

_CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Copy:
    source: Path
    target: str  # relative to the stream's folder
    size: int  # of the part worth keeping

    @classmethod
    def whole(cls, source: Path, target: str) -> "Copy":
        return cls(source, target, source.stat().st_size)


@dataclass(eq=False)
class Found:
    name: str
    kind: str  # a key of `streams.KINDS`
    copies: list[Copy]  # the first holds frames
    own_ns: Ints | None  # [frame] from its first frame, where the files or their config tell
    frames: int
    info: dict[str, Any]  # fields of `StreamInfo`
    frame_number: Ints | None = None
    notes: list[str] = field(default_factory=list)
    stamps_ns: Ints | None = None  # [frame], where the file has a column of times
    written: dict[str, bytes] = field(default_factory=dict)  # files made from it, by their name

    @property
    def path(self) -> Path:
        return self.copies[0].source

    @property
    def digest(self) -> str:
        """Tells this recording from any other, whatever it is called."""
        with self.path.open("rb") as file:
            start = file.read(min(self.copies[0].size, _CHUNK_BYTES))
        return hashlib.sha256(start + str(self.frames).encode()).hexdigest()[:32]


def npz_bytes(**arrays: Any) -> bytes:
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def steady_ns(number: Ints, rate_hz: float) -> Ints:
    """The times [frame] of frames with these numbers, from the first."""
    return np.rint((number - number[0]) * (1e9 / rate_hz)).astype(np.int64)
