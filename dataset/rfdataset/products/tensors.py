"""`radars/<radar>/rad`: the range-azimuth-elevation-Doppler tensor of each sample's frame."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import rfradar
from rfcore.arrays import Floats, Ints
from rfdataset.products.cubes import cube_steps, lacks_doppler
from rfdataset.products.product import Product, Radar
from rfdataset.storage.layout import radar_path
from rfdataset.storage.records import Rows


class Tensors(Product):
    name, dtype = "rad", "float16"
    axes = ("sample", "range", "azimuth", "elevation", "doppler")

    def path(self, radar: str) -> str:
        return radar_path(radar, self.name)  # beside its axes, which differ from radar to radar

    def lacking(self, radar: Radar) -> str | None:
        return lacks_doppler(radar, "tensors") or super().lacking(radar)

    def shape(self, radar: Radar) -> tuple[int, ...]:
        assert radar.profile
        angles = map(len, rfradar.beam_sines(radar.profile))
        return radar.profile.range_bins, *angles, radar.profile.loops

    def rows(self, radar: Radar, frames: Ints) -> Iterator[Floats]:
        capture = radar.open()
        profile = capture.profile
        tensor_of = _beamformer(profile, profile.calibration_range_m, radar.mirrored)
        return (tensor_of(capture[frame]) for frame in frames.tolist())

    def inputs(self, radar: Radar) -> tuple[Any, ...]:
        return radar.mirrored, radar.channels

    def steps(self, radar: Radar) -> dict[str, tuple[float, float]]:
        assert radar.profile
        sines = zip(("azimuth", "elevation"), rfradar.beam_sines(radar.profile), strict=True)
        return cube_steps(radar.profile) | {n: (float(s[0]), 2 / len(s)) for n, s in sines}

    def describe(self, arrays: Mapping[str, Rows]) -> str:
        sizes = "{} range x {} azimuth x {} elevation x {} Doppler bins"
        return "Tensors: " + "; ".join(
            f"{rows.radar}, {sizes.format(*rows.shape)}" for rows in arrays.values()
        )


@lru_cache(2)
def _beamformer(
    profile: rfradar.Profile, _calibration_range_m: float, mirrored: bool
) -> rfradar.Beamformer:
    """Profiles that differ only in their calibration's range count as equal, so it is a key too."""
    return rfradar.Beamformer(profile, mirrored)
