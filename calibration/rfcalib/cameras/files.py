"""Calibration files: anipose's layout is written, and other tools' files are read as well."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tomli_w

from rfcalib.cameras.boards.board import METRES_PER
from rfcalib.cameras.camera import Camera
from rfcapture.importing.folders import natural_order
from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.files import check_version, write_text
from rfcore.rigid import Rigid
from rfcore.text import read_toml

FORMAT_VERSION = 1
# No file format records its unit. Rigs are 2 cm to 30 m across, so millimetres show.
WIDEST_RIG_M = 30.0
WIDEST_STATED_RIG_M = 200.0  # when the file states its unit
NARROWEST_RIG_M = 0.02

Table = Mapping[str, Any]


def save_cameras(
    path: Path | str, cameras: Sequence[Camera], metadata: Table | None = None
) -> None:
    """Write anipose's layout in metres. Tables are zero-padded: aniposelib sorts them as text.

    Args:
        path: The TOML file to write.
        cameras: The calibrated cameras.
        metadata: Further keys for its `[metadata]` table.

    Examples:
        >>> rfcalib.save_cameras("three.toml", cameras[:3])
    """
    digits = max(2, len(str(len(cameras) - 1)))
    tables: dict[str, Any] = {
        f"cam_{index:0{digits}}": {
            "name": camera.name,
            "size": [int(side) for side in camera.size],
            "matrix": camera.matrix.tolist(),
            "distortions": camera.distortions.tolist(),
            "rotation": cv2.Rodrigues(camera.camera_from_world.rotation)[0].ravel().tolist(),
            "translation": camera.camera_from_world.translation_m.tolist(),
            "fisheye": bool(camera.fisheye),
            **({"size_guessed": True} if camera.size_guessed else {}),
        }
        for index, camera in enumerate(cameras)
    }
    tables["metadata"] = {"format_version": FORMAT_VERSION, "unit": "m", **(metadata or {})}
    write_text(Path(path), tomli_w.dumps(tables))


def load_cameras(path: Path | str, *, lenses_only: bool = False) -> tuple[Camera, ...]:
    """Read rfrig's calibration or another tool's, in name order.

    With `lenses_only`, the file need not say where the cameras stand.

    Args:
        path: The calibration's file.
        lenses_only: Accept a file without positions.

    Returns:
        The cameras, in metres.

    Examples:
        >>> rfcalib.load_cameras("calibration/cameras.toml")
    """
    path = Path(path)
    metadata: Table = {}
    if path.suffix.lower() == ".toml":
        content = read_toml(path)
        metadata = content["metadata"] if isinstance(content.get("metadata"), dict) else {}
        check_version(path, metadata.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
        tables = list(_toml_tables(content))
    else:
        from rfcalib.cameras.foreign import foreign_tables

        tables = foreign_tables(path)
    cameras = [_camera(path, table, lenses_only) for table in tables]
    if not cameras:
        raise InputError(
            f"{path} holds no camera. It needs a table with size, matrix and distortions for "
            "each, as `rfcalib cameras` writes."
        )
    if not lenses_only:
        cameras = _in_metres(path, cameras, metadata)
    return tuple(sorted(cameras, key=lambda camera: natural_order(camera.name)))


def _toml_tables(content: Table) -> Iterator[Table]:
    for key, table in content.items():
        if key == "cameras" and isinstance(table, dict):  # caliscope, whose videos are cam_<id>
            for number, entry in table.items():
                if isinstance(entry, dict) and not entry.get("ignore"):
                    yield {"name": f"cam_{entry.get('cam_id', number)}", **entry}
        elif isinstance(table, dict) and {"matrix", "distortions", "rotation"} & table.keys():
            yield {"name": key, **table}


def _camera(path: Path, table: Table, lenses_only: bool) -> Camera:
    name = str(table["name"])

    def numbers(key: str, *counts: int) -> Floats:
        try:
            values = np.array(table.get(key, []), float).ravel()
        except (TypeError, ValueError):
            values = np.empty(0)
        if len(values) not in counts or not (np.abs(values) < 1e12).all():
            raise InputError(
                f"{path}: `{key}` of camera {name} is {table.get(key, 'missing')}; "
                f"{' or '.join(map(str, counts))} finite numbers are needed. "
                "Finish or repeat its calibration."
            )
        return values

    width, height = (round(side) for side in numbers("size", 2))
    matrix = numbers("matrix", 9).reshape(3, 3)
    if min(width, height, matrix[0, 0], matrix[1, 1]) <= 0 or matrix[2].tolist() != [0, 0, 1]:
        raise InputError(
            f"{path}: camera {name} needs a positive size and a matrix "
            f"[[fx, 0, cx], [0, fy, cy], [0, 0, 1]]; it has {[width, height]}, {matrix.tolist()}."
        )
    fisheye = table.get("fisheye", False)
    if not isinstance(fisheye, bool):
        raise InputError(f"{path}: `fisheye` of camera {name} must be true or false, unquoted.")
    pose = Rigid.identity()
    if not lenses_only:
        given = numbers("rotation", 3, 9)
        rotation = cv2.Rodrigues(given)[0] if len(given) == 3 else given.reshape(3, 3)
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3) or (
            np.linalg.det(rotation) < 0
        ):
            raise InputError(f"{path}: `rotation` of camera {name} is not a rotation matrix.")
        pose = Rigid(rotation.astype(float), numbers("translation", 3))
    distortions = numbers("distortions", 4, 5, 8, 12, 14)
    guessed = table.get("size_guessed") is True
    return Camera(name, (width, height), matrix, distortions, fisheye, pose, guessed)


def _in_metres(path: Path, cameras: Sequence[Camera], metadata: Table) -> list[Camera]:
    if (unit := str(metadata.get("unit", "m")).strip().lower()) not in METRES_PER:
        raise InputError(f'{path}: `unit` under [metadata] is "{unit}"; use "m", "cm" or "mm".')
    scaled = []
    for camera in cameras:
        pose = camera.camera_from_world
        pose = Rigid(pose.rotation, pose.translation_m * METRES_PER[unit])
        scaled.append(replace(camera, camera_from_world=pose))
    centres_m = np.array([camera.centre_m for camera in scaled])
    span_m = np.linalg.norm(centres_m[:, None] - centres_m, axis=-1).max()
    if metadata.get("world") == "none" or (len(cameras) > 1 and span_m == 0):
        raise InputError(
            f"{path} holds lenses, but not where the cameras stand. Run `rfcalib cameras FOLDER "
            "--lenses` with it on a recording in which they see the board together."
        )
    widest_m = WIDEST_STATED_RIG_M if "unit" in metadata else WIDEST_RIG_M
    if len(cameras) > 1 and not NARROWEST_RIG_M <= span_m <= widest_m:
        advice = 'Add unit = "mm" (or "cm", or "m" for so large a rig) under [metadata] in it.'
        if span_m < NARROWEST_RIG_M or path.suffix.lower() != ".toml":
            advice = "Calibrate again with the square's side in metres."
        raise InputError(
            f"The cameras of {path} would be up to {span_m:,.3f} m apart; {NARROWEST_RIG_M} to "
            f"{widest_m:.0f} m is expected. Its lengths seem to be in another unit. {advice}"
        )
    return scaled
