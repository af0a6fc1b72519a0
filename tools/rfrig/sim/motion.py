"""Keypoints as a smooth function of scene time, and motions made from recorded clips."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.skeleton import KEYPOINTS, L_HIP, R_HIP

RATE_HZ = 60.0
AREA_RADIUS_M = 1.6
"""People stay about this close to the origin, where every camera of the ring sees them."""

_BLEND_S = 0.4


class Motion:
    """One person's keypoints in the world frame. They stand still before and after it."""

    def __init__(self, position_m: Floats, rate_hz: float = RATE_HZ) -> None:
        """`position_m` is [frame, keypoint, xyz], starting at scene time 0."""
        self.position_m = np.asarray(position_m, dtype=float)
        self.rate_hz = rate_hz
        self.seconds = (len(position_m) - 1) / rate_hz
        self._spline = CubicSpline(np.arange(len(position_m)) / rate_hz, self.position_m)

    def at(self, time_s: Floats | float) -> Floats:
        """[..., keypoint, xyz] for times [...]."""
        return self._spline(np.clip(time_s, 0, self.seconds))

    def moved(
        self, turn_rad: float = 0.0, shift_m: Sequence[float] = (0, 0), scale: float = 1.0
    ) -> Motion:
        """Scaled, turned about the world's z axis, then shifted along the floor."""
        turn = Rotation.from_euler("z", turn_rad).as_matrix()
        return Motion(scale * self.position_m @ turn.T + [*shift_m, 0], self.rate_hz)

    def centred(self) -> Motion:
        """Shifted so that the hips' track is centred on the origin."""
        track_m = _hips(self.position_m)
        return self.moved(shift_m=tuple(-(track_m.min(axis=0) + track_m.max(axis=0)) / 2))


def sample_times(seconds: float) -> Floats:
    return np.arange(round(seconds * RATE_HZ) + 2) / RATE_HZ


def load_clip(path: Path) -> Motion:
    """Read an .npz of `keypoints` [frame, keypoint, xyz] in metres, z up, and their `rate`."""
    needed = f"an .npz with `keypoints` [frame, {len(KEYPOINTS)}, 3] in metres and `rate` in Hz"
    try:
        with np.load(path) as clip:
            position_m, rate_hz = clip["keypoints"], float(clip["rate"])
    except (OSError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a motion clip ({error}); it must be {needed}.") from error
    if position_m.shape[1:] != (len(KEYPOINTS), 3) or not 0 < rate_hz <= len(position_m):
        raise InputError(
            f"{path} holds {position_m.shape} at {rate_hz:g} Hz; a clip is {needed}, "
            "at least 1 s long."
        )
    if not np.abs(position_m[..., 2]).max() < 4:
        raise InputError(f"{path} has gaps or is not in metres with z up; a clip is {needed}.")
    return Motion(position_m, rate_hz)


def chain(clips: Sequence[Motion], seconds: float, rng: np.random.Generator) -> Motion:
    """Clips drawn at random and blended end to end, each turned to stay in the area."""
    blend = round(_BLEND_S * RATE_HZ)
    weight = (0.5 - 0.5 * np.cos(np.linspace(0, np.pi, blend)))[:, None, None]

    def draw() -> Motion:
        clip = clips[int(rng.integers(len(clips)))]
        return Motion(clip.at(sample_times(clip.seconds)[:-2]))

    first = draw().centred().moved(rng.uniform(0, 2 * np.pi), tuple(rng.uniform(-0.7, 0.7, 2)))
    position_m = first.position_m
    while len(position_m) < len(sample_times(seconds)):
        following = _continuing(draw().position_m, position_m[-blend])
        joint = (1 - weight) * position_m[-blend:] + weight * following[:blend]
        position_m = np.concatenate([position_m[:-blend], joint, following[blend:]])
    return Motion(position_m[: len(sample_times(seconds))])


def _hips(position_m: Floats) -> Floats:
    """[..., xy] of the point between the hips."""
    return position_m[..., [R_HIP, L_HIP], :2].mean(axis=-2)


def _continuing(clip_m: Floats, pose_m: Floats) -> Floats:
    """`clip_m` starting where `pose_m` stands, facing as nearly its way as the area allows."""

    def heading_rad(pose: Floats) -> float:
        x, y, _ = pose[R_HIP] - pose[L_HIP]
        return float(np.arctan2(y, x))

    extra_rad = np.linspace(-np.pi, np.pi, 25)
    turn_rad = heading_rad(pose_m) - heading_rad(clip_m[0]) + extra_rad
    turns = Rotation.from_euler("z", turn_rad[:, None]).as_matrix()
    options = np.einsum("oij,fkj->ofki", turns, clip_m - [*_hips(clip_m[0]), 0])
    options[..., :2] += _hips(pose_m)
    outside_m = np.maximum(np.linalg.norm(_hips(options), axis=-1).max(axis=1) - AREA_RADIUS_M, 0)
    return options[np.argmin(outside_m + 0.1 * np.abs(extra_rad))]
