"""The products that are built on request, the sample rate, and the way back to raw frames."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import xarray

import rfcalib
import rfdataset
import rfradar
from rfcapture import Study
from rfcore.errors import InputError
from rfrig.sim.bulk import Plan, simulate
from rfrig.sim.script import true_cameras
from rfrig.sim.truth import load_truth
from tests.calibration.poses.test_takes import calibrate
from tests.dataset.studies import chip_study, contents
from tests.radar.scenes import direct_sum

PRODUCTS = "heatmap,cube,complex-heatmap,rad,pose2d,box2d"


@pytest.fixture(scope="module")
def made(tmp_path_factory, run):
    """Two people at 4 Hz. The second take's calibration lacks the first camera."""
    study = chip_study(tmp_path_factory.mktemp("products"), cameras=3)
    plan = Plan(subjects=["ann", "bob"], seconds=2, true_labels=True, effects=[])
    first, second = simulate(study, plan)
    (study.root / "subjects.csv").write_text("subject,consent\nann,yes\nbob,yes\n")
    cameras = [replace(c, name=f"zzmark{n}") for n, c in enumerate(true_cameras(study.rig))]
    cameras[2] = replace(cameras[2], size=(cameras[2].size[0], cameras[2].size[1] // 2))
    with pytest.MonkeyPatch.context() as patch:
        calibrate(patch, cameras, "all")
        every, patched = rfcalib.ensure_cameras(), {first.id: "all", second.id: "two"}
        patch.setattr(rfcalib, "uses_cameras", lambda *_: True)
        patch.setattr(
            rfcalib,
            "ensure_cameras",
            lambda _, take: type(every)(
                cameras=cameras[take.id == second.id :], fingerprint=patched[take.id]
            ),
        )
        line = f"rfdataset build --workers 1 --split 50/50 --cell 0.25 --products {PRODUCTS}"
        run(f"{line} --rate 4", cwd=study.root)
    return study, cameras


@pytest.fixture
def bare(made, tmp_path):
    """Its dataset is the only copy of both takes."""
    study = Study(shutil.copytree(made[0].root, tmp_path / "study"))
    shutil.rmtree(study.recordings_dir / "room1")
    return study


def test_complex_heatmaps_are_the_direct_sum_of_the_sample_s_raw_frames(made):
    study, _ = made
    data = rfdataset.open(study.dataset_path, "test")
    raw, sample = data.raw_frames(2), data[2]
    (stream,) = study.take(data.takes[sample["take"]].id).radars.values()
    assert raw.index[1] == np.abs(stream.time_ns - sample["time_ns"]).argmin()
    np.testing.assert_array_equal(raw.frames, stream.open()[raw.index[1] - 1 : raw.index[1] + 2])

    # The direct sum does not undo the motion between transmitters, so it only nearly agrees.
    maps, profile = sample[data.fields_of("complex_heatmap")[0]], raw.capture.profile
    imager = rfradar.Imager(profile, data.array("depth"), data.array("across"))
    rows, columns = np.unravel_index(np.argsort(-np.abs(maps[0]), axis=None)[:20], imager.shape)
    cells = imager.depth_m[rows], imager.across_m[columns]
    for lag, change in enumerate(np.diff(raw.frames[:, 1], axis=0)):
        exact = direct_sum(profile, change, imager.channels, imager.window, *cells)
        found = maps[lag, rows, columns]
        assert np.real(np.vdot(exact, found)) > 0.8 * np.linalg.norm(exact) * np.linalg.norm(found)
    magnitude = rfdataset.to_magnitude(sample[data.heatmap_fields[0]])
    np.testing.assert_allclose(np.abs(maps), magnitude, rtol=0.01, atol=1e-4)


def test_what_is_not_the_room_in_a_tensor_is_where_the_person_is(made):
    data = rfdataset.open(made[0].dataset_path)
    (field,), (name,) = data.fields_of("rad"), data.radars
    found = data.read(fields=[field, "pose"])
    radar = xarray.open_datatree(data.path, engine="zarr")["radars"][name]
    rise_db = found[field][..., 2] - np.median(found[field][..., 2], axis=0).clip(min=10)
    cells = np.unravel_index(rise_db.reshape(len(data), -1).argmax(axis=1), rise_db.shape[1:])
    range_m, sine = radar["range"].values[cells[0]], radar["azimuth"].values[cells[1]]
    peak_m = range_m[:, None] * np.c_[np.sqrt(1 - sine**2), sine]
    body_m = rfdataset.heatmap_points(data.takes[0].radars[name], found["pose"][:, 0])
    assert np.median(np.linalg.norm(body_m - peak_m[:, None], axis=-1).min(axis=1)) < 0.2
    assert radar["elevation"].size == 8


def test_2d_labels_are_the_true_poses_through_opencv(made):
    study, cameras = made
    data = rfdataset.open(study.dataset_path)
    assert data.array("camera").tolist() == [camera.name for camera in cameras]
    for row, take in enumerate(study.takes()):
        found = data.read(data.array("take") == row, ["pose2d", "box2d", "pose_time_ns"])
        true_m = load_truth(study, take).poses_at(found["pose_time_ns"])
        assert np.isnan(found["pose2d"][:, :row]).all() and np.isnan(found["box2d"][:, :row]).all()
        for index, camera in list(enumerate(cameras))[row:]:
            local_m = camera.camera_from_world.apply(true_m).reshape(-1, 3)
            lens = camera.matrix, camera.distortions
            pixels = cv2.projectPoints(local_m, np.zeros(3), np.zeros(3), *lens)[0]
            pixels = pixels.reshape(*true_m.shape[:3], 2)
            assert np.abs(found["pose2d"][:, index] - pixels).mean() < 0.5
            inside = pixels.clip(0, np.subtract(camera.size, 1))
            box = np.concatenate([inside.min(axis=2), inside.max(axis=2)], axis=-1)
            assert np.abs(found["box2d"][:, index] - box).mean() < 0.5


def test_the_rate_is_kept_and_followed_without_the_raw_files(made, bare, run):
    report = json.loads(run("rfdataset build --json", cwd=bare.root).stdout)
    assert report["rate_hz"] == 4
    assert contents(bare.dataset_path) == contents(made[0].dataset_path)
    data = rfdataset.open(bare.dataset_path)
    assert data.sample_period_ns == data.attrs["sample_period_ns"] == 250_000_000
    steps_ns = np.diff(data.read(data.windows(3), ["time_ns"])["time_ns"])
    assert len(steps_ns) == len(data) - 4 and (steps_ns == 250_000_000).all()
    assert rfdataset.verify(data.path).ok
    with pytest.raises(InputError, match="A new sample rate needs the raw files"):
        rfdataset.build(bare, rate_hz=10)
    with pytest.raises(InputError, match="raw frames of room1/0001 are not in"):
        data.raw_frames(0)
    assert data.raw_frames(0, study=made[0].root).frames.shape[0] == 3

    (bare.root / "takes.csv").write_text("take,drop\nroom1/1,0-9\n")
    rfdataset.build(bare, products=PRODUCTS.split(",")[:-1])
    data = rfdataset.open(bare.dataset_path)
    assert "box2d" not in data.fields
    assert (
        np.isnan(data.array("pose2d")).all(axis=(1, 2, 3, 4)) == (data.array("take") == 0)
    ).all()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--rate 20", "gives 10 frames a second, too few for 20"),
        ("--rate 0", "Choose one from"),
        ("--rate nan", "Choose one from"),
        ("--products pose2d", "at least one product of the radars"),
    ],
)
def test_what_cannot_be_built_is_refused(made, run, words, cause):
    assert cause in run(f"rfdataset build {words}", cwd=made[0].root, exit_code=2).output


def test_a_release_has_the_rate_and_the_2d_labels_and_no_camera_s_name(bare, tmp_path):
    rfdataset.publish(bare, tmp_path / "out", "CC0-1.0")
    ours, theirs = rfdataset.open(bare.dataset_path), rfdataset.open(tmp_path / "out/out.zarr")
    for field in ("pose2d", "box2d", *ours.fields_of("rad"), *ours.fields_of("complex_heatmap")):
        np.testing.assert_equal(theirs.read(fields=[field]), ours.read(fields=[field]))
    assert rfdataset.verify(theirs.path).ok and theirs.sample_period_ns == 250_000_000
    assert "4 samples a second" in (tmp_path / "out/README.md").read_text()
    for file in filter(lambda path: path.is_file(), (tmp_path / "out").rglob("*")):
        assert b"zzmark" not in file.read_bytes(), file
