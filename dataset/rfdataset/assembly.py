"""From takes' samples to a published dataset. Builds and imports both end here."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfdataset import tables
from rfdataset.echoes import FRAME_MEASURES, SAMPLE_MEASURES, MeasureJob, measure
from rfdataset.layout import GUARD, TEST, Grid, axes_of, radar_path
from rfdataset.previous import Previous
from rfdataset.samples import TakeSamples, frame_arrays
from rfdataset.shards import RowArray, ShardPool, TakeError, write_shard
from rfdataset.splits import NO_SPLIT, Splits
from rfdataset.staging import Staging, in_units, link
from rfdataset.store import Array, DamageError, StoreWriter
from rfdataset.workers import Workers

_LABEL_BYTES = 500  # per sample, generously


@dataclass
class BuildReport:
    path: Path
    failed: dict[str, str] = field(default_factory=dict)  # the cause, by take
    computed_rows: Counter[str] = field(default_factory=Counter)  # heatmaps and cubes, by take
    notes: list[str] = field(default_factory=list)


@dataclass
class Assembly:
    staging: Staging
    previous: Previous
    workers: Workers
    grid: Grid
    origin: str  # what the dataset is made from
    decibel_reference: str
    report: BuildReport
    splits_file: Path | None = None
    announce: Callable[[str], object] = lambda text: None  # hears the size before any is written

    def run(
        self, takes: Sequence[TakeSamples], split: Callable[[Sequence[TakeSamples]], Splits]
    ) -> None:
        """Publish the takes. One whose files fail is left out, and named in the report."""
        pool = ShardPool(self.staging.shards, self.previous.shards())
        takes = self._of_one_kind(takes)
        while True:
            takes = [take for take in takes if take.id not in self.report.failed]
            if not takes:
                causes = [f"  - {take}: {cause}" for take, cause in self.report.failed.items()]
                raise InputError("\n".join(["No take gives any sample.", *causes]))
            splits = split(takes)
            arrays = _row_arrays(takes, splits)
            faults = self._write_shards(pool, arrays, takes) or self._measure(pool, takes)
            if not faults:
                break
            for fault in faults:
                if isinstance(fault, DamageError):
                    pool.forget(fault.file)
                else:
                    self.report.failed[fault.args[0]] = fault.args[1]
            pool.refresh()
        self._publish(pool, arrays, takes, splits)

    def _of_one_kind(self, takes: Sequence[TakeSamples]) -> list[TakeSamples]:
        """One array holds one shape: the first take sets the radars, and the cubes' axes."""
        kept: list[TakeSamples] = []
        for take in takes:
            if not len(take.time_ns):
                causes = ", ".join(f"{why}: {n}" for why, n in take.record["dropped"].items())
                self.report.failed[take.id] = f"it gives no sample ({causes or 'too short'})."
            elif kept and (found := list(take.record["radars"])) != list(kept[0].record["radars"]):
                self.report.failed[take.id] = (
                    f"its radars are {found}, those of {kept[0].id} {list(kept[0].record['radars'])}."
                )
            else:
                kept.append(take)
        for radar in kept[0].record["radars"] if kept else ():
            path = radar_path(radar, "range_doppler")
            model = next((take for take in kept if path in take.record["rows"]), None)
            for take in kept:
                if model and _cube_kind(take, radar) != _cube_kind(model, radar):
                    take.record["rows"].pop(path, None)
                    take.frames |= frame_arrays(radar, np.zeros(0, int), np.zeros(0, int))
                    self.report.notes.append(
                        f"{take.id} has no cubes of '{radar}': its chirp profile is not {model.id}'s."
                    )
        return kept

    def _write_shards(
        self, pool: ShardPool, arrays: Mapping[str, RowArray], takes: Sequence[TakeSamples]
    ) -> list[TakeError | DamageError]:
        pool.keep_only(np.concatenate([array.keys for array in arrays.values()]))
        jobs = [job for array in arrays.values() for job in array.jobs(pool)]
        jobs.sort(key=lambda job: -job.new_rows.total())  # so that no long job starts last
        samples = sum(len(take.time_ns) for take in takes)
        whole = sum(len(array.keys) * array.form.row_bytes for array in arrays.values())
        needed = sum(job.form.file_bytes(len(job.keys)) for job in jobs) + samples * _LABEL_BYTES
        self.announce(f"The dataset takes {in_units(whole)}; {in_units(needed)} is to be written.")
        self.staging.check_room(needed)
        faults = self.workers.map(write_shard, jobs, "Heatmaps and cubes")
        for job, fault in zip(jobs, faults, strict=True):
            self.report.computed_rows.update({} if fault else job.new_rows)
        pool.refresh()
        return [fault for fault in faults if fault]

    def _measure(
        self, pool: ShardPool, takes: Sequence[TakeSamples]
    ) -> list[TakeError | DamageError]:
        stale, jobs = [], []
        for take in takes:
            record, pose_m = take.record, take.samples["pose"]
            digest = hashlib.sha256(np.ascontiguousarray(pose_m).tobytes())
            for path in sorted(record["rows"]):
                digest.update(take.keys(path).tobytes())
            record["fingerprint"] = fingerprint(digest.hexdigest(), record["radars"])
            if self.previous.records.get(take.id, {}).get("fingerprint") == record["fingerprint"]:
                before = self.previous.take(take.id)
                _keep_measures(take, before.samples | before.frames)
            else:
                rows = {
                    p: pool.parts(take, p, np.arange(len(take.keys(p)))) for p in record["rows"]
                }
                jobs.append(MeasureJob(self.grid, record["radars"], pose_m, rows))
                stale.append(take)
        results = self.workers.map(measure, jobs, "Checking echoes")
        for take, result in zip(stale, results, strict=True):
            if isinstance(result, dict):
                _keep_measures(take, result)
        return [result for result in results if isinstance(result, DamageError)]

    def _publish(
        self,
        pool: ShardPool,
        arrays: Mapping[str, RowArray],
        takes: Sequence[TakeSamples],
        splits: Splits,
    ) -> None:
        writer = StoreWriter(self.staging.next)
        for path, array in arrays.items():
            writer.add_rows(path, len(array.keys), array.form)
            for number, shard in enumerate(array.shards):
                file = pool.whole(array.keys[shard])
                assert file is not None
                link(file, array.form.file(writer.root, path, number))
        small = tables.small_arrays(takes, splits, self.grid)
        for path, values in small.items():
            writer.add(path, values)
        attributes = tables.attributes(takes, splits, self.grid, small) | {
            "origin": self.origin,
            "decibel_reference": self.decibel_reference,
            "left_out": sorted(set(self.report.failed) - {take.id for take in takes}),
        }
        writer.finish(attributes | {"fingerprint": fingerprint(attributes, writer.checksums)})
        self.report.notes += [*splits.notes, *self._changes(attributes["takes"])]
        if self.splits_file:
            splits.plan.save(self.splits_file)
        self.staging.publish()

    def _changes(self, records: Sequence[Mapping[str, Any]]) -> list[str]:
        """What has left the dataset or changed sides since the previous build."""
        now = {record["id"]: list(record["samples"]) for record in records}
        moves: dict[str, list[str]] = {}
        for take, record in self.previous.records.items():
            before, after = sorted(record["samples"]), sorted(now.get(take, ()))
            if take not in now:
                moves.setdefault("Left the dataset", []).append(take)
            elif before != after:
                move = f"Moved from {' and '.join(before)} to {' and '.join(after)}"
                moves.setdefault(move, []).append(take)
        notes = [f"{move}: {', '.join(takes)}." for move, takes in moves.items()]
        if any(TEST in move for move in moves):
            notes.append("The test split has changed: train again before you compare scores.")
        return notes


