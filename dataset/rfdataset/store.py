"""The two kinds of Zarr v3 array in a dataset, written and read without a Zarr library.

Small arrays are one chunk. Heatmaps and range-Doppler frames are *row arrays*: uncompressed shards
with one row per inner chunk, so that a row is read with one system call and an unchanged shard can
be hard-linked into the next build. Every chunk ends with its CRC-32C.
"""

from __future__ import annotations

import io
import json
import math
import os
import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.files import check_version, fingerprint, plain, replacing, write_text
from rfcore.text import read_json
from rfdataset.layout import FORMAT_VERSION, axes_of

Array = NDArray[Any]

SHARD_BYTES = 32 << 20
MAX_SHARD_ROWS = 4096
_CRC_BYTES = 4
_CHECKED = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
_TEXT = [{"name": "vlen-utf8", "configuration": {}}, {"name": "crc32c"}]


class DamageError(InputError):
    """A file of a dataset is missing, cut short or fails its checksum."""

    def __init__(self, file: Path, fault: str) -> None:
        super().__init__(file, fault)
        self.file = file

    def __str__(self) -> str:
        return f"{self.file} {self.args[1]}. The dataset is damaged: build or import it again."


def _crc(content: bytes | Array) -> bytes:
    return struct.pack("<I", google_crc32c.value(content))


def _as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _chunk_file(root: Path, path: str, number: int, ndim: int) -> Path:
    return root / path / f"c.{number}{'.0' * (ndim - 1)}"


