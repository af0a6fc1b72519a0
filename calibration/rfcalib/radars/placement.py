"""Where a radar is, and the frame that a scene's samples are given in."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from rfcore.arrays import Floats
from rfcore.rigid import Rigid, is_upright

ASSUMED = "assumed"  # the source of a mounting at the origin of measured poses
TAPE_ERROR_M = 0.03
TAPE_ERROR_RAD = np.radians(2.0)


@dataclass(frozen=True, eq=False)
class RadarPlacement:
    """A line array in the world frame. Its rotation about `axis` cannot be observed.

    Each error is the bound that holds 95 % of cases.
    """

    position_m: Floats  # [xyz] the array's centre
    axis: Floats  # [xyz] unit vector of rising `across`
    range_bias_m: float = 0.0  # measured range minus true range
    time_offset_ns: int = 0  # add this to the stream's times
    source: str = "taped"  # or "walk", or "walk and tape"
    floor_error_m: float = TAPE_ERROR_M
    height_error_m: float = TAPE_ERROR_M
    axis_error_rad: float = TAPE_ERROR_RAD
    mapping_error_m: float = 0.1  # of a keypoint in the heatmap
    time_error_ns: int = 0  # of `time_offset_ns`; 0 where the stream's own clock is used as it is

    @property
    def is_vertical(self) -> bool:
        return is_upright(self.axis)

    def to_heatmap(self, points_m: Floats) -> Floats:
        """Where world points [..., xyz] appear in this radar's heatmap: [..., (depth, across)]."""
        offset_m = np.asarray(points_m) - self.position_m
        range_m = np.linalg.norm(offset_m, axis=-1)
        cosine = np.clip(offset_m @ self.axis / np.maximum(range_m, 1e-9), -1, 1)
        direction = np.stack([np.sqrt(1 - cosine**2), cosine], axis=-1)
        return direction * (range_m + self.range_bias_m)[..., None]

    def world_from_array(self, facing: Floats) -> Rigid:
        """For points, which need the rotation about `axis` too. `facing` [xyz] is the boresight."""
        ahead = facing - (facing @ self.axis) * self.axis
        ahead = ahead / np.linalg.norm(ahead)
        return Rigid(np.c_[self.axis, ahead, np.cross(self.axis, ahead)], self.position_m)

    def apart_m(self, other: RadarPlacement, points_m: Floats) -> float:
        """The RMS distance in a heatmap between where the two put points [..., xyz]."""
        step_m = self.to_heatmap(points_m) - other.to_heatmap(points_m)
        return float(np.sqrt(np.nanmean((step_m**2).sum(axis=-1))))

    def to_dict(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in asdict(self).items()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> RadarPlacement:
        arrays: dict[str, Any] = {name: np.array(fields[name]) for name in ("position_m", "axis")}
        return cls(**(fields | arrays))


@dataclass(frozen=True, eq=False)
class Placement:
    """The radars of one take."""

    radars: dict[str, RadarPlacement]
    radar_from_world: Rigid
    fingerprint: str  # changes when any value above does
    notes: tuple[str, ...] = ()
    label_offset_ns: int = 0  # add this to the times of measured poses
    unchecked: tuple[str, ...] = ()  # the radars whose echoes were too few to compare


def radar_frame(first: RadarPlacement, towards_m: Floats) -> Rigid:
    """`radar_from_world`: on the floor below `first`, z up, y towards a point [xyz] ahead of it.

    x runs along the array. The frame is right-handed, so x is minus `axis` if the radar is
    mounted upside down. A vertical array has no direction on the floor: y then aims at the point.
    """
    up = np.array([0.0, 0.0, 1.0])
    ahead_m = (towards_m - first.position_m) * [1, 1, 0]
    forward = ahead_m.copy() if first.is_vertical else np.cross(up, first.axis)
    forward /= np.linalg.norm(forward)
    if forward @ ahead_m < 0:
        forward = -forward
    rotation = np.stack([np.cross(forward, up), forward, up])
    return Rigid(rotation, -rotation @ (first.position_m * [1, 1, 0]))
