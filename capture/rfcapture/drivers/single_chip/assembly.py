"""Putting a DCA1000's packets where their byte counts say, and telling when each frame began."""

import os
import time
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rfcapture.drivers.single_chip.receiver import PAYLOAD_BYTES, Packets
from rfradar import Profile


class Assembly:
    """Writes to a file descriptor. Lost packets stay zeros; no byte is ever written twice."""

    def __init__(self, descriptor: int, profile: Profile, start_ns: int) -> None:
        """The radar does not start before `start_ns` on the monotonic clock."""
        self.end = 0  # of the furthest packet
        self.first_chirp_ns = array("q")  # [frame] on the monotonic clock
        self.missing_bytes: Counter[int] = Counter()  # by frame, up to `end`
        self.strays = 0  # packets that cannot be of this take
        self._descriptor, self._profile, self._start_ns = descriptor, profile, start_ns
        self._frame_bytes = profile.frame_bytes
        self._gaps: list[tuple[int, int]] = []  # (first byte, end), rising

    def add(self, packets: Packets) -> None:
        offset, size = packets.offset, packets.size
        # A count from an earlier run, or a damaged one, would blow the file up.
        elapsed_s = (time.monotonic_ns() - self._start_ns) / 1e9
        possible = offset <= (elapsed_s + 0.5) * self._profile.bytes_per_s * 1.1 + self._frame_bytes
        good = possible & (size > 0)
        self.strays += int(np.count_nonzero(~possible & (size > 0)))
        follows = (np.diff(offset) == PAYLOAD_BYTES) & (size[:-1] == PAYLOAD_BYTES)
        follows &= good[:-1] & good[1:]
        edges = [0, *(np.flatnonzero(~follows) + 1).tolist(), len(offset)]
        for first, last in pairwise(edges):
            if good[first]:
                size_of_run = (last - first - 1) * PAYLOAD_BYTES + int(size[last - 1])
                data = packets.payload[first:last].reshape(-1)[:size_of_run]
                self._place(int(offset[first]), data.data, packets.monotonic_ns[first:last])

    def complete_last_frame(self) -> None:
        """Count what the last frame lacks as lost, and give the file room for it."""
        end = len(self.first_chirp_ns) * self._frame_bytes
        self._count_missing(self.end, end, 1)
        self.end = end
        os.ftruncate(self._descriptor, end)

    def _place(self, start: int, data: memoryview, arrival_ns: np.ndarray) -> None:
        """One run of packets that follow each other."""
        end = start + len(data)
        for low, high in self._fill_gaps(start, end):
            self._write(data[low - start : high - start], low)
            self._count_missing(low, high, -1)
        if end > self.end:
            self._write(data[max(self.end - start, 0) :], max(self.end, start))
            if start > self.end:
                self._gaps.append((self.end, start))
                self._count_missing(self.end, start, 1)
            self.end = end
            self._stamp_new_frames(start, end, arrival_ns)

    def _fill_gaps(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The parts of this span that were missing, which no longer are."""
        first = bisect_right(self._gaps, start, key=lambda gap: gap[1])
        last = bisect_left(self._gaps, end, key=lambda gap: gap[0])
        if touched := self._gaps[first:last]:
            left = ((touched[0][0], start), (end, touched[-1][1]))
            self._gaps[first:last] = [(low, high) for low, high in left if low < high]
        return ((max(low, start), min(high, end)) for low, high in touched)

    def _count_missing(self, start: int, end: int, sign: int) -> None:
        for frame in range(start // self._frame_bytes, -(-end // self._frame_bytes)):
            low, high = frame * self._frame_bytes, (frame + 1) * self._frame_bytes
            self.missing_bytes[frame] += sign * (min(end, high) - max(start, low))

    def _stamp_new_frames(self, start: int, end: int, arrival_ns: np.ndarray) -> None:
        """A frame began at least as long before its first packet as the chirps in that took."""
        profile, stamps = self._profile, self.first_chirp_ns
        chirp_bytes = self._frame_bytes // (profile.loops * profile.chirps)
        for frame in range(len(stamps), -(-end // self._frame_bytes)):
            seen = max(frame, start // self._frame_bytes)  # a later one, if all of this was lost
            packet = max(seen * self._frame_bytes - start, 0) // PAYLOAD_BYTES
            filled = min(start + (packet + 1) * PAYLOAD_BYTES, end) - seen * self._frame_bytes
            chirps = -(-min(filled, self._frame_bytes) // chirp_bytes)
            before_s = chirps * profile.chirp_period_s + (seen - frame) * profile.frame_period_s
            stamps.append(int(arrival_ns[packet]) - round(before_s * 1e9))

    def _write(self, data: memoryview, offset: int) -> None:
        while data:
            written = os.pwrite(self._descriptor, data, offset)
            data, offset = data[written:], offset + written
