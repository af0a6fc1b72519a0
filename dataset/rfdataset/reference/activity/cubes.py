"""Which cubes an activity model uses, and its inputs from them."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, adaptive_avg_pool3d

import rfradar
from rfcore.arrays import Bools, Ints
from rfcore.disk import check_room
from rfcore.errors import InputError
from rfcore.progress import track
from rfdataset.reading.cubes import PROJECTIONS
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.activity.networks import AXES, Branch
from rfdataset.scoring.selection import single_person
from rfdataset.storage.layout import CUBE_FRAMES, radar_path

STRIDE = 3  # samples from one cube to the next; nearer ones are all but the same
LEAST_FRAMES = 56
_NOISE_QUARTILES = 2.7  # times the upper quartile's rise over the median: 96 % of noise lies below
_NOISE_CELLS = 8192
_KNEE_DB = {"cube": 2.0, "spectrogram": 1.0} | dict.fromkeys(PROJECTIONS, 24.0)
_SMALL_DOPPLER = 64  # bins around standstill that a small model keeps
_LARGEST_KEPT = 1 << 19  # cells of a sample; a whole cube is read from the dataset each time


def cube_layout(data: Dataset, model: str) -> dict[str, Any]:
    """The size and axes of the first radar's cubes, which a model is tied to."""
    if not data.has_cubes:
        raise InputError(f"{model} needs cubes, and {data.path} has none: {data.lacks('cube')}")
    radar = data.radars[0]
    path = radar_path(radar, "range_doppler")
    take = next(take for take in data.takes if path in take.rows)
    steps = {axis: list(step) for axis, step in take.rows[path].steps.items()}
    bins = list(data.store.shape(path)[1:])
    return {"bins": bins, **steps, "frame_period_s": take.radars[radar].frame_period_s}


def usable_cubes(
    data: Dataset, period_s: float, also: Mapping[str, Bools]
) -> tuple[Dataset, dict[str, int]]:
    """Every third cube of one person at one activity, and counts of the unusable samples."""
    take, activity = data.read(fields=["take", "activity"]).values()
    crowded = np.array([len(record.subjects) > 1 for record in data.takes])
    frames = data.read(fields=["trd_valid"])["trd_valid"].sum(axis=1)
    reasons = {
        "no activity": activity < 0,
        "several subjects": crowded[take],
        "too few frames": frames < LEAST_FRAMES,
        "across two activities": _changing(data, round(1e9 * period_s * CUBE_FRAMES / 2)),
    }
    samples, skipped = single_person(data, reasons | dict(also))
    return samples.data.subset(np.arange(0, len(samples), STRIDE)), skipped


def _changing(data: Dataset, half_ns: int) -> Bools:
    """[sample] whether the activity changes within its cube."""
    take, time_ns, activity = (data.array(name) for name in ("take", "time_ns", "activity"))
    found = np.zeros(len(take), bool)
    for row in np.flatnonzero((np.diff(activity) != 0) & (np.diff(take) == 0)):
        own = slice(*np.searchsorted(take, np.array([take[row], take[row] + 1], take.dtype)))
        after = time_ns[own] > time_ns[row] - half_ns
        found[own] |= after & (time_ns[own] < time_ns[row + 1] + half_ns)
    return found[data.rows]


class Views:
    """A model's inputs for the samples of `data`. Memory does not grow with their number."""

    def __init__(self, data: Dataset, branches: Mapping[str, Branch]) -> None:
        self._data, self._path = data, radar_path(data.radars[0], "range_doppler")
        sizes = dict(
            zip(AXES["cube"], (CUBE_FRAMES, *data.store.shape(self._path)[1:]), strict=True)
        )
        small = any(branch.cells for branch in branches.values())
        cut = max(0, sizes["doppler"] - _SMALL_DOPPLER) // 2 if small else 0
        self._doppler = slice(cut, sizes["doppler"] - cut)
        self.shapes = {}
        for view, branch in branches.items():
            whole = [sizes[axis] for axis in AXES[view]]
            self.shapes[view] = tuple(map(min, whole, branch.cells or whole))
        self._kept: dict[str, Any] = {}

    def __call__(self, indices: Ints) -> dict[str, Tensor]:
        """float32 [sample, *axes] of each view."""
        if self._kept:
            return {v: torch.from_numpy(kept[indices]).float() for v, kept in self._kept.items()}
        each = [self._of(index) for index in indices]
        return {view: torch.stack([one[view] for one in each]).float() for view in self.shapes}

    def keep_in(self, folder: Path) -> None:
        """Project every cube once, into nameless scratch files."""
        count, cells = len(self._data), sum(map(math.prod, self.shapes.values()))
        if cells > _LARGEST_KEPT:
            return
        check_room(folder / "scratch", 2 * count * cells)
        for view, shape in self.shapes.items():
            with tempfile.TemporaryFile(dir=folder) as file:
                self._kept[view] = np.memmap(file, np.float16, "w+", shape=(count, *shape))
        for index in track(range(count), "Projecting cubes", count):
            for view, cells_of_one in self._of(index).items():
                self._kept[view][index] = cells_of_one.numpy()

    def _of(self, index: int) -> dict[str, Tensor]:
        rows = self._data.cube_rows(index)
        # The stored floor in a dropped frame would outweigh any echo, so a neighbour stands in.
        present = np.flatnonzero(rows >= 0)
        rows = rows[present[np.abs(np.arange(CUBE_FRAMES)[:, None] - present).argmin(axis=1)]]
        cube_db = torch.from_numpy(self._data.store.read(self._path, rows))
        cube_db = above_noise_db(cube_db[..., self._doppler].float())
        return {view: _view(cube_db, view, shape) for view, shape in self.shapes.items()}


def above_noise_db(cube_db: Tensor) -> Tensor:
    """Zero where there is only noise, which would drown a limb in a mean over all ranges."""
    some_db = cube_db.flatten()[:: cube_db.numel() // _NOISE_CELLS | 1]
    median_db, upper_db = np.quantile(some_db.numpy(), [0.5, 0.75])
    return (cube_db - median_db - _NOISE_QUARTILES * (upper_db - median_db)).clamp_(min=0)


def _view(cube_db: Tensor, view: str, shape: tuple[int, ...]) -> Tensor:
    if view == "cube":
        level_db = adaptive_avg_pool3d(cube_db[None], shape)[0]  # type: ignore[arg-type]
    else:
        if view == "spectrogram":
            level_db = torch.from_numpy(rfradar.spectrogram(cube_db.numpy()))
            level_db -= 10 * math.log10(cube_db.shape[1])
        else:  # the mean times the axis's length, so that empty ranges do not thin it
            level_db = cube_db.sum(dim=PROJECTIONS[view] - 1)
        level_db = adaptive_avg_pool2d(level_db[None], shape)[0]  # type: ignore[arg-type]
    # asinh keeps furniture from drowning the limbs.
    return (level_db / _KNEE_DB[view]).asinh().half()
