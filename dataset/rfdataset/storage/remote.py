"""A dataset at an https:// or s3:// address. Rows are fetched as they are read, and cached."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfdataset.storage import web
from rfdataset.storage.cache import Cache
from rfdataset.storage.chunks import CRC_BYTES, Array, DamageError, RowFormat, is_sound
from rfdataset.storage.store import Store

_BLOCK_BYTES = 1 << 17  # smaller rows travel together, since a request costs as much as this


class RemoteStore(Store):
    def __init__(self, address: str) -> None:
        self.root = address.rstrip("/")
        try:
            response = web.get(f"{self.root}/zarr.json")
            metadata = dict(json.loads(response.data))
        except (DamageError, ValueError, TypeError) as error:
            raise InputError(
                f"There is no dataset at {self.root}. Give the address of its .zarr folder."
            ) from error
        self._stamp, self._cache = _stamp_of(response), Cache()
        self._describe(metadata)
        self._folders = {
            path: f"{self._cache.folder}/{fingerprint(self.attrs['fingerprint'], path)}"
            for path in self.paths
        }

    def read(self, path: str, rows: Ints, check: bool = False) -> Array:
        """Every download is checked. `check` also passes the cache by."""
        form, folder = self.form(path), self._folders[path]
        out = np.empty((len(rows), *form.shape), form.dtype)
        size, missing = _block_rows(form), []
        for start, stop, block, place in form.runs(rows, size):
            try:
                if not check:
                    form.read(f"{folder}/{block}", place, out[start:stop])
                    continue
            except DamageError:  # it is not in the cache
                pass
            missing.append((start, stop, block, place))
        blocks = self._fetch(path, {block for _, _, block, _ in missing}, keep=not check)
        for start, stop, block, place in missing:
            stored = blocks[block][place : place + stop - start, :-CRC_BYTES]
            out[start:stop].reshape(stop - start, -1).view(np.uint8)[:] = stored
        return out

    def prefetch(self, path: str, rows: Ints) -> None:
        blocks = np.unique(rows // _block_rows(self.form(path))).tolist()
        self._fetch(path, {b for b in blocks if not Path(self._folders[path], str(b)).exists()})

    def _fetch(self, path: str, blocks: set[int], keep: bool = True) -> dict[int, Array]:
        """Each block's rows [row, byte], with their checksums."""
        if not blocks:
            return {}
        if not self.is_ours(path):
            self._through_zarr(path)
        pool = web.threads(os.getpid())
        downloads = {block: pool.submit(self._download, path, block) for block in blocks}
        unchanged = pool.submit(self._check_not_replaced)
        try:
            found = {block: download.result() for block, download in downloads.items()}
        finally:
            unchanged.result()
        for block, rows in found.items() if keep else ():
            self._cache.keep(f"{self._folders[path]}/{block}", rows.reshape(-1).data)
        return found

    def _download(self, path: str, block: int) -> Array:
        form = self.form(path)
        first = block * _block_rows(form)
        count = min(_block_rows(form), self.shape(path)[0] - first)
        shard, place = divmod(first, form.shard_rows)
        address = f"{self.root}/{form.name(path, shard)}"
        span = range(place * form.row_bytes, (place + count) * form.row_bytes)
        rows = np.frombuffer(web.get(address, span).data, np.uint8).reshape(count, -1)
        if not all(map(is_sound, rows)):
            raise DamageError(address, "fails its checksum")
        return rows

    def _file(self, name: str) -> bytes:
        content = web.get(f"{self.root}/{name}").data
        self._check_not_replaced()
        return content

    def _current_stamp(self) -> object:
        return _stamp_of(web.get(f"{self.root}/zarr.json", range(1)))

    def _through_zarr(self, path: str) -> Any:
        raise InputError(
            f"Another program has stored {path} of {self.root} in its own way. Download the "
            "dataset, or open it with zarr."
        )


def _block_rows(form: RowFormat) -> int:
    return min(form.shard_rows, 1 << max(0, (_BLOCK_BYTES // form.row_bytes).bit_length() - 1))


def _stamp_of(response: Any) -> object:
    return response.headers.get("ETag"), response.headers.get("Last-Modified")
