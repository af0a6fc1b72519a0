"""Long CSV tables of numbers, read column by column."""

import io
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.tables import Header, Row, rows_below

_BLOCK_CELLS = 200_000
_LARGEST = 1e30
_EMPTY = ("", "nan", "na", "n/a", "#n/a", "null", "none")
DateReader = Callable[[str], float | None]


def read_columns(
    path: Path,
    text: str,
    header: Header,
    places: Mapping[str, int],
    date_s: DateReader = lambda text: None,
) -> dict[str, Floats]:
    """[row] of the column at each named place. An empty cell is NaN; `date_s` reads dates."""
    # A table of nothing but numbers is read ten times as fast.
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        body = io.StringIO(text)
        table = np.loadtxt(
            body, comments=None, delimiter=header.separator, skiprows=header.line, ndmin=2
        )
        if table.size and table.shape[1] == len(header.cells) and not (abs(table) > _LARGEST).any():
            return {name: table[:, place] for name, place in places.items()}
    return _cell_by_cell(path, text, header, places, date_s)


def _cell_by_cell(
    path: Path, text: str, header: Header, places: Mapping[str, int], date_s: DateReader
) -> dict[str, Floats]:
    rows = rows_below(path, text, header)
    blocks: dict[str, list[Floats]] = {name: [] for name in places}

    def number(name: str, line: int, cell: str) -> float:
        if cell.casefold() in _EMPTY:
            return np.nan
        if ":" in cell and (seconds := date_s(cell)) is not None:
            return seconds
        return float(Row(path, line, {name: cell}, header.separator).number(name))

    while block := list(islice(rows, _BLOCK_CELLS // len(header.cells) + 1)):
        lines, cells = zip(*block, strict=True)
        columns = list(zip_longest(*cells, fillvalue=""))
        for name, place in places.items():
            texts = columns[place] if place < len(columns) else [""] * len(lines)
            # Where commas do not part the cells, they can only be decimal ones.
            plain = [cell.replace(",", ".") for cell in texts] if header.separator == ";" else texts
            try:
                values = np.array([cell or "nan" for cell in plain], float)
            except ValueError:
                values = np.array([number(name, *cell) for cell in zip(lines, texts, strict=True)])
            if (huge := np.abs(values) > _LARGEST).any():
                line = lines[huge.argmax()]
                raise InputError(f"{path}, line {line}: {name} is {values[huge][0]}. Correct it.")
            blocks[name].append(values)
    if not any(blocks.values()):
        raise InputError(f"{path} has no row below its header. Export it again.")
    return {name: np.concatenate(parts) for name, parts in blocks.items()}
