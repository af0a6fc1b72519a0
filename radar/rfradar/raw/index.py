"""The `*_idx.bin` file that a cascade writes beside each data file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfradar.profile import MAX_FRAME_BYTES, Profile

DEVICES = ("master", "slave1", "slave2", "slave3")  # in file order of the receivers
MAX_INDEX_FRAMES = 1 << 20  # a board starts a new file after 16,384

HEADER = np.dtype(
    [("tag", "S4"), ("version", "<u4"), ("flags", "<u4"), ("frames", "<u4"), ("bytes", "<u8")]
)
RECORD = np.dtype(
    [
        ("tag", "S2"),
        ("version", "<u2"),
        ("flags", "<u4"),
        ("width", "<u2"),
        ("height", "<u2"),
        ("pitch", "<u4", 4),
        ("bytes", "<u4"),
        ("time_us", "<u8"),
        ("offset", "<u8"),
    ]
)


@dataclass(frozen=True, eq=False)
class Index:
    time_us: Ints  # [frame] on the board's own timer; a stamp can be late
    frame_bytes: int  # of one chip; 0 if there are no frames
    samples: int
    chirps: int  # in a frame, all loops together

    def __len__(self) -> int:
        return len(self.time_us)

    @property
    def data_bytes(self) -> int:
        """How much of the data file is written. A pre-allocated file is longer."""
        return len(self) * self.frame_bytes


def read_index(path: Path) -> Index:
    """Read the whole records of an index; one cut short by a crash gives fewer frames.

    Args:
        path: A cascade's `*_idx.bin` file.

    Returns:
        The index.

    Examples:
        >>> rfradar.read_index(Path("capture/master_0000_idx.bin"))
    """

    def damaged(reason: str) -> InputError:
        return InputError(
            f"{path} is not a usable cascade index: {reason}. Copy it from the board again, or "
            "move it away to read the frames without it."
        )

    with path.open("rb") as file:
        head = file.read(HEADER.itemsize)
        if len(head) < HEADER.itemsize or not head.startswith(b"bckt"):
            raise damaged("it does not start with a 24-byte 'bckt' header")
        frames = int(np.frombuffer(head, HEADER)["frames"][0])
        if frames > MAX_INDEX_FRAMES:
            raise damaged(f"it claims {frames:,} frames, and the limit is {MAX_INDEX_FRAMES:,}")
        body = file.read(frames * RECORD.itemsize)
    records = np.frombuffer(body, RECORD, count=len(body) // RECORD.itemsize)
    if not len(records):
        return Index(np.zeros(0, np.int64), 0, 0, 0)
    first = records[0]
    if (records["tag"] != b"id").any() or (records["bytes"] != first["bytes"]).any():
        raise damaged("its records are not all frames of one size")
    if not 0 < first["bytes"] <= MAX_FRAME_BYTES:
        raise damaged(f"it claims {first['bytes']:,} bytes in a frame")
    if records["time_us"].max() >= 1 << 52:
        raise damaged(f"it has a timestamp of {records['time_us'].max():,} us")
    time_us = records["time_us"].astype(np.int64)
    return Index(time_us, int(first["bytes"]), int(first["width"]) // 8, int(first["height"]))


def write_index(path: Path, profile: Profile, time_us: Sequence[int] | Ints) -> None:
    """Write the index of frames stamped `time_us`; the file's name gives the device.

    Args:
        path: The file to write.
        profile: The chirp profile.
        time_us: Each frame's stamp, in microseconds.

    Examples:
        >>> rfradar.write_index(Path("master_0000_idx.bin"), capture.profile, [0, 50_000])
    """
    frame_bytes = profile.frame_bytes // len(DEVICES)
    records = np.zeros(len(time_us), RECORD)
    records["tag"], records["version"] = b"id", 1
    records["flags"] = DEVICES.index(path.name.partition("_")[0]) << 8 | 1
    records["width"], records["height"] = profile.samples * 8, profile.chirps * profile.loops
    records["pitch"][:, 0] = profile.samples * 16
    records["bytes"], records["time_us"] = frame_bytes, time_us
    records["offset"] = np.arange(len(records)) * frame_bytes
    header = np.array((b"bckt", 1, 0, len(records), len(records) * frame_bytes), HEADER)
    path.write_bytes(header.tobytes() + records.tobytes())
