"""How each product reaches a pose model. One that has no feed of its own comes as it is stored."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from rfcore.arrays import Floats
from rfdataset.products.heatmaps import Heatmaps, echoes_db
from rfdataset.products.points import Points
from rfdataset.products.presence import Presence
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.pose.augmentation import Mover
from rfdataset.reference.pose.baseline import peaks_m
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.reference.pose.models.cropping import CELL_M
from rfdataset.scoring.errors import centre_m
from rfdataset.scoring.tables import CONSTANT
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import LAGS, Grid
from rfdataset.storage.records import RadarRecord
from rfradar.points.clouds import FEATURES, VELOCITY

RANGE_DB = 80.0  # under a sample's peak; anything fainter counts as this
# A model goes to the strongest cell of a whole map. In noise alone that lies 12 dB over the median,
# and 15 dB once in about 100,000 maps.
SOMEONE_DB = 15.0
MODEL_POINTS = 64
_SOMEONE_POINTS, _SOMEONE_M, _SOMEONE_STEPS = 5, 0.8, 20


@dataclass(frozen=True)
class Feed:
    product: str
    grid: Grid

    baseline: ClassVar[str] = CONSTANT
    unknown_height_m: ClassVar[float] = 0.0  # of a radar that is not placed

    def fitted(self, shape: Shape, model: type[PoseModel], rows: Array) -> Shape:
        """`shape` with what the product decides, given some training rows [sample, ...]."""
        return replace(shape, cells=rows.shape[1:], coarsening=1, frames_per_step=1)

    def tensor(self, rows: Array, shape: Shape) -> Tensor:
        """One radar's stored rows as a model's [sample, frame, *cells]."""
        return self.scaled(torch.from_numpy(rows), shape)

    def scaled(self, rows: Tensor, shape: Shape) -> Tensor:
        return (rows if rows.is_complex() else rows.float())[:, None]

    def row_shape(self, shape: Shape) -> tuple[int, ...]:
        return tuple(shape.cells)

    def reduces(self, shape: Shape) -> bool:
        """Whether `tensor` is worth doing once and keeping."""
        return False

    def anchors_m(self, rows: Array) -> Floats:
        """[sample, xyz] where the first radar's rows put the person, without any learning."""
        return np.zeros((len(rows), 3))

    def mover(self, data: Dataset, coarsening: int) -> Mover | None:
        return None

    def shows_someone(self, rows: Sequence[Array], pose_m: Floats, shape: Shape) -> bool:
        """Whether there is an echo at a predicted pose. A model answers even if there is none.

        `rows` are the latest samples' [radar, ...], and end with the pose's own.
        """
        return True

    def picture(self, row: Array) -> dict[str, Any]:
        """What a video shows of the first radar's row: arguments of `film`."""
        return {}

    def describe(self, shape: Shape) -> str:
        return f"{shape.frames} x {' x '.join(map(str, shape.cells))} of {self.product} per radar"


