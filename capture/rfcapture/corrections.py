"""takes.csv: the user's corrections to takes, which are never modified themselves."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from rfcapture.names import name_problem, same_name
from rfcore.errors import InputError, suggestion
from rfcore.tables import Row, Table, read_table, set_cells, write_table
from rfcore.text import name_key

TABLE_FILE = "takes.csv"
COLUMNS = ("take", "subject", "activity", "placement", "tags", "start_s", "end_s", "exclude")
RARE_COLUMNS = ("drop", "trust_placement", "square_m")  # a new table leaves these out
NOTES = "notes"
YES = ("yes", "y", "true", "1", "1.0", "x", "exclude", "excluded")
NO = ("", "no", "n", "false", "0", "0.0", "-")
PLACEHOLDERS = ("-", "--", "n/a")  # what people put in empty cells

_SPAN = r"([\d.,]+)\s*[-–]\s*([\d.,]+)\s*s?"
_INTERVAL = re.compile(rf"(.+?)\s*@\s*{_SPAN}")


@dataclass(frozen=True)
class Correction:
    """An empty cell changes nothing. Times count from the start of the untrimmed take."""

    subject: str | None = None
    activity: str | None = None
    intervals: tuple[tuple[str, int, int], ...] = ()  # activity, start_ns, end_ns
    placement: str | None = None
    tags: tuple[str, ...] = ()
    start_ns: int | None = None
    end_ns: int | None = None
    exclude: bool = False
    drop: tuple[tuple[int, int], ...] = ()  # start_ns and end_ns of spans without labels
    trust_placement: bool = False
    square_m: float | None = None  # of a board take
    notes: str = field(default="", compare=False)
    line: int = field(default=0, compare=False)


def read_corrections(path: Path, last_numbers: dict[str, int]) -> dict[str, Correction]:
    """Corrections by take id. `last_numbers` is the highest take number of each scene."""
    if not path.exists():
        return {}
    table = _table(path)
    absent = {name_key(c): c for c in (*COLUMNS, *RARE_COLUMNS) if c not in table.columns}
    for column in table.other_columns:  # a lab's own columns are welcome, misspelt ones are not
        for close in difflib.get_close_matches(name_key(column), absent, cutoff=0.8):
            if abs(len(close) - len(name_key(column))) <= 2:
                raise InputError(
                    f"{path} has the unknown column '{column}'. Did you mean '{absent[close]}'?"
                )
    corrections: dict[str, Correction] = {}
    scenes = list(last_numbers)
    for row in table.rows:
        correction = _correction(row, scenes)
        if not row["take"] and correction == Correction():
            continue
        take = _take_id(row, last_numbers)
        if (earlier := corrections.setdefault(take, correction)) != correction:
            raise row.error(f"{take} also has a row on line {earlier.line}. Keep one.")
    return corrections


def add_rows(path: Path, takes: Iterable[str], last_numbers: dict[str, int]) -> None:
    """Give each take a row to fill in, keeping all rows and columns that are there."""
    listed = read_corrections(path, last_numbers)
    header, rows, separator = [*COLUMNS, NOTES], [], ","
    if path.exists():
        table = read_table(path, COLUMNS[:1], header[1:])
        header += table.other_columns
        rows = [[row[column] for column in header] for row in table.rows]
        separator = table.rows[0].separator if table.rows else separator
    rows += [[take, *[""] * (len(header) - 1)] for take in takes if take not in listed]
    write_table(path, header, rows, separator)


def cells_of(path: Path, take: str, last_numbers: dict[str, int]) -> dict[str, str]:
    """A take's cells as they are written, by column; none if it has no row."""
    rows = _rows_of(_table(path), take, last_numbers) if path.exists() else []
    return rows[0].cells if rows else {}


def correct(path: Path, take: str, cells: Mapping[str, str], last_numbers: dict[str, int]) -> None:
    """Set cells of a take's row, unless they would be refused. The rest of the file stays."""
    if not path.exists():
        add_rows(path, [], last_numbers)
    read_corrections(path, last_numbers)
    table = _table(path)
    rows = _rows_of(table, take, last_numbers)
    row = rows[0] if rows else Row(path, len(table.rows) + 2, {}, table.header.separator)
    named = dict(cells) if rows else {"take": take, **cells}
    row = replace(row, cells=row.cells | named)
    _take_id(row, last_numbers)
    _correction(row, list(last_numbers))
    set_cells(path, table.header, [row.line for row in rows], named)


def decimal_mark(path: Path) -> str:
    """A spreadsheet that separates cells by semicolons would read 1.5 as a date."""
    return "," if path.exists() and _table(path).header.separator == ";" else "."


