"""The activity models: one EfficientNet for each view of a cube, and an MLP over them all."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from rfdataset.reference.activity.efficientnet import EfficientNet
from rfdataset.reference.engine.model import Model
from rfdataset.reference.engine.phases import Batch, Phase

EPOCHS = 600
LEARNING_RATE = 0.1
_WARM_UP_EPOCHS = 30
_RANGE_PLANES_KEPT = 0.5

AXES = {
    "range_doppler": ("range", "doppler"),
    "time_doppler": ("time", "doppler"),
    "time_range": ("time", "range"),
    "spectrogram": ("time", "doppler"),
    "cube": ("time", "range", "doppler"),
}


@dataclass(frozen=True)
class Branch:
    """An EfficientNet's multipliers, and the most cells along each axis of its input."""

    width: float = 1
    depth: float = 1
    stages: int = 7
    cells: tuple[int, ...] | None = None


_FULL = {
    "range_doppler": Branch(0.75, 0.5),
    "time_doppler": Branch(),
    "time_range": Branch(0.5, 0.5),
    "spectrogram": Branch(),
    "cube": Branch(),
}
_SMALL = {
    "range_doppler": Branch(0.25, 0.25, 3, (32, 32)),
    "time_doppler": Branch(0.25, 0.25, 5, (64, 64)),
    "time_range": Branch(0.25, 0.25, 3, (32, 32)),
    "spectrogram": Branch(0.25, 0.25, 5, (64, 64)),
    "cube": Branch(0.25, 0.25, 5, (32, 16, 32)),
}


def _half(cells: Tensor, place: float) -> Tensor:
    """Half the time of [sample, time, ...]: the first half at `place` 0, the last at 1."""
    length = cells.shape[1] // 2
    return cells.narrow(1, round(place * length), length)


class Classifier(Model):
    reads, options = "cube", ("folds", "max_folds")
    views: ClassVar[tuple[str, ...]]
    # Seconds of a small model's step on one core of an AMD EPYC (Zen 5), at its largest input.
    step_s: ClassVar[float]

    @classmethod
    def sized(cls, small: bool) -> dict[str, Branch]:
        return {view: (_SMALL if small else _FULL)[view] for view in cls.views}

    def __init__(self, views: dict[str, Branch], classes: int, augmented: bool) -> None:
        super().__init__()
        self.augmented, self._whole_cubes = augmented, views.get("cube") == _FULL["cube"]
        nets = {v: EfficientNet(len(AXES[v]), b.width, b.depth, b.stages) for v, b in views.items()}
        for view, net in nets.items():
            layout = torch.channels_last_3d if view == "cube" else torch.channels_last
            net.to(memory_format=layout)  # type: ignore[call-overload]
        self.branches = nn.ModuleDict(nets)
        features = sum(net.features for net in nets.values())
        self.mlp = nn.Sequential(
            nn.Linear(features, 256), nn.SiLU(), nn.Dropout(0.2), nn.Linear(256, classes)
        )

    def forward(self, views: Batch) -> Tensor:
        """Logits [sample, activity]."""
        if self.training or not self.augmented:
            return self._logits(views)
        # It has learnt from halves of cubes, so it judges by halves.
        halves = (
            {v: _half(views[v], at) if AXES[v][0] == "time" else views[v] for v in self.branches}
            for at in (0, 0.25, 0.5, 0.75, 1)
        )
        return torch.stack([self._logits(part) for part in halves]).mean(dim=0)

    def _logits(self, views: Batch) -> Tensor:
        features = {view: net(views[view]) for view, net in self.branches.items()}
        if self.training and self.augmented:
            # These two show the room and the path, by which a take is easily learnt by heart.
            for view in ("range_doppler", "time_range"):
                if view in features:
                    kept = torch.rand_like(features[view][:, :1]) < _RANGE_PLANES_KEPT
                    features[view] = features[view] * kept
        return self.mlp(torch.cat(list(features.values()), dim=1))

    def phase(self, name: str) -> Phase:
        return Phase(
            name=name,
            trains=(self,),
            fields=(*self.branches, "activity"),
            loss=lambda batch: cross_entropy(self(batch), batch["activity"]),
            optimizer=partial(torch.optim.SGD, momentum=0.9, weight_decay=3e-4, foreach=True),
            epochs=EPOCHS,
            learning_rate=_learning_rate,
            budget_share=(1, 1),
            budget_epochs=(0, EPOCHS),
            # At full size, one cube's activations take 1 to 2 GiB.
            at_once=4 if self._whole_cubes else None,
        )


class Open3D(Classifier):
    views, step_s = ("range_doppler", "time_doppler", "time_range"), 0.045


class EfficientNetSpectrogram(Classifier):
    views, step_s = ("spectrogram",), 0.028


class EfficientNet3D(Classifier):
    views, step_s = ("cube",), 0.08


def _learning_rate(epoch: float) -> float:
    warm = min(1, (epoch + 1) / _WARM_UP_EPOCHS)
    return LEARNING_RATE * warm * (1 + math.cos(math.pi * epoch / EPOCHS)) / 2
