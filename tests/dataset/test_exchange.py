"""No released file of either public dataset is at hand: these follow the documented layouts."""

import csv
import json

import h5py
import matio
import numpy as np
import pandas
import pytest
import scipy.io

import rfdataset
from rfdataset.exchange import walking
from tests.dataset.studies import SMALL, array_take, contents, peak_m

OFFSETS = {"02": (160, 150, 99, 126, 28.479), "10": (100, -2, 98, 113, 173.826)}


def documented_cells(world_m, environment):
    """(row, column) in the horizontal and the vertical map."""
    (x0, y0, z0, r0, degrees), (big_x, big_y, big_z) = OFFSETS[environment], world_m
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    column, row = x0 + (big_x * cos - big_y * sin) / 0.05, y0 - (big_x * sin + big_y * cos) / 0.05
    return (row, column), (160 - np.hypot(160 - row, column - r0), z0 - big_z / 0.05)


def write_group(root, category, group, count=3, old_axes=False):
    world_m = {"02": [0.3, 3.0, 0.11], "10": [0.4, 3.5, 0.11]}[group[:2]]
    for name, cell in zip(
        ("HORIZONTAL", "VERTICAL"), documented_cells(world_m, group[:2]), strict=True
    ):
        maps = np.full((2, 160, 200), 0.5)
        maps[:, int(cell[0]), int(cell[1])] = 1000, 2000
        (folder := root / category / f"{name}_HEATMAPS" / group).mkdir(parents=True)
        for frame in range(count):
            np.save(folder / f"{frame:04d}.npy", np.moveaxis(maps, 0, -1) if old_axes else maps)
    poses = np.tile(world_m, (count, 1, 14, 1))
    poses[1, 0, 4] = 40  # a failed joint
    if category != "DARK":
        (folder := root / category / "ANNOTATIONS" / "3DPOSE").mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{group}.npy", poses)


@pytest.fixture
def hiber(tmp_path):
    write_group(root := tmp_path / "HIBER", "WALK", "02_01")
    write_group(root, "WALK", "10_03", old_axes=True)
    write_group(root, "OCCLUSION", "02_01")
    write_group(root, "DARK", "10_01")
    return root


def test_hiber_poses_lie_on_their_echoes_in_every_environment(run, hiber, tmp_path):
    line = "rfdataset import hiber HIBER --test-scene env10 --workers 1 --json"
    report = json.loads(run(line, cwd=tmp_path).stdout)
    assert {name: split["takes"] for name, split in report["splits"].items()} == {
        "train": ["WALK/02_01"],
        "test": ["WALK/10_03"],
        "dark": ["DARK/10_01"],
        "occluded": ["OCCLUSION/02_01"],
    }
    data = rfdataset.open(tmp_path / "hiber.zarr")
    found = data.read(np.arange(3, 12))
    x, y, z = found["pose"][:, 0, 0].T
    expected = {"horizontal": (y, x), "vertical": (np.hypot(x, y), z - 1.3)}
    for radar, where_m in expected.items():
        maps = found[f"heatmap_{radar}"]
        assert np.abs(peak_m(data, maps[:, 0]) - np.transpose(where_m)).max() <= 0.0251
        assert maps.max(axis=(2, 3)) == pytest.approx(np.tile([60, 66.02], (9, 1)), abs=0.04)
    assert np.argwhere(np.isnan(found["pose"][:3, 0, :, 0])).tolist() == [[1, 4]]
    assert not found["flags"].any()
    assert np.isnan(rfdataset.open(data.path, "dark").read()["pose"]).all()
    assert rfdataset.verify(data.path).ok
    before = contents(data.path)
    assert not json.loads(run(line, cwd=tmp_path).stdout)["computed_rows"]
    assert contents(data.path) == before


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("VERTICAL_HEATMAPS/02_07/0002.npy", np.ones((2, 200, 160)), "(2, 160, 200) is needed"),
        ("VERTICAL_HEATMAPS/02_07/0001.npy", np.full((2, 160, 200), np.nan), "holds NaN"),
        ("VERTICAL_HEATMAPS/02_07/0001.npy", np.array([{}]), "cannot read"),
        ("HORIZONTAL_HEATMAPS/02_07/0001.npy", None, "with none missing"),
        ("ANNOTATIONS/3DPOSE/02_07.npy", np.ones((3, 1, 17, 3)), "(3, people, 14, 3) is needed"),
        (
            "ANNOTATIONS/3DPOSE/02_07.npy",
            np.full((3, 1, 14, 3), -6.0),
            "not in HIBER's world frame",
        ),
    ],
)
def test_a_hiber_group_of_another_shape_is_named_and_left_out(
    run, hiber, tmp_path, file, content, words
):
    write_group(hiber, "ACTION", "02_07")
    (hiber / "ACTION" / file).unlink()
    if content is not None:
        np.save(hiber / "ACTION" / file, content)
    line = "rfdataset import hiber HIBER --by scene --split 50/50 --workers 1"
    output = run(line, cwd=tmp_path, exit_code=1).output
    assert "ACTION/02_07" in output and words in output
    assert len(rfdataset.open(tmp_path / "hiber.zarr")) == 12


