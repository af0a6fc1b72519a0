"""A file's unit and axes. Files often leave them out or misstate them, so the body is asked."""

from pathlib import Path

import numpy as np

from rfcapture.importing.point_tables import UNITS_M
from rfcore import skeleton as joint
from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.text import name_key

TO_Z_UP = {
    "z": np.eye(3),
    "y": np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]]),  # the inverse of what our TRC files do
    "-y": np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]),  # a camera's own frame
}
_BODY_M = (0.5, 2.8)  # the diagonal of a box around a person
_ANY_SKELETON_M = (0.05, 5.0)
_LYING_M = 0.5  # how thick a lying person is at most, and how high a bed


def unit_m(path: Path, position: Floats, stated: str | None, given: str | None) -> float:
    """Metres in the unit of `position` [..., keypoint, xyz]. Only m and mm are ever guessed."""
    box = np.linalg.norm(np.fmax.reduce(position, -2) - np.fmin.reduce(position, -2), axis=-1)
    size = float(np.median(box[box > 0])) if (box > 0).any() else 0.0
    low_m, high_m = _ANY_SKELETON_M if given else _BODY_M
    fitting = [unit for unit, metres in UNITS_M.items() if low_m <= size * metres <= high_m]
    named = name_key(given or stated or "")
    if unit := next((u for u in fitting if u == named or (not named and u != "cm")), None):
        return UNITS_M[unit]
    step = f"If they are {fitting[0]}, add --unit {fitting[0]}." if fitting else ""
    raise InputError(
        f"The person in {path} measures about {size:.4g} {named or 'units'} from end to end. "
        + (step or "Convert the file to m, cm or mm.")
    )


def up_axis(path: Path, body_m: Floats) -> str:
    """The key of `TO_Z_UP` for poses [pose, keypoint, xyz] of the 14 keypoints."""
    hips_m = body_m[:, [joint.R_HIP, joint.L_HIP]].mean(axis=1)
    trunk = _usual(body_m[:, joint.NECK] - hips_m)
    trunk /= np.linalg.norm(trunk) + 1e-9
    upright = [up for up in ("y", "z") if TO_Z_UP[up][2] @ trunk > np.sqrt(0.5)]
    if upright:
        # Someone who lies along y on a floor of z looks like someone who stands with y up.
        height_m, other_m = (body_m @ TO_Z_UP[up][2] for up in sorted("yz", key=upright[0].__ne__))
        low_m, high_m = _usual(np.c_[np.fmin.reduce(other_m, 1), np.fmax.reduce(other_m, 1)])
        may_lie = -0.1 < low_m < _LYING_M + 0.3 and high_m - low_m < _LYING_M
        grounded = abs(_usual(np.fmin.reduce(height_m, 1)[:, None])[0]) < 0.3
        if grounded or not may_lie:
            return upright[0]
    raise InputError(
        f"The poses in {path} do not show which axis points up. Say it with --up z, --up y or "
        "--up=-y."
    )


def check_handedness(path: Path, body_m: Floats) -> None:
    """Knees bend forwards. With left-handed axes they seem to bend back, and sides are swapped."""
    hips_m, knees_m, ankles_m = (
        body_m[:, pair]
        for pair in zip(range(joint.R_HIP, joint.L_HIP), range(joint.L_HIP, 14), strict=True)
    )
    ahead = np.cross(hips_m - ankles_m, (hips_m[:, 0] - hips_m[:, 1])[:, None])
    ahead /= np.linalg.norm(ahead, axis=-1, keepdims=True) + 1e-9
    bend_m = ((knees_m - (hips_m + ankles_m) / 2) * ahead).sum(axis=-1)
    if (bend_m < -0.06).sum() > max(10 * (bend_m > 0.06).sum(), 0.05 * bend_m.size):
        raise InputError(
            f"The knees in {path} bend backwards, so its axes are left-handed or its left and "
            "right are exchanged. Negate one horizontal axis, or correct the names."
        )


def _usual(values: Floats) -> Floats:
    """The median [column] of the whole rows of [row, column]; zeros if there are none."""
    whole = values[np.isfinite(values).all(axis=1)]
    return np.median(whole, axis=0) if len(whole) else np.zeros(values.shape[1])
