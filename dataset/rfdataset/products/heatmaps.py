"""`heatmap_<radar>`: the two differences of three frames, focused on the grid."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

import rfsync
from rfcore.arrays import Bools, Floats, Ints
from rfcore.skeleton import Skeleton
from rfdataset.preprocessing import sample_heatmaps
from rfdataset.products.product import GridProduct, Radar, columns, moments, widened
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import LAGS, Flag, Grid, radar_path
from rfdataset.storage.records import RadarRecord, Rows

BEAM_HALF_ANGLE_RAD = np.radians(70)
WEAK_ECHO_DB = 12.0  # the strongest of a body's worth of noise cells is about 9 dB over the median
SIDELOBE_DB = 32.0  # this far under a map's peak, the peak's own sidelobes are the background
BODY_MARGIN_M = 0.25
WEAK_PRESENCE_DB = 3.0  # over the strongest of a body's worth of noise cells
_PAUSE_NS = 1_000_000_000


class Heatmaps(GridProduct):
    name, dtype = "heatmap", "float16"
    axes: ClassVar[tuple[str, ...]] = ("sample", "lag", "depth", "across")

    def shape(self, radar: Radar) -> tuple[int, ...]:
        return (LAGS, *self.grid.shape)

    def rows(self, radar: Radar, frames: Ints) -> Iterator[Floats]:
        return sample_heatmaps(radar.open(), lag_frames(frames), self.grid, radar.mirrored)

    def measures(self, radar: str) -> list[str]:
        return [radar_path(radar, name) for name in ("mean_db", "std_db", "echo_db")]

    def measure(self, rows: Iterable[Array], radar: RadarRecord, pose_m: Floats) -> list[Array]:
        pairs = zip(
            map(widened, rows), body_boxes(self.grid, radar.to_heatmap(pose_m)), strict=True
        )
        return columns([(*moments(maps), _echo_db(maps, boxes)) for maps, boxes in pairs], 3)

    def flags(
        self, name: str, radar: RadarRecord, samples: Mapping[str, Array], skeleton: Skeleton
    ) -> Ints:
        torso_m, grid = samples["pose"][:, :, skeleton.torso], self.grid
        depth_m, across_m = np.moveaxis(radar.to_heatmap(torso_m), -1, 0)
        beyond = np.abs(np.arctan2(across_m, depth_m)) > BEAM_HALF_ANGLE_RAD
        for values_m, (low_m, high_m) in ((depth_m, grid.depth_m), (across_m, grid.across_m)):
            beyond |= (values_m < low_m) | (values_m > high_m)
        return beyond.any(axis=(1, 2)) * int(Flag.OUT_OF_BEAM) | _weak(name, samples) * int(
            Flag.WEAK_ECHO
        )

    def describe(self, arrays: Mapping[str, Rows]) -> str:
        return f"Heatmaps: {', '.join(rows.radar for rows in arrays.values())}; {self.grid}"


def lag_frames(frames: Ints) -> Ints:
    """[sample, lag] the later frame of each difference, from each sample's nearest frame."""
    return frames[:, None] + np.arange(LAGS)


def _weak(radar: str, samples: Mapping[str, Array]) -> Bools:
    """[sample] whether no map shows the person. A breathing chest is still for a moment."""
    unknown = np.full(len(samples["pose"]), np.nan)
    moving_db = samples.get(radar_path(radar, "echo_db"), unknown)
    present_db = samples.get(radar_path(radar, "presence_echo_db"), unknown)
    time_ns = samples["time_ns"]
    shown_ns = time_ns[present_db >= WEAK_PRESENCE_DB]
    shown = (moving_db >= WEAK_ECHO_DB) | (rfsync.nearest(shown_ns, time_ns, _PAUSE_NS) >= 0)
    return ~shown & ~(np.isnan(moving_db) & np.isnan(present_db))


def heatmap_points(radar: RadarRecord | Mapping[str, Any], points_m: Floats) -> Floats:
    """Where points [..., xyz] of the radar frame lie in a heatmap: [..., (depth, across)] metres.

    `radar` is `data.takes[take].radars[name]`, or the same in `attrs`. NaN if it is not placed.

    Args:
        radar: The radar's record in one take.
        points_m: The points, such as a sample's `pose`.

    Returns:
        Their depth and across, which `data.array("depth")` and `data.array("across")` match.

    Examples:
        >>> rfdataset.heatmap_points(data.takes[0].radars["horizontal"], data[0]["pose"])
    """
    return RadarRecord.model_validate(radar).to_heatmap(points_m)


def echoes_db(grid: Grid, radar: RadarRecord, pose_m: Floats, rows: list[Floats]) -> Floats:
    """[sample] how far the echo of each pose [sample, keypoint, xyz] rises over the background."""
    boxes = body_boxes(grid, radar.to_heatmap(pose_m[:, None]))
    return np.array([_echo_db(widened(row), box) for row, box in zip(rows, boxes, strict=True)])


def body_boxes(grid: Grid, points_m: Floats) -> Ints:
    """The cells [sample, person, (first, stop), (depth, across)] of each body; empty if none."""
    origin_m = np.array([grid.depth_m[0], grid.across_m[0]])
    low_m = np.fmin.reduce(points_m, axis=2) - BODY_MARGIN_M - grid.cell_m / 2
    high_m = np.fmax.reduce(points_m, axis=2) + BODY_MARGIN_M + grid.cell_m / 2
    cells = (np.stack([low_m, high_m], axis=2) - origin_m) / grid.cell_m
    return np.clip(np.nan_to_num(cells).round(), 0, grid.shape).astype(int)


def _echo_db(maps: Floats, boxes: Ints) -> float:
    """Of the faintest labelled person in one sample's maps [lag, depth, across]."""
    bodies = [maps[:, top:bottom, left:right] for (top, left), (bottom, right) in boxes]
    peaks = [body.max() for body in bodies if body.size]
    if not peaks:
        return np.nan
    cells = np.sort(maps[:, ::5, ::5], axis=None)
    return min(peaks) - max(cells[len(cells) // 2], maps.max() - SIDELOBE_DB)
