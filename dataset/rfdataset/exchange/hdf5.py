"""A dataset as one HDF5 file, with the same names and axes."""

from __future__ import annotations

import json
import os
from pathlib import Path

import h5py
import numpy as np

from rfcore.disk import check_room
from rfcore.errors import InputError
from rfcore.files import replacing
from rfcore.progress import progress
from rfdataset.storage.layout import GUARD
from rfdataset.storage.store import open_store


def export_hdf5(dataset: str | os.PathLike[str], output: str | os.PathLike[str]) -> int:
    """Write a dataset as one HDF5 file, in which attributes other than text and numbers are JSON.

    Args:
        dataset: The dataset's folder.
        output: The file to write.

    Returns:
        The number of samples.

    Examples:
        >>> rfdataset.export_hdf5("dataset.zarr", "dataset.h5")
    """
    store, output = open_store(dataset), Path(output)
    if output.exists() and not (output.is_file() and h5py.is_hdf5(output)):
        raise InputError(f"{output} exists and is not an HDF5 file. Choose another --output.")
    paths = [path for path in store.paths if not path.startswith(GUARD)]
    size_bytes = sum(map(store.size_bytes, paths))
    check_room(output, size_bytes)
    with (
        replacing(output) as partial,
        h5py.File(partial, "w") as file,
        progress("Writing HDF5", size_bytes) as advance,
    ):
        for name, value in store.attrs.items():
            file.attrs[name] = value if isinstance(value, str | int | float) else json.dumps(value)
        for path in paths:
            shape = store.shape(path)
            if store.has_rows(path):
                array = file.create_dataset(path, shape, store.form(path).dtype)
                step = store.form(path).shard_rows
                for first in range(0, shape[0], step):
                    rows = store.read(path, np.arange(first, min(shape[0], first + step)), True)
                    array[first : first + step] = rows
                    advance(rows.nbytes)
            else:
                values = store.load(path)
                text = values.dtype.kind not in "iuf"
                array = file.create_dataset(path, data=values.tolist() if text else values)
            for dimension, axis in zip(array.dims, store.axes(path), strict=True):
                dimension.label = axis
    return store.shape("split")[0]
