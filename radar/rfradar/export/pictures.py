"""Pictures and videos of planes in dB, with labelled axes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.files import replacing

_COLOURS = "viridis"
_MAX_COLUMNS = 1200


@dataclass(frozen=True, eq=False)
class Axis:
    label: str
    centres: Floats  # evenly spaced
    step: float

    @property
    def limits(self) -> tuple[float, float]:
        return self.centres[0] - self.step / 2, self.centres[-1] + self.step / 2


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    level_db: Floats  # [y, x]; NaN is left blank
    x: Axis
    y: Axis
    span_db: float  # from the top of the colour scale to its bottom, at most
    to_scale: bool = False

    @property
    def scale_db(self) -> tuple[float, float]:
        top = float(np.nanmax(self.level_db))
        return min(max(top - self.span_db, float(np.nanquantile(self.level_db, 0.2))), top - 1), top


class Timeline:
    """Rows over time as the columns of a picture, however many. Gaps stay blank."""

    def __init__(self, frame_number: Ints, period_s: float, height: int) -> None:
        self._first, span = int(frame_number[0]), int(frame_number[-1] - frame_number[0]) + 1
        self._pooled = -(-span // _MAX_COLUMNS)
        self._columns = np.full((-(-span // self._pooled), height), np.nan, np.float32)
        numbers = self._first + (np.arange(len(self._columns)) + 0.5) * self._pooled - 0.5
        self._time = Axis("time (s)", numbers * period_s, self._pooled * period_s)

    def add(self, frame_number: Ints, rows_db: Floats) -> None:
        for column, row in zip((frame_number - self._first) // self._pooled, rows_db, strict=True):
            np.fmax(self._columns[column], row, out=self._columns[column])

    def panel(self, title: str, y: Axis, span_db: float) -> Panel:
        return Panel(title, self._columns.T, self._time, y, span_db)


def _figure(panels: Sequence[Panel]) -> tuple[Any, list[Any]]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(7.2 * columns, 5.6 if rows == 1 else 4.4 * rows), dpi=100)
    figure.set_layout_engine("compressed" if panels[0].to_scale else "constrained")
    FigureCanvasAgg(figure)
    drawn = []
    for number, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, columns, number)
        image = axes.imshow(
            panel.level_db,
            cmap=_COLOURS,
            clim=panel.scale_db,
            origin="lower",
            extent=(*panel.x.limits, *panel.y.limits),
            aspect="equal" if panel.to_scale else "auto",
            interpolation="nearest",
        )
        axes.set(title=panel.title, xlabel=panel.x.label, ylabel=panel.y.label)
        figure.colorbar(image, label="dB re 1 ADC count")
        drawn.append(axes)
    return figure, drawn


def write_picture(path: Path, panels: Sequence[Panel]) -> None:
    with replacing(path) as partial:
        _figure(panels)[0].savefig(partial)


@contextmanager
def video(
    path: Path, panel: Panel, period_s: float
) -> Iterator[Callable[[int, float, Floats], None]]:
    """Yield `add(frame number, time_s, level_db)`; `panel` sets the axes and the colour scale.

    The axes are drawn once, and each frame is pasted into them. A frame is held across a gap.
    """
    import av
    import cv2
    from matplotlib import colormaps

    figure, (axes,) = _figure([panel])
    figure.canvas.draw()
    canvas = np.array(figure.canvas.buffer_rgba())[..., :3].copy()
    left, bottom, right, top = (round(edge) for edge in axes.get_window_extent().extents)
    plot = canvas[len(canvas) - top : len(canvas) - bottom, left:right]
    palette = colormaps[_COLOURS](np.arange(256), bytes=True)[:, None, :3].copy()
    low_db, high_db = panel.scale_db
    rate = Fraction(1 / period_s).limit_denominator(1000)
    with replacing(path) as partial, partial.open("wb") as file, av.open(file, "w", "mp4") as movie:
        stream = movie.add_stream("libx264", rate=rate, options={"preset": "superfast"})
        stream.codec_context.height, stream.codec_context.width = canvas.shape[:2]

        def add(number: int, time_s: float, level_db: Floats) -> None:
            shade = ((level_db[::-1] - low_db) * (255 / (high_db - low_db))).clip(0, 255)
            cells = cv2.applyColorMap(shade.astype(np.uint8), palette)
            size = max(plot.shape[1], 1), max(plot.shape[0], 1)
            plot[...] = cv2.resize(cells, size, interpolation=cv2.INTER_NEAREST_EXACT)
            font, white = cv2.FONT_HERSHEY_SIMPLEX, (255, 255, 255)
            picture, corner = canvas.copy(), (left + 8, len(canvas) - top + 22)
            cv2.putText(picture, f"{time_s:.2f} s", corner, font, 0.6, white, 1, cv2.LINE_AA)
            planes: Any = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts = number
            movie.mux(stream.encode(frame))

        yield add
        movie.mux(stream.encode())
