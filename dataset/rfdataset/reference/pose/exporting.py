"""A trained pose model as ONNX, with the scaling of its input inside."""

from __future__ import annotations

import logging
import os
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from rfcore.errors import import_extra
from rfcore.files import replacing
from rfdataset.reference.pose.stored import TrainedModel, load_model


class FromRows(nn.Module):
    def __init__(self, trained: TrainedModel) -> None:
        super().__init__()
        self.network, self.feed, self.shape = (
            trained.network,
            trained.config.feed,
            trained.config.shape,
        )

    def forward(self, rows: Tensor) -> Tensor:
        """[1, radar, step, *row], as a dataset stores them, to [1, keypoint, xyz]."""
        shape, inputs = self.shape, self.feed.scaled(rows.flatten(0, 2), self.shape).float()
        return self.network(inputs.reshape(1, shape.radars, shape.frames, *shape.cells))


def export_onnx(run: str | os.PathLike[str], output: str | os.PathLike[str]) -> tuple[int, ...]:
    """Write a run's model for one person, and return the shape of its float32 input `rows`."""
    import_extra("onnxscript", "onnx")
    model = FromRows(load_model(run, "cpu")).eval()
    model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    rows = torch.zeros(1, model.shape.radars, model.shape.steps, *model.feed.row_shape(model.shape))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it names each library that it lacks
    with warnings.catch_warnings(action="ignore"), replacing(Path(output)) as partial:
        torch.onnx.export(
            model,
            (rows,),
            partial,
            input_names=["rows"],
            output_names=["pose_m"],
            external_data=False,
            verbose=False,
        )
    return tuple(rows.shape)
