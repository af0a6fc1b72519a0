"""From a product's stored rows to a pose model's inputs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch
from torch import Tensor

from rfcore.arrays import Floats, Ints
from rfcore.progress import track
from rfdataset.reference.pose.feeds import Feed
from rfdataset.reference.pose.model import Shape
from rfdataset.scoring.selection import PoseSamples, context_offsets

BYTES_AT_ONCE = 1 << 21  # small enough to stay in the processor's cache


@dataclass
class Inputs:
    """The model inputs of some samples. Memory does not grow with their number."""

    samples: PoseSamples
    feed: Feed
    shape: Shape
    causal: bool = False

    def __post_init__(self) -> None:
        data = self.samples.data
        self.offsets = context_offsets(self.shape.steps, self.causal)
        self._fields = data.fields_of(self.feed.product)
        self._at_once = max(1, BYTES_AT_ONCE // data.store.form(self._fields[0]).row_bytes)
        self._rows: Callable[[Ints], Tensor] = self._from_dataset

    def neighbours(self, indices: Ints) -> Ints:
        return self.samples.neighbours(indices, self.offsets)

    def __call__(self, indices: Ints) -> Tensor:
        """float32 [sample, radar, frame, *cells]; frames run through the context."""
        rows, places = np.unique(self.neighbours(indices), return_inverse=True)
        radars = len(self._fields)
        order = radars * places.reshape(len(indices), 1, -1) + np.arange(radars)[:, None]
        inputs = widened(self._rows(rows)).flatten(0, 1)
        inputs = inputs.index_select(0, torch.from_numpy(order).flatten())
        return inputs.view(len(indices), radars, self.shape.frames, *self.shape.cells)

    def anchors_m(self, indices: Ints) -> Floats:
        """[sample, xyz] by the first radar's rows as they are stored."""
        field, data, parts = (
            self._fields[0],
            self.samples.data,
            self._parts(indices, "Finding peaks"),
        )
        return np.concatenate([self.feed.anchors_m(data.read(p, [field])[field]) for p in parts])

    @property
    def size_bytes(self) -> int:
        return self._from_dataset(np.arange(1)).nbytes * len(self.samples)

    def keep_in(self, scratch: IO[bytes]) -> None:
        """Prepare every sample once, into this file, because doing so costs as much as a step."""
        for rows in self._parts(np.arange(len(self.samples)), "Preparing inputs"):
            scratch.write(self._from_dataset(rows).numpy().data)
        one, lock = self._from_dataset(np.arange(1)).numpy(), threading.Lock()

        def from_scratch(rows: Ints) -> Tensor:
            found = np.empty((len(rows), *one.shape[1:]), one.dtype)
            starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)
            with lock:
                for row, out in zip(
                    rows[starts].tolist(), np.split(found, starts[1:]), strict=True
                ):
                    scratch.seek(row * one.nbytes)
                    scratch.readinto(out.data)  # type: ignore[attr-defined]
            return torch.from_numpy(found)

        self._rows = from_scratch

    def _parts(self, rows: Ints, description: str | None = None) -> Iterator[Ints]:
        parts = np.split(rows, range(self._at_once, len(rows), self._at_once))
        return track(parts, description, len(parts)) if description else iter(parts)

    def _from_dataset(self, rows: Ints) -> Tensor:
        """[sample, radar, frame, *cells]"""
        stored = (self.samples.data.read(part, self._fields).values() for part in self._parts(rows))
        return torch.cat(
            [torch.stack([self.feed.tensor(r, self.shape) for r in radars], 1) for radars in stored]
        )


def widened(inputs: Tensor) -> Tensor:
    """A feed may keep its rows as float16."""
    return inputs.float() if inputs.dtype == torch.float16 else inputs
