"""Measuring a take's stored rows, and flagging samples whose label and echo may disagree."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfcalib.radars.placement import RadarPlacement
from rfcore.arrays import Floats, Ints
from rfcore.skeleton import TORSO
from rfdataset.storage.chunks import Array, DamageError
from rfdataset.storage.layout import Flag, Grid, heatmap_path, radar_path
from rfdataset.writing.samples import TakeSamples

BEAM_HALF_ANGLE_RAD = np.radians(70)
WEAK_ECHO_DB = 12.0  # the strongest of a body's worth of noise cells is about 9 dB over the median
SIDELOBE_DB = 32.0  # this far under a map's peak, the peak's own sidelobes are the background
BODY_MARGIN_M = 0.25

SAMPLE_MEASURES = ("echo_db", "mean_db", "std_db")
FRAME_MEASURES = ("row_mean_db", "row_std_db")

_AS_FLOAT32 = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
"""Looking a float16 up by its bits is faster than NumPy's conversion."""


@dataclass(frozen=True)
class MeasureJob:
    grid: Grid
    radars: Mapping[str, Mapping[str, Any]]  # as in the table of takes
    pose_m: Floats  # [sample, person, keypoint, xyz]
    rows: Mapping[str, Sequence[Iterable[Floats]]]  # the parts of each row array


def measure(job: MeasureJob) -> dict[str, Array] | DamageError:
    """Each row's mean and deviation, and how far each label's echo rises over the background."""
    found: dict[str, Array] = {}
    try:
        for name, radar in job.radars.items():
            if (parts := job.rows.get(heatmap_path(name))) is not None:
                boxes = _boxes(job.grid, heatmap_points(radar, job.pose_m))
                maps = map(_widened, (row for part in parts for row in part))
                table = [(_echo_db(m, b), *_moments(m)) for m, b in zip(maps, boxes, strict=True)]
                found |= _columns(name, SAMPLE_MEASURES, table)
            if (parts := job.rows.get(radar_path(name, "range_doppler"))) is not None:
                moments = [_moments(_widened(row)) for part in parts for row in part]
                found |= _columns(name, FRAME_MEASURES, moments)
    except DamageError as error:
        return error
    return found


def echoes_db(grid: Grid, radar: Mapping[str, Any], pose_m: Floats, rows: list[Floats]) -> Floats:
    """[sample] how far the echo of each pose [sample, keypoint, xyz] rises over the background."""
    boxes = _boxes(grid, heatmap_points(radar, pose_m[:, None]))
    return np.array([_echo_db(_widened(row), box) for row, box in zip(rows, boxes, strict=True)])


def heatmap_points(radar: Mapping[str, Any], points_m: Floats) -> Floats:
    """Where points [..., xyz] of the radar frame lie in a heatmap: [..., (depth, across)] metres.

    `radar` is `attrs["takes"][take]["radars"][name]`. NaN if its placement is unknown.
    """
    if radar.get("position_m") is None:
        return np.full((*points_m.shape[:-1], 2), np.nan)
    position_m, axis = np.array(radar["position_m"]), np.array(radar["axis"])
    return RadarPlacement(position_m, axis, radar.get("range_bias_m", 0.0)).to_heatmap(points_m)


def flags_of(take: TakeSamples, grid: Grid) -> Ints:
    """[sample] bits of `Flag`, once the take is measured."""
    flags = take.samples["flags"] & np.uint8(Flag.UNLABELLED_PERSON)
    torso_m = take.samples["pose"][:, :, TORSO]
    outside, weak = (torso_m[..., 1] <= 0).any(axis=(1, 2)), np.zeros(len(flags), bool)
    for name, radar in take.record["radars"].items():
        if heatmap_path(name) in take.record["rows"]:
            depth_m, across_m = np.moveaxis(heatmap_points(radar, torso_m), -1, 0)
            beyond = np.abs(np.arctan2(across_m, depth_m)) > BEAM_HALF_ANGLE_RAD
            for values_m, (low_m, high_m) in ((depth_m, grid.depth_m), (across_m, grid.across_m)):
                beyond |= (values_m < low_m) | (values_m > high_m)
            outside |= beyond.any(axis=(1, 2))
            weak |= take.samples[radar_path(name, "echo_db")] < WEAK_ECHO_DB
    return (flags | outside * int(Flag.OUT_OF_BEAM) | weak * int(Flag.WEAK_ECHO)).astype(np.uint8)


def _columns(radar: str, names: Sequence[str], table: Sequence[Any]) -> dict[str, Array]:
    columns = np.array(table, np.float32).reshape(-1, len(names)).T
    return {radar_path(radar, name): column for name, column in zip(names, columns, strict=True)}


def _widened(row: Floats) -> Floats:
    return _AS_FLOAT32.take(row.view(np.uint16), mode="wrap")


def _moments(values: Floats) -> tuple[float, float]:
    mean = values.mean()
    centred = (values - mean).reshape(-1)
    return float(mean), float(np.sqrt(np.einsum("i,i", centred, centred) / centred.size))


def _boxes(grid: Grid, points_m: Floats) -> Ints:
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
