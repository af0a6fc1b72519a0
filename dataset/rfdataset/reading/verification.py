"""Checking a finished dataset: its checksums, its alignment, and that its splits share nothing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Bools
from rfcore.progress import track
from rfcore.workers import thread_pool
from rfdataset.products.product import moments, widened
from rfdataset.reading.dataset import Dataset
from rfdataset.storage.chunks import REMEDY, DamageError
from rfdataset.storage.layout import CUBE_FRAMES, GUARD, MAIN_SPLITS, radar_path
from rfdataset.storage.store import Location, open_store
from rfdataset.storage.writer import content_fingerprint

_READ_BYTES = 4 << 20
_REPAIR = "run `rfdataset build --repair`"


@dataclass(frozen=True)
class Verification:
    samples: int
    problems: dict[str, list[str]]  # by check; one that could not run is absent
    leak: str | None = None  # how the test split shares people with training, as was asked for

    @property
    def ok(self) -> bool:
        return not any(self.problems.values())


def verify(path: Location) -> Verification:
    """Check a dataset's checksums and alignment, and that no raw frame feeds two splits.

    Args:
        path: The dataset's folder or address.

    Returns:
        The result, with the `problems` that were found.

    Examples:
        >>> rfdataset.verify("dataset.zarr").problems
    """
    store = open_store(path)
    samples, damage, checksums = store.shape("split")[0], [], {}
    for name in store.paths:
        try:
            if not store.has_rows(name):
                checksums[name] = store.checksum(name)
        except DamageError as error:
            damage.append(f"{error.file} {error.args[1]}. {REMEDY}")
    if damage:
        return Verification(samples, {"checksums": damage})
    data = Dataset(store, None, None)
    if content_fingerprint(store.stored_attrs, checksums) != store.attrs["fingerprint"]:
        damage.append("Its attributes or labels were changed after it was made.")
    shards = [
        (name, first)
        for name in filter(store.has_rows, store.paths)
        for first in range(0, store.shape(name)[0], store.form(name).shard_rows)
    ]
    with thread_pool() as pool:
        faults = pool.map(lambda shard: _check_shard(data, *shard), shards)
        damage += filter(None, track(faults, "Checksums", len(shards)))
    problems = {"checksums": damage, "alignment": [*_misaligned(data)], "splits": [*_leaks(data)]}
    return Verification(samples, problems, data.leak())


def _check_shard(data: Dataset, path: str, first: int) -> str | None:
    count, form = data.store.shape(path)[0], data.store.form(path)
    rows = np.arange(first, min(count, first + form.shard_rows))
    file = f"{data.path}/{form.name(path, first // form.shard_rows)}"
    try:
        for part in np.array_split(
            rows, min(len(rows), 1 + len(rows) * form.row_bytes // _READ_BYTES)
        ):
            values = data.store.read(path, part, check=True)
    except DamageError as error:
        return f"{file} {error.args[1]}. {REMEDY}"
    # A sound file in the wrong place passes its own checksums.
    means = (
        GUARD * path.startswith(GUARD) + data.attrs["row_arrays"][path.removeprefix(GUARD)]["mean"]
    )
    if not np.isclose(moments(widened(values[-1]))[0], data.array(means)[rows[-1]], 1e-4, 1e-3):
        return f"{file} holds other rows than it should. Restore it, or delete it and {_REPAIR}."
    return None


def _named(data: Dataset, wrong: Bools, fault: str) -> Iterator[str]:
    if wrong.any():
        take = data.takes[data.array("take")[wrong.argmax()]].id
        yield f"{wrong.sum():,} samples {fault}; the first is {wrong.argmax()}, of take {take}."


def _misaligned(data: Dataset) -> Iterator[str]:
    time_ns, take = data.array("time_ns"), data.array("take")
    disorder = np.zeros(len(data), bool)
    disorder[1:] = (np.diff(take) < 0) | ((np.diff(take) == 0) & (np.diff(time_ns) <= 0))
    yield from _named(data, disorder, "are out of order")
    off_grid = time_ns % data.sample_period_ns != 0
    yield from _named(data, off_grid, f"are off the {1e9 / data.sample_period_ns:g} Hz grid")
    for radar in data.radars:
        offset_ns, number, index, row_take, row_number, row_ns = (
            data.array(radar_path(radar, name))
            for name in ("offset_ns", "frame_number", "frame_index", *_ROW_ARRAYS)
        )
        periods_s = [record.radars[radar].frame_period_s for record in data.takes]
        period_ns = 1e9 * np.array(periods_s)[take]
        differenced = _differenced(data, radar)
        far = np.abs(offset_ns.mean(axis=1)) > 0.55 * period_ns
        yield from _named(data, far, f"lie over half a frame from their '{radar}' frames")
        yield from _named(data, np.diff(number)[:, 0] != differenced, f"span a gap of '{radar}'")
        wrong = (row_take[index] != take[:, None]) | (row_number[index] != number)
        late_ns = row_ns[index] - time_ns[:, None] - offset_ns  # a frame, after its difference
        wrong |= np.abs(late_ns / period_ns[:, None] - differenced[:, None] / 2) > 0.25
        yield from _named(
            data, (wrong & (index >= 0)).any(axis=1), f"point at wrong '{radar}' frames"
        )


_ROW_ARRAYS = ("row_take", "row_number", "row_time_ns")


def _differenced(data: Dataset, radar: str) -> Bools:
    """[sample]"""
    return np.array([record.radars[radar].differenced for record in data.takes])[data.array("take")]


def _leaks(data: Dataset) -> Iterator[str]:
    records, split, take = data.takes, data.array("split"), data.array("take")
    names = data.attrs["split_names"]
    yield from _named(data, (split < 0) | (split >= len(names)), "are in no split")
    recording = np.unique([record.recording for record in records], return_inverse=True)[1][take]
    for radar in data.radars:
        number = data.array(radar_path(radar, "frame_number"))
        first, last = number[:, 0] - _differenced(data, radar), number[:, -1]
        if any(record.frame_rows(radar) for record in records):
            cube = data.array(radar_path(radar, "frame_index"))[:, 0] >= 0
            first = np.where(cube, number[:, 0] - CUBE_FRAMES // 2, first)
            last = np.where(cube, number[:, 0] + CUBE_FRAMES // 2 - 1, last)
        # Spans are equally long, so if any two of different splits overlap, two neighbours do.
        order = np.lexsort((first, recording))
        before, after = order[:-1], order[1:]
        shared = np.zeros(len(data), bool)
        shared[after] = (recording[after] == recording[before]) & (first[after] <= last[before])
        shared[after] &= split[after] != split[before]
        yield from _named(data, shared, f"share raw '{radar}' frames with another split")
    unit, rules = data.attrs["split_unit"], data.attrs["split_rules"]
    overruled = {"subject": rules["test_scenes"], "scene": rules["test_subjects"]}.get(unit)
    if unit == "block" or overruled:
        return
    homes: dict[str, set[str]] = {}
    for row, index in np.unique(np.stack([take, split], axis=1), axis=0):
        record = records[row]
        keys = (
            record.subjects
            if unit == "subject"
            else [record.id if unit == "take" else record.scene]
        )
        for key in keys if 0 <= index < len(MAIN_SPLITS) else ():
            homes.setdefault(key, set()).add(names[index])
    for key, found in homes.items():
        if len(found) > 1:
            yield f"The split is by {unit}, yet {key} is in {' and '.join(sorted(found))}."
