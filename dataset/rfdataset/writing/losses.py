"""Rows that cannot be made again: giving up only the damaged ones, and guarding the others."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import raise_problems
from rfdataset.storage.layout import radar_path
from rfdataset.storage.records import StoredTake
from rfdataset.writing.outcome import BuildReport
from rfdataset.writing.samples import TakeSamples
from rfdataset.writing.shards import ShardPool

DAMAGED = "damaged in the dataset"
_LISTED = 10


def without_lost_rows(take: TakeSamples, pool: ShardPool, report: BuildReport) -> TakeSamples:
    """The take less those of its rows that no shard holds and no raw file can give."""
    for path, rows in take.record.rows.items():
        if path in take.sources or (kept := pool.has(take.keys(path))).all():
            continue
        if rows.by_frame:
            own = radar_path(rows.radar, "")
            time_ns = take.frames[own + "row_time_ns"]
            frames = {p: v[kept] if p.startswith(own) else v for p, v in take.frames.items()}
            take = replace(take, frames=frames)
        else:
            time_ns, dropped = take.time_ns, dict(take.record.dropped)
            dropped[DAMAGED] = dropped.get(DAMAGED, 0) + int((~kept).sum())
            samples = {name: values[kept] for name, values in take.samples.items()}
            take = replace(take.described(dropped=dropped), samples=samples)
        since_ns = time_ns[~kept] - take.record.zero_ns
        report.lost.append(
            f"{take.id} has lost {len(since_ns)} {rows.axes[0]}(s) of {path}, at {_times(since_ns)}"
            ": they were damaged in the dataset, and its raw files are gone."
        )
    return take


def _times(since_ns: Ints) -> str:
    listed = ", ".join(f"{ns / 1e9:.2f}" for ns in since_ns[:_LISTED])
    return listed + f" ... {since_ns[-1] / 1e9:.2f}" * (len(since_ns) > _LISTED) + " s"


def refuse_cut_files(takes: Sequence[TakeSamples], pool: ShardPool) -> None:
    """A file that is missing or short may only have been copied badly."""
    only_here = [t.keys(path) for t in takes for path in t.record.rows if path not in t.sources]
    needed = np.concatenate([np.zeros(0, np.int64), *only_here])
    raise_problems(
        "These files of the dataset are missing or cut short, and the raw files of their rows are "
        "gone. Restore either, or give the rows up with `rfdataset build --repair`:",
        (str(file) for file, keys in pool.cut.items() if np.isin(keys, needed).any()),
    )


def refuse_losing_takes(
    takes: Sequence[TakeSamples],
    only_here: Collection[str],
    before: Mapping[str, StoredTake],
    report: BuildReport,
) -> None:
    """`only_here` are the takes of which the previous dataset is the only copy."""
    now = {take.id: take.record for take in takes}
    raise_problems(
        "The dataset is left as it was. The new one would lack these takes, which cannot be made "
        "again. Mend the cause, use another --output, or exclude them in takes.csv:",
        (
            f"{take}: {report.failed.get(take, 'its chirp profile is not the others.')}"
            for take in sorted(only_here)
            if take not in now or before[take].rows.keys() - now[take].rows.keys()
        ),
    )
