"""`radars/<radar>/range_doppler`: each whole frame once. A sample's cube is a window of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import rfradar
from rfcore.arrays import Floats, Ints
from rfdataset.products.product import Product, Radar
from rfdataset.storage.layout import radar_path
from rfdataset.storage.records import Rows


class Cubes(Product):
    name, axes, dtype = "cube", ("frame", "range", "doppler"), "float16"

    def path(self, radar: str) -> str:
        return radar_path(radar, "range_doppler")

    def lacking(self, radar: Radar) -> str | None:
        return lacks_doppler(radar, "cubes") or super().lacking(radar)

    def shape(self, radar: Radar) -> tuple[int, ...]:
        assert radar.profile
        return radar.profile.range_bins, radar.profile.loops

    def rows(self, radar: Radar, frames: Ints) -> Iterator[Floats]:
        for _, cube in rfradar.range_doppler_batches(radar.open(), frames):
            yield from cube.astype(self.dtype)

    def steps(self, radar: Radar) -> dict[str, tuple[float, float]]:
        assert radar.profile
        return cube_steps(radar.profile)

    def measures(self, radar: str) -> list[str]:
        return [radar_path(radar, name) for name in ("row_mean_db", "row_std_db")]

    def describe(self, arrays: Mapping[str, Rows]) -> str:
        return "Cubes: {} range x {} Doppler bins".format(*next(iter(arrays.values())).shape)


def lacks_doppler(radar: Radar, wanted: str) -> str | None:
    if radar.profile is None or radar.profile.loops > 1:
        return None
    return f"a chirp profile with one loop has no Doppler axis. Record with 16 loops for {wanted}."


def cube_steps(profile: rfradar.Profile) -> dict[str, tuple[float, float]]:
    return {
        "range": (float(profile.range_m[0]), profile.range_bin_m),
        "doppler": (float(profile.velocity_m_per_s[0]), profile.velocity_bin_m_per_s),
    }
