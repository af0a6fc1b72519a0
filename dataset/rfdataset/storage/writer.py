"""Writing a dataset's Zarr v3 folder without a Zarr library."""

from __future__ import annotations

import json
import struct
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from rfcore.files import fingerprint, plain, replacing, write_text
from rfdataset.storage.chunks import (
    CHECKED,
    Array,
    RowFormat,
    chunk_file,
    crc,
)
from rfdataset.storage.layout import guarded
from rfdataset.storage.spare import write_spare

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
        self._small: list[Path] = []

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
            self._small.append(chunk_file(self.root, path, 0, values.ndim))

    def add_rows(self, path: str, count: int, form: RowFormat, axes: tuple[str, ...]) -> None:
        """Declare a row array. The caller puts its shards at `form.file(root, path, shard)`."""
        chunk = (form.shard_rows, *form.shape)
        self._describe(path, axes, (count, *form.shape), chunk, form.dtype, form.codecs)

    def finish(self, attributes: Mapping[str, Any]) -> None:
        listing = dict(sorted(self._nodes.items()))
        consolidated = {"kind": "inline", "must_understand": False, "metadata": listing}
        attributes = {**attributes, "fingerprint": content_fingerprint(attributes, self.checksums)}
        self._write("", attributes=attributes, consolidated_metadata=consolidated)
        write_spare(self.root, self._small)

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
        self._small.append(self.root / path / "zarr.json")
        return node
