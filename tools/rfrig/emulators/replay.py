"""One device's part of a rendering, laid on the machine's true monotonic clock, and its truth.

`<name>.truth.npz` has, for each frame in the take, `frame` (its index in the rendering) and
`time_ns` (reference time); `origin_ns`, the reference time of scene time 0; and the counts
`dropped` (by the device, on purpose) and `overrun` (lost because the driver was too slow).
"""

import os
import secrets
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import RigError
from rfcore.files import replacing
from rfrig.emulators.faults import Faults
from rfsync import Clock, SteadyUnixClock

_ORIGIN_FILE = "origin.bin"


def begin_scene(rendering: Path, clock: Clock, start_ns: int) -> int:
    """The monotonic time of a node's `start_ns`. The first device's becomes scene time 0."""
    now_ns = time.monotonic_ns()
    monotonic_ns = now_ns + start_ns - clock.from_monotonic(now_ns)
    draft = rendering / f".{secrets.token_hex(4)}"
    origin = np.array([monotonic_ns, SteadyUnixClock().from_monotonic(monotonic_ns)], np.int64)
    draft.write_bytes(origin.tobytes())
    with suppress(FileExistsError):
        os.link(draft, rendering / _ORIGIN_FILE)  # whole or not at all, and only once
    draft.unlink()
    return monotonic_ns


def sleep_until(monotonic_ns: int) -> None:
    if (wait_ns := monotonic_ns - time.monotonic_ns()) > 0:
        time.sleep(wait_ns / 1e9)


def rendered(rendering: Path, file: str) -> Path:
    if not (path := rendering / file).exists():
        raise RigError(f"The simulated rig has nothing to replay: {path} is missing.")
    return path


class Replay:
    """Frames are counted in beats from scene time 0, on through each repeat of the rendering."""

    def __init__(self, rendering: Path, name: str, period_s: float) -> None:
        self.rendering, self.name = rendering, name
        self.faults = Faults.load(rendering, name)
        self._scene_ns = np.load(rendered(rendering, f"{name}.time.npy")).tolist()
        self.frames = len(self._scene_ns)
        span_ns = self._scene_ns[-1] - self._scene_ns[0]
        self.period_ns = span_ns / (self.frames - 1) if span_ns else period_s * 1e9
        self.rng = np.random.default_rng([zlib.crc32(name.encode()), abs(self._scene_ns[0])])
        try:
            origin = np.fromfile(rendering / _ORIGIN_FILE, np.int64).tolist()
        except FileNotFoundError:  # a trial before any take
            origin = time.monotonic_ns(), None
        self._origin_ns, self._reference_ns = origin

    def monotonic_ns(self, beat: int) -> int:
        repeats, frame = divmod(beat, self.frames)
        repeats_ns = round(repeats * self.frames * self.period_ns)
        return int(self._origin_ns + self._scene_ns[frame] + repeats_ns)

    def beat_after(self, monotonic_ns: int, earliest: int = 0) -> int:
        """The first at or after that time. Beats before 0 replay the rendering's end."""
        beat = max(earliest, int((monotonic_ns - self.monotonic_ns(0)) / self.period_ns) - 2)
        while self.monotonic_ns(beat) < monotonic_ns:
            beat += 1
        return beat

    def late_ns(self) -> int:
        """How much later than usual software gets round to stamping a frame."""
        delayed = self.rng.random() < self.faults.late_stamps
        return round(self.rng.uniform(0, 120e3) + delayed * self.rng.uniform(0, self.period_ns / 2))

    def radar_frame(self, beat: int, shape: tuple[int, ...]) -> Ints:
        """int16 [loop, chirp, sample, rx, iq]. Not memory-mapped: that would grow the process."""
        path, count = rendered(self.rendering, f"{self.name}.npy"), int(np.prod(shape))
        offset = path.stat().st_size - 2 * count * (self.frames - beat % self.frames)
        return np.fromfile(path, np.int16, count, offset=offset).reshape(shape)

    def check_radar(self, shape: tuple[int, ...]) -> None:
        found = np.load(rendered(self.rendering, f"{self.name}.npy"), mmap_mode="r").shape
        if found != (self.frames, *shape):
            raise RigError(f"The rendering has frames of {found[1:]}, and the profile of {shape}.")

    def save_truth(self, beats: Sequence[int], dropped: int = 0, overrun: int = 0) -> None:
        if self._reference_ns is None or not self.rendering.is_dir():
            return
        ahead_ns = self._reference_ns - self._origin_ns
        with replacing(self.rendering / f"{self.name}.truth.npz") as partial:
            np.savez(
                partial,
                frame=np.array(beats, np.int64) % self.frames,
                time_ns=np.array([self.monotonic_ns(beat) + ahead_ns for beat in beats], np.int64),
                origin_ns=self._reference_ns,
                dropped=dropped,
                overrun=overrun,
            )
