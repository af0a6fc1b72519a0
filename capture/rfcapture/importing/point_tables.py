"""CSV files with a row per radar point, under the column names that people use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfcapture.importing.stamps import column_ns, date_s, is_frame_column, time_column
from rfcore.arrays import Floats, Ints
from rfcore.columns import read_columns
from rfcore.errors import InputError
from rfcore.tables import find_header
from rfcore.text import MAX_DATA_BYTES, name_key, read_text
from rfradar.points.clouds import MAX_FRAME_POINTS, Clouds

UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_LENGTH = "(?P<unit>m|cm|mm)?"
_ANGLE = "(angle)?(?P<unit>deg|rad)?(rees|ians)?"
# By quantity. Where a file has two columns for one, the earlier spelling wins.
_SPELLINGS = {
    **{axis: [f"(point|pos|position)?{axis}(pos|position|coord)?{_LENGTH}"] for axis in "xyz"},
    "range": [f"(range|r|distance){_LENGTH}"],
    "azimuth": [f"(azimuth|azim|az|bearing){_ANGLE}"],
    "elevation": [f"(elevation|elev|el){_ANGLE}"],
    "velocity": [
        "(radial)?(velocity|vel|vr?|speed)(ms|mps|mpers)?",
        "doppler(velocity)?(ms|mps|mpers)?",
    ],
    "intensity": ["intensity(db)?", "snr(db)?", "peak(val|value)?", "(power|amplitude|rcs)(db)?"],
}
_NEEDED = "a frame number or a time, and x and y (or range and azimuth)"
_FARTHEST_M = 40.0  # of the median point: no person echoes from there
_SHUFFLED_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class PointTable:
    clouds: Clouds
    number: Ints | None  # [frame] as written, which may start again
    time_ns: Ints | None  # [frame], rising
    notes: list[str]


def _columns(header: Sequence[str]) -> dict[str, tuple[int, str]]:
    """The place and the unit of each quantity; none unless the header is that of points."""
    keys, found = [name_key(cell) for cell in header], dict[str, tuple[int, str]]()
    for quantity, spellings in _SPELLINGS.items():
        for spelling in spellings:
            for place, key in enumerate(keys):
                if match := re.fullmatch(spelling, key):
                    found.setdefault(quantity, (place, match.groupdict().get("unit") or ""))
    for place, cell in enumerate(header):
        if is_frame_column(cell):
            found.setdefault("frame", (place, ""))
        elif column := time_column(cell):
            found.setdefault("time", (place, column))
    placed = found.keys() >= {"x", "y"} or found.keys() >= {"range", "azimuth"}
    return found if placed and found.keys() & {"frame", "time"} else {}


def read_point_table(path: Path) -> PointTable:
    text = read_text(path, MAX_DATA_BYTES)
    header = find_header(path, text, lambda cells: len(_columns(cells)), _NEEDED)
    found = _columns(header.cells)
    unused = ("range", "azimuth", "elevation") if found.keys() >= {"x", "y"} else "xyz"
    places = {quantity: place for quantity, (place, _) in found.items() if quantity not in unused}
    columns = read_columns(path, text, header, places, date_s)
    key = "frame" if "frame" in columns else "time"
    if np.isnan(columns[key]).any():
        raise InputError(f"{path} has rows without a {key}. Each point needs one.")
    if key == "frame" and (broken := columns[key][columns[key] % 1 != 0]).size:
        raise InputError(f"{path} has the frame number {broken[0]:g}. Write them as whole numbers.")
    steps = np.diff(columns[key])
    if (steps < 0).sum() > max(_SHUFFLED_SHARE * (steps != 0).sum(), 1):  # sorted by another column
        order = np.argsort(columns[key], kind="stable")
        columns = {quantity: values[order] for quantity, values in columns.items()}

    notes: list[str] = []
    position_m = _positions(path, columns, {q: unit for q, (_, unit) in found.items()}, notes)
    unknown = np.full(len(position_m), np.nan)
    points = np.c_[position_m, columns.get("velocity", unknown), columns.get("intensity", unknown)]
    if missing := [quantity for quantity in ("velocity", "intensity") if quantity not in columns]:
        notes.append(f"It has no column of {' or '.join(missing)}.")
    begins = np.diff(columns[key], prepend=np.nan) != 0
    real = np.isfinite(position_m).all(axis=1)  # an empty row stands for an empty frame
    count = np.bincount(begins.cumsum()[real] - 1, minlength=begins.sum())
    if count.max() > MAX_FRAME_POINTS:
        raise InputError(
            f"{path} has {count.max():,} points with one {key}; a frame may have "
            f"{MAX_FRAME_POINTS:,}. Give each frame a number of its own."
        )
    number = columns["frame"][begins].clip(-1e15, 1e15).astype(np.int64) if key == "frame" else None
    time_ns = None
    if "time" in columns:
        time_ns = column_ns(path, found["time"][1], columns["time"][begins])
    return PointTable(Clouds(points[real].astype(np.float32), count), number, time_ns, notes)


def _positions(
    path: Path, columns: dict[str, Floats], units: dict[str, str], notes: list[str]
) -> Floats:
    """[point, xyz] in TI's axes: x to the right, y ahead, z up."""

    def length_m(quantity: str) -> Floats:
        return columns[quantity] * UNITS_M[units[quantity] or "m"]

    def angle_rad(quantity: str) -> Floats:
        wide = (np.abs(columns["azimuth"]) > np.pi / 2).any()
        degrees = units[quantity] == "deg" or (wide and not units[quantity])
        return np.radians(columns[quantity]) if degrees else columns[quantity]

    if "x" in columns:
        x, y = length_m("x"), length_m("y")
        z = length_m("z") if "z" in columns else 0 * x
    else:
        range_m, azimuth = length_m("range"), angle_rad("azimuth")
        elevation = angle_rad("elevation") if "elevation" in columns else 0 * azimuth
        x, y = range_m * np.cos(elevation) * [np.sin(azimuth), np.cos(azimuth)]
        z = range_m * np.sin(elevation)
    if not (known := np.isfinite(x + y + z)).any():
        raise InputError(f"{path} holds no point. Check that it is the right file.")
    if (usual_m := np.median(np.hypot(x, y)[known])) > _FARTHEST_M:
        raise InputError(
            f"The points of {path} lie about {usual_m:.0f} m away. If they are not in metres, "
            "put the unit in the columns' names, as in x_mm."
        )
    if np.mean(y[known] < -0.05) > 0.02:
        if np.mean(x[known] < -0.05) > 0.02:
            raise InputError(
                f"Some points of {path} lie behind the radar. Give them in the radar's own "
                "frame: x to its right, y ahead and z up."
            )
        notes.append("Its x points ahead and its y to the left, as in ROS; they were turned.")
        x, y = -y, x
    return np.c_[x, y, z]
