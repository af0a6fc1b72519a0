"""Labels on real people, and footage as real cameras leave it."""

from dataclasses import replace

import numpy as np
import pytest

import rfcalib
from rfcalib import PoseSettings
from rfcalib.poses.data.settings import Cast
from rfcalib.poses.filmed import cast_of
from rfcalib.poses.pipeline import label_detections, label_video
from rfcapture import Study, create_study
from rfrig.sim import people
from rfrig.sim.bulk import write_take
from rfrig.sim.footage import of_people, write_video
from rfrig.sim.room import Room
from rfrig.sim.script import Script
from tests.calibration.poses import scenes
from tests.calibration.poses.scenes import detections_of, error_mm, footage_of, ring, true_poses
from tests.calibration.poses.shelf import SCORING, errors_m, label_panoptic, label_shelf
from tests.calibration.poses.test_given import CAMERAS, detected, mmpose
from tests.calibration.poses.test_takes import calibrate
from tests.capture.drivers.takes import film


def untimed(footage):
    return replace(footage, sources=tuple(replace(s, timing="video") for s in footage.sources))


def mean_mm(poses, motion, shift_s=0.0):
    return np.nanmean(error_mm(poses.position_m[:, 0], motion.at(poses.time_ns / 1e9 + shift_s)))


@pytest.mark.parametrize("views", [range(5), (0, 2, 4), (0, 1), (1, 3)])
def test_the_radius_holds_real_errors_and_stays_useful(data, views):
    error_m, radius_m = (values[SCORING] for values in errors_m(*label_shelf(data, views)))
    assert (error_m < radius_m).sum() > 0.9 * np.isfinite(error_m).sum()
    assert np.nanmedian(radius_m) < 3 * np.nanmedian(error_m)


@pytest.mark.parametrize("missed", [(0, 0, 0, 0, 0), (10, 62, 72, 18, 23), (66, 32, 20, 62, 19)])
def test_real_videos_that_start_apart_are_as_good_as_synchronised_ones(data, missed):
    poses, truth_m = label_shelf(data, missed=missed)
    assert np.nanmean(errors_m(poses, truth_m)[0]) < (0.0506 if any(missed) else 0.0461)
    assert ("starts_s" in poses.details) == any(missed)


@pytest.mark.parametrize("moment", ["06859", "13007"])
def test_everyone_in_a_real_room_is_labelled_on_their_body_or_counted(data, moment):
    poses = label_panoptic(data, moment, 30)[1]
    assert len(poses.person_id) + poses.bystanders[-1] == 3
    assert poses.bystanders.all() or len(poses.person_id) == 3
    shoulders_m = np.linalg.norm(poses.position_m[:, :, 2] - poses.position_m[:, :, 5], axis=-1)
    assert np.nanmedian(shoulders_m, axis=0) == pytest.approx(0.34, abs=0.06)


def test_dim_videos_that_start_seconds_apart_are_labelled(tmp_path):
    person, late_s = scenes.walker(9), np.array([0, 1.3, 0.6, 2.1])
    room = Room().with_effects(["dim", "rolling-shutter"])
    footage = footage_of(ring(13, (640, 360))[:12:3], 5)
    footage = untimed(scenes.filmed(footage, [person], tmp_path, late_s, room=room))
    poses = label_video(footage, PoseSettings())
    found_s = np.array(list(poses.details["starts_s"].values()))
    assert np.ptp(found_s - late_s) < 0.11
    assert mean_mm(poses, person.motion, np.median(late_s - found_s)) < 70


@pytest.mark.parametrize("seed", range(3))
def test_a_wave_that_repeats_keeps_the_recorded_start(seed):
    person = people.walker(people.Body(), 20, np.random.default_rng(seed), "wave")
    footage = untimed(footage_of(ring()[:12:3], 15, seed=seed))
    detections = detections_of(footage, [person.motion], seed, noise_px=5)
    poses = label_detections(footage, detections, "", PoseSettings())
    assert "starts_s" not in poses.details
    assert mean_mm(poses, person.motion) < 30


def test_two_close_cameras_widen_the_radius_for_a_delay_that_they_cannot_see():
    motion, footage = scenes.walker(10).motion, untimed(footage_of(ring()[:2], 10))
    detections = detections_of(footage, [motion], late_s=[0, 0.08], noise_px=3)
    poses = label_detections(footage, detections, "", PoseSettings())
    errors_mm = error_mm(poses.position_m, true_poses([motion], poses.time_ns + 40_000_000))
    assert (errors_mm < 1000 * poses.error_m).sum() > 0.9 * np.isfinite(errors_mm).sum()


