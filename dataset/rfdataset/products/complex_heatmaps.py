"""`complex_heatmap_<radar>`: the heatmaps with their phase, in ADC counts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from rfcore.arrays import Complexes, Ints
from rfdataset.preprocessing import sample_heatmaps
from rfdataset.products.heatmaps import Heatmaps, lag_frames
from rfdataset.products.product import GridProduct, Radar
from rfdataset.storage.layout import LAGS
from rfdataset.storage.records import Rows


class ComplexHeatmaps(GridProduct):
    name, axes, dtype = "complex_heatmap", Heatmaps.axes, "complex64"

    def shape(self, radar: Radar) -> tuple[int, ...]:
        return (LAGS, *self.grid.shape)

    def rows(self, radar: Radar, frames: Ints) -> Iterator[Complexes]:
        return sample_heatmaps(
            radar.open(), lag_frames(frames), self.grid, radar.mirrored, complex_values=True
        )

    def describe(self, arrays: Mapping[str, Rows]) -> str:
        return f"Complex heatmaps: {', '.join(rows.radar for rows in arrays.values())}; {self.grid}"
