"""Reading a dataset's Zarr v3 folder without a Zarr library."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfcore.files import check_version
from rfcore.text import read_json
from rfdataset.storage.chunks import (
    CHECKED,
    CRC_BYTES,
    Array,
    DamageError,
    RowFormat,
    chunk_file,
    crc,
    is_sound,
)
from rfdataset.storage.layout import FORMAT_VERSION, GUARD
from rfdataset.storage.migration import upgraded

if TYPE_CHECKING:
    from rfdataset.storage.records import StoredTake


Location = str | os.PathLike[str]
"""A dataset's folder, or its https:// or s3:// address."""


def open_store(location: Location | Store) -> Store:
    if isinstance(location, Store):
        return location
    if "://" not in str(location):
        return Store(Path(location))
    from rfdataset.storage.remote import RemoteStore

    return RemoteStore(str(location))


class Store:
    """A dataset's folder. It holds no open file, so it can be forked and pickled."""

    def __init__(self, root: Path) -> None:
        self.root: Path | str = root.absolute()
        if not (root / "zarr.json").is_file():
            raise InputError(f"There is no dataset at {root}. Run `rfdataset build` first.")
        self._stamp = self._current_stamp()
        self._describe(read_json(root / "zarr.json"))

    def _describe(self, metadata: Mapping[str, Any]) -> None:
        root = self.root
        self.stored_attrs: dict[str, Any] = metadata.get("attributes") or {}
        check_version(root, self.stored_attrs.get("format_version"), FORMAT_VERSION)
        self.attrs = upgraded(self.stored_attrs)
        nodes = (metadata.get("consolidated_metadata") or {}).get("metadata")
        if not nodes:
            raise InputError(
                f"{root} has no consolidated metadata. Call zarr.consolidate_metadata on it."
            )
        self._nodes = {path: node for path, node in nodes.items() if node["node_type"] == "array"}
        self.replaced: dict[str, Array] = {}  # small arrays that a view has in place of these
        self._shards: dict[tuple[str, int], str | None] = {}

    @property
    def paths(self) -> list[str]:
        return list(self._nodes)

    def shape(self, path: str) -> tuple[int, ...]:
        return tuple(self._nodes[path]["shape"])

    def has_rows(self, path: str) -> bool:
        return path.removeprefix(GUARD) in self.attrs["row_arrays"]

    def axes(self, path: str) -> tuple[str, ...]:
        """An array that another program has written again may have lost their names."""
        first = "sample" if self.shape(path)[0] == self.shape("split")[0] else ""
        unnamed = first, *[""] * (len(self.shape(path)) - 1)
        return tuple(self._nodes[path].get("dimension_names") or unnamed)

    def form(self, path: str) -> RowFormat:
        return RowFormat(self.shape(path)[1:], self._nodes[path]["data_type"])

    @cached_property
    def takes(self) -> list[StoredTake]:
        from rfdataset.storage.records import StoredTake  # pydantic takes a while to load

        # JSON has sorted each take's radars by name.
        order = self.attrs["radars"]
        return [
            StoredTake(**take | {"radars": {name: take["radars"][name] for name in order}})
            for take in self.attrs["takes"]
        ]

    def load(self, path: str) -> Array:
        """A whole small array, checked and read-only."""
        if path in self.replaced:
            return self.replaced[path]
        node, shape = self._nodes[path], self.shape(path)
        chunk = tuple(node["chunk_grid"]["configuration"]["chunk_shape"])
        if node["codecs"] != CHECKED or chunk != shape:
            return np.asarray(self._through_zarr(path)[...])
        return self._chunk(path)[:-CRC_BYTES].view(node["data_type"]).reshape(shape)

    def checksum(self, path: str) -> str:
        """Of a small array, as `StoreWriter.checksums` has it."""
        return (
            self._chunk(path)[-CRC_BYTES:].tobytes() if all(self.shape(path)) else crc(b"")
        ).hex()

    def size_bytes(self, path: str) -> int:
        dtype = self._nodes[path]["data_type"]
        return math.prod(self.shape(path)) * (8 if dtype == "string" else np.dtype(dtype).itemsize)

    def _chunk(self, path: str) -> Array:
        name = chunk_file(Path(), path, 0, len(self.shape(path))).as_posix()
        if not is_sound(content := np.frombuffer(self._file(name), np.uint8)):
            raise DamageError(f"{self.root}/{name}", "fails its checksum")
        return content

    def _file(self, name: str) -> bytes:
        try:
            return Path(self.root, name).read_bytes()
        except FileNotFoundError as error:
            raise DamageError(Path(self.root, name), "is missing") from error
        finally:
            self._check_not_replaced()

    def read(self, path: str, rows: Ints, check: bool = False) -> Array:
        """These rows of a row array; `check` tests their checksums too."""
        form = self.form(path)
        out = np.empty((len(rows), *form.shape), form.dtype)
        try:
            for start, stop, shard, place in form.runs(rows):
                if file := self.shard(path, shard):
                    form.read(file, place, out[start:stop], check)
                else:
                    out[start:stop] = self._through_zarr(path)[rows[start] : rows[stop - 1] + 1]
        finally:
            self._check_not_replaced()
        return out

    def prefetch(self, path: str, rows: Ints) -> None:
        """Have these rows brought into the page cache."""
        if not hasattr(os, "posix_fadvise"):
            self.read(path, rows)
            return
        form = self.form(path)
        for start, stop, shard, place in form.runs(rows):
            if file := self.shard(path, shard):
                with io.FileIO(file) as stream:
                    span = place * form.row_bytes, (stop - start) * form.row_bytes
                    os.posix_fadvise(stream.fileno(), *span, os.POSIX_FADV_WILLNEED)

    def shard(self, path: str, number: int) -> str | None:
        """A shard's file, or None if another program has stored it in another way."""
        if (path, number) not in self._shards:
            self._shards[path, number] = self._find_shard(path, number)
        return self._shards[path, number]

    def is_ours(self, path: str) -> bool:
        """Whether a row array is still stored as rfrig stores it."""
        node, form = self._nodes[path], self.form(path)
        shard_rows = node["chunk_grid"]["configuration"]["chunk_shape"][0]
        return bool(node["codecs"] == form.codecs and shard_rows == form.shard_rows)

    def _find_shard(self, path: str, number: int) -> str | None:
        if not self.is_ours(path):
            return None
        form = self.form(path)
        file = form.file(Path(self.root), path, number)
        rows = min(form.shard_rows, self.shape(path)[0] - number * form.shard_rows)
        try:
            with file.open("rb") as stream:
                stream.seek(rows * form.row_bytes)
                if stream.read() != form.index(rows):
                    raise DamageError(file, "is cut short or has a wrong index")
        except FileNotFoundError as error:
            raise DamageError(file, "is missing") from error
        return os.fspath(file)

    def _through_zarr(self, path: str) -> Any:
        import zarr

        return zarr.open_array(self.root, path=path, mode="r")

    def _current_stamp(self) -> object:
        status = os.stat(f"{self.root}/zarr.json")  # noqa: PTH116 - every read pays for it
        return status.st_ino, status.st_mtime_ns

    def require(self, fingerprint: str) -> None:
        if self.attrs["fingerprint"] != fingerprint:
            raise InputError(f"{self.root} was rebuilt while it was being read. Open it again.")

    def _check_not_replaced(self) -> None:
        """Labels of one build must never meet heatmaps of the next."""
        if self._current_stamp() == self._stamp:
            return
        now = open_store(self.root)
        now.require(self.stored_attrs["fingerprint"])
        self._stamp = now._stamp
