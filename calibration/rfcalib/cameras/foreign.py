"""Kalibr's and OpenCV's calibration files, as tables in anipose's layout."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from rfcore.errors import InputError
from rfcore.text import name_key, read_text

Table = Mapping[str, Any]

_KALIBR_FISHEYE = {"radtan": False, "none": False, "equidistant": True, "equi": True}


def foreign_tables(path: Path) -> list[Table]:
    text = re.sub(r"\A(\s*#.*)*\s*", "", read_text(path))  # OpenCV wants its header first
    try:
        if text.startswith(("%YAML", "<")):
            storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
            content = _plain(storage.root())
        else:
            content = yaml.safe_load(text)
        return list(_kalibr(path, content) if "cam0" in content else _opencv(path, content))
    except (yaml.YAMLError, cv2.error, SystemError) as error:
        cause = error.__cause__ or error
        raise InputError(f"{path} is neither valid YAML nor an OpenCV file: {cause}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole Kalibr or OpenCV calibration ({error!r}). Export it again."
        ) from error


def _plain(node: cv2.FileNode) -> Any:
    if node.isMap():
        return {key: _plain(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_plain(node.at(index)) for index in range(node.size())]
    return node.string() if node.isString() else node.real()


def _kalibr(path: Path, content: Table) -> Iterator[Table]:
    """Each camera's `T_cn_cnm1` starts from the camera before it; cam0 is the world."""
    camera_from_world = np.eye(4)
    for index in range(sum(bool(re.fullmatch(r"cam\d+", str(key))) for key in content)):
        table = content[name := f"cam{index}"]
        models = table["camera_model"], table["distortion_model"]
        if models[0] != "pinhole" or models[1] not in _KALIBR_FISHEYE:
            raise InputError(
                f"{path}: {name} is {'-'.join(models)}. Calibrate it as pinhole-radtan or "
                "pinhole-equi, which are the models that rfrig has."
            )
        if index:
            camera_from_world = np.array(table["T_cn_cnm1"], float) @ camera_from_world
        fx, fy, cx, cy = table["intrinsics"]
        yield {
            "name": name,
            "size": table["resolution"],
            "matrix": [fx, 0, cx, 0, fy, cy, 0, 0, 1],
            "distortions": table.get("distortion_coeffs") or [0] * 4,
            "fisheye": _KALIBR_FISHEYE[models[1]],
            "rotation": camera_from_world[:3, :3],
            "translation": camera_from_world[:3, 3],
        }


def _opencv(path: Path, content: Table) -> Iterator[Table]:
    """One camera, named after the file, or a stereo pair named left and right."""
    values = {
        name_key(str(key)): value["data"] if isinstance(value, dict) and "data" in value else value
        for key, value in content.items()
    }

    def first(*keys: str) -> Any:
        return next((values[key] for key in keys if key in values), None)

    single = re.sub(r"(?i)[\W_]*(intrinsics|calibration|calib)$", "", path.stem) or path.stem
    fisheye = bool(first("fisheyemodel")) or first("distortionmodel") == "equidistant"
    for n, name in {"": first("cameraname") or single, "1": "left", "2": "right"}.items():
        if (matrix := first(f"cameramatrix{n}", f"k{n}", f"m{n}")) is not None:
            yield {
                "name": name,
                "size": first("imagesize") or [first("imagewidth"), first("imageheight")],
                "matrix": matrix,
                "distortions": first(f"distortioncoefficients{n}", f"distcoeffs{n}", f"d{n}"),
                "fisheye": fisheye,
                "rotation": first("r") if n == "2" else [0, 0, 0],
                "translation": first("t") if n == "2" else [0, 0, 0],
            }
