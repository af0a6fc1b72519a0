"""An .npz file whose large arrays are written a batch at a time."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from rfcore.disk import check_room
from rfcore.files import replacing


@contextmanager
def streamed_npz(
    path: Path, frames: int, small: Mapping[str, Any]
) -> Iterator[Callable[[Mapping[str, np.ndarray]], None]]:
    """Yield `append(arrays)`, which adds rows until each array has `frames` of them.

    `small` is stored at the end, so the caller can still add to it.
    """
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive, ExitStack() as stack:
        files: dict[str, IO[bytes]] = {}

        def member(name: str) -> IO[bytes]:
            return archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True)

        def start(arrays: Mapping[str, np.ndarray]) -> None:
            needed = frames * sum(math.prod(a.shape[1:]) * a.itemsize for a in arrays.values())
            check_room(path, needed, "choose fewer frames with --frames")
            for name, array in arrays.items():
                # A zip file takes one member at a time, so the others wait on disk.
                file = tempfile.TemporaryFile(dir=path.parent) if files else member(name)  # noqa: SIM115
                files[name] = stack.enter_context(file)
                header = npy.header_data_from_array_1_0(np.ascontiguousarray(array))
                npy.write_array_header_1_0(file, header | {"shape": (frames, *array.shape[1:])})

        def append(arrays: Mapping[str, np.ndarray]) -> None:
            if not files:
                start(arrays)
            for name, array in arrays.items():
                files[name].write(np.ascontiguousarray(array).data.cast("B"))

        yield append
        direct, *waiting = files
        files[direct].close()
        for name in waiting:
            files[name].seek(0)
            with member(name) as file:
                shutil.copyfileobj(files[name], file)
        for name, value in small.items():
            with member(name) as file:
                npy.write_array(file, np.asarray(value), allow_pickle=False)
