"""Poses from a radar's frames alone, through the same products as a build."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rfcalib import Poses, write_trc
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.progress import progress
from rfdataset.preprocessing import Pairing, pair_frames
from rfdataset.products.contents import product_class
from rfdataset.products.product import Radar
from rfdataset.reference.engine.reporting import counted
from rfdataset.reference.pose.inputs import widened
from rfdataset.reference.pose.selection import around, context_offsets
from rfdataset.reference.pose.stored import TrainedModel, load_model
from rfdataset.reference.pose.waveforms import Waveform, check_waveforms
from rfdataset.reference.predicting.film import film
from rfdataset.reference.predicting.mounting import check_mountings, check_order
from rfdataset.reference.predicting.recording import Recording
from rfdataset.storage.chunks import Array
from rfsync import SAMPLE_PERIOD_NS

_AT_ONCE = 8


@dataclass(frozen=True)
class Prediction:
    time_ns: Ints  # [sample]
    pose_m: Floats  # [sample, keypoint, xyz] in the radar frame; NaN where nobody moves
    rows: list[Array]  # [sample] of the first radar


def predict_poses(
    run: str | os.PathLike[str],
    recording: Recording,
    outputs: Sequence[Path],
    device: str | None = None,
) -> dict[str, Any]:
    """Write a run's poses for a recording to each of `outputs`: .npz, .trc, or a video (.mp4)."""
    if unknown := [path for path in outputs if path.suffix.lower() not in (".npz", ".trc", ".mp4")]:
        raise InputError(f"Cannot write {unknown[0]}: an output must end in .npz, .trc or .mp4.")
    trained = load_model(run, device)
    config, shape = trained.config, trained.config.shape
    radars = recording.for_model(config.radars, shape.mountings)
    found = {radar.name: [Waveform.of(radar.profile)] if radar.profile else [] for radar in radars}
    check_waveforms(trained.waveforms, found, recording.name)
    pairing = pair_frames({radar.name: radar.frames for radar in radars})
    if not len(pairing.time_ns):
        raise InputError(
            f"{recording.name} has no three whole frames in a row in every radar "
            f"({counted(pairing.dropped) or 'it is empty'}). Give a longer recording."
        )
    check_mountings(radars, shape.mountings)
    if not recording.named:
        check_order(radars, pairing, config.feed.grid)
    poses_m = []
    with ExitStack() as stack:
        advance = stack.enter_context(progress("Predicting", len(pairing.time_ns)))
        films = [
            stack.enter_context(film(path, config.feed.grid, shape, int(pairing.time_ns[0])))
            for path in dict.fromkeys(outputs)
            if path.suffix.lower() == ".mp4"
        ]
        for part in predictions(trained, radars, pairing):
            poses_m.append(part.pose_m)
            for add in films:
                for time_ns, one_m, row in zip(*vars(part).values(), strict=True):
                    add(int(time_ns), one_m, **config.feed.picture(row))
            advance(len(part.time_ns))
    pose_m = np.concatenate(poses_m)
    poses = Poses.of(pose_m[:, None], pairing.time_ns, config.model, shape.skeleton)
    about = {
        "model": config.model,
        "run_fingerprint": config.fingerprint,
        "recording": recording.name,
    }
    for path in outputs:
        if path.suffix.lower() == ".npz":
            poses.save(path, pose_m=pose_m, **about)
        elif path.suffix.lower() == ".trc":
            write_trc(poses, path)
    return {
        "run": Path(run),
        "model": config.model,
        "samples": len(pose_m),
        "poses": int(np.isfinite(pose_m).any(axis=(1, 2)).sum()),
        "dropped": pairing.dropped,
        "notes": list(recording.notes),
        "outputs": list(outputs),
    }


def predictions(
    trained: TrainedModel, radars: list[Radar], pairing: Pairing
) -> Iterator[Prediction]:
    """A few samples at a time, so that memory does not grow with the recording."""
    config, feed, shape = trained.config, trained.config.feed, trained.config.shape
    device = next(trained.network.parameters()).device
    product = product_class(config.product or feed.product)(feed.grid)
    for radar in radars:
        if reason := product.lacking(radar):
            raise InputError(f"{config.model} reads the product '{product.name}', but {reason}")
    streams = [product.rows(radar, pairing.frames[radar.name][:, 0]) for radar in radars]
    coming = enumerate(zip(*streams, strict=True))
    held: dict[int, tuple[Array, torch.Tensor]] = {}  # [radar, ...] as stored, and as an input
    tick, offsets = (
        pairing.time_ns // SAMPLE_PERIOD_NS,
        context_offsets(shape.steps, trained.network.causal),
    )
    for indices in np.split(np.arange(len(tick)), range(_AT_ONCE, len(tick), _AT_ONCE)):
        context = around(tick, indices, offsets)
        held = {index: rows for index, rows in held.items() if index >= context.min()}
        while context.max() not in held:
            index, per_radar = next(coming)
            rows = np.stack(per_radar).astype(product.dtype, copy=False)
            held[index] = rows, widened(feed.tensor(rows, shape))
        inputs = [torch.cat([held[index][1] for index in row], dim=1) for row in context.tolist()]
        with torch.no_grad():
            pose_m = trained.network(torch.stack(inputs).to(device)).cpu().numpy()
        pose_m[:, shape.unlabelled or []] = np.nan
        for place, index in enumerate(indices.tolist()):
            latest = [held[step][0] for step in range(context[place, 0], index + 1)]
            if not feed.shows_someone(latest, pose_m[place], shape):
                pose_m[place] = np.nan
        yield Prediction(
            pairing.time_ns[indices], pose_m, [held[i][0][0] for i in indices.tolist()]
        )
