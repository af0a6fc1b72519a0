"""The network of MARS (An and Ogras, ACM TECS 2021), with its release's layers and training."""

from functools import partial

import torch
from torch import Tensor, nn

from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.pose.losses import masked_error_m
from rfdataset.reference.pose.model import PoseModel, Shape
from rfradar.points.clouds import INTENSITY

SIDE = 8  # a frame's 64 points make a square picture, with a channel for each feature
EPOCHS = 150
_KERAS_NORM = {"momentum": 0.05, "eps": 1e-3}


class MarsCNN(PoseModel):
    reads = "points"
    batch_share = 2  # 128
    sample_s = 0.02

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.layers = nn.Sequential(
            nn.Conv2d(shape.radars * shape.frames * shape.cells[1], 16, 3, padding=1),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.BatchNorm2d(32, **_KERAS_NORM),  # type: ignore[arg-type]
            nn.Flatten(),
            nn.Linear(32 * SIDE**2, 512),
            nn.ReLU(),
            nn.BatchNorm1d(512, **_KERAS_NORM),  # type: ignore[arg-type]
            nn.Dropout(0.4),
        )
        self.output = nn.Linear(512, 3 * len(shape.skeleton))
        self.output.bias.data.copy_(torch.tensor(shape.mean_pose_m).flatten())

    def forward(self, points: Tensor) -> Tensor:
        """The points are sorted by x, then y, then z, and zeros follow them."""
        assert self.shape.spread
        mean, deviation = (row[INTENSITY] for row in self.shape.spread)
        for axis in (2, 1, 0):
            order = points[..., [axis]].nan_to_num(torch.inf).argsort(dim=-2, stable=True)
            points = points.take_along_dim(order, dim=-2)
        points[..., INTENSITY] = (points[..., INTENSITY] - mean) / deviation
        pictures = points.nan_to_num().mT.flatten(1, 3).unflatten(2, (SIDE, SIDE))
        features = self.layers(pictures).float()
        with torch.autocast(features.device.type, enabled=False):
            return self.output(features).unflatten(1, (-1, 3))

    def phases(self) -> list[Phase]:
        def squared_error(batch: Batch) -> Tensor:
            return masked_error_m(self(batch["inputs"]), batch["pose"])[0].square().mean()

        return [
            Phase(
                name="regression",
                trains=(self,),
                fields=("inputs", "pose"),
                loss=squared_error,
                optimizer=partial(torch.optim.Adam, betas=(0.5, 0.999), eps=1e-7, fused=True),
                epochs=EPOCHS,
                learning_rate=lambda epoch: 0.001,
                budget_share=(1, 1),
                budget_epochs=(0, EPOCHS),
            )
        ]
