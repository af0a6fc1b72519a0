"""Tracks along the floor, [frame, xy] at `motion.RATE_HZ`, for a gait to follow."""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from rfcore.arrays import Floats
from rfrig.sim.motion import AREA_RADIUS_M, RATE_HZ, sample_times

_TURN_RAD_PER_S = 2.2


def wander(
    seconds: float, speed_m_per_s: float, rng: np.random.Generator, radius_m: float = AREA_RADIUS_M
) -> Floats:
    """Between random goals at a changing pace, which is what places a radar."""
    speeds_m_per_s = _paced(seconds, speed_m_per_s, rng)

    def anywhere() -> complex:
        return radius_m * np.sqrt(rng.uniform(0.2, 1)) * np.exp(2j * np.pi * rng.uniform())

    def far_from(here: complex) -> complex:
        return max((anywhere() for _ in range(3)), key=lambda point: abs(point - here))

    start = anywhere()
    return _steered(start, float(np.angle(-start)), far_from, speeds_m_per_s)


def to_and_fro(
    seconds: float, speed_m_per_s: float, rng: np.random.Generator, ends_m: Floats
) -> Floats:
    """Along a corridor between two ends [end, xy], from anywhere in it and at a changing pace."""
    first, last = (complex(*end_m) for end_m in rng.permutation(ends_m))
    goals = itertools.cycle([last, first])
    start = first + rng.uniform(0, 0.8) * (last - first)
    speeds_m_per_s = _paced(seconds, speed_m_per_s, rng)
    return _steered(start, float(np.angle(last - first)), lambda _: next(goals), speeds_m_per_s)


def _paced(seconds: float, speed_m_per_s: float, rng: np.random.Generator) -> Floats:
    knots_s = np.arange(0, seconds + 5, 2.5)
    pace = CubicSpline(knots_s, rng.uniform(0.75, 1.25, len(knots_s)))
    return speed_m_per_s * pace(sample_times(seconds))


def _steered(
    here: complex,
    heading_rad: float,
    next_goal: Callable[[complex], complex],
    speeds_m_per_s: Floats,
) -> Floats:
    """Points on the floor are x + iy."""
    goal, track = here, []
    for speed in speeds_m_per_s:
        if abs(goal - here) < 0.6:
            goal = next_goal(here)
        off_rad = float(np.angle((goal - here) * np.exp(-1j * heading_rad)))
        heading_rad += _TURN_RAD_PER_S * np.tanh(2 * off_rad) / RATE_HZ
        here += speed * (0.8 + 0.2 * np.cos(off_rad)) * np.exp(1j * heading_rad) / RATE_HZ
        track.append((here.real, here.imag))
    return gaussian_filter1d(np.array(track), 0.1 * RATE_HZ, axis=0, mode="nearest")


def oval(seconds: float, speed_m_per_s: float, length_m: float, width_m: float) -> Floats:
    """Laps at a steady pace, long side along y: a circle, or to and fro when it is narrow."""
    angle_rad = np.linspace(0, 2 * np.pi, 2000)
    lap_m = np.stack([width_m * np.cos(angle_rad), length_m * np.sin(angle_rad)], axis=1) / 2
    along_m = np.r_[0, np.linalg.norm(np.diff(lap_m, axis=0), axis=1).cumsum()]
    walked_m = speed_m_per_s * sample_times(seconds) % along_m[-1]
    track_m = np.stack([np.interp(walked_m, along_m, side) for side in lap_m.T], axis=1)
    return gaussian_filter1d(track_m, 0.15 * RATE_HZ, axis=0, mode="nearest")
