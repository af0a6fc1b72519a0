"""A parametric walk along a track: planted feet, limbs of constant length, swinging arms."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d, minimum_filter1d

from rfcore import skeleton
from rfcore.arrays import Floats
from rfrig.sim.motion import RATE_HZ, Motion
from rfrig.sim.vectors import UP, dot, square_to, unit

STANDARD_HEIGHT_M = 1.75

# Lengths of a person of the standard height.
THIGH_M, SHANK_M, ANKLE_HEIGHT_M = 0.42, 0.42, 0.08
UPPER_ARM_M, FOREARM_M, TRUNK_M = 0.29, 0.25, 0.51
HALF_HIPS_M, HALF_SHOULDERS_M = 0.10, 0.18


@dataclass(frozen=True)
class Gait:
    speed_m_per_s: float = 1.0
    arm_swing_rad: float = 0.3
    limp: float = 0.0  # 0 to 1, of the right leg
    hands_in_pockets: bool = False
    hidden_bottle: bool = False  # metal, held to the chest under the left arm


GAITS = {
    "walk": Gait(),
    "fast": Gait(speed_m_per_s=1.25, arm_swing_rad=0.4),
    "slow": Gait(speed_m_per_s=0.8, arm_swing_rad=0.2),
    "pockets": Gait(speed_m_per_s=0.8, hands_in_pockets=True),
    "limping": Gait(speed_m_per_s=0.8, arm_swing_rad=0.2, limp=1.0),
    "bottle": Gait(speed_m_per_s=0.85, arm_swing_rad=0.2, hidden_bottle=True),
    "swinging": Gait(speed_m_per_s=0.85, arm_swing_rad=0.7),
}


@dataclass(frozen=True)
class _Stride:
    """The walker's state in each frame."""

    floor_m: Floats  # [frame, xyz], below the pelvis
    forward: Floats  # [frame, xyz]
    right: Floats  # [frame, xyz]
    cycle: Floats  # [frame], strides since the start; the right heel lands on whole numbers

    def wave(self, lag: float = 0.0) -> Floats:
        """[frame, 1]: 1 as the right heel lands, -1 as the left one does."""
        return np.cos(2 * np.pi * (self.cycle - lag))[:, None]


def walk(track_m: Floats, gait: Gait, height_m: float = STANDARD_HEIGHT_M) -> Motion:
    """Walk along `track_m` [frame, xy], one of `paths`."""
    scale = height_m / STANDARD_HEIGHT_M
    stride = _follow(track_m / scale)
    pose = np.zeros((len(track_m), len(skeleton.KEYPOINTS), 3))
    pelvis_m = _place_legs(pose, stride, gait)

    sway = 0.02 * stride.wave(0.25) + 0.1 * gait.limp * stride.wave(0.2)
    spine = unit(UP + 0.06 * stride.forward + sway * stride.right)
    shoulder_line = square_to(stride.right - 0.08 * stride.wave() * stride.forward, spine)
    neck_m = pose[:, skeleton.NECK] = pelvis_m + TRUNK_M * spine
    pose[:, skeleton.NOSE] = neck_m + 0.18 * spine + 0.12 * stride.forward
    for side, joint in ((1, skeleton.R_SHOULDER), (-1, skeleton.L_SHOULDER)):
        shoulder_m = pose[:, joint] = neck_m + side * HALF_SHOULDERS_M * shoulder_line
        wrist_m = _wrist_goal(shoulder_m, pelvis_m, stride, gait, side)
        elbow_way = 0.3 * side * stride.right - stride.forward
        pose[:, joint + 1], pose[:, joint + 2] = reach(
            shoulder_m, wrist_m, UPPER_ARM_M, FOREARM_M, elbow_way
        )
    return Motion(scale * pose)


def _follow(track_m: Floats) -> _Stride:
    floor_m = np.pad(track_m, ((0, 0), (0, 1)))
    velocity = np.gradient(floor_m, axis=0) * RATE_HZ
    heading_rad = np.unwrap(np.arctan2(velocity[:, 1], velocity[:, 0]))
    heading_rad = gaussian_filter1d(heading_rad, 0.15 * RATE_HZ, mode="nearest")
    forward = np.stack([np.cos(heading_rad), np.sin(heading_rad), 0 * heading_rad], axis=1)
    # People speed up by taking steps that are both longer and quicker.
    strides_per_s = 0.88 * np.sqrt(np.maximum(np.linalg.norm(velocity, axis=1), 0.3))
    return _Stride(floor_m, forward, np.cross(forward, UP), strides_per_s.cumsum() / RATE_HZ)


