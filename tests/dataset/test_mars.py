"""Real radar points and Kinect poses through the commands."""

import json
import lzma

import av
import numpy as np
import pytest

import rfdataset
from rfcapture.importing.point_tables import read_point_table
from rfcapture.importing.poses.files import read_pose_file
from tests.dataset import mars


@pytest.fixture(scope="module")
def release(data, tmp_path_factory):
    return mars.write_release(data, tmp_path_factory.mktemp("MARS"), (1, 4), [1])


def test_a_labs_files_give_a_model_that_beats_a_constant_pose(data, run, tmp_path):
    run("rfcapture init --preset point-cloud", cwd=tmp_path)
    for subject in (2, 3, 4):
        for movement in (5, 8):
            folder = tmp_path / f"{subject}-{movement}"
            points, kinect = mars.write_recording(data, folder, subject, movement, 400)
            line = f"rfcapture import --scene room --subject s{subject} --fps 10"
            run(line, f"radar={points}", "--poses", kinect, cwd=tmp_path)
    built = json.loads(run("rfdataset build --split 80/20 --workers 1 --json", cwd=tmp_path).stdout)
    assert (built["split_unit"], built["simulated_takes"], built["leak"]) == ("subject", 0, None)
    line = "rfdataset train-reference --minutes 0.15 --device cpu --json"
    report = json.loads(run(line, cwd=tmp_path).stdout)
    ours_m, constant_m = (
        report["splits"]["test"][who]["absolute_m"]["overall"] for who in ("model", "constant")
    )
    assert (report["model"], ours_m < 0.85 * constant_m) == ("rfpose-points", True)
    run("rfdataset predict room/1 --device cpu", cwd=tmp_path)
    with av.open(str(tmp_path / "predicted.mp4")) as movie:
        assert sum(1 for _ in movie.decode(video=0)) == 400


def test_the_release_keeps_its_joints_and_its_published_split_is_leaky(
    data, release, run, tmp_path
):
    said = run("rfdataset import mars --split published -o m.zarr", release, cwd=tmp_path).output
    assert "subject1 has no kinect_data_train.csv" in said
    assert "Keeping each" not in said
    line = "rfdataset train-reference m.zarr --model mars-cnn --minutes 0.01 --device cpu -o run"
    for output in (said, run(line, cwd=tmp_path).output):
        assert "LEAKY" in output
    assert "LEAKY" in run("rfdataset evaluate m.zarr --run run --save p.npz", cwd=tmp_path).output
    test = json.loads((tmp_path / "run/metrics.json").read_text())["splits"]["test"]
    assert "both sides" in test["leak"]

    subjects = [mars.load(data, number) for number in (1, 4)]
    true_m = np.concatenate(
        [s["pose_m"][(s["split"] == 2) & (s["movement"] == 1)] for s in subjects]
    )
    true_m = np.delete(true_m, [7, 11, 21, 22, 23, 24], axis=1)
    saved = np.load(tmp_path / "p.npz")
    stored_m = rfdataset.open(tmp_path / "m.zarr").read(saved["sample"], ["pose"])["pose"]
    np.testing.assert_allclose(stored_m[:, 0], true_m, atol=1e-4)
    error_m = np.abs(saved["pose_m"][:, 0] - true_m).mean()
    assert error_m == pytest.approx(test["model"]["per_axis_m"]["overall"], abs=1e-4)


def test_the_releases_own_files_are_read(data, tmp_path):
    for packed in (data / "radar/MARS/original").glob("*.xz"):
        (tmp_path / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    subject = mars.load(data, 4)
    tested = subject["split"] == 2
    table = read_point_table(next(tmp_path.glob("*radar*")))
    np.testing.assert_allclose(
        table.clouds.points, subject["points"][tested.repeat(subject["count"])], atol=1e-4
    )
    poses = read_pose_file(next(tmp_path.glob("*kinect*")))
    np.testing.assert_allclose(poses.position[:, 0], subject["pose_m"][tested], atol=1e-4)
