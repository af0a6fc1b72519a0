"""Things other than people that move in front of a radar."""

import numpy as np

from rfcore.arrays import Floats
from rfrig.sim.people import seeded
from rfrig.sim.room import Room
from rfrig.sim.scatterers import Scatterers
from rfrig.sim.vectors import UP, unit

_BLADE_M_PER_S = 2.0
_SWAY_M, _SWAY_HZ = 0.03, (0.2, 0.6)


def moving_things(room: Room, radar_m: Floats, time_s: Floats, later_s: float) -> list[Scatterers]:
    """The room's fan and curtain at times [frame], and `later_s` after each. Empty without both."""
    ahead = unit(-radar_m * [1, 1, 0])
    # Radars on one stand must agree on where the things are.
    bearing_rad = np.round(np.arctan2(ahead[1], ahead[0]) / 0.5) * 0.5
    ahead = np.array([np.cos(bearing_rad), np.sin(bearing_rad), 0])
    things = [_fan] * room.fan + [_curtain] * room.curtain
    return [
        Scatterers(*(np.concatenate(values, axis=1) for values in zip(*parts, strict=True)))
        for delay_s in (0, later_s)
        if (parts := [thing(room.seed, ahead, time_s, delay_s) for thing in things])
    ]


def _fan(seed: int, ahead: Floats, time_s: Floats, delay_s: float) -> tuple[Floats, Floats]:
    """Its blades turn so fast that each frame finds them anywhere."""
    rng = seeded("fan", seed)
    hub_m = 2.5 * rng.choice([-1, 1]) * np.cross(ahead, UP) + rng.uniform(-1, 1) * ahead + UP
    blades_m, amplitude = hub_m + rng.normal(0, 0.1, (6, 3)), rng.uniform(2, 3, 6)
    moves = np.stack([seeded("blades", seed, t).normal(size=(2, 6, 3)) for t in time_s.round(6)])
    moved_m = 0.01 * moves[:, 0] + _BLADE_M_PER_S / 2 * delay_s * moves[:, 1]
    return blades_m + moved_m, np.tile(amplitude, (len(time_s), 1))


def _curtain(seed: int, ahead: Floats, time_s: Floats, delay_s: float) -> tuple[Floats, Floats]:
    rng = seeded("curtain", seed)
    beside_m, height_m = rng.uniform(-1, 1, 30) + rng.uniform(-1, 1), rng.uniform(0.2, 2.2, 30)
    cloth_m = 3 * ahead + np.outer(beside_m, np.cross(ahead, UP)) + np.outer(height_m, UP)
    cycles = np.outer(time_s + delay_s, rng.uniform(*_SWAY_HZ, 30)) + rng.random(30)
    sway_m = _SWAY_M * np.sin(2 * np.pi * cycles)
    return cloth_m + sway_m[..., None] * ahead, np.ones_like(sway_m)
