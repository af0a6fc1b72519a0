"""aniposelib as the solver: its plain triangulation, of 2D tracks brought to common times."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from rfcalib.cameras.camera import Camera
from rfcalib.poses.triangulate.rays import SYMMETRIC, Rays, Viewpoints
from rfcalib.poses.triangulate.triangulation import Triangulation
from rfcore.arrays import Floats
from rfcore.errors import import_extra
from rfsync import interpolate

_STEPS = 1000  # per frame: rfsync counts time in integers
_LEAST_WEIGHT = 0.25  # of the median: aniposelib takes a detection whole or not at all


def camera_group(cameras: Sequence[Camera]) -> Any:
    """The cameras as an `aniposelib.cameras.CameraGroup`."""
    anipose = import_extra("aniposelib.cameras", "anipose")
    return anipose.CameraGroup(
        [
            (anipose.FisheyeCamera if camera.fisheye else anipose.Camera)(
                matrix=camera.matrix,
                dist=camera.distortions,
                size=camera.size,
                rvec=cv2.Rodrigues(camera.camera_from_world.rotation)[0],
                tvec=camera.camera_from_world.translation_m,
                name=camera.name,
            )
            for camera in cameras
        ]
    )


def at_frames(pixels: Floats, lag_frames: Floats) -> Floats:
    """Views [camera, frame, keypoint, xy] that were exposed late, at the frames' own times."""
    wanted = np.arange(pixels.shape[1]) * _STEPS
    tracks = []
    for track, lag in zip(pixels, lag_frames, strict=True):
        seen = np.isfinite(track).any(axis=(1, 2))
        exposed = np.rint(wanted + lag * _STEPS).astype(np.int64)[seen]
        tracks.append(interpolate(exposed, track[seen], wanted, max_step_ns=3 * _STEPS // 2))
    return np.array(tracks)


def triangulate_with_anipose(
    cameras: Sequence[Camera], pixels: Floats, weight: Floats, *, lag_frames: Floats
) -> Triangulation:
    """Like `triangulate`, but every confident view counts alike, outlier or not."""
    confident = weight >= _LEAST_WEIGHT * np.median(weight[weight > 0])
    pixels = at_frames(np.where(confident[..., None], pixels, np.nan).astype(float), lag_frames)
    flat_m = camera_group(cameras).triangulate(pixels.reshape(len(cameras), -1, 2))
    position_m = np.reshape(flat_m, (*pixels.shape[1:3], 3))

    rays = Rays.from_pixels(Viewpoints(cameras), pixels)
    views = rays.seen.sum(axis=0) * np.isfinite(position_m[..., 0])
    with np.errstate(all="ignore"):
        miss, nearness = rays.misses(np.moveaxis(position_m, -1, 0))
        scatter = np.nan_to_num((miss * rays.precision).sum(axis=0))
        degrees = np.maximum(2 * views - 3, 0)
        usual = scatter.sum(axis=0) / degrees.sum(axis=0)
        _, inverse = rays.viewpoints.meet(rays.x, rays.y, rays.precision * nearness**2)
        inverse *= (scatter + 2 * usual) / (degrees + 2)
    return Triangulation(
        position_m=position_m,
        covariance_m2=np.moveaxis(inverse, 0, -1)[..., SYMMETRIC],
        views=views,
        delay_frames=np.zeros(len(cameras)),
        noise_px=np.sqrt(usual),
        rays=rays,
    )
