import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import rfdataset
import rfradar
from rfcore.errors import InputError
from rfdataset import reference
from rfdataset.reference import training
from rfdataset.reference.activity import augmentation, cubes, folds, networks, task
from rfdataset.reference.activity.efficientnet import EfficientNet
from rfdataset.sources import arrays
from rfdataset.storage.records import TakeRecord
from tests.dataset.reference.gaits import people, take


def write(folder, takes):
    rfdataset.write_arrays(folder / "d.zarr", takes, split=rfdataset.SplitRules("100/0"))
    return folder / "d.zarr"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write(tmp_path_factory.mktemp("gaits é"), people() + people("z", "test"))


@pytest.fixture
def tiny(monkeypatch):
    """Two stages and no picture, so that a run takes a second."""
    for view, branch in networks._SMALL.items():
        cells = (8,) * len(branch.cells)
        monkeypatch.setitem(networks._SMALL, view, replace(branch, stages=1, cells=cells))
    monkeypatch.setattr(training, "draw_curves", lambda *_: None)


def test_b0_has_the_published_number_of_parameters():
    with torch.device("meta"):
        found = sum(p.numel() for p in EfficientNet(2).parameters())
    # 5,288,548 with three colours and a classifier of 1000 classes.
    assert found == 5_288_548 - 2 * 32 * 9 - 1281 * 1000


def test_commands_learn_and_score_each_cube_once(run, dataset, tiny):
    said = run("rfdataset train-reference --model 3D-OPEN --minutes 0.06", dataset).output
    assert "by person" in said
    assert "leaky" not in said.lower()
    assert "True \\ predicted" in said
    report = json.loads(run("rfdataset evaluate --json", dataset).stdout)
    crossed, test = report["splits"]["train+validation"], report["splits"]["test"]
    assert len(crossed["fold_accuracy"]) == 3
    assert "seen in training" not in crossed["skipped"]
    assert np.sum(crossed["confusion"]) == crossed["samples"] > 2 * test["samples"]
    assert np.trace(test["confusion"]) / test["samples"] == test["accuracy"] > 0.9
    assert not list(dataset.parent.glob("runs/*/*checkpoint*"))
    with pytest.raises(InputError, match="gives no poses"):
        reference.load_model(report["run"])


@pytest.mark.parametrize("model", ["efficientnet-spectrogram", "efficientnet-3d"])
def test_the_test_split_never_reaches_a_model(model, dataset, tmp_path, tiny):
    other = write(tmp_path, people() + people("y", "test"))
    settings = reference.Settings(model, minutes=0.005, max_folds=1)
    chosen = [
        reference.train_reference(path, settings, output=tmp_path / str(n))["training"]["chosen"]
        for n, path in enumerate((dataset, other))
    ]
    assert chosen[0] == chosen[1]


def test_a_stopped_run_ends_with_the_same_bytes(dataset, tmp_path, tiny, monkeypatch):
    settings = reference.Settings("3d-open", minutes=0.005, max_folds=2)
    reference.train_reference(dataset, settings, output=tmp_path / "whole")
    real, calls = task.probabilities, iter(range(4))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(task, "probabilities", lambda *given: (next(calls), real(*given))[1])
        reference.train_reference(dataset, settings, output=tmp_path / "cut")
    assert (tmp_path / "cut/fold2-checkpoint.safetensors").exists()
    reference.train_reference(dataset, settings, output=tmp_path / "cut")
    whole, cut = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "cut"))
    assert whole == cut


def test_antenna_folds_are_called_leaky(run, tmp_path, tiny, monkeypatch):
    real = arrays._samples

    def per_antenna(take, take_id, contents):
        walk, antenna = divmod(int(take_id[-4:]) - 1, 4)
        return real(take, take_id, contents).described(recording=f"walk {walk}", antenna=antenna)

    monkeypatch.setattr(arrays, "_samples", per_antenna)
    path = write(tmp_path, [replace(one, split=None) for one in people("abcd") for _ in range(4)])
    run("rfdataset train-reference --model 3d-open --folds antenna --minutes 0.001", path)
    said = run("rfdataset evaluate", path).output
    assert "Folds: 4, by antenna. They are LEAKY" in said
    assert all("leaky" in line for line in said.splitlines() if "accuracy" in line)


