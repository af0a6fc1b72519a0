"""A simulated study's results against its truth."""

from dataclasses import dataclass

import numpy as np

import rfdataset
from rfcapture import Study, Take
from rfcore.arrays import Floats
from rfcore.rigid import Rigid
from rfrig.sim.script import true_mountings
from rfrig.sim.truth import load_truth
from rfrig.sim.vectors import UP, square_to


@dataclass(frozen=True)
class TimeErrors:
    """The worst frame of any stream."""

    camera_s: float
    radar_s: float


def time_errors(study: Study, take: Take) -> TimeErrors:
    true_ns = load_truth(study, take).time_ns
    camera_s, radar_s = (
        max((np.abs(s.time_ns - true_ns[name]).max() / 1e9 for name, s in kind.items()), default=0)
        for kind in (take.cameras, take.radars)
    )
    return TimeErrors(camera_s, radar_s)


def label_errors_m(study: Study, take: Take) -> Floats:
    """[sample, keypoint] of a one-person take, as the dataset stores them: in the radar frame."""
    data = rfdataset.open(study.dataset_path)
    row = [record["id"] for record in data.attrs["takes"]].index(take.id)
    labels = data.read(data.array("take") == row, ["pose", "pose_time_ns"])
    true_m = true_radar_from_world(take).apply(
        load_truth(study, take).poses_at(labels["pose_time_ns"])
    )
    return np.linalg.norm(labels["pose"][:, 0] - true_m[:, 0], axis=-1)


def true_radar_from_world(take: Take) -> Rigid:
    first = next(iter(true_mountings(take.rig).values()))
    x = square_to(first.rotation[:, 0], UP)
    floor_m = first.translation_m * [1, 1, 0]
    return Rigid(np.stack([x, np.cross(UP, x), UP], axis=1), floor_m).inverse()