def test_hibers_published_split_and_people_who_trade_slots(run, hiber, tmp_path):
    write_group(hiber, "MULTI", "10_26", count=5)
    write_group(hiber, "WALK", "02_03")
    world_m = np.tile([[[0.4, 3.5, 0.1]], [[1.2, 3.0, 0.1]]], (5, 1, 14, 1))
    world_m[2, 0] = np.nan
    world_m[[1, 2, 4]] = world_m[[1, 2, 4], ::-1]
    np.save(hiber / "MULTI/ANNOTATIONS/3DPOSE/10_26.npy", world_m)
    line = "rfdataset import hiber HIBER --split published --workers 1 --json"
    report = json.loads(run(line, cwd=tmp_path).stdout)
    assert {name: sorted(split["takes"]) for name, split in report["splits"].items()} == {
        "train": ["OCCLUSION/02_01", "WALK/02_01", "WALK/10_03"],
        "validation": ["MULTI/10_26"],
        "test": ["DARK/10_01", "WALK/02_03"],
    }
    pose_m = rfdataset.open(tmp_path / "hiber.zarr", "validation").read()["pose"]
    assert np.nanmax(np.abs(pose_m - pose_m[0])) == 0 and np.isnan(pose_m[2, 0]).all()


def test_exported_hiber_follows_the_documented_mapping(run, tmp_path):
    grid, pose_m = rfdataset.Grid(), np.tile([1.025, 3.025, 1.275], (3, 1, 14, 1))
    maps = {name: np.zeros((3, 2, 160, 200)) for name in ("across", "up")}
    maps["across"][..., 60, 120] = maps["up"][..., 63, 99] = 60
    radars = {"across": [1, 0, 0], "up": [0, 0, 1]}
    radars = {name: {"position_m": [0, 0, 1.3], "axis": axis} for name, axis in radars.items()}
    takes = [
        rfdataset.ArrayTake(
            maps,
            pose_m=pose_m,
            scene=scene,
            split=split,
            radars=radars,
            subject="=1+1",
            simulated=True,
        )
        for scene, split in (("a", "train"), ("b", "test"))
    ]
    rfdataset.write_arrays(tmp_path / "d.zarr", takes, grid)
    run("rfdataset export d.zarr --format hiber -o out", cwd=tmp_path)
    walk = tmp_path / "out" / "WALK"
    world_m = np.load(walk / "ANNOTATIONS/3DPOSE/02_01.npy")
    assert (world_m.shape, world_m.dtype) == ((590, 1, 14, 3), np.float64)
    for name, cell in zip(
        ("HORIZONTAL", "VERTICAL"), documented_cells(world_m[0, 0, 0], "02"), strict=True
    ):
        exported = np.load(walk / f"{name}_HEATMAPS/02_01/0002.npy")
        assert (exported.shape, exported.dtype) == ((2, 160, 200), np.float64)
        assert exported[:, int(cell[0]), int(cell[1])] == pytest.approx(1000)
        box = np.load(walk / f"ANNOTATIONS/BOUNDINGBOX/{name}/02_01.npy")[0, 0]
        assert box == pytest.approx([*cell[::-1]] * 2, abs=0.01)
    with (tmp_path / "out" / "samples.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["group"], row["split"], row["subject"]) for row in csv.DictReader(file)]
    assert rows == [("01_01", "train", "'=1+1")] * 3 + [("02_01", "test", "'=1+1")] * 3
    # What HIBER's loader opens for a group's last frame, given these lists as its `data_file`.
    lists = json.loads((tmp_path / "out" / "splits.json").read_text())
    assert [lists[key]["WALK"] for key in ("Train", "Val", "Test")] == [["01_01"], [], ["02_01"]]
    assert lists["Test"].keys() == {"ACTION", "DARK", "MULTI", "OCCLUSION", "WALK"}
    assert np.array_equal(np.load(walk / "VERTICAL_HEATMAPS/02_01/0589.npy"), exported)
    assert np.load(walk / "ANNOTATIONS/SILHOUETTE/02_01/0589.npy").shape == (0, 1248, 1640)
    assert np.isnan(np.load(walk / "ANNOTATIONS/2DPOSE/02_01.npy")[589]).shape == (1, 14, 2)
    assert np.load(walk / "ANNOTATIONS/BOUNDINGBOX/VERTICAL/02_01.npy")[589].shape == (1, 4)

    run("rfdataset import hiber out --split 50/50 --workers 1", cwd=tmp_path)
    again = rfdataset.open(tmp_path / "hiber.zarr")
    np.testing.assert_allclose(again.read()["pose"][:3], pose_m, atol=1e-5)
    np.testing.assert_array_equal(again.read()["heatmap_vertical"][:3], maps["up"])
    assert again.attrs["takes"][0]["simulated"] and len(again) == 6
    assert (
        "not an empty folder"
        in run("rfdataset export d.zarr --format hiber -o out", cwd=tmp_path, exit_code=2).output
    )


def test_hdf5_holds_the_same_arrays(run, tmp_path):
    rfdataset.write_arrays(tmp_path / "d.zarr", [array_take(200)], SMALL)
    run("rfdataset export d.zarr -o 'sortie é.h5'", cwd=tmp_path)
    data = rfdataset.open(tmp_path / "d.zarr")
    fields = ["pose", "split", "heatmap_vertical", "radars/horizontal/frame_index"]
    with h5py.File(tmp_path / "sortie é.h5") as file:
        np.testing.assert_equal(
            {field: file[field][:] for field in fields}, data.read(fields=fields)
        )
        assert [axis.label for axis in file["pose"].dims] == ["sample", "person", "keypoint", "xyz"]
        assert json.loads(file.attrs["split_names"])[:2] == ["train", "test"]
        assert file["keypoint"].asstr()[1] == "neck"
        assert file["radars/horizontal/range_doppler"].shape == (400, 6, 4)
    assert (
        "export HDF5"
        in run("rfdataset export d.zarr --format hiber -o x", cwd=tmp_path, exit_code=2).output
    )


FRAMES = 7


def walker(range_m, speed_m_per_s):
    """[row, rx], stored as the dataset has it: at negative frequencies."""
    chirp_s, sample_s = 160e-6 * np.arange(128)[:, None], 6e-6 + np.arange(512) / 10e6
    delay_s = 2 * (range_m + speed_m_per_s * chirp_s) / 299_792_458
    frame = np.exp(-2j * np.pi * (77e9 + 60.012e12 * sample_s) * delay_s)
    return np.tile(frame.ravel(), FRAMES)[:, None] * [100, 200, 300, 400]


@pytest.fixture
def walks(tmp_path, monkeypatch):
    monkeypatch.setattr(walking, "FRAMES", FRAMES)  # a whole file takes 1.7 GB
    for name in ("Fast/1", "SLOW/2"):
        (tmp_path / "walks" / name).mkdir(parents=True)
    table = pandas.DataFrame(walker(4, 1.9), columns=[f"adc_DataRX{rx}" for rx in (1, 2, 3, 4)])
    matio.save_to_mat(
        tmp_path / "walks/Fast/1/adc_Data.mat",
        {"adc_DataTable": table},
        version="v7",
        do_compression=False,
    )
    matrix = walker(7, -0.8)
    matrix[512:1024, 2] = 0  # an empty chirp
    scipy.io.savemat(tmp_path / "walks/SLOW/2/adc_Data.mat", {"adc_Data": matrix})
    return tmp_path


def test_walkers_appear_at_their_range_and_speed(run, walks):
    (walks / "people.csv").write_text("Take;Subject\r\nfast\\01;P1\r\nSLOW/2;P2\r\n")
    line = "rfdataset import walking walks --split 50/50 --subjects people.csv --json"
    assert json.loads(run(line, cwd=walks).stdout)["split_unit"] == "subject"
    data = rfdataset.open(walks / "walking.zarr")
    found = data.read(fields=["range_doppler", "activity", "trd_valid"])
    assert [data.attrs["activity_names"][n] for n in found["activity"]] == ["Fast"] * 2 + [
        "SLOW"
    ] * 2
    assert found["trd_valid"].sum(axis=1).tolist() == [7, 7, 6, 6]
    for plane, expected in zip(found["range_doppler"][::2], [(4, 1.9), (7, -0.8)], strict=True):
        row, column = np.unravel_index(plane.argmax(), (512, 128))
        where = data.array("radars/radar/range")[row], data.array("radars/radar/doppler")[column]
        assert where == pytest.approx(expected, abs=0.06)
    assert rfdataset.verify(data.path).ok
    before = contents(data.path)
    assert not json.loads(run(line, cwd=walks).stdout)["computed_rows"]
    assert contents(data.path) == before


def test_the_antennas_of_a_walk_stay_in_one_split_and_a_wrong_file_is_named(run, walks):
    (walks / "walks/Fast/3").mkdir()
    scipy.io.savemat(walks / "walks/Fast/3/adc_Data.mat", {"adc_Data": np.ones((100, 4), complex)})
    output = run(
        "rfdataset import walking walks --split 50/50 --per-antenna", cwd=walks, exit_code=1
    ).output
    assert "Fast/3" in output and "shape (100, 4)" in output
    found = rfdataset.open(walks / "walking.zarr").read(
        np.arange(0, 16, 2), ["split", "range_doppler"]
    )
    assert sorted(found["split"].reshape(2, 4).tolist()) == [[0] * 4, [1] * 4]
    peaks_db = found["range_doppler"][:4].max(axis=(1, 2))
    assert peaks_db - peaks_db[0] == pytest.approx(20 * np.log10([1, 2, 3, 4]), abs=0.05)
