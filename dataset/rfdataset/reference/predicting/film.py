"""A video of predicted skeletons: from above on the echo, from the radar, and from the side."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from rfcore.arrays import Floats
from rfcore.drawing import draw_skeleton
from rfcore.files import replacing
from rfcore.skeleton import Skeleton
from rfdataset.reference.pose.model import Shape
from rfdataset.storage.layout import Grid
from rfradar.dsp.scales import SHOWN_DB

SIDE = 400  # pixels of each square view
VIEW_M = 2.4
_WHITE, _ORANGE, _BLUE = (255, 255, 255), (255, 140, 30), (110, 190, 255)


def _view(picture: Any, title: str, pixels: Floats, points: Floats, skeleton: Skeleton) -> Any:
    for point in points[(np.abs(points) < 2 * SIDE).all(axis=1)].round().astype(int).tolist():
        cv2.circle(picture, point, 2, _BLUE, -1, cv2.LINE_AA)
    for own in pixels.reshape(-1, len(skeleton), 2):
        draw_skeleton(picture, own, skeleton, _ORANGE)
    cv2.putText(picture, title, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _WHITE, 1, cv2.LINE_AA)
    return picture


def picture_of(
    grid: Grid,
    shape: Shape,
    time_s: float,
    poses_m: Sequence[Floats],
    heatmap_db: Floats | None = None,
    points_m: Floats | None = None,
) -> Any:
    """RGB. The keypoints and the points are [..., xyz]."""
    scale, above = SIDE / max(grid.shape), np.zeros((SIDE, SIDE, 3), np.uint8)
    if heatmap_db is not None:
        level_db = heatmap_db[::-1].astype(np.float32)
        shade = ((level_db - level_db.max()) / SHOWN_DB + 1).clip(0, 1) * 255
        size = [max(1, round(cells * scale)) for cells in grid.shape[::-1]]
        colours = cv2.applyColorMap(shade.astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1]
        above[: size[1], : size[0]] = cv2.resize(colours, size)
    pose_m = np.concatenate(poses_m or [np.full((len(shape.skeleton), 3), np.nan)])
    shown_m = pose_m, np.zeros((0, 3)) if points_m is None else points_m
    x_m, y_m, _ = middle_m = np.ma.masked_invalid(pose_m).mean(axis=0).filled(np.nan)
    where = f"x {x_m:.2f} m, y {y_m:.2f} m" if np.isfinite(x_m) else "nobody"
    where = f"{len(poses_m)} people" if len(poses_m) > 1 else where
    corner_m, top_m = [grid.across_m[0], grid.depth_m[1]], shape.bounds_m[0][2] + VIEW_M - 0.15
    keypoints, points = ((m[:, :2] - corner_m) * [1, -1] * scale / grid.cell_m for m in shown_m)
    views = [_view(above, f"{time_s:.1f} s: {where}", keypoints, points, shape.skeleton)]
    for axis, title in enumerate(("from the radar", "from the side; radar on the left")):
        span_m = max(VIEW_M, 2.2 * np.nan_to_num(np.abs(pose_m - middle_m)[:, axis]).max())
        keypoints, points = (
            np.c_[m[:, axis] - middle_m[axis] + span_m / 2, top_m + span_m - VIEW_M - m[:, 2]]
            * SIDE
            / span_m
            for m in shown_m
        )
        blank = np.full_like(above, 20 + 15 * axis)
        views.append(_view(blank, title, keypoints, points, shape.skeleton))
    return np.hstack(views)


@contextmanager
def film(
    path: Path, grid: Grid, shape: Shape, start_ns: int, period_ns: int
) -> Iterator[Callable[..., None]]:
    """Yield `add(time_ns, poses_m)`, which also takes `heatmap_db` or `points_m`."""
    with replacing(path) as partial, partial.open("wb") as file, av.open(file, "w", "mp4") as movie:
        rate = Fraction(10**9, period_ns).limit_denominator(1000)
        stream = movie.add_stream("libx264", rate=rate, options={"preset": "superfast"})
        stream.codec_context.height, stream.codec_context.width = SIDE, 3 * SIDE

        def add(time_ns: int, poses_m: Sequence[Floats], **echo: Floats) -> None:
            picture = picture_of(grid, shape, (time_ns - start_ns) / 1e9, poses_m, **echo)
            planes: Any = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts = (time_ns - start_ns) // period_ns  # so a frame is held across a gap
            movie.mux(stream.encode(frame))

        yield add
        movie.mux(stream.encode())
