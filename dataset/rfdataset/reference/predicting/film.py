"""A video of predicted skeletons: from above on the heatmap, from the radar, and from the side."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from rfcore.arrays import Floats
from rfcore.files import replacing
from rfcore.skeleton import BONES
from rfdataset.storage.layout import SAMPLE_PERIOD_NS, Grid

SIDE = 400  # pixels of each square view
SPAN_DB = 35
VIEW_M = 2.4
_WHITE, _ORANGE = (255, 255, 255), (30, 140, 255)


def _view(picture: Any, title: str, pixels: Floats) -> Any:
    if np.isfinite(pixels).all():
        bones = pixels[np.array(BONES)].round().astype(np.int32)
        cv2.polylines(picture, list(bones), False, _ORANGE, 2, cv2.LINE_AA)
    cv2.putText(picture, title, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _WHITE, 1, cv2.LINE_AA)
    return picture


def _picture(grid: Grid, time_s: float, pose_m: Floats, heatmap_db: Floats) -> Any:
    level_db = heatmap_db[::-1].astype(np.float32)
    shade = ((level_db - level_db.max()) / SPAN_DB + 1).clip(0, 1) * 255
    scale = SIDE / max(grid.shape)
    size = [max(1, round(cells * scale)) for cells in grid.shape[::-1]]
    above = np.zeros((SIDE, SIDE, 3), np.uint8)
    colours = cv2.applyColorMap(shade.astype(np.uint8), cv2.COLORMAP_VIRIDIS)
    above[: size[1], : size[0]] = cv2.resize(colours, size)
    floor_m = (pose_m[:, :2] - [grid.across_m[0], grid.depth_m[1]]) * [1, -1]
    x_m, y_m, _ = middle_m = pose_m.mean(axis=0)
    where = f"x {x_m:.2f} m, y {y_m:.2f} m" if np.isfinite(x_m) else "nobody moves"
    views = [_view(above, f"{time_s:.1f} s: {where}", floor_m * scale / grid.cell_m)]
    for axis, title in enumerate(("from the radar", "from the side; radar on the left")):
        view_m = np.c_[pose_m[:, axis] - middle_m[axis] + VIEW_M / 2, VIEW_M - 0.1 - pose_m[:, 2]]
        views.append(_view(np.full_like(above, 20 + 15 * axis), title, view_m * SIDE / VIEW_M))
    return np.hstack(views)


@contextmanager
def film(path: Path, grid: Grid, start_ns: int) -> Iterator[Callable[[int, Floats, Floats], None]]:
    """Yield `add(time_ns, pose_m [keypoint, xyz], heatmap_db [depth, across])`."""
    with replacing(path) as partial, partial.open("wb") as file, av.open(file, "w", "mp4") as movie:
        rate = 10**9 // SAMPLE_PERIOD_NS
        stream = movie.add_stream("libx264", rate=rate, options={"preset": "superfast"})
        stream.codec_context.height, stream.codec_context.width = SIDE, 3 * SIDE

        def add(time_ns: int, pose_m: Floats, heatmap_db: Floats) -> None:
            picture = _picture(grid, (time_ns - start_ns) / 1e9, pose_m, heatmap_db)
            planes: Any = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts = (time_ns - start_ns) // SAMPLE_PERIOD_NS  # so a frame is held across a gap
            movie.mux(stream.encode(frame))

        yield add
        movie.mux(stream.encode())
