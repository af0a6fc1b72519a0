"""A dataset's Zarr v3 folder, written and read without a Zarr library."""

from __future__ import annotations

import io
import json
import math
import os
import struct
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfcore.files import check_version, fingerprint, plain, replacing, write_text
from rfcore.text import read_json
from rfdataset.storage.chunks import (
    CHECKED,
    CRC_BYTES,
    Array,
    DamageError,
    RowFormat,
    chunk_file,
    crc,
)
from rfdataset.storage.layout import FORMAT_VERSION, GUARD, guarded
from rfdataset.storage.migration import upgraded

if TYPE_CHECKING:
    from rfdataset.storage.records import StoredTake

_TEXT = [{"name": "vlen-utf8", "configuration": {}}, {"name": "crc32c"}]
_FILL_VALUES = {"string": "", "float": "NaN", "complex": ["NaN", "NaN"], "bool": False}


def content_fingerprint(attributes: Mapping[str, Any], checksums: Mapping[str, str]) -> str:
    """Of a whole dataset: its attributes name what the row arrays were computed from."""
    return fingerprint({k: v for k, v in attributes.items() if k != "fingerprint"}, checksums)


class StoreWriter:
    """Writes arrays into an empty folder. Nothing opens it before `finish`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.checksums: dict[str, str] = {}
        self._nodes: dict[str, dict[str, Any]] = {}

    def add(self, path: str, values: Array, axes: tuple[str, ...]) -> None:
        """Write a small array."""
        if text := values.dtype.kind == "U":
            words = [word.encode() for word in values.tolist()]
            parts = (struct.pack("<I", len(word)) + word for word in words)
            content = struct.pack("<I", len(words)) + b"".join(parts)
        else:
            content = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
        chunk = tuple(max(1, length) for length in values.shape)
        dtype = "string" if text else values.dtype.name
        self._describe(path, axes, values.shape, chunk, dtype, _TEXT if text else CHECKED)
        self.checksums[path] = crc(content).hex()
        if values.size:
            with replacing(chunk_file(self.root, path, 0, values.ndim)) as partial:
                partial.write_bytes(content + crc(content))

    def add_rows(self, path: str, count: int, form: RowFormat, axes: tuple[str, ...]) -> None:
        """Declare a row array. The caller puts its shards at `form.file(root, path, shard)`."""
        chunk = (form.shard_rows, *form.shape)
        self._describe(path, axes, (count, *form.shape), chunk, form.dtype, form.codecs)

    def finish(self, attributes: Mapping[str, Any]) -> None:
        listing = dict(sorted(self._nodes.items()))
        consolidated = {"kind": "inline", "must_understand": False, "metadata": listing}
        attributes = {**attributes, "fingerprint": content_fingerprint(attributes, self.checksums)}
        self._write("", attributes=attributes, consolidated_metadata=consolidated)

    def _describe(
        self,
        path: str,
        axes: tuple[str, ...],
        shape: tuple[int, ...],
        chunk: tuple[int, ...],
        dtype: str,
        codecs: Any,
    ) -> None:
        for group in map(str, PurePosixPath(path).parents[:-1]):
            if group not in self._nodes:
                self._nodes[group] = self._write(group)
        self._nodes[path] = self._write(
            path,
            node_type="array",
            shape=shape,
            data_type=dtype,
            chunk_grid={"name": "regular", "configuration": {"chunk_shape": chunk}},
            chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
            fill_value=_FILL_VALUES.get(dtype.rstrip("0123456789"), 0),
            codecs=codecs,
            dimension_names=guarded(path, axes),
        )

    def _write(self, path: str, **fields: Any) -> dict[str, Any]:
        node = {"zarr_format": 3, "node_type": "group", "attributes": {}} | fields
        text = json.dumps(node, default=plain, sort_keys=True, allow_nan=False)
        write_text(self.root / path / "zarr.json", text)
        return node


class Store:
    """A dataset's folder. It holds no open file, so it can be forked and pickled."""

    def __init__(self, root: Path) -> None:
        self.root = root.absolute()
        if not (root / "zarr.json").is_file():
            raise InputError(f"There is no dataset at {root}. Run `rfdataset build` first.")
        self._stamp = self._current_stamp()
        metadata = read_json(root / "zarr.json")
        self.stored_attrs: dict[str, Any] = metadata.get("attributes") or {}
        check_version(root, self.stored_attrs.get("format_version"), FORMAT_VERSION)
        self.attrs = upgraded(self.stored_attrs)
        nodes = (metadata.get("consolidated_metadata") or {}).get("metadata")
        if not nodes:
            raise InputError(
                f"{root} has no consolidated metadata. Call zarr.consolidate_metadata on it."
            )
        self._nodes = {path: node for path, node in nodes.items() if node["node_type"] == "array"}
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
        file = chunk_file(self.root, path, 0, len(self.shape(path)))
        try:
            content = np.frombuffer(file.read_bytes(), np.uint8)
        except FileNotFoundError as error:
            raise DamageError(file, "is missing") from error
        finally:
            self._check_not_replaced()
        if crc(content[:-CRC_BYTES]) != content[-CRC_BYTES:].tobytes() or len(content) <= 4:
            raise DamageError(file, "fails its checksum")
        return content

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

    def _find_shard(self, path: str, number: int) -> str | None:
        node, count, form = self._nodes[path], self.shape(path)[0], self.form(path)
        shard_rows = node["chunk_grid"]["configuration"]["chunk_shape"][0]
        if node["codecs"] != form.codecs or shard_rows != form.shard_rows:
            return None
        file = form.file(self.root, path, number)
        rows = min(shard_rows, count - number * shard_rows)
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

    def _current_stamp(self) -> tuple[int, int]:
        status = (self.root / "zarr.json").stat()
        return status.st_ino, status.st_mtime_ns

    def require(self, fingerprint: str) -> None:
        if self.attrs["fingerprint"] != fingerprint:
            raise InputError(f"{self.root} was rebuilt while it was being read. Open it again.")

    def _check_not_replaced(self) -> None:
        """Labels of one build must never meet heatmaps of the next."""
        if self._current_stamp() == self._stamp:
            return
        now = Store(self.root)
        now.require(self.attrs["fingerprint"])
        self._stamp = now._stamp
