"""One single-chip radar, from a take to `predict`."""

import json
import re
import shutil

import av
import numpy as np
import pytest

import rfcapture
import rfdataset
from rfdataset.reference import load_model
from rfdataset.reference.pose.inputs import Inputs
from rfdataset.reference.pose.stored import predict
from rfdataset.scoring.selection import PoseSamples


@pytest.fixture(scope="module")
def study(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("une seule puce à")
    run("rfcapture init --simulated --preset single-chip --cameras 0", cwd=folder)
    run("rfrig simulate --scenes lab1 --seconds 8 --labels truth --effect none", cwd=folder)
    study = rfcapture.Study.find(folder)
    run("rfdataset build --split 100/0 --products heatmap --cell 0.1 --workers 1", cwd=folder)
    run("rfdataset train-reference --model rfpose-zoom --minutes 0.04 --device cpu", cwd=folder)
    yield study
    shutil.rmtree(folder)


def raw_files(study):
    return next(study.recordings_dir.rglob("adc_data*.bin")), next(study.root.glob("*.cfg"))


def test_a_take_gives_the_poses_that_its_dataset_gives(study, run):
    run("rfdataset predict lab1/1 --device cpu", cwd=study.root)
    found, data = np.load(study.root / "predicted.npz"), rfdataset.open(study.dataset_path)
    columns = data.read(fields=["pose", "pose_error_m", "take", "time_ns"]).values()
    pose_m, error_m, take, time_ns = columns
    samples = PoseSamples(data, pose_m[:, 0], error_m[:, 0], take, time_ns)
    trained = load_model(next(study.runs_dir.iterdir()), "cpu")
    inputs = Inputs(samples, trained.config.feed, trained.config.shape)
    expected_m = predict(trained.network, inputs, np.arange(len(samples)))
    labelled = np.isin(found["time_ns"], samples.time_ns)  # the cameras may stop a frame earlier
    found_m = found["pose_m"][labelled]
    seen = np.isfinite(found_m).all(axis=(1, 2))
    assert len(found_m) == len(samples) and seen.mean() > 0.9
    seen[:7] = seen[-7:] = False  # whose context differs by that frame
    np.testing.assert_allclose(found_m[seen], expected_m[seen], atol=1e-4)
    assert np.nanmean(np.linalg.norm(found_m - samples.pose_m, axis=-1)) < 0.25
    with av.open(str(study.root / "predicted.mp4")) as movie:
        assert sum(1 for _ in movie.decode(video=0)) == len(labelled)


def test_raw_files_need_no_study(study, run, tmp_path):
    capture, config = raw_files(study)
    line = f"rfdataset predict '{capture}' --config '{config}' --device cpu"
    line += f" --run '{next(study.runs_dir.iterdir())}'"
    run(f"{line} -o upright.npz", cwd=tmp_path)
    run(f"{line} -o turned.npz --upside-down 1", cwd=tmp_path)
    upright_m, turned_m = (
        np.load(tmp_path / name)["pose_m"].mean(axis=1) for name in ("upright.npz", "turned.npz")
    )
    true_m = rfdataset.open(study.dataset_path).read(fields=["pose"])["pose"][:, 0].mean(axis=1)
    assert (
        np.nanmedian(np.fmin.reduce(np.linalg.norm(upright_m[:, None] - true_m, axis=-1), axis=1))
        < 0.15
    )
    assert np.nanmedian(np.linalg.norm(turned_m * [-1, 1, 1] - upright_m, axis=-1)) < 0.02


def test_an_empty_room_gives_no_poses(study, run, tmp_path):
    profile = next(iter(study.takes()[0].radars.values())).profile
    noise = np.random.default_rng(0).normal(0, 15, 200 * profile.frame_bytes // 2)
    noise.round().astype(np.int16).tofile(tmp_path / "empty.bin")
    line = f"rfdataset predict '{tmp_path / 'empty.bin'}' --config '{raw_files(study)[1]}' --json"
    report = json.loads(run(f"{line} -o '{tmp_path / 'none.npz'}'", cwd=study.root).stdout)
    assert report["samples"] > 50
    assert report["poses"] == 0


def test_another_waveform_is_refused(study, run, tmp_path):
    capture, config = raw_files(study)
    slower = re.sub(r"(?m)^(frameCfg(?: \S+){4}) \S+", r"\1 100", config.read_text())
    (tmp_path / config.name).write_text(slower)
    line = f"rfdataset predict '{capture}' --config '{tmp_path / config.name}'"
    output = run(line, cwd=study.root, exit_code=2).output
    assert re.search("learnt .* every 50 ms, and .* every 100 ms", output)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("lab1/7", "no take 'lab1/7'"),
        ("lab1/1 -o poses.csv", "must end in .npz, .trc, .c3d, .mp4"),
        ("lab1/1 --upside-down 1", "knows its own radars"),
        ("{raw} {raw} --config {config} --config {config}", "2 capture(s) were given"),
        ("{raw} {raw} --config {config}", "2 captures and 1 --config"),
        ("{raw} --config {config} --upside-down 2", "from 1 to 1"),
    ],
)
def test_refusals_name_their_cause(study, run, arguments, words):
    raw, config = (f"'{path}'" for path in raw_files(study))
    line = f"rfdataset predict {arguments.format(raw=raw, config=config)}"
    assert words in run(line, cwd=study.root, exit_code=2).output
