"""A take's cameras and their frames, on the evenly spaced ticks at which poses are wanted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rfcalib.cameras.camera import Camera
from rfcalib.footage.sources import Source
from rfcalib.poses.data.detections import Detections
from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfsync import nearest

MAX_VIEWS = 2_000_000  # cameras × ticks: over four hours of 13 cameras at 10 Hz


@dataclass(frozen=True, eq=False)
class Footage:
    cameras: tuple[Camera, ...]
    sources: tuple[Source, ...]  # one per camera
    time_ns: Ints  # [tick]
    period_ns: int
    origin_ns: int | None = None  # what messages count from; by default the first tick

    @classmethod
    def of(
        cls,
        cameras: Sequence[Camera],
        sources: Sequence[Source],
        start_ns: int,
        end_ns: int,
        period_ns: int,
    ) -> Footage:
        """With ticks from `start_ns`, and the cameras fitted to their pictures' sizes."""
        ticks = (end_ns - start_ns) // period_ns + 1
        if ticks < 1:
            raise InputError("No two cameras filmed at the same time. Check the frames' times.")
        if ticks * len(sources) > MAX_VIEWS:
            raise InputError(
                f"{len(sources)} cameras over {ticks:,} frames are more than the {MAX_VIEWS:,} "
                "views that one take may have. Check the frames' numbers, or split the take."
            )
        pairs = zip(cameras, sources, strict=True)
        sized = tuple(camera.for_size(source.size or camera.size) for camera, source in pairs)
        return cls(sized, tuple(sources), start_ns + np.arange(ticks) * period_ns, period_ns)

    @property
    def calibration(self) -> str:
        """A fingerprint of the cameras."""
        return fingerprint(
            [(c.matrix, c.distortions, vars(c.camera_from_world)) for c in self.cameras]
        )

    @property
    def period_s(self) -> float:
        return self.period_ns / 1e9

    @cached_property
    def frame_at(self) -> Ints:
        """Each camera's frame at each tick [camera, tick]; -1 where it has none."""
        half_ns = self.period_ns // 2
        frames = np.array([nearest(s.time_ns, self.time_ns, half_ns) for s in self.sources])
        frames[:, 1:][np.diff(frames) == 0] = -1  # a frame midway between two ticks serves one
        return frames

    def take_s(self, tick: float) -> float:
        first_ns = 0 if self.origin_ns is None else int(self.time_ns[0]) - self.origin_ns
        return first_ns / 1e9 + tick * self.period_s

    def started(self, starts_s: Floats) -> Footage:
        """With these seconds [camera] added to each camera's times."""
        pairs = zip(self.sources, starts_s, strict=True)
        later = (replace(one, time_ns=one.time_ns + round(1e9 * s)) for one, s in pairs)
        return replace(self, sources=tuple(later))

    def at_ticks(self, detections: Detections) -> Detections:
        """Those of the frames that lie nearest to the ticks."""
        used = np.zeros((len(self.sources), max(map(len, self.sources)) + 1), bool)
        np.put_along_axis(used, self.frame_at, True, axis=1)  # -1 marks the spare last column
        return detections[used[detections.camera, detections.frame]]

    def seconds(self, detections: Detections) -> Floats:
        """When each detection's frame was exposed [detection], counted from the first tick."""
        time_ns = np.empty(len(detections), np.int64)
        for camera in np.unique(detections.camera):
            own = detections.camera == camera
            time_ns[own] = self.sources[camera].time_ns[detections.frame[own]]
        return (time_ns - self.time_ns[0]) / 1e9

    def in_view(self, points_m: Floats) -> Bools:
        """Whether points [..., xyz] fall in each camera's picture, as [camera, ...]."""
        pixels = [(camera.project(points_m), camera.size) for camera in self.cameras]
        return np.array([((xy >= 0) & (xy < size)).all(axis=-1) for xy, size in pixels])
