"""The dataset being replaced, which is the only cache that a build has."""

from __future__ import annotations

import copy
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfdataset.products.echoes import FRAME_MEASURES
from rfdataset.storage.chunks import DamageError, RowFormat
from rfdataset.storage.layout import GUARD, Grid, axes_of, heatmap_path, radar_path
from rfdataset.storage.store import Store
from rfdataset.writing.samples import UNKNOWN_LABELS, TakeSamples, row_keys

_ASSEMBLED = ("take", "split", "activity", "frame_index", "row_take")


class Previous:
    """Empty if there is no dataset yet."""

    def __init__(self, path: Path, origin: str) -> None:
        self.records: dict[str, dict[str, Any]] = {}
        self.grid: Grid | None = None
        self._store: Store | None = None
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return
        remedy = "Move it away, or choose another place with --output."
        if not (path / "zarr.json").is_file():
            raise InputError(f"{path} exists and is not a dataset. {remedy}")
        try:
            store = Store(path)
            small = [name for name in store.paths if not store.has_rows(name)]
            self._arrays = {n: store.load(n) for n in small if _by_row(n)}
        except DamageError as error:
            raise InputError(
                f"{error.file} {error.args[1]}, so {path} cannot be updated. {remedy}"
            ) from error
        if store.attrs["origin"] != origin:
            raise InputError(
                f"{path} was made from {store.attrs['origin']}, not {origin}. {remedy}"
            )
        self._store, self.grid = store, Grid.from_dict(store.attrs["grid"])
        self.records = {record["id"]: record for record in store.attrs["takes"]}
        self._row = {take_id: row for row, take_id in enumerate(self.records)}

    def take(self, take_id: str) -> TakeSamples:
        """A take as it was handed to the last assembly, measured, and with no raw files."""
        assert self._store is not None
        record, row = copy.deepcopy(self.records[take_id]), self._row[take_id]
        record["radars"] = {name: record["radars"][name] for name in self._store.attrs["radars"]}
        groups = [group for group in ("", GUARD) if group + "take" in self._arrays]
        spans = {group: self._span(group + "take", row) for group in groups}
        samples, frames = {}, {}
        for path, values in self._arrays.items():
            folder, _, name = path.rpartition("/")
            if name in _ASSEMBLED:
                continue
            if axes_of(path)[0] == "sample":
                samples[path] = np.concatenate([self._arrays[g + path][spans[g]] for g in groups])
            elif axes_of(path)[0] == "frame" and (
                name not in FRAME_MEASURES or f"{folder}/range_doppler" in record["rows"]
            ):
                frames[path] = values[self._span(f"{folder}/row_take", row)]
        order = np.argsort(samples["time_ns"])
        samples = {path: values[order] for path, values in samples.items()}
        samples |= {path: samples[path][:, : record["people"]] for path in UNKNOWN_LABELS}
        shared = {name: self._store.attrs[name] for name in ("profiles", "calibrations")}
        return TakeSamples(record, samples, frames, shared=shared)

    def shards(self) -> list[tuple[Path, Ints]]:
        """Each sound shard, and the keys of its rows."""
        if self._store is None:
            return []
        found: list[tuple[Path, Ints]] = []
        for path, takes, numbers in self._row_arrays(self._store):
            inputs = [
                record["rows"].get(path.removeprefix(GUARD)) for record in self.records.values()
            ]
            first = [
                row_keys(rows["inputs"], np.zeros(1, int))[0] if rows else 0 for rows in inputs
            ]
            keys = np.array(first, np.int64)[takes] + numbers
            step = RowFormat(self._store.shape(path)[1:]).shard_rows
            for shard, start in enumerate(range(0, len(keys), step)):
                with suppress(DamageError):
                    if file := self._store.shard(path, shard):
                        found.append((Path(file), keys[start : start + step]))
        return found

    def _row_arrays(self, store: Store) -> list[tuple[str, Ints, Ints]]:
        found = []
        for radar in store.attrs["radars"]:
            for group in ("", GUARD):
                if (path := group + heatmap_path(radar)) in store.paths:
                    numbers = self._arrays[group + radar_path(radar, "frame_number")][:, 0]
                    found.append((path, self._arrays[group + "take"], numbers))
            if (path := radar_path(radar, "range_doppler")) in store.paths:
                takes, numbers = (
                    self._arrays[radar_path(radar, n)] for n in ("row_take", "row_number")
                )
                found.append((path, takes, numbers))
        return found

    def _span(self, path: str, row: int) -> slice:
        return slice(*np.searchsorted(self._arrays[path], np.array([row, row + 1], np.int32)))


def _by_row(path: str) -> bool:
    return axes_of(path)[0] in ("sample", "guard_sample", "frame")
