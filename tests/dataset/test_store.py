import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import tensorstore
import xarray
import zarr

import rfdataset
from rfcore.errors import InputError
from rfcore.skeleton import KEYPOINTS
from rfdataset.storage import chunks, staging
from tests.dataset.studies import SMALL, array_take, contents

TAKE = array_take(300, activity="walk")


@pytest.fixture(autouse=True)
def many_shards(monkeypatch):
    monkeypatch.setattr(chunks, "MAX_SHARD_ROWS", 64)


@pytest.fixture
def path(tmp_path):
    rfdataset.write_arrays(path := tmp_path / "données 1.zarr", [TAKE], SMALL)
    return path


@pytest.mark.filterwarnings("error")
def test_zarr_xarray_and_tensorstore_read_what_was_written(path):
    root = zarr.open_group(path, mode="r")
    kept = root["time_ns"][:] // 100_000_000
    expected = TAKE.heatmaps_db["vertical"].astype(np.float16)[kept]
    np.testing.assert_array_equal(root["heatmap_vertical"][:], expected)
    frames = TAKE.range_doppler_db["horizontal"].astype(np.float16)
    np.testing.assert_array_equal(root["radars/horizontal/range_doppler"][590:], frames[590:])

    labelled = xarray.open_zarr(path, chunks=None)
    assert labelled.heatmap_vertical.dims == ("sample", "lag", "depth", "across")
    assert labelled.attrs["keypoints"] == list(KEYPOINTS)
    np.testing.assert_allclose(
        labelled.pose.sel(keypoint="neck", xyz="y"), TAKE.pose_m[kept, :, 1, 1], 1e-6
    )
    tree = xarray.open_datatree(path, engine="zarr", chunks=None)
    assert tree["radars/horizontal"].range_doppler.dims == ("frame", "range", "doppler")

    kvstore = {"driver": "file", "path": str(path / "heatmap_vertical")}
    array = tensorstore.open({"driver": "zarr3", "kvstore": kvstore}).result()
    np.testing.assert_array_equal(array.read().result(), expected)


def test_statistics_are_those_of_the_training_split_alone(tmp_path):
    train, test = array_take(seed=1, split="train"), array_take(seed=2, split="test")
    test = replace(test, heatmaps_db={name: maps + 50 for name, maps in test.heatmaps_db.items()})
    rfdataset.write_arrays(tmp_path / "d", [train, test], SMALL)
    found = rfdataset.open(tmp_path / "d").attrs["statistics"]
    for name, values in (
        ("heatmap_vertical", train.heatmaps_db["vertical"]),
        ("radars/horizontal/range_doppler", train.range_doppler_db["horizontal"]),
    ):
        assert found[name] == pytest.approx({"mean": values.mean(), "std": values.std()}, abs=1e-3)
    np.testing.assert_allclose(found["pose"]["mean"], train.pose_m.mean(axis=(0, 1)), atol=1e-4)


def test_arrays_that_another_program_compressed_are_still_read(path):
    before = rfdataset.open(path).read([0, 1, 2, 200])
    root = zarr.open_group(path, use_consolidated=False)
    for name in ("heatmap_vertical", "pose"):
        values = root[name][:]
        root.create_array(name, data=values, chunks=(7, *values.shape[1:]), overwrite=True)
    with pytest.warns(UserWarning, match="Consolidated"):
        zarr.consolidate_metadata(path)
    np.testing.assert_equal(rfdataset.open(path).read([0, 1, 2, 200]), before)


def flip(file, at):
    content = bytearray(file.read_bytes())
    content[at] ^= 1
    file.write_bytes(content)


def swap_shards(folder):
    one, other = folder / "c.0.0.0.0", folder / "c.1.0.0.0"
    first, second = one.read_bytes(), other.read_bytes()
    one.write_bytes(second)
    other.write_bytes(first)


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda p: flip(p / "heatmap_vertical/c.1.0.0.0", 5000), "c.1.0.0.0 fails its checksum"),
        (lambda p: flip(p / "guard/heatmap_vertical/c.0.0.0.0", 9), "fails its checksum"),
        (lambda p: flip(p / "radars/horizontal/range_doppler/c.2.0.0", -9), "wrong index"),
        (lambda p: flip(p / "pose/c.0.0.0.0", 100), "fails its checksum"),
        (lambda p: (p / "heatmap_horizontal/c.2.0.0.0").unlink(), "is missing"),
        (lambda p: swap_shards(p / "heatmap_vertical"), "other rows"),
    ],
)
def test_verify_names_the_damaged_file(run, path, harm, words):
    assert run("rfdataset verify", path).output.startswith(
        "checksums: ok\nalignment: ok\nsplits: ok"
    )
    harm(path)
    assert words in run("rfdataset verify", path, exit_code=1).output


