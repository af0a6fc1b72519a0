"""`points_<radar>`: the radar's own points, or those found in its raw frames, padded with NaN."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

import rfradar
from rfcore.arrays import Floats, Ints
from rfcore.rigid import Rigid
from rfdataset.products.product import Product, Radar, columns, moments, widened
from rfdataset.storage.chunks import Array
from rfdataset.storage.records import RadarRecord, Rows
from rfradar.points.clouds import FEATURES, INTENSITY, VELOCITY

MOST_POINTS = 256


class Points(Product):
    name, axes = "points", ("sample", "point", "feature")

    def lacking(self, radar: Radar) -> str | None:
        return None

    def shape(self, radar: Radar) -> tuple[int, ...]:
        return MOST_POINTS, len(FEATURES)

    def rows(self, radar: Radar, frames: Ints) -> Iterator[Floats]:
        opened = radar.open()
        if radar.profile:
            clouds = (points for _, points in rfradar.capture_points(opened, frames))
        else:
            clouds = (opened[frame] for frame in frames.tolist())
        return (padded(points, MOST_POINTS, radar.radar_from_array) for points in clouds)

    def inputs(self, radar: Radar) -> tuple[Any, ...]:
        return radar.radar_from_array and vars(radar.radar_from_array), radar.channels

    def coordinates(self, rows: Rows) -> dict[str, Array]:
        return {"feature": np.array(FEATURES)}

    def measures(self, radar: str) -> list[str]:
        return [*super().measures(radar), f"point_count_{radar}"]

    def measure(self, rows: Iterable[Array], radar: RadarRecord, pose_m: Floats) -> list[Array]:
        table = [(*moments(widened(row)), np.isfinite(row[:, 0]).sum()) for row in rows]
        mean, deviation, count = columns(table, 3)
        return [mean, deviation, count.astype(np.int32)]

    def describe(self, arrays: Mapping[str, Rows]) -> str:
        radars, first = (rows.radar for rows in arrays.values()), next(iter(arrays.values()))
        return f"Points: {', '.join(radars)}; up to {first.shape[0]} a sample"


def padded(points: Floats, length: int, radar_from_array: Rigid | None = None) -> Floats:
    """float32 [point, feature] in the radar frame: what moves first, and then the strongest."""
    order = np.lexsort((-points[:, INTENSITY], points[:, VELOCITY] == 0))[:length]
    row = np.full((length, len(FEATURES)), np.nan, np.float32)
    row[: len(order)] = points[order]
    if radar_from_array:
        row[:, :3] = radar_from_array.apply(row[:, :3])
    return row
