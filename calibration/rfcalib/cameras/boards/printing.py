"""A board as a PDF at true scale, and how large it must be for the cameras' distance."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rfcalib.cameras.boards.board import METRES_PER, Board
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rfcapture import Rig

PAPER_M = {"a4": (0.21, 0.297), "a3": (0.297, 0.42), "letter": (0.2159, 0.2794)}
USUAL_BOARD = Board("charuco", 6, 4, 0.2, 0.15, "4X4_50")
USUAL_WIDTH_PX = 1280
FOCAL_PER_WIDTH = 0.7  # a field of view of 71 degrees
MAX_SIDE_M = 5.0  # of a PDF page
_CELL_PX = 5.0  # a marker's cell seen square-on, so that it can be read at 60 degrees
_SQUARE_PX = 20.0  # likewise for a chessboard
_UNPRINTABLE_M = 0.012


@dataclass(frozen=True)
class Printout:
    board: Board
    reach_m: float
    width_px: int  # of the pictures that `reach_m` is for
    sheet_m: tuple[float, float]  # with its white border
    pages: int


def reach_m(board: Board, width_px: int) -> float:
    """How far from a camera the board is still found when tilted."""
    if board.marker_m is None:
        return FOCAL_PER_WIDTH * width_px * board.square_m / _SQUARE_PX
    return FOCAL_PER_WIDTH * width_px * board.marker_m / (board.markers.markerSize + 2) / _CELL_PX


def sized_for(board: Board, distance_m: float, width_px: int) -> Board:
    """The same pattern, with the smallest square of whole 5 mm that reaches this far."""
    needed_m = board.square_m * distance_m / reach_m(board, width_px)
    square_m = round(math.ceil(round(needed_m / 0.005, 6)) * 0.005, 3)
    marker_m = board.marker_m and round(board.marker_m * square_m / board.square_m, 6)
    return replace(board, square_m=square_m, marker_m=marker_m)


def print_board(
    path: Path,
    board: Board | None = None,
    *,
    rig: Rig | None = None,
    distance_m: float | None = None,
    width_px: int | None = None,
    paper: str | None = None,
) -> Printout:
    """Write `board`; without one the rig's; without a rig, the usual one sized for the distance.

    A board that was described is never resized: calibration would assume the wrong scale.
    """
    widths = [max(camera.width, camera.height) for camera in rig.cameras.values()] if rig else []
    width_px = width_px or min(widths, default=USUAL_WIDTH_PX)
    if board is None and rig is not None:
        board = Board(**rig.board.model_dump())
    if board is None:
        board = sized_for(USUAL_BOARD, distance_m, width_px) if distance_m else USUAL_BOARD
    if distance_m and reach_m(board, width_px) < distance_m - 1e-6:
        enough = sized_for(board, distance_m, width_px)
        marker = f" and marker_m = {enough.marker_m:g}" if enough.marker_m else ""
        raise InputError(
            f"A {board} is found up to {reach_m(board, width_px):.1f} m in pictures {width_px} "
            f"pixels wide. For {distance_m:g} m it needs square_m = {enough.square_m:g}{marker}: "
            "set that under [board] in rig.toml, or give it as options."
        )
    if (sheet_m := _sheet_m(board)).max() > MAX_SIDE_M:
        raise InputError(f"A {board} is over {MAX_SIDE_M:g} m long. Use fewer or smaller squares.")
    from matplotlib.backends.backend_pdf import PdfPages

    with replacing(path) as partial, PdfPages(partial, metadata={"CreationDate": None}) as pdf:
        for page in pages(board, paper):
            pdf.savefig(page)
        count = pdf.get_pagecount()
    return Printout(board, reach_m(board, width_px), width_px, tuple(sheet_m.tolist()), count)


def pages(board: Board, paper: str | None) -> Iterator[Figure]:
    """One sheet of the board's own size, or tiles on `paper` to be trimmed and joined."""
    sheet_m = _sheet_m(board)
    caption = f"{board}. Print at 100 % and measure a square."
    if paper is None:
        yield _page(board, -sheet_m / 2, sheet_m, 0.0, caption)
        return
    upright_m = np.array(PAPER_M[paper]) - 2 * _UNPRINTABLE_M
    tile_m = min(upright_m, upright_m[::-1], key=lambda tile: np.ceil(sheet_m / tile).prod())
    across, down = np.ceil(sheet_m / tile_m).astype(int)
    for row, column in product(range(down), range(across)):
        corner_m = np.array([column - across / 2, down / 2 - row - 1]) * tile_m
        label = f"Row {row + 1} of {down}, column {column + 1} of {across}. {caption}"
        yield _page(board, corner_m, tile_m, _UNPRINTABLE_M, label)


def _sheet_m(board: Board) -> Floats:
    return board.size_m + max(0.5 * board.square_m, 0.024)


def _page(board: Board, corner_m: Floats, size_m: Floats, margin_m: float, label: str) -> Figure:
    from matplotlib.figure import Figure
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path as Outline

    page_m = size_m + 2 * margin_m
    figure = Figure(figsize=tuple(page_m / METRES_PER["in"]))
    axes = figure.add_axes((*(margin_m / page_m), *(size_m / page_m)), xticks=[], yticks=[])
    (left, bottom), (right, top) = corner_m, corner_m + size_m
    axes.set(xlim=(left, right), ylim=(bottom, top), frame_on=False)
    # One path, so that no hairline shows between neighbouring cells.
    black = Outline.make_compound_path_from_polys(_black_squares(board))
    axes.add_patch(PathPatch(black, facecolor="black", linewidth=0, snap=False))
    for x, y in product((left, right), (bottom, top)) if margin_m else ():
        out_x, out_y = np.sign([x - (left + right) / 2, y - (bottom + top) / 2]) * margin_m / 2
        axes.plot([x + out_x, x, x], [y, y, y + out_y], "k", linewidth=0.3, clip_on=False)
    figure.text(0.5, 0.006 / page_m[1], label, ha="center", size=6, color="0.3")
    return figure


def _black_squares(board: Board) -> Floats:
    """[square, corner, xy] in the board's frame."""
    across, down = np.array(board.grid) + 1
    row, column = np.nonzero(np.indices((down, across)).sum(axis=0) % 2 == 0)
    squares = [_cells(row, column, board.outline_m[0, :2], board.square_m)]
    if board.marker_m:
        side = board.markers.markerSize + 2
        for marker, corners_m in enumerate(board.marker_corners_m()):
            row, column = np.nonzero(board.markers.generateImageMarker(marker, side) == 0)
            squares.append(_cells(row, column, corners_m[0], board.marker_m / side))
    return np.concatenate(squares)


def _cells(row: Ints, column: Ints, top_left_m: Floats, side_m: float) -> Floats:
    around = np.array([[0, 0], [1, 0], [1, -1], [0, -1]])
    return top_left_m + (np.column_stack([column, -row])[:, None] + around) * side_m