class HeatmapFeed(Feed):
    baseline, unknown_height_m = "mean pose at peak", 1.0

    def fitted(self, shape: Shape, model: type[PoseModel], rows: Array) -> Shape:
        grid = self.grid
        coarsest_m = CELL_M if shape.windowed else model.coarsest_cell_m
        coarsest = math.floor(coarsest_m / grid.cell_m + 1e-6)
        wanted = coarsest if shape.windowed else shape.coarsening
        coarsening = max(1, min(wanted, coarsest, *grid.shape))
        return replace(
            shape,
            frames=LAGS * shape.frames,
            cells=(grid.shape[0] // coarsening, grid.shape[1] // coarsening),
            coarsening=coarsening,
            cell_m=grid.cell_m * coarsening,
            corner_m=[grid.depth_m[0], grid.across_m[0]],
        )

    def scaled(self, rows: Tensor, shape: Shape) -> Tensor:
        return model_input(rows, shape.coarsening)

    def row_shape(self, shape: Shape) -> tuple[int, ...]:
        return LAGS, *self.grid.shape

    def reduces(self, shape: Shape) -> bool:
        return shape.coarsening > 1

    def anchors_m(self, rows: Array) -> Floats:
        return peaks_m(rows, *self.grid.axes_m)

    def mover(self, data: Dataset, coarsening: int) -> Mover | None:
        return Mover.of(data, coarsening)

    def shows_someone(self, rows: Sequence[Array], pose_m: Floats, shape: Shape) -> bool:
        radars = (RadarRecord(position_m=place_m, axis=axis) for place_m, axis in shape.mountings)
        each = zip(radars, rows[-1], strict=True)
        return all(echoes_db(self.grid, r, pose_m[None], [row])[0] >= SOMEONE_DB for r, row in each)

    def picture(self, row: Array) -> dict[str, Any]:
        return {"heatmap_db": row[0]}

    def describe(self, shape: Shape) -> str:
        cells = f"{shape.cells[0]} x {shape.cells[1]} cells of {100 * shape.cell_m:g} cm"
        return f"{shape.frames} heatmaps per radar, {cells}"


class PresenceFeed(HeatmapFeed):
    """Magnitudes in units of each map's median, which is its noise."""

    def fitted(self, shape: Shape, model: type[PoseModel], rows: Array) -> Shape:
        return replace(super().fitted(shape, model, rows), frames=shape.frames, frames_per_step=1)

    def scaled(self, rows: Tensor, shape: Shape) -> Tensor:
        level_db = rows.float()[:, None]
        some_db = level_db[..., ::3, ::3].flatten(1).sort(dim=1).values
        noise_db = some_db[:, some_db.shape[1] // 2, None, None, None]
        power = ((level_db - noise_db).clamp(-20.0, RANGE_DB) * (math.log(10) / 10)).exp()
        return avg_pool2d(power, shape.coarsening).sqrt().half()

    def row_shape(self, shape: Shape) -> tuple[int, ...]:
        return self.grid.shape

    def reduces(self, shape: Shape) -> bool:
        return True

    def anchors_m(self, rows: Array) -> Floats:
        return super().anchors_m(rows[:, None])

    def mover(self, data: Dataset, coarsening: int) -> Mover | None:
        return None

    def shows_someone(self, rows: Sequence[Array], pose_m: Floats, shape: Shape) -> bool:
        return super().shows_someone([np.max(rows, axis=0)[:, None]], pose_m, shape)

    def picture(self, row: Array) -> dict[str, Any]:
        return {"heatmap_db": row}

    def describe(self, shape: Shape) -> str:
        return super().describe(shape).replace("heatmaps", "presence maps")


class PointFeed(Feed):
    """A frame's first 64 points, which are the strongest of those that move. NaN follows them."""

    baseline = "mean pose at points"

    def fitted(self, shape: Shape, model: type[PoseModel], rows: Array) -> Shape:
        known = np.ma.masked_invalid(rows[:, :MODEL_POINTS].reshape(-1, len(FEATURES)))
        moments = known.mean(axis=0, dtype=float), known.std(axis=0, dtype=float)
        spread = [[round(value, 3) or 1.0 for value in m.filled(1).tolist()] for m in moments]
        shape = super().fitted(shape, model, rows)
        return replace(shape, cells=(MODEL_POINTS, len(FEATURES)), spread=spread)

    def scaled(self, rows: Tensor, shape: Shape) -> Tensor:
        return pad(rows, (0, 0, 0, MODEL_POINTS - rows.shape[1]), value=torch.nan)[:, None].float()

    def reduces(self, shape: Shape) -> bool:
        return True

    def anchors_m(self, rows: Array) -> Floats:
        moving = np.where(rows[..., [VELOCITY]] != 0, rows[..., :3] * [1, 1, 0], np.nan)
        return np.ma.median(np.ma.masked_invalid(moving), axis=1).filled(np.nan)

    def shows_someone(self, rows: Sequence[Array], pose_m: Floats, shape: Shape) -> bool:
        points = np.concatenate([row.reshape(-1, len(FEATURES)) for row in rows[-_SOMEONE_STEPS:]])
        away_m = np.linalg.norm(points[:, :2] - centre_m(pose_m[None])[:, :2], axis=1)
        return bool(((away_m < _SOMEONE_M) & (points[:, VELOCITY] != 0)).sum() >= _SOMEONE_POINTS)

    def picture(self, row: Array) -> dict[str, Any]:
        return {"points_m": row[np.isfinite(row[:, 0]), :3]}

    def describe(self, shape: Shape) -> str:
        return f"{shape.frames} frame(s) of up to {shape.cells[0]} points per radar"


FEEDS = {Heatmaps.name: HeatmapFeed, Presence.name: PresenceFeed, Points.name: PointFeed}


def feed_for(model: type[PoseModel], grid: Grid) -> Feed:
    return FEEDS.get(model.reads, Feed)(model.reads, grid)


def model_input(heatmap_db: Floats | Tensor, coarsening: int) -> Tensor:
    """One radar's [sample, lag, depth, across] as float16 magnitudes, each sample's peak being 1.

    Being relative to the peak, the input depends neither on range nor on a radar's gain.
    """
    level_db = torch.as_tensor(heatmap_db).to(torch.float32, copy=True)
    level_db -= level_db.amax(dim=(1, 2, 3), keepdim=True)
    magnitude = level_db.clamp_(min=-RANGE_DB).mul_(math.log(10) / 20).exp_()
    if coarsening > 1:
        magnitude = avg_pool2d(magnitude, coarsening)
        magnitude /= magnitude.amax(dim=(1, 2, 3), keepdim=True)
    return magnitude.half()
