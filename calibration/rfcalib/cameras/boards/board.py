"""Calibration boards. The board's frame: origin at its centre, x right and y up on the print."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError, raise_problems, suggestion
from rfcore.text import name_key, read_toml

DICTIONARIES = {
    name.removeprefix("DICT_").upper(): getattr(cv2.aruco, name)
    for name in sorted(dir(cv2.aruco))
    if name.startswith("DICT_")
}
DEFAULT_DICTIONARY = "4X4_1000"  # the smaller 4X4 dictionaries are its first markers
DEFAULT_MARKER_SHARE = 0.75
MAX_SIDE = 40
METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
DESCRIBE_IT = (
    "Describe the board: either --charuco 8x11 (squares, columns first) or --chessboard 9x6 "
    "(inner corners), and --square 24mm."
)


@dataclass(frozen=True)
class Board:
    """A ChArUco board counts squares; a chessboard counts inner corners."""

    kind: Literal["charuco", "chessboard"]
    columns: int
    rows: int
    square_m: float
    marker_m: float | None = None
    dictionary: str | None = None

    def __post_init__(self) -> None:
        if self.kind == "charuco":
            wanted = name_key(self.dictionary or DEFAULT_DICTIONARY).removeprefix("dict")
            name = next((n for n in DICTIONARIES if name_key(n) == wanted), self.dictionary)
            object.__setattr__(self, "dictionary", name)
            if self.marker_m is None:
                object.__setattr__(self, "marker_m", DEFAULT_MARKER_SHARE * self.square_m)
        raise_problems("This board cannot be used:", self._problems())

    def _problems(self) -> list[str]:
        problems = []
        if min(self.columns, self.rows) < 3 or max(self.columns, self.rows) > MAX_SIDE:
            problems.append(f"it is {self.columns}x{self.rows}; each side needs 3 to {MAX_SIDE}")
        elif np.prod(self.grid) < 6:
            problems.append("it has 4 inner corners; at least 6 are needed")
        if not 0.002 <= self.square_m <= 1:
            problems.append(f"its square is {self.square_m:g} m, not 2 mm to 1 m: check the unit")
        if self.kind == "chessboard":
            return problems
        if not 0.3 <= (self.marker_m or 0) / (self.square_m or np.inf) <= 0.95:
            problems.append(
                f"its marker is {self.marker_m:g} m, which is not 30 to 95 % of the square's "
                f"{self.square_m:g} m: check the unit"
            )
        if self.dictionary not in DICTIONARIES:
            hint = suggestion(str(self.dictionary), DICTIONARIES)
            problems.append(f"'{self.dictionary}' is not a marker dictionary. {hint}")
        elif (needed := self.columns * self.rows // 2) > len(self.markers.bytesList):
            problems.append(f"it needs {needed} markers, more than {self.dictionary} holds")
        return problems

    def __str__(self) -> str:
        text = f"{self.columns}x{self.rows} {'ChArUco board' if self.marker_m else 'chessboard'}"
        markers = f", {self.marker_m * 1e3:g} mm {self.dictionary} markers" if self.marker_m else ""
        return f"{text} ({self.square_m * 1e3:g} mm squares{markers})"

    @property
    def grid(self) -> tuple[int, int]:
        """Inner corners across and down."""
        edge = self.kind == "charuco"
        return self.columns - edge, self.rows - edge

    @property
    def size_m(self) -> Floats:
        """Width and height of the pattern."""
        return (np.array(self.grid) + 1) * self.square_m

    @cached_property
    def corners_m(self) -> Floats:
        """Inner corners [corner, xyz], in reading order."""
        across, down = self.grid
        row, column = np.divmod(np.arange(across * down), across)
        squares = np.column_stack([column - (across - 1) / 2, (down - 1) / 2 - row, 0 * row])
        return squares * self.square_m

    @property
    def outline_m(self) -> Floats:
        """The pattern's four outer corners [corner, xyz]."""
        return np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]]) * [*self.size_m / 2, 0]

    @property
    def markers(self) -> cv2.aruco.Dictionary:
        return cv2.aruco.getPredefinedDictionary(DICTIONARIES[str(self.dictionary)])

    def marker_corners_m(self, legacy: bool = False) -> Floats:
        """[marker, corner, xy], clockwise from the top left.

        Before OpenCV 4.6, a board with an even number of rows began with a white square.
        """
        row, column = np.divmod(np.arange(self.columns * self.rows), self.columns)
        white = (row + column + (legacy and self.rows % 2 == 0)) % 2 == 1
        centres = np.column_stack([column - (self.columns - 1) / 2, (self.rows - 1) / 2 - row])
        around = np.array([[-1, 1], [1, 1], [1, -1], [-1, -1]]) * (self.marker_m or 0) / 2
        return centres[white, None] * self.square_m + around

    @property
    def lookalike_orders(self) -> list[Ints]:
        """Corner orders of the turns in which the board looks the same, no turn first."""
        across, down = self.grid
        order = np.arange(across * down).reshape(down, across)
        if self.kind == "charuco" or (across + down) % 2:
            return [order.ravel()]
        return [np.rot90(order, turn).ravel() for turn in range(0, 4, 1 if across == down else 2)]


def parse_length(text: str) -> float:
    """Metres from "24mm", "2,4 cm" or "0.024 m". A bare number could be any of them."""
    match = re.fullmatch(r"\s*(\d+[.,]?\d*|[.,]\d+)\s*(mm|cm|m|in)\s*", text.lower())
    if not match or re.fullmatch(r"[1-9]\d*,\d{3}", match[1]):
        raise InputError(f"'{text}' is not a length. Give a number and its unit: 24mm, 2.4cm, 4m.")
    return round(float(match[1].replace(",", ".")) * METRES_PER[match[2]], 9)


def parse_board(
    charuco: str | None,
    chessboard: str | None,
    square: str | None,
    marker: str | None = None,
    dictionary: str | None = None,
) -> Board:
    """The board that the commands' options describe."""
    if bool(charuco) == bool(chessboard) or not square:
        raise InputError(DESCRIBE_IT)
    match = re.fullmatch(
        r"\s*(\d{1,6})\s*[x×*,]\s*(\d{1,6})\s*", str(charuco or chessboard).lower()
    )
    if not match:
        raise InputError(f"'{charuco or chessboard}' is not a board size. Write it as 8x11.")
    columns, rows = int(match[1]), int(match[2])
    if chessboard:
        if marker or dictionary:
            raise InputError("A chessboard has no markers. For a board with some, use --charuco.")
        return Board("chessboard", columns, rows, parse_length(square))
    marker_m = parse_length(marker) if marker else None
    return Board("charuco", columns, rows, parse_length(square), marker_m, dictionary)


def load_caliscope_board(path: Path) -> Board:
    """The board of caliscope's charuco.toml."""
    table = read_toml(path)
    try:
        square_m = round(float(table["square_size_override_cm"]) / 100, 9)
        counts = int(table["columns"]), int(table["rows"])
        marker_m = round(square_m * float(table["aruco_scale"]), 9)
        return Board("charuco", *counts, square_m, marker_m, str(table["dictionary"]))
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} does not describe a measured board ({error}). Give --charuco and --square."
        ) from error
