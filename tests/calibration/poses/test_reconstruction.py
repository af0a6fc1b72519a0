"""From simulated 2D detections to labels: people, cameras at fault, and error estimates."""

from dataclasses import replace

import numpy as np
import pytest

from rfcalib.poses.data.detections import Detections
from rfcalib.poses.reconstruct.reconstruction import reconstruct
from rfcore.errors import InputError
from rfcore.skeleton import L_SHOULDER, NECK, R_SHOULDER
from rfrig.sim.motion import Motion
from tests.calibration.poses import scenes
from tests.calibration.poses.scenes import (
    detections_of,
    error_mm,
    footage_of,
    ring,
    true_poses,
    turned,
)

FAULTS = {"noise_px": 3, "outliers": 0.05, "missing": 0.1, "swapped": 0.1}
MOTION = scenes.walker(12).motion


def standing(x_m, y_m):
    return Motion(MOTION.position_m[[60, 60]]).centred().moved(shift_m=(x_m, y_m))


def mean_mm(poses, motion=MOTION):
    return np.nanmean(error_mm(poses.position_m[:, :1], true_poses([motion], poses.time_ns)))


def left_out(poses):
    figures = poses.details["cameras"].items()
    return {n: since for n, own in figures if (since := own["left_out_from_s"]) is not None}


@pytest.mark.parametrize(("count", "limit_mm"), [(13, 9), (4, 20), (2, 40)])
def test_free_running_cameras_give_labels_within_their_stated_error(count, limit_mm):
    footage = footage_of(ring()[::3][:count] if count < 13 else ring(), 12)
    faults = FAULTS if count > 2 else {"noise_px": 3}
    poses = reconstruct(footage, detections_of(footage, [MOTION], **faults))
    errors_mm = error_mm(poses.position_m, true_poses([MOTION], footage.time_ns))
    known = np.isfinite(errors_mm)
    assert known.mean() > 0.9
    assert errors_mm[known].mean() < limit_mm
    assert np.mean(errors_mm[known] < 1000 * poses.error_m[known]) > 0.95
    assert ((poses.views >= 2) == known).all()
    shoulders_m = poses.position_m[:, :, [R_SHOULDER, L_SHOULDER]]
    np.testing.assert_allclose(poses.position_m[:, :, NECK], shoulders_m.mean(axis=2))
    assert poses.notes == ()


@pytest.mark.parametrize(("count", "closest_m"), [(13, 0.4), (13, 0.0), (6, 0.4)])
def test_three_people_keep_their_identities_through_a_minute_of_crossings(count, closest_m):
    motions = [person.motion for person in scenes.crossing_walkers(60, closest_m=closest_m)]
    footage = footage_of(ring(count), 60)
    poses = reconstruct(footage, detections_of(footage, motions, **FAULTS))
    true_m = true_poses(motions, footage.time_ns)
    apart_m = np.linalg.norm(true_m[:, 0, NECK] - true_m[:, 1, NECK], axis=1)
    assert np.count_nonzero((apart_m[1:] < 0.5) & (apart_m[:-1] >= 0.5)) >= 4
    assert scenes.identity_switches(poses.position_m, true_m) == 0
    who = scenes.nearest_person(poses.position_m, true_m)[300]
    assert np.nanmean(error_mm(poses.position_m, true_m[:, who])) < 15
    assert np.isfinite(poses.position_m).mean() > 0.98


def test_a_bystander_is_counted_and_not_labelled():
    footage = footage_of(ring(), 6)
    detections = detections_of(footage, [standing(3.0, 3.0), MOTION], **FAULTS)
    poses = reconstruct(footage, detections)
    assert poses.position_m.shape[1] == 1
    assert mean_mm(poses) < 10
    assert poses.bystanders.mean() > 0.95
    assert poses.notes == ("Bystanders seen and not labelled: 1.",)


def test_the_capture_area_and_the_count_choose_the_subjects():
    footage, motions = footage_of(ring(), 3), [standing(-1, 0), standing(1, 0)]
    detections = detections_of(footage, motions, **FAULTS)
    assert len(reconstruct(footage, detections).person_id) == 2
    one = reconstruct(footage, detections, people=1)
    assert (len(one.person_id), one.bystanders.max()) == (1, 1)
    inside = reconstruct(footage, detections, area=((0, 2), (-1, 1)))
    assert len(inside.person_id) == 1
    assert mean_mm(inside, motions[1]) < 10
    nobody = reconstruct(footage, detections, area=((5, 6), (5, 6)))
    assert nobody.position_m.shape == (30, 0, 14, 3)
    assert nobody.bystanders.max() == 2


