"""The default grid of a heatmap, and the decibel scale. Nothing here needs scipy."""

import math

import numpy as np

from rfcore.arrays import Floats
from rfcore.errors import InputError

DEPTH_M, ACROSS_M, CELL_M = (0.0, 8.0), (-5.0, 5.0), 0.05
MAX_CELLS = 1_000_000  # 1 GB of weights for a cascade; the default grid has 32,000
FLOOR_DB = -100.0
SHOWN_DB = 32  # how far under its peak a picture shows a heatmap


def cell_centres(start_m: float, stop_m: float, cell_m: float) -> Floats:
    """The centres of the cells that tile `start_m` to `stop_m`.

    Args:
        start_m: The first cell's near edge.
        stop_m: The last cell's far edge.
        cell_m: The size of a cell.

    Returns:
        The centres [cell], in metres.

    Examples:
        >>> rfradar.cell_centres(0, 8, 0.05)
    """
    if not (math.isfinite(stop_m - start_m) and 0 < cell_m <= (stop_m - start_m) * (1 + 1e-9)):
        raise InputError(
            f"No cell of {cell_m:g} m fits from {start_m:g} to {stop_m:g} m. "
            "Give a rising span and a positive cell size, in metres."
        )
    count = (stop_m - start_m) / cell_m
    check_cells(count)
    return start_m + (np.arange(round(count)) + 0.5) * cell_m


def check_cells(count: float) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"The grid has {count:,.0f} cells or more, and the limit is {MAX_CELLS:,}. "
            "Use larger cells or a smaller area."
        )
