"""Moving a capture from the board's SSD to the node.

A file gets its name on the node only once it is verified, and leaves the board only after that.
So the two folders alone say what an interrupted transfer still has to do.
"""

import hashlib
import os
import re
import time
from bisect import bisect_left
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rfcapture.drivers.cascade.shell import Blocks, BoardShell
from rfcore.errors import InputError, RigError
from rfradar import DEVICES, read_index

_FILE = re.compile(rf"({'|'.join(DEVICES)})_\d{{4}}_(idx|data)\.bin")
_PEEK_BYTES = 16  # the least that every frame's size is a multiple of


def is_written(shell: BoardShell, capture: str, file: str, frame: int, frame_bytes: int) -> bool:
    """A pre-allocated file is zeros until a frame lands in it, and noise never is."""
    last = (frame + 1) * frame_bytes // _PEEK_BYTES
    blocks = Blocks(capture, file, _PEEK_BYTES, max(last - 4, 0), 4)
    return any(b"".join(shell.read(blocks)))


def wait_for_index(shell: BoardShell, capture: str, timeout_s: float) -> None:
    """The recorder writes its indexes a moment after it is de-armed."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        sizes = shell.sizes(capture)
        if not sizes or all(sizes.get(f"{device}_0000_idx.bin") for device in DEVICES):
            return
        time.sleep(0.2)


def move_capture(shell: BoardShell, capture: str, folder: Path, frame_bytes: int) -> None:
    """Move the indexes and the written part of each data file. `frame_bytes` is of one chip."""
    folder.mkdir(exist_ok=True)
    sizes = {name: size for name, size in shell.sizes(capture).items() if _FILE.fullmatch(name)}

    def move(name: str) -> None:
        if not (folder / name).exists():
            blocks = Blocks(capture, name, sizes[name], 0, min(sizes[name], 1))
            if name.endswith("_data.bin"):
                data = replace(blocks, block_bytes=frame_bytes)
                blocks = _written(shell, data, sizes[name], folder)
            if blocks.count:
                _copy(shell, blocks, folder / name)
        shell.remove(capture, name)

    with ThreadPoolExecutor(shell.parallel_copies) as pool:
        for kind in ("_idx.bin", "_data.bin"):
            list(pool.map(move, sorted(name for name in sizes if name.endswith(kind))))
    shell.remove(capture)


def _written(shell: BoardShell, file: Blocks, size: int, folder: Path) -> Blocks:
    """The frames of a data file: those of its index, or else those before the first zeros."""
    index_path = folder / file.file.replace("_data", "_idx")
    with suppress(FileNotFoundError, InputError):
        if len(index := read_index(index_path)):
            # Its own frame size, so that nothing is lost even if that is not the profile's.
            count = min(len(index), size // index.frame_bytes)
            return replace(file, block_bytes=index.frame_bytes, count=count)

    def is_blank(frame: int) -> bool:
        return not is_written(shell, file.capture, file.file, frame, file.block_bytes)

    return replace(file, count=bisect_left(range(size // file.block_bytes), True, key=is_blank))


def _copy(shell: BoardShell, blocks: Blocks, path: Path) -> None:
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("a+b") as file:
        have = min(file.tell() // blocks.block_bytes, blocks.count)
        file.truncate(have * blocks.block_bytes)
        file.seek(0)
        digest = hashlib.file_digest(file, "md5")  # the one digest that every busybox has
        for chunk in shell.read(replace(blocks, first=have, count=blocks.count - have)):
            file.write(chunk)
            digest.update(chunk)
        file.flush()
        os.fsync(file.fileno())
    size, wanted = partial.stat().st_size, blocks.count * blocks.block_bytes
    if size != wanted or digest.hexdigest() != shell.md5(blocks):
        partial.unlink()
        raise RigError(
            f"The copy of {blocks.file} ({size:,} of {wanted:,} bytes) differs from the board's, "
            "which is kept. Run `rfcapture fetch` again."
        )
    partial.replace(path)
