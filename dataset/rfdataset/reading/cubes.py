"""A sample's cube: the window of range-Doppler frames around it, and the window's planes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rfcore.arrays import Bools, Floats, Ints
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import CUBE_FRAMES, radar_path
from rfradar.dsp.scales import FLOOR_DB

if TYPE_CHECKING:
    from rfdataset.reading.dataset import Dataset

PROJECTIONS = {"range_doppler": 1, "time_doppler": 2, "time_range": 3}
"""The planes of a cube [sample, frame, range, doppler], and the axis that each averages over."""

CUBE_FIELDS = ("trd_cube", "trd_valid", *PROJECTIONS)


def cube_path(radar: str) -> str:
    return radar_path(radar, "range_doppler")


def window_rows(data: Dataset, rows: Ints, radar: str) -> Ints:
    centres = data.array(radar_path(radar, "frame_index"))[rows, 0][..., None]
    takes = data.array(radar_path(radar, "row_take"))
    numbers = data.array(radar_path(radar, "row_number"))
    steps = np.arange(CUBE_FRAMES) - CUBE_FRAMES // 2
    # Dropped frames have no row, so a window's frames are among these rows, nearer its middle.
    near = np.clip(centres + steps, 0, len(numbers) - 1)
    step = numbers[near] - numbers[centres]
    inside = (centres >= 0) & (takes[near] == takes[centres])
    inside &= (step >= steps[0]) & (step <= steps[-1])
    found = np.full((*near.shape[:-1], CUBE_FRAMES + 1), -1)
    np.put_along_axis(found, np.where(inside, step - steps[0], CUBE_FRAMES), near, axis=-1)
    return found[..., :CUBE_FRAMES]


def read_cubes(data: Dataset, rows: Ints, radar: str) -> tuple[Floats, Bools]:
    frames, path = window_rows(data, rows, radar), cube_path(radar)
    valid = frames >= 0
    cubes = np.empty((*frames.shape, *data.store.shape(path)[1:]), np.float16)
    cubes[valid] = data.store.read(path, frames[valid])
    cubes[~valid] = FLOOR_DB
    return cubes, valid


def cube_fields(data: Dataset, rows: Ints, fields: Sequence[str]) -> dict[str, Array]:
    if not fields:
        return {}
    if set(fields) == {"trd_valid"}:
        return {"trd_valid": window_rows(data, rows, data.radars[0]) >= 0}
    cubes, valid = read_cubes(data, rows, data.radars[0])
    planes = {
        field: np.empty(np.delete(cubes.shape, PROJECTIONS[field]), np.float32)
        for field in fields
        if field in PROJECTIONS
    }
    for position in range(len(rows) if planes else 0):
        cube = cubes[position].astype(np.float32)
        for field, plane in planes.items():
            # A missing frame must not drag the mean over time down to the floor.
            over_time = field == "range_doppler" and valid[position].any()
            part = cube[valid[position]] if over_time else cube
            plane[position] = part.mean(axis=PROJECTIONS[field] - 1)
    return {"trd_cube": cubes, "trd_valid": valid, **planes}
