"""Reading a dataset: samples, batches, windows and cubes."""

from __future__ import annotations

from collections.abc import Iterable, MutableMapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError, suggestion
from rfcore.skeleton import Skeleton
from rfdataset.reading.cubes import CUBE_FIELDS, cube_fields, cube_path, read_cubes, window_rows
from rfdataset.reading.loading import Batch, samples_of
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import TEST, radar_path
from rfdataset.storage.store import Location, Store, open_store

if TYPE_CHECKING:
    from rfdataset.reading.raw import RawFrames, RawTake
    from rfdataset.storage.records import StoredTake


def open(
    path: Location | Store, split: str | None = None, fields: Sequence[str] | None = None
) -> Dataset:
    """Open a dataset, or one split of it. `fields` chooses what `data[i]` holds.

    `path` is a folder, or an https:// or s3:// address.

    Args:
        path: The dataset.
        split: Such as `train` or `test`; by default all samples.
        fields: Names of arrays, such as `pose`.

    Returns:
        The dataset, which torch's `DataLoader` accepts.

    Examples:
        >>> rfdataset.open("dataset.zarr", "train", ["heatmap_horizontal", "pose"])[3]["pose"]
    """
    return Dataset(open_store(path), split, fields)


class Dataset:
    """Samples in order of take and time. Works as a torch Dataset, in any kind of worker."""

    def __init__(self, store: Store, split: str | None, fields: Sequence[str] | None) -> None:
        self.store, self.split = store, split
        self.attrs = store.attrs
        self.radars: list[str] = self.attrs["radars"]
        self.sample_period_ns: int = self.attrs["sample_period_ns"]
        self._loaded: dict[str, Array] = {}
        self._raw: dict[tuple[str, int, str], RawTake] = {}
        self.rows: Ints = np.arange(store.shape("split")[0])
        """Each sample's row in the stored arrays."""
        if split is not None:
            names = self.attrs["split_names"]
            if split not in names:
                raise InputError(f"{self.path} has no split '{split}'. {suggestion(split, names)}")
            self.rows = np.flatnonzero(self.array("split") == names.index(split))
        self.has_cubes = cube_path(self.radars[0]) in store.paths
        self._stored = [path for path in store.paths if store.axes(path)[0] == "sample"]
        default = [path for path in self._stored if "/" not in path]
        default += ["trd_cube", "trd_valid"] if self.has_cubes else []
        self.fields = default if fields is None else self._checked(fields)

    @property
    def path(self) -> Path | str:
        return self.store.root

    @property
    def heatmap_fields(self) -> list[str]:
        return self.fields_of("heatmap")

    @property
    def takes(self) -> list[StoredTake]:
        """The records that the `take` array points to."""
        return self.store.takes

    @cached_property
    def skeleton(self) -> Skeleton:
        return Skeleton.from_dict(self.attrs)

    def fields_of(self, product: str) -> list[str]:
        """The arrays of a product, in the order of the radars that have it."""
        own = {
            a["radar"]: p for p, a in self.attrs["row_arrays"].items() if a["product"] == product
        }
        return [own[radar] for radar in self.radars if radar in own]

    def lacks(self, product: str) -> str:
        """Why it has no array of this product."""
        reason = self.attrs["lacking"].get(product)
        if self.attrs["origin"] != "a study":
            return reason or "its source has none."
        return reason or f"add {product} to the --products of `rfdataset build`."

    def leak(self, split: str = TEST) -> str | None:
        """A clause that says how a test set shares people with training, if it does or may."""
        from rfdataset.splits.leaks import leak_of

        return self.attrs["split_leak"] or leak_of(self.takes, split)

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
        """A whole stored array other than a product's rows, of all splits."""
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
        batch = cube_fields(self, rows, [field for field in fields if field in CUBE_FIELDS])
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
        begins[1:] = np.diff(labels.pop("time_ns")) != self.sample_period_ns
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
        return window_rows(self, self._rows(indices), radar or self.radars[0])

    def cubes(self, indices: ArrayLike, radar: str | None = None) -> tuple[Floats, Bools]:
        """Any radar's cubes [sample, frame, range, doppler] in dB, and which frames they have."""
        self._checked(["trd_cube"])
        return read_cubes(self, self._rows(indices).reshape(-1), radar or self.radars[0])

    def raw_frames(
        self, index: int, radar: str | None = None, study: Location | None = None
    ) -> RawFrames:
        """The three raw frames of one sample, by default of the first radar.

        `study` is the folder with the recordings, by default the one that holds the dataset.
        """
        from rfdataset.reading.raw import RawTake

        radar, row = radar or self.radars[0], self.rows[index]
        if radar not in self.radars:
            hint = suggestion(radar, self.radars)
            raise InputError(f"{self.path} has no radar '{radar}'. {hint}")
        if self.attrs["origin"] != "a study":
            raise InputError(f"{self.path} is made from {self.attrs['origin']}: no raw frames.")
        folder, take = str(study or Path(self.path).parent), int(self.array("take")[row])
        if (key := (folder, take, radar)) not in self._raw:
            self._raw[key] = RawTake.open(folder, self.takes[take], radar)
        return self._raw[key].around(self.array(radar_path(radar, "frame_number"))[row, 0])

    def _rows(self, indices: int | slice | ArrayLike) -> Ints:
        if isinstance(indices, slice):
            return self.rows[indices]
        chosen = np.asarray(indices)
        return np.asarray(self.rows[chosen if chosen.size else chosen.astype(int)])

    def _checked(self, fields: Iterable[str]) -> list[str]:
        fields = [fields] if isinstance(fields, str) else list(fields)
        for field in fields:
            if field in CUBE_FIELDS and not self.has_cubes:
                raise InputError(f"{self.path} has no cubes: {self.lacks('cube')}")
            if field not in self._stored and field not in CUBE_FIELDS:
                hint = suggestion(field, [*self._stored, *CUBE_FIELDS])
                raise InputError(f"{self.path} has no field '{field}'. {hint}")
        return fields
