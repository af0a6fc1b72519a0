import pickle
import subprocess
import sys

import numpy as np
import pytest

import rfdataset
from rfcore.errors import InputError
from tests.dataset.studies import SMALL, array_take

TAKES = [
    array_take(90, 1, split="train", activity="walk"),
    array_take(30, 2, split="test", activity="sit", pose_m=np.ones((30, 2, 14, 3))),
    array_take(40, 3, split="train", activity="Walk", cubes=False, pose_m=None),
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    rfdataset.write_arrays(path := tmp_path_factory.mktemp("reader") / "d.zarr", TAKES, SMALL)
    return path


@pytest.mark.parametrize(
    "indices",
    [3, -1, [5, 2, 2, 129, 6, 7], slice(85, 95), [], [[1, 2], [100, 3]], np.arange(130) > 120],
)
def test_indices_of_any_kind_read_what_numpy_would(path, indices):
    written = np.concatenate([TAKES[0].heatmaps_db["vertical"], TAKES[2].heatmaps_db["vertical"]])
    found = rfdataset.open(path, "train")[indices]["heatmap_vertical"]
    np.testing.assert_array_equal(found, written.astype(np.float16)[indices], strict=True)


def test_people_are_padded_with_nan_and_activities_are_one_however_spelt(path):
    data = rfdataset.open(path)
    assert data.attrs["activity_names"] == ["sit", "walk"]
    found = data.read([0, 90, 120])
    assert found["person_id"].tolist() == [[0, -1], [0, 1], [-1, -1]]
    np.testing.assert_array_equal(np.isnan(found["pose"]).all(axis=(2, 3)), found["person_id"] < 0)
    assert found["activity"].tolist() == [1, 0, 1]


def test_a_cube_is_the_window_round_its_sample_and_stays_in_its_take(path):
    data, frames = rfdataset.open(path), TAKES[0].range_doppler_db["horizontal"].astype(np.float16)
    np.testing.assert_array_equal(data[40]["trd_cube"], frames[48:112])
    last = data.read(89, ["trd_cube", "trd_valid", "range_doppler", "time_doppler", "time_range"])
    assert last["trd_valid"].tolist() == [True] * 34 + [False] * 30
    assert (last["trd_cube"][34:] == data.attrs["floor_db"]).all()
    for plane, axis in (("range_doppler", 0), ("time_doppler", 1), ("time_range", 2)):
        np.testing.assert_allclose(last[plane][:34], frames[146:].mean(axis, float), atol=1e-4)
    assert not data[125]["trd_valid"].any()


def test_windows_stay_within_a_take(path):
    windows = rfdataset.open(path, "train").windows(25, stride=20)
    assert windows[:, 0].tolist() == [0, 20, 40, 60, 90]
    assert (np.diff(windows) == 1).all()
    assert rfdataset.open(path, "test").windows(31).shape == (0, 31)


def test_mistakes_name_the_right_word(path):
    with pytest.raises(InputError, match="Did you mean 'train'"):
        rfdataset.open(path, "training")
    with pytest.raises(InputError, match="Did you mean 'heatmap_vertical'"):
        rfdataset.open(path).read([0], ["heatmap_vertcal"])
    with pytest.raises(IndexError):
        rfdataset.open(path, "test")[30]


def test_a_reader_never_mixes_two_builds(tmp_path):
    rfdataset.write_arrays(tmp_path / "d", TAKES, SMALL)
    data = rfdataset.open(tmp_path / "d")
    first = data[0]
    rfdataset.write_arrays(tmp_path / "d", TAKES, SMALL)
    np.testing.assert_equal(data[0], first)
    rfdataset.write_arrays(tmp_path / "d", TAKES[::-1], SMALL)
    with pytest.raises(InputError, match="rebuilt while"):
        data[0]


def test_reading_imports_neither_torch_nor_zarr(path):
    code = "import sys, rfdataset; rfdataset.open(sys.argv[1])[0]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"torch", "zarr", "scipy"} & set(loaded)


@pytest.mark.parametrize("start", [None, "fork", "spawn"])
def test_a_torch_data_loader_gives_every_sample_once(path, start):
    import torch

    data = rfdataset.open(path, "train")
    loader = torch.utils.data.DataLoader(
        data, 16, shuffle=True, num_workers=bool(start), multiprocessing_context=start
    )
    batches = list(loader)
    found = {field: torch.cat([batch[field] for batch in batches]).numpy() for field in data.fields}
    order = np.lexsort((found["time_ns"], found["take"]))
    np.testing.assert_equal({field: values[order] for field, values in found.items()}, data.read())


def test_samples_changed_before_collating_keep_their_changes(path):
    from torch.utils.data import default_collate

    data = rfdataset.open(path, fields=["time_ns"])
    samples = data.__getitems__([1, 2, 3])
    assert default_collate(samples[::-1])["time_ns"].tolist() == [3e8, 2e8, 1e8]
    assert default_collate(samples[:2])["time_ns"].tolist() == [1e8, 2e8]
    samples[1]["time_ns"] = np.int64(5)
    assert default_collate(samples)["time_ns"].tolist() == [1e8, 5, 3e8]
    assert pickle.loads(pickle.dumps(samples[0])) == {"time_ns": 1e8}


def brighten(samples):
    from torch.utils.data import default_collate

    samples[0]["heatmap_vertical"][:] = 7
    return default_collate(samples)


def brighten_batch(samples):
    from torch.utils.data import default_collate

    batch = default_collate(samples)
    batch["heatmap_vertical"][0] = 7
    return batch


@pytest.mark.parametrize("collate", [brighten, brighten_batch])
def test_what_a_worker_changes_in_place_arrives(path, collate):
    from torch.utils.data import DataLoader

    data = rfdataset.open(path, "test")
    (batch,) = DataLoader(data, 30, num_workers=1, collate_fn=collate)
    assert type(batch) is dict and (batch["heatmap_vertical"][0] == 7).all()
    np.testing.assert_array_equal(batch["heatmap_vertical"][1:], data[1:]["heatmap_vertical"])
