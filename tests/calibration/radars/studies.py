"""Small simulated studies with one radar, whose rig.toml need not tell the truth."""

import re
import shutil

import numpy as np
from scipy.spatial.transform import Rotation

from rfcalib import Poses, RadarPlacement, poses_path
from rfcapture import create_study
from rfcapture.rig import save_snapshot
from rfrig.sim.bulk import write_take
from rfrig.sim.room import Room
from rfrig.sim.script import Script, true_mountings
from rfrig.sim.truth import exact_poses, load_truth


def small_study(folder):
    """The study, and its rig with the horizontal radar alone, at one loop."""
    study = create_study(folder, simulated=True, cameras=0)
    radar = study.rig.radars["horizontal"]
    radar.config.write_text(re.sub(r"numLoops = \d+", "numLoops = 1", radar.config.read_text()))
    return study, study.rig.model_copy(update={"radars": {"horizontal": radar}})


def changed(rig, **fields):
    radars = {name: radar.model_copy(update=fields) for name, radar in rig.radars.items()}
    return rig.model_copy(update={"radars": radars})


def turned(rig, degrees):
    axis = Rotation.from_euler("z", degrees, degrees=True).apply(rig.radars["horizontal"].axis)
    return changed(rig, axis=tuple(axis.tolist()))


def record(study, rig, people, seconds, *, says=None, late_s=0.0, scene="lab", room=None):
    """A take by `rig` and its true radar. It claims the rig `says`; its radar's clock is late."""
    take = write_take(
        study, scene, Script(rig, seconds, tuple(people), room=room or Room()), true_labels=True
    )
    poses = Poses.load(poses_path(study, take))
    true_m = load_truth(study, take).poses_at(poses.time_ns + round(late_s * 1e9))
    exact_poses(true_m, poses.time_ns, "labels").save(poses_path(study, take))
    if says:
        shutil.rmtree(take.path / "rig")
        save_snapshot(says, take.path / "rig")
    mounting = true_mountings(rig)["horizontal"]
    return study.take(take.id), RadarPlacement(mounting.translation_m, mounting.rotation[:, 0])


def error_m(found, truth):
    """The largest distance in the heatmap, over the area in which people walk."""
    points_m = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (0.3, 1.5)])
    return np.linalg.norm(found.to_heatmap(points_m) - truth.to_heatmap(points_m), axis=1).max()
