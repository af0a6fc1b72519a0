"""Writing raw data as TI's recorders do, for emulators, simulators and tests.

Raw frames are int16 [frame, loop, chirp, sample, rx, iq], with receivers in file order.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from rfcore.arrays import Ints
from rfradar.profile import Profile
from rfradar.raw.index import DEVICES, write_index

FILE_BYTES = 2047 << 20
FILE_FRAMES = 16_384


class CascadeWriter:
    """Appends frames to a capture folder. As on the board, an index appears only at the end."""

    def __init__(
        self,
        folder: Path,
        profile: Profile,
        *,
        frames_per_file: int | None = None,
        preallocate_bytes: int = 0,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.profile = folder, profile
        fitting = FILE_BYTES // (profile.frame_bytes // len(DEVICES))
        self._frames_per_file = frames_per_file or min(FILE_FRAMES, fitting)
        self._preallocate_bytes = preallocate_bytes
        self._part = -1
        self._files: list[BinaryIO] = []
        self._time_us: list[int] = []
        self._next_part()

    def append(self, frame: Ints, time_us: int) -> None:
        """Add int16 [loop, chirp, sample, rx, iq], stamped `time_us` on the board's timer."""
        if frame.shape != self.profile.raw_shape or frame.dtype != np.int16:
            raise ValueError(f"got {frame.dtype} {frame.shape}, not int16 {self.profile.raw_shape}")
        if len(self._time_us) == self._frames_per_file:
            self._next_part()
        # One chip's four receivers move as a single 16-byte item, which is several times faster.
        chips = np.ascontiguousarray(frame).reshape(-1, 32).view(np.complex128)
        for device, file in enumerate(self._files):
            file.write(np.ascontiguousarray(chips[:, device]).data)
            file.flush()
        self._time_us.append(int(time_us))

    def close(self, *, index: bool = True) -> None:
        """Finish the files; `index=False` leaves the last part as a crash would."""
        for device, file in zip(DEVICES, self._files, strict=False):
            file.close()
            if index:
                write_index(self._path(device, "idx"), self.profile, self._time_us)
        self._files, self._time_us = [], []

    def _next_part(self) -> None:
        self.close()
        self._part += 1
        self._files = [self._path(device, "data").open("wb") for device in DEVICES]
        for file in self._files:
            file.truncate(self._preallocate_bytes)

    def _path(self, device: str, kind: str) -> Path:
        return self.folder / f"{device}_{self._part:04d}_{kind}.bin"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def write_cascade(
    folder: Path,
    profile: Profile,
    frames: Iterable[Ints],
    time_us: Iterable[int] | None = None,
    *,
    frames_per_file: int | None = None,
    preallocate_bytes: int = 0,
) -> None:
    """Write a whole capture. Without `time_us` the frames are one period apart.

    Args:
        folder: Where to write TI's data and index files.
        profile: The chirp profile.
        frames: Each is int16 [loop, chirp, sample, rx, iq].
        time_us: Each frame's stamp, in microseconds.
        frames_per_file: Begin new files after this many.
        preallocate_bytes: Make each data file this large, as the recorder does.

    Examples:
        >>> rfradar.write_cascade(Path("two-frames"), capture.profile, capture.raw(slice(2)))
    """
    with CascadeWriter(
        folder, profile, frames_per_file=frames_per_file, preallocate_bytes=preallocate_bytes
    ) as writer:
        if time_us is None:
            for number, frame in enumerate(frames, start=1):
                writer.append(frame, round(number * profile.frame_period_s * 1e6))
        else:
            for frame, stamp_us in zip(frames, time_us, strict=True):
                writer.append(frame, stamp_us)


def dca1000_words(frames: Ints, profile: Profile) -> Ints:
    """The int16 stream [word] that a DCA1000 sends for int16 [..., chirp, sample, rx, iq].

    Args:
        frames: The samples.
        profile: The chirp profile, with the word order.

    Returns:
        The stream.

    Examples:
        >>> chip = rfradar.open_capture("adc_data.bin", config="radar.cfg")
        >>> rfradar.dca1000_words(chip.raw(slice(2)), chip.profile).tofile("two.bin")
    """
    if profile.word_order == "rdif":
        raise ValueError("an xWRL's scrambled words are read, but not written")
    if profile.real:
        frames = frames[..., :1]
    elif profile.pairing.startswith("q"):
        frames = frames[..., ::-1]
    if profile.lanes == 4:
        silent = [(0, 0)] * (frames.ndim - 1) + [(0, profile.sent_receivers - profile.receivers)]
        return np.pad(frames.swapaxes(-1, -2), silent).ravel()
    in_order = frames if profile.interleaved else frames.swapaxes(-2, -3)
    if profile.real or profile.pairing in ("iqiq", "qiqi"):
        return in_order.ravel()
    return in_order.reshape(-1, 2, 2).swapaxes(1, 2).ravel()
