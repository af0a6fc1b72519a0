"""A cascade capture folder: per chip, numbered data files and their indexes."""

import re
from bisect import bisect_left
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError
from rfradar.profile import Profile
from rfradar.raw import plausibility
from rfradar.raw.index import DEVICES, Index, read_index
from rfradar.raw.periods import find_misfit
from rfradar.raw.reader import read_into, to_complex
from rfsync import number_frames

_DATA_NAME = re.compile(rf"({'|'.join(DEVICES)})_(\d+)_data\.bin", re.IGNORECASE)
_PROBE_BYTES = 4096
_PROBE_LOOPS = 8


@dataclass(frozen=True, eq=False)
class _Part:
    """The frames that all four files of one number hold."""

    paths: tuple[Path, ...]  # [device]
    slots: Ints  # [frame, device]: the frame's place in each file
    time_us: Ints | None  # [frame]


def data_files(folder: Path) -> dict[int, dict[str, Path]]:
    """By part number and device."""
    parts: dict[int, dict[str, Path]] = {}
    for path in folder.iterdir():
        if match := _DATA_NAME.fullmatch(path.name):
            parts.setdefault(int(match[2]), {})[match[1].lower()] = path
    return dict(sorted(parts.items()))


class CascadeReader:
    def __init__(self, folder: Path, profile: Profile) -> None:
        self.path, self.profile = folder, profile
        self.notes: list[str] = []
        self._frame_bytes = profile.frame_bytes // len(DEVICES)
        self._parts = self._find_parts()
        self._starts = np.cumsum([0, *(len(part.slots) for part in self._parts)])
        self._set_times()
        self.first_in_file = np.concatenate([part.slots[:, 0] == 0 for part in self._parts])
        self._check_samples()

    def _find_parts(self) -> list[_Part]:
        files = data_files(self.path)
        parts, incomplete = [], []
        for number, paths in files.items():
            missing = [f"{d}_{number:04d}_data.bin" for d in DEVICES if d not in paths]
            incomplete += missing
            if not missing:
                parts.append(self._read_part(tuple(paths[device] for device in DEVICES)))
        if incomplete and not parts:
            raise InputError(
                f"{self.path} lacks {', '.join(incomplete)}. Every frame needs all four chips: "
                "copy the missing files from the board."
            )
        if incomplete:
            self.notes.append(f"Left out the frames of missing files: {', '.join(incomplete)}.")
        if not any(len(part.slots) for part in parts):
            sizes = [path.stat().st_size for paths in files.values() for path in paths.values()]
            raise InputError(
                f"{self.path} holds no whole frame: its smallest data file has {min(sizes):,} "
                f"bytes, and a frame of the config has {self._frame_bytes:,} for each chip. Check "
                "the config; if the files are empty or all zeros, power-cycle the board."
            )
        return [part for part in parts if len(part.slots)]

    def _read_part(self, paths: tuple[Path, ...]) -> _Part:
        indexes = [self._index_of(path) for path in paths]
        known = [index for index in indexes if index is not None]
        if not known:
            counts = [self._count_written(path) for path in paths]
            if max(counts):
                self.notes.append(
                    f"{paths[0].name} has no index, as after a crash. Its {min(counts)} whole "
                    "frames are taken as one period apart: dropped frames cannot be seen."
                )
            return _Part(paths, np.tile(np.arange(min(counts))[:, None], len(paths)), None)
        time_us = max(known, key=len).time_us
        slots = np.empty((len(time_us), len(paths)), np.int64)
        for device, (path, index) in enumerate(zip(paths, indexes, strict=True)):
            # The chips share their stamps, so another's index stands in for a missing one.
            own = self._match(time_us, time_us if index is None else index.time_us)
            slots[:, device] = np.where(own < path.stat().st_size // self._frame_bytes, own, -1)
            if lacking := int((slots[:, device] < 0).sum()):
                self.notes.append(
                    f"{path.name} is truncated or lacks frames: {lacking} of {len(time_us)} "
                    "frames are left out."
                )
        whole = (slots >= 0).all(axis=1)
        return _Part(paths, slots[whole], time_us[whole])

    def _match(self, time_us: Ints, own_us: Ints) -> Ints:
        """Where each of the stamps `time_us` is among one chip's own; -1 where it is not."""
        tolerance_us = self.profile.frame_period_s * 1e6 / 2
        if (np.abs(time_us[: len(own_us)] - own_us) < tolerance_us).all():
            place = np.arange(len(time_us))
            return np.where(place < len(own_us), place, -1)
        place = np.searchsorted(own_us, time_us - tolerance_us / 50).clip(max=len(own_us) - 1)
        return np.where(np.abs(own_us[place] - time_us) <= tolerance_us / 50, place, -1)

    def _index_of(self, data_path: Path) -> Index | None:
        path = data_path.with_name(data_path.name[: -len("data.bin")] + "idx.bin")
        if not path.exists() or not path.stat().st_size or not len(index := read_index(path)):
            return None
        profile, chirps = self.profile, self.profile.chirps * self.profile.loops
        if index.frame_bytes != self._frame_bytes or index.samples not in (0, profile.samples):
            raise InputError(
                f"The config does not fit {path}: a frame there has {index.frame_bytes:,} bytes "
                f"({index.chirps} chirps of {index.samples} samples), and one of the config has "
                f"{self._frame_bytes:,} ({chirps} chirps of {profile.samples} samples). Give the "
                "config that this was recorded with. Samples packed as 12 bits are not supported."
            )
        return index

    def _count_written(self, path: Path) -> int:
        """Whole frames before the end of the file, or before the zeros of a pre-allocated one."""
        size = path.stat().st_size
        slots, rest = divmod(size, self._frame_bytes)
        count = bisect_left(range(slots), True, key=lambda slot: not self._written(path, slot))
        if count == slots and rest and not _zeros(path, size - rest, min(rest, _PROBE_BYTES)):
            self.notes.append(
                f"{path.name} ends in a truncated frame, {rest:,} of {self._frame_bytes:,} bytes, "
                "which is left out."
            )
        return count

    def _written(self, path: Path, slot: int) -> bool:
        """A working receiver's noise is never all zeros, and a frame's end is written last."""
        size = min(_PROBE_BYTES, self._frame_bytes)
        return not _zeros(path, (slot + 1) * self._frame_bytes - size, size)

    def _set_times(self) -> None:
        period_ns = self.profile.frame_period_s * 1e9
        self.stamped = np.concatenate(
            [np.full(len(part.slots), part.time_us is not None) for part in self._parts]
        )
        frames = np.arange(len(self.stamped))
        self.frame_number: Ints = frames
        self.device_time_ns: Ints | None = None
        if not self.stamped.any():
            return
        stamp_ns = 1000 * np.concatenate([p.time_us for p in self._parts if p.time_us is not None])
        self._check_period(np.diff(stamp_ns), period_ns)
        # A frame without a stamp is counted on from the last one that has one.
        anchor = (np.cumsum(self.stamped) - 1).clip(min=0)
        steps = frames - frames[self.stamped][anchor]
        self.device_time_ns = stamp_ns[anchor] + np.rint(steps * period_ns).astype(np.int64)
        number = number_frames(stamp_ns, period_ns)[anchor] + steps
        number = np.maximum.accumulate(number - frames) + frames
        self.frame_number = number - number[0]
        if dropped := int(self.frame_number[-1]) + 1 - len(frames):
            self.notes.append(f"The board dropped {dropped} of {dropped + len(frames)} frames.")

    def _check_period(self, step_ns: Ints, period_ns: float) -> None:
        if (step_ns < 0).any():
            raise InputError(
                f"The timestamps in {self.path} go backwards: an index is damaged, or the "
                "folder mixes files of several captures. Copy it from the board again."
            )
        on_time = np.abs(step_ns - period_ns) < 0.2 * period_ns
        if len(step_ns) >= 4 and step_ns.any() and on_time.mean() < 0.1:
            raise InputError(
                f"The config does not fit {self.path}: its frames are "
                f"{np.median(step_ns) / 1e6:.1f} ms apart, and the config's period is "
                f"{period_ns / 1e6:.1f} ms. Give the config that this was recorded with."
            )

    def _check_samples(self) -> None:
        profile, path = self.profile, self._parts[0].paths[0]
        loops = min(_PROBE_LOOPS, len(self._parts[0].slots) * profile.loops)
        raw = np.empty((loops, profile.chirps, profile.samples, 4, 2), np.int16)
        read_into(path, 0, raw)
        signals = to_complex(raw)
        if self._parts[0].time_us is None:  # an index would state the frame's size
            chip = replace(profile, enabled_rx=(0, 1, 2, 3), lanes=4)
            if misfit := find_misfit(signals.reshape(-1, profile.samples, 4).swapaxes(1, 2), chip):
                raise InputError(f"{path} {plausibility.described(misfit, chip)}")
        if plausibility.leakage_is_mirrored(plausibility.range_power(signals[0].swapaxes(1, 2))):
            self.notes.append(
                "A strong echo lies at the far end of the range span. If it is the leakage between "
                f"the antennas, {plausibility.MIRRORED}: record with iqSwapSel = 0."
            )

    def find_valid(self) -> Bools:
        return np.array(
            [
                all(self._written(p, int(slot)) for p, slot in zip(part.paths, slots, strict=True))
                for part in self._parts
                for slots in part.slots
            ]
        )

    def read(self, frame: int, loops: range, out: Ints) -> None:
        number = int(np.searchsorted(self._starts, frame, side="right")) - 1
        part = self._parts[number]
        skipped = loops.start * self._frame_bytes // self.profile.loops
        # One chip's four receivers move as a single 16-byte item, which is several times faster.
        chips = out.reshape(-1, 32).view(np.complex128)
        chip = np.empty(len(chips), np.complex128)
        for device, slot in enumerate(part.slots[frame - self._starts[number]].tolist()):
            read_into(part.paths[device], slot * self._frame_bytes + skipped, chip)
            chips[:, device] = chip


def _zeros(path: Path, offset: int, size: int) -> bool:
    probe = np.empty(size, np.uint8)
    read_into(path, offset, probe)
    return not probe.any()
