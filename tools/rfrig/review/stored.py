"""A dataset's samples by take and time, with those that are in no split."""

from functools import cached_property

import numpy as np

import rfcalib
from rfcore.arrays import Floats, Ints
from rfcore.rigid import Rigid, is_upright
from rfdataset import Dataset, Grid
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import GUARD
from rfdataset.storage.records import RadarRecord, StoredTake, Transform
from rfrig.review.views import Echoes, TakeView


class StoredSamples:
    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.rows = {record.id: row for row, record in enumerate(data.takes)}
        self.period_ns: int = data.attrs["sample_period_ns"]
        self._count = len(data.array("take"))
        self._guarded = GUARD + "take" in data.store.paths
        self._arrays: dict[str, Array] = {}
        self._order: Ints = np.arange(self._count)
        if self._guarded:
            self._order = np.lexsort((self._joined("time_ns"), self._joined("take")))
        self.number: Ints = np.where(self._order < self._count, self._order, -1)
        """[sample] its row in the dataset; -1 if it is in no split."""

    def __getitem__(self, name: str) -> Array:
        """A small array [sample, ...]."""
        if not self._guarded:
            return self.data.array(name)
        if name not in self._arrays:
            self._arrays[name] = self._joined(name)[self._order]
        return self._arrays[name]

    def of_take(self, row: int) -> slice:
        return slice(*self._edges[row : row + 2].tolist())

    def view(self, take_id: str) -> TakeView:
        record, own = self.data.takes[self.rows[take_id]], self.of_take(self.rows[take_id])
        timed = "pose_time_ns" if "pose_time_ns" in self.data.store.paths else "time_ns"
        placed = record.radar_from_world
        return TakeView(
            zero_ns=record.zero_ns,
            period_ns=self.period_ns,
            time_ns=self["time_ns"][own],
            pose_time_ns=self[timed][own],
            number=self.number[own],
            pose_m=self["pose"][own],
            error_m=self["pose_error_m"][own],
            views=self["pose_views"][own],
            flags=self["flags"][own],
            skeleton=self.data.skeleton,
            echoes=[
                self._echoes(name, radar, self._shown[name], self._order[own])
                for name, radar in record.radars.items()
                if name in self._shown
            ],
            cameras=self._cameras(record) if placed else {},
            world_from_poses=placed.rigid.inverse() if placed else Rigid.identity(),
        )

    @cached_property
    def _edges(self) -> Ints:
        return np.searchsorted(self["take"], np.arange(len(self.rows) + 1))

    @cached_property
    def _shown(self) -> dict[str, str]:
        """By radar: the array of its heatmaps, or else of its points."""
        arrays = self.data.attrs["row_arrays"]
        paths = [*self.data.fields_of("points"), *self.data.fields_of("heatmap")]
        return {arrays[path]["radar"]: path for path in paths}

    def _joined(self, name: str) -> Array:
        return np.concatenate([self.data.array(name), self.data.array(GUARD + name)])

    def _echoes(self, name: str, radar: RadarRecord, path: str, places: Ints) -> Echoes:
        are_points = self.data.attrs["row_arrays"][path]["product"] == "points"

        def place(points_m: Floats) -> Floats:
            """A radar that is not placed is taken to look along y."""
            return radar.to_heatmap(points_m) if radar.position_m else points_m[..., [1, 0]]

        def read(sample: int) -> Floats:
            guarded = places[sample] >= self._count
            row = places[[sample]] - self._count * guarded
            values = self.data.store.read(GUARD * bool(guarded) + path, row)[0].astype(np.float32)
            return (
                place(values[np.isfinite(values[:, 0]), :3]) if are_points else values.max(axis=0)
            )

        upright = is_upright(radar.axis) if radar.axis else name == "vertical"
        return Echoes(
            name, upright, Grid.from_dict(self.data.attrs["grid"]), place, are_points, read
        )

    def _cameras(self, record: StoredTake) -> dict[str, rfcalib.Camera]:
        """Those that its labels were made with, even if the study has newer ones."""
        return {
            stored["name"]: rfcalib.Camera(
                stored["name"],
                tuple(stored["size"]),
                stored["matrix"],
                stored["distortions"],
                stored["fisheye"],
                Transform(**stored["camera_from_world"]).rigid,
            )
            for stored in self.data.attrs.get("calibrations", {}).get(record.calibration, [])
        }
