"""Filling the shards of the row arrays with as little work as possible.

Every row has a key that stands for its content. A shard whose keys match an existing file is that
file; otherwise it copies the rows that exist anywhere, and computes the rest.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfcore.arrays import Bools, Ints
from rfcore.errors import RigError
from rfcore.files import replacing
from rfcore.workers import in_threads
from rfdataset.storage.chunks import Array, DamageError, RowFormat, ShardCheck
from rfdataset.writing.samples import RowSource, TakeSamples

_READ_BYTES = 4 << 20
_NO_ROW = -1


@dataclass(frozen=True)
class StoredRows:
    """Consecutive rows of an existing shard."""

    file: Path
    form: RowFormat
    first: int
    count: int

    def __iter__(self) -> Iterator[Array]:
        step = max(1, _READ_BYTES // self.form.row_bytes)
        for start in range(0, self.count, step):
            rows = np.empty((min(step, self.count - start), *self.form.shape), self.form.dtype)
            self.form.read(self.file, self.first + start, rows, check=True)
            yield from rows


@dataclass(frozen=True)
class NewRows:
    take: str
    source: RowSource | None
    numbers: Ints
    shape: tuple[int, ...]

    def __iter__(self) -> Iterator[Array]:
        try:
            if self.source is None:
                raise RigError("its raw files are gone, and the dataset lacks some of its rows.")
            count = 0
            for count, row in enumerate(self.source(self.numbers), 1):  # noqa: B007
                if np.shape(row) != self.shape:
                    raise RigError(f"a product gave a row of {np.shape(row)}, not {self.shape}.")
                yield np.asarray(row)
            if count != len(self.numbers):
                raise RigError(f"it gave {count} of {len(self.numbers)} rows.")
        except (RigError, OSError) as error:
            raise TakeError(self.take, str(error)) from error


class TakeError(Exception):
    """A take's files cannot be used. Its arguments are the take's id and the cause."""


@dataclass(frozen=True)
class ShardJob:
    file: Path
    form: RowFormat
    keys: Ints
    parts: Sequence[StoredRows | NewRows]

    @property
    def new_rows(self) -> Counter[str]:
        """How many rows are computed, by take."""
        new = [part for part in self.parts if isinstance(part, NewRows)]
        return sum((Counter({part.take: len(part.numbers)}) for part in new), Counter())


def write_shard(job: ShardJob) -> TakeError | DamageError | None:
    """Faults of one take or one old shard are returned, so that the other jobs go on."""
    with replacing(job.file.with_suffix(".keys")) as partial:
        partial.write_bytes(job.keys.astype("<i8").tobytes())
    try:
        job.form.write(job.file, (row for part in job.parts for row in part))
    except (TakeError, DamageError) as error:
        return error
    return None


@dataclass(frozen=True)
class OldShard:
    keys: Ints
    form: RowFormat
    suspect: bool  # it has changed since it was written


class ShardPool:
    """The shards at hand: those of the previous dataset, and those finished since."""

    def __init__(self, folder: Path, previous: Mapping[Path, OldShard], check_all: bool) -> None:
        self._folder, self._unchecked = folder, dict(previous)
        self._keys = {file: shard.keys for file, shard in previous.items()}
        self.cut: dict[Path, Ints] = {}  # the keys of the rows that short or missing files lack
        suspects = [file for file, shard in previous.items() if check_all or shard.suspect]
        in_threads(self.salvage, suspects)
        self.refresh()

    def salvage(self, file: Path) -> None:
        """Use only the sound rows of a shard from now on."""
        if (shard := self._unchecked.pop(file, None)) is None:
            if file.parent != self._folder:
                raise DamageError(file, "reads differently each time, so its disk may be failing")
            self._forget(file)
            return
        check = ShardCheck.of(file, shard.form, len(shard.keys))
        if not check.whole:  # the added key keeps it from being linked as it is
            self._keys[file] = np.append(np.where(check.sound, shard.keys, _NO_ROW), _NO_ROW)
        if check.cut:
            self.cut[file] = shard.keys[~check.sound]

    def has(self, keys: Ints) -> Bools:
        return self._sorted[np.searchsorted(self._sorted, keys, side="right") - 1] == keys

    def refresh(self) -> None:
        for file in sorted(self._folder.glob("[!.]*.shard")):
            if file not in self._keys:
                self._keys[file] = np.fromfile(file.with_suffix(".keys"), "<i8")
        self._files = list(self._keys)
        self._by_name = {_name(keys): file for file, keys in self._keys.items()}
        lengths = [len(keys) for keys in self._keys.values()]
        keys = np.concatenate([[_NO_ROW], *self._keys.values()])
        order = np.argsort(keys, kind="stable")
        self._sorted = keys[order]
        self._file = np.repeat(np.arange(-1, len(lengths)), [1, *lengths])[order]
        self._place = np.concatenate([[0], *map(np.arange, lengths)])[order]

    def _forget(self, file: Path) -> None:
        self._keys.pop(file, None)
        file.unlink(missing_ok=True)

    def keep_only(self, keys: Ints) -> None:
        """Free the space of unfinished builds' shards that hold none of these rows."""
        useful = {self._files[index] for index in set(self._file[np.isin(self._sorted, keys)])}
        for file in self._files:
            if file.parent == self._folder and file not in useful:
                self._forget(file)
        self.refresh()

    def whole(self, keys: Ints) -> Path | None:
        """The file that holds exactly these rows."""
        return self._by_name.get(_name(keys))

    def parts(self, take: TakeSamples, path: str, chosen: Ints) -> list[StoredRows | NewRows]:
        """Where the chosen rows of a take's row array come from."""
        keys, numbers, form = take.keys(path)[chosen], take.numbers(path)[chosen], take.form(path)
        at = np.searchsorted(self._sorted, keys, side="right") - 1
        file, place = np.where(self._sorted[at] == keys, self._file[at], -1), self._place[at]
        breaks = (np.diff(file) != 0) | ((np.diff(place) != 1) & (file[1:] >= 0))
        return [
            NewRows(take.id, take.sources.get(path), numbers[run], form.shape)
            if file[run[0]] < 0
            else StoredRows(self._files[file[run[0]]], form, int(place[run[0]]), len(run))
            for run in np.split(np.arange(len(keys)), np.flatnonzero(breaks) + 1)
            if len(run)
        ]

    def file_for(self, keys: Ints) -> Path:
        return self._folder / f"{_name(keys)}.shard"


