"""A body as radar sees it: a few dozen blobs along the bones, of rough adult proportions."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfcore import skeleton as joint
from rfcore.arrays import Bools, Floats


class Part(NamedTuple):
    name: str
    radius_m: float  # from the bone to where the echo comes from
    radius_spread_m: float  # between people, beyond their overall girth
    gain: float  # of each of its blobs
    width: int  # index into WIDTHS_M


LIMB, TRUNK, HALO, GHOST = range(4)
WIDTHS_M = (0.05, 0.08, 0.4, 0.5)
PARTS = (
    Part("head", 0.08, 0.015, 1.0, LIMB),
    Part("chest", 0.095, 0.02, 2.0, TRUNK),
    Part("belly", 0.095, 0.02, 2.0, TRUNK),
    Part("shoulder", 0.045, 0.015, 0.7, LIMB),
    Part("upper arm", 0.04, 0.008, 0.6, LIMB),
    Part("forearm", 0.03, 0.008, 0.5, LIMB),
    Part("thigh", 0.065, 0.01, 0.8, LIMB),
    Part("shank", 0.045, 0.008, 0.6, LIMB),
    Part("foot", 0.035, 0.02, 0.5, LIMB),
    # Sidelobes and floor bounces, which would otherwise drag the body's own blobs.
    Part("halo", 0.0, 0.3, 2.0, HALO),
    Part("floor image", 0.2, 0.3, 1.0, GHOST),
)

_POINT = np.eye(len(joint.KEYPOINTS), dtype=np.float32)
_NECK, _PELVIS = _POINT[joint.NECK], (_POINT[joint.R_HIP] + _POINT[joint.L_HIP]) / 2
_RIGHT = _POINT[[joint.R_SHOULDER, joint.R_HIP]].sum(0) - _POINT[
    [joint.L_SHOULDER, joint.L_HIP]
].sum(0)


def _layout() -> list[tuple[str, Floats, Floats, float]]:
    """Each blob's part, its centre and its bone as weights on the keypoints, and its lead."""
    blobs: list[tuple[str, Floats, Floats, float]] = []

    def along(part: str, start: Floats, end: Floats, *shares: float, ahead_m: float = 0) -> None:
        blobs.extend(
            (part, start + share * (end - start), end - start, ahead_m) for share in shares
        )

    along("head", _NECK, _POINT[joint.NOSE], 0.55, ahead_m=-0.05)
    along("head", _NECK, _POINT[joint.NOSE], 1.1, ahead_m=-0.1)
    along("chest", _NECK, _PELVIS, 0.1, 0.3, 0.5)
    along("belly", _NECK, _PELVIS, 0.7, 0.9, 1.05)
    for first in (joint.R_SHOULDER, joint.L_SHOULDER):
        shoulder, elbow, wrist = _POINT[first : first + 3]
        along("shoulder", shoulder, elbow, 0.05)
        along("upper arm", shoulder, elbow, 0.42, 0.8)
        along("forearm", elbow, wrist, 0.22, 0.68, 1.15)
    for first in (joint.R_HIP, joint.L_HIP):
        hip, knee, ankle = _POINT[first : first + 3]
        along("thigh", hip, knee, 0.2, 0.52, 0.84)
        along("shank", knee, ankle, 0.16, 0.48, 0.8)
        along("foot", knee, ankle, 1.08, ahead_m=0.05)
    along("halo", _NECK, _PELVIS, 1.0)
    along("floor image", _NECK, _PELVIS, 1.0)
    return blobs


_NAMES, _CENTRE, _BONE, _AHEAD_M = (np.array(column) for column in zip(*_layout(), strict=True))
PART_OF_BLOB = np.array([[part.name for part in PARTS].index(name) for name in _NAMES])


@dataclass(frozen=True)
class Blobs:
    """Vectors are float32 [xyz, frame, person, blob], with 1 for a `blob` that all share."""

    centre_m: Floats
    velocity_m_per_s: Floats
    bone: Floats  # unit vector along the bone
    trunk_m: Floats
    right: Floats
    forward: Floats
    up: Floats
    known: Bools  # [frame, person, blob]


def flesh_out(pose_m: Floats, velocity_m_per_s: Floats) -> Blobs:
    """The blobs of keypoints [frame, person, keypoint, xyz], which are NaN where unknown."""
    missing = np.isnan(pose_m[..., 0] + velocity_m_per_s[..., 0])
    pose_m, velocity_m_per_s = (
        np.moveaxis(np.where(missing[..., None], 0, values), -1, 0).astype(np.float32, order="C")
        for values in (pose_m, velocity_m_per_s)
    )
    up = _unit(_mix(pose_m, (_NECK - _PELVIS)[None]))
    forward = _unit(np.cross(up, _mix(pose_m, _RIGHT[None]), axis=0))
    needed = np.abs(_BONE) + np.abs(_RIGHT) + _NECK
    centre_m = _mix(pose_m, _CENTRE) + _AHEAD_M.astype(np.float32) * forward
    centre_m[2, ..., _NAMES == "floor image"] *= -1
    return Blobs(
        centre_m=centre_m,
        velocity_m_per_s=_mix(velocity_m_per_s, _CENTRE),
        bone=_unit(_mix(pose_m, _BONE)),
        trunk_m=_mix(pose_m, (_NECK + _PELVIS)[None] / 2),
        right=np.cross(forward, up, axis=0),
        forward=forward,
        up=up,
        known=_mix(missing.astype(np.float32), needed) == 0,
    )


def _mix(values: Floats, weights: Floats) -> Floats:
    """[..., blob] from values [..., keypoint] and weights [blob, keypoint]."""
    return (values.reshape(-1, values.shape[-1]) @ weights.T).reshape(*values.shape[:-1], -1)


def _unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt((vectors**2).sum(axis=0) + 1e-12)
