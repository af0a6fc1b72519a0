"""`rfrig demo` as a user runs it, scored against the truth, and the manual in its study."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr

import rfcalib
import rfcapture
from rfrig.sim import scoring
from tests.tools import manual

INSTALLED = Path(os.environ.get("RFRIG_INSTALLED", sys.prefix))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "essai n° 1"
    command = [INSTALLED / "bin/rfrig", "demo", "--quick", folder]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder.parent)
    assert done.returncode == 0, done.stdout + done.stderr
    yield rfcapture.Study.find(folder), done.stdout
    shutil.rmtree(folder)


def test_it_prints_the_error_table_and_ends_by_naming_its_picture(demo):
    _, output = demo
    assert "mean pose" in output.casefold()
    assert "\x1b" not in output
    picture = Path(output.splitlines()[-1].removeprefix("Look at "))
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_frame_times_match_the_truth(demo):
    study, _ = demo
    board, walk = study.takes()
    assert [(len(take.cameras), len(take.radars)) for take in (board, walk)] == [(13, 0), (13, 2)]
    for take in (board, walk):
        errors = scoring.time_errors(study, take)
        assert errors.camera_s < 0.001
        assert errors.radar_s < 0.010


def test_labels_match_the_truth(demo):
    study, _ = demo
    errors_m = scoring.label_errors_m(study, study.takes(board=False)[0])
    assert np.isfinite(errors_m).mean() > 0.98
    assert np.nanmean(errors_m) < 0.040


@pytest.mark.parametrize("radar", ["horizontal", "vertical"])
def test_the_heatmaps_energy_lies_on_the_labelled_body(demo, radar):
    root = zarr.open_group(demo[0].dataset_path, mode="r")
    mounting = root.attrs["takes"][0]["radars"][radar]
    offset_m = root["pose"][:, 0] - mounting["position_m"]
    across_m = offset_m @ mounting["axis"]
    depth_m = np.sqrt((offset_m**2).sum(axis=-1) - across_m**2)
    power = (10 ** (root[f"heatmap_{radar}"][:].astype(np.float32) / 10)).sum(axis=1)
    power = np.maximum(power - 3 * np.median(power, axis=(1, 2), keepdims=True), 0)

    def share_within_30_cm(depth_m, across_m):
        shares = []
        for cells, depths, acrosses in zip(power, depth_m, across_m, strict=True):
            squared = (cell_depth_m[:, None, None] - depths) ** 2
            squared = squared + (cell_across_m[:, None] - acrosses) ** 2
            shares.append(cells[np.nanmin(squared, axis=-1) < 0.3**2].sum() / cells.sum())
        return np.mean(shares)

    cell_depth_m, cell_across_m = root["depth"][:], root["across"][:]
    on_body = share_within_30_cm(depth_m, across_m)
    assert on_body > 0.8
    # Wrong labels must do worse. Upside down, a body still covers most of itself.
    margin = 0.02 if radar == "vertical" else 0.3
    assert share_within_30_cm(depth_m, -across_m) < on_body - margin
    assert share_within_30_cm(depth_m + 0.5, across_m) < on_body - 0.3
    assert share_within_30_cm(np.roll(depth_m, 10, 0), np.roll(across_m, 10, 0)) < on_body - 0.3


def test_xarray_opens_the_dataset_and_it_has_test_samples(demo):
    data = xarray.open_zarr(demo[0].dataset_path, consolidated=False, chunks=None)
    sizes = data["heatmap_vertical"].sizes
    assert list(sizes.items())[1:] == [("lag", 2), ("depth", 160), ("across", 200)]
    assert data["pose"].sel(keypoint="nose", xyz="z").mean() == pytest.approx(1.6, abs=0.1)
    assert (data["split"] == data.attrs["split_names"].index("test")).sum() >= 15


def test_the_dataset_verifies(demo, run):
    report = json.loads(run("rfdataset verify --json", cwd=demo[0].root).stdout)
    assert report["problems"] == {"checksums": [], "alignment": [], "splits": []}


def test_the_installed_packages_hold_every_file_of_the_source():
    for source in manual.ROOT.glob("*/rf*/py.typed"):
        probe = f"import {source.parent.name} as p; print(p.__path__[0])"
        said = subprocess.check_output([INSTALLED / "bin/python", "-I", "-c", probe], text=True)
        wanted = [p for p in source.parent.rglob("*") if "__pycache__" not in p.parts]
        assert all(Path(said.strip(), p.relative_to(source.parent)).exists() for p in wanted)


@pytest.fixture
def copy(demo, tmp_path):
    yield Path(shutil.copytree(demo[0].root, tmp_path / "my lab", copy_function=os.link))
    shutil.rmtree(tmp_path)


def test_a_build_calibrates_and_labels_again_what_is_damaged(copy, run):
    for file in (copy / "calibration/cameras.toml", copy / "poses/lab1/0002.npz"):
        file.unlink()  # it is a hard link
        file.write_bytes(b"\xff" * 99)
    assert not json.loads(run("rfdataset build --json", cwd=copy).stdout)["computed_rows"]
    assert len(rfcalib.load_cameras(copy / "calibration/cameras.toml")) == 13


def test_a_report_notices_a_newer_calibration(copy, run):
    assert "newer calibration" not in run("rfdataset report", cwd=copy).output
    (copy / "takes.csv").write_text("take,start_s\nlab1/0001,1\n")
    output = run("rfdataset report", cwd=copy).output
    assert "Fix: lab1/0002 has a newer calibration" in output


@pytest.fixture(scope="module")
def own_files(demo, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own files")
    yield manual.write_own_files(folder, demo[0], data)
    shutil.rmtree(folder)


@pytest.mark.parametrize("page", list(filter(manual.has_examples, manual.PAGES)), ids=manual.name)
def test_the_manual_works_as_printed(page, copy, own_files, run):
    shutil.copytree(own_files, copy, copy_function=os.link, dirs_exist_ok=True)
    assert manual.follow(page, copy, run) or page.stem == "benchmarks"


def test_a_folder_with_files_in_it_is_left_alone(run, tmp_path):
    (tmp_path / "notes.txt").touch()
    assert "not empty" in run("rfrig demo", tmp_path, exit_code=2).output
    assert len(list(tmp_path.iterdir())) == 1
