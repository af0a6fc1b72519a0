"""A lab's measured poses through a build."""

import numpy as np

import rfdataset
from rfcapture import create_study
from rfrig.sim.bulk import write_take
from rfrig.sim.script import Script, true_mountings
from rfrig.sim.truth import load_truth
from tests.calibration.poses.scenes import walker
from tests.capture.importing.mocap import write_trc, y_up


def test_a_trc_file_that_starts_late_labels_the_heatmaps(run, tmp_path):
    study = create_study(tmp_path / "study", simulated=True, cameras=0, profile="one-loop")
    person = walker(14, seed=3)
    take = write_take(study, "lab", Script(study.rig, 14, (person,)))
    pose_m = person.motion.at(0.7 + np.arange(13 * 120) / 120)
    file = write_trc(tmp_path / "walk.trc", 1e3 * y_up(pose_m), 120, "mm")
    run("rfcapture import --take lab/1 --poses", file, cwd=study.root)
    said = run("rfdataset build --split 100/0 --cell 0.2 --workers 1", cwd=study.root).output
    assert "measured poses are corrected by +0.6" in said or "corrected by +0.7" in said

    data = rfdataset.open(study.dataset_path)
    found = data.read(fields=["pose", "time_ns"])
    true_m = load_truth(study, take).poses_at(found["time_ns"])
    for name, mounting in true_mountings(take.rig).items():
        x, y, z = np.moveaxis(mounting.inverse().apply(true_m), -1, 0)
        placed_m = rfdataset.heatmap_points(data.takes[0].radars[name], found["pose"])
        assert np.linalg.norm(placed_m - np.stack([np.hypot(y, z), x], -1), axis=-1).mean() < 0.03
