"""Poses from a radar's frames alone, through the same products as a build."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

import rfcalib
from rfcalib import Poses, write_trc
from rfcore.errors import InputError
from rfcore.progress import track
from rfdataset.preprocessing import Pairing, pair_frames
from rfdataset.products.contents import product_class
from rfdataset.products.product import Product, Radar
from rfdataset.reference.pose.stored import TrainedModel, load_model
from rfdataset.reference.pose.waveforms import Waveform, check_waveforms
from rfdataset.reference.predicting.film import film
from rfdataset.reference.predicting.mounting import check_mountings, check_order
from rfdataset.reference.predicting.recording import Recording
from rfdataset.reference.predicting.stream import by_slot_m, predictions
from rfdataset.scoring.words import counted
from rfdataset.storage.chunks import Array
from rfsync import time_grid

OUTPUTS = (".npz", ".trc", ".c3d", ".mp4")


def predict_poses(
    run: str | os.PathLike[str],
    recording: Recording,
    outputs: Sequence[Path],
    device: str | None = None,
) -> dict[str, Any]:
    """Write everyone's poses in a recording to each of `outputs`: .npz, .trc, .c3d or .mp4.

    Args:
        run: The run's folder.
        recording: A take or raw files.
        outputs: The files to write.
        device: `cuda`, `mps` or `cpu`; by default the first that is present.

    Returns:
        A dict with `run`, `model`, `samples`, `poses` (samples with someone in them), `people` (the
        most at once), `dropped` (by reason), `notes` and `outputs`.

    Examples:
        >>> recording = reference.Recording.of_files([Path("capture"), Path("upright")])
        >>> reference.predict_poses(reference.newest_run(Path("runs")), recording, [Path("a.npz")])
    """
    if unknown := [path for path in outputs if path.suffix.lower() not in OUTPUTS]:
        raise InputError(f"Cannot write {unknown[0]}: an output must end in {', '.join(OUTPUTS)}.")
    trained = load_model(run, device)
    config, shape = trained.config, trained.config.shape
    radars, pairing = fitted(trained, recording)
    found = []
    with ExitStack() as stack:
        grid, first_ns = config.feed.grid, int(pairing.time_ns[0])
        films = [
            stack.enter_context(film(path, grid, shape, first_ns, config.period_ns))
            for path in dict.fromkeys(outputs)
            if path.suffix.lower() == ".mp4"
        ]
        every = predictions(trained, samples_of(trained, radars, pairing))
        for one in track(every, "Predicting", len(pairing.time_ns)):
            found.append(one.poses_m)
            for add in films:
                add(one.time_ns, list(one.poses_m.values()), **config.feed.picture(one.row))
    position_m = by_slot_m(found, len(shape.skeleton))
    poses = Poses.of(position_m, pairing.time_ns, config.model, shape.skeleton)
    about = {
        "model": config.model,
        "run_fingerprint": config.fingerprint,
        "recording": recording.name,
    }
    for path in outputs:
        if path.suffix.lower() == ".npz":
            poses.save(path, pose_m=position_m[:, 0], **about)
        elif path.suffix.lower() == ".trc":
            write_trc(poses, path)
        elif path.suffix.lower() == ".c3d":
            rfcalib.write_c3d(poses, path)
    return {
        "run": Path(run),
        "model": config.model,
        "samples": len(found),
        "poses": sum(map(bool, found)),
        "people": max(map(len, found)),
        "dropped": pairing.dropped,
        "notes": list(recording.notes),
        "outputs": list(outputs),
    }


def fitted(trained: TrainedModel, recording: Recording) -> tuple[list[Radar], Pairing]:
    """The model's radars and their samples. Refuses radars unlike those of training."""
    config, mountings = trained.config, trained.config.shape.mountings
    radars = recording.for_model(config.radars, mountings)
    check_radars(trained, radars, recording.name)
    frames = {radar.name: radar.frames for radar in radars}
    ends_ns = [int(ns) for own in frames.values() for ns in (*own.time_ns[:1], *own.time_ns[-1:])]
    grid_ns = time_grid(min(ends_ns, default=1), max(ends_ns, default=0), config.period_ns)
    if not len((pairing := pair_frames(frames, grid_ns)).time_ns):
        raise InputError(
            f"{recording.name} has no three whole frames in a row in every radar "
            f"({counted(pairing.dropped) or 'it is empty'}). Give a longer recording."
        )
    if not recording.named:
        check_order(radars, pairing, config.feed.grid)
    return radars, pairing


def check_radars(trained: TrainedModel, radars: Sequence[Radar], name: str) -> None:
    found = {radar.name: [Waveform.of(radar.profile)] if radar.profile else [] for radar in radars}
    check_waveforms(trained.waveforms, found, name)
    check_mountings(radars, trained.config.shape.mountings)
    product = product_of(trained)
    for radar in radars:
        if reason := product.lacking(radar):
            raise InputError(
                f"{trained.config.model} reads the product '{product.name}', but {reason}"
            )


def product_of(trained: TrainedModel) -> Product:
    feed = trained.config.feed
    return product_class(trained.config.product or feed.product)(feed.grid)


def samples_of(
    trained: TrainedModel, radars: Sequence[Radar], pairing: Pairing
) -> Iterator[tuple[int, Array]]:
    """Each one's time and rows [radar, ...], computed as they are asked for."""
    product = product_of(trained)
    streams = [product.rows(radar, pairing.frames[radar.name][:, 0]) for radar in radars]
    for time_ns, *rows in zip(pairing.time_ns.tolist(), *streams, strict=True):
        yield time_ns, np.stack(rows).astype(product.dtype, copy=False)
