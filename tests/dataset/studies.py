"""Small studies and datasets whose right answers are known."""

import hashlib
import re
from pathlib import Path

import numpy as np

import rfcapture
import rfradar
from rfdataset import ArrayTake, Grid

SMALL = Grid((0, 8), (-5, 5), 0.5)
RADARS = ("horizontal", "vertical")
ORIGIN_NS = 1_800_000_000 * 10**9


def array_take(count=60, seed=0, cubes=True, grid=SMALL, **fields):
    rng = np.random.default_rng(seed)
    return ArrayTake(
        heatmaps_db={radar: rng.normal(10, 6, (count, 2, *grid.shape)) for radar in RADARS},
        range_doppler_db={"horizontal": rng.normal(0, 5, (2 * count, 6, 4))} if cubes else {},
        **{"pose_m": rng.normal([0, 3, 1], 0.2, (count, 1, 14, 3))} | fields,
    )


def chip_study(folder, preset="single-chip", cameras=0):
    """Simulated, with four loops and 10 frames a second, so that its takes are quick to build."""
    study = rfcapture.create_study(folder, preset, simulated=True, cameras=cameras)
    for config in {radar.config for radar in study.rig.radars.values()}:
        text = re.sub(r"(frameCfg \d+ \d+) \d+ (\d+) \S+", r"\1 4 \2 100", config.read_text())
        config.write_text(text)
    return study


def contents(folder):
    """Every file's digest, by its path inside the folder."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in files
    }


def point_frame(profile, point_m, amplitude):
    """int16 [loop, chirp, sample, rx, iq] of one scatterer in the array frame, by the formula."""
    path_m = np.linalg.norm(profile.tx_position_m - point_m, axis=1)[:, None]
    path_m = path_m + np.linalg.norm(profile.rx_position_m - point_m, axis=1)
    cycles = path_m[:, None, :] * profile.frequency_hz[:, None] / 299_792_458
    signal = amplitude * np.exp(2j * np.pi * cycles) / profile.channel_gain[:, None, :]
    pairs = np.stack([signal.real, signal.imag], axis=-1).round().astype(np.int16)
    return np.broadcast_to(pairs, profile.raw_shape)


def point_take(study, where_m, numbers, phase_ns=0, amplitude=1000, scene="lab", rig=None, **about):
    """A take without cameras of a scatterer at `where_m(seconds)`, in each radar's array frame."""
    numbers = np.asarray(numbers)
    with rfcapture.new_take(study, scene, rig=rig, **about) as draft:
        for name, radar in (rig or study.rig).radars.items():
            profile = rfradar.load_profile(radar.config, radar.board)
            period_ns = round(1e9 * profile.frame_period_s)
            since_ns = phase_ns + numbers * period_ns
            frames = (point_frame(profile, where_m(t / 1e9), amplitude) for t in since_ns)
            stream = draft.stream(name, "radar", payload="capture", period_ns=period_ns)
            rfradar.write_cascade(stream.folder / "capture", profile, frames, since_ns // 1000)
            stream.set_frames(ORIGIN_NS + since_ns, numbers)
            stream.mark_stopped()
    return draft.take


def peak_m(data, heatmaps):
    """[..., (depth, across)] of the strongest cell of each map."""
    cell = heatmaps.reshape(*heatmaps.shape[:-2], -1).argmax(axis=-1)
    rows, columns = np.unravel_index(cell, heatmaps.shape[-2:])
    return np.stack([data.array("depth")[rows], data.array("across")[columns]], axis=-1)
