"""Timestamp tables: a row for each frame of one recording, or of several cameras."""

import math
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.tables import Row, Table, read_table
from rfcore.text import name_key

_UNITS_NS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
# By column, the nanoseconds in its unit. None: the frame period tells.
_TIME_COLUMNS: dict[str, int | None] = {
    **{f"{word}_{unit}": ns for word in ("time", "timestamp") for unit, ns in _UNITS_NS.items()},
    "frame_time": 10**9,
    **dict.fromkeys(("timestamp", "time")),
}
_CAMERA_COLUMNS = ("cam_id", "port", "camera")
_FRAME_COLUMNS = ("frame", "frame_index", "frame_number")
_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d")
_LATEST_NS = 9 * 10**18


def date_ns(text: str) -> int | None:
    """Unix time of an ISO 8601 date and time, in this machine's zone unless it names one."""
    text = text.replace("/", "-")
    try:
        moment = datetime.fromisoformat(text).astimezone() if _DATE.match(text) else None
    except (ValueError, OverflowError, OSError):
        return None
    if moment is None or not 1970 <= moment.year < 2250:
        return None
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 1000


def table_beside(recording: Path) -> Path | None:
    """`cam0.csv` or `cam0_timestamps.csv` for `cam0.mp4`, or else `timestamps.csv`."""
    stem = name_key(recording.stem)
    tables = {name_key(p.stem): p for p in recording.parent.iterdir() if p.suffix.lower() == ".csv"}
    keys = (f"{stem}timestamps", f"{stem}timestamp", f"{stem}times", stem, "timestamps")
    return next((tables[key] for key in keys if key in tables), None)


def read_stamps(path: Path) -> Table:
    table = read_table(path, (), (*_TIME_COLUMNS, *_CAMERA_COLUMNS, *_FRAME_COLUMNS))
    if not any(column in _TIME_COLUMNS for column in table.columns):
        raise InputError(
            f"{path} has no column of times. Name it time_s, time_ms, time_us, time_ns or "
            "timestamp, or move the file away to use the recording's own times."
        )
    return table


def is_shared(table: Table) -> bool:
    return any(column in _CAMERA_COLUMNS for column in table.columns)


def stamps_of(path: Path, table: Table, names: list[str], frames: int, period_ns: float) -> Ints:
    """The times [frame] of the recording that goes by `names`. `period_ns` is rough."""
    rows = _rows_of(table, names)
    if len(rows) != frames:
        raise InputError(
            f"{path} has {len(rows)} rows for {names[0]}, which has {frames} frames. Each frame "
            "needs one row; or move the file away to use the recording's own times."
        )
    numbered = next((column for column in _FRAME_COLUMNS if column in table.columns), None)
    if numbered:
        rows = sorted(rows, key=lambda row: row.number(numbered))
    column = next(column for column in _TIME_COLUMNS if column in table.columns)
    stamps = _nanoseconds(rows, column, period_ns)
    timed = list(zip(stamps, rows, strict=True))
    if is_shared(table) and not numbered:  # caliscope's rows come in any order
        timed.sort(key=lambda pair: pair[0])
    for (before_ns, _), (time_ns, row) in pairwise(timed):
        if time_ns <= before_ns:
            raise row.error(
                f"{column} is {row[column]}, which is not after the frame before. Times must "
                "rise: a spreadsheet may have rounded them, or the recording's clock was set back."
            )
    return np.array([time_ns for time_ns, _ in timed], np.int64)


def _rows_of(table: Table, names: list[str]) -> list[Row]:
    """Those that name the camera, or else carry the number in its name."""
    column = next((column for column in _CAMERA_COLUMNS if column in table.columns), None)
    if column is None:
        return table.rows
    keys = set(map(name_key, names))
    named = [row for row in table.rows if name_key(row[column]) in keys]
    if named or not (number := re.search(r"(\d+)\D*$", names[-1])):
        return named
    spelling = re.compile(rf"0*{int(number[1])}([.,]0*)?")
    return [row for row in table.rows if spelling.fullmatch(row[column])]


def _nanoseconds(rows: list[Row], column: str, period_ns: float) -> list[int]:
    if ":" in rows[0][column]:
        return [_dated(row, column) for row in rows]
    values = [row.number(column) for row in rows]
    unit_ns = _TIME_COLUMNS[column] or _unit_ns(values, period_ns)
    # Programs often write 30 fps into a video whatever the camera did, so the period is rough.
    step_ns, tolerance = _step(values) * unit_ns, 100 if _TIME_COLUMNS[column] else 6
    if step_ns and not 1 / tolerance < step_ns / period_ns < tolerance:
        raise rows[0].error(
            f"{column} rises by {_step(values):g} a frame, and frames are about "
            f"{period_ns / 1e6:.0f} ms apart. Give times in s, ms, us or ns, in a column named "
            "time_s, time_ms, time_us or time_ns."
        )
    for row, value in zip(rows, values, strict=True):
        if abs(value * unit_ns) > _LATEST_NS:
            raise row.error(f"{column} is {row[column]}, centuries from now. Check its unit.")
    return [round(value * unit_ns) for value in values]


def _dated(row: Row, column: str) -> int:
    if (time_ns := date_ns(row[column])) is None:
        raise row.error(
            f"{column} is '{row[column]}'; a time such as 2025-03-01T14:30:00.125Z is needed, "
            "with the year first."
        )
    return time_ns


def _step(values: list[Decimal]) -> float:
    return median([float(b - a) for a, b in pairwise(sorted(values))] or [0.0])


def _unit_ns(values: list[Decimal], period_ns: float) -> int:
    """Units are a thousand times apart, so a rough frame period leaves no doubt."""
    if not (step := _step(values)):
        return 1
    return min(_UNITS_NS.values(), key=lambda unit: abs(math.log(step * unit / period_ns)))


def date_s(text: str) -> float | None:
    return None if (time_ns := date_ns(text)) is None else time_ns / 1e9


def time_column(header: str) -> str | None:
    """The name, as a table of stamps has it, of a column of times among other numbers."""
    key = name_key(header).replace("seconds", "s").replace("sec", "s").removeprefix("abs")
    key = f"time{key[1:]}" if key in ("t", "ts", "tms", "tus", "tns") else key
    return next((column for column in _TIME_COLUMNS if name_key(column) == key), None)


def column_ns(path: Path, column: str, values: Floats) -> Ints | None:
    """Times [frame] from such a column. None unless they rise: spreadsheets round them."""
    if not (np.isfinite(values).all() and (np.diff(values) > 0).all()):
        return None
    step = float(np.median(np.diff(values))) if len(values) > 1 else 1.0
    # Rates from 0.7 to 700 Hz span the factor of a thousand between two units.
    guess_ns = min(_UNITS_NS.values(), key=lambda unit: abs(math.log(step * unit / 45e6)))
    unit_ns = _TIME_COLUMNS[column] or guess_ns
    if np.abs(values).max() * unit_ns > _LATEST_NS:
        raise InputError(f"{path}: {column} is {values[-1]:g}, centuries from now. Check its unit.")
    first = math.floor(values[0])
    return first * unit_ns + np.rint((values - first) * unit_ns).astype(np.int64)


def is_frame_column(header: str) -> bool:
    return bool(re.fullmatch("frame(number|num|no|nr|id|idx|index|count)?", name_key(header)))
