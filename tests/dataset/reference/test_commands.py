"""`rfdataset train-reference` and `rfdataset evaluate`, as a user runs them."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import rfdataset
from rfdataset.reference import Settings
from rfdataset.reference.catalogue import MODELS
from rfdataset.reference.engine.devices import Machine
from rfdataset.reference.pose.planning import plan
from rfdataset.scoring.selection import single_person
from tests.dataset.reference.gaits import people
from tests.dataset.reference.walks import GRID, usual_takes, walk, write

BIN = Path(sys.executable).parent
ENVIRONMENT = os.environ | {
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
}
TRAIN = "train-reference dataset.zarr --device cpu --minutes 0.04"
BRIEFLY = "train-reference dataset.zarr --device cpu --minutes 0.004"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, run):
    """A folder with a dataset and a run, and what training printed."""
    folder = tmp_path_factory.mktemp("mes données")
    outdoor = walk(10, tags=["outdoor"], pose_m=None)
    write(folder, [*usual_takes(), walk(12, 4.0, tags=["occluded"]), outdoor])
    return folder, run(f"rfdataset {TRAIN}", cwd=folder).output


def run_of(folder):
    (found,) = (folder / "runs").iterdir()
    return found


def test_it_learns_and_states_its_budget(trained):
    folder, output = trained
    for words in (
        "100 train, 20 validate (from the training split, by take)",
        "1/4 as wide as at full size",
        "40 x 48 cells of 10 cm",
        "budget of 2.4 s",
        "which the paper does not do",
        "1. finding the person",
        "2. pose embedding",
        "3. transport",
        "4. fine-tuning",
        "Split 'test': 30 simulated samples",
        "Split 'occluded': 12 simulated samples",
        "Split 'outdoor': 0 samples to score; skipped: 10 no label",
    ):
        assert words in output
    assert {path.name for path in run_of(folder).glob("[!.]*")} == {
        *("config.json", "curves.json", "curves.png", "metrics.json", "model.safetensors"),
        *("poses-test.png", "poses-occluded.png"),
    }
    test = json.loads((run_of(folder) / "metrics.json").read_text())["splits"]["test"]
    # A model that ignored the heatmaps would be off by the circle's radius, 85 cm.
    assert test["model"]["absolute_m"]["overall"] < 0.06
    # The figure is rigid, so the baseline is off by no more than the rounding to a cell.
    assert test["baseline"]["absolute_m"]["overall"] < 0.06
    assert "rfpose-ot beats the baseline" in output


def test_evaluate_prints_what_training_printed(trained, run):
    folder, output = trained
    again = run("rfdataset evaluate dataset.zarr --device cpu", cwd=folder).output
    assert "Absolute error (cm)  Nose" in again
    assert "Centred error (cm)" in again
    assert output.endswith(again)


def test_a_finished_run_is_not_trained_again(trained, run):
    folder, _ = trained
    result = run(f"rfdataset {TRAIN} --json", cwd=folder)
    assert "has finished before" in result.stderr
    assert json.loads(result.stdout)["run"] == run_of(folder).as_posix()


def test_a_killed_run_resumes_to_the_same_model(trained, run, tmp_path):
    folder, _ = trained
    words = [BIN / "rfdataset", *TRAIN.split(), "-o", tmp_path]
    with subprocess.Popen(words, cwd=folder, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as killed:
        while not (tmp_path / "checkpoint.safetensors").exists() and killed.poll() is None:
            time.sleep(0.02)
        killed.kill()
    assert (
        "holds no model"
        in run("rfdataset evaluate dataset.zarr --run", tmp_path, cwd=folder, exit_code=2).output
    )
    assert "Resuming" in run(f"rfdataset {TRAIN} -o", tmp_path, cwd=folder).output
    for name in ("model.safetensors", "curves.json", "metrics.json"):
        assert (tmp_path / name).read_bytes() == (run_of(folder) / name).read_bytes()
    assert not list(tmp_path.glob(".*partial*"))


def test_the_test_split_has_no_say_in_the_model_but_the_seed_has(run, tmp_path):
    def curves(name, test_take, seed):
        write(tmp_path / name, [*usual_takes()[:2], test_take])
        run(f"rfdataset {BRIEFLY} --seed {seed} -o run", cwd=tmp_path / name)
        return (tmp_path / name / "run" / "curves.json").read_text()

    nobody = walk(9, split="test", pose_m=None)
    first = curves("a", nobody, 1)
    assert curves("b", walk(40, 3.0, split="test"), 1) == first
    assert curves("c", nobody, 2) != first


@pytest.mark.parametrize("model", ["rfpose-ot", "3d-open --max-folds 2"])
def test_two_processes_under_torchrun(tmp_path, model):
    if model == "rfpose-ot":
        write(tmp_path, usual_takes())
    else:
        write(tmp_path, people() + people("z", "test"), None)
    rendezvous = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
    launcher = [BIN / "torchrun", *f"{rendezvous} --nproc-per-node 2 --no-python".split()]
    words = [*launcher, BIN / "rfdataset", *f"{BRIEFLY} --json --model {model}".split()]
    done = subprocess.run(words, cwd=tmp_path, env=ENVIRONMENT, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode()
    report = json.loads(done.stdout)  # one report, not two
    assert report["training"]["processes"] == 2
    assert report["splits"]["test"]["samples"] == (30 if model == "rfpose-ot" else 15)


def test_no_thread_of_a_process_group_outlives_it():
    script = """
