"""Damage, clutter and kills cost nothing that could have been kept."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import rfcapture
import rfdataset
from rfcore.errors import InputError
from rfcore.scratch import clear_abandoned
from tests.capture.drivers.takes import film
from tests.dataset.studies import contents, point_take
from tools.benchmarks.bench_safety import flip_and_build

SHARD = "heatmap_vertical/c.0.0.0.0"


@pytest.fixture
def bare(study):
    """Its dataset is the only copy of every take."""
    shutil.rmtree(study.recordings_dir / "room1")
    return study


def flip(file, at, keep_time=False):
    status, content = file.stat(), bytearray(file.read_bytes())
    content[at] ^= 4
    file.write_bytes(content)
    if keep_time:
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_flipped_bit_in_any_kind_of_file_costs_at_most_its_row(bare):
    files = SHARD, "radars/vertical/range_doppler/c.0.0.0", "pose/c.0.0.0.0", "zarr.json"
    for seed, name in enumerate([*files, "take/zarr.json", ".spare.zip"]):
        lost = flip_and_build(bare, bare.dataset_path / name, np.random.default_rng(seed))
        assert lost == (name in files[:2])


def test_a_flipped_index_costs_nothing(bare, built, build):
    flip(bare.dataset_path / SHARD, -9)
    assert not build()["lost"]
    assert contents(bare.dataset_path) == contents(built.dataset_path)


def test_the_advice_of_verify_loses_one_row_of_a_file_that_rotted(bare, run, build):
    before = len(rfdataset.open(bare.dataset_path))
    flip(bare.dataset_path / SHARD, 5000, keep_time=True)
    assert "build --repair" in run("rfdataset verify", cwd=bare.root, exit_code=1).output
    assert "room1/0001 has lost 1 sample(s) of heatmap_vertical" in build("--repair")["lost"][0]
    assert len(rfdataset.open(bare.dataset_path)) == before - 1
    run("rfdataset verify", cwd=bare.root)


def test_a_damaged_row_with_raw_files_is_made_again(study, built, build):
    flip(study.dataset_path / SHARD, 5000)
    assert build()["computed_rows"] == {"room1/0001": 1}
    assert contents(study.dataset_path) == contents(built.dataset_path)


def test_a_short_file_is_given_up_only_on_request(bare, run, build):
    file = bare.dataset_path / SHARD
    os.truncate(file, file.stat().st_size - 100_000)
    before = contents(bare.dataset_path)
    assert SHARD in run("rfdataset build", cwd=bare.root, exit_code=2).output
    assert contents(bare.dataset_path) == before
    assert "has lost 3 sample(s)" in build("--repair")["lost"][0]


def test_an_only_copy_never_leaves_unless_it_is_excluded(bare, built):
    (bare.root / "takes.csv").write_text("take,placement\nroom1/2,elsewhere\n")
    with pytest.raises(InputError, match=r"(?s)left as it was.*room1/0002: takes.csv moves it"):
        rfdataset.build(bare)
    assert contents(bare.dataset_path) == contents(built.dataset_path)


@pytest.mark.parametrize("content", ["", "{", '{"room1": "x"}', "[1]", None])
def test_lost_numbers_are_found_again_and_none_is_used_twice(bare, built, build, content):
    path = bare.recordings_dir / ".numbers.json"
    path.unlink() if content is None else path.write_text(content)
    shutil.rmtree(bare.poses_dir)
    assert bare.last_numbers() == {"room1": 5}


def test_damaged_derived_files_are_made_again(study, built, build):
    files = list(study.calibration_dir.rglob("*.json"))
    assert files
    for number, file in enumerate(files):
        file.write_bytes([b"", b"\xff" * 99, file.read_bytes()[:200], b"[]"][number % 4])
    build()
    assert contents(study.dataset_path) == contents(built.dataset_path)


def test_what_file_managers_leave_changes_nothing(study, built, build):
    for folder in [p for p in study.root.rglob("*") if p.is_dir() and "zarr" not in str(p)]:
        (folder / "Thumbs.db").write_bytes(b"\xd0\xcf")
        (folder / "desktop.ini").write_text("[.ShellClassInfo]")
        (folder / "@eaDir/0001").mkdir(parents=True)
        (folder / "@eaDir/0001/SYNOINDEX_MEDIA_INFO").write_text("22")
    assert not build()["computed_rows"]
    assert contents(study.dataset_path) == contents(built.dataset_path)


def test_a_read_only_study_is_built_elsewhere(study, built, tmp_path, monkeypatch):
    shutil.rmtree(study.calibration_dir)
    (study.root / "splits.toml").unlink()
    before = contents(study.root)
    monkeypatch.setattr(os, "access", lambda path, mode: path != study.root)  # root may write all
    with pytest.raises(InputError, match="read-only"):
        rfdataset.build(study)
    rfdataset.build(study, cell_m=0.1, output=tmp_path / "out/d.zarr", workers=1)
    assert contents(study.root) == before
    assert contents(tmp_path / "out/d.zarr") == contents(built.dataset_path)


def test_a_rerun_clears_what_a_kill_left_and_spares_the_living(study, run):
    script = (
        "import sys, pathlib, rfcapture, rfcore.files as f\n"
        "with rfcapture.new_take(rfcapture.Study.find(), 'a'), "
        "f.replacing(pathlib.Path('d.h5')) as p:\n p.touch(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=study.root, **pipes) as writer:
        writer.stdout.readline()
        for left in (2, 0):
            clear_abandoned.cache_clear()
            run("rfdataset export -o d.h5", cwd=study.root)
            with rfcapture.new_take(study, "b"):
                pass
            assert len(list(study.root.rglob("*.partial*"))) == left
            writer.kill()
            writer.wait()


def test_a_stored_take_of_ten_years_is_named_and_not_laid_on_a_grid(study, build):
    take = point_take(study, lambda s: [0, 3, 0], range(4), scene="room1", subject="s01")
    take.manifest.start_ns, take.manifest.end_ns = 0, 10 * 365 * 86_400 * 10**9
    take.manifest.save(take.path)
    assert "timestamps probably jump" in build(exit_code=1)["failed"][take.id]


def test_a_jump_in_timestamps_is_refused_on_import(study, run, tmp_path):
    film(tmp_path / "cam.mkv", 6)
    seconds = 1_435_000_000 + np.arange(6) / 25 + 315_360_000 * (np.arange(6) > 2)
    np.savetxt(tmp_path / "cam.csv", seconds, "%.3f", header="time_s", comments="")
    said = run(
        "rfcapture import --scene a", tmp_path / "cam.mkv", cwd=study.root, exit_code=2
    ).output
    assert "cam lasts 315,360,000 s" in said and "after frame 3" in said
