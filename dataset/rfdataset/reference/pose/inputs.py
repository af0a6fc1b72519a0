"""From stored heatmaps to a pose model's input."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from rfcore.arrays import Floats, Ints
from rfcore.progress import track
from rfdataset.reference.pose.selection import PoseSamples

CELLS_AT_ONCE = 1 << 20  # small enough to stay in the processor's cache
RANGE_DB = 80.0  # under a sample's peak; anything fainter counts as this


def model_input(heatmap_db: Floats, coarsening: int) -> Tensor:
    """One radar's [sample, lag, depth, across] as float16 magnitudes, each sample's peak being 1.

    Being relative to the peak, the input depends neither on range nor on a radar's gain.
    """
    level_db = torch.from_numpy(heatmap_db).to(torch.float32, copy=True)
    level_db -= level_db.amax(dim=(1, 2, 3), keepdim=True)
    magnitude = level_db.clamp_(min=-RANGE_DB).mul_(math.log(10) / 20).exp_()
    if coarsening > 1:
        magnitude = avg_pool2d(magnitude, coarsening)
        magnitude /= magnitude.amax(dim=(1, 2, 3), keepdim=True)
    return magnitude.half()


@dataclass
class Inputs:
    """The model inputs of some samples. Memory does not grow with their number."""

    samples: PoseSamples
    coarsening: int
    context: int  # consecutive samples per input

    def __post_init__(self) -> None:
        data = self.samples.data
        self._fields = data.heatmap_fields
        lags, rows, columns = data.store.shape(self._fields[0])[1:]
        self._shape = (len(self._fields), lags, rows // self.coarsening, columns // self.coarsening)
        self._at_once = max(1, CELLS_AT_ONCE // (lags * rows * columns))
        self._rows: Callable[[Ints], Tensor] = self._from_dataset

    def __call__(self, indices: Ints) -> Tensor:
        """float32 [sample, radar, frame, depth, across]; frames run through context and lag."""
        neighbours = self.samples.neighbours(indices, self.context)
        rows, places = np.unique(neighbours, return_inverse=True)
        radars, lags, *cells = self._shape
        order = radars * places.reshape(len(indices), 1, -1) + np.arange(radars)[:, None]
        heatmaps = self._rows(rows).float().flatten(0, 1)
        heatmaps = heatmaps.index_select(0, torch.from_numpy(order).flatten())
        return heatmaps.view(len(indices), radars, self.context * lags, *cells)

    @property
    def size_bytes(self) -> int:
        return 2 * math.prod(self._shape) * len(self.samples)

    def keep_in(self, scratch: IO[bytes]) -> None:
        """Coarsen every sample once, into this file, because doing so costs as much as a step."""
        firsts = range(0, len(self.samples), self._at_once)
        for first in track(firsts, "Coarsening heatmaps", len(firsts)):
            rows = np.arange(first, min(first + self._at_once, len(self.samples)))
            scratch.write(self._from_dataset(rows).numpy().data)
        lock = threading.Lock()

        def from_scratch(rows: Ints) -> Tensor:
            found = np.empty((len(rows), *self._shape), np.float16)
            with lock:
                for row, out in zip(rows.tolist(), found, strict=True):
                    scratch.seek(row * out.nbytes)
                    scratch.readinto(out.data)  # type: ignore[attr-defined]
            return torch.from_numpy(found)

        self._rows = from_scratch

    def _from_dataset(self, rows: Ints) -> Tensor:
        found = torch.empty((len(rows), *self._shape), dtype=torch.float16)
        for first in range(0, len(rows), self._at_once):
            part = slice(first, first + self._at_once)
            stored = self.samples.data.read(rows[part], self._fields)
            for radar, heatmap_db in enumerate(stored.values()):
                found[part, radar] = model_input(heatmap_db, self.coarsening)
        return found
