import json
import shutil
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

import rfradar
from tests.radar.scenes import (
    REAL_CASCADE,
    REAL_REFLECTORS,
    echo,
    openradar_capture,
    peak,
    quantised,
    real_capture,
    real_position_m,
    shipped,
    write_part,
)

NUMBERS = np.array([0, 1, 2, 3, 6, 7])
GRID = "--depth 1:5 --across -2:2 --cell 0.1"


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    """Someone receding at 0.9 m/s from (1.2, 1.6), a wall, and two dropped frames."""
    folder, profile = (
        tmp_path_factory.mktemp("walk") / "première prise",
        shipped("cascade-light-77.toml"),
    )
    frames = [echo(profile, [(1.2, 1.6, 100, 0.9), (0, 4, 2000)], 0.05 * k) for k in NUMBERS]
    write_part(folder, quantised(np.stack(frames)), (50_000 * NUMBERS).tolist())
    shutil.copy(rfradar.PROFILES_DIR / "cascade-light-77.toml", folder)
    return folder


def test_real_cascade_frame_shows_its_four_reflectors(data, run, tmp_path):
    folder = real_capture(data, tmp_path / "capture")
    calibration = data / REAL_CASCADE / "calibration.mat"
    options = "--config", folder / "config.toml", "--calibration", calibration
    output = run("rfdataset heatmaps --keep-static", folder, *options, cwd=tmp_path).output
    assert "Repaired 4" in output
    assert cv2.imread(str(tmp_path / "heatmaps.png")).shape == (560, 720, 3)
    stored = np.load(tmp_path / "heatmaps.npz")
    (heatmap,), depth_m, across_m = stored["heatmap"], stored["depth_m"], stored["across_m"]
    for reflector in REAL_REFLECTORS:
        across, depth = expected = real_position_m(*reflector)
        around = heatmap * (np.hypot(depth_m[:, None] - depth, across_m - across) < 0.5)
        assert np.linalg.norm(peak(around, depth_m, across_m) - expected) < 0.08
        assert around.max() > 0.25 * heatmap.max()


def test_real_mover_approaches_at_two_metres(data, run, tmp_path):
    path = openradar_capture(data, tmp_path)
    output = run("rfdataset cubes --config radar.cfg -o cubes.npz", path, cwd=tmp_path).output
    stored = np.load(tmp_path / "cubes.npz")
    moving = np.where(np.abs(stored["velocity_m_per_s"]) > 0.2, stored["cube"][0], -100)
    velocity, range_m = peak(moving + 100, stored["range_m"], stored["velocity_m_per_s"])
    # -0.66 m/s is this bin at the start frequency; the sweep's middle makes it 2.5 % less.
    assert (range_m, velocity) == pytest.approx((2.00, -0.66), abs=0.02)
    assert "Strongest mover: 2.00 m, -0.64 m/s" in output


def test_heatmaps_follow_the_walker_in_arrays_and_video(run, walk, tmp_path):
    line = f"rfdataset heatmaps {GRID} -o h.npz -o out/h.mp4 --json"
    report = json.loads(run(line, walk, cwd=tmp_path).output)
    assert report["shape"] == [4, 40, 40]
    stored = np.load(tmp_path / "h.npz")
    assert stored["time_s"] == pytest.approx([0.025, 0.075, 0.125, 0.325])
    assert stored["format_version"] == 1
    for heatmap, time_s in zip(stored["heatmap"], stored["time_s"], strict=True):
        expected = np.array([0.6, 0.8]) * (2 + 0.9 * time_s)
        found = peak(heatmap, stored["depth_m"], stored["across_m"])
        assert found == pytest.approx(expected, abs=0.1)
    with av.open(tmp_path / "out/h.mp4") as movie:
        frames = list(movie.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.05, 0.1, 0.3])
    red, green, blue = frames[0].to_ndarray(format="rgb24")[:, :560].transpose(2, 0, 1)
    rows, columns = np.nonzero((green > 150) & (blue < 130) & (red < 255))
    assert np.median(rows) > 400 and np.median(columns) > 400  # near, and to the right


def test_outputs_are_repeatable_and_options_reach_the_library(run, walk, tmp_path):
    for name in ("a.npz", "b.npz"):
        run(
            f"rfdataset heatmaps {GRID} --keep-static --complex --frames 1:3 -o",
            tmp_path / name,
            walk,
        )
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()
    stored = np.load(tmp_path / "a.npz")
    assert (stored["heatmap"].dtype, stored["frame_number"].tolist()) == (np.complex64, [1, 2])
    run(f"rfdataset heatmaps {GRID} --loops 3 -o c.npz --background", walk, walk, cwd=tmp_path)
    assert 30 < np.load(tmp_path / "c.npz")["heatmap"].max() < 130  # the wall is gone


@pytest.mark.parametrize("per_antenna", [False, True])
def test_cubes_hold_their_planes(run, walk, tmp_path, per_antenna):
    more = "--per-antenna -o c.mp4" if per_antenna else "-o c.png"
    line = f"rfdataset cubes --max-range 6 -o c.npz --json {more}"
    mover = json.loads(run(line, walk, cwd=tmp_path).output)["strongest_mover"]
    assert mover["velocity_m_per_s"] == pytest.approx(0.9, abs=0.05)
    stored = np.load(tmp_path / "c.npz")
    cube = rfradar.trd_cube(rfradar.open_capture(walk)[:], range_bins=50, per_antenna=per_antenna)
    assert np.array_equal(stored["cube"], cube)
    for name, axis in (("range_doppler", 0), ("time_doppler", -2), ("time_range", -1)):
        np.testing.assert_allclose(stored[name], cube.mean(axis=axis), atol=1e-3)
    assert stored["spectrogram"].shape == stored["time_doppler"].shape
    assert stored["time_s"] == pytest.approx(0.05 * NUMBERS)
    assert (tmp_path / more[-5:]).stat().st_size > 5000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("heatmaps --frames 3:5", "Add --keep-static"),
        ("heatmaps --cell 0.0001", "limit is 1,000,000"),
        ("heatmaps --cell 0", "positive cell"),
        ("heatmaps --depth 8:0", "rising span"),
        ("heatmaps --depth 0-8", "with a colon"),
        (f"heatmaps {GRID} --loops 9", "from 1 to 8"),
        (f"heatmaps {GRID} --loops 2 --complex", "no phase"),
        ("heatmaps -o h.csv", ".npz, .png, .mp4"),
        ("cubes --frames 50:", "no whole frame"),
        ("cubes --max-range -1", "positive"),
        ("cubes --board iwr6843isk", "does not configure"),
    ],
)
def test_bad_input_writes_nothing(run, walk, tmp_path, line, message):
    assert message in run(f"rfdataset {line}", walk, cwd=tmp_path, exit_code=2).output
    assert not list(tmp_path.iterdir())


def test_one_loop_says_why_it_gives_no_cube(data, run, tmp_path):
    result = run("rfdataset cubes", real_capture(data, tmp_path), cwd=tmp_path, exit_code=2)
    assert "no Doppler axis" in result.output


def test_full_disk_is_refused_and_keeps_the_old_file(run, walk, tmp_path, monkeypatch):
    (tmp_path / "c.npz").write_bytes(b"old")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100))
    assert "--frames" in run("rfdataset cubes -o c.npz", walk, cwd=tmp_path, exit_code=1).output
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
