"""Reading a dataset: samples, batches, windows and cubes."""

from __future__ import annotations

import os
from collections.abc import Iterable, MutableMapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError, suggestion
from rfdataset.reading.loading import Batch, samples_of
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import (
    CUBE_FRAMES,
    FLOOR_DB,
    SAMPLE_PERIOD_NS,
    axes_of,
    heatmap_path,
    radar_path,
)
from rfdataset.storage.store import Store

PROJECTIONS = {"range_doppler": 1, "time_doppler": 2, "time_range": 3}
"""The planes of a cube [sample, frame, range, doppler], and the axis that each averages over."""

_CUBE_FIELDS = ("trd_cube", "trd_valid", *PROJECTIONS)


def open(
    path: str | os.PathLike[str], split: str | None = None, fields: Sequence[str] | None = None
) -> Dataset:
    """Open a dataset, or one split of it. `fields` chooses what `data[i]` holds."""
    return Dataset(Store(Path(path)), split, fields)


class Dataset:
    """Samples in order of take and time. Works as a torch Dataset, in any kind of worker."""

    def __init__(self, store: Store, split: str | None, fields: Sequence[str] | None) -> None:
        self.store, self.split = store, split
        self.attrs = store.attrs
        self.radars: list[str] = self.attrs["radars"]
        self._loaded: dict[str, Array] = {}
        self.rows: Ints = np.arange(store.shape("split")[0])
        """Each sample's row in the stored arrays."""
        if split is not None:
            names = self.attrs["split_names"]
            if split not in names:
                raise InputError(f"{self.path} has no split '{split}'. {suggestion(split, names)}")
            self.rows = np.flatnonzero(self.array("split") == names.index(split))
        self.has_cubes = radar_path(self.radars[0], "range_doppler") in store.paths
        self._stored = [path for path in store.paths if axes_of(path)[0] == "sample"]
        default = [path for path in self._stored if "/" not in path]
        default += ["trd_cube", "trd_valid"] if self.has_cubes else []
        self.fields = default if fields is None else self._checked(fields)

    @property
    def path(self) -> Path:
        return self.store.root

    @property
    def heatmap_fields(self) -> list[str]:
        return [path for path in map(heatmap_path, self.radars) if path in self._stored]

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Dataset {self.path}, split {self.split or 'all'}, {len(self)} samples>"

    def __getitem__(self, index: int | slice | ArrayLike) -> dict[str, Array]:
        return self.read(index)

    def __getitems__(self, indices: Sequence[int]) -> list[MutableMapping[str, Any]]:
        """What a torch DataLoader calls for each batch."""
        read = partial(self.read, indices)
        return samples_of(Batch(self.store, self._rows(indices), self.fields, read))

    def array(self, path: str) -> Array:
        """A whole stored array other than heatmaps and range-Doppler frames, of all splits."""
        if path not in self._loaded:
            self._loaded[path] = self.store.load(path)
        return self._loaded[path]

    def subset(self, indices: ArrayLike) -> Dataset:
        """The chosen samples (positions or a mask) as a dataset of their own."""
        chosen = Dataset(self.store, None, self.fields)
        chosen.split, chosen.rows, chosen._loaded = self.split, self._rows(indices), self._loaded
        return chosen

    def read(
        self, indices: int | slice | ArrayLike = slice(None), fields: Sequence[str] | None = None
    ) -> dict[str, Array]:
        """One array per field, whose leading axes are those of `indices`."""
        fields = self.fields if fields is None else self._checked(fields)
        chosen = self._rows(indices)
        rows = chosen.reshape(-1)
        batch = self._cube_fields(rows, [field for field in fields if field in _CUBE_FIELDS])
        for field in fields:
            if field not in batch:
                large = self.store.has_rows(field)
                batch[field] = self.store.read(field, rows) if large else self.array(field)[rows]
        return {
            field: batch[field].reshape(chosen.shape + batch[field].shape[1:])[()]
            for field in fields
        }

    def windows(self, length: int, stride: int = 1) -> Ints:
        """Indices [window, step] of consecutive samples, within one take, split and activity."""
        if length < 1 or stride < 1:
            raise InputError(f"A window's length ({length}) and stride ({stride}) must be above 0.")
        labels = self.read(fields=["time_ns", "take", "split", "activity"])
        begins = np.ones(len(self), bool)
        begins[1:] = np.diff(labels.pop("time_ns")) != SAMPLE_PERIOD_NS
        for values in labels.values():
            begins[1:] |= values[1:] != values[:-1]
        edges = [*np.flatnonzero(begins), len(self)]
        firsts = [
            first
            for start, stop in zip(edges, edges[1:], strict=False)  # noqa: RUF007
            for first in range(start, stop - length + 1, stride)
        ]
        return np.array(firsts, np.int64)[:, None] + np.arange(length)

    def cube_rows(
        self, indices: int | slice | ArrayLike = slice(None), radar: str | None = None
    ) -> Ints:
        """The `range_doppler` rows [..., frame] of these samples' cubes; -1 for a missing frame."""
        return self._cube_rows(self._rows(indices), radar or self.radars[0])

    def cubes(self, indices: ArrayLike, radar: str | None = None) -> tuple[Floats, Bools]:
        """Any radar's cubes [sample, frame, range, doppler] in dB, and which frames they have."""
        self._checked(["trd_cube"])
        return self._cubes(self._rows(indices).reshape(-1), radar or self.radars[0])

    def _rows(self, indices: int | slice | ArrayLike) -> Ints:
        if isinstance(indices, slice):
            return self.rows[indices]
        chosen = np.asarray(indices)
        return np.asarray(self.rows[chosen if chosen.size else chosen.astype(int)])

    def _checked(self, fields: Iterable[str]) -> list[str]:
        fields = [fields] if isinstance(fields, str) else list(fields)
        for field in fields:
            if field in _CUBE_FIELDS and not self.has_cubes:
                raise InputError(f"{self.path} has no cubes: {self.attrs['no_cubes']}")
            if field not in self._stored and field not in _CUBE_FIELDS:
                hint = suggestion(field, [*self._stored, *_CUBE_FIELDS])
                raise InputError(f"{self.path} has no field '{field}'. {hint}")
        return fields

    def _cube_rows(self, rows: Ints, radar: str) -> Ints:
        centres = self.array(radar_path(radar, "frame_index"))[rows, 0][..., None]
        takes = self.array(radar_path(radar, "row_take"))
        numbers = self.array(radar_path(radar, "row_number"))
        steps = np.arange(CUBE_FRAMES) - CUBE_FRAMES // 2
        # Dropped frames have no row, so a window's frames are among these rows, nearer its middle.
        near = np.clip(centres + steps, 0, len(numbers) - 1)
        step = numbers[near] - numbers[centres]
        inside = (centres >= 0) & (takes[near] == takes[centres])
        inside &= (step >= steps[0]) & (step <= steps[-1])
        found = np.full((*near.shape[:-1], CUBE_FRAMES + 1), -1)
        np.put_along_axis(found, np.where(inside, step - steps[0], CUBE_FRAMES), near, axis=-1)
        return found[..., :CUBE_FRAMES]

    def _cubes(self, rows: Ints, radar: str) -> tuple[Floats, Bools]:
        frames, path = self._cube_rows(rows, radar), radar_path(radar, "range_doppler")
        valid = frames >= 0
        cubes = np.empty((*frames.shape, *self.store.shape(path)[1:]), np.float16)
        cubes[valid] = self.store.read(path, frames[valid])
        cubes[~valid] = FLOOR_DB
        return cubes, valid

    def _cube_fields(self, rows: Ints, fields: Sequence[str]) -> dict[str, Array]:
        if not fields:
            return {}
        if set(fields) == {"trd_valid"}:
            return {"trd_valid": self._cube_rows(rows, self.radars[0]) >= 0}
        cubes, valid = self._cubes(rows, self.radars[0])
        planes = {
            field: np.empty(np.delete(cubes.shape, PROJECTIONS[field]), np.float32)
            for field in fields
            if field in PROJECTIONS
        }
        for position in range(len(rows) if planes else 0):
            cube = cubes[position].astype(np.float32)
            for field, plane in planes.items():
                # A missing frame must not drag the mean over time down to the floor.
                over_time = field == "range_doppler" and valid[position].any()
                part = cube[valid[position]] if over_time else cube
                plane[position] = part.mean(axis=PROJECTIONS[field] - 1)
        return {"trd_cube": cubes, "trd_valid": valid, **planes}
