"""Scoring anyone's predictions, folds by person, seeds, and the table of runs."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import rfdataset
from rfcore.errors import InputError
from rfcore.skeleton import BODY
from rfdataset.scoring.errors import measures
from rfdataset.scoring.runs import as_text
from rfdataset.scoring.tables import verdict
from tests.dataset.reference.walks import walk, write
from tests.dataset.studies import contents

TRAIN = (
    "rfdataset train-reference --model mm-pose --epochs 1 --batch 8 --lr 0.003 --device cpu --json"
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    grid = rfdataset.Grid((1, 5), (-2.4, 2.4), 0.4)
    takes = [walk(40, n, grid=grid, subject=f"s{n}", activity="ab"[n % 2]) for n in range(3)]
    return write(tmp_path_factory.mktemp("scored"), takes, grid, test_subjects=("s1", "s2"))


@given(st.integers(0, 999))
def test_procrustes_is_scipy_s_rotation_with_the_best_scale(seed):
    predicted_m, true_m = np.random.default_rng(seed).normal(size=(2, 14, 3))
    true_m[seed % 14] = np.nan
    known = np.isfinite(true_m[:, 0])
    ours, theirs = (pose_m[known] - pose_m[known].mean(axis=0) for pose_m in (predicted_m, true_m))
    turned = Rotation.align_vectors(theirs, ours)[0].apply(ours)
    expected_m = np.linalg.norm(
        turned * (turned * theirs).sum() / (turned**2).sum() - theirs, axis=1
    )
    found_m = measures(predicted_m[None], true_m[None], BODY)["procrustes_m"][0]
    np.testing.assert_allclose(found_m[known], expected_m, atol=1e-9)


def test_known_errors_give_their_scores_and_a_missing_sample_counts(path):
    data = rfdataset.open(path, "test")
    pose_m = data.read(fields=["pose"])["pose"] + [0.3, 0.4, 0]
    pose_m[:, 0, 0, 2] += 0.28  # the nose
    errors = rfdataset.score(path, {"sample": data.rows, "pose_m": pose_m})["splits"]["test"][
        "model"
    ]
    assert errors["absolute_m"]["hips"] == pytest.approx(0.5)
    assert errors["root_relative_m"]["overall"] == pytest.approx(0.02, abs=1e-6)
    assert errors["pck"]["overall"] == pytest.approx(13 / 14)
    assert errors["by_keypoint"]["nose"]["per_axis_m"] == pytest.approx(0.98 / 3)
    assert [own["samples"] for own in errors["by_subject"].values()] == [40, 40]
    half = rfdataset.score(path, {"sample": data.rows[:40], "pose_m": pose_m[:40]})["splits"][
        "test"
    ]
    assert (half["samples"], half["missing"]["samples"]) == (80, 40)
    assert half["model"]["by_subject"]["s2"]["pck"] == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows, m: (np.arange(len(rows)), m), "whole dataset"),
        (lambda rows, m: (rows, 1000 * m), "in metres"),
        (lambda rows, m: (rows, m[..., :13, :]), "14 keypoints"),
        (lambda rows, m: (rows.clip(max=100), m), "each row once"),
    ],
)
def test_predictions_that_would_be_misread_are_refused(path, change, cause):
    data = rfdataset.open(path, "test")
    rows, pose_m = change(data.rows, data.read(fields=["pose"])["pose"])
    with pytest.raises(InputError, match=cause):
        rfdataset.score(path, {"sample": rows, "pose_m": pose_m})


def test_a_run_s_own_predictions_score_alike_without_torch(path, run, tmp_path):
    own = json.loads(run(f"{TRAIN} -o", tmp_path / "run", path).stdout)
    curve = json.loads((tmp_path / "run/curves.json").read_text())["curve"]
    assert max(point["learning_rate"] for point in curve) == pytest.approx(0.003)
    assert curve[-1]["step"] == np.ceil(own["training"]["samples"]["train"] / 8)
    run("rfdataset evaluate --run", tmp_path / "run", "--save", tmp_path / "p.npz", path)
    entry = "import sys; sys.modules['torch'] = None; from rfrig.cli import rfdataset; rfdataset()"
    words = [sys.executable, "-c", entry, "evaluate", path, "--predictions", tmp_path / "p.npz"]
    assert "MPJPE" in subprocess.check_output(words, text=True)
    again = rfdataset.score(path, tmp_path / "p.npz")["splits"]["test"]["model"]["absolute_m"]
    assert again == pytest.approx(own["splits"]["test"]["model"]["absolute_m"], abs=1e-6)


def test_each_subject_is_left_out_for_each_seed_and_no_file_changes(path, run, monkeypatch):
    for picture in ("training.draw_curves", "pose.evaluation.draw_poses"):  # most of the time
        monkeypatch.setattr(f"rfdataset.reference.{picture}", lambda *_: None)
    before = contents(path)
    report = json.loads(run(f"{TRAIN} --folds person --seeds 2", path).stdout)
    scores = [one["splits"]["test"] for one in report["runs"]]
    assert [list(score["model"]["by_subject"]) for score in scores] == [["s0"], ["s1"], ["s2"]] * 2
    assert not any(score["leak"] or score["skipped"] for score in scores)
    means = np.reshape([s["model"]["absolute_m"]["overall"] for s in scores], (2, 3)).mean(axis=1)
    (row,) = csv.DictReader(run("rfdataset runs --format csv", path).stdout.splitlines())
    assert float(row["Absolute, cm"]) == pytest.approx(100 * means.mean(), abs=0.006)
    assert float(row["Absolute, cm, sd"]) == pytest.approx(100 * means.std(ddof=1), abs=0.006)
    assert contents(path) == before


def test_names_stay_text_in_every_form_of_table():
    row = {"model": "=my_lab|a&b", "training": "", "split": "test", "seeds": 2, "note": ""}
    rows = [row | {"pck": {"mean": 0.5, "sd": 0.01}}]
    assert r"| =my_lab\|a&b |" in as_text(rows, "markdown") and "'=my_lab" in as_text(rows, "csv")
    assert r"=my\_lab|a\&b &  & test & 2 &  & 50.0 $\pm$ 1.0 \\" in as_text(rows, "latex")


@pytest.mark.parametrize(("centred_m", "said"), [(0.197, True), (0.14, False)])
def test_finding_the_person_beside_a_fan_is_not_called_a_pose(centred_m, said):
    def errors(*overall_m):
        return {
            k: {"overall": m} for k, m in zip(("absolute_m", "centred_m"), overall_m, strict=True)
        }

    score = {"model": errors(0.22, centred_m), "baseline": errors(0.7, 0.2), "leak": None}
    assert ("no better than the mean pose" in verdict("ours", score)) == said
    assert "ours beats the baseline" in verdict("ours", score)
    assert "ours does not beat the baseline" in verdict("ours", score | {"model": errors(0.8, 0.1)})
