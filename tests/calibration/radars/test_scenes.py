"""Whole studies, through the command and `ensure_placement`."""

import json

import numpy as np
import pytest

import rfcalib
import rfdataset
from rfcalib.radars import fits
from rfcapture import create_study
from rfcore.errors import InputError
from rfrig.sim.motion import Motion
from rfrig.sim.people import Body, Person, seeded, walker
from rfrig.sim.room import Room
from rfrig.sim.truth import exact_poses
from tests.calibration.radars.studies import changed, error_m, record, small_study, turned
from tests.dataset.studies import peak_m


def walking(name, seconds):
    return [walker(Body.of(name), seconds + 2, seeded(name))]


def marking_time(seconds):
    """A walker on a treadmill."""
    (person,) = walking("treadmill", seconds)
    position_m = person.motion.position_m
    return [Person(person.body, Motion(position_m - position_m[:, 1:2] * [1, 1, 0]))]


def radar_of(study, take):
    return rfcalib.ensure_placement(study, take).radars["horizontal"]


def test_a_scene_without_a_tape_through_a_nudge(run, tmp_path, monkeypatch):
    study, rig = small_study(tmp_path / "mi estudio ñ")
    untaped, nudged = changed(rig, position_m=None, axis=None), turned(rig, 3)
    early, truth = record(study, rig, marking_time(3), 3, says=untaped)
    assert (
        "no take of one person walking" in run("rfcalib radars", cwd=study.root, exit_code=2).output
    )

    first, _ = record(study, rig, walking("a", 14), 14, says=untaped, late_s=0.3)
    second, _ = record(study, rig, walking("b", 4), 4, says=untaped, late_s=-0.6)
    stuck, moved = record(study, nudged, marking_time(3), 3, says=untaped)
    result = run("rfcalib radars", cwd=study.root, exit_code=2)
    assert f"The labels of {stuck.id} cannot" in result.stderr
    assert f"{first.id}: The times of radar 'horizontal' are corrected by -0." in result.stdout
    for take, offset_s in ((early, 0), (first, -0.3), (second, 0.6)):
        assert error_m(radar_of(study, take), truth) < 0.04
        assert radar_of(study, take).time_offset_ns == pytest.approx(offset_s * 1e9, abs=20e6)
    before = rfcalib.ensure_placement(study, second)
    assert before.radar_from_world.apply(np.zeros(3)) == pytest.approx([0, 3.6, 0], abs=0.1)

    # A walk after the nudge places the radar anew, for the takes on both sides of it.
    again, _ = record(study, nudged, walking("c", 14), 14, says=untaped)
    unlabelled, _ = record(study, nudged, marking_time(2), 2, says=untaped)
    rfcalib.poses_path(study, unlabelled).unlink()
    report = json.loads(run("rfcalib radars --json --scene LAB", cwd=study.root).stdout)["takes"]
    placed_by = [take["radars"]["horizontal"]["placed_by"] for take in report.values()]
    assert placed_by == [first.id] * 3 + [again.id] * 3
    assert "seems to have moved" in report[again.id]["notes"][0]
    for take in (stuck, again, unlabelled):
        assert error_m(radar_of(study, take), moved) < 0.04

    monkeypatch.setattr(fits, "find_echoes", None)  # every result is stored by now
    assert rfcalib.ensure_placement(study, second).fingerprint == before.fingerprint


def test_takes_in_place_use_the_tape_while_their_echoes_agree(tmp_path):
    study, rig = small_study(tmp_path)
    take, _ = record(study, rig, marking_time(3), 3)
    radar = radar_of(study, take)
    assert (radar.source, radar.position_m.tolist()) == ("taped", [0, -3.6, 1.05])

    stored = study.calibration_dir / "radars" / take.id / "horizontal.json"
    content = stored.read_bytes()
    stored.write_bytes(content[:50])
    radar_of(study, take)
    assert stored.read_bytes() == content

    poses = rfcalib.ensure_poses(study, take)
    shifted = exact_poses(poses.position_m + np.array([0.3, 0, 0]), poses.time_ns, "new")
    shifted.save(rfcalib.poses_path(study, take))
    with pytest.raises(InputError, match=r"with the mounting in rig\.toml"):
        radar_of(study, take)


