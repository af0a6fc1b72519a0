"""Files that are known by their content, whatever their names. Raw samples have no signature."""

import re
from pathlib import Path

from rfradar.points.uart import MAGIC, MAX_PACKET_BYTES

_AS_WORDS = (
    "Give the .bin file that it was made from, or write its samples as int16 pairs in the order "
    "[chirp, receiver, sample, (I, Q)] and read those with --iq-order iqiq."
)
_AS_TABLE = "Save its points as a CSV table with the columns frame, x, y and z."
_UNPACK = "Unpack it first."
_KINDS = {
    rb"\x93NUMPY": ("a NumPy array (.npy)", _AS_WORDS),
    rb"MATLAB \d\.\d MAT-file": ("a MATLAB file (.mat)", _AS_WORDS),
    rb"\x89HDF\r\n": ("an HDF5 file", _AS_WORDS),
    rb"PK\x03\x04.{26}[^\x00]{1,200}\.npy": ("an archive of NumPy arrays (.npz)", _AS_WORDS),
    rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|M<\xb2\xa1|\xa1\xb2<M|\n\r\r\n": (
        "a packet capture (pcap)",
        "Give the .bin file that mmWave Studio or TI's DCA1000 tool writes.",
    ),
    rb"ply\r?\nformat ": ("a point cloud in the PLY format", _AS_TABLE),
    rb"(#.{0,200}\n)?VERSION \S+\s+FIELDS ": ("a point cloud in the PCD format", _AS_TABLE),
    rb"LASF\x00\x00": ("a point cloud in the LAS format", _AS_TABLE),
    rb"#ROSBAG V|\x89MCAP0": ("a ROS bag", "Export its videos, and its points as a CSV table."),
    rb"PK\x03\x04|7z\xbc\xaf'\x1c|Rar!\x1a\x07|\xfd7zXZ\x00": ("an archive", _UNPACK),
    rb"\x1f\x8b\x08[\x00\x08].{4}[\x00\x02\x04][\x00\x03\x0b\xff]": ("a gzip archive", _UNPACK),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the real file: git lfs pull"),
}
_TEXT = re.compile(rb"(\xef\xbb\xbf)?[\t\n\r -~]{32,}")


def is_uart_stream(path: Path) -> bool:
    """By its packets' signature. A recording may begin in mid-packet."""
    with path.open("rb") as file:
        return MAGIC in file.read(MAX_PACKET_BYTES)


def unread_kind(path: Path) -> str | None:
    """What the file is and what to do, if its kind is known and is not read."""
    head = _head(path)
    for pattern, (kind, remedy) in _KINDS.items():
        if re.match(pattern, head, re.DOTALL):
            return f"{path} is {kind}, which rfrig does not read. {remedy}"
    return None


def why_not_raw(path: Path) -> str | None:
    """Likewise, for any file that cannot be a DCA1000's samples."""
    if found := unread_kind(path):
        return found
    if is_uart_stream(path):
        return (
            f"{path} is a recording of the demo firmware's data port (UART). It holds points, and "
            "no raw samples. Import it as points: rfcapture import radar=FILE"
        )
    if _TEXT.fullmatch(_head(path)):
        return f"{path} is text, and raw samples are binary. Give the DCA1000's .bin file."
    return None


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)
