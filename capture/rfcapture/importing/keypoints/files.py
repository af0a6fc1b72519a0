"""Each detector's files, read as they are written."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from rfcapture.importing.folders import split_number
from rfcore.arrays import Floats
from rfcore.columns import read_columns
from rfcore.errors import InputError
from rfcore.tables import Header, find_header, lines_of
from rfcore.text import MAX_DATA_BYTES, read_any_json, read_text

MAX_PEOPLE_IN_FRAME = 50
MAX_FRAMES = 2_000_000
_HEAD_BYTES = 1 << 18  # MMPose describes its skeleton before the first frame
_DEEPLABCUT_CUTOFF = 0.1  # it places every body part in every frame, seen or not


@dataclass(frozen=True)
class Sightings:
    """One camera's."""

    detector: str
    people: dict[int, list[Floats]]  # by frame number, each [point, (x, y, confidence)]
    names: list[str] | None = None  # of the points, where the file has them


def holds_a_video(path: Path) -> bool:
    """Whether it is a file with the keypoints of all frames."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if path.suffix.lower() == ".csv":
        return bool(re.search(rb"(?im)^\W*bodyparts\b", head))
    return bool(re.search(rb'"(frame_id|image_id)"', head))


def camera_of(path: Path) -> str:
    """The name of such a file, less what its detector has added."""
    return re.sub(r"^results_|DLC_.*|_?superanimal_.*|[_-]alphapose.*", "", path.stem)


def read_video_file(path: Path) -> Sightings:
    if path.suffix.lower() == ".csv":
        return _deeplabcut(path)
    content = read_any_json(path, MAX_DATA_BYTES)
    with _as_json_of(path, "MMPose or AlphaPose"):
        listed = content["instance_info"] if isinstance(content, dict) else content
        if "image_id" in listed[0]:
            return _alphapose(path, listed)
        # MMPose's demo script counts frames from 1, and its inferencer from 0.
        first = min(1, *(entry["frame_id"] for entry in listed)) * isinstance(content, dict)
        frames = {int(e["frame_id"]) - first: _instances(path, e["instances"]) for e in listed}
        return Sightings("mmpose", frames)


def read_frame_files(files: Mapping[int, Path]) -> Sightings:
    detector, people = "openpose", {}
    for number, path in files.items():
        content = read_any_json(path)
        with _as_json_of(path, "OpenPose"):
            if isinstance(content, list) or "instance_info" in content:
                listed = content if isinstance(content, list) else content["instance_info"]
                detector, people[number] = "mmpose", _instances(path, listed)
            else:
                listed = [person["pose_keypoints_2d"] for person in content["people"] if person]
                people[number] = _checked(path, [_points(values) for values in listed if values])
    return Sightings(detector, people)


@contextmanager
def _as_json_of(path: Path, detector: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        example = ' It needs {"people": [{"pose_keypoints_2d": [x, y, confidence, ...]}]}.'
        raise InputError(
            f"{path} is not {detector} JSON ({type(error).__name__}: {error})."
            + (example if detector == "OpenPose" else " Export it again.")
        ) from error


def _points(values: Any) -> Floats:
    return np.array(values, np.float32).reshape(-1, 3)


def _instances(path: Path, listed: list[Any]) -> list[Floats]:
    return _checked(
        path, [_points(np.c_[one["keypoints"], one["keypoint_scores"]]) for one in listed]
    )


def _checked(path: Path, people: list[Floats]) -> list[Floats]:
    if len(people) > MAX_PEOPLE_IN_FRAME:
        raise InputError(
            f"{path} lists {len(people)} people; a frame may have {MAX_PEOPLE_IN_FRAME}. "
            "Raise the detector's threshold."
        )
    return people


def _alphapose(path: Path, listed: list[Any]) -> Sightings:
    """An entry per person, and none for a frame without one."""
    people: dict[int, list[Floats]] = {}
    for entry in listed:
        if (parts := split_number(Path(str(entry["image_id"])))) is None or parts[1] > MAX_FRAMES:
            raise ValueError(f"'{entry['image_id']}' names no frame")
        people.setdefault(parts[1], []).append(_points(entry["keypoints"]))
    frames = range(min(people), max(people) + 1)
    return Sightings("alphapose", {n: _checked(path, people.get(n, [])) for n in frames})


def _deeplabcut(path: Path) -> Sightings:
    """Its header has the rows scorer, individuals (for several), bodyparts and coords."""
    text = read_text(path, MAX_DATA_BYTES)
    separator, line, coords = find_header(
        path, text, lambda cells: cells[0].casefold() == "coords" and len(cells), "coords"
    )
    above = takewhile(lambda row: row[0] < line, lines_of(path, text, separator))
    header = {cells[0].casefold(): cells for _, cells in above}
    parts, who = header.get("bodyparts", []), header.get("individuals", [""] * len(coords))
    if coords[1:] != ["x", "y", "likelihood"] * (len(coords) // 3) or len(parts) != len(coords):
        raise InputError(f"{path} needs x, y and likelihood for each of DeepLabCut's body parts.")
    places = {"frame": 0} | {f"column {place + 1}": place for place in range(1, len(coords))}
    number, *columns = read_columns(path, text, Header(separator, line, coords), places).values()
    points = np.nan_to_num(np.stack(columns, axis=1)).reshape(len(number), -1, 3).astype(np.float32)
    points[points[..., 2] < _DEEPLABCUT_CUTOFF] = 0
    owners = np.array(who[1::3])
    people = [owners == name for name in dict.fromkeys(owners) if name != "single"]
    frames = {
        int(n): [frame[own] for own in people if frame[own].any()]
        for n, frame in zip(np.nan_to_num(number), points, strict=True)
    }
    return Sightings("deeplabcut", frames, np.array(parts[1::3])[people[0]].tolist())
