"""The numbered files into which TI's tools cut a long DCA1000 recording."""

import math
import re
from pathlib import Path

from rfcore.errors import InputError

_NUMBERED = re.compile(r"(.*_)(0|[1-9]\d*)\.bin", re.IGNORECASE)
_CUT_BYTES = range((1 << 30) - 4096, (1 << 30) + 1)  # a whole number of packets, up to 1 GiB
_SMALLEST_FRAME_BYTES = 256


def part_files(path: Path, frame_bytes: int | None = None) -> list[Path]:
    """All the parts, in order, of the recording that `path` belongs to.

    `<prefix>_Raw_N.bin` is always a part. People number whole recordings as Studio numbers its
    parts, `<prefix>_N.bin`, so those are parts only if their sizes show a cut.
    """
    if not (own := _NUMBERED.fullmatch(path.name)):
        return [path]
    matches = ((_NUMBERED.fullmatch(other.name), other) for other in path.parent.iterdir())
    parts = {int(m[2]): other for m, other in matches if m and m[1] == own[1]}
    sizes = [parts[number].stat().st_size for number in sorted(parts)]
    if not own[1].lower().endswith("_raw_") and not _were_cut(sizes, frame_bytes):
        return [path]
    for number in range(len(parts)):
        if number not in parts:
            raise InputError(
                f"{path.parent / own[1]}{number}.bin is missing. Frames run on from one part to "
                "the next, so the later ones cannot be read without it: put it back."
            )
    return [parts[number] for number in range(len(parts))]


def _were_cut(sizes: list[int], frame_bytes: int | None) -> bool:
    if len(sizes) < 2:
        return False
    if all(size in _CUT_BYTES for size in sizes[:-1]):
        return True
    if frame_bytes is None:  # whole recordings share the size of a frame
        return math.gcd(*sizes) < _SMALLEST_FRAME_BYTES
    return all(size % frame_bytes for size in sizes[:-1]) and not sum(sizes) % frame_bytes


def recording_names(path: Path) -> list[str]:
    """What the user may have called the recording that has this file, the longest first."""
    return [path.stem, re.sub(r"(?i)(_Raw)?_\d+$", "", path.stem)]
