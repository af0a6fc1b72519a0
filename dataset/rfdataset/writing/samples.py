"""One take's samples, as every source hands them to the assembly."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfcore.skeleton import BODY
from rfdataset.products.product import Product
from rfdataset.storage.chunks import Array, RowFormat
from rfdataset.storage.layout import LAGS, radar_path
from rfdataset.storage.records import Rows, TakeRecord
from rfsync import SAMPLE_PERIOD_NS

RowSource = Callable[[Ints], Iterable[Array]]
"""Computes the rows that belong to these frame numbers. It must be picklable."""

UNKNOWN_LABELS = {
    "pose": np.float32("nan"),
    "pose_error_m": np.float32("nan"),
    "pose_views": np.uint8(0),
    "person_id": np.int32(-1),
}
"""The arrays with a `person` axis, and what each holds where nobody is."""


@dataclass(frozen=True)
class Offer:
    """A take's rows of one array, still to be computed."""

    path: str
    rows: Rows
    source: RowSource

    @classmethod
    def of(
        cls,
        product: Product,
        radar: str,
        shape: tuple[int, ...],
        source: RowSource,
        *inputs: Any,
        steps: Mapping[str, Any] | None = None,
    ) -> Offer:
        """The rows are computed again only when `inputs` change."""
        path = product.path(radar)
        if len(shape) != len(product.axes) - 1:
            raise InputError(f"{path} has the axes {product.axes}, and rows of shape {shape}.")
        rows = Rows(
            product=product.name,
            radar=radar,
            axes=product.axes,
            dtype=np.dtype(product.dtype).name,
            shape=shape,
            inputs=fingerprint(path, *inputs),
            steps=dict(steps or {}),
        )
        return cls(path, rows, source)


@dataclass(frozen=True)
class TakeSamples:
    """Everything about a take but its split, with its products' rows left to be computed."""

    record: TakeRecord
    samples: dict[str, Array]  # small arrays [sample, ...] by path
    frames: dict[str, Array]  # each radar's `row_number` and `row_time_ns` [frame] by path
    sources: dict[str, RowSource] = field(default_factory=dict)  # by the row array's path
    shared: dict[str, dict[str, Any]] = field(default_factory=dict)  # profiles and calibrations
    provisional: bool = False  # a walk that is recorded later may place or focus its radars anew
    measured: str | None = None  # its `measures_fingerprint`, if its measures and flags are current
    by_plugin: bool = False  # its labels rest on a lab's own code, which may change unseen

    @classmethod
    def of(
        cls,
        samples: dict[str, Array],
        frames: dict[str, Array],
        offers: Sequence[Offer],
        shared: dict[str, dict[str, Any]] | None = None,
        **record: Any,
    ) -> TakeSamples:
        """`record` has the fields of `TakeRecord`. By default a take is a recording of its own."""
        record = {"recording": record["id"], "rows": {o.path: o.rows for o in offers}} | record
        sources = {offer.path: offer.source for offer in offers}
        return cls(TakeRecord(**record), samples, frames, sources, shared or {})

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def time_ns(self) -> Ints:
        return self.samples["time_ns"]

    def described(self, **changes: Any) -> TakeSamples:
        return replace(self, record=self.record.model_copy(update=changes))

    def form(self, path: str) -> RowFormat:
        rows = self.record.rows[path]
        return RowFormat(rows.shape, rows.dtype)

    def numbers(self, path: str) -> Ints:
        """The frame number that identifies each row of a row array."""
        rows = self.record.rows[path]
        if rows.by_frame:
            return self.frames[radar_path(rows.radar, "row_number")]
        return self.samples[radar_path(rows.radar, "frame_number")][:, 0]

    def keys(self, path: str) -> Ints:
        return row_keys(self.record.rows[path].inputs, self.numbers(path))


def row_keys(inputs: str, numbers: Ints) -> Ints:
    """What identifies a row's content from build to build, wherever it is stored."""
    return np.int64(int(inputs[:15], 16)) + numbers.astype(np.int64)


def unknown_labels(count: int, people: int = 1, keypoints: int = len(BODY)) -> dict[str, Array]:
    """The label arrays of `count` samples in which nobody is known."""
    each = (count, people, keypoints)
    shapes = {"pose": (*each, 3), "person_id": (count, people)}
    labels = {n: np.full(shapes.get(n, each), fill) for n, fill in UNKNOWN_LABELS.items()}
    return labels | {"flags": np.zeros(count, np.uint8)}


def known_labels(pose_m: Floats) -> dict[str, Array]:
    """The label arrays of poses [sample, person, keypoint, xyz] that come with no error figure."""
    labels = unknown_labels(*pose_m.shape[:3])
    labels["pose"][:] = pose_m
    present = np.isfinite(pose_m).any(axis=(2, 3))
    labels["person_id"][:] = np.where(present, np.arange(pose_m.shape[1]), -1)
    return labels


def pairing_arrays(radar: str, number: Ints, offset_ns: Ints, error_ns: Ints) -> dict[str, Array]:
    """How one radar's frames belong to the samples; each argument is [sample, lag]."""
    named = {"frame_number": number, "offset_ns": offset_ns, "offset_error_ns": error_ns}
    return {radar_path(radar, name): values.astype(np.int64) for name, values in named.items()}


def frame_arrays(radar: str, number: Ints, time_ns: Ints) -> dict[str, Array]:
    """One radar's usable frames; each argument is [frame]."""
    named = {"row_number": number, "row_time_ns": time_ns}
    return {radar_path(radar, name): values.astype(np.int64) for name, values in named.items()}


EVEN_PERIOD_NS = SAMPLE_PERIOD_NS // LAGS


def evenly_timed(count: int, radars: Iterable[str]) -> tuple[dict[str, Array], dict[str, Array]]:
    """The samples and frames of a take without timestamps: 10 Hz from time 0, a frame per lag."""
    samples: dict[str, Array] = {"time_ns": SAMPLE_PERIOD_NS * np.arange(count)}
    frames, number = dict[str, Array](), np.arange(LAGS * count)
    offset_ns = np.tile([-EVEN_PERIOD_NS // 2, EVEN_PERIOD_NS // 2], (count, 1))
    for radar in radars:
        unknown_ns = np.full_like(offset_ns, EVEN_PERIOD_NS)
        samples |= pairing_arrays(radar, number.reshape(-1, LAGS), offset_ns, unknown_ns)
        frames |= frame_arrays(radar, number, number * EVEN_PERIOD_NS)
    return samples, frames
