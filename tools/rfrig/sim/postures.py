"""People who stay in one place: they sit, stand still, wave or exercise, and they breathe."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rfcore import skeleton as joint
from rfcore.arrays import Floats
from rfrig.sim import gait
from rfrig.sim.motion import RATE_HZ, Motion, sample_times
from rfrig.sim.vectors import UP, unit

POSTURES = ("sit", "stand", "breathe", "wave", "exercise")
_RIGHT, _FORWARD = np.eye(3)[:2]
_BREATH_M, _SWAY_M = 0.003, 0.006


def in_place(posture: str, seconds: float, rng: np.random.Generator, height_m: float) -> Motion:
    """One of `POSTURES`, somewhere in the area. `breathe` is sitting without any gesture."""
    time_s = sample_times(seconds)[:, None]

    def beat(hz: float) -> Floats:
        """[frame, 1] from 0 to 1."""
        return 0.5 - 0.5 * np.cos(2 * np.pi * (hz * time_s + rng.random()))

    def wandering(within_s: float) -> Floats:
        """[frame, 1], of unit deviation."""
        noise = gaussian_filter1d(rng.normal(size=time_s.shape), within_s * RATE_HZ, axis=0)
        return noise * np.sqrt(2 * np.sqrt(np.pi) * within_s * RATE_HZ)

    seated, still = posture in ("sit", "breathe"), 0 * time_s
    squat = beat(rng.uniform(0.3, 0.45)) * (posture == "exercise")
    pelvis_m = (0.52 if seated else 0.9) * UP - squat * (0.3 * UP + 0.15 * _FORWARD)
    lean = 0.03 + 0.5 * squat + (0 if seated else _SWAY_M / gait.TRUNK_M * wandering(0.8))
    lean += _BREATH_M / gait.TRUNK_M * 2 * beat(rng.uniform(0.2, 0.3))
    pose = np.zeros((len(time_s), len(joint.KEYPOINTS), 3))
    spine = unit(UP + lean * _FORWARD)
    neck_m = pose[:, joint.NECK] = pelvis_m + gait.TRUNK_M * spine
    pose[:, joint.NOSE] = neck_m + 0.18 * spine + 0.12 * _FORWARD
    for side, shoulder, hip in (
        (1, joint.R_SHOULDER, joint.R_HIP),
        (-1, joint.L_SHOULDER, joint.L_HIP),
    ):
        out = side * _RIGHT
        pose[:, hip] = pelvis_m + gait.HALF_HIPS_M * out
        ankle_m = 0.14 * out + 0.4 * seated * _FORWARD + gait.ANKLE_HEIGHT_M * UP + still
        pose[:, hip + 1], pose[:, hip + 2] = gait.reach(
            pose[:, hip], ankle_m, gait.THIGH_M, gait.SHANK_M, _FORWARD + 0.5 * seated * UP
        )
        pose[:, shoulder] = neck_m + gait.HALF_SHOULDERS_M * out
        hand_m = (0.28 * _FORWARD - 0.4 * UP if seated else 0.07 * out - 0.51 * UP) + still
        if posture == "sit":  # now and then a hand leaves the lap
            hand_m += np.clip(wandering(0.5) - 0.8, 0, 1) ** 2 * (0.35 * UP + 0.1 * out)
        if posture == "wave" and side > 0:
            hand_m = 0.3 * UP + 0.15 * _FORWARD + (0.05 + 0.3 * beat(1.0)) * out
        hand_m += squat * (0.5 * UP + 0.48 * _FORWARD)
        pose[:, shoulder + 1], pose[:, shoulder + 2] = gait.reach(
            pose[:, shoulder],
            pose[:, shoulder] + hand_m,
            gait.UPPER_ARM_M,
            gait.FOREARM_M,
            0.5 * out - 0.5 * UP - _FORWARD,
        )
    place_m = tuple(rng.uniform(-0.8, 0.8, 2))
    return Motion(pose).moved(rng.uniform(0, 2 * np.pi), place_m, height_m / gait.STANDARD_HEIGHT_M)
