import json

import numpy as np
import pytest

import rfcapture
from rfcalib import Poses
from rfrig.sim.truth import load_truth


@pytest.fixture
def study(tmp_path):
    return rfcapture.create_study(tmp_path / "é study", simulated=True, cameras=2)


def test_true_labels_are_marked_and_scenes_and_subjects_differ(run, study):
    line = "rfrig simulate --scenes 2 --subjects ann,bo --seconds 1 --labels truth --baffle --json"
    made = json.loads(
        run(line, "--activity", "limping", "--activity", "fast", cwd=study.root).stdout
    )
    assert [(t["take"], t["subject"], t["activity"]) for t in made["takes"]] == [
        ("room1/0001", "ann", "limping"),
        ("room1/0002", "bo", "fast"),
        ("room2/0001", "ann", "limping"),
        ("room2/0002", "bo", "fast"),
    ]
    takes = study.takes()
    places = [take.rig.radars["horizontal"].position_m for take in takes]
    assert places[0] == places[1] != places[2] == places[3]
    thighs_m = []
    for take in takes:
        assert (take.simulated, take.tags, take.cameras) == (True, ("baffle",), {})
        assert len(take.radars["vertical"].open()) in (18, 19, 20)
        poses = Poses.load(study.poses_dir / f"{take.id}.npz")
        assert poses.source == "simulator-truth"
        true_m = load_truth(study, take).poses_at(poses.time_ns)
        assert np.allclose(poses.position_m, true_m, atol=1e-5)
        thighs_m.append(np.linalg.norm(true_m[0, 0, 8] - true_m[0, 0, 9]))
    assert thighs_m[0] == pytest.approx(thighs_m[2], abs=1e-4)
    assert thighs_m[0] != pytest.approx(thighs_m[1], abs=1e-3)


def test_clips_are_performed_under_their_own_activity(run, study, data):
    line = "rfrig simulate --seconds 1 --labels truth --activity sit_stand --people 2 --clips"
    run(line, data / "motion" / "test", cwd=study.root)
    (take,) = study.takes()
    assert [activity.name for activity in take.activities] == ["sit_stand"]
    assert Poses.load(study.poses_dir / f"{take.id}.npz").position_m.shape == (10, 2, 14, 3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--activity limp", "Did you mean 'limping'?"),
        ("--seconds 1e6", "1 to 900 s"),
        ("--scenes ../up", "cannot name a folder"),
        ("--takes 20000", "1 to 10,000"),
    ],
)
def test_a_bad_plan_is_refused_and_writes_nothing(run, study, options, cause):
    assert cause in run(f"rfrig simulate {options}", cwd=study.root, exit_code=2).output
    assert not study.recordings_dir.exists()


def test_a_real_study_gets_no_simulated_takes(run, tmp_path):
    rfcapture.create_study(tmp_path)
    assert "--simulated" in run("rfrig simulate", cwd=tmp_path, exit_code=2).output
