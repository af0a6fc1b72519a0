"""OpenCap's pickles, one for each camera, read without running anything that they name."""

import io
import pickle
import pickletools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats
from rfcore.errors import InputError

_MOST_BYTES = 1 << 20
_SESSION_NAME = "cameraintrinsicsextrinsics"  # in a session's Videos/Cam0, Videos/Cam1, ...


def opencap_tables(path: Path) -> Iterator[Mapping[str, Any]]:
    """The camera of `path` and its fellows: those of its session, or the pickles beside it."""
    path = path.absolute()
    if path.stem.casefold() == _SESSION_NAME:
        in_session = re.fullmatch(r"(?i)cam\d+", path.parent.name)
        files = path.parent.parent.glob(f"[Cc]am[0-9]*/{path.name}") if in_session else [path]
        named = {file.parent.name: file for file in files}
    else:
        named = {file.stem: file for file in [path, *path.parent.glob(f"*{path.suffix}")]}
    for name, file in named.items():
        values = _load(file)
        matrix, size = values["intrinsicMat"], values["imageSize"].ravel()
        # OpenCap stores the height first, and some of its converters the width.
        size = min(size[::-1], size, key=lambda sides: np.abs(sides / 2 - matrix[:2, 2]).sum())
        yield {
            "name": name,
            "size": size,
            "matrix": matrix,
            "distortions": values["distortion"],
            **({"rotation": values["rotation"]} if "rotation" in values else {}),
            **({"translation": values["translation"] / 1000} if "translation" in values else {}),
        }


def _load(path: Path) -> dict[str, Floats]:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES)
        for code, argument, _ in pickletools.genops(data):
            # The unpickler would reserve that much memory.
            if code.name.endswith(("PUT", "FRAME")) and int(argument or 0) > _MOST_BYTES:
                raise pickle.UnpicklingError("it is damaged")
        content = _NumbersOnly(io.BytesIO(data), encoding="latin1").load()
        arrays = {k: v.values for k, v in content.items() if isinstance(v, _Array)}
        if lacking := {"intrinsicMat", "imageSize", "distortion"} - arrays.keys():
            raise pickle.UnpicklingError(f"it has no array {min(lacking)}")
    except Exception as error:  # unpickling may raise nearly anything
        raise InputError(
            f"{path} is not an OpenCap calibration: {error}. Give a session's "
            "Videos/Cam0/cameraIntrinsicsExtrinsics.pickle, or keep only such pickles in a folder."
        ) from error
    return arrays


class _Type:
    """Stands in for a NumPy type, of numbers alone."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[fiu][1248]", code):
            raise pickle.UnpicklingError(f"it holds an array of '{code}', which are not numbers")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if state[1] == ">" else "<") + self.code


class _Array:
    """Stands in for a NumPy array or scalar, whose own unpickling trusts the file."""

    def __init__(self, *_: object) -> None:
        self.values: Floats = np.zeros(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, kind, fortran, data = state[-4:]
        self.values = _from_buffer(data, kind, shape, "F" if fortran else "C").values


def _from_buffer(data: Any, kind: _Type, shape: tuple[int, ...], order: Any) -> _Array:
    array = _Array()
    data = data.encode("latin1") if isinstance(data, str) else data
    array.values = np.frombuffer(data, kind.code).reshape(shape, order=order).astype(float)
    return array


class _NumbersOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            ("numpy", "dtype"): _Type,
            ("numpy", "ndarray"): _Array,
            ("numpy", "_reconstruct"): _Array,
            ("numpy", "scalar"): _Array,
            ("numpy", "_frombuffer"): _from_buffer,
            ("_codecs", "encode"): lambda text, _: text,
        }
        if (key := (module.partition(".")[0], name)) not in stand_ins:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is never run")
        return stand_ins[key]
