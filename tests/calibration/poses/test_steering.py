"""The detector on video of mannequins, whose true keypoints are known."""

from dataclasses import replace

import numpy as np
import pytest

from rfcalib import PoseSettings
from rfcalib.poses.detect.steering import detect_steered
from rfcalib.poses.detect.weights import load_weights
from rfcalib.poses.pipeline import label_video
from rfcalib.poses.reconstruct.reconstruction import reconstruct
from rfrig.sim.motion import Motion
from tests.calibration.poses import scenes
from tests.calibration.poses.scenes import error_mm, filmed, footage_of, ring, true_poses, turned

SIZE = (960, 540)


def test_a_few_views_a_frame_give_accurate_labels(tmp_path):
    person = scenes.walker(3)
    footage = filmed(footage_of(ring(10, SIZE), 3), [person], tmp_path)
    detections = detect_steered(footage, load_weights(), views=5)
    looks = np.bincount(detections.camera)
    assert looks.sum() < 5.5 * 30
    assert looks.min() > 30 / 4
    poses = reconstruct(footage, detections)
    errors_mm = error_mm(poses.position_m, true_poses([person.motion], footage.time_ns))
    assert errors_mm.mean() < 25
    assert np.mean(errors_mm < 1000 * poses.error_m) > 0.9
    assert poses.notes == ()


def test_a_second_person_who_arrives_later_is_found(tmp_path):
    first, second = scenes.walker(4), scenes.walker(4, seed=3, name="second")
    position_m = second.motion.centred().position_m.copy()
    position_m[:50, :, 2] += 50
    second = replace(second, motion=Motion(position_m))
    footage = filmed(footage_of(ring(6, SIZE), 3.5), [first, second], tmp_path)
    poses = label_video(footage, PoseSettings(views=4))
    true_m = true_poses([first.motion, second.motion], footage.time_ns)
    assert poses.position_m.shape == true_m.shape
    assert np.isnan(poses.position_m[:7, 1]).all()
    assert np.isfinite(poses.position_m[-10:]).mean() > 0.9
    assert np.nanmean(error_mm(poses.position_m, true_m)) < 45


@pytest.mark.parametrize("degrees", [90, 180])
def test_cameras_mounted_sideways_or_upside_down(tmp_path, degrees):
    person, cameras = scenes.walker(2), [turned(c, (0, 0, degrees)) for c in ring(4, (720, 720))]
    footage = filmed(footage_of(cameras, 2), [person], tmp_path)
    poses = label_video(footage, PoseSettings())
    errors_mm = error_mm(poses.position_m, true_poses([person.motion], footage.time_ns))
    assert np.isfinite(errors_mm[-8:]).mean() > 0.9
    assert np.nanmean(errors_mm) < 45


def test_people_shoulder_to_shoulder_do_not_borrow_each_others_limbs(tmp_path):
    first = scenes.walker(2)
    beside = replace(scenes.walker(2, name="second"), motion=first.motion.moved(shift_m=(0.4, 0.3)))
    footage = filmed(footage_of(ring(8, SIZE), 2), [first, beside], tmp_path)
    poses = label_video(footage, PoseSettings(views=5))
    true_m = true_poses([first.motion, beside.motion], footage.time_ns)
    assert scenes.identity_switches(poses.position_m, true_m) == 0
    who = scenes.nearest_person(poses.position_m, true_m)[-1]
    assert sorted(who) == [0, 1]
    assert np.nanmean(error_mm(poses.position_m, true_m[:, who])) < 35


def test_late_webcams_are_found_in_video(tmp_path):
    person, late_s = scenes.walker(5), np.array([0, 0.12, 0, 0, 0])
    footage = filmed(footage_of(ring(5, SIZE), 5), [person], tmp_path, late_s)
    figures = label_video(footage, PoseSettings()).details["cameras"].values()
    assert [own["delay_s"] for own in figures] == pytest.approx(late_s, abs=0.02)
