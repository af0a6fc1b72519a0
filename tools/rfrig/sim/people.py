"""Simulated people: a body, a motion, and the solid shape that cameras and radars both see."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfcore import skeleton as joint
from rfcore.arrays import Floats
from rfrig.sim import paths
from rfrig.sim.gait import GAITS, STANDARD_HEIGHT_M, walk
from rfrig.sim.motion import Motion, chain
from rfrig.sim.postures import POSTURES, in_place
from rfrig.sim.vectors import square_to, unit

ACTIVITIES = (*GAITS, *POSTURES)
Rgb = tuple[int, int, int]

_SHIRTS: tuple[Rgb, ...] = ((50, 95, 190), (185, 55, 50), (50, 140, 85), (215, 175, 60))
_TROUSERS: tuple[Rgb, ...] = ((60, 60, 70), (55, 70, 115), (75, 60, 50))
_SKINS: tuple[Rgb, ...] = ((228, 175, 140), (238, 196, 165), (190, 135, 100), (150, 100, 72))


def seeded(*names: object) -> np.random.Generator:
    """A generator that depends on these names alone."""
    return np.random.default_rng([zlib.crc32(str(name).encode()) for name in names])


@dataclass(frozen=True)
class Body:
    height_m: float = STANDARD_HEIGHT_M
    girth: float = 1.0  # scales the thickness of trunk and limbs
    shirt: Rgb = _SHIRTS[0]
    trousers: Rgb = _TROUSERS[0]
    skin: Rgb = _SKINS[0]
    seed: int = 0  # draws the places that reflect radar

    @classmethod
    def of(cls, subject: str) -> Body:
        """The same name always gives the same body."""
        rng = seeded("body", subject.casefold())
        shirt, trousers, skin = (
            set_[rng.integers(len(set_))] for set_ in (_SHIRTS, _TROUSERS, _SKINS)
        )
        height_m, girth = rng.uniform(1.58, 1.9), rng.uniform(0.88, 1.18)
        return cls(height_m, girth, shirt, trousers, skin, int(rng.integers(1 << 31)))

    @property
    def scale(self) -> float:
        return self.height_m / STANDARD_HEIGHT_M


@dataclass(frozen=True)
class Person:
    body: Body
    motion: Motion
    hidden_bottle: bool = False


def walker(
    body: Body,
    seconds: float,
    rng: np.random.Generator,
    gait: str = "walk",
    route: Callable[[float, float, np.random.Generator], Floats] = paths.wander,
) -> Person:
    """Someone who walks in one of `GAITS`, at a pace of their own, or keeps one of `POSTURES`."""
    if gait in POSTURES:
        return Person(body, in_place(gait, seconds, rng, body.height_m))
    style = GAITS[gait]
    style = replace(style, arm_swing_rad=style.arm_swing_rad * rng.uniform(0.8, 1.2))
    track_m = route(seconds, style.speed_m_per_s * rng.uniform(0.8, 1.2), rng)
    return Person(body, walk(track_m, style, body.height_m), style.hidden_bottle)


def performer(
    body: Body, seconds: float, rng: np.random.Generator, clips: Sequence[Motion]
) -> Person:
    """Someone who goes through recorded clips, scaled to their height."""
    return Person(body, chain(clips, seconds, rng).moved(scale=body.scale))


@dataclass(frozen=True)
class Segment:
    """A tapered rod of the body. Its vectors are [frame, xyz]."""

    part: str  # trunk, pelvis, neck, upper_arm, forearm, hand, thigh, shank or foot
    start_m: Floats
    end_m: Floats
    radius_m: tuple[float, float]  # at the start and at the end
    side: Floats  # a direction that turns with the rod and is never along it


@dataclass(frozen=True)
class Shape:
    """A body in a series of poses. Its vectors are [frame, xyz]."""

    segments: tuple[Segment, ...]
    head_m: Floats
    head_axes: Floats  # [frame, (right, forward, up), xyz]
    chest_m: Floats
    chest_forward: Floats


def shape(body: Body, pose_m: Floats) -> Shape:
    """Flesh out poses [frame, keypoint, xyz]."""
    point, thick = pose_m.swapaxes(0, 1), body.girth * body.scale
    neck_m, pelvis_m = point[joint.NECK], (point[joint.R_HIP] + point[joint.L_HIP]) / 2
    up = unit(neck_m - pelvis_m)
    shoulders_m = (point[joint.R_SHOULDER] - point[joint.L_SHOULDER]) / 2
    right = square_to(shoulders_m, up)
    forward, hip_line = np.cross(up, right), unit(point[joint.R_HIP] - point[joint.L_HIP])

    # The nose lies about 34 degrees ahead of the line from the neck through the head.
    to_nose = unit(point[joint.NOSE] - neck_m)
    head_right = square_to(right, to_nose)
    head_up = 0.83 * to_nose - 0.56 * np.cross(to_nose, head_right)
    head_forward = np.cross(head_up, head_right)
    head_m = point[joint.NOSE] + body.scale * (0.012 * head_up - 0.1 * head_forward)

    segments = []

    def rod(part: str, a: Floats, b: Floats, radius_m: tuple[float, float], side: Floats) -> None:
        segments.append(Segment(part, a, b, (thick * radius_m[0], thick * radius_m[1]), side))

    rod("neck", neck_m, head_m, (0.05, 0.045), right)
    for across in (-1, 0, 1):
        top_m = neck_m + 0.55 * across * shoulders_m - 0.045 * up
        waist_m = pelvis_m + 0.06 * thick * across * hip_line + 0.11 * up
        rod("trunk", top_m, waist_m, (0.088, 0.088), forward)
    rod(
        "pelvis",
        pelvis_m - 0.07 * thick * hip_line,
        pelvis_m + 0.07 * thick * hip_line,
        (0.095, 0.095),
        up,
    )
    for first in (joint.R_SHOULDER, joint.L_SHOULDER):
        shoulder_m, elbow_m, wrist_m = point[first : first + 3]
        rod("upper_arm", shoulder_m, elbow_m, (0.052, 0.041), right + 0.3 * forward)
        rod("forearm", elbow_m, wrist_m, (0.039, 0.027), right + 0.3 * forward)
        rod("hand", wrist_m, wrist_m + 0.11 * unit(wrist_m - elbow_m), (0.033, 0.026), right)
    for first in (joint.R_HIP, joint.L_HIP):
        hip_m, knee_m, ankle_m = point[first : first + 3]
        shin = unit(knee_m - ankle_m)
        heel_m = ankle_m - 0.04 * shin
        toe_m = heel_m + 0.15 * body.scale * unit(np.cross(shin, hip_line))
        rod("thigh", hip_m, knee_m, (0.08, 0.056), hip_line)
        rod("shank", knee_m, ankle_m, (0.056, 0.038), hip_line)
        rod("foot", heel_m, toe_m, (0.042, 0.034), hip_line)
    head_axes = np.stack([head_right, head_forward, head_up], axis=1)
    return Shape(tuple(segments), head_m, head_axes, 0.6 * neck_m + 0.4 * pelvis_m, forward)
