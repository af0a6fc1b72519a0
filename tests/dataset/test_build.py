"""`rfdataset build` on simulated studies."""

import os
import resource
import shutil
import signal
import subprocess
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import rfcalib
import rfcapture
import rfdataset
from rfcore.errors import InputError
from rfcore.skeleton import TORSO
from rfdataset import Flag
from rfdataset.preprocessing import pair_frames
from rfdataset.reference.predicting.mounting import check_mountings, check_order
from rfdataset.reference.predicting.recording import Recording
from rfrig.sim.bulk import Plan, simulate
from rfrig.sim.truth import exact_poses
from tests.dataset.processes import RFDATASET, building, wait_until
from tests.dataset.studies import contents, peak_m, point_take

TAKES = [f"room1/{number:04d}" for number in range(1, 6)]


def edit_takes(study, *rows):
    """As a European spreadsheet saves it."""
    lines = ["Take;Subject;Activity;Tags;Start_s;End_s;Exclude", *rows, ";;;;;;"]
    (study.root / "takes.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))


def samples_of(study, take, fields):
    data = rfdataset.open(study.dataset_path)
    row = [record["id"] for record in data.attrs["takes"]].index(take)
    return data.read(data.array("take") == row, fields)


def test_the_energy_lies_on_the_labelled_body_in_both_planes(built):
    data = rfdataset.open(built.dataset_path)
    found = data.read()
    assert not found["flags"].any()
    for radar in data.radars:
        about = data.attrs["takes"][0]["radars"][radar]
        offset_m = found["pose"][:, 0] - about["position_m"]
        across_m = offset_m @ about["axis"]
        depth_m = np.sqrt((offset_m**2).sum(axis=-1) - across_m**2)
        body_m = np.stack([depth_m, across_m], axis=-1)  # [sample, keypoint, 2]
        cells_m = np.stack(
            np.meshgrid(data.array("depth"), data.array("across"), indexing="ij"), -1
        )
        power = 10 ** (found[f"heatmap_{radar}"].astype(float) / 10)
        power -= np.median(power, axis=(2, 3), keepdims=True) / np.log(2)  # the noise's mean
        shares = [
            maps[:, np.linalg.norm(cells_m[:, :, None] - body, axis=-1).min(-1) < 0.4].sum()
            / maps.sum()
            for maps, body in zip(power, body_m, strict=True)
        ]
        assert np.median(shares) > 0.7  # of a 50th of the map; the rest is multipath and sidelobes
        peaks_m = peak_m(data, power.sum(axis=1))
        assert np.median(np.linalg.norm(body_m - peaks_m[:, None], axis=-1).min(axis=1)) < 0.2
    assert rfdataset.verify(data.path).ok
    assert (data.attrs["split_unit"], data.attrs["takes"][0]["labels"]) == (
        "subject",
        "simulator-truth",
    )
    assert found["pose"][:, 0, TORSO, 1].min() > 0.5  # ahead of the radar
    assert not [file for file in contents(data.path) if "cam" in file]


def test_the_same_inputs_give_the_same_bytes_anywhere_and_on_any_number_of_cores(
    built, study, build
):
    assert not build()["computed_rows"]
    assert contents(study.dataset_path) == contents(built.dataset_path)
    shutil.rmtree(study.dataset_path)
    assert sorted(build("--cell 0.1 --workers 2")["computed_rows"]) == TAKES
    assert contents(study.dataset_path) == contents(built.dataset_path)
    assert {path.suffix for path in study.root.glob(".dataset*")} == {".lock", ".stamps"}


def test_adding_a_take_computes_that_take_alone(study, build):
    before = build()["splits"]
    simulate(study, Plan(subjects=["s06"], seconds=1, true_labels=True))
    report = build()
    assert list(report["computed_rows"]) == ["room1/0006"]
    assert set(before["test"]["takes"]) <= set(report["splits"]["test"]["takes"])
    build("-o fresh.zarr --cell 0.1")
    assert contents(study.dataset_path) == contents(study.root / "fresh.zarr")


def test_changing_the_split_computes_nothing(build):
    report = build("--split 60/20/20")
    assert [len(split["subjects"]) for split in report["splits"].values()] == [3, 1, 1]
    assert not report["computed_rows"]
    report = build("--test-subject S01,s02 --split 80/20")
    assert report["splits"]["test"]["takes"] == TAKES[:2]
    assert "train again" in report["notes"][-1]
    assert not report["computed_rows"]
    assert build()["fingerprint"] == report["fingerprint"]


def test_new_labels_change_poses_and_flags_and_no_heatmap(study, build):
    take = study.take(TAKES[1])
    before = samples_of(study, take.id, ["pose", "heatmap_vertical", "time_ns"])
    poses = rfcalib.ensure_poses(study, take)
    seen = (poses.time_ns == before["time_ns"][3]).astype(np.uint8)
    raised = replace(
        poses, position_m=np.add(poses.position_m, [0, 0, 0.01]), bystanders=seen, fingerprint="new"
    )
    raised.save(rfcalib.poses_path(study, take))
    assert not build()["computed_rows"]
    after = samples_of(study, take.id, [*before, "flags"])
    np.testing.assert_allclose(after["pose"][..., 2] - before["pose"][..., 2], 0.01, atol=1e-4)
    np.testing.assert_array_equal(after["heatmap_vertical"], before["heatmap_vertical"])
    assert np.flatnonzero(after["flags"] == Flag.UNLABELLED_PERSON).tolist() == [3]


def test_labels_off_the_echo_or_out_of_the_beam_are_flagged(built, tmp_path):
    data = rfdataset.open(built.dataset_path)
    found = data.read([5] * 4)
    x, y, _ = found["pose"][0, 0, TORSO].mean(axis=0)
    found["pose"][1] += [-1.5 * np.sign(x), -1.2, 0]  # where nobody is
    found["pose"][2] += [4.5 - x, 1 - y, 0]  # 77 degrees to the side
    found["pose"][3] += [0, 9, 0]  # beyond the grid
    maps = {radar: found[f"heatmap_{radar}"] for radar in data.radars}
    take = rfdataset.ArrayTake(maps, pose_m=found["pose"], radars=data.attrs["takes"][0]["radars"])
    rfdataset.write_arrays(
        tmp_path / "d", [take], rfdataset.Grid(cell_m=0.1), rfdataset.SplitRules("100/0")
    )
    weak, outside = Flag.WEAK_ECHO, Flag.OUT_OF_BEAM
    assert rfdataset.open(tmp_path / "d").array("flags").tolist() == [
        0,
        weak,
        weak | outside,
        outside,
    ]


def test_the_build_follows_takes_csv(study, build):
    edit_takes(
        study,
        "room1/1;S02;;;;;",
        'Room1/0003;;"stand@0-0,8; Walk@1-2";;;;',
        "room1/0004;;;;0,5;1,5;",
        "room1/0005;;;;;;yes",
    )
    report = build("--by subject --split 50/50")
    assert not report["computed_rows"]
    assert "Left the dataset: room1/0005." in report["notes"]
    assert sorted(split["takes"] for split in report["splits"].values()) == [TAKES[:2], TAKES[2:4]]
    data = rfdataset.open(study.dataset_path)
    found = samples_of(study, TAKES[2], ["activity", "time_ns"])
    seconds = (found["time_ns"] - study.take(TAKES[2]).start_ns) / 1e9
    names = np.array([*map(str.lower, data.attrs["activity_names"]), ""])[found["activity"]]
    assert (
        names.tolist() == np.select([seconds < 0.8, seconds >= 1], ["stand", "walk"], "").tolist()
    )
    assert not np.diff(data.read(data.windows(3), ["activity"])["activity"]).any()
    frames = data.array("radars/vertical/row_time_ns")[data.array("radars/vertical/row_take") == 3]
    seconds = (frames - study.take(TAKES[3]).span_ns[0]) / 1e9
    assert 0.5 <= seconds.min() < 0.65 and 1.35 < seconds.max() <= 1.5


def test_a_moved_take_keeps_its_samples_until_it_is_excluded(built, study, build, run, tmp_path):
    shutil.move(study.recordings_dir / TAKES[1], tmp_path / "other disk")
    report = build()
    assert TAKES[1] in report["notes"][0]
    assert contents(study.dataset_path) == contents(built.dataset_path)
    assert (
        "raw files of room1/0002"
        in run("rfdataset build --cell 0.2", cwd=study.root, exit_code=2).output
    )

    edit_takes(study, "room1/1;;;;;;x", "room1/2;anna;limp;;;;")
    assert "anna" in build("--test-subject Anna")["splits"]["test"]["subjects"]
    moved = rfdataset.open(study.dataset_path, "test").read()
    (study.recordings_dir / TAKES[1]).symlink_to(tmp_path / "other disk")
    assert not build()["computed_rows"]
    np.testing.assert_equal(rfdataset.open(study.dataset_path, "test").read(), moved)

    (study.recordings_dir / TAKES[1]).unlink()
    edit_takes(study, "room1/1;;;;;;x", "room1/2;anna;;;0,5;1,5;")
    build()
    seconds = (
        rfdataset.open(study.dataset_path, "test").read()["time_ns"] - moved["time_ns"][0]
    ) / 1e9
    assert 0.3 < seconds.min() < seconds.max() < 1.5
    assert rfdataset.verify(study.dataset_path).ok
    edit_takes(study, "room1/2;;;;;;x")
    assert "Left the dataset: room1/0002." in build("--resplit --split 75/25")["notes"]


def test_a_damaged_take_is_named_and_the_others_are_built(built, study, build):
    shutil.rmtree(study.dataset_path)
    (study.recordings_dir / TAKES[0] / "take.json").write_text("{")
    data_file = next((study.recordings_dir / TAKES[2]).rglob("master_*data.bin"))
    whole = data_file.read_bytes()
    data_file.write_bytes(whole[: len(whole) // 3 + 7])
    next((study.recordings_dir / TAKES[2]).rglob("slave1_*data.bin")).unlink()
    report = build("--cell 0.1 --by take --split 67/33", exit_code=1)
    assert sorted(report["failed"]) == report["left_out"] == [TAKES[0], TAKES[2]]
    shutil.rmtree(study.recordings_dir)
    shutil.copytree(built.recordings_dir, study.recordings_dir)
    assert sorted(build()["computed_rows"]) == [TAKES[0], TAKES[2]]


@pytest.mark.parametrize("pattern", ["master_*data.bin", "*data.bin", "take.json"])
def test_a_take_that_is_damaged_later_keeps_its_samples(built, study, build, pattern):
    for file in (study.recordings_dir / TAKES[3]).rglob(pattern):
        os.truncate(file, file.stat().st_size // 2)
    assert list(build(exit_code=1)["failed"]) == [TAKES[3]]
    assert contents(study.dataset_path) == contents(built.dataset_path)


def test_a_copied_take_is_not_used_twice(study, build):
    shutil.copytree(study.recordings_dir / TAKES[0], study.recordings_dir / "room1/0006")
    assert "a copy of room1/0001" in build(exit_code=1)["failed"]["room1/0006"]


def test_an_outdoor_take_without_labels_or_cubes_is_an_extra_test_set(study, build, tmp_path):
    other = rfcapture.create_study(
        tmp_path / "other", simulated=True, cameras=0, profile="one-loop"
    )
    point_take(
        study,
        lambda s: np.array([0, 3 + s, 0]),
        range(12),
        scene="yard",
        rig=other.rig,
        tags=["Outdoor"],
        subject="guest",
    )
    assert build()["splits"]["outdoor"]["takes"] == ["yard/0001"]
    found = rfdataset.open(study.dataset_path, "outdoor").read()
    assert np.isnan(found["pose"]).all() and not found["trd_valid"].any()
    assert found["heatmap_vertical"].max() > 40
    assert rfdataset.verify(study.dataset_path).ok
    edit_takes(study, *(f"{take};;;;;;x" for take in TAKES), "yard/1;;;indoor;;;")
    assert "one loop" in build("--split 100/0")["no_cubes"]
    assert rfdataset.verify(study.dataset_path).ok


def test_a_build_run_too_early_names_the_first_step_and_writes_nothing(run, tmp_path):
    def refusal():
        before = sorted(tmp_path.rglob("*"))
        output = run("rfdataset build --split 80/20", cwd=tmp_path, exit_code=2).output
        assert sorted(tmp_path.rglob("*")) == before
        return output

    assert "rfcapture init" in refusal()
    study = rfcapture.create_study(tmp_path, simulated=True, cameras=2)
    assert "rfcapture record" in refusal()
    with rfcapture.new_take(study, "lab1") as draft:
        for camera in study.rig.cameras:
            stream = draft.stream(camera, "camera", payload="video.mkv", period_ns=10**8)
            stream.set_frames(10**8 * np.arange(3), np.arange(3))
    assert "rfcapture record --scene lab1 --board" in refusal()


def test_a_small_disk_is_refused_before_the_work(built, study, run, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=105e6))
    output = run("rfdataset build --cell 0.05", cwd=study.root, exit_code=1).output
    assert output.startswith("The dataset will take about 38 MB") and "which has 105 MB" in output
    assert not list(study.root.glob(".dataset*/*"))
    assert contents(study.dataset_path) == contents(built.dataset_path)


def test_a_disk_that_fills_up_harms_nothing(built, study):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    command = [RFDATASET, "build", "--cell", "0.125", "--workers", "1"]
    result = subprocess.run(
        command, cwd=study.root, preexec_fn=limit, capture_output=True, text=True
    )
    assert result.returncode == 1 and "no room" in result.stderr
    assert contents(study.dataset_path) == contents(built.dataset_path)


def test_a_killed_builder_and_a_second_one_harm_nothing_and_the_next_resumes(
    built, study, build, run
):
    full = build("--cell 0.08 -o undisturbed.zarr")["computed_rows"]
    shards = study.root / ".dataset.zarr.building" / "shards"
    with building(study.root, "--cell", "0.08", "--workers", "2") as builder:
        wait_until(lambda: any(shards.glob("[!.]*.shard")))
        builder.send_signal(signal.SIGSTOP)
        assert "Another process" in run("rfdataset build", cwd=study.root, exit_code=1).output
        workers = psutil.Process(builder.pid).children()
        builder.kill()
        wait_until(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
    assert contents(study.dataset_path) == contents(built.dataset_path)
    assert sum(build("--cell 0.08")["computed_rows"].values()) < sum(full.values())
    assert contents(study.dataset_path) == contents(study.root / "undisturbed.zarr")


def test_dropped_spans_have_no_labels_whatever_labels_the_take_again(study, build):
    (study.root / "takes.csv").write_text('Take,Drop,Start_s\nroom1/2,"0,45-0,75; 1.5 - 9 s",0.2\n')
    take = study.take(TAKES[1])
    for shift_m in (0, 0.01):
        poses = rfcalib.ensure_poses(study, take)
        moved = exact_poses(poses.position_m + shift_m, poses.time_ns, str(shift_m))
        moved.save(rfcalib.poses_path(study, take))
        assert not build()["computed_rows"]
        found = samples_of(study, take.id, ["time_ns", "pose", "person_id"])
        tenths = (found["time_ns"] - take.span_ns[0] + 5 * 10**7) // 10**8
        unknown = np.isnan(found["pose"]).all(axis=(1, 2, 3))
        assert tenths[unknown][:3].tolist() == [5, 6, 7] and unknown[tenths > 15].all()
        assert not unknown[(tenths > 7) & (tenths < 15)].any()
        assert (found["person_id"][unknown] == -1).all()


def test_a_take_with_a_long_gap_is_named_as_it_is_used(study, build):
    numbers = [*range(10), *range(40, 60)]
    take = point_take(study, lambda s: np.array([0, 3 + s, 0]), numbers, subject="s09")
    assert f"{take.id}: It is damaged, and what it has is used" in " ".join(build()["notes"])


def test_radars_that_stand_otherwise_than_in_training_are_refused(built):
    recording = Recording.of_take(built, built.take(TAKES[0]))
    radars = list(recording.radars.values())
    trained = np.array(
        [(r.radar_from_array.translation_m, r.radar_from_array.rotation[:, 0]) for r in radars]
    )
    check_mountings(radars, trained)
    with pytest.raises(InputError, match="Radar 'vertical' stands 60 cm and 0 degrees from"):
        check_mountings(radars, np.add(trained, [[[0, 0, 0]] * 2, [[0.6, 0, 0], [0, 0, 0]]]))
    for take in built.takes():
        paths = [take.raw_radars[name].folder / "capture" for name in recording.radars]
        for order in (paths, paths[::-1]):
            configs = [take.rig.radars[path.parent.name].config for path in order]
            radars = Recording.of_files(order, configs).for_model(list(recording.radars), trained)
            pairing = pair_frames({radar.name: radar.frames for radar in radars})
            with nullcontext() if order is paths else pytest.raises(InputError, match="Capture 1"):
                check_order(radars, pairing, rfdataset.Grid())


def test_a_person_who_only_breathes_is_not_flagged(study):
    plan = Plan(subjects=["s01"], seconds=4, true_labels=True, activities=["breathe"], effects=[])
    (take,) = simulate(study, plan)
    rfdataset.build(study, workers=1)
    assert not samples_of(study, take.id, ["flags"])["flags"].any()
    data = rfdataset.open(study.dataset_path)
    found = samples_of(study, take.id, ["presence_horizontal", "pose"])
    assert (
        np.median(
            np.abs(peak_m(data, found["presence_horizontal"]) - found["pose"][:, 0, 1, 1::-1])
        )
        < 0.2
    )
