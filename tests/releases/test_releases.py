"""What a release stored opens whole today. Each archive is `write_study.py`'s study."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import zarr

import rfcalib
import rfcapture
import rfdataset
from tests.dataset.studies import contents
from tests.releases.write_study import POSE_RUN, STOPPED_RUN

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
FILMED, TRUTH_LABELLED, GONE = "lab1/0002", "lab3/0001", "lab2/0001"


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def study(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return rfcapture.Study.find(tmp_path / "study")


def arrays(path):
    """As zarr reads them, which shares no code with our reader."""
    members = zarr.open_group(path, mode="r").members(max_depth=None)
    return {name: node[...] for name, node in members if isinstance(node, zarr.Array)}


def assert_holds(stored, found):
    """Later releases may add to what was stored."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(value, found[key])
    elif isinstance(stored, list):
        for pair in zip(stored, found, strict=True):
            assert_holds(*pair)
    else:
        assert found == pytest.approx(stored, abs=1e-4)


def test_takes_calibration_poses_and_placement_open(study):
    """What a better method makes again stays near what was stored."""
    before = contents(study.recordings_dir), contents(study.calibration_dir / "cameras")
    board, filmed, labelled = study.takes()
    assert (board.is_board, filmed.id, labelled.id) == (True, FILMED, TRUTH_LABELLED)
    assert [len(stream) for stream in filmed.streams.values()] == [160, 80, 80, 80]
    assert filmed.radars["horizontal"].open()[:].shape == (160, 4, 3, 4, 32)
    assert rfcapture.take_health(filmed).verdict == "clean"
    assert len(rfcalib.ensure_cameras(study, filmed).cameras) == 3
    for take, source in ((filmed, "blazepose-full"), (labelled, "simulator-truth")):
        with np.load(rfcalib.poses_path(study, take)) as file:
            stored_m = file["position_m"]
        opened = rfcalib.Poses.load(rfcalib.poses_path(study, take))
        np.testing.assert_array_equal(opened.position_m, stored_m)
        poses = rfcalib.ensure_poses(study, take)
        assert poses.source == source
        assert np.nanmean(np.abs(poses.position_m - stored_m)) < 0.002
        placed = rfcalib.ensure_placement(study, take).radars["horizontal"]
        assert placed.position_m == pytest.approx(take.rig.radars["horizontal"].position_m, abs=0.1)
    assert (contents(study.recordings_dir), contents(study.calibration_dir / "cameras")) == before


def test_the_dataset_opens_verifies_and_exports(study, run):
    stored, data = arrays(study.dataset_path), rfdataset.open(study.dataset_path)
    for field, values in data.read(fields=set(data.fields) & set(stored)).items():
        np.testing.assert_array_equal(values, stored[field])
    assert data[0]["trd_cube"].shape == (64, 32, 4)
    attributes = dict(zarr.open_group(study.dataset_path, mode="r").attrs)
    assert_holds(attributes["takes"], data.attrs["takes"])
    assert rfdataset.verify(study.dataset_path).ok
    assert "367 samples from 8 takes" in run("rfdataset info", cwd=study.root).output
    assert "367 samples" in run("rfdataset export -o all.h5", cwd=study.root).output
    assert "corrected" not in run("rfdataset report", cwd=study.root).output


def test_a_rebuild_without_the_raw_takes_keeps_every_value(study):
    stored, splits = arrays(study.dataset_path), (study.root / "splits.toml").read_text()
    for folder in ("recordings/lab1", "recordings/lab3", "poses"):
        shutil.rmtree(study.root / folder)
    report = rfdataset.build(study)
    assert not (report.failed or report.computed_rows)
    assert any(GONE in note for note in report.notes)
    rebuilt = arrays(study.dataset_path)
    for name, values in stored.items():
        np.testing.assert_array_equal(rebuilt[name], values, err_msg=name)
    assert rfdataset.verify(study.dataset_path).ok
    assert (study.root / "splits.toml").read_text().splitlines()[2:] == splits.splitlines()[2:]


@pytest.mark.parametrize("output", ["dataset.zarr", "new"])
def test_the_raw_takes_give_the_stored_samples_again(study, output):
    """The radar is placed again, which can move its clock past a frame at a take's end."""
    fields = ["pose", "heatmap_horizontal", "trd_cube", "radars/horizontal/frame_number"]
    stored = rfdataset.open(study.dataset_path, "test").read(fields=fields)
    grid = {"depth_m": (1, 7), "across_m": (-3, 3), "cell_m": 0.4}
    report = rfdataset.build(study, output=study.root / output, **grid)
    assert not report.failed
    assert output == "new" or sum(report.computed_rows.values()) < 20
    fresh = rfdataset.open(study.root / output, "test").read(fields=fields)
    frames = (rows["radars/horizontal/frame_number"][:, 0] for rows in (stored, fresh))
    _, then, now = np.intersect1d(*frames, return_indices=True)
    assert len(then) >= len(stored["pose"]) - 2
    for field in ("heatmap_horizontal", "trd_cube"):
        np.testing.assert_allclose(fresh[field][now], stored[field][then], atol=0.1)
    assert np.nanmean(np.abs(fresh["pose"][now] - stored["pose"][then])) < 0.03


@pytest.mark.parametrize("model", ["rfpose-ot", "efficientnet-spectrogram"])
@pytest.mark.parametrize("rebuilt", [False, True])
def test_a_run_scores_as_it_did(study, run, model, rebuilt):
    (folder,) = study.runs_dir.glob(f"{model}-*")
    stored = json.loads((folder / "metrics.json").read_text())
    if rebuilt:
        for scene in ("lab1", "lab3"):  # or their radars would be placed again
            shutil.rmtree(study.recordings_dir / scene)
        rfdataset.build(study)
    found = json.loads(run("rfdataset evaluate --json --run", folder, cwd=study.root).stdout)
    assert_holds(stored["splits"], found["splits"])


def test_a_finished_run_is_known_again_and_predicts(study, run):
    assert "has finished before" in run(POSE_RUN, "--whole-maps", cwd=study.root).output
    run(f"rfdataset predict {TRUTH_LABELLED} -o predicted.npz", cwd=study.root)
    predicted_m = np.load(study.root / "predicted.npz")["pose_m"]
    true_m = rfdataset.open(study.dataset_path, "test")[:]["pose"][:, 0]
    assert np.nanmean(np.linalg.norm(predicted_m - true_m, axis=-1)) < 0.3


def test_a_stopped_run_goes_on(study, run):
    said = run(STOPPED_RUN, "--whole-maps", cwd=study.root).output
    assert "Resuming from the last checkpoint" in said
    assert len(list(study.runs_dir.glob("*/model.safetensors"))) == 3
