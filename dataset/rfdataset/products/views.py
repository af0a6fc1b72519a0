"""`pose2d` and `box2d`: the 3D labels as each calibrated camera sees them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import rfcalib
from rfcore.arrays import Floats
from rfdataset.products.product import Product
from rfdataset.storage.chunks import Array
from rfdataset.storage.records import Transform

if TYPE_CHECKING:
    from rfdataset.writing.samples import TakeSamples

NO_CAMERAS = "no take has labels and calibrated cameras."
_LENS = ("name", "size", "matrix", "distortions", "fisheye")


def camera_record(camera: rfcalib.Camera) -> dict[str, Any]:
    """As a dataset's `calibrations` hold it."""
    lens = {name: np.asarray(getattr(camera, name)).tolist() for name in _LENS}
    return lens | {"camera_from_world": Transform.of(camera.camera_from_world).model_dump()}


def camera_names(calibrations: Iterable[Sequence[Mapping[str, Any]]]) -> list[str]:
    """The `camera` axis."""
    return sorted({camera["name"] for cameras in calibrations for camera in cameras})


class View(Product):
    """Made of the labels and of no radar, afresh in every build, so it needs no raw files."""

    def in_picture(self, pixels: Floats, size: tuple[int, int]) -> Floats:
        """[sample, person, ...] from one camera's keypoints [sample, person, keypoint, xy]."""
        raise NotImplementedError

    def own_coordinates(self) -> dict[str, Array]:
        raise NotImplementedError


class Poses2D(View):
    name, axes = "pose2d", ("sample", "camera", "person", "keypoint", "xy")

    def in_picture(self, pixels: Floats, size: tuple[int, int]) -> Floats:
        return pixels

    def own_coordinates(self) -> dict[str, Array]:
        return {"xy": np.array(list("xy"))}


class Boxes2D(View):
    name, axes = "box2d", ("sample", "camera", "person", "edge")

    def in_picture(self, pixels: Floats, size: tuple[int, int]) -> Floats:
        low = np.maximum(np.fmin.reduce(pixels, axis=2), 0)
        high = np.minimum(np.fmax.reduce(pixels, axis=2), np.subtract(size, 1))
        seen = (low <= high).all(axis=-1, keepdims=True)
        return np.where(seen, np.concatenate([low, high], axis=-1), np.nan)

    def own_coordinates(self) -> dict[str, Array]:
        return {"edge": np.array(["left", "top", "right", "bottom"])}


def cameras_of(take: TakeSamples) -> list[dict[str, Any]]:
    """Their records; none if its labels do not rest on a camera calibration."""
    return take.shared.get("calibrations", {}).get(take.record.calibration or "", [])


def view_arrays(
    views: Sequence[View], take: TakeSamples, pose_m: Floats, names: Sequence[str]
) -> dict[str, Array]:
    """float32 [sample, camera, ...] of each view, by path. `pose_m` is in the radar frame."""
    seen = dict.fromkeys(names, (np.full_like(pose_m[..., :2], np.nan), (1, 1)))
    for stored in cameras_of(take):
        assert take.record.radar_from_world
        camera_from_world = Transform(**stored["camera_from_world"]).rigid
        camera = rfcalib.Camera(
            **{name: stored[name] for name in _LENS},
            camera_from_world=camera_from_world @ take.record.radar_from_world.rigid.inverse(),
        )
        seen[camera.name] = camera.project(pose_m), camera.size
    return {
        view.name: np.stack([view.in_picture(*seen[n]) for n in names], axis=1, dtype=np.float32)
        for view in views
    }