@pytest.mark.parametrize(("height_m", "labelled"), [(1.5, False), (1.75, True)])
def test_whoever_enters_after_the_subject_has_left_is_flagged(height_m, labelled):
    footage, rng = footage_of(ring(6), 14), np.random.default_rng(0)
    stays = []
    for body, (first, last) in ((people.Body(), (0, 40)), (people.Body(height_m), (70, 140))):
        seen = detections_of(footage, [people.walker(body, 16, rng).motion])
        stays.append(seen[(seen.frame >= first) & (seen.frame < last)])
    both = type(seen)(
        *(np.concatenate(pair) for pair in zip(*(vars(s).values() for s in stays), strict=True))
    )
    poses = label_detections(footage, both, "", PoseSettings(), Cast(named=1))
    known = np.isfinite(poses.position_m).any(axis=(1, 2, 3))
    assert known[2:38].all() and not poses.bystanders[2:38].any()
    assert poses.bystanders[72:].all() and known[72:].any() == labelled


def test_a_hole_in_a_video_moves_no_other_frame(tmp_path):
    study = create_study(tmp_path, simulated=True, cameras=1)
    rig = study.rig.model_copy(update={"radars": {}})
    take = write_take(study, "lab", Script(rig, 8, (scenes.walker(8),)))
    (whole,) = rfcalib.take_sources(take)
    pictures = {int(whole.time_ns[index]): image for index, image in whole.frames(gray=True)}
    content = bytearray(whole.paths[0].read_bytes())
    content[len(content) // 3 : len(content) // 3 + 8192] = bytes(8192)
    whole.paths[0].write_bytes(content)
    (holed,) = rfcalib.take_sources(take)
    shown = {int(holed.time_ns[index]): image for index, image in holed.frames(gray=True)}
    assert 30 < len(shown) < len(pictures) and max(shown) == max(pictures)
    assert all(np.array_equal(image, pictures[time_ns]) for time_ns, image in shown.items())


def test_gopro_chapters_are_one_video(run, tmp_path):
    for camera, names in {
        "left": ("GH010042", "GH020042"),
        "l'autre": ("GOPR0007", "GP010007"),
    }.items():
        (tmp_path / "videos" / camera).mkdir(parents=True)
        for name in names:
            film(tmp_path / "videos" / camera / f"{name}.MP4", 10)
    study = create_study(tmp_path / "study", cameras=0)
    run("rfcapture import --scene a", tmp_path / "videos", cwd=study.root)
    sources = *rfcalib.folder_sources(tmp_path / "videos"), *rfcalib.take_sources(study.takes()[0])
    assert [len(list(source.frames())) for source in sources] == [20] * 4
    assert all(np.ptp(np.diff(source.time_ns)) < 2e6 for source in sources)


def test_phones_at_30_and_60_hz_fill_every_frame(tmp_path):
    person, cameras = scenes.walker(1), ring(13, (640, 360))[:6:3]
    for camera, fps in zip(cameras, (60, 30), strict=True):
        pictures = of_people(camera, [person], np.arange(fps) / fps)
        write_video(tmp_path / f"{camera.name}.mkv", pictures, camera.size, fps)
    poses = rfcalib.poses_from_folder(tmp_path, cameras)
    assert len(poses.time_ns) == 30
    assert np.isfinite(poses.position_m[3:]).any(axis=(1, 2, 3)).all()


def test_an_area_for_a_new_room_leaves_the_old_rooms_labels(run, tmp_path, monkeypatch):
    calibrate(monkeypatch, CAMERAS, "true")
    root = create_study(tmp_path / "study", cameras=13).root
    rig, folder = (root / "rig.toml").read_text(), detected(tmp_path, mmpose)

    def people_with(area):
        (root / "rig.toml").write_text(rig + area)
        report = rfcalib.label_study(Study.find(root))
        return [take["people"] for take in report["takes"].values()]

    run("rfcapture import --scene old --keypoints", folder, cwd=root)
    elsewhere = "x_m = [10, 12]\ny_m = [10, 12]\n"
    assert people_with("[area]\nx_m = [-3, 3]\ny_m = [-3, 3]\n") == [1]
    assert people_with(f"[area]\n{elsewhere}") == [1]
    study = Study.find(root)
    film(tmp_path / "cam00.mkv", 3)
    run("rfcapture import --scene new cam00.mkv --study", root, cwd=tmp_path)
    assert cast_of(
        study, study.take("old/1"), rfcalib.ensure_poses(study, study.take("old/1"))
    ).area == ((-3, 3), (-3, 3))
