"""From takes' samples to a published dataset. Builds and imports both end here."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.disk import check_room, in_units
from rfcore.errors import InputError, RigError
from rfdataset.products.contents import Contents
from rfdataset.splits.assignment import Splits, split_takes
from rfdataset.splits.plan import SplitPlan, SplitRules
from rfdataset.storage.chunks import DamageError
from rfdataset.storage.layout import GUARD, NO_SPLIT
from rfdataset.storage.staging import Staging, link, staging_for
from rfdataset.storage.writer import StoreWriter
from rfdataset.writing import tables
from rfdataset.writing.losses import refuse_cut_files, refuse_losing_takes, without_lost_rows
from rfdataset.writing.measuring import MeasureJob, keep_measures, measure, measures_fingerprint
from rfdataset.writing.outcome import BuildReport, changes, of_one_kind, unchecked
from rfdataset.writing.previous import Previous
from rfdataset.writing.samples import TakeSamples
from rfdataset.writing.shards import RowArray, ShardPool, TakeError, write_shard
from rfdataset.writing.workers import Workers

_LABEL_BYTES = 500  # per sample, generously


@contextmanager
def assembling(
    output: Path, origin: str, workers: Workers, announce: Callable[[str], object] | None = None
) -> Iterator[Assembly]:
    """Take charge of the dataset at `output`, which is made from `origin`."""
    with staging_for(output) as staging, workers:
        try:
            yield Assembly(staging, origin, workers, announce or (lambda text: None))
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise RigError(
                f"There is no room to go on writing {output}: {error.strerror}. The previous "
                "dataset is unharmed. Free some space and run the command again, which resumes."
            ) from error


class Assembly:
    def __init__(
        self, staging: Staging, origin: str, workers: Workers, announce: Callable[[str], object]
    ) -> None:
        self.staging, self.origin, self.workers = staging, origin, workers
        self.previous = Previous(staging.target, origin)
        self.report = BuildReport(staging.target)
        self._announce, self._announced = announce, False
        self._splits_file: Path | None = None
        self.repair = False  # check every stored row, and give up those of missing files too
        self.only_here: set[str] = set()  # takes of which the previous dataset is the only copy
        if restored := self.previous.restored:
            self.report.notes.append(f"Restored from the spare copy: {', '.join(restored)}.")
        self.split_leak: str | None = None  # what a source knows to be wrong with its own split

    def stored_plan(self, splits_file: Path, resplit: bool) -> SplitPlan:
        """The plan to start from. The file will also receive the new one."""
        self._splits_file = splits_file
        return SplitPlan() if resplit else SplitPlan.load(splits_file)

    def state_size(self, whole_bytes: float, needed_bytes: float, surely: float = 1) -> None:
        """Say the size, the first time, and refuse if the disk cannot take the `surely` part."""
        if not self._announced:
            self._announced = True
            self._announce(
                f"The dataset will take about {in_units(whole_bytes)}, "
                f"of which {in_units(min(needed_bytes, whole_bytes))} is new."
            )
        check_room(self.staging.target, surely * needed_bytes)

    def run(
        self,
        takes: Sequence[TakeSamples],
        contents: Contents,
        plan: SplitPlan,
        rules: SplitRules,
    ) -> None:
        """Publish the takes. One whose files fail is left out, and named in the report."""
        self.run_split_by(partial(self._split, plan=plan, rules=rules), takes, contents)

    def run_split_by(
        self,
        split: Callable[[Sequence[TakeSamples]], Splits],
        takes: Sequence[TakeSamples],
        contents: Contents,
    ) -> None:
        pool = ShardPool(self.staging.shards, self.previous.shards(), self.repair)
        while True:
            if not self.repair:
                refuse_cut_files(takes, pool)
            takes = [without_lost_rows(take, pool, self.report) for take in takes]
            self.only_here -= {take.id for take in takes if not len(take.time_ns)}
            takes = of_one_kind(takes, self.report)
            refuse_losing_takes(takes, self.only_here, self.previous.records, self.report)
            if not takes:
                raise InputError("\n".join(["No take gives any sample.", *self.report.failures]))
            splits = split(takes)
            arrays = _row_arrays(takes, splits)
            faults = self._write_shards(pool, arrays, takes) or self._measure(pool, takes, contents)
            if not faults:
                break
            for file in {Path(fault.file) for fault in faults if isinstance(fault, DamageError)}:
                pool.salvage(file)
            failed = dict(fault.args for fault in faults if isinstance(fault, TakeError))
            self.report.failed |= failed
            self.only_here |= failed.keys() & self.previous.records.keys()
            takes = [take for take in takes if take.id not in failed]
            pool.refresh()
        writer = _linked(self.staging.next, pool, arrays)
        self._publish(writer, takes, splits, contents)

    def _split(self, takes: Sequence[TakeSamples], plan: SplitPlan, rules: SplitRules) -> Splits:
        try:
            return split_takes(takes, plan, rules, self.previous.records)
        except InputError as error:  # the cause may well be the takes that failed
            heading = ["These takes could not be used:"] * bool(self.report.failed)
            raise InputError("\n".join([str(error), *heading, *self.report.failures])) from error

    def _write_shards(
        self, pool: ShardPool, arrays: Mapping[str, RowArray], takes: Sequence[TakeSamples]
    ) -> list[TakeError | DamageError]:
        pool.keep_only(np.concatenate([array.keys for array in arrays.values()]))
        jobs = [job for array in arrays.values() for job in array.jobs(pool)]
        jobs.sort(key=lambda job: -job.new_rows.total())  # so that no long job starts last
        samples = sum(len(take.time_ns) for take in takes)
        whole = sum(len(array.keys) * array.form.row_bytes for array in arrays.values())
        needed = sum(job.form.file_bytes(len(job.keys)) for job in jobs) + samples * _LABEL_BYTES
        self.state_size(whole + samples * _LABEL_BYTES, needed)
        faults = self.workers.map(write_shard, jobs, "Products")
        for job, fault in zip(jobs, faults, strict=True):
            self.report.computed_rows.update({} if fault else job.new_rows)
        pool.refresh()
        return [fault for fault in faults if fault]

    def _measure(
        self, pool: ShardPool, takes: Sequence[TakeSamples], contents: Contents
    ) -> list[TakeError | DamageError]:
        stale, jobs = [], []
        for take in (take for take in takes if not take.measured):
            before = self.previous.records.get(take.id)
            if before and before.fingerprint == measures_fingerprint(take):
                stored = self.previous.take(take.id)
                keep_measures(take, contents, stored.samples | stored.frames)
            else:
                rows = {
                    p: pool.parts(take, p, np.arange(len(take.keys(p)))) for p in take.record.rows
                }
                jobs.append(MeasureJob(contents, take.record, take.samples["pose"], rows))
                stale.append(take)
        results = self.workers.map(measure, jobs, "Checking echoes")
        for take, result in zip(stale, results, strict=True):
            if isinstance(result, dict):
                keep_measures(take, contents, result)
        return [result for result in results if isinstance(result, DamageError)]

    def _publish(
        self,
        writer: StoreWriter,
        takes: Sequence[TakeSamples],
        splits: Splits,
        contents: Contents,
    ) -> None:
        small, axes = tables.small_arrays(takes, splits, contents)
        for path, values in small.items():
            writer.add(path, values, axes[path])
        attributes: dict[str, Any] = tables.attributes(takes, splits, contents, small) | {
            "origin": self.origin,
            "split_leak": self.split_leak,
            "left_out": sorted(set(self.report.failed) - {take.id for take in takes}),
        }
        writer.finish(attributes)
        remarks = [f"{take.id}: {note}" for take in takes for note in take.record.notes]
        self.report.notes += [
            *remarks,
            *unchecked(takes),
            *splits.notes,
            *changes(self.previous.records, attributes["takes"]),
        ]
        if self._splits_file:  # first, so that no dataset is ever without its stored split
            splits.plan.save(self._splits_file)
        self.staging.publish()


def _row_arrays(takes: Sequence[TakeSamples], splits: Splits) -> dict[str, RowArray]:
    arrays = {}
    for path in sorted({path for take in takes for path in take.record.rows}):
        owners = [take for take in takes if path in take.record.rows]
        if owners[0].record.rows[path].by_frame:
            arrays[path] = RowArray(path, [(t, np.arange(len(t.numbers(path)))) for t in owners])
            continue
        for group in ("", GUARD):
            masks = [(splits.of_take[take.id] == NO_SPLIT) == bool(group) for take in owners]
            if any(mask.any() for mask in masks):
                members = list(zip(owners, map(np.flatnonzero, masks), strict=True))
                arrays[group + path] = RowArray(path, members)
    return arrays


def _linked(folder: Path, pool: ShardPool, arrays: Mapping[str, RowArray]) -> StoreWriter:
    writer = StoreWriter(folder)
    for path, array in arrays.items():
        writer.add_rows(path, len(array.keys), array.form, array.axes)
        for number, shard in enumerate(array.shards):
            file = pool.whole(array.keys[shard])
            assert file is not None
            link(file, array.form.file(folder, path, number))
    return writer