@pytest.mark.parametrize(
    ("name", "rows", "value", "check", "words"),
    [
        ("split", 205, 1, "splits", "share raw 'horizontal' frames"),  # cube windows overlap
        ("time_ns", 7, 700_000_001, "alignment", "off the 10 Hz grid"),
        ("radars/vertical/frame_index", 7, [16, 17], "alignment", "wrong 'vertical' frames"),
        ("radars/vertical/offset_ns", 7, [25e6, 75e6], "alignment", "over half a frame"),
        ("radars/vertical/frame_number", 7, [14, 16], "alignment", "span a gap"),
    ],
)
def test_verify_finds_wrong_pairs_and_leaks(run, path, name, rows, value, check, words):
    zarr.open_array(path / name)[rows] = value
    problems = json.loads(run("rfdataset verify --json", path, exit_code=1).stdout)["problems"]
    assert words in " ".join(problems[check])
    assert problems["checksums"] == ["Its attributes or labels were changed after it was made."]


def test_a_missing_or_short_shard_is_an_error_and_the_next_build_mends_it(path):
    sound = contents(path)
    (path / "heatmap_vertical/c.1.0.0.0").unlink()
    (path / "heatmap_horizontal/c.0.0.0.0").write_bytes(b"x" * 5000)
    for field, index in (("heatmap_vertical", 70), ("heatmap_horizontal", 0)):
        with pytest.raises(InputError, match="damaged"):
            rfdataset.open(path).read([index], [field])
    assert rfdataset.write_arrays(path, [TAKE], SMALL).computed_rows.total() == 128
    assert contents(path) == sound


def test_a_rotten_row_is_never_copied_into_the_next_dataset(path, tmp_path):
    flip(path / "heatmap_vertical/c.3.0.0.0", 5000)
    rules = rfdataset.SplitRules("70/10/20")
    for target in (path, tmp_path / "fresh"):
        rfdataset.write_arrays(target, [TAKE], SMALL, rules)
    assert contents(path) == contents(tmp_path / "fresh")


def test_a_disk_without_links_or_exchange_gives_the_same_dataset(path, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    takes = [TAKE, array_take(200, seed=3)]
    rfdataset.write_arrays(tmp_path / "fresh", takes, SMALL)
    monkeypatch.setattr(staging.os, "link", refuse)
    monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    rfdataset.write_arrays(path, takes, SMALL)
    assert contents(path) == contents(tmp_path / "fresh")


def test_a_dataset_set_aside_by_a_killed_swap_comes_back(path):
    aside = path.with_name(f".{path.name}.building") / "replaced"
    aside.parent.mkdir()
    shutil.move(path, aside)
    assert not rfdataset.write_arrays(path, [TAKE], SMALL).computed_rows


def test_nothing_but_a_dataset_is_ever_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(InputError, match="is not a dataset"):
        rfdataset.write_arrays(tmp_path, [TAKE], SMALL)
    assert (tmp_path / "thesis.txt").read_text() == "years of work"


def test_info_needs_only_the_metadata(run, path):
    for folder in filter(lambda item: item.is_dir(), list(path.iterdir())):
        shutil.rmtree(folder)
    summary = json.loads(run("rfdataset info --json", path).stdout)
    assert {name: split["samples"] for name, split in summary["splits"].items()} == {
        "train": 214,
        "test": 54,
    }
    assert summary["dropped"] == {"between blocks of time": 32}
    assert "Split by blocks of time" in run("rfdataset info", path).output


def test_no_dataset_and_a_newer_one_are_refused(run, path, tmp_path):
    assert "rfdataset build" in run("rfdataset info", tmp_path / "none", exit_code=2).output
    metadata = path / "zarr.json"
    metadata.write_text(metadata.read_text().replace('"format_version": 2', '"format_version": 3'))
    assert "Upgrade rfrig" in run("rfdataset verify", path, exit_code=2).output
