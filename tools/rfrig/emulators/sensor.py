"""An image sensor with an encoder, which every emulated kind of camera reads."""

import errno
import itertools
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
from av.bitstream import BitStreamFilterContext

from rfrig.emulators.replay import Replay, rendered, sleep_until

BUFFERS = 32  # the kernel's queue: frames that wait longer than this many periods are gone


@dataclass(frozen=True)
class Exposure:
    data: bytes  # a JPEG, or H.264 with start codes
    key: bool
    middle_ns: int  # true monotonic time
    late_ns: int  # of its stamp
    damaged: bool = False


class Sensor:
    """Outside a take it hands over frames at once, as if they had been waiting."""

    def __init__(self, rendering: Path, name: str, fps: float) -> None:
        self._rendering, self._name, self._period_s = rendering, name, 1 / fps
        self.replay: Replay | None = None  # of the take
        self.dropped = self.overrun = 0
        self._begun: threading.Event | None = None
        self._start_ns, self._from_ns = 0, 0

    @property
    def path(self) -> Path:
        return rendered(self._rendering, f"{self._name}.mkv")

    @property
    def plugged_in(self) -> bool:
        replay = self.replay
        return not (replay and replay.faults.unplugged(time.monotonic_ns() - self._start_ns))

    def hold(self) -> None:
        """Give nothing until `begin`, so that the take starts with the scene."""
        self._begun = threading.Event()

    def begin(self, start_ns: int) -> None:
        self._start_ns = self._from_ns = start_ns
        self.dropped = self.overrun = 0
        try:
            self.replay = Replay(self._rendering, self._name, self._period_s)
        finally:
            if self._begun:
                self._begun.set()

    def end(self) -> None:
        self._begun = self.replay = None

    def exposures(self) -> Iterator[Exposure]:
        if self._begun:
            self._begun.wait()
        if replay := self.replay:
            yield from self._in_real_time(replay)
            return
        first_ns, period_ns = time.monotonic_ns() - 10**9, round(self._period_s * 1e9)
        for beat, (data, key) in enumerate(self._packets()):
            sleep_until(middle_ns := first_ns + beat * period_ns)
            yield Exposure(data, key, middle_ns, 0)

    def _in_real_time(self, replay: Replay) -> Iterator[Exposure]:
        first = replay.beat_after(self._from_ns)
        if self._from_ns == self._start_ns:  # it has been running since before the take
            first = self._key_frame_before(first, replay.frames)
        packets = itertools.islice(self._packets(), first % replay.frames, None)
        for beat, (data, key) in enumerate(packets, first):
            middle_ns = replay.monotonic_ns(beat)
            sleep_until(middle_ns + round(replay.period_ns / 4))  # read-out and transfer
            if replay.faults.unplugged(middle_ns - self._start_ns):
                self._from_ns = self._start_ns + round((replay.faults.replug_s or 1e6) * 1e9)
                raise OSError(errno.ENODEV, os.strerror(errno.ENODEV))
            overrun = time.monotonic_ns() - middle_ns > BUFFERS * replay.period_ns
            overrun &= middle_ns >= self._start_ns
            damaged = bool(replay.rng.random() < replay.faults.damaged_frames)
            self.overrun += overrun
            self.dropped += damaged
            yield Exposure(data, key, middle_ns, replay.late_ns(), damaged or overrun)

    def _key_frame_before(self, beat: int, frames: int) -> int:
        keys = [key for _, key in itertools.islice(self._packets(), beat % frames + 1)]
        return beat - keys[::-1].index(True)

    def _packets(self) -> Iterator[tuple[bytes, bool]]:
        """The rendered video, over and over."""
        while True:
            # Probing would decode frames, and all cameras start at once.
            with av.open(str(self.path), options={"skip_frame": "all"}) as video:
                stream = video.streams.video[0]
                name = "h264_mp4toannexb" if stream.codec_context.name == "h264" else "null"
                converter = BitStreamFilterContext(name, stream)
                for stored in video.demux(stream):
                    for packet in converter.filter(stored) if stored.size else ():
                        yield bytes(packet), packet.is_keyframe
