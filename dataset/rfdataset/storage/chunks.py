"""The files of a dataset's arrays. Every chunk ends with its CRC-32C.

A product's arrays are *row arrays*: uncompressed Zarr shards with one row per inner chunk,
so that a row costs one read and an unchanged shard can be hard-linked into the next build.
"""

from __future__ import annotations

import io
import math
import os
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError
from rfcore.files import replacing

Array = NDArray[Any]

SHARD_BYTES = 32 << 20
MAX_SHARD_ROWS = 4096
CRC_BYTES = 4
REMEDY = "Restore the file, run `rfdataset build --repair`, or import the dataset again."
CHECKED = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]


class DamageError(InputError):
    """A file of a dataset is missing, cut short or fails its checksum."""

    def __init__(self, file: Path | str, fault: str) -> None:
        super().__init__(file, fault)
        self.file = file

    def __str__(self) -> str:
        return f"{self.file} {self.args[1]}. The dataset is damaged. {REMEDY}"


def crc(content: bytes | Array) -> bytes:
    return struct.pack("<I", google_crc32c.value(content))


def is_sound(chunk: bytes | Array) -> bool:
    return len(chunk) > CRC_BYTES and crc(chunk[:-CRC_BYTES]) == bytes(chunk[-CRC_BYTES:])


def _as_bytes(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def chunk_file(root: Path, path: str, number: int, ndim: int) -> Path:
    return root / path / f"c.{number}{'.0' * (ndim - 1)}"


@dataclass(frozen=True)
class RowFormat:
    """The shards of a row array whose rows have this shape and type."""

    shape: tuple[int, ...]
    dtype: str = "float16"

    @cached_property
    def row_bytes(self) -> int:
        """Of one row on disk, its checksum included."""
        return np.dtype(self.dtype).itemsize * math.prod(self.shape) + CRC_BYTES

    @property
    def shard_rows(self) -> int:
        return min(MAX_SHARD_ROWS, 1 << max(0, (SHARD_BYTES // self.row_bytes).bit_length() - 1))

    @property
    def codecs(self) -> list[dict[str, Any]]:
        inner = {"chunk_shape": [1, *self.shape], "codecs": CHECKED, "index_codecs": CHECKED}
        return [{"name": "sharding_indexed", "configuration": inner | {"index_location": "end"}}]

    def index(self, rows: int) -> bytes:
        """What ends a shard that holds `rows` rows in order."""
        spans = np.full((self.shard_rows, 2), np.iinfo(np.uint64).max, "<u8")
        spans[:rows, 0] = np.arange(rows) * self.row_bytes
        spans[:rows, 1] = self.row_bytes
        return spans.tobytes() + crc(spans.tobytes())

    def file_bytes(self, rows: int) -> int:
        return rows * self.row_bytes + 16 * self.shard_rows + CRC_BYTES

    def file(self, root: Path, path: str, shard: int) -> Path:
        return chunk_file(root, path, shard, 1 + len(self.shape))

    def name(self, path: str, shard: int) -> str:
        """Of a shard's file, inside its dataset."""
        return self.file(Path(), path, shard).as_posix()

    def runs(self, rows: Ints, file_rows: int | None = None) -> list[list[int]]:
        """Start and stop in `rows`, file, and first row in it, of each stretch read at once."""
        shards, places = np.divmod(rows, file_rows or self.shard_rows)
        starts = np.flatnonzero((np.diff(rows, prepend=-2) != 1) | (places == 0))
        stops = np.append(starts, len(rows))[1:]
        return np.stack([starts, stops, shards[starts], places[starts]], axis=1).tolist()

    def write(self, file: Path, rows: Iterable[Array]) -> None:
        with replacing(file) as partial, partial.open("wb") as stream:
            count = 0
            for row in rows:
                if row.shape != self.shape:
                    raise ValueError(f"a row of shape {row.shape} in an array of {self.shape}")
                content = _as_bytes(row.astype(np.dtype(self.dtype).newbyteorder("<"), copy=False))
                stream.write(content.data)
                stream.write(crc(content))
                count += 1
            stream.write(self.index(count))

    def read(self, file: str | Path, first: int, out: Array, check: bool = False) -> None:
        """Fill `out` [row, ...] from the shard's row `first` on."""
        if len(out) == 1 and not check:
            _read_into(file, first * self.row_bytes, out)
            return
        stored = np.empty((len(out), self.row_bytes), np.uint8)
        _read_into(file, first * self.row_bytes, stored)
        if check and not all(map(is_sound, stored)):
            raise DamageError(Path(file), "fails its checksum")
        out.reshape(len(out), -1).view(np.uint8)[:] = stored[:, :-CRC_BYTES]


@dataclass(frozen=True)
class ShardCheck:
    """What is left of a shard that should hold `rows` rows."""

    sound: Bools  # [row]
    whole: bool  # its index too
    cut: bool  # the file is missing or short, so a copy may still have the rest

    @classmethod
    def of(cls, file: Path, form: RowFormat, rows: int) -> ShardCheck:
        sound = np.zeros(rows, bool)
        if not file.exists():
            return cls(sound, False, True)
        with file.open("rb") as stream:
            for place in range(rows):
                row = stream.read(form.row_bytes)
                sound[place] = len(row) == form.row_bytes and is_sound(row)
            whole = bool(sound.all()) and stream.read() == form.index(rows)
        return cls(sound, whole, file.stat().st_size < rows * form.row_bytes)


def _read_into(file: str | Path, offset: int, out: Array) -> None:
    try:
        if hasattr(os, "preadv"):  # a fifth faster than a file object, which Windows needs
            descriptor = os.open(file, os.O_RDONLY)
            try:
                size = os.preadv(descriptor, [out.data], offset)
            finally:
                os.close(descriptor)
        else:
            with io.FileIO(file) as stream:
                stream.seek(offset)
                size = stream.readinto(out.data)
    except FileNotFoundError as error:
        raise DamageError(Path(file), "is missing") from error
    if size != out.nbytes:
        raise DamageError(Path(file), "is cut short")
