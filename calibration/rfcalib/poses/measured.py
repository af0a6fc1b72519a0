"""A take's poses from the measured ones that were imported into it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rfcalib.poses.data.poses import Poses
from rfcore.skeleton import Skeleton

if TYPE_CHECKING:
    from rfcapture.streams import PoseStream


def measured_poses(stream: PoseStream, skeleton: Skeleton, filmed: Poses | None) -> Poses:
    """At their own rate. With the take's `filmed` poses, in the world and on the clock of those."""
    position_m, error_m, joints = stream.arrays("position_m", "error_m", "joints")
    own = Skeleton(tuple(joints.tolist()))
    poses = Poses.of(position_m, stream.time_ns, stream.settings["source"], own)
    poses, error_s = replace(poses, error_m=error_m), float(np.median(stream.error_ns)) / 1e9
    if filmed is None:
        return replace(poses.on(skeleton), details={"time_error_s": error_s})
    from rfcalib.poses.registration import register

    found = register(poses, filmed, error_s)
    known_cm = {k: 100 * m for k, m in found.difference_m.items() if m is not None}
    note = (
        f"The measured poses are moved into the cameras' world, and by {found.shift_ns / 1e9:+.3f} "
        f"s. They differ from the model-labelled ones by {np.mean([*known_cm.values()]):.1f} cm: "
        f"{', '.join(f'{keypoint} {cm:.1f}' for keypoint, cm in known_cm.items())}."
    )
    time_ns = poses.time_ns + found.shift_ns
    # Whoever the cameras see beyond the measured people echoes without a label.
    seen = filmed.bystanders + np.isfinite(filmed.position_m).any(axis=(2, 3)).sum(axis=1)
    nearest = np.searchsorted(filmed.time_ns, time_ns).clip(max=len(seen) - 1)
    return replace(
        poses.on(skeleton),
        position_m=found.world_from_file.apply(poses.on(skeleton).position_m),
        time_ns=time_ns,
        bystanders=np.maximum(seen[nearest] - len(poses.person_id), 0),
        notes=(*filmed.notes, note),
        details={
            **filmed.details,
            "shift_s": found.shift_ns / 1e9,
            "difference_m": found.difference_m,
        },
    )
