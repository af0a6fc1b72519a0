"""The dataset being replaced, which is the only cache that a build has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfcore.skeleton import Skeleton
from rfdataset.products.contents import VIEWS
from rfdataset.storage.chunks import Array, DamageError, RowFormat
from rfdataset.storage.layout import GUARD, Grid, radar_path
from rfdataset.storage.records import StoredTake
from rfdataset.storage.spare import restore_from_spare
from rfdataset.storage.store import Store
from rfdataset.writing.samples import UNKNOWN_LABELS, TakeSamples, row_keys
from rfdataset.writing.shards import OldShard
from rfsync import SAMPLE_PERIOD_NS

_ASSEMBLED = ("take", "split", "activity", "frame_index", "row_take", *VIEWS)

_ROW_AXES = ("sample", "guard_sample", "frame")


class Previous:
    """Empty if there is no dataset yet."""

    def __init__(self, path: Path, origin: str) -> None:
        self.records: dict[str, StoredTake] = {}
        self.grid: Grid | None = None
        self.products: list[str] = []
        self.skeleton: Skeleton | None = None
        self.sample_period_ns = SAMPLE_PERIOD_NS
        self._store: Store | None = None
        self._sorted: dict[str, dict[str, tuple[Array, list[int]]]] = {}
        self._path, self.restored = path, restore_from_spare(path)
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return
        remedy = "Move it away, or choose another place with --output."
        if not (path / "zarr.json").is_file():
            raise InputError(f"{path} exists and is not a dataset. {remedy}")
        try:
            store = Store(path)
            small = [name for name in store.paths if not store.has_rows(name)]
            self._arrays = {n: store.load(n) for n in small if store.axes(n)[0] in _ROW_AXES}
        except DamageError as error:
            raise InputError(
                f"{error.file} {error.args[1]}, so {path} cannot be updated. Restore that file. "
                "If all raw takes are at hand, you may also delete the dataset and build it anew."
            ) from error
        if store.attrs["origin"] != origin:
            raise InputError(
                f"{path} was made from {store.attrs['origin']}, not {origin}. {remedy}"
            )
        self._store, self.grid = store, Grid.from_dict(store.attrs["grid"])
        self.records = {record.id: record for record in store.takes}
        self.products, self.skeleton = store.attrs["products"], Skeleton.from_dict(store.attrs)
        self.sample_period_ns = store.attrs["sample_period_ns"]
        self._row = {take_id: row for row, take_id in enumerate(self.records)}

    def take(self, take_id: str) -> TakeSamples:
        """A take as it was handed to the last assembly, measured, and with no raw files."""
        assert self._store is not None
        record, row = self.records[take_id], self._row[take_id]
        samples, frames = (
            {path: values[first[row] : first[row + 1]] for path, (values, first) in own.items()}
            for own in (self._by_take("sample"), self._by_take("frame"))
        )
        samples |= {path: samples[path][:, : record.people] for path in UNKNOWN_LABELS}
        shared = {name: self._store.attrs[name] for name in ("profiles", "calibrations")}
        return TakeSamples(record.as_given, samples, frames, shared=shared)

    def shards(self) -> dict[Path, OldShard]:
        if self._store is None:
            return {}
        found, written_ns = {}, (self._path / "zarr.json").stat().st_mtime_ns
        for path, takes, numbers in self._row_arrays(self._store):
            inputs = [record.rows.get(path.removeprefix(GUARD)) for record in self.records.values()]
            first = [row_keys(rows.inputs, np.zeros(1, int))[0] if rows else 0 for rows in inputs]
            keys = np.array(first, np.int64)[takes] + numbers
            form = self._store.form(path)
            for shard, start in enumerate(range(0, len(keys), form.shard_rows)):
                file, own = form.file(self._path, path, shard), keys[start:][: form.shard_rows]
                if self._store.is_ours(path):
                    suspect = self.restored or _has_changed(file, form, len(own), written_ns)
                    found[file] = OldShard(own, form, bool(suspect))
        return found

    def _row_arrays(self, store: Store) -> Iterator[tuple[str, Ints, Ints]]:
        """Each with the take and the frame number of its rows."""
        for path in filter(store.has_rows, store.paths):
            group = GUARD * path.startswith(GUARD)
            radar = store.attrs["row_arrays"][path.removeprefix(GUARD)]["radar"]
            if store.axes(path)[0] == "frame":
                takes, numbers = (
                    self._arrays[radar_path(radar, n)] for n in ("row_take", "row_number")
                )
                yield path, takes, numbers
            else:
                numbers = self._arrays[group + radar_path(radar, "frame_number")][:, 0]
                yield path, self._arrays[group + "take"], numbers

    def _by_take(self, axis: str) -> dict[str, tuple[Array, list[int]]]:
        """The arrays along an axis in order of take and time, and each take's first row."""
        assert self._store is not None
        if axis not in self._sorted:
            paths = [path for path in self._arrays if self._store.axes(path)[0] == axis]
            arrays = {path: self._arrays[path] for path in paths}
            if axis == "sample" and GUARD + "take" in self._arrays:
                paths.remove("split")
                both = {p: np.concatenate([arrays[p], self._arrays[GUARD + p]]) for p in paths}
                order = np.lexsort((both["time_ns"], both["take"]))
                arrays = {path: values[order] for path, values in both.items()}
            self._sorted[axis] = {}
            for path, values in arrays.items():
                folder, _, name = path.rpartition("/")
                if name not in _ASSEMBLED:
                    takes = arrays["take" if axis == "sample" else f"{folder}/row_take"]
                    first = np.searchsorted(takes, np.arange(len(self.records) + 1, dtype=np.int32))
                    self._sorted[axis][path] = values, first.tolist()
        return self._sorted[axis]


def _has_changed(file: Path, form: RowFormat, rows: int, since_ns: int) -> bool:
    with suppress(FileNotFoundError):
        status = file.stat()
        return status.st_mtime_ns >= since_ns or status.st_size != form.file_bytes(rows)
    return True
