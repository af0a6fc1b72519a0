"""A radar's own points: a recording of the demo firmware's data port, or a table."""

from pathlib import Path

import numpy as np

import rfradar
import rfsync
from rfcapture.importing.found import Copy, Found, steady_ns
from rfcapture.importing.point_tables import PointTable, read_point_table
from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfradar.points.clouds import POINTS_FILE, Clouds
from rfradar.points.uart import CYCLES_HZ, MAX_PACKET_BYTES, Packet, PacketReader
from rfradar.raw.signatures import is_uart_stream

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
BREAK_FRAMES = 100
"""How far apart two recordings in one file are put, when only their frame numbers tell."""
_LONGEST_GAP_FRAMES = 100_000


def holds_points(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES or is_uart_stream(path)


def find_points(
    name: str, path: Path, fps: float | None, config: Path | None
) -> tuple[Found, Clouds]:
    """`fps`, or else the frame period of `config`, replaces the file's own times."""
    table = _read_uart(path) if is_uart_stream(path) else read_point_table(path)
    clouds, notes, number = table.clouds, table.notes, table.number
    fps = fps or (1 / rfradar.load_profile(config).frame_period_s if config else None)
    stamps_ns = None if fps else table.time_ns
    if number is not None:
        steps = np.diff(number)
        if (breaks := (steps < 1) | (steps > _LONGEST_GAP_FRAMES)).any():
            notes.append(
                f"Its frame numbers start again {breaks.sum()} time(s), so it seems to hold "
                "several recordings."
            )
        number = np.r_[0, np.where(breaks, BREAK_FRAMES, steps).cumsum()]
        number = None if breaks.any() and stamps_ns is not None else number
    own_ns = None
    if fps:
        own_ns = steady_ns(np.arange(len(clouds)) if number is None else number, fps)
    elif stamps_ns is not None:
        own_ns = _on_the_beat(stamps_ns, number) - stamps_ns[0]
    found = Found(
        name,
        "points",
        [Copy.whole(path, f"original/{path.name}")],
        own_ns,
        len(clouds),
        {"payload": POINTS_FILE, "settings": {"points": len(clouds.points)}},
        number,
        notes,
        stamps_ns,
    )
    found.written[POINTS_FILE] = clouds.to_bytes()
    return found, clouds


def _on_the_beat(stamp_ns: Ints, number: Ints | None) -> Ints:
    """A computer stamps a frame when it gets round to it, but the radar keeps a steady beat."""
    if number is None or len(number) < 2:
        return stamp_ns
    period_ns = (stamp_ns[-1] - stamp_ns[0]) / number[-1]
    return rfsync.fit_frame_times(stamp_ns, period_ns, number, steady=True).time_ns


def _read_uart(path: Path) -> PointTable:
    reader, packets = PacketReader(), list[Packet]()
    try:
        with path.open("rb") as file:
            while data := file.read(MAX_PACKET_BYTES):
                packets += reader.feed(data)
            packets += reader.feed(b"", last=True)
    except InputError as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    if not any(len(packet.points) for packet in packets):
        raise InputError(
            f"{path} has {len(packets)} whole packets of TI's demo, and no point in them. "
            "Record with points switched on: guiMonitor -1 1 0 0 0 0 0"
        )
    number = np.array([packet.frame_number for packet in packets])
    # A damaged frame number breaks the order of its two neighbours.
    around = np.diff(np.r_[number[0] - 1, number, number[-1] + 1])
    astray = (around[:-1] * around[1:] <= 0) & (around[:-1] + around[1:] == 2)
    packets = [packet for packet, wrong in zip(packets, astray, strict=True) if not wrong]
    number, lost = number[~astray], reader.damaged + int(astray.sum())
    notes = [f"{lost} damaged packet(s) are left out."] * bool(lost)
    time_ns = None
    following = np.diff(number) == 1
    if (cycles_hz := CYCLES_HZ.get(packets[0].platform)) and following.any():
        cycles = np.diff([packet.cycles for packet in packets]) % 2**32
        if (period_s := np.median(cycles[following]) / cycles_hz) > 1e-3:
            steps = np.diff(number)
            beats = np.r_[0, np.where(steps < 1, BREAK_FRAMES, steps).cumsum()]
            time_ns = steady_ns(beats.clip(max=10**9), 1 / period_s)
    return PointTable(Clouds.of(packet.points for packet in packets), number, time_ns, notes)
