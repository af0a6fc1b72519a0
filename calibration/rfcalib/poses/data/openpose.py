"""2D keypoints from other detectors, as OpenPose-style JSON: one file per camera and frame."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rfcalib.footage.sources import Source
from rfcalib.poses.data.detections import NOBODY, Detections, Row
from rfcalib.poses.data.layouts import LAYOUTS, to_keypoints
from rfcore.arrays import Floats
from rfcore.errors import InputError, suggestion
from rfcore.progress import track
from rfcore.text import name_key, read_json

MAX_PEOPLE_IN_FILE = 50


def read_openpose(sources: Sequence[Source], layout: str | None = None) -> tuple[Detections, str]:
    """Everyone in every file, and the name of the layout: recognised, or checked if given."""
    files = [
        (c, f, path) for c, source in enumerate(sources) for f, path in enumerate(source.paths)
    ]
    places, people, rows = list[tuple[int, int]](), list[Floats](), list[Row]()
    for camera, frame, path in track(files, "Reading keypoints", len(files)):
        found = _people(path)
        for points in found:
            if people and len(points) != len(people[0]):
                raise InputError(
                    f"{path} lists {len(points)} keypoints for a person, and earlier files "
                    f"{len(people[0])}. Run one model on all the videos."
                )
            people.append(points)
        places += [(camera, frame)] * len(found)
        if not found:
            rows.append((camera, frame, *NOBODY))
    if not people:
        raise InputError(f"No file in {files[0][2].parent.parent} lists a person.")
    points = np.array(people)
    points[~np.isfinite(points).all(axis=-1) | ~points[..., :2].any(axis=-1)] = 0
    if np.abs(points[..., :2]).max() <= 2:
        raise InputError(
            f"The keypoints in {files[0][2].parent} lie between 0 and 1; they must be pixels. "
            "Export them again (OpenPose: --keypoint_scale 0)."
        )
    layout = _layout(points, layout)
    pixels, confidence = to_keypoints(LAYOUTS[layout], points[..., :2], points[..., 2].clip(0, 1))
    rows += [(*place, xy, sure) for place, xy, sure in zip(places, pixels, confidence, strict=True)]
    return Detections.of(rows), layout


def _people(path: Path) -> list[Floats]:
    """Each person's points [point, (x, y, confidence)]."""
    content = read_json(path)
    try:
        listed = [person["pose_keypoints_2d"] for person in content["people"] if person]
        people = [np.array(numbers, np.float32).reshape(-1, 3) for numbers in listed if numbers]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not OpenPose JSON ({type(error).__name__}: {error}). It needs "
            '{"people": [{"pose_keypoints_2d": [x, y, confidence, ...]}]}.'
        ) from error
    if len(people) > MAX_PEOPLE_IN_FILE:
        raise InputError(
            f"{path} lists {len(people)} people; a frame may have {MAX_PEOPLE_IN_FILE}. "
            "Raise the detector's threshold."
        )
    return people


def _layout(points: Floats, named: str | None) -> str:
    """The layout of points [person, point, (x, y, confidence)]."""
    if named is not None and (named := name_key(named)) not in LAYOUTS:
        raise InputError(f"There is no layout '{named}'. {suggestion(named, LAYOUTS)}")
    count = points.shape[1]
    possible = [name for name, layout in LAYOUTS.items() if layout.points == count]
    if not possible:
        known = ", ".join(f"{name} ({layout.points})" for name, layout in LAYOUTS.items())
        raise InputError(f"The files list {count} keypoints a person. Known layouts: {known}.")
    if len(possible) > 1:
        # Points 15 and 16 are the eyes in body25 and the ankles in body25b; 2 and 3 are the
        # right arm in one and on the head in the other.
        offset = points[:, 1:, :2] - points[:, :1, :2]
        seen = (points[:, 1:, 2] > 0) & (points[:, :1, 2] > 0)
        from_nose = np.where(seen, np.linalg.norm(offset, axis=-1), np.nan)
        late, early = np.fmin(from_nose[:, 14], from_nose[:, 15]), np.fmin(*from_nose[:, 1:3].T)
        eyes, ankles = np.sum(late < early), np.sum(late > early)
        if max(eyes, ankles) > 4 * min(eyes, ankles):
            possible = ["body25" if eyes > ankles else "body25b"]
    if named is not None and named not in possible:
        raise InputError(
            f"--layout is {named}, but the files' {count} keypoints are ordered as "
            f"{' or '.join(possible)}. Correct the option or leave it out."
        )
    if named is None and len(possible) > 1:
        raise InputError(
            f"The files' {count} keypoints could be {' or '.join(possible)}. "
            "Say which with --layout."
        )
    return named or possible[0]
