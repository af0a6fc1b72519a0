"""The placement that holds for each take of a study."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rfcalib.radars.placement import Placement, RadarPlacement, radar_frame
from rfcore.errors import InputError
from rfcore.files import fingerprint

if TYPE_CHECKING:
    from rfcapture import Study, Take


def ensure_placement(study: Study, take: Take) -> Placement:
    """The radars of `take`, as taped in the rig it was recorded with."""
    radars = {}
    for name in take.radars:
        config = take.rig.radars[name]
        if config.position_m is None or config.axis is None:
            raise InputError(f"Radar '{name}' has no position_m and axis in rig.toml.")
        axis = np.array(config.axis, dtype=float)
        radars[name] = RadarPlacement(np.array(config.position_m), axis / np.linalg.norm(axis))
    radar_from_world = radar_frame(next(iter(radars.values())), np.zeros(3))
    digest = fingerprint({name: radar.to_dict() for name, radar in radars.items()})
    return Placement(radars, radar_from_world, digest)
