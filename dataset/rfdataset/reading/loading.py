"""Getting batches through a torch DataLoader without copying them, and without importing torch.

A DataLoader stacks samples into a batch, and a worker hands that over in fresh shared memory, which
costs several times as much as reading it. So a batch that nobody has looked at is not stacked
again, and its heatmaps stay behind: the worker has brought them into the page cache, and the
receiving process reads them from there. Once any code looks at a sample or at the batch, and so
may have changed it, it takes the ordinary way.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from rfcore.arrays import Ints
from rfdataset.storage.chunks import Array
from rfdataset.storage.store import Store, open_store

_PIPE_BYTES = 1 << 16  # a smaller array is quicker through the pipe than through shared memory


@dataclass
class Batch:
    store: Store
    rows: Ints
    fields: Sequence[str]
    read: Callable[[Sequence[str]], dict[str, Array]]
    seen: bool = False

    @cached_property
    def arrays(self) -> dict[str, Array]:
        return self.read(self.fields)


def samples_of(batch: Batch) -> list[MutableMapping[str, Any]]:
    if collating := sys.modules.get("torch.utils.data._utils.collate"):
        collating.default_collate_fn_map[_Sample] = _collate  # torch's documented hook
    return [_Sample(batch, position) for position in range(len(batch.rows))]


class _Watched(MutableMapping[str, Any]):
    """Behaves as a dict, and marks its batch as seen when it is first used."""

    def __init__(self, batch: Batch, position: int = 0) -> None:
        self.batch, self.position = batch, position

    def _content(self) -> dict[str, Any]:
        raise NotImplementedError

    @cached_property
    def _dict(self) -> dict[str, Any]:
        self.batch.seen = True
        return self._content()

    def __getitem__(self, field: str) -> Any:
        return self._dict[field]

    def __setitem__(self, field: str, value: Any) -> None:
        self._dict[field] = value

    def __delitem__(self, field: str) -> None:
        del self._dict[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._dict)

    def __len__(self) -> int:
        return len(self._dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self._dict,)


class _Sample(_Watched):
    def _content(self) -> dict[str, Any]:
        return {field: values[self.position] for field, values in self.batch.arrays.items()}


class _Parcel(_Watched):
    """A collated batch in a worker. It arrives as a plain dict of tensors."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        store = batch.store
        staying = [
            field for field in batch.fields if field in store.paths and store.has_rows(field)
        ]
        for field in staying:
            store.prefetch(field, batch.rows)
        self._sent: dict[str, Any] = dict.fromkeys(batch.fields)
        for field, values in batch.read([f for f in batch.fields if f not in staying]).items():
            self._sent[field] = _tensors(values) if values.nbytes > _PIPE_BYTES else values

    def _content(self) -> dict[str, Any]:
        return _completed(self.batch.store, self.batch.rows, self._sent)

    def __reduce__(self) -> tuple[Any, ...]:
        if "_dict" in vars(self):
            return super().__reduce__()
        store = self.batch.store
        return _receive, (store.root, store.attrs["fingerprint"], self.batch.rows, self._sent)


def _receive(
    root: Path | str, fingerprint: str, rows: Ints, sent: dict[str, Any]
) -> dict[str, Any]:
    return _completed(_reopened(root, fingerprint), rows, sent)


def _completed(store: Store, rows: Ints, sent: dict[str, Any]) -> dict[str, Any]:
    return _tensors({name: store.read(name, rows) if v is None else v for name, v in sent.items()})


@lru_cache(8)
def _reopened(root: Path | str, fingerprint: str) -> Store:
    store = open_store(root)
    store.require(fingerprint)
    return store


def _tensors(values: Any) -> Any:
    return sys.modules["torch.utils.data"].default_convert(values)


def _collate(samples: Sequence[_Sample], **_: Any) -> Any:
    loading, batch = sys.modules["torch.utils.data"], samples[0].batch
    places = [s.position if getattr(s, "batch", None) is batch else -1 for s in samples]
    if batch.seen or places != list(range(len(batch.rows))):
        return loading.default_collate([dict(sample) for sample in samples])
    return _Parcel(batch) if loading.get_worker_info() else _tensors(batch.arrays)
