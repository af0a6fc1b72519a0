"""Where the simulated cameras and radars really are."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from rfcalib import Camera
from rfcore.arrays import Floats
from rfcore.rigid import Rigid
from rfrig.sim.people import seeded
from rfrig.sim.vectors import UP, square_to, unit

RING_RADIUS_M = 4.0
WALL_M = 4.8
"""The room's four walls stand this far from the origin."""

TAPE_ERROR_M, TAPE_ERROR_RAD = 0.01, np.radians(0.5)


def camera_ring(sizes: Mapping[str, tuple[int, int]]) -> tuple[Camera, ...]:
    """Cameras of these names and (width, height), evenly round the room and facing its middle."""
    cameras = []
    for index, (name, (width, height)) in enumerate(sizes.items()):
        rng = seeded("camera", index)
        # A few cameras stand closer together, so that neighbours see the same side of a board.
        angle_rad = 2 * np.pi * (index + rng.uniform(0.1, 0.4)) / max(len(sizes), 6)
        centre_m = RING_RADIUS_M * np.array([np.sin(angle_rad), -np.cos(angle_rad), 0])
        centre_m[2] = rng.uniform(2.0, 2.6)
        forward = unit(0.8 * UP + rng.uniform(-0.12, 0.12, 3) - centre_m)
        down = square_to(rng.uniform(-0.03, 0.03, 3) - UP, forward)
        rotation = np.stack([np.cross(down, forward), down, forward])
        focal_px = width * rng.uniform(0.64, 0.7)
        x, y = np.array([width, height]) * rng.uniform(0.49, 0.51, 2)
        cameras.append(
            Camera(
                name=name,
                size=(width, height),
                matrix=np.array([[focal_px, 0, x], [0, focal_px, y], [0, 0, 1]]),
                distortions=np.array([rng.uniform(-0.18, -0.1), rng.uniform(0.02, 0.04), 0, 0, 0]),
                fisheye=False,
                camera_from_world=Rigid(rotation, -rotation @ centre_m),
            )
        )
    return tuple(cameras)


def mounting(position_m: Sequence[float] | Floats, axis: Sequence[float] | Floats) -> Rigid:
    """`world_from_array` of a radar whose array lies along `axis` and faces the room's middle."""
    position_m, axis = np.array(position_m, float), unit(np.array(axis, float))
    boresight = square_to(-position_m * [1, 1, 0], axis)
    return Rigid(np.stack([axis, boresight, np.cross(axis, boresight)], axis=1), position_m)


def true_mounting(taped_m: Sequence[float], taped_axis: Sequence[float]) -> Rigid:
    """Where a radar really is when a tape measure says this."""
    rng = seeded("mounting", *map(float, (*taped_m, *taped_axis)))
    axis = unit(np.array(taped_axis, float))
    tilt = Rotation.from_rotvec(TAPE_ERROR_RAD * square_to(rng.normal(size=3), axis))
    return mounting(np.array(taped_m) + TAPE_ERROR_M * unit(rng.normal(size=3)), tilt.apply(axis))
