"""A radar recording of any length, read frame by frame."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

import rfradar
from rfcore.arrays import Bools, Complexes, Floats, Ints
from rfradar.calibration import Calibration, load_calibration
from rfradar.config import load_profile
from rfradar.profile import Profile
from rfradar.raw.formats import find_config, find_recording
from rfradar.raw.interference import bursts, middle_of
from rfradar.raw.reader import FrameReader, to_complex

_PROBED_FRAMES = 12
Frames = int | slice | Sequence[int] | Ints
Location = str | os.PathLike[str]


class Capture:
    """`capture[10:20]` is complex64 [frame, loop, chirp, rx, sample], calibrated if it can be.

    It holds no open file, so threads can share it and it can be pickled.
    """

    def __init__(self, reader: FrameReader, calibration: Calibration | None = None) -> None:
        self._reader, self.path, self.calibration = reader, reader.path, calibration
        self._calibration_notes: tuple[str, ...] = calibration.notes if calibration else ()
        self.profile = profile = reader.profile
        self.correction: Complexes | None = None  # [chirp, rx, sample]
        if calibration:
            self.correction = calibration.correction(profile)
            self.profile = replace(profile, calibration_range_m=calibration.range_m)
        self.frame_number: Ints = reader.frame_number  # [frame] from 0; a dropped frame is a hole
        # [frame] on the board's own timer, late stamps included; None if the files have no times
        self.device_time_ns: Ints | None = reader.device_time_ns
        self.stamped: Bools = reader.stamped  # [frame]; False where that time is only counted on
        # [frame]; TI's example skips these cascade frames and gives no reason. They stay valid.
        self.first_in_file: Bools = reader.first_in_file
        self._frames = np.arange(len(self))

    def __len__(self) -> int:
        return len(self.frame_number)

    @property
    def time_s(self) -> Floats:
        """[frame] from the first frame."""
        return self.frame_number * self.profile.frame_period_s

    @cached_property
    def valid(self) -> Bools:
        """[frame]; False where samples were lost and read as zeros."""
        return self._reader.find_valid()

    @property
    def notes(self) -> list[str]:
        """What was wrong with the files, and what was done about it."""
        notes = [*self.profile.notes, *self._reader.notes, *self._calibration_notes]
        if lost := len(self) - int(self.valid.sum()):
            notes.append(f"{lost} of {len(self)} frames lost samples and are left out.")
        if share := self.interfered_share:
            notes.append(
                f"Another radar disturbs {share:.1%} of the chirps. Those samples are mended."
            )
        return notes

    @cached_property
    def interfered_share(self) -> float:
        """Of the chirps, in frames spread over the recording."""
        frames = self._frames[:: max(1, len(self) // _PROBED_FRAMES)].tolist()
        hit = [bursts(self.raw(n, slice(3)), self._standing(n)).any(axis=2) for n in frames]
        return float(np.mean(hit)) if np.sum(hit) > 1 else 0.0

    def mended(self, frames: Frames, loops: slice = slice(None)) -> Ints:
        """As `raw`, with the standing echo in place of another radar's bursts."""
        raw = self.raw(frames, loops)
        if self.interfered_share:
            each = raw.reshape(-1, *raw.shape[-5:])
            for frame, values in zip(np.ravel(self._frames[frames]).tolist(), each, strict=True):
                standing = self._standing(frame)
                _, chirp, sample = hit = np.nonzero(bursts(values, standing))
                values[hit] = standing[chirp, sample]
        return raw

    def _standing(self, frame: int) -> Ints:
        if self.profile.loops >= 3:
            return middle_of(self.raw(frame, slice(3)))
        around = (max(min(frame - 1, len(self) - 3), 0) + np.arange(3)).clip(max=len(self) - 1)
        return middle_of(self.raw(around, slice(1))[:, 0])

    def raw(self, frames: Frames, loops: slice = slice(None)) -> Ints:
        """int16 [frame, loop, chirp, sample, rx, iq], uncalibrated. Only `loops` are read."""
        span = range(self.profile.loops)[loops]
        if span.step != 1 or not span:
            raise ValueError(f"{loops} is not a run of the frame's {self.profile.loops} loops")
        chosen = np.asarray(self._frames[frames])
        out = np.empty((chosen.size, len(span), *self.profile.raw_shape[1:]), np.int16)
        for frame, place in zip(chosen.ravel().tolist(), out, strict=True):
            self._reader.read(frame, span, place)
        return out.reshape(*chosen.shape, *out.shape[1:])

    def read(self, frames: Frames, loops: slice = slice(None)) -> Complexes:
        """complex64 [frame, loop, chirp, rx, sample]; `loops=slice(1)` reads one loop alone."""
        # I and Q change axes as one item.
        pairs = self.mended(frames, loops).view(np.int32)[..., 0]
        signals = to_complex(np.ascontiguousarray(pairs.swapaxes(-1, -2))[..., None].view(np.int16))
        if self.correction is not None:
            signals *= self.correction
        return signals

    def __getitem__(self, frames: Frames) -> Complexes:
        return self.read(frames)


def open_capture(
    path: Location,
    config: Location | Profile | None = None,
    calibration: Location | Calibration | None = None,
    *,
    board: str | None = None,
    iq_order: str | None = None,
    lanes: int | None = None,
) -> Capture:
    """Open a cascade capture folder, or a DCA1000 `.bin` together with its other parts.

    Without `config`, Studio's log or the one config file beside the data is used. Giving `iq_order`
    or `lanes` overrides the config, and samples that contradict it then only give a note. A
    calibration file that focuses them no better than none is not used.

    Args:
        path: The folder or file.
        config: The config that the radar ran with, as a file or a profile.
        calibration: The channels' calibration, as TI's .mat file or loaded.
        board: A single chip's board, where the config leaves it open.
        iq_order: A DCA1000 file's word order, such as `iiqq`.
        lanes: Its LVDS lanes, 2 or 4.

    Returns:
        The capture. A slice of it is complex64 [frame, loop, chirp, rx, sample].

    Examples:
        >>> rfradar.open_capture("adc_data.bin", config="radar.cfg")[10:20]
    """
    raw, path = find_recording(Path(path))
    config = find_config(raw, path) if config is None else config
    profile = config if isinstance(config, Profile) else load_profile(config, board)
    reader = raw.open(path, profile, iq_order, lanes)
    if calibration is None or isinstance(calibration, Calibration):
        return Capture(reader, calibration)
    loaded, bare = load_calibration(Path(calibration), profile.samples), Capture(reader)
    calibrated = Capture(reader, loaded)
    if rfradar.sharpest(rfradar.Snapshots.of(bare), [loaded]):
        return calibrated
    reader.notes.append(f"{Path(calibration).name} focuses no better than none, and is not used.")
    return bare
