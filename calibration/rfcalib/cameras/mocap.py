"""Qualisys's and Vicon's calibration files, as tables in anipose's layout and in metres."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from rfcore.arrays import Floats
from rfcore.errors import InputError

Table = Mapping[str, Any]

_SUBPIXELS = 64  # Qualisys's unit of length on the sensor; its distortions have no unit
_LENS_ERROR_PX = 0.5


def qualisys_tables(path: Path, root: Element) -> Iterator[Table]:
    """The video cameras of a .qca.txt file, or all its cameras if it has none."""
    cameras = [c for c in root.iterfind("cameras/camera") if _is_calibrated(c)]
    filming = [c for c in cameras if "video" in c.get("model", "").casefold()]
    for camera in filming or cameras:
        lens, pose, view = (_child(camera, tag) for tag in ("intrinsic", "transform", "fov_video"))
        left, top, right, bottom = _numbers(view, "left", "top", "right", "bottom")
        fx, fy, cx, cy = (
            _numbers(lens, "focalLengthU", "focalLengthV", "centerPointU", "centerPointV")
            / _SUBPIXELS
        )
        k1, k2, k3 = _numbers(lens, *(f"radialDistortion{n}" for n in (1, 2, 3)))
        p1, p2 = _numbers(lens, "tangentalDistortion1", "tangentalDistortion2")
        # Its cameras look along -z, with y up.
        rotation = _numbers(pose, *(f"r{row}{column}" for row in "123" for column in "123"))
        rotation = np.diag([1.0, -1, -1]) @ rotation.reshape(3, 3)
        yield {
            "name": camera.attrib["serial"],
            "size": [right - left + 1, bottom - top + 1],
            "matrix": [fx, 0, cx - left, 0, fy, cy - top, 0, 0, 1],
            "distortions": [k1, k2, p1, p2, k3],
            "rotation": rotation,
            "translation": -rotation @ _numbers(pose, "x", "y", "z") / 1000,
        }


def vicon_tables(path: Path, root: Element) -> Iterator[Table]:
    """Likewise of an .xcp file."""
    cameras = [c for c in root.iterfind("Camera") if c.find("KeyFrames/KeyFrame") is not None]
    filming = [
        camera
        for camera in cameras
        if camera.get("ISDV") == "1"
        or "video" in camera.get("TYPE", "").casefold()
        or "vue" in camera.get("DISPLAY_TYPE", "").casefold()
    ]
    for camera in filming or cameras:
        key, name = _child(camera, "KeyFrames/KeyFrame"), camera.attrib["DEVICEID"]
        size, centre = _numbers(camera, "SENSOR_SIZE"), _numbers(key, "PRINCIPAL_POINT")
        (focal,) = _numbers(key, "FOCAL_LENGTH")
        aspect = float(camera.get("PIXEL_ASPECT_RATIO", 1))
        aspect *= float(key.get("PIXEL_ASPECT_RATIO_CORRECTION", 1))
        if not (focal > 0 and aspect > 0):
            raise ValueError(f"camera {name} has no focal length")
        if model := key.get("VICON_RADIAL2"):  # its name, its centre, and the terms
            radial = np.array(model.split()[1:], float)
        else:
            radial = np.append(centre, _numbers(key, "VICON_RADIAL"))
        scale = np.array([focal, focal / aspect])
        distortions, error_px = _opencv_distortions(size, centre, scale, radial[:2], radial[2:])
        if not error_px < _LENS_ERROR_PX:
            raise InputError(
                f"{path}: OpenCV's lens model misses Vicon's by {error_px:.1f} px in camera "
                f"{name}. Calibrate the cameras with a board: rfcalib cameras FOLDER"
            )
        rotation = Rotation.from_quat(_numbers(key, "ORIENTATION")).as_matrix()
        yield {
            "name": name,
            "size": size,
            "matrix": [scale[0], 0, centre[0], 0, scale[1], centre[1], 0, 0, 1],
            "distortions": distortions,
            "rotation": rotation,
            "translation": -rotation @ _numbers(key, "POSITION") / 1000,
        }


@np.errstate(all="ignore")  # absurd terms give an infinite error
def _opencv_distortions(
    size: Floats, centre: Floats, scale: Floats, middle: Floats, terms: Floats
) -> tuple[Floats, float]:
    """The nearest k1 k2 p1 p2 k3 [k4 k5 k6], and their largest error in pixels.

    Vicon's polynomial runs the other way, from the picture to the ideal point, and is in pixels.
    """
    seen = np.stack(np.meshgrid(*np.linspace(0, size, 25).T), axis=-1).reshape(-1, 2)
    radius2 = np.sum(((seen - middle) / scale * scale[0]) ** 2, axis=1, keepdims=True)
    ideal = middle + (seen - middle) * np.polyval([*terms[::-1], 1], radius2)
    seen, ideal = (seen - centre) / scale, (ideal - centre) / scale
    (x, y), r2 = ideal.T, np.sum(ideal**2, axis=1, keepdims=True)
    if not (r2 < 1e3).all():
        return np.zeros(5), np.inf
    p1, p2 = np.c_[2 * x * y, r2[:, 0] + 2 * y * y], np.c_[r2[:, 0] + 2 * x * x, 2 * x * y]
    columns = [
        ideal * r2,
        ideal * r2**2,
        p1,
        p2,
        ideal * r2**3,
        *(-seen * r2**n for n in (1, 2, 3)),
    ]
    for count in (5, 8):
        system = np.stack(columns[:count], axis=-1).reshape(-1, count)
        k = np.append(np.linalg.lstsq(system, (seen - ideal).ravel(), rcond=1e-9)[0], [0] * 3)
        gain = np.polyval([k[4], k[1], k[0], 1], r2) / np.polyval([k[7], k[6], k[5], 1], r2)
        error_px = float(np.abs((ideal * gain + k[2] * p1 + k[3] * p2 - seen) * scale).max())
        if error_px < _LENS_ERROR_PX / 5:
            break
    return k[:count], error_px


def _is_calibrated(camera: Element) -> bool:
    return camera.get("active", "1") != "0" and camera.get("calibrated", "true") != "false"


def _child(element: Element, tag: str) -> Element:
    if (child := element.find(tag)) is None:
        raise KeyError(tag)
    return child


def _numbers(element: Element, *keys: str) -> Floats:
    values = np.array([word for key in keys for word in element.attrib[key].split()], float)
    if not (np.abs(values) < 1e9).all():
        raise ValueError(f"<{element.tag}> has {values.tolist()} for {', '.join(keys)}")
    return values
