"""The bytes that a DCA1000 sent, put together from the files that TI's tools write."""

import struct
from array import array
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError
from rfradar.raw.reader import read_into

PACKET_BYTES = 1456
MAX_GAP_BYTES = 1 << 30  # 12 s of lost packets at the card's top rate

_HEADER = struct.Struct("<IIIH")  # sequence, length, and the 48-bit count of bytes sent before
_MAX_PAYLOAD_BYTES = 1472


@dataclass(frozen=True, eq=False)
class _Runs:
    """Stretches of equally long packets that follow each other in the stream and in a file."""

    start: Ints  # [run] in the stream, rising
    stop: Ints
    payload: Ints  # bytes in each packet
    offset: Ints  # of the first packet's header, in all the files joined


def _astray(start: Ints, stop: Ints, payload: Ints, sequence: Ints) -> Bools:
    """[run] in file order: lone packets whose byte count contradicts their sequence number.

    Placed by that count, such a packet would overwrite another's samples.
    """
    slip = start - (sequence - 1) * payload[0]  # changes only after a part-filled packet
    agrees = np.diff(slip) == 0
    vouched = np.append(True, agrees | (start[1:] == stop[:-1])) | np.append(agrees, False)
    return (stop - start == payload) & ~vouched


class ByteStream:
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths
        self._ends = np.cumsum([0, *(path.stat().st_size for path in paths)])
        self.size = int(self._ends[-1])
        self.notes: list[str] = []
        self._runs = self._find_runs() if self._has_headers() else None
        if self._runs is not None:
            self.size = int(self._runs.stop.max())

    @property
    def gaps(self) -> Ints | None:
        """[gap, (start, stop)] of lost bytes; None where the files have no packet headers."""
        if self._runs is None:
            return None
        reached = np.maximum.accumulate(np.append(0, self._runs.stop[:-1]))
        return np.stack([reached, self._runs.start], axis=1)[self._runs.start > reached]

    def read(self, start: int, size: int) -> np.ndarray:
        """uint8 [size], with zeros for lost packets."""
        if (runs := self._runs) is None:
            return self._read_files(start, size)
        out = np.zeros(size, np.uint8)
        for run in np.flatnonzero((runs.start < start + size) & (runs.stop > start)):
            origin, payload = int(runs.start[run]), int(runs.payload[run])
            low, high = max(start, origin), min(start + size, int(runs.stop[run]))
            first, skip = divmod(low - origin, payload)
            count, stride = -(-(skip + high - low) // payload), payload + _HEADER.size
            packets = self._read_files(int(runs.offset[run]) + first * stride, count * stride)
            data = packets.reshape(count, stride)[:, _HEADER.size :].ravel()
            out[low - start : high - start] = data[skip : skip + high - low]
        return out

    def _read_files(self, start: int, size: int) -> np.ndarray:
        out = np.empty(size, np.uint8)
        for path, begin, end in zip(self.paths, self._ends, self._ends[1:], strict=False):
            low, high = max(start, int(begin)), min(start + size, int(end))
            if low < high:
                read_into(path, low - int(begin), out[low - start : high - start])
        return out

    def _header(self, offset: int) -> tuple[int, int, int]:
        sequence, length, low, high = _HEADER.unpack(self._read_files(offset, _HEADER.size).data)
        return sequence, length, high << 32 | low

    def _has_headers(self) -> bool:
        """The name does not tell. In a header, the count follows from the sequence number."""
        if self.size < _HEADER.size:
            return False
        sequence, length, before = self._header(0)
        return 256 <= length <= _MAX_PAYLOAD_BYTES and before == (sequence - 1) * length

    def _find_runs(self) -> _Runs:
        found, offset = array("q"), 0
        while offset + _HEADER.size <= self.size:
            sequence, length, before = self._header(offset)
            if not 0 < length <= _MAX_PAYLOAD_BYTES:
                self.notes.append(
                    f"The packet header at byte {offset:,} claims {length:,} bytes. It is damaged, "
                    f"and the {self.size - offset:,} bytes from there on are left out."
                )
                break
            if not (count := self._run_length(offset, length, before)):
                break  # a truncated packet
            found.extend((before, before + count * length, length, offset, sequence))
            offset += count * (length + _HEADER.size)
        if not found:
            raise InputError(f"{self.paths[0]} holds no whole packet. Record it again.")
        table = np.array(found).reshape(-1, 5)
        if (lost := int(table[:, 1].max()) - self.size) > MAX_GAP_BYTES:
            raise InputError(
                f"The packet headers of {self.paths[0]} claim {lost:,} lost bytes, and the limit "
                f"is {MAX_GAP_BYTES:,}. The file is damaged."
            )
        if (astray := _astray(*table.T[[0, 1, 2, 4]])).any():
            self.notes.append(f"{astray.sum():,} packets have damaged headers and count as lost.")
        table = table[~astray, :4]
        return _Runs(*table[np.argsort(table[:, 0], kind="stable")].T)

    def _run_length(self, offset: int, length: int, before: int) -> int:
        stride, count, block = length + _HEADER.size, 0, 16
        while block := min(block, (self.size - offset) // stride - count):
            packets = self._read_files(offset + count * stride, block * stride).reshape(block, -1)
            lengths = packets[:, 4:8].copy().view("<u4")[:, 0]
            counts = packets[:, 6:14].copy().view("<i8")[:, 0] >> 16 & (1 << 48) - 1
            follows = (lengths == length) & (counts == before + (count + np.arange(block)) * length)
            if not follows.all():
                return count + int(follows.argmin())
            count, block = count + block, min(4 * block, 4096)
        return count
