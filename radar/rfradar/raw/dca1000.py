"""A single chip's samples as a DCA1000 records them: no timestamps and no frame marks."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError
from rfcore.progress import track
from rfradar.profile import Profile
from rfradar.raw import plausibility
from rfradar.raw.bytestream import PACKET_BYTES, ByteStream, part_files
from rfradar.raw.reader import to_complex

_PROBE_WORDS = 1 << 21
_SCAN_PACKETS = 4096


def dca1000_frames(words: Ints, profile: Profile) -> Ints:
    """int16 [loop, chirp, sample, rx, iq] of a stream [word] of whole loops, of any frames."""
    chirps, samples, receivers = profile.chirps, profile.samples, profile.receivers
    parts = 1 if profile.real else 2
    if profile.bits < 16:
        words = words << 16 - profile.bits >> 16 - profile.bits  # extends the sign
    if profile.lanes == 4:
        planes = list(np.moveaxis(words.reshape(-1, chirps, samples, parts, receivers), 3, 0))
    else:
        if profile.real or profile.word_order in ("iqiq", "qiqi"):
            streams = [words[part::parts] for part in range(parts)]
        else:  # two I words, or two Q words, move as one item
            streams = [words.view(np.int32)[part::2].copy().view(np.int16) for part in (0, 1)]
        planes = [s.reshape(-1, chirps, receivers, samples).swapaxes(2, 3) for s in streams]
    if profile.real:
        planes.append(np.zeros_like(planes[0]))
    elif profile.word_order.startswith("q"):
        planes.reverse()
    out = np.empty((*planes[0].shape, 2), np.int16)
    out[..., 0], out[..., 1] = planes
    return out


class Dca1000Reader:
    def __init__(self, path: Path, profile: Profile, *, check: bool = True) -> None:
        self.path, self.profile = path, profile
        self._stream = ByteStream(part_files(path))
        self.notes = self._stream.notes
        self._loop_bytes = profile.frame_bytes // profile.loops
        paired = profile.lanes == 2 and not profile.real and profile.word_order in ("iiqq", "qqii")
        if paired and self._loop_bytes % 8:
            raise InputError(
                f"A loop of {self._loop_bytes // 4} complex samples is not supported: two lanes "
                "send samples in pairs. Record an even number of samples."
            )
        frames, rest = divmod(self._stream.size, profile.frame_bytes)
        sizes = (
            f"{path} has {self._stream.size:,} bytes of samples, and a frame of the config has "
            f"{profile.frame_bytes:,}"
        )
        if not frames:
            raise InputError(f"{sizes}. Give the config that this was recorded with.")
        self.frame_number: Ints = np.arange(frames)
        self.device_time_ns: Ints | None = None
        self.stamped = self.first_in_file = np.zeros(frames, bool)

        # From the second frame on, since a radar's first can be unsettled.
        start = profile.frame_bytes if frames > plausibility.PROBE_LOOPS else 0
        loops = min(plausibility.PROBE_LOOPS, frames * profile.loops)
        loops = max(1, min(loops, 2 * _PROBE_WORDS // self._loop_bytes))
        words = self._stream.read(start, loops * self._loop_bytes).view("<i2")
        # TI's MSBToggle option adds 0x8000, which puts a weak signal at the ends of the scale.
        self._toggled = bool(np.mean(np.abs(words.astype(np.int32)) > 24576) > 0.9)
        words = self._untoggled(words)
        signals = to_complex(dca1000_frames(words, profile))
        if check:
            if period := plausibility.other_period(
                signals, interleaved=profile.lanes == 4, in_doubt=bool(rest)
            ):
                found = period * (2 if profile.real else 4)
                raise InputError(
                    f"{sizes}. {plausibility.misfit(path, found, self._loop_bytes)} "
                    f"To insist on this one, add --iq-order {profile.word_order}."
                )
            self._check_order(words)
        if profile.board_assumed:
            board = plausibility.likeliest_board(signals.swapaxes(2, 3), profile)
            self.profile = replace(profile, board=board)
        if rest:
            self.notes.append(
                f"{sizes}. The truncated last frame, {rest:,} bytes, is left out. If the "
                "recording ended normally, check that the config is the right one."
            )

    def _untoggled(self, words: Ints) -> Ints:
        return words ^ np.int16(-0x8000) if self._toggled else words

    def _check_order(self, words: Ints) -> None:
        def power(profile: Profile) -> Floats:
            signals = to_complex(dca1000_frames(words, profile)).swapaxes(2, 3)
            return plausibility.range_power(signals)

        profile = self.profile
        first, second = profile.word_order[0], "iq".replace(profile.word_order[0], "")
        layouts = [(2, 2 * (first + second)), (4, 2 * first + 2 * second)]
        if not self._loop_bytes % 8:
            layouts.insert(0, (2, 2 * first + 2 * second))
        own = power(profile)
        sharpness = {
            (lanes, order): plausibility.sharpness(
                power(replace(profile, lanes=lanes, word_order=order))
            )
            for lanes, order in layouts
        }
        lanes, order = max(sharpness, key=sharpness.__getitem__)
        declared = f"--lanes {profile.lanes} --iq-order {profile.word_order}"
        if sharpness[lanes, order] > 1.5 * plausibility.sharpness(own):
            raise InputError(
                f"{self.path} gives smeared echoes when read as the config says ({declared}), and "
                f"sharp ones with --lanes {lanes} --iq-order {order}. Give those options, or the "
                "config's to insist."
            )
        if profile.real:
            return
        if plausibility.leakage_is_mirrored(own):
            other = profile.word_order.translate(str.maketrans("iq", "qi"))
            raise InputError(
                f"{self.path} has its antenna leakage at the far end of the range span when read "
                f"in the config's I/Q order: {plausibility.MIRRORED}. Give --iq-order {other}, "
                f"or --iq-order {profile.word_order} to insist."
            )
        self.notes += plausibility.mirror_notes(own)

    def read(self, frame: int, loops: range, out: Ints) -> None:
        start = frame * self.profile.frame_bytes + loops.start * self._loop_bytes
        words = self._stream.read(start, len(loops) * self._loop_bytes).view("<i2")
        out[...] = dca1000_frames(self._untoggled(words), self.profile)

    def find_valid(self) -> Bools:
        valid = np.ones(len(self.frame_number), bool)
        gaps = self._stream.gaps
        for start, stop in self._zero_filled() if gaps is None else gaps.tolist():
            size = self.profile.frame_bytes
            valid[start // size : (stop - 1) // size + 1] = False
        return valid

    def _zero_filled(self) -> list[tuple[int, int]]:
        """Packets of zeros, which is how TI's tools store lost ones."""
        found = []
        packets = len(self.frame_number) * self.profile.frame_bytes // PACKET_BYTES
        blocks = range(0, packets, _SCAN_PACKETS)
        for first in track(blocks, "Looking for lost packets", len(blocks)):
            size = min(_SCAN_PACKETS, packets - first) * PACKET_BYTES
            block = self._stream.read(first * PACKET_BYTES, size).view(np.uint64)
            block = block.reshape(-1, PACKET_BYTES // 8)
            suspects = np.flatnonzero(block[:, 0] == 0)
            found.append(first + suspects[~block[suspects].any(axis=1)])
        starts = np.concatenate([np.zeros(0, int), *found]) * PACKET_BYTES
        if len(starts):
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
