"""A small study with video, whose labels are the truth but for some planted faults.

lab/0001  The left wrist is 60 cm too high at 1.2 s.
lab/0002  The right ankle is uncertain from 0.5 to 0.8 s. cam02 has no frames from 1 to 2 s.
lab/0003  It names no subject, so it is in no split. Somebody else is there from 1.0 to 1.4 s.
lab/0004  Its labels lie 1 m aside, so it is refused.
"""

from dataclasses import replace

import numpy as np

import rfcalib
import rfdataset
from rfcalib.poses import takes
from rfcapture import create_study
from rfcapture.streamfiles import StreamWriter, read_frames
from rfcore.skeleton import L_WRIST, R_ANKLE
from rfrig.sim.bulk import write_take
from rfrig.sim.script import Script, true_cameras
from rfrig.sim.truth import load_truth
from rfsync import time_grid
from tests.calibration.poses.scenes import walker
from tests.calibration.poses.test_takes import calibrate
from tools.benchmarks.capture_rigs import edit_rig

REFUSED = "lab/0004"


def label_by_truth(study, patch):
    def labels(study, take, *_):
        time_ns = time_grid(*take.span_ns)
        tenth = np.rint((time_ns - take.span_ns[0]) / 1e8)
        poses = rfcalib.Poses.of(load_truth(study, take).poses_at(time_ns), time_ns, "truth")
        poses.error_m[:], poses.views[:] = 0.05, 3
        if take.id == "lab/0001":
            poses.position_m[tenth == 12, 0, L_WRIST, 2] += 0.6
        elif take.id == "lab/0002":
            poses.error_m[(tenth >= 5) & (tenth <= 8), 0, R_ANKLE] = 0.3
        elif take.id == "lab/0003":
            poses.bystanders[(tenth >= 10) & (tenth <= 14)] = 1
        else:
            poses.position_m[..., 0] += 1
        return replace(poses, details={"settings": {}})

    calibrate(patch, true_cameras(study.rig), "true")
    patch.setattr(takes, "filmed_poses", labels)


def pause(stream):
    """Put a gap of a second behind a camera's tenth frame."""
    frames = read_frames(stream)
    late = np.arange(len(frames)) >= 10
    StreamWriter(stream).set_frames(
        frames["stamp_ns"] + late * 10**9, frames["counter"] + late * 10
    )


def build(folder, patch):
    def shrink(rig):
        del rig["radars"]["vertical"], rig["nodes"]["vertical"]
        for camera in rig["cameras"].values():
            camera["width"], camera["height"] = 320, 180

    study = edit_rig(create_study(folder, simulated=True, cameras=3, profile="one-loop"), shrink)
    for seed, subject in enumerate(["Anna-Lena Müller", "s2", None, "s2"]):
        seconds = 3.5 if seed == 3 else 2.5  # a shorter take's echoes are not checked
        script = Script(study.rig, seconds, (walker(seconds, seed),), seed=seed)
        write_take(study, "lab", script, subject, "walk")
    pause(study.take("lab/2").cameras["cam02"].folder)
    label_by_truth(study, patch)
    rules = rfdataset.SplitRules(test_subjects=["s2"])
    assert list(rfdataset.build(study, rules, workers=1, cell_m=0.1).failed) == [REFUSED]
    return study