@pytest.mark.parametrize(
    ("takes", "options", "cause"),
    [
        ([take(name, "still") for name in "abc"], "", "only 'still'"),
        (people("ab"), "", "has 2"),
        ([replace(one, subject=None) for one in people()], "", "Name the subjects"),
        (people(), "--folds antenna", "--per-antenna"),
        (people(), "--context 3", "not for 3d-open"),
        ([take("a", "still", frames=40)], "", "too few frames"),
        ([rfdataset.ArrayTake({"radar": np.zeros((4, 2, 160, 200))})], "", "needs cubes"),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(run, tmp_path, takes, options, cause):
    line = f"rfdataset train-reference --model 3d-open {options}"
    assert cause in run(line, write(tmp_path, takes), exit_code=2).output
    assert not (tmp_path / "runs").exists()


def test_views_are_the_projections_whatever_the_gain(tmp_path):
    one = take("a", "still")
    cube_db = one.range_doppler_db["radar"].round()
    takes = [replace(one, range_doppler_db={"radar": cube_db + gain}) for gain in (0, 16)]
    data = rfdataset.open(write(tmp_path, takes))
    views = cubes.Views(data, networks.Open3D.sized(small=False))(np.array([20, 65, 13]))
    median_db, upper_db = np.quantile(cube_db[8:72], [0.5, 0.75])
    above_db = (cube_db[8:72] - median_db - 2.7 * (upper_db - median_db)).clip(0)
    for name, plane in vars(rfradar.projections(above_db)).items():
        mean_db = 24 * np.sinh(views[name].numpy()) * plane.size / above_db.size
        np.testing.assert_allclose(mean_db[0], plane, atol=0.05)
        np.testing.assert_allclose(mean_db[0], mean_db[1], atol=0.05)
    assert views["time_doppler"][2, :, 4].std() < 0.5  # although its first frames are missing


@pytest.mark.parametrize("channels", [1, 16, 192])
def test_noise_is_cut_off_however_many_channels_were_averaged(channels):
    power = np.random.default_rng(0).gamma(channels, size=(64, 80, 64))
    above_db = cubes.above_noise_db(torch.from_numpy(10 * np.log10(power)).float())
    assert 0.002 < (above_db > 0).float().mean() < 0.05


@given(st.integers(0, 1000))
def test_augmented_views_are_still_projections_of_one_cube(seed):
    time, distance, doppler = np.ogrid[:64, :32, :32]
    squares = (distance - 10 - time / 8) ** 2 + (doppler - 20 - 3 * np.sin(time / 9)) ** 2
    cube = torch.from_numpy(0.9 * np.exp(-squares / 18))[None].float()
    views = {"cube": cube, "time_doppler": cube.amax(2), "time_range": cube.amax(3)}
    changed = augmentation.augmented(views, np.random.default_rng(seed))
    assert changed["cube"].shape == (1, 32, 32, 32)
    assert (changed["cube"] - cube[:, :32]).abs().max() > 0.05
    torch.testing.assert_close(changed["cube"].amax(2), changed["time_doppler"], atol=0.08, rtol=0)
    torch.testing.assert_close(changed["cube"].amax(3), changed["time_range"], atol=0.08, rtol=0)


def test_another_dataset_is_scored_on_its_new_people_alone(run, dataset, tmp_path, tiny):
    settings = reference.Settings("3d-open", minutes=0.02, max_folds=1)
    reference.train_reference(dataset, settings, output=tmp_path / "run")
    other = write(tmp_path, [take("x", "waving", "test"), *people("abc", "test"), *people("q")])
    said = run("rfdataset evaluate --json --run", tmp_path / "run", other).stdout
    test = json.loads(said)["splits"]["test"]
    # Of a, b and c, the fold has seen two.
    still, waving = np.sum(test["confusion"], axis=1)
    assert waving == pytest.approx(2 * still, abs=1)
    assert test["skipped"]["seen in training"] > 0 and test["accuracy"] > 0.9


def test_no_cube_spans_two_activities():
    columns = {"take": np.zeros(100, int), "time_ns": np.arange(100) * 10}
    columns["activity"] = (np.arange(100) >= 50).astype(int)
    data = SimpleNamespace(array=columns.get, rows=np.arange(100))
    assert np.flatnonzero(cubes._changing(data, 160)).tolist() == list(range(34, 66))


@given(st.integers(3, 30), st.integers(2, 4))
def test_each_person_is_held_out_once_and_never_on_two_sides(count, activities):
    person, activity = np.divmod(np.arange(count * activities), activities)
    columns = {"take": np.arange(len(person)), "activity": activity}
    records = [
        TakeRecord(id="", scene="", recording="", radars={}, subject=f"{'Ss'[n % 2]}{who}")
        for n, who in enumerate(person)
    ]
    data = SimpleNamespace(
        takes=records, rows=columns["take"], array=columns.get, read=lambda **_: columns
    )
    held_out = []
    for fold in folds.make_folds(data, "person"):
        tested = folds.unseen(data, "person", fold.seen)
        sides = [set(person[part]) for part in (fold.train, fold.validation, tested)]
        assert all(sides)
        assert sum(map(len, sides)) == count
        held_out += sides[2]
    assert sorted(held_out) == list(range(count))
