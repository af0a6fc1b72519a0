"""A folder with a detector's files for every camera, as our 14 keypoints."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from rfcapture.importing import folders
from rfcapture.importing.keypoints import files
from rfcapture.importing.keypoints.layouts import (
    LAYOUTS,
    Layout,
    named_layout,
    recognise_layout,
    to_keypoints,
)
from rfcapture.rig import MAX_CAMERAS
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.progress import track

NUMBERED_FPS = 30
"""The rate that is assumed of files that have only a number."""
_Finding = tuple[str, list[Path], Callable[[], files.Sightings]]


@dataclass(frozen=True, eq=False)
class CameraKeypoints:
    camera: str
    paths: list[Path]
    source: str  # the detector and its layout, such as "openpose-body25"
    number: Ints  # [frame], rising: the frames in which the detector looked
    frame: Ints  # [detection]: a place in `number`
    pixels: Floats  # [detection, keypoint, xy]; NaN where unseen
    confidence: Floats  # [detection, keypoint]


def read_keypoints(folder: Path, layout: str | None = None) -> list[CameraKeypoints]:
    """In the order of the cameras' names; none if the folder holds no such files."""
    found = sorted(_find(folder), key=lambda one: folders.natural_order(one[0]))
    folders.refuse_twin_cameras((name, paths[0]) for name, paths, _ in found)
    seen = [read() for _, _, read in track(found, "Reading keypoints", len(found))]
    if not found:
        return []
    points = [_stacked(paths, one, seen) for (_, paths, _), one in zip(found, seen, strict=True)]
    everyone = np.concatenate(points)
    if not len(everyone):
        raise InputError(f"No file in {folder} lists a person.")
    if np.abs(everyone[..., :2]).max() <= 2:
        raise InputError(
            f"The keypoints in {folder} lie between 0 and 1; they must be pixels. "
            "Export them again (OpenPose: --keypoint_scale 0)."
        )
    if not all(one.names for one in seen):
        layout = recognise_layout(everyone, layout)
    cameras = []
    for (name, paths, _), one, own in zip(found, seen, points, strict=True):
        order = _by_names(paths[0], one.names) if one.names else LAYOUTS[str(layout)]
        pixels, confidence = to_keypoints(order, own[..., :2], own[..., 2].clip(0, 1))
        number = np.array(sorted(one.people))
        frame = np.repeat(np.arange(len(number)), [len(one.people[n]) for n in number.tolist()])
        source = one.detector if one.names else f"{one.detector}-{layout}"
        cameras.append(CameraKeypoints(name, paths, source, number, frame, pixels, confidence))
    return cameras


def _find(folder: Path) -> list[_Finding]:
    """A folder for each camera goes before files that lie together."""
    found: list[_Finding] = []
    for sub in folders.subfolders(folder):
        whole, name = _video_files(sub), re.sub(r"(?i)[\W_]json$", "", sub.name)
        if len(whole) == 1:
            found.append((name, whole, partial(files.read_video_file, whole[0])))
        elif not whole:
            found += _frame_files(name, folders.with_suffix(sub, [".json"]))
    found = found or [
        (files.camera_of(path), [path], partial(files.read_video_file, path))
        for path in _video_files(folder)
    ]
    loose = {} if found else folders.by_prefix(folders.with_suffix(folder, [".json"]))
    return found + [one for name, paths in loose.items() for one in _frame_files(name, paths)]


def _video_files(folder: Path) -> list[Path]:
    candidates = folders.with_suffix(folder, (".json", ".csv"))
    return list(filter(files.holds_a_video, candidates[: 4 * MAX_CAMERAS]))


def _frame_files(name: str, paths: list[Path]) -> list[_Finding]:
    numbered = folders.by_number(paths)
    return [(name, [*numbered.values()], partial(files.read_frame_files, numbered))] * bool(
        numbered
    )


def _stacked(paths: list[Path], own: files.Sightings, every: Sequence[files.Sightings]) -> Floats:
    """[detection, point, (x, y, confidence)], with zeros for what was not seen."""
    sizes = (len(one) for camera in every for people in camera.people.values() for one in people)
    count, people = next(sizes, 0), []
    for place, number in enumerate(sorted(own.people)):
        for points in own.people[number]:
            if len(points) != count:
                raise InputError(
                    f"{paths[min(place, len(paths) - 1)]} lists {len(points)} keypoints for a "
                    f"person, and earlier files {count}. Run one model on all the videos."
                )
            people.append(points)
    points = np.array(people, np.float32).reshape(len(people), count, 3)
    points[~np.isfinite(points).all(axis=-1) | ~points[..., :2].any(axis=-1)] = 0
    return points


def _by_names(path: Path, names: list[str]) -> Layout:
    try:
        return named_layout(names)
    except KeyError as error:
        raise InputError(
            f"{path} has no body part that is known to be {error.args[0]}. It has "
            f"{', '.join(names)}. Rename them in its header, as in left_shoulder."
        ) from error
