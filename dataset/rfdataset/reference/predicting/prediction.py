"""Poses from raw radar frames alone, through the same preprocessing as a build."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rfcalib.poses.data.poses import write_npz
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.progress import progress
from rfcore.skeleton import KEYPOINTS
from rfdataset.products.echoes import echoes_db
from rfdataset.products.preprocessing import Pairing, pair_frames, sample_heatmaps
from rfdataset.reference.engine.reporting import counted
from rfdataset.reference.pose.inputs import model_input
from rfdataset.reference.pose.selection import around
from rfdataset.reference.pose.stored import TrainedModel, load_model
from rfdataset.reference.pose.waveforms import Waveform, check_waveforms
from rfdataset.reference.predicting.film import film
from rfdataset.reference.predicting.recording import Recording
from rfdataset.storage.layout import SAMPLE_PERIOD_NS, Grid

# A model goes to the strongest cell of a whole map. In noise alone that lies 12 dB over the median,
# and 15 dB once in about 100,000 maps.
SOMEONE_DB = 15.0
_AT_ONCE = 8


@dataclass(frozen=True)
class Prediction:
    time_ns: Ints  # [sample]
    pose_m: Floats  # [sample, keypoint, xyz] in the radar frame; NaN where nobody moves
    heatmap_db: Floats  # [sample, depth, across] of the first radar


def predict_poses(
    run: str | os.PathLike[str],
    recording: Recording,
    outputs: Sequence[Path],
    device: str | None = None,
) -> dict[str, Any]:
    """Write a run's poses for a recording to each of `outputs`: arrays (.npz) or a video (.mp4)."""
    if unknown := [path for path in outputs if path.suffix.lower() not in (".npz", ".mp4")]:
        raise InputError(f"Cannot write {unknown[0]}: an output must end in .npz or .mp4.")
    trained = load_model(run, device)
    config, recording = trained.config, recording.for_radars(trained.config.radars)
    found = {name: [Waveform.of(radar.capture.profile)] for name, radar in recording.radars.items()}
    check_waveforms(trained.waveforms, found, recording.name)
    pairing = pair_frames({name: radar.frames for name, radar in recording.radars.items()})
    if not len(pairing.time_ns):
        raise InputError(
            f"{recording.name} has no three whole frames in a row in every radar "
            f"({counted(pairing.dropped) or 'it is empty'}). Give a longer recording."
        )
    poses_m = []
    with ExitStack() as stack:
        advance = stack.enter_context(progress("Predicting", len(pairing.time_ns)))
        films = [
            stack.enter_context(film(path, Grid.from_dict(config.grid), int(pairing.time_ns[0])))
            for path in dict.fromkeys(outputs)
            if path.suffix.lower() == ".mp4"
        ]
        for part in predictions(trained, recording, pairing):
            poses_m.append(part.pose_m)
            for add in films:
                for sample in zip(part.time_ns.tolist(), part.pose_m, part.heatmap_db, strict=True):
                    add(*sample)
            advance(len(part.time_ns))
    pose_m = np.concatenate(poses_m)
    for path in outputs:
        if path.suffix.lower() == ".npz":
            write_npz(
                path,
                pose_m=pose_m,
                time_ns=pairing.time_ns,
                keypoints=KEYPOINTS,
                model=config.model,
                run_fingerprint=config.fingerprint,
                recording=recording.name,
            )
    return {
        "run": Path(run),
        "model": config.model,
        "samples": len(pose_m),
        "poses": int(np.isfinite(pose_m).all(axis=(1, 2)).sum()),
        "dropped": pairing.dropped,
        "notes": list(recording.notes),
        "outputs": list(outputs),
    }


def predictions(
    trained: TrainedModel, recording: Recording, pairing: Pairing
) -> Iterator[Prediction]:
    """A few samples at a time, so that memory does not grow with the recording."""
    config, grid = trained.config, Grid.from_dict(trained.config.grid)
    device = next(trained.network.parameters()).device
    streams = [
        sample_heatmaps(radar.capture, pairing.frames[name], grid, radar.mirrored)
        for name, radar in recording.radars.items()
    ]
    coming = enumerate(zip(*streams, strict=True))
    held: dict[int, tuple[Floats, torch.Tensor]] = {}  # [radar, lag, depth, across], both
    tick = pairing.time_ns // SAMPLE_PERIOD_NS
    for indices in np.split(np.arange(len(tick)), range(_AT_ONCE, len(tick), _AT_ONCE)):
        context = around(tick, indices, config.context)
        held = {index: maps for index, maps in held.items() if index >= context.min()}
        while context.max() not in held:
            index, per_radar = next(coming)
            maps_db = np.stack(per_radar)
            held[index] = maps_db, model_input(maps_db, config.shape.coarsening).float()
        heatmaps = [torch.cat([held[index][1] for index in row], dim=1) for row in context.tolist()]
        with torch.no_grad():
            pose_m = trained.network(torch.stack(heatmaps).to(device)).cpu().numpy()
        # A model always answers, though it has learnt nothing from samples with so weak an echo.
        for radar, (position_m, axis) in enumerate(config.shape.mountings):
            rows = [held[index][0][radar] for index in indices.tolist()]
            echo_db = echoes_db(grid, {"position_m": position_m, "axis": axis}, pose_m, rows)
            pose_m[~(echo_db >= SOMEONE_DB)] = np.nan
        first_db = np.stack([held[index][0][0, 0] for index in indices.tolist()])
        yield Prediction(pairing.time_ns[indices], pose_m, first_db)
