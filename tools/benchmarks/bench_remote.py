"""Shuffled batches from S3, 20 ms away."""

import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from tools.benchmarks.harness import Figure, benchmark, best_seconds
from tools.benchmarks.servers import BUCKET, SETTINGS, delayed, s3_server

COUNT, BATCH, DELAY_S = 1024, 64, 0.02


@benchmark
def batches(scratch: Path) -> Iterator[Figure]:
    import obstore.store
    import zarr

    import rfdataset

    rng, grid = np.random.default_rng(0), rfdataset.Grid()
    maps = {n: rng.random((COUNT, 2, *grid.shape), np.float32) for n in ("horizontal", "vertical")}
    take = rfdataset.ArrayTake(
        heatmaps_db=maps, pose_m=rng.random((COUNT, 1, 14, 3)), split="train"
    )
    local = rfdataset.write_arrays(scratch / "d.zarr", [take], grid, rfdataset.SplitRules("100/0"))
    fields, order = [f"heatmap_{name}" for name in maps], rng.permutation(COUNT).reshape(-1, BATCH)

    def epoch(read: Callable[[Any], object]) -> float:
        start = time.perf_counter()
        for rows in order:
            read(rows)
        return time.perf_counter() - start

    (scratch / "s3").mkdir()
    with s3_server(scratch / "s3") as s3, delayed(s3.port, DELAY_S) as far:
        address = s3.upload(local.path, "d.zarr")
        own = {"AWS_ENDPOINT_URL": far, "RFRIG_CACHE": str(scratch / "cache")}
        with mock.patch.dict(os.environ, SETTINGS | own):
            store = obstore.store.S3Store(
                BUCKET, prefix="d.zarr", client_options={"allow_http": True}
            )
            root = zarr.open_group(zarr.storage.ObjectStore(store, read_only=True), mode="r")
            arrays: list[Any] = [root[field] for field in fields]
            theirs_s = {}
            for connections in (10, 64):  # its default, and ours
                with zarr.config.set({"async.concurrency": connections}):
                    theirs_s[connections] = epoch(lambda rows: [a.oindex[rows] for a in arrays])
            there, here = (rfdataset.open(where, fields=fields) for where in (address, local.path))
            first_s = epoch(there.read)
            second_s, local_s = best_seconds(lambda: epoch(there.read), lambda: epoch(here.read))
    best_s = min(theirs_s.values())
    beside = f"{COUNT / first_s:.0f} samples/s; zarr-python {COUNT / best_s:.0f}"
    work = "Shuffled batches of 64 from S3 with 20 ms of delay"
    yield Figure(f"{work}, over zarr-python", best_s / first_s, "x", at_least=2, beside=beside)
    yield Figure("A second epoch, of local speed", 100 * local_s / second_s, "%", at_least=80)