def _table(path: Path) -> Table:
    return read_table(path, COLUMNS[:1], (*COLUMNS[1:], *RARE_COLUMNS, NOTES))


def _rows_of(table: Table, take: str, last_numbers: dict[str, int]) -> list[Row]:
    return [row for row in table.rows if row["take"] and _take_id(row, last_numbers) == take]


def _take_id(row: Row, last_numbers: dict[str, int]) -> str:
    written, _, number = row["take"].replace("\\", "/").strip("/").rpartition("/")
    written, number = written.rpartition("/")[2].strip(), number.strip()
    if not (written and number.isdecimal() and len(number) < 10):
        raise row.error(f"take is '{row['take']}'; write it as `rfcapture list` does: lab1/0002.")
    scene = same_name(written, last_numbers)
    if scene not in last_numbers:
        hint = suggestion(scene, last_numbers) if last_numbers else "The study has no takes."
        raise row.error(f"there is no scene '{scene}'. {hint}")
    if not 1 <= int(number) <= last_numbers[scene]:
        raise row.error(f"{scene} has takes 1 to {last_numbers[scene]}, and no take {number}.")
    return f"{scene}/{int(number):04d}"


def _correction(row: Row, scenes: list[str]) -> Correction:
    def text(column: str) -> str:
        return "" if row[column].casefold() in PLACEHOLDERS else row[column]

    def ticked(column: str) -> bool:
        if text(column).casefold() not in YES + NO:
            raise row.error(f"{column} is '{row[column]}'; write yes, or leave it empty.")
        return text(column).casefold() in YES

    square_m = float(row.number("square_m")) if text("square_m") else None
    if square_m is not None and not 0.002 <= square_m <= 2:
        raise row.error(f"square_m is {square_m:g}; write the length of a square in metres.")
    start_ns, end_ns = (_ns(row, c, text(c)) if text(c) else None for c in ("start_s", "end_s"))
    if end_ns is not None and end_ns <= (start_ns or 0):
        raise row.error(f"end_s is {row['end_s']}, which leaves nothing: it must follow start_s.")
    placement = same_name(text("placement"), scenes)
    if placement and placement not in scenes:
        if problem := name_problem(placement):
            raise row.error(f"placement {problem}")
        scenes.append(placement)
    timed = "@" in text("activity")
    return Correction(
        subject=text("subject") or None,
        activity=None if timed else text("activity") or None,
        intervals=_intervals(row) if timed else (),
        placement=placement or None,
        tags=tuple(tag.strip() for tag in re.split("[,;]", text("tags")) if tag.strip()),
        start_ns=start_ns,
        end_ns=end_ns,
        exclude=ticked("exclude"),
        drop=_spans(row) if text("drop") else (),
        trust_placement=ticked("trust_placement"),
        square_m=square_m,
        notes=row[NOTES],
        line=row.line,
    )


def _ns(row: Row, column: str, text: str) -> int:
    seconds = row.number(column, text.removesuffix("s").strip())
    if not 0 <= seconds < 1e6:
        raise row.error(f"{column} is {text}; it counts seconds from the take's start.")
    return int(seconds * 10**9)


def _spans(row: Row) -> tuple[tuple[int, int], ...]:
    spans = []
    for part in filter(None, map(str.strip, re.split(r";|,\s", row["drop"]))):
        if not (match := re.fullmatch(_SPAN, part)):
            raise row.error(f"drop has '{part}'; write spans in seconds as: 3-4.5; 20-22")
        spans.append((_ns(row, "drop", match[1]), _ns(row, "drop", match[2])))
        if spans[-1][0] >= spans[-1][1]:
            raise row.error(f"drop has '{part}', which runs backwards.")
    return tuple(sorted(spans))


def _intervals(row: Row) -> tuple[tuple[str, int, int], ...]:
    intervals = []
    for part in filter(None, map(str.strip, row["activity"].split(";"))):
        if not (match := _INTERVAL.fullmatch(part)):
            raise row.error(f"activity has '{part}'; write intervals as: walk@0-10; sit@12-20.5")
        start_ns, end_ns = (_ns(row, "activity", match[group]) for group in (2, 3))
        intervals.append((match[1], start_ns, end_ns))
    intervals.sort(key=lambda interval: interval[1])
    edges = [edge for _, *pair in intervals for edge in pair]
    if any(first > second for first, second in pairwise(edges)):
        raise row.error(f"the intervals in '{row['activity']}' overlap or run backwards.")
    return tuple(intervals)