@dataclass(frozen=True)
class RowFormat:
    """The shards of a float16 row array whose rows have this shape."""

    shape: tuple[int, ...]

    @cached_property
    def row_bytes(self) -> int:
        """Of one row on disk, its checksum included."""
        return 2 * math.prod(self.shape) + _CRC_BYTES

    @property
    def shard_rows(self) -> int:
        return min(MAX_SHARD_ROWS, 1 << max(0, (SHARD_BYTES // self.row_bytes).bit_length() - 1))

    @property
    def codecs(self) -> list[dict[str, Any]]:
        inner = {"chunk_shape": [1, *self.shape], "codecs": _CHECKED, "index_codecs": _CHECKED}
        return [{"name": "sharding_indexed", "configuration": inner | {"index_location": "end"}}]

    def index(self, rows: int) -> bytes:
        """What ends a shard that holds `rows` rows in order."""
        spans = np.full((self.shard_rows, 2), np.iinfo(np.uint64).max, "<u8")
        spans[:rows, 0] = np.arange(rows) * self.row_bytes
        spans[:rows, 1] = self.row_bytes
        return spans.tobytes() + _crc(spans.tobytes())

    def file_bytes(self, rows: int) -> int:
        return rows * self.row_bytes + 16 * self.shard_rows + _CRC_BYTES

    def file(self, root: Path, path: str, shard: int) -> Path:
        return _chunk_file(root, path, shard, 1 + len(self.shape))

    def write(self, file: Path, rows: Iterable[Floats]) -> None:
        with replacing(file) as partial, partial.open("wb") as stream:
            count = 0
            for row in rows:
                if row.shape != self.shape:
                    raise ValueError(f"a row of shape {row.shape} in an array of {self.shape}")
                content = _as_bytes(row.astype("<f2", copy=False))
                stream.write(content.data)
                stream.write(_crc(content))
                count += 1
            stream.write(self.index(count))

    def read(self, file: str | Path, first: int, out: Floats, check: bool = False) -> None:
        """Fill `out` [row, ...] from the shard's row `first` on."""
        if len(out) == 1 and not check:
            _read_into(file, first * self.row_bytes, out)
            return
        stored = np.empty((len(out), self.row_bytes), np.uint8)
        _read_into(file, first * self.row_bytes, stored)
        if check and any(_crc(row[:-_CRC_BYTES]) != row[-_CRC_BYTES:].tobytes() for row in stored):
            raise DamageError(Path(file), "fails its checksum")
        out.reshape(len(out), -1).view(np.uint8)[:] = stored[:, :-_CRC_BYTES]


def _read_into(file: str | Path, offset: int, out: Array) -> None:
    try:
        with io.FileIO(file) as stream:
            stream.seek(offset)
            if stream.readinto(out.data) != out.nbytes:
                raise DamageError(Path(file), "is cut short")
    except FileNotFoundError as error:
        raise DamageError(Path(file), "is missing") from error


def content_fingerprint(attributes: Mapping[str, Any], checksums: Mapping[str, str]) -> str:
    """Of a whole dataset: its attributes name what the row arrays were computed from."""
    return fingerprint({k: v for k, v in attributes.items() if k != "fingerprint"}, checksums)


class StoreWriter:
    """Writes arrays into an empty folder. Nothing opens it before `finish`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.checksums: dict[str, str] = {}
        self._nodes: dict[str, dict[str, Any]] = {}

    def add(self, path: str, values: Array) -> None:
        """Write a small array."""
        if text := values.dtype.kind == "U":
            words = [word.encode() for word in values.tolist()]
            parts = (struct.pack("<I", len(word)) + word for word in words)
            content = struct.pack("<I", len(words)) + b"".join(parts)
        else:
            content = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
        chunk = tuple(max(1, length) for length in values.shape)
        dtype = "string" if text else values.dtype.name
        self._describe(path, values.shape, chunk, dtype, _TEXT if text else _CHECKED)
        self.checksums[path] = _crc(content).hex()
        if values.size:
            with replacing(_chunk_file(self.root, path, 0, values.ndim)) as partial:
                partial.write_bytes(content + _crc(content))

    def add_rows(self, path: str, count: int, form: RowFormat) -> None:
        """Declare a row array. The caller puts its shards at `form.file(root, path, shard)`."""
        chunk = (form.shard_rows, *form.shape)
        self._describe(path, (count, *form.shape), chunk, "float16", form.codecs)

    def finish(self, attributes: Mapping[str, Any]) -> None:
        listing = dict(sorted(self._nodes.items()))
        consolidated = {"kind": "inline", "must_understand": False, "metadata": listing}
        attributes = {**attributes, "fingerprint": content_fingerprint(attributes, self.checksums)}
        self._write("", attributes=attributes, consolidated_metadata=consolidated)

    def _describe(
        self, path: str, shape: tuple[int, ...], chunk: tuple[int, ...], dtype: str, codecs: Any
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
            fill_value="" if dtype == "string" else "NaN" if dtype.startswith("float") else 0,
            codecs=codecs,
            dimension_names=axes_of(path),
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
        self.attrs: dict[str, Any] = metadata.get("attributes") or {}
        check_version(root, self.attrs.get("format_version"), FORMAT_VERSION)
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
        return self._nodes[path]["data_type"] == "float16"

    def load(self, path: str) -> Array:
        """A whole small array, checked and read-only."""
        node, shape = self._nodes[path], self.shape(path)
        chunk = tuple(node["chunk_grid"]["configuration"]["chunk_shape"])
        if node["codecs"] != _CHECKED or chunk != shape:
            return np.asarray(self._through_zarr(path)[...])
        return self._chunk(path)[:-_CRC_BYTES].view(node["data_type"]).reshape(shape)

    def checksum(self, path: str) -> str:
        """Of a small array, as `StoreWriter.checksums` has it."""
        return (
            self._chunk(path)[-_CRC_BYTES:].tobytes() if all(self.shape(path)) else _crc(b"")
        ).hex()

    def size_bytes(self, path: str) -> int:
        dtype = self._nodes[path]["data_type"]
        return math.prod(self.shape(path)) * (8 if dtype == "string" else np.dtype(dtype).itemsize)

    def _chunk(self, path: str) -> Array:
        file = _chunk_file(self.root, path, 0, len(self.shape(path)))
        try:
            content = np.frombuffer(file.read_bytes(), np.uint8)
        except FileNotFoundError as error:
            raise DamageError(file, "is missing") from error
        finally:
            self._check_not_replaced()
        if _crc(content[:-_CRC_BYTES]) != content[-_CRC_BYTES:].tobytes() or len(content) <= 4:
            raise DamageError(file, "fails its checksum")
        return content

    def read(self, path: str, rows: Ints, check: bool = False) -> Floats:
        """These rows of a row array; `check` tests their checksums too."""
        form = RowFormat(self.shape(path)[1:])
        out = np.empty((len(rows), *form.shape), np.float16)
        shards, places = np.divmod(rows, form.shard_rows)
        starts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (places == 0))
        runs = np.stack(
            [starts, np.append(starts, len(rows))[1:], shards[starts], places[starts]], 1
        ).tolist()
        try:
            for start, stop, shard, place in runs:
                if file := self.shard(path, shard):
                    form.read(file, place, out[start:stop], check)
                else:
                    out[start:stop] = self._through_zarr(path)[rows[start] : rows[stop - 1] + 1]
        finally:
            self._check_not_replaced()
        return out

    def shard(self, path: str, number: int) -> str | None:
        """A shard's file, or None if another program has stored it in another way."""
        if (path, number) not in self._shards:
            self._shards[path, number] = self._find_shard(path, number)
        return self._shards[path, number]

    def _find_shard(self, path: str, number: int) -> str | None:
        node, (count, *shape) = self._nodes[path], self.shape(path)
        form = RowFormat(tuple(shape))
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