def test_two_people_and_a_bystander_pass_the_check(tmp_path):
    study, rig = small_study(tmp_path)
    take, _ = record(study, rig, [*walking("a", 5), *walking("b", 5), *walking("c", 5)], 5)
    poses = rfcalib.ensure_poses(study, take)
    two = exact_poses(poses.position_m[:, :2], poses.time_ns, "two")
    two.bystanders[:] = 1
    two.save(rfcalib.poses_path(study, take))
    found = rfcalib.place_study(study)["takes"][take.id]["radars"]["horizontal"]
    assert 0.3 < found["on_body"] < 0.98
    assert found["time_offset_ns"] == 0


def test_the_command_names_what_is_missing(run, tmp_path):
    assert "rfcapture init" in run("rfcalib radars", cwd=tmp_path, exit_code=2).output
    study, rig = small_study(tmp_path)
    assert "rfcapture record" in run("rfcalib radars", cwd=tmp_path, exit_code=2).output
    assert not study.calibration_dir.exists()
    record(study, rig, marking_time(1), 1)
    assert "'lab'?" in run("rfcalib radars --scene lab1", cwd=tmp_path, exit_code=2).output
    assert "need --reflector" in run("rfcalib radars --range 5", cwd=tmp_path, exit_code=2).output


def test_a_single_chip_radar_needs_its_tape(tmp_path):
    study = create_study(tmp_path, "single-chip", simulated=True, cameras=0)
    take, truth = record(study, study.rig, walking("a", 9), 9, late_s=0.2)
    radar = radar_of(study, take)
    assert radar.source == "walk and tape"
    assert radar.time_offset_ns == pytest.approx(-0.2e9, abs=25e6)
    assert error_m(radar, truth) < 0.2  # eight uncalibrated channels squint by a degree or two

    untaped = changed(study.rig, position_m=None, axis=None)
    take, _ = record(study, study.rig, walking("a", 9), 9, says=untaped, scene="other")
    with pytest.raises(InputError, match="too wide"):
        radar_of(study, take)


def test_a_changed_tape_starts_a_new_placement_and_a_refusal_can_be_overruled(run, tmp_path):
    study, rig = small_study(tmp_path)
    walk, _ = record(study, rig, walking("a", 10), 10)
    moved = changed(rig, position_m=(0.5, -3.4, 1.05))
    still, truth = record(study, moved, [walker(Body(), 2, seeded(1), "stand")], 2)
    assert error_m(radar_of(study, still), truth) < 0.06
    assert radar_of(study, walk).source == "walk and tape"

    wrong, _ = record(study, rig, marking_time(3), 3, says=moved)
    line = "rfdataset build --split 100/0 --cell 0.5 --workers 1"
    said = run(line, cwd=study.root, exit_code=1).output
    assert f"{wrong.id}: The labels" in said
    assert (
        f"In 1 take(s) too little moves to check the labels against the echoes: {still.id}" in said
    )
    (study.root / "takes.csv").write_text(f"take,trust_placement\n{wrong.id},yes\n")
    assert "says trust_placement" in run(line, cwd=study.root).output
    takes = rfdataset.open(study.dataset_path).takes
    assert [take.trust_placement for take in takes] == [False, False, True]


def test_labels_of_a_wrong_scale_stop_the_scene(tmp_path):
    study, rig = small_study(tmp_path)
    take, _ = record(study, rig, walking("a", 14), 14)
    poses = rfcalib.ensure_poses(study, take)
    exact_poses(1.05 * poses.position_m, poses.time_ns, "long").save(
        rfcalib.poses_path(study, take)
    )
    with pytest.raises(InputError, match=r"about [45]% smaller than the labels say"):
        radar_of(study, take)


def test_a_later_walk_calibrates_the_channels_of_an_earlier_take(run, tmp_path):
    study, rig = small_study(tmp_path)
    room = Room().with_effects(["uncalibrated"])
    early, truth = record(study, rig, marking_time(3), 3, room=room)
    assert "is out of focus" in run("rfcalib radars", cwd=study.root, exit_code=2).output
    walk, _ = record(study, rig, walking("a", 14), 14, room=room)
    said = run("rfdataset build --split 100/0 --cell 0.1 --workers 1", cwd=study.root).output
    assert f"calibrated from the walk {walk.id}" in said
    assert error_m(radar_of(study, early), truth) < 0.06
    data = rfdataset.open(study.dataset_path)
    radar = data.takes[0].radars["horizontal"]
    assert (radar.channels_from, radar.coherence > 0.95) == (walk.id, True)
    found = data.read(data.array("take") == 0, ["heatmap_horizontal", "pose"])
    neck_m = rfdataset.heatmap_points(radar, found["pose"][:, 0, 1])
    assert np.median(np.abs(peak_m(data, found["heatmap_horizontal"][:, 0]) - neck_m)) < 0.2