def _cube_kind(take: TakeSamples, radar: str) -> tuple[object, ...]:
    rows, about = take.record["rows"].get(radar_path(radar, "range_doppler")), take.record["radars"]
    return rows and rows["shape"], about[radar].get("cube_axes"), about[radar]["frame_period_s"]


def _row_arrays(takes: Sequence[TakeSamples], splits: Splits) -> dict[str, RowArray]:
    arrays = {}
    for path in sorted({path for take in takes for path in take.record["rows"]}):
        owners = [take for take in takes if path in take.record["rows"]]
        if axes_of(path)[0] == "frame":
            arrays[path] = RowArray(path, [(t, np.arange(len(t.numbers(path)))) for t in owners])
            continue
        for group in ("", GUARD):
            masks = [(splits.of_take[take.id] == NO_SPLIT) == bool(group) for take in owners]
            if any(mask.any() for mask in masks):
                members = list(zip(owners, map(np.flatnonzero, masks), strict=True))
                arrays[group + path] = RowArray(path, members)
    return arrays


def _keep_measures(take: TakeSamples, found: Mapping[str, Array]) -> None:
    for names, arrays in ((SAMPLE_MEASURES, take.samples), (FRAME_MEASURES, take.frames)):
        arrays |= {p: values for p, values in found.items() if p.rpartition("/")[2] in names}
