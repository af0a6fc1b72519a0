"""A pose model's run, as it is stored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rfdataset.reference.catalogue import model_class
from rfdataset.reference.engine.runs import RunConfig
from rfdataset.reference.engine.schedule import Schedule
from rfdataset.reference.pose.feeds import Feed, feed_for
from rfdataset.reference.pose.model import Shape
from rfdataset.storage.layout import Grid
from rfsync import SAMPLE_PERIOD_NS


@dataclass(frozen=True)
class Config(RunConfig):
    context: int
    shape: Shape
    radars: list[str]
    grid: dict[str, Any]
    product: str | None = None  # package.module:Class, if the model reads a lab's own
    sample_period_ns: int | None = None  # if it is not the usual one
    started_from: str | None = None  # the fingerprint of the run that gave the first weights

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Config:
        parts = {
            "shape": Shape.from_dict(stored["shape"]),
            "schedule": Schedule(**stored["schedule"]),
        }
        return cls(**{**stored, **parts})

    def to_dict(self) -> dict[str, Any]:
        stored = super().to_dict() | {"shape": self.shape.to_dict()}
        return {key: value for key, value in stored.items() if value is not None}

    @property
    def period_ns(self) -> int:
        return self.sample_period_ns or SAMPLE_PERIOD_NS

    @property
    def model_class(self) -> Any:
        return model_class(self.model)

    @property
    def feed(self) -> Feed:
        return feed_for(self.model_class, Grid.from_dict(self.grid))
