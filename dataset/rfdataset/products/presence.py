"""`presence_<radar>`: all loops less the room's standing echo. It keeps a person who is still."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

import numpy as np

import rfradar
from rfcore.arrays import Floats, Ints
from rfdataset.preprocessing import imager_for
from rfdataset.products.heatmaps import SIDELOBE_DB, Heatmaps, body_boxes
from rfdataset.products.product import Radar, columns, moments, widened
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import radar_path, to_decibels
from rfdataset.storage.records import RadarRecord, Rows
from rfradar.dsp.scales import FLOOR_DB

_NOISE_PEAK = 3.5  # a body's worth of noise cells, in rises from their median to the upper quartile
_presence = lru_cache(2)(rfradar.Presence)  # a live radar's frames are asked for one at a time


class Presence(Heatmaps):
    name, axes = "presence", ("sample", "depth", "across")

    def shape(self, radar: Radar) -> tuple[int, ...]:
        return self.grid.shape

    def rows(self, radar: Radar, frames: Ints) -> Iterator[Floats]:
        capture = radar.open()
        presence = _presence(capture, imager_for(capture.profile, self.grid, radar.mirrored))
        return (to_decibels(presence(int(frame))) for frame in frames)

    def measures(self, radar: str) -> list[str]:
        return [radar_path(radar, f"presence_{name}_db") for name in ("mean", "std", "echo")]

    def measure(self, rows: Iterable[Array], radar: RadarRecord, pose_m: Floats) -> list[Array]:
        boxes = body_boxes(self.grid, radar.to_heatmap(pose_m))
        pairs = zip(map(widened, rows), boxes, strict=True)
        return columns([(*moments(cells), _over_noise_db(cells, own)) for cells, own in pairs], 3)

    def describe(self, arrays: Mapping[str, Rows]) -> str:
        return f"Presence: {', '.join(rows.radar for rows in arrays.values())}; {self.grid}"


def _over_noise_db(cells_db: Floats, boxes: Ints) -> float:
    """Of the faintest labelled person in a map [depth, across]. More loops give smoother noise."""
    bodies = [cells_db[top:bottom, left:right] for (top, left), (bottom, right) in boxes]
    some_db = np.sort(cells_db[::3, ::3], axis=None)
    some_db = some_db[some_db > FLOOR_DB]
    if not len(some_db) or not (peaks_db := [body.max() for body in bodies if body.size]):
        return np.nan
    median_db, upper_db = some_db[len(some_db) // 2], some_db[3 * len(some_db) // 4]
    noise_db = median_db + min(_NOISE_PEAK * (upper_db - median_db), 10)
    return float(min(peaks_db) - max(noise_db, cells_db.max() - SIDELOBE_DB))
