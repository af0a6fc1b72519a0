"""What really happened in a simulated take. Tests and scoring read it; the pipeline never does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rfcalib import Poses
from rfcapture import Study, Take
from rfcore.arrays import Floats, Ints
from rfcore.files import check_version, replacing
from rfcore.skeleton import KEYPOINTS
from rfrig.sim.motion import Motion

FORMAT_VERSION = 1
_MOTION, _TIMES = "position_m/", "time_ns/"


@dataclass(frozen=True)
class Truth:
    """The cameras' and radars' true places follow from the take's rig: see `script`."""

    origin_ns: int  # the reference time of scene time 0
    motions: Sequence[Motion]
    time_ns: Mapping[str, Ints]  # by device, [frame] of each frame in the take

    def poses_at(self, time_ns: Ints) -> Floats:
        """[frame, person, keypoint, xyz] in the world frame at reference times [frame]."""
        poses_m = [motion.at((time_ns - self.origin_ns) / 1e9) for motion in self.motions]
        return np.reshape(poses_m, (len(poses_m), len(time_ns), len(KEYPOINTS), 3)).swapaxes(0, 1)

    def save(self, path: Path) -> None:
        arrays = {
            "format_version": FORMAT_VERSION,
            "origin_ns": self.origin_ns,
            "rate_hz": [motion.rate_hz for motion in self.motions],
            **{f"{_MOTION}{n}": motion.position_m for n, motion in enumerate(self.motions)},
            **{_TIMES + name: time_ns for name, time_ns in self.time_ns.items()},
        }
        with replacing(path) as partial:
            np.savez(partial, **arrays)  # type: ignore[arg-type]

    @classmethod
    def load(cls, path: Path) -> Truth:
        with np.load(path) as file:
            check_version(path, file["format_version"].item(), FORMAT_VERSION)
            return cls(
                int(file["origin_ns"]),
                [Motion(file[f"{_MOTION}{n}"], rate) for n, rate in enumerate(file["rate_hz"])],
                {key.removeprefix(_TIMES): file[key] for key in file if key.startswith(_TIMES)},
            )


def truth_path(study: Study, take: Take) -> Path:
    return study.root / "simulation" / f"{take.id}.npz"


def load_truth(study: Study, take: Take) -> Truth:
    return Truth.load(truth_path(study, take))


def exact_poses(position_m: Floats, time_ns: Ints, fingerprint: str = "") -> Poses:
    """True poses [frame, person, keypoint, xyz] as labels."""
    poses = Poses.of(position_m, time_ns, "simulator-truth")
    return replace(poses, error_m=0 * np.abs(position_m[..., 0]), fingerprint=fingerprint)