def _place_legs(pose: Floats, stride: _Stride, gait: Gait) -> Floats:
    """Fill in hips, knees and ankles, and return the pelvis [frame, xyz]."""
    ankles_m = {
        1: _ankle(stride, 1, 0.0, stance=0.6 - 0.15 * gait.limp, lift_m=0.1 - 0.06 * gait.limp),
        -1: _ankle(stride, -1, 0.5 - 0.12 * gait.limp, stance=0.6 + 0.1 * gait.limp, lift_m=0.1),
    }
    pelvis_m = stride.floor_m + 0.02 * stride.wave(0.3) * stride.right
    leg_m = 0.99 * (THIGH_M + SHANK_M)
    highest_m = [
        ankle[:, 2] + np.sqrt(np.maximum(leg_m**2 - ((ankle - pelvis_m)[:, :2] ** 2).sum(1), 0.3))
        for ankle in ankles_m.values()
    ]
    pelvis_m[:, 2] = gaussian_filter1d(minimum_filter1d(np.min(highest_m, axis=0), 5), 4.0)
    hip_line = unit(stride.right + 0.08 * stride.wave() * stride.forward)
    for side, joint in ((1, skeleton.R_HIP), (-1, skeleton.L_HIP)):
        hip_m = pose[:, joint] = pelvis_m + side * HALF_HIPS_M * hip_line
        pose[:, joint + 1], pose[:, joint + 2] = reach(
            hip_m, ankles_m[side], THIGH_M, SHANK_M, stride.forward
        )
    return pelvis_m


def _ankle(stride: _Stride, side: int, lag: float, stance: float, lift_m: float) -> Floats:
    """An ankle that rests on a footprint for `stance` of each stride, then swings to the next."""
    step, phase = np.divmod(stride.cycle - lag, 1)
    beside_m = stride.floor_m + side * 0.08 * stride.right

    def footprint(step: Floats) -> Floats:
        passed = step + lag + 0.42 * stance
        return np.stack([np.interp(passed, stride.cycle, line) for line in beside_m.T], axis=1)

    # The heel leaves the floor before the toes do.
    heel_off = 0.7 * stance
    swing = np.clip((phase - heel_off) / (1 - heel_off), 0, 1)[:, None]
    travelled = 0.5 - 0.5 * np.cos(np.pi * swing**1.35)
    height_m = ANKLE_HEIGHT_M + 1.4 * lift_m * np.sin(np.pi * swing**0.85) ** 2
    return (1 - travelled) * footprint(step) + travelled * footprint(step + 1) + height_m * UP


def _wrist_goal(
    shoulder_m: Floats, pelvis_m: Floats, stride: _Stride, gait: Gait, side: int
) -> Floats:
    if gait.hands_in_pockets:
        return pelvis_m + 0.17 * side * stride.right + 0.06 * stride.forward + 0.05 * UP
    if gait.hidden_bottle and side < 0:
        return pelvis_m + 0.17 * stride.forward + 0.22 * UP
    angle_rad = 0.08 - side * gait.arm_swing_rad * stride.wave()
    way = np.sin(angle_rad) * stride.forward - np.cos(angle_rad) * UP + 0.14 * side * stride.right
    return shoulder_m + (0.52 - 0.03 * np.sin(angle_rad)) * unit(way)


def reach(
    root_m: Floats, goal_m: Floats, upper_m: float, lower_m: float, bend: Floats
) -> tuple[Floats, Floats]:
    """The middle and end joints of a two-bone limb that bends towards `bend`."""
    way = unit(goal_m - root_m)
    span_m = np.minimum(dot(goal_m - root_m, way), 0.995 * (upper_m + lower_m))
    along_m = (span_m**2 + upper_m**2 - lower_m**2) / (2 * span_m)
    middle_m = root_m + along_m * way + np.sqrt(upper_m**2 - along_m**2) * square_to(bend, way)
    return middle_m, root_m + span_m * way
