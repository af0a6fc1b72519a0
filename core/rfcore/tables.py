"""CSV tables as people and spreadsheets save them."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from rfcore.errors import InputError, suggestion
from rfcore.files import replacing, write_text
from rfcore.text import name_key, read_text

SEPARATORS = ",;\t|"
TITLE_ROWS = 20  # how far down the header may stand
_HEAD_CHARS = 1 << 20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_END = "\ufffe"  # follows the last line; found inside a cell, it shows that a quote was left open
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    line: int
    cells: dict[str, str]  # by the caller's column names, without surrounding space
    separator: str

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {message}")

    def number(self, column: str, text: str | None = None) -> Decimal:
        """The cell, or `text` taken from it, as an exact number. A decimal comma is understood."""
        text = self[column] if text is None else text
        if self.separator != ";" and _MAYBE_THOUSANDS.fullmatch(text):
            raise self.error(
                f"{column} is '{text}', which could be {text.replace(',', '.')} or "
                f"{text.replace(',', '')}. Write one of these."
            )
        plain = text.replace(",", ".").replace("−", "-")
        if not _NUMBER.fullmatch(plain):
            raise self.error(f"{column} is '{text}'; a number such as 12.5 is needed.")
        return Decimal(plain)


class Header(NamedTuple):
    separator: str
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]  # those asked for that the file has, in the file's order
    other_columns: tuple[str, ...]  # the rest, as written; rows hold them under these names
    rows: list[Row]
    header: Header


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read the rows below the first line that names all `required` columns.

    With none required, that is the first line naming any `optional` column. Case, spaces and
    punctuation in names do not matter. Empty rows, repeated headers and `#` lines are skipped.
    """
    text = read_text(path)
    known = {name_key(name): name for name in (*required, *optional)}

    def named(cells: Sequence[str]) -> int:
        found = {known[key] for key in map(name_key, cells) if key in known}
        return len(found) * found.issuperset(required)

    needed = " and ".join(required) or " or ".join(known.values())
    header = find_header(path, text, named, needed, list(known.values()))
    names = [known.get(name_key(cell), cell) for cell in header.cells]
    if twice := [name for name in known.values() if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named '{twice[0]}'. Keep one.")
    rows = [
        Row(path, line, dict(zip(names, map(_unguarded, cells), strict=False)), header.separator)
        for line, cells in rows_below(path, text, header)
    ]
    return Table(
        tuple(name for name in names if name in known.values()),
        tuple(name for name in names if name and name not in known.values()),
        rows,
        header,
    )


def write_table(
    path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = ","
) -> None:
    """Replace a CSV file. Text that a spreadsheet would run as a formula is guarded by a quote."""
    lines = (_line(map(_guarded, row), separator) for row in (header, *rows))
    write_text(path, "\ufeff" + "".join(lines))  # Excel needs the mark to read UTF-8


def set_cells(path: Path, header: Header, lines: Sequence[int], cells: Mapping[str, str]) -> None:
    """Set cells, by column, of the rows on these `lines`; of a new last row if there are none.

    A missing column is added. Every other line stays as it is, comments and titles too.
    """
    raw = path.read_bytes()
    text = io.StringIO(read_text(path).removesuffix("\n") + "\n").readlines()
    keys = list(map(name_key, header.cells))
    added = [column for column in cells if name_key(column) not in keys]
    keys += map(name_key, added)

    def changed(row: list[str]) -> str:
        row = row + [""] * (len(keys) - len(row))
        for column, cell in cells.items():
            row[keys.index(name_key(column))] = str(_guarded(cell))
        return _line(row, header.separator)

    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True)
    written, first = [], 1
    for row in reader:
        if first in lines:
            written.append(changed(row))
        elif added and [cell.strip() for cell in row] == header.cells:
            written.append(_line([*row, *added], header.separator))
        else:
            written += text[first - 1 : reader.line_num]
        first = reader.line_num + 1
    written += [] if lines else [changed([])]
    encoding = "utf-8-sig" if raw.startswith(codecs.BOM_UTF8) else "utf-8"
    with replacing(path) as partial:
        partial.write_text("".join(written), encoding, newline="\r\n" if b"\r\n" in raw else "\n")


def _line(cells: Iterable[object], separator: str) -> str:
    content = io.StringIO()
    csv.writer(content, delimiter=separator, lineterminator="\n").writerow(cells)
    return content.getvalue()


def _guarded(cell: object) -> object:
    return f"'{cell}" if _is_formula(cell) else cell


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip("'").startswith(FORMULA_STARTS)


def _unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _is_formula(cell) else cell


def lines_of(path: Path, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(f"{text}\n{_END}"), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells) and not (cells[0] == "#" or cells[0].startswith("# ")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}, is not CSV: {error}.") from error


def rows_below(path: Path, text: str, found: Header) -> Iterator[tuple[int, list[str]]]:
    """The line and the cells of each row, of which the last ones may be missing."""
    separator, header_line, header = found
    for line, cells in lines_of(path, text, separator):
        if line <= header_line or cells in (header, [_END]):
            continue
        if cells[-1].endswith(_END):
            raise InputError(f"{path}, line {line}: a quote opens and never closes. Remove it.")
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {line}: it has {len(cells)} cells and the header has "
                f"{len(header)}. Put quotes around a cell that holds '{separator}'."
            )
        yield line, cells


def find_header(
    path: Path,
    text: str,
    named: Callable[[Sequence[str]], int],
    needed: str,
    known: Sequence[str] = (),
) -> Header:
    """The line whose cells `named` counts highest."""
    candidates, seen = [], []
    for rank, separator in enumerate(SEPARATORS):
        for line, cells in islice(lines_of(path, text[:_HEAD_CHARS], separator), TITLE_ROWS):
            seen += cells if line == 1 and len(cells) > 1 else []
            if count := named(cells):
                candidates.append((-count, line, -len(cells), rank, cells))
    if not candidates:
        hint = suggestion(seen[0], known) if seen and known else ""
        found_text = f" Its first line has: {', '.join(seen[:12])}." if seen else ""
        raise InputError(f"{path} needs a header line that names {needed}.{found_text} {hint}")
    _, line, _, rank, cells = min(candidates)
    return Header(SEPARATORS[rank], line, cells)
