"""The points of a body that reflect radar, and how strongly from where."""

from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Floats
from rfrig.sim.people import Person, seeded, shape
from rfrig.sim.vectors import dot, square_to, unit

# Points on each rod's skin, and the amplitude of one of them.
_SKIN = {
    "neck": (2, 0.4),
    "trunk": (14, 1.0),
    "pelvis": (8, 1.0),
    "upper_arm": (7, 0.55),
    "forearm": (6, 0.45),
    "hand": (3, 0.35),
    "thigh": (10, 0.75),
    "shank": (9, 0.6),
    "foot": (4, 0.45),
}
_HEAD_POINTS, _HEAD_AMPLITUDE, _HEAD_RADIUS_M = 8, 0.7, 0.09
_BOTTLE_AMPLITUDE = 4.0
_SHADOW_RADIUS_M, _SHADOW_AMPLITUDE = 0.17, 0.2
_GOLDEN_RAD = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True)
class Scatterers:
    position_m: Floats  # [frame, point, xyz]
    amplitude: Floats  # [frame, point], 0 where the skin faces away from the radar


def on_body(person: Person, time_s: Floats, radar_m: Floats, shine: float) -> Scatterers:
    """Points fixed to the skin. A higher `shine` narrows the angles from which each is seen."""
    rng = seeded("skin", person.body.seed)
    solid = shape(person.body, person.motion.at(time_s))
    groups = []  # position and outward normal [frame, point, xyz], and amplitude
    for rod in solid.segments:
        count, amplitude = _SKIN[rod.part]
        along = ((np.arange(count) + rng.uniform(size=count)) / count)[:, None]
        around_rad = (_GOLDEN_RAD * np.arange(count) + rng.uniform(0, 2 * np.pi))[:, None]
        axis = unit(rod.end_m - rod.start_m)[:, None]
        side = square_to(rod.side[:, None], axis)
        normal = np.cos(around_rad) * side + np.sin(around_rad) * np.cross(axis, side)
        core_m = (1 - along) * rod.start_m[:, None] + along * rod.end_m[:, None]
        radius_m = (1 - along) * rod.radius_m[0] + along * rod.radius_m[1]
        groups.append((core_m + radius_m * normal, normal, amplitude))
    around_rad = _GOLDEN_RAD * np.arange(_HEAD_POINTS)
    rise = rng.uniform(-0.5, 0.5, _HEAD_POINTS)
    normal = unit(np.stack([np.cos(around_rad), np.sin(around_rad), rise], 1)) @ solid.head_axes
    groups.append((solid.head_m[:, None] + _HEAD_RADIUS_M * normal, normal, _HEAD_AMPLITUDE))
    if person.hidden_bottle:
        normal = solid.chest_forward[:, None]
        groups.append((solid.chest_m[:, None] + 0.14 * normal, normal, _BOTTLE_AMPLITUDE))

    positions_m, normals, amplitudes = zip(*groups, strict=True)
    position_m = np.concatenate(positions_m, axis=1)
    strength = np.repeat(amplitudes, [normal.shape[1] for normal in normals])
    strength = strength * rng.lognormal(0, 0.3, len(strength))
    to_radar = unit(radar_m - position_m)
    facing = np.maximum(dot(np.concatenate(normals, axis=1), to_radar)[..., 0], 0) ** shine
    lit = _outside_shadow(position_m - solid.chest_m[:, None], to_radar)
    return Scatterers(position_m, strength * facing * lit)


def _outside_shadow(from_chest_m: Floats, to_radar: Floats) -> Floats:
    """The share [frame, point] of its amplitude that the trunk leaves to a point behind it."""
    ahead_m = dot(from_chest_m, to_radar)
    beside_m = (from_chest_m - ahead_m * to_radar) * [1, 1, 0.5]  # the trunk is twice as tall
    covered = np.exp(-((dot(beside_m, beside_m) / _SHADOW_RADIUS_M**2) ** 2))
    return 1 - (1 - _SHADOW_AMPLITUDE) * (covered * np.clip(-ahead_m / 0.1, 0, 1))[..., 0]
