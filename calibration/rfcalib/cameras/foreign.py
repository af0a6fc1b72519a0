"""Other tools' calibration files, as tables in anipose's layout."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np
import yaml

from rfcalib.cameras.mocap import qualisys_tables, vicon_tables
from rfcalib.cameras.opencap import opencap_tables
from rfcore.errors import InputError
from rfcore.text import name_key, read_text

Table = Mapping[str, Any]

_KALIBR_FISHEYE = {"radtan": False, "none": False, "equidistant": True, "equi": True}
_BY_XML_ROOT = {"calibration": qualisys_tables, "Cameras": vicon_tables}
_READ = (
    "rfrig reads the calibrations of anipose, Pose2Sim and caliscope (.toml), Kalibr, OpenCV and "
    "EasyMocap (.yml), Qualisys (.qca.txt), Vicon (.xcp) and OpenCap (.pickle)."
)
_UNREAD_SUFFIXES = {
    ".cal": "OptiTrack Motive's own calibration file",
    ".mcal": "OptiTrack Motive's own calibration file",
    ".calib": "a BioCV calibration",
    ".mat": "a MATLAB file",
    ".npz": "an archive of NumPy arrays",
    ".npy": "a NumPy array",
    ".qtm": "a Qualisys measurement, whose calibration QTM exports as .qca.txt",
    ".c3d": "motion capture, without cameras",
    ".trc": "motion capture, without cameras",
    ".json": "JSON",
}
_UNREAD_TEXTS = {
    "# Camera list with one line": "COLMAP's list of cameras",
    "<chunk": "an Agisoft Metashape project",
    "<apiname_": "a radar's config",
}


def foreign_tables(path: Path) -> list[Table]:
    suffix = path.suffix.lower()
    try:
        if suffix in (".pickle", ".pkl"):
            return list(opencap_tables(path))
        kind = _UNREAD_SUFFIXES.get(suffix)
        if not kind and suffix in (".yml", ".yaml", ".xml", ".xcp", ".txt", ".qca"):
            text = read_text(path).lstrip()
            kind = next((kind for mark, kind in _UNREAD_TEXTS.items() if mark in text), None)
            if not kind and (text.startswith("<") or suffix in (".yml", ".yaml")):
                return list(_text_tables(path, text))
    except (
        yaml.YAMLError,
        cv2.error,
        SystemError,
        ElementTree.ParseError,
        RecursionError,
    ) as error:
        cause = error.__cause__ or error
        raise InputError(f"{path} is not valid YAML or XML, nor an OpenCV file: {cause}") from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a whole calibration ({error!r}). Export it again. {_READ}"
        ) from error
    raise InputError(f"{path} is {kind or 'not a calibration'}. {_READ}")


def _text_tables(path: Path, text: str) -> Iterator[Table]:
    if text.startswith("<") and "<opencv_storage" not in text:
        root = ElementTree.fromstring(text)
        if root.tag not in _BY_XML_ROOT:
            raise InputError(f"{path} is XML of <{root.tag}>, and not a calibration. {_READ}")
        return _BY_XML_ROOT[root.tag](path, root)
    content = _content(text)
    if "names" in content:
        return _easymocap(path, content)
    return _kalibr(path, content) if "cam0" in content else _opencv(path, content)


def _content(text: str) -> Any:
    text = re.sub(r"\A(\s*#.*)*\s*", "", text)  # OpenCV wants its header first
    if not text.startswith(("%YAML", "<")):
        return yaml.safe_load(text)
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    return _plain(storage.root())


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


def _easymocap(path: Path, content: Table) -> Iterator[Table]:
    """`intri.yml` holds the lenses and `extri.yml` the places. Either may be given."""
    lenses_given = any(str(key).startswith("K_") for key in content)
    own, other = ("intri", "extri") if lenses_given else ("extri", "intri")
    fellow = path.with_name(path.name.replace(own, other) if own in path.name else f"{other}.yml")
    if fellow.is_file():
        content = {**_content(read_text(fellow)), **content}
    elif not lenses_given:
        raise InputError(
            f"{path} is half of an EasyMocap calibration. Put {fellow.name} beside it."
        )
    values = {k: v["data"] if isinstance(v, dict) else v for k, v in content.items()}
    for entry in content["names"]:
        if (name := entry if isinstance(entry, str) else str(int(entry))) == "none":
            continue
        matrix = values[f"K_{name}"]
        size = [values.get(f"{side}_{name}", 0) for side in "WH"]
        yield {
            "name": name,
            "size": size if min(size) > 0 else [2 * matrix[2], 2 * matrix[5]],
            "size_guessed": min(size) <= 0,
            "matrix": matrix,
            "distortions": values.get(f"dist_{name}") or values[f"D_{name}"],
            "rotation": values.get(f"R_{name}") or values.get(f"Rot_{name}", "not in extri.yml"),
            "translation": values.get(f"T_{name}", "not in extri.yml"),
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
