"""`predict --live` on emulated radars, which share the two cores; and ONNX against torch."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tools.benchmarks.harness import Figure, benchmark, run_command

WATCHED_S, POLL_S = 12.0, 0.02


def _taught(scratch: Path, preset: str, model: str) -> Path:
    folder = scratch / preset
    run_command(["rfcapture", "init", folder, "--simulated", "--preset", preset, "--cameras", 0])
    run_command(
        ["rfrig", "simulate", "--like", ".", "--samples", 280, "--activity", "walk"], folder
    )
    run_command(
        ["rfdataset", "train-reference", "simulated.zarr", "--model", model, "--minutes", 0.15],
        folder,
    )
    return folder


def _watched(folder: Path) -> tuple[float, np.ndarray]:
    """Poses a second, and the seconds from each frame's last chirp until the page has it."""
    import rfradar
    from rfcapture import Study
    from rfcapture.streamfiles import read_frames

    ((name, radar),) = Study(folder).rig.radars.items()
    profile = rfradar.load_profile(radar.config)
    words = [Path(sys.executable).with_name("rfdataset"), "predict", "--live"]
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True) as command:
        assert command.stdout
        url, sample_s, shown_s = re.findall(r"http\S+", command.stdout.readline())[0], {}, {}
        while not shown_s or time.monotonic() < min(shown_s.values()) + WATCHED_S:
            with urllib.request.urlopen(url + "state") as answer:
                state = json.load(answer)
            if state["people"]:
                shown_s.setdefault(state["sample"], time.monotonic())
                sample_s.setdefault(state["sample"], state["frame_s"])
            time.sleep(POLL_S)
        log = read_frames(next(folder.glob(f".live*/*/{name}")))
        os.kill(command.pid, signal.SIGINT)
    steady = sorted(shown_s)[20:]  # the first samples wait for the interference to be measured
    rate_hz = (steady[-1] - steady[0]) / (shown_s[steady[-1]] - shown_s[steady[0]])
    # Samples are timed from the first frame's stamp, which may be late, so take each frame's own.
    stamp_s, counter = log["stamp_ns"] / 1e9, log["counter"] - log["counter"][0]
    numbers = np.rint(
        (np.array([sample_s[n] for n in steady]) - stamp_s[0]) / profile.frame_period_s
    )
    ended_s = stamp_s[np.searchsorted(counter, numbers)] + profile.active_s
    return rate_hz, np.array([shown_s[n] for n in steady]) - ended_s


def _onnx_error_mm(folder: Path) -> float:
    import onnxruntime
    import torch

    import rfdataset
    from rfdataset.reference import load_model, newest_run
    from rfdataset.reference.pose.exporting import FromRows

    run_command(["rfdataset", "export", "-o", "model.onnx"], folder)
    model = FromRows(load_model(newest_run(folder / "runs"), "cpu")).eval()
    data, session = (
        rfdataset.open(folder / "simulated.zarr"),
        onnxruntime.InferenceSession(folder / "model.onnx"),
    )
    (field,), errors_m = data.fields_of(model.network.reads), []
    for window in data.windows(model.shape.steps, 8):
        rows = data.read(window, [field])[field][
            None, None, :, : model.feed.row_shape(model.shape)[0]
        ].astype("f4")
        with torch.no_grad():
            errors_m.append(
                session.run(None, {"rows": rows})[0] - model(torch.from_numpy(rows)).numpy()
            )
    return float(1000 * np.abs(errors_m).max())


@benchmark
def poses(scratch: Path) -> Iterator[Figure]:
    for preset, model in (("single-chip", "rfpose-track-causal"), ("point-cloud", "rfpose-points")):
        folder = _taught(scratch, preset, model)
        rate_hz, delays_s = _watched(folder)
        yield Figure(f"{model}, live on a simulated {preset} rig", rate_hz, "poses/s", at_least=9.9)
        beside = f"median {1000 * np.median(delays_s):.0f} ms"
        slowest_ms = 1000 * np.quantile(delays_s, 0.95)
        yield Figure(
            "From a frame's last chirp to the page, 95 %",
            slowest_ms,
            "ms",
            at_most=100,
            beside=beside,
        )
        yield Figure("ONNX Runtime against torch", _onnx_error_mm(folder), "mm", at_most=0.1)
