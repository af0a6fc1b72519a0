"""The header that the SDK's demo can send before each chirp (hsiprotocol.h of SDK 3)."""

import re
from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfradar.profile import Profile
from rfradar.raw.bytestream import ByteStream

_SEARCHED_BYTES = 1 << 18  # more than a chirp, or a frame's list of points
_IDS = (0x0CDA0ADC0CDA0ADC, 0x09CC0CC909CC0CC9)  # before a chirp, and before the list of points
_SIZE_WORD = 9  # the header's own size, in words
_LANE_ORDER = [0, 2, 1, 3]  # of four words in a file, unless TI's recorder has reordered them


@dataclass(frozen=True, eq=False)
class Framing:
    """Where the frames lie in a stream."""

    start: Ints  # [frame] in bytes
    header_bytes: int = 0
    reordered: bool = False  # into plain pairs of I and Q
    note: str | None = None


def find_framing(stream: ByteStream, profile: Profile) -> Framing:
    """The file tells whether it has headers, whatever the config says."""
    head = _read(stream, 0)
    for order in (_LANE_ORDER, [0, 1, 2, 3]):
        ids = [np.array([id_], "<u8").view("<u2")[order].tobytes() for id_ in _IDS]
        if (first := head.find(ids[0])) >= 0 and len(head) > first + 24:
            break
    else:
        return Framing(np.arange(stream.size // profile.frame_bytes) * profile.frame_bytes)
    words = np.frombuffer(head, "<u2", 12, first).reshape(3, 4)[:, order].ravel()
    header_bytes = 2 * int(words[_SIZE_WORD])
    following = re.search(b"|".join(map(re.escape, ids)), head[first + 8 :])
    found = (following.start() + 8 if following else len(head) - first) - header_bytes
    if found != profile.chirp_bytes:
        raise InputError(
            f"{stream.paths[0]} has {found:,} bytes between two LVDS headers, and a chirp of the "
            f"config has {profile.chirp_bytes:,}. Give the config that this was recorded with. "
            "It must send one chirp at a time (adcbufCfg), and only ADC samples (lvdsStreamCfg)."
        )
    span = profile.loops * profile.chirps * (header_bytes + found)
    starts, note = _frame_starts(stream, first, span, ids)
    return Framing(starts, header_bytes, order != _LANE_ORDER, note)


def _frame_starts(
    stream: ByteStream, offset: int, span: int, ids: list[bytes]
) -> tuple[Ints, str | None]:
    """A list of points, of any length, may follow each frame."""
    starts, has_points, note = [], False, None
    while offset + span <= stream.size:
        starts.append(offset)
        offset += span
        if (mark := _read(stream, offset, 8)) == ids[1]:
            has_points = True
            skipped = _read(stream, offset).find(ids[0])
            offset = stream.size if skipped < 0 else offset + skipped
        elif len(mark) == 8 and mark != ids[0] and (has_points or any(mark)):
            note = (
                f"The LVDS header at byte {offset:,} is lost, so later frames cannot be found and "
                "are left out. Check that the config's loops and chirps are the right ones."
            )
            break
    return np.array(starts, np.int64), note


def _read(stream: ByteStream, start: int, size: int = _SEARCHED_BYTES) -> bytes:
    return stream.read(start, max(0, min(size, stream.size - start))).tobytes()
