"""The radar frames of each sample, and their heatmaps, for builds and predictions alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

import rfradar
import rfsync
from rfcore.arrays import Bools, Ints
from rfcore.workers import only_cores
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import LAGS, Grid, to_decibels
from rfsync import SAMPLE_PERIOD_NS

_AROUND = np.arange(LAGS + 1) - LAGS // 2
_SLACK = 1.05  # frames jitter, so the nearest may be a little over half a period away


@dataclass(frozen=True, eq=False)
class RadarFrames:
    """When one radar's frames were taken. Each array is [frame]."""

    time_ns: Ints  # on the time line that the samples are on
    number: Ints  # on the radar's own beat, with holes for dropped frames
    valid: Bools
    period_ns: int
    span_ns: tuple[int, int] = (-(2**63), 2**63 - 1)
    differenced: bool = True  # raw frames are; a radar's own points stand alone

    @classmethod
    def of(cls, capture: rfradar.Capture, time_ns: Ints | None = None) -> RadarFrames:
        """Without times, the capture starts at 0 and keeps its nominal period."""
        period_ns = round(1e9 * capture.profile.frame_period_s)
        number = capture.frame_number.astype(np.int64)
        return cls(
            number * period_ns if time_ns is None else time_ns, number, capture.valid, period_ns
        )

    def between(self, start_ns: int, end_ns: int) -> RadarFrames:
        """The same frames, of which only those in this span may be used."""
        inside = (self.time_ns >= start_ns) & (self.time_ns <= end_ns)
        return replace(self, valid=self.valid & inside, span_ns=(start_ns, end_ns))

    def midpoint_ns(self, frames: Ints) -> Ints:
        """The time of the difference between each of these frames and the one before."""
        if not self.differenced:
            return self.time_ns[frames]
        return self.time_ns[frames - 1] + (self.time_ns[frames] - self.time_ns[frames - 1]) // 2


@dataclass(frozen=True, eq=False)
class Pairing:
    time_ns: Ints  # [sample]
    frames: dict[str, Ints]  # [sample, lag] by radar: each difference's later frame, or the one
    dropped: dict[str, int]  # times of the grid that give no sample, by reason


def pair_frames(
    radars: Mapping[str, RadarFrames],
    time_ns: Ints | None = None,
    period_ns: int = SAMPLE_PERIOD_NS,
) -> Pairing:
    """Give each time the frame nearest to it in every radar, and both neighbours of a raw one.

    A time is dropped if any of these is missing. The default is the multiples of `period_ns`.
    """
    if time_ns is None:
        ends = [radar.time_ns[[0, -1]] for radar in radars.values() if len(radar.time_ns)]
        start_ns, end_ns = (np.min(ends), np.max(ends)) if ends else (1, 0)
        time_ns = rfsync.time_grid(int(start_ns), int(end_ns), period_ns)
    kept, frames = np.ones(len(time_ns), bool), {}
    dropped: Counter[str] = Counter()
    for name, radar in radars.items():
        frames[name], faults = _around(radar, time_ns)
        for reason, faulty in faults.items():
            dropped[reason.format(name)] += int((kept & faulty).sum())
            kept &= ~faulty
    return Pairing(time_ns[kept], {name: f[kept, 1:] for name, f in frames.items()}, dict(+dropped))


def _around(radar: RadarFrames, time_ns: Ints) -> tuple[Ints, dict[str, Bools]]:
    count, reach_ns = len(radar.time_ns), round(_SLACK * radar.period_ns / 2)
    outside = "at the ends of a take"
    around = _AROUND * radar.differenced
    if count <= np.ptp(around):
        return np.zeros((len(time_ns), len(_AROUND)), int), {outside: np.ones(len(time_ns), bool)}
    middle = rfsync.nearest(radar.time_ns, time_ns, reach_ns)
    frames = np.clip(middle, -around[0], count - 1 - around[-1])[:, None] + around
    late = np.abs(np.diff(radar.time_ns[frames]) / radar.period_ns - 1) > 0.25
    broken = ((np.diff(radar.number[frames]) != 1) | late).any(axis=1) & radar.differenced
    ends = (middle < 0) & ((time_ns < radar.time_ns[0]) | (time_ns > radar.time_ns[-1]))
    ends |= (middle >= 0) & (middle != frames[:, 1])
    ends |= (middle >= 0) & (radar.time_ns[frames[:, 0]] < radar.span_ns[0])
    ends |= (middle >= 0) & (radar.time_ns[frames[:, -1]] > radar.span_ns[1])
    return frames, {
        outside: ends,
        "frame dropped by {}": (middle < 0) | broken,
        "frame of {} incomplete": ~radar.valid[frames].all(axis=1),
    }


def sample_heatmaps(
    capture: rfradar.Capture,
    frames: Ints,
    grid: Grid,
    mirrored: bool = False,
    complex_values: bool = False,
) -> Iterator[Array]:
    """Yield float16 dB, or complex64, [lag, depth, across] for each row of `Pairing.frames`."""
    imager, usable = (
        imager_for(capture.profile, grid, mirrored),
        rfradar.differenceable_frames(capture),
    )
    ready: dict[int, Array] = {}
    for lags in frames.tolist():
        for frame in lags:
            if frame not in ready:
                ready = {kept: heatmap for kept, heatmap in ready.items() if kept >= lags[0]}
                ready |= _block(capture, imager, usable, frame, complex_values)
        yield np.stack([ready[frame] for frame in lags])


def _block(
    capture: rfradar.Capture, imager: rfradar.Imager, usable: Ints, frame: int, complex_values: bool
) -> dict[int, Array]:
    """The heatmaps of the fixed block of frames that holds this one.

    The last bit of a matrix product depends on the shape of its batch. With fixed batches, a
    resumed or extended build gives the same bytes as a fresh one.
    """
    first = frame - frame % imager.batch
    frames = usable[slice(*np.searchsorted(usable, [first, first + imager.batch]))]
    with only_cores(1):
        batches = rfradar.heatmap_batches(capture, imager, frames, complex_values=complex_values)
        return {
            number: heatmap if complex_values else to_decibels(heatmap)
            for numbers, batch in batches
            for number, heatmap in zip(numbers.tolist(), batch, strict=True)
        }


@lru_cache(4)
def imager_for(profile: rfradar.Profile, grid: Grid, mirrored: bool) -> rfradar.Imager:
    depth_m, across_m = grid.axes_m
    return rfradar.Imager(profile, depth_m=depth_m, across_m=-across_m if mirrored else across_m)
