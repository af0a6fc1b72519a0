"""A single chip's samples as a DCA1000 records them: no timestamps and no frame marks."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError
from rfcore.progress import track
from rfradar.profile import Profile
from rfradar.raw import plausibility
from rfradar.raw.bpm import in_turns
from rfradar.raw.bytestream import PACKET_BYTES, ByteStream
from rfradar.raw.lvds_header import find_framing
from rfradar.raw.parts import part_files
from rfradar.raw.reader import to_complex
from rfradar.raw.signatures import why_not_raw
from rfradar.raw.words import dca1000_frames, splits_pairs

_PROBE_BYTES = 1 << 19
_PROBE_LOOPS = 24  # at least, where they fit in `_MOST_PROBE_BYTES`
_MOST_PROBE_BYTES = 1 << 22
_SCAN_PACKETS = 4096


class Dca1000Reader:
    """With `insist`, samples that contradict the profile give a note, and are read."""

    def __init__(self, path: Path, profile: Profile, *, insist: bool = False) -> None:
        self.path, self._insist = path, insist
        if reason := why_not_raw(path):
            raise InputError(reason)
        self._stream = ByteStream(part_files(path, profile.frame_bytes))
        self._framing = framing = find_framing(self._stream, profile)
        if framing.reordered:
            pairs = "qiqi" if profile.pairing.startswith("q") else "iqiq"
            profile = replace(profile, word_order=pairs)
        self.profile = profile
        self._chirp_bytes = framing.header_bytes + profile.chirp_bytes
        self._loop_bytes = profile.chirps * self._chirp_bytes
        self._frame_bytes = profile.loops * self._loop_bytes
        if splits_pairs(profile):
            raise InputError(
                f"A loop of {profile.chirps * profile.samples * profile.receivers} samples is not "
                "supported: the lanes send them in groups. Record a multiple of four samples."
            )
        if not (frames := len(framing.start)):
            raise InputError(f"{self._sizes}. Give the config that this was recorded with.")
        self.frame_number: Ints = np.arange(frames)
        self.device_time_ns: Ints | None = None
        self.stamped = self.first_in_file = np.zeros(frames, bool)

        # TI's MSBToggle option adds 0x8000, which puts a weak signal at the ends of the scale.
        self._toggled = False
        self._toggled = bool(np.mean(np.abs(self._probe().astype(np.int32)) > 24576) > 0.9)
        if not insist and (reason := plausibility.contradiction(self._probe(), profile)):
            raise InputError(
                f"{path} {reason} To insist on this config, add --iq-order {profile.word_order}."
            )
        if profile.board_assumed or profile.guessed_chirps:
            # From the second frame, since a radar's first can be unsettled.
            loop = np.empty((1, *profile.raw_shape[1:]), np.int16)
            self.read(min(1, frames - 1), range(profile.loops // 2, profile.loops // 2 + 1), loop)
            self.profile = plausibility.likeliest_layout(
                to_complex(loop[0]).swapaxes(1, 2), profile
            )

    @cached_property
    def notes(self) -> list[str]:
        notes = [*self._stream.notes, *filter(None, [self._framing.note])]
        parts, words = self._stream.paths, self._probe()
        if len(parts) > 1 and "_raw_" not in self.path.name.lower():
            notes.append(f"{parts[0].name} to {parts[-1].name} are joined into one recording.")
        elif len(parts) == 1 and len(part_files(self.path)) > 1:
            notes.append(
                f"{self.path.name} is read alone, since it makes no whole frames together with "
                "the files that are numbered like it."
            )
        if not self._insist:
            notes += plausibility.cautions(words, self.profile)
        elif reason := plausibility.wrong_counts(words, self.profile):
            notes.append(f"{self.path.name} {reason}")
        notes += plausibility.order_notes(self.profile)
        rest = self._stream.size - int(self._framing.start[-1]) - self._frame_bytes
        if rest and not self._framing.header_bytes:
            notes.append(
                f"{self._sizes}. The truncated last frame, {rest:,} bytes, is left out. If the "
                "recording ended normally, check that the config is the right one."
            )
        return notes

    @property
    def _sizes(self) -> str:
        return (
            f"{self.path} has {self._stream.size:,} bytes of samples, and a frame of the config "
            f"has {self._frame_bytes:,}"
        )

    def _probe(self) -> Ints:
        """The words of the first loops. Only the file's start is surely that of a chirp."""
        size = max(_PROBE_BYTES, min(_PROBE_LOOPS * self._loop_bytes, _MOST_PROBE_BYTES))
        loops, each = max(1, size // self._loop_bytes), self.profile.loops
        frames = self.frame_number[: -(-loops // each)].tolist()
        return np.concatenate([self._words(n, range(min(each, loops - n * each))) for n in frames])

    def _words(self, frame: int, loops: range) -> Ints:
        start = int(self._framing.start[frame]) + loops.start * self._loop_bytes
        chirps = self._stream.read(start, len(loops) * self._loop_bytes).view("<i2")
        words = chirps.reshape(-1, self._chirp_bytes // 2)[:, self._framing.header_bytes // 2 :]
        return words.ravel() ^ np.int16(-0x8000) if self._toggled else words.ravel()

    def read(self, frame: int, loops: range, out: Ints) -> None:
        profile = self.profile
        if not profile.bpm_chirps:
            out[...] = dca1000_frames(self._words(frame, loops), profile)
        else:
            whole = dca1000_frames(self._words(frame, range(profile.loops)), profile)
            out[...] = in_turns(whole, profile)[loops.start : loops.stop]

    def find_valid(self) -> Bools:
        valid, starts = np.ones(len(self.frame_number), bool), self._framing.start
        gaps = self._stream.gaps
        for start, stop in self._zero_filled() if gaps is None else gaps.tolist():
            first = np.searchsorted(starts, start - self._frame_bytes, "right")
            valid[first : np.searchsorted(starts, stop)] = False
        return valid

    def _zero_filled(self) -> list[tuple[int, int]]:
        """Packets of zeros, which is how TI's tools store lost ones."""
        found = []
        packets = (int(self._framing.start[-1]) + self._frame_bytes) // PACKET_BYTES
        blocks = range(0, packets, _SCAN_PACKETS)
        for first in track(blocks, "Looking for lost packets", len(blocks)):
            size = min(_SCAN_PACKETS, packets - first) * PACKET_BYTES
            block = self._stream.read(first * PACKET_BYTES, size).view(np.uint64)
            block = block.reshape(-1, PACKET_BYTES // 8)
            suspects = np.flatnonzero(block[:, 0] == 0)
            found.append(first + suspects[~block[suspects].any(axis=1)])
        starts = np.concatenate([np.zeros(0, int), *found]) * PACKET_BYTES
        if len(starts) and not self._framing.header_bytes:
            starts = starts[~self._in_silent_channels(starts)]
        return [(start, start + PACKET_BYTES) for start in starts.tolist()]

    def _in_silent_channels(self, starts: Ints) -> Bools:
        """Receivers that never give anything but zeros are no sign of loss."""
        loops = len(self.frame_number) * self.profile.loops
        heard = np.zeros(self._loop_bytes, bool)
        for loop in np.unique(np.linspace(0, loops - 1, 32).astype(int)).tolist():
            heard |= self._stream.read(loop * self._loop_bytes, self._loop_bytes) != 0
        if loops == 1 or not heard.any():
            return np.zeros(len(starts), bool)
        before = np.cumsum(np.append(0, np.resize(heard, len(heard) + PACKET_BYTES)))
        place = starts % self._loop_bytes
        return before[place + PACKET_BYTES] == before[place]