class RowArray:
    """A row array of the next dataset: which rows of which takes, in order."""

    def __init__(self, path: str, members: Sequence[tuple[TakeSamples, Ints]]) -> None:
        self.path, self._takes = path, [take for take, _ in members]
        self.form, self.axes = self._takes[0].form(path), self._takes[0].record.rows[path].axes
        self.keys = np.concatenate([take.keys(path)[chosen] for take, chosen in members])
        self._owner = np.repeat(np.arange(len(members)), [len(chosen) for _, chosen in members])
        self._chosen = np.concatenate([chosen for _, chosen in members])
        step = self.form.shard_rows
        self.shards = [slice(start, start + step) for start in range(0, len(self.keys), step)]

    def jobs(self, pool: ShardPool) -> Iterator[ShardJob]:
        for shard in self.shards:
            keys, owner, chosen = self.keys[shard], self._owner[shard], self._chosen[shard]
            if pool.whole(keys) is None:
                parts = [
                    part
                    for index in np.unique(owner)
                    for part in pool.parts(self._takes[index], self.path, chosen[owner == index])
                ]
                yield ShardJob(pool.file_for(keys), self.form, keys, parts)


def _name(keys: Ints) -> str:
    return hashlib.sha256(keys.astype("<i8").tobytes()).hexdigest()[:32]
