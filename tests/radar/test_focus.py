"""Channel errors found from a walker, calibration files that do not help, and interference."""

from dataclasses import replace

import numpy as np
import pytest

import rfradar
from rfcore.errors import InputError
from rfradar.raw.interference import bursts, middle_of
from tests.radar.scenes import REAL_CASCADE, echo, quantised, real_capture, shipped
from tools.benchmarks.walks import simulate_walk


@pytest.fixture(scope="module")
def board(data):
    return rfradar.load_calibration(data / REAL_CASCADE / "calibration.mat", 256)


def test_a_walk_gives_the_real_boards_phases_and_delays(board, tmp_path):
    walk = simulate_walk(tmp_path, "wander", False, 1, 10, board=board)
    snapshots = rfradar.Snapshots.of(rfradar.open_capture(tmp_path, walk.profile), 200)
    assert snapshots.coherence(None) == pytest.approx(walk.focus()[0], abs=0.15)
    assert walk.focus()[0] < 0.6 and walk.focus(snapshots.errors())[0] > 0.95
    true_s = board.peak_bin[list(walk.profile.transmitters)] * board._delay_step_s
    assert np.corrcoef(snapshots.errors().delay_s.ravel(), true_s.ravel())[0, 1] > 0.6


def test_the_real_frame_is_called_out_of_focus_until_it_is_calibrated(data, board, run, tmp_path):
    folder = real_capture(data, tmp_path / "real", 2)
    replace(board, peak=1 + 0 * board.peak, peak_bin=0 * board.peak_bin + 424).save(
        tmp_path / "placeholder.mat"
    )
    line = "rfdataset heatmaps real --keep-static -o h.npz --calibration"
    said = run(line, "placeholder.mat", cwd=tmp_path).output
    assert "placeholder.mat focuses no better than none" in said and "out of focus" in said
    assert "focus" not in run(line, data / REAL_CASCADE / "calibration.mat", cwd=tmp_path).output
    run("rfcapture init study", cwd=tmp_path)
    said = run("rfcapture import --study study --scene a", f"horizontal={folder}", cwd=tmp_path)
    assert "out of focus" in said.output


def test_delays_are_judged_in_metres_however_coarse_the_bins(board):
    scatter = np.random.default_rng(0).integers(-5, 6, board.peak_bin.shape)
    coarse = replace(board, peak_bin=90 + scatter, slope_hz_per_s=16e12, spectrum=None)
    with pytest.raises(InputError, match="did not see the reflector"):
        coarse.repaired()


@pytest.mark.parametrize("loops", [1, 8])
def test_another_radars_bursts_are_measured_and_mended(tmp_path, loops):
    profile, rng = shipped("cascade-light-77.toml", loops=loops), np.random.default_rng(0)
    targets = [(1, 4, 300), (-0.5, 2, 8, 0.6)]
    clean = np.stack([quantised(echo(profile, targets, n / 20), 5, n) for n in range(6)])
    hit = clean.copy()
    for chirp in np.argwhere(rng.random(hit.shape[:3]) < 0.1):
        hit[tuple(chirp)][rng.integers(12, 70) :][:6] += rng.integers(
            -3000, 3000, (6, 16, 2), np.int16
        )
    maps = []
    for name, frames in (("clean", clean), ("hit", hit)):
        rfradar.write_cascade(tmp_path / name, profile, frames)
        capture = rfradar.open_capture(tmp_path / name, profile)
        assert capture.interfered_share == pytest.approx(0.1 * (name == "hit"), abs=0.04)
        batches = rfradar.heatmap_batches(capture, rfradar.Imager(profile))
        maps.append(np.concatenate([heatmaps for _, heatmaps in batches]))
    assert np.abs(maps[1] - maps[0]).max() < 0.05 * maps[0].max()


def test_a_real_board_alone_shows_no_interference(data):
    folder = data / "radar/vital-sign"
    assert rfradar.open_capture(folder / "demo.bin", folder / "derived.cfg").interfered_share == 0


@pytest.mark.parametrize("receivers", [1, 2, 4])
def test_noise_is_no_burst(receivers):
    raw = np.random.default_rng(0).normal(0, 30, (3, 200, 512, receivers, 2)).astype(np.int16)
    assert not bursts(raw, middle_of(raw)).any()
