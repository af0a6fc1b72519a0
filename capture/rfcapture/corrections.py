"""takes.csv: the user's corrections to takes, which are never modified themselves."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from rfcapture.names import name_problem, same_name
from rfcore.errors import InputError, suggestion
from rfcore.tables import Row, read_table, write_table
from rfcore.text import name_key

TABLE_FILE = "takes.csv"
COLUMNS = ("take", "subject", "activity", "placement", "tags", "start_s", "end_s", "exclude")
NOTES = "notes"
YES = ("yes", "y", "true", "1", "1.0", "x", "exclude", "excluded")
NO = ("", "no", "n", "false", "0", "0.0", "-")
PLACEHOLDERS = ("-", "--", "n/a")  # what people put in empty cells

_INTERVAL = re.compile(r"(.+?)\s*@\s*([\d.,]+)\s*[-–]\s*([\d.,]+)")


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
    line: int = field(default=0, compare=False)


def read_corrections(path: Path, last_numbers: dict[str, int]) -> dict[str, Correction]:
    """Corrections by take id. `last_numbers` is the highest take number of each scene."""
    if not path.exists():
        return {}
    table = read_table(path, COLUMNS[:1], (*COLUMNS[1:], NOTES))
    for column in table.other_columns:  # a lab's own columns are welcome, misspelt ones are not
        if close := difflib.get_close_matches(name_key(column), COLUMNS, n=1, cutoff=0.75):
            raise InputError(
                f"{path} has the unknown column '{column}'. Did you mean '{close[0]}'?"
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

    exclude = text("exclude").casefold()
    if exclude not in YES + NO:
        raise row.error(f"exclude is '{row['exclude']}'; write yes, or leave it empty.")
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
        exclude=exclude in YES,
        line=row.line,
    )


def _ns(row: Row, column: str, text: str) -> int:
    seconds = row.number(column, text.removesuffix("s").strip())
    if not 0 <= seconds < 1e6:
        raise row.error(f"{column} is {text}; it counts seconds from the take's start.")
    return int(seconds * 10**9)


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
