"""Where each camera saw the board's corners, over a whole recording."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.boards.corners import corner_finder
from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError
from rfcore.progress import progress
from rfcore.workers import thread_pool

if TYPE_CHECKING:
    from rfcalib.footage.sources import Source

TICK_NS = 100_000_000  # faster cameras add little that is new about a hand-held board
MAX_TICKS = 1800
_BURST_TICKS = 30
_FRAMES_PER_SEARCH = 3  # while the board is out of sight
_FRAMES_PER_THOROUGH_SEARCH = 12


@dataclass(frozen=True, eq=False)
class Sightings:
    """One camera's views of the board."""

    name: str
    size: tuple[int, int]
    time_ns: Ints  # [view], rising
    pixels: Floats  # [view, corner, xy], NaN where unseen
    timed: bool = True  # False for photographs, whose times only tell which belong together
    variants: frozenset[str] = frozenset()  # of "inverted", "legacy", "mirrored"

    def __len__(self) -> int:
        return len(self.time_ns)

    @property
    def coverage(self) -> float:
        return coverage(self.pixels, self.size)

    def select(self, views: Ints | Bools) -> Sightings:
        return replace(self, time_ns=self.time_ns[views], pixels=self.pixels[views])


def coverage(pixels: Floats, size: tuple[int, int]) -> float:
    """The share of the picture's 8 x 8 cells that hold any of the pixels [..., xy]."""
    seen = pixels[np.isfinite(pixels[..., 0])]
    return len(np.unique((8 * seen / np.maximum(size, 1)).astype(int) @ [1, 1000])) / 64


def find_board(
    sources: Sequence[Source], board: Board, span_ns: tuple[int, int] | None = None
) -> list[Sightings]:
    """Search the sources, in parallel, between the two times of `span_ns`."""
    chosen = chosen_frames(sources, span_ns)
    cv2.setNumThreads(1)  # its own threads only spin on pictures this small
    with (
        progress("Finding the board", sum(map(len, chosen))) as advance,
        thread_pool() as pool,
    ):
        sightings = list(pool.map(lambda s, f: _follow(s, f, board, advance), sources, chosen))
    if not any(map(len, sightings)):
        raise InputError(f"No camera saw a {board}. {_better_description(sources, board)}")
    return sightings


def chosen_frames(sources: Sequence[Source], span_ns: tuple[int, int] | None) -> list[Ints]:
    """Each source's frames nearest to common ticks; of a long recording, evenly spread bursts."""
    start = min(int(source.time_ns[0]) for source in sources)
    end = max(int(source.time_ns[-1]) for source in sources)
    if span_ns:
        start, end = max(start, span_ns[0]), min(end, span_ns[1])
    chosen: list[Ints] = []
    ticks = []
    for source in sources:
        frames = np.flatnonzero((source.time_ns >= start) & (source.time_ns <= end))
        position = (source.time_ns[frames] - start) / TICK_NS
        tick = np.round(position).astype(int)
        if source.timing == "numbers":
            tick = source.frame_number[frames]
        elif len(frames) > 1 and np.median(np.diff(position)) < 0.6:
            nearest_first = np.argsort(np.abs(position - tick), kind="stable")
            kept = nearest_first[np.unique(tick[nearest_first], return_index=True)[1]]
            frames, tick = frames[kept], tick[kept]
        chosen.append(frames)
        ticks.append(tick)
    every = np.unique(np.concatenate(ticks))
    if len(every) <= MAX_TICKS:
        return chosen
    firsts = np.linspace(0, len(every) - _BURST_TICKS, MAX_TICKS // _BURST_TICKS).astype(int)
    bursts = every[firsts[:, None] + np.arange(_BURST_TICKS)]
    return [frames[np.isin(tick, bursts)] for frames, tick in zip(chosen, ticks, strict=True)]


def _follow(
    source: Source, frames: Ints, board: Board, advance: Callable[[float], None]
) -> Sightings:
    finder = corner_finder(board)
    few = len(frames) <= 100  # so that each is worth a thorough search
    views: dict[int, Floats] = {}
    misses = 0
    for index, image in source.frames(frames, gray=True):
        corners = None
        if few or misses < 2 or misses % _FRAMES_PER_SEARCH == 0 or source.kind == "images":
            corners = finder.find(image)
        if corners is None and (few or misses % _FRAMES_PER_THOROUGH_SEARCH == 0):
            corners = finder.find(image, thorough=True)
        misses = misses + 1 if corners is None else 0
        if corners is not None:
            views[index] = corners
        advance(1)
    return Sightings(
        source.name,
        source.size or (0, 0),
        source.time_ns[list(views)],
        np.array(list(views.values())).reshape(-1, len(board.corners_m), 2),
        source.timing != "numbers",
        frozenset(finder.variants),
    )


def _better_description(sources: Sequence[Source], board: Board) -> str:
    """Try the usual slips in describing a board on a few pictures."""
    images = [
        image
        for source in sources[:4]
        for _, image in source.frames(np.linspace(0, len(source) - 1, 5)[1:4], gray=True)
    ]
    columns, rows = board.columns, board.rows
    if board.kind == "chessboard":
        slips: list[dict] = [{"columns": columns - 1, "rows": rows - 1}]
    else:
        sizes = [(rows, columns), (columns + 1, rows + 1)]
        slips = [{"columns": across, "rows": down} for across, down in sizes]
        slips += [{"dictionary": f"{bits}X{bits}_1000"} for bits in range(4, 8)]
    for slip in slips:
        with suppress(InputError):
            finder = corner_finder(other := replace(board, **slip))
            if any(finder.find(image) is not None for image in images):
                return f"The pictures show a {other}: describe it so."
    return (
        "Check its description (ChArUco sizes count squares, columns first; chessboard sizes "
        "count inner corners), and that it is lit, sharp and large enough: see `rfcalib board`."
    )