def test_someone_who_vanishes_and_returns_is_one_person_with_a_gap():
    footage = footage_of(ring(6), 10)
    detections = detections_of(footage, [MOTION], **FAULTS)
    poses = reconstruct(footage, detections[(detections.frame < 30) | (detections.frame >= 60)])
    known = np.isfinite(poses.position_m).any(axis=(1, 2, 3))
    assert poses.position_m.shape[1] == 1
    assert known.tolist() == [True] * 30 + [False] * 30 + [True] * 40
    assert mean_mm(poses) < 15


def test_hidden_delays_are_corrected_and_reported():
    footage, late_s = footage_of(ring(6), 12), np.array([0, 0.15, 0, 0, 0.06, 0])
    poses = reconstruct(footage, detections_of(footage, [MOTION], late_s=late_s, **FAULTS))
    found_s = [figures["delay_s"] for figures in poses.details["cameras"].values()]
    assert found_s == pytest.approx(late_s, abs=0.005)
    assert mean_mm(poses) < 14
    assert len(poses.notes) == 1
    assert "cam01 +1" in poses.notes[0]


@pytest.mark.parametrize(
    ("count", "degrees"),
    [(13, (0.7, 0, 0)), (13, (0, 3, 0)), (13, (0, 0, 8)), (13, (0, 15, 0)), (4, (2, 0, 0))],
)
def test_a_bumped_camera_is_left_out_by_name(count, degrees):
    footage = footage_of(ring()[:: 13 // count][:count], 8)
    cameras = list(footage.cameras)
    cameras[1] = turned(cameras[1], degrees)
    poses = reconstruct(footage, detections_of(footage, [MOTION], cameras=cameras, **FAULTS))
    assert left_out(poses) == {cameras[1].name: 0}
    assert poses.notes[0].startswith(f"{cameras[1].name} is left out: ")
    assert mean_mm(poses) < (9 if count == 13 else 30)


def test_a_wrong_focal_length_is_noticed():
    footage = footage_of(ring(), 8)
    cameras = list(footage.cameras)
    cameras[5] = replace(cameras[5], matrix=cameras[5].matrix * [1.15, 1.15, 1])
    poses = reconstruct(footage, detections_of(footage, [MOTION], cameras=cameras, **FAULTS))
    assert left_out(poses) == {"cam05": 0}


def test_a_camera_bumped_during_the_take_serves_until_then():
    footage = footage_of(ring(8), 12)
    cameras = [turned(c, (1.5 * (c.name == "cam02"), 0, 0)) for c in footage.cameras]
    before = detections_of(footage, [MOTION], **FAULTS)
    after = detections_of(footage, [MOTION], cameras=cameras, **FAULTS)
    parts = vars(before[before.frame < 65]), vars(after[after.frame >= 65])
    poses = reconstruct(
        footage, Detections(*(np.concatenate([p[k] for p in parts]) for k in parts[0]))
    )
    assert list(left_out(poses)) == ["cam02"]
    assert 3 < left_out(poses)["cam02"] <= 6.5
    assert (poses.views[:30].max(), poses.views[66:].max()) == (8, 7)


@pytest.mark.parametrize(
    "order",
    [
        [1, 0],
        [1, 0, 2],
        [1, 0, 2, 3],
        [0, 2, 4, 1, 3, 5],
        [int(n) for n in sorted(map(str, range(13)))],
    ],
)
def test_cameras_in_the_wrong_order_are_refused(order):
    footage = footage_of(ring(len(order)), 8)
    detections = detections_of(footage, [MOTION], cameras=[footage.cameras[n] for n in order])
    with pytest.raises(InputError, match="Check that the calibration is this rig's"):
        reconstruct(footage, detections)


def test_an_empty_room_gives_no_people():
    poses = reconstruct(footage_of(ring(4), 2), Detections.of([]))
    assert poses.position_m.shape == (20, 0, 14, 3)
    assert poses.notes == ("Nobody was found in the capture area.",)
