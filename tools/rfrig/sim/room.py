"""What lies between a sensor and the truth. The strengths are guesses: no room was measured."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfcore.errors import InputError, suggestion
from rfrig.sim import gait, paths
from rfrig.sim.people import Body, Person, seeded
from rfrig.sim.studio import WALL_M

EFFECTS: dict[str, dict[str, Any]] = {
    "fan": {"fan": True},
    "curtain": {"curtain": True},
    "near-wall": {"wall_m": 2.2, "wall_reflection": 0.7},
    "interference": {"interfered_share": 0.1},
    "drift": {"drift_rad": 0.2},
    "operator": {"operator": True},
    "stale-channels": {"antenna_error_rad": 0.7},
    "uncalibrated": {"antenna_error_rad": 10.0, "antenna_delay_m": 0.01},
    "noise": {"noise_levels": 4.0},
    "blur": {"exposure_s": 0.02},
    "rolling-shutter": {"readout_s": 0.02},
    "dim": {"brightness": 0.12, "noise_levels": 1.5},
}
# How often a scene's room has each. The others need something of the user, or slow the video.
_CHANCES = {"fan": 0.3, "curtain": 0.3, "near-wall": 0.2, "interference": 0.15, "drift": 0.5}
_CHANCES |= {"rolling-shutter": 0.5, "blur": 0.2}
_OPERATOR_AWAY_M = 2.8


@dataclass(frozen=True)
class Room:
    seed: int = 0  # draws the furniture, and where the things below stand
    furniture: int = 30
    floor_reflection: float = 0.25
    wall_reflection: float = 0.2
    baffle: bool = False  # a board in front of the radar
    shine: float = 1.5
    noise_counts: float = 15.0
    channel_error_rad: float = 0.15  # what a channel calibration leaves
    range_bias_m: float = 0.0
    reflectors: tuple[tuple[float, float, float, float], ...] = ()  # world xyz and amplitude
    wall_m: float = WALL_M  # from the middle to the wall that reflects people
    fan: bool = False
    curtain: bool = False
    operator: bool = False  # somebody paces beside the area, and has no true label
    interfered_share: float = 0.0  # of the chirps, by another radar
    drift_rad: float = 0.0  # of each transmitter and receiver, as the board warms
    antenna_error_rad: float = 0.0  # of each transmitter and receiver
    antenna_delay_m: float = 0.0  # likewise, as a path length
    brightness: float = 1.0
    noise_levels: float = 0.0  # of 255, in each pixel
    exposure_s: float = 0.0
    readout_s: float = 0.0  # from a picture's top row to its bottom one

    @classmethod
    def of(cls, scene: str, effects: Iterable[str] | None = None) -> Room:
        """The same name always gives the same room. Without `effects` it draws some."""
        rng = seeded("room", scene.casefold())
        floor, wall = rng.uniform(0.15, 0.3), rng.uniform(0.1, 0.3)
        room = cls(int(rng.integers(1 << 31)), int(rng.integers(15, 45)), floor, wall)
        drawn = [name for name, chance in _CHANCES.items() if rng.random() < chance]
        return room.with_effects(drawn if effects is None else effects)

    def with_effects(self, effects: Iterable[str]) -> Room:
        fields: dict[str, Any] = {}
        for name in effects:
            if name not in (*EFFECTS, "none"):
                raise InputError(f"There is no effect '{name}'. {suggestion(name, EFFECTS)}")
            fields |= EFFECTS.get(name, {})
        return replace(self, **fields)

    def operators(self, seconds: float, radar_m: np.ndarray) -> tuple[Person, ...]:
        """To one side of the area or behind it, as seen from a radar [xy]."""
        if not self.operator:
            return ()
        rng = seeded("operator", self.seed)
        way = -complex(*radar_m[:2]) * np.exp(1j * rng.uniform(-1.7, 1.7))
        ends = way / abs(way) * (_OPERATOR_AWAY_M + 1.2j * np.array([-1, 1]))
        track_m = paths.to_and_fro(seconds, 0.6, rng, np.c_[ends.real, ends.imag])
        body = Body.of(f"operator {self.seed}")
        return (Person(body, gait.walk(track_m, gait.GAITS["slow"], body.height_m)),)
