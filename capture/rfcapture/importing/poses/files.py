"""Reading each kind of file as it is written, in its own unit and axes."""

import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from rfcapture.importing.found import steady_ns
from rfcapture.importing.stamps import column_ns, date_s, is_frame_column, time_column
from rfcore.arrays import Floats, Ints
from rfcore.columns import read_columns
from rfcore.errors import InputError
from rfcore.tables import Header, find_header, lines_of
from rfcore.text import MAX_DATA_BYTES, name_key, read_text

_COORDINATE = re.compile(r"(?i)(.{1,200}?)[\s_.:-]{1,9}([xyz])(?:[\s_]{0,9}[(\[]?(m|cm|mm)[)\]]?)?")
_C3D_SIGNATURE = 0x50  # the second byte of every file


@dataclass(frozen=True, eq=False)
class PoseFile:
    position: Floats  # [frame, person, joint, xyz]; NaN where unknown
    joints: list[str]
    time_ns: Ints | None = None  # [frame], rising
    number: Ints | None = None  # [frame], rising
    unit: str | None = None  # these two, where the file or its format states them
    up: str | None = None
    error_m: Floats | None = None  # [frame, person, joint]


def read_trc(path: Path) -> PoseFile:
    text = read_text(path, MAX_DATA_BYTES)
    lines, head = zip(*islice(lines_of(path, text, "\t"), 5), strict=True)
    if (
        len(head) < 5
        or name_key(head[3][0]) != "frame"
        or not (joints := [*filter(None, head[3][2:])])
    ):
        raise InputError(
            f"{path} is not a TRC file: its fourth line must be Frame#, Time and the markers' "
            "names, with tabs between them."
        )
    about = dict(zip(map(name_key, head[1]), head[2], strict=False))
    names = [
        "Frame#",
        "Time",
        *(f"{name} {axis}{n}" for n, name in enumerate(joints) for axis in "XYZ"),
    ]
    header = Header(
        "\t", lines[3 if head[4][0] else 4], names
    )  # the fifth line is X1, Y1 and so on
    places = {name: place for place, name in enumerate(names)}
    number, time_s, *coordinates = read_columns(path, text, header, places).values()
    position = _without_zeros(np.stack(coordinates, axis=1).reshape(len(number), 1, -1, 3))
    time_ns = column_ns(path, "time_s", time_s)
    return PoseFile(position, joints, time_ns, _rising(number), about.get("units") or None)


def read_c3d(path: Path) -> PoseFile:
    import ezc3d

    with path.open("rb") as file:
        start = file.read(1024)
    try:
        if len(start) < 1024 or start[1] != _C3D_SIGNATURE:
            raise OSError("it lacks the signature")
        content = ezc3d.c3d(str(path))
        point = content["parameters"]["POINT"]
        more = sorted((key for key in point if key.startswith("LABELS")), key=lambda k: (len(k), k))
        position = content["data"]["points"][:3].T[:, None]
        joints = [name.strip() for key in more for name in point[key]["value"]]
        rate_hz, units = float(point["RATE"]["value"][0]), point["UNITS"]["value"]
    except (OSError, RuntimeError, ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"{path} is not a readable C3D file ({error}). Export it again."
        ) from error
    if not position.size or not rate_hz > 0 or len(joints) < position.shape[2]:
        raise InputError(f"{path} holds no named 3D points. Export the joint centres as points.")
    time_ns = steady_ns(np.arange(len(position)), rate_hz)
    unit = units[0] if units else None
    return PoseFile(_without_zeros(position), joints[: position.shape[2]], time_ns, unit=unit)


def read_npz(path: Path) -> PoseFile:
    """As `rfcalib poses` and `rfdataset predict` write it. Few of its arrays are needed."""
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            position = file["position_m" if "position_m" in file else "pose_m"].astype(float)
            position = position[:, None] if position.ndim == 3 else position
            joints = [str(name) for name in file["keypoints"]]
            column = next((key for key in ("time_ns", "time_s") if key in file), None)
            times = file[column] if column else np.zeros(len(position))
            error_m = file["error_m"].astype(float) if "error_m" in file else None
            ours = "format_version" in file
        shape = (len(times), position.shape[1], len(joints))
        if position.shape != (*shape, 3) or (error_m is not None and error_m.shape != shape):
            raise ValueError(f"its poses have shape {position.shape}, not {(*shape, 3)}")
        time_ns = column_ns(path, column, times) if column else None
    except (OSError, ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read poses in {path}: {error}. It needs position_m [frame, person, keypoint, "
            "xyz], keypoints (their names) and time_s."
        ) from error
    return PoseFile(position, joints, time_ns, None, "m", "z" if ours else None, error_m)


def _joint_columns(header: Sequence[str]) -> dict[str, dict[str, int]]:
    """By joint, the place of each axis."""
    found: dict[str, dict[str, int]] = {}
    for place, cell in enumerate(header):
        if match := _COORDINATE.fullmatch(cell):
            found.setdefault(match[1], {})[match[2].lower()] = place
    return {joint: axes for joint, axes in found.items() if len(axes) == 3}


def read_pose_table(path: Path) -> PoseFile:
    text, needed = read_text(path, MAX_DATA_BYTES), "<joint>_X, <joint>_Y and <joint>_Z"
    found = find_header(path, text, lambda cells: len(_joint_columns(cells)), needed)
    header, joints = found.cells, _joint_columns(found.cells)
    coordinates = [axes[axis] for axes in joints.values() for axis in "xyz"]
    timed = next((cell for cell in header if time_column(cell)), None)
    numbered = next(filter(is_frame_column, header), None)
    places = {header[place]: place for place in coordinates}
    places |= {cell: header.index(cell) for cell in (timed, numbered) if cell}
    if twice := [cell for cell in places if header.count(cell) > 1]:
        raise InputError(f"{path} has two columns named '{twice[0]}'. Keep one.")
    columns = read_columns(path, text, found, places, date_s)
    position = np.stack([columns[header[place]] for place in coordinates], axis=1)
    units = {m[3] for place in coordinates if (m := _COORDINATE.fullmatch(header[place]))}
    if numbered and _rising(columns[numbered]) is None and (np.diff(columns[numbered]) == 0).any():
        raise InputError(
            f"{path} has several rows for one frame. Give each person a file of their own, "
            "and repeat --poses."
        )
    return PoseFile(
        _without_zeros(position.reshape(len(position), 1, -1, 3)),
        list(joints),
        column_ns(path, time_column(timed) or "", columns[timed]) if timed else None,
        _rising(columns[numbered]) if numbered else None,
        units.pop() if len(units) == 1 else None,
    )


def _without_zeros(position: Floats) -> Floats:
    """Motion capture writes a marker that it has lost as 0, 0, 0."""
    return np.where(position.any(axis=-1, keepdims=True), position, np.nan)


def _rising(number: Floats) -> Ints | None:
    usable = (np.diff(number) >= 1).all() and (np.abs(number) < 1e12).all()
    return number.astype(np.int64) if usable else None


READERS: dict[str, Callable[[Path], PoseFile]] = {
    ".trc": read_trc,
    ".c3d": read_c3d,
    ".npz": read_npz,
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_pose_table),
}


def read_pose_file(path: Path) -> PoseFile:
    if path.suffix.lower() not in READERS or not path.is_file():
        raise InputError(f"{path} is not a file of poses. Give one of: {', '.join(READERS)}.")
    return READERS[path.suffix.lower()](path)
