"""Whether the radars stand as they did in training. Otherwise a model's poses are wrong."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np

from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.rigid import is_upright
from rfdataset.preprocessing import Pairing
from rfdataset.products.heatmaps import Heatmaps
from rfdataset.products.product import Radar
from rfdataset.storage.layout import Grid, to_magnitude

_APART_M, _HIGHER_M, _TURNED_DEG = 0.3, 0.5, 25.0
_SAMPLES, _MIN_SAMPLES, _HEARD = 40, 8, 8.0
_CLEARLY = 1.3


def check_mountings(radars: Sequence[Radar], mountings: Sequence[Any]) -> None:
    """`mountings` are [radar, (position, axis), xyz] in the radar frame."""
    first_rise_m = None
    for radar, (position_m, axis) in zip(radars, mountings, strict=True):
        assert radar.radar_from_array
        step_m = radar.radar_from_array.translation_m - position_m
        first_rise_m = step_m[2] if first_rise_m is None else first_rise_m
        apart_m = np.linalg.norm(step_m - [0, 0, first_rise_m])
        along = abs(radar.radar_from_array.rotation[:, 0] @ axis)
        turned_deg = np.degrees(np.arccos(min(along, 1)))
        if apart_m > _APART_M or abs(step_m[2]) > _HIGHER_M or turned_deg > _TURNED_DEG:
            raise InputError(
                f"Radar '{radar.name}' stands {100 * np.linalg.norm(step_m):.0f} cm and "
                f"{turned_deg:.0f} degrees from where it stood in training, so the poses would be "
                "wrong. Stand the radars as they were, or train on takes of this rig."
            )


def check_order(radars: Sequence[Radar], pairing: Pairing, grid: Grid) -> None:
    """A person is tall and narrow, so an upright array sees them wider than a level one does."""
    upright = [is_upright(r.radar_from_array.rotation[:, 0]) for r in radars if r.radar_from_array]
    if len(set(upright)) < 2 or not all(radar.profile for radar in radars):
        return
    chosen = slice(None, None, max(1, len(pairing.time_ns) // _SAMPLES))
    widths_m = [_width_m(radar, pairing.frames[radar.name][chosen, 0], grid) for radar in radars]
    for level, tall in permutations(range(len(radars)), 2):
        if upright[tall] and not upright[level] and widths_m[level] > _CLEARLY * widths_m[tall]:
            raise InputError(
                f"Capture {level + 1} looks like an upright radar's, and capture {tall + 1} like a "
                f"level one's. Give them in the order {', '.join(r.name for r in radars)}."
            )


def _width_m(radar: Radar, frames: Any, grid: Grid) -> float:
    """The usual extent across of the strongest mover; NaN if nothing moves."""
    depth_m, across_m = grid.axes_m
    range_m, widths_m = np.hypot(depth_m[:, None], across_m), []
    for row in Heatmaps(grid).rows(radar, frames):
        level: Floats = to_magnitude(row).max(axis=0)
        at = np.unravel_index(level.argmax(), level.shape)
        if level[at] > _HEARD * np.median(level):
            body = (np.abs(range_m - range_m[at]) < 0.4) & (
                np.abs(across_m - across_m[at[1]]) < 1.8
            )
            weight = (np.maximum(level - 0.2 * level[at], 0) * body).sum(axis=0)
            widths_m.append(np.sqrt(np.cov(across_m, aweights=weight, ddof=0)))
    return float(np.median(widths_m)) if len(widths_m) >= _MIN_SAMPLES else np.nan
