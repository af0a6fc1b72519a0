"""The numeric fields of structs in a MATLAB file, v5 or v7.3.

Version 5 is read here because `scipy.io.loadmat` trusts a file's tags: one damaged byte can make
it allocate gigabytes or crash the interpreter.
"""

import struct
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.errors import InputError

MAX_BYTES = 128 << 20  # packed or unpacked; TI's calibration files have 4 MB

_V5_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_STRUCT_CLASS, _NUMERIC_CLASSES = 2, range(6, 16)
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8"}
_NUMBER_TYPES |= {12: "<i8", 13: "<u8"}


def read_fields(path: Path, names: Collection[str]) -> dict[str, np.ndarray]:
    """Those of `names`, such as "params.Slope", that the file has; axes in MATLAB's order."""
    import h5py

    try:
        _check_size("It has", path.stat().st_size)
        if not h5py.is_hdf5(path):
            return _read_v5(path.read_bytes(), names)
        with h5py.File(path) as file:
            places = {name: name.replace(".", "/") for name in names}
            return {name: _from_hdf5(file[at]) for name, at in places.items() if at in file}
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        RuntimeError,
        struct.error,
        zlib.error,
    ) as error:
        raise InputError(f"It cannot be read as a MAT file: {error}.") from error


def _check_size(what: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{what} {size:,} bytes, and the limit is {MAX_BYTES:,}.")


def _from_hdf5(variable: Any) -> np.ndarray:
    _check_size(f"{variable.name} claims", getattr(variable, "nbytes", 0))
    values = variable[()]
    return (values["real"] + 1j * values["imag"] if values.dtype.names else values * 1.0).T


def _elements(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """(type, content)"""
    offset = 0
    while offset < len(data):
        kind, size = struct.unpack_from("<II", data, offset)
        if kind >> 16:  # a small element keeps its content in the tag
            yield kind & 0xFFFF, data[offset + 4 : offset + 4 + (kind >> 16)]
            offset += 8
            continue
        if size > len(data) - offset - 8:
            raise ValueError(f"a variable claims {size:,} bytes, more than the file holds")
        yield kind, data[offset + 8 : offset + 8 + size]
        offset += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _variables(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    budget = MAX_BYTES
    for kind, content in _elements(data):
        if kind == _COMPRESSED:
            unpacked = zlib.decompressobj().decompress(content, budget + 1)
            budget -= len(unpacked)
            _check_size("It unpacks to at least", MAX_BYTES - budget)
            yield from _elements(memoryview(unpacked))
        else:
            yield kind, content


def _read_v5(data: bytes, names: Collection[str]) -> dict[str, np.ndarray]:
    if data[_V5_HEADER_BYTES - 2 : _V5_HEADER_BYTES] != b"IM":
        raise ValueError("it has no little-endian MAT header")
    found = {}
    for kind, content in _variables(memoryview(data)[_V5_HEADER_BYTES:]):
        if kind != _MATRIX or content[8] != _STRUCT_CLASS:
            continue
        _, _, variable, width, labels, *fields = (part for _, part in _elements(content))
        for label, field in zip(np.frombuffer(labels, f"S{width[0]}"), fields, strict=False):
            if (name := (bytes(variable) + b"." + label).decode("latin-1")) in names:
                found[name] = _numbers(field, name)
    return found


def _numbers(matrix: memoryview, name: str) -> np.ndarray:
    (_, flags), (_, shape), _, *parts = _elements(matrix)
    if flags[0] not in _NUMERIC_CLASSES:
        raise ValueError(f"{name} does not hold numbers")
    real, *imaginary = (np.frombuffer(part, _NUMBER_TYPES[kind]) * 1.0 for kind, part in parts)
    values = real + 1j * imaginary[0] if imaginary else real
    return values.reshape(np.frombuffer(shape, "<i4"), order="F")
