"""Clocks that are read and never set."""

import time


class Clock:
    """A host's monotonic clock, which no change of the date can move."""

    def from_monotonic(self, monotonic_ns: int) -> int:
        """This clock's reading at a kernel timestamp, such as a V4L2 buffer's."""
        return monotonic_ns

    def now_ns(self) -> int:
        return self.from_monotonic(time.monotonic_ns())


class SteadyUnixClock(Clock):
    """Unix time as it was when this was made, carried on by the monotonic clock."""

    def __init__(self) -> None:
        # The quickest of several readings: a pre-empted one would be milliseconds off.
        readings = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(8)]
        before, unix, after = min(readings, key=lambda reading: reading[2] - reading[0])
        self._offset_ns = unix - (before + after) // 2

    def from_monotonic(self, monotonic_ns: int) -> int:
        return monotonic_ns + self._offset_ns