import psutil, torch
from rfdataset.reference.engine.devices import Machine, joined
with joined(Machine(torch.device("cpu"), False, processes=2)):
    during = psutil.Process().num_threads()
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
print(during - psutil.Process().num_threads())
"""
    alone = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    said = subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT | alone)
    assert int(said) >= 3  # gloo's two workers and its network loop


def test_one_radar_and_unknown_keypoints(run, tmp_path):
    takes = [walk(n, radars=["horizontal"], split=s) for n, s in ((60, "train"), (15, "test"))]
    for take in takes:
        take.pose_m[:, :, 0] = take.pose_m[::3, :, 7] = np.nan
    write(tmp_path, takes)
    output = run(f"rfdataset {BRIEFLY} --model RFPose-OT-no-transport", cwd=tmp_path).output
    assert "one sub-encoder per radar: 1" in output
    assert "rfpose-ot-no-transport  -  " in output
    assert "nan" not in output


def test_samples_that_trained_the_model_are_never_scored(trained, run, tmp_path):
    first, second, third = usual_takes()
    write(tmp_path, [replace(first, split="test"), replace(second, split="train"), third])
    copy = shutil.copytree(run_of(trained[0]), tmp_path / "run")
    before = (copy / "metrics.json").read_text()
    report = json.loads(
        run("rfdataset evaluate dataset.zarr --run run --json", cwd=tmp_path).stdout
    )
    assert report["splits"]["test"]["samples"] == 30
    assert report["splits"]["test"]["skipped"] == {"seen in training": 100}
    assert (copy / "metrics.json").read_text() == before


def test_a_gpu_gets_the_published_size_and_schedule(trained):
    samples, _ = single_person(rfdataset.open(trained[0] / "dataset.zarr", "train"))
    config = plan(
        samples,
        MODELS["rfpose-ot"],
        Settings("rfpose-ot"),
        Machine(torch.device("cuda"), bfloat16=True),
    )
    assert (config.shape.cells, config.shape.narrowing) == (GRID.shape, 1)
    assert (config.schedule.steps, config.augment) == ([188, 188, 94], False)


def test_the_ablations_get_the_size_of_the_whole_model(trained):
    samples, _ = single_person(rfdataset.open(trained[0] / "dataset.zarr", "train"))
    machine = Machine(torch.device("cpu"), bfloat16=False)
    for minutes in (2, 3, 4, 6):
        shapes = [
            plan(samples, MODELS[m], Settings(m, minutes), machine).shape for m in list(MODELS)[:2]
        ]
        assert shapes[0] == shapes[1]


COARSE = replace(GRID, cell_m=0.2)
CUBES_ONLY = rfdataset.ArrayTake(range_doppler_db={"horizontal": np.zeros((20, 4, 4))})


@pytest.mark.parametrize(
    ("take", "grid", "command", "cause"),
    [
        (CUBES_ONLY, GRID, "train-reference", "has no heatmaps"),
        (walk(10, pose_m=None), GRID, "train-reference", "has none (10 no label)"),
        (
            replace(walk(40), radars={}),
            GRID,
            "train-reference --augment",
            "other inputs or mountings",
        ),
        (
            walk(10, grid=COARSE),
            COARSE,
            "evaluate",
            "has depth 1:5 m, across -2.4:2.4 m, cells of 0.2",
        ),
        (walk(10, radars=["horizontal"]), GRID, "evaluate", "the radars horizontal, vertical"),
    ],
)
def test_an_unfit_dataset_is_refused_with_the_cause(
    trained, run, tmp_path, take, grid, command, cause
):
    write(tmp_path, [replace(take, split=split) for split in ("train", "test")], grid)
    words = ["--run", run_of(trained[0])] if command == "evaluate" else []
    line = f"rfdataset {command} dataset.zarr"
    assert cause in run(line, *words, cwd=tmp_path, exit_code=2).output
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--model rfpose", "Did you mean 'rfpose-ot'?"),
        ("--minutes 0", "above 0"),
        ("--minutes nan", "above 0"),
        ("--paper --minutes 3", "Give one of them"),
        ("--context 0", "from 1 to 64"),
        ("--seed -1", "from 0 to"),
        ("-o dataset.zarr", "is no run"),
    ],
)
def test_bad_options_are_refused(trained, run, options, cause):
    line = f"rfdataset train-reference dataset.zarr {options}"
    assert cause in run(line, cwd=trained[0], exit_code=2).output


def test_another_run_is_never_overwritten_and_a_damaged_one_is_named(trained, run, tmp_path):
    folder, _ = trained
    copy = shutil.copytree(run_of(folder), tmp_path / "run")
    refusal = run(f"rfdataset {TRAIN} --seed 5 -o", copy, cwd=folder, exit_code=2).output
    assert "holds a run with other settings" in refusal
    os.truncate(copy / "model.safetensors", 100_000)
    line = "rfdataset evaluate dataset.zarr --run"
    assert "model.safetensors is damaged" in run(line, copy, cwd=folder, exit_code=2).output


def test_too_early_names_the_command_to_run_first(run, tmp_path):
    assert "rfcapture init" in run("rfdataset train-reference", cwd=tmp_path, exit_code=2).output
    run("rfcapture init --simulated", cwd=tmp_path)
    before = sorted(tmp_path.rglob("*"))
    assert "rfdataset build" in run("rfdataset train-reference", cwd=tmp_path, exit_code=2).output
    assert "train-reference" in run("rfdataset evaluate", cwd=tmp_path, exit_code=2).output
    assert sorted(tmp_path.rglob("*")) == before


def test_help_lists_every_model(run):
    output = run("rfdataset train-reference --help").output
    assert all(f"{name}  " in output for name in MODELS)
