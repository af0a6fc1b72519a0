"""The packets of the demo firmware's data port: SDK 3 (mmw_output.h) and the xWRL's L-SDK."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfradar.points.clouds import FEATURES, INTENSITY, MAX_FRAME_POINTS

MAGIC = bytes([2, 1, 4, 3, 6, 5, 8, 7])
MAX_PACKET_BYTES = 1 << 20
POINTS_TLV, SIDE_INFO_TLV, PACKED_POINTS_TLV = 1, 7, 301
# Version, packet length, platform, frame number, CPU cycles, points, TLVs and subframe.
HEADER = struct.Struct("<8s8I")
TLV = struct.Struct("<2I")  # type, and the length of what follows
PACKET_STEP_BYTES = 32  # packets are padded to a multiple of this
CYCLES_HZ = {0xA1843: 200e6, 0xA6843: 200e6}
"""By platform, where the cycle counter is known to be that of the 200 MHz core."""
_OTHER_POINT_TLVS = {1000: "a spherical", 1020: "a people-tracking"}
_FARTHEST_M = 1000
_UNITS = struct.Struct("<4f4x")  # of a packed point's place, velocity, SNR and noise
_PACKED = np.dtype([("motion", "<i2", 4), ("snr", "u1"), ("noise", "u1")])


@dataclass(frozen=True)
class Packet:
    platform: int
    frame_number: int
    cycles: int  # wraps at 2^32
    points: Floats  # [point, feature]; intensity is the SNR in dB, if it was sent
    size_bytes: int


class PacketReader:
    """Takes the port's bytes in any pieces. After lost bytes it goes on at the next packet."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self.damaged = 0

    def feed(self, data: bytes, last: bool = False) -> Iterator[Packet]:
        pending = self._pending
        pending += data
        while (start := pending.find(MAGIC)) >= 0:
            del pending[:start]
            if len(pending) < HEADER.size:
                return
            size = HEADER.unpack_from(pending)[2]
            # A packet that lost bytes runs into the next one, whose start then lies within it.
            intact = HEADER.size <= size <= MAX_PACKET_BYTES
            intact = intact and pending.find(MAGIC, 1, size + len(MAGIC) - 1) < 0
            if intact and len(pending) < size + (0 if last else _may_begin(pending[:size])):
                return
            if packet := _parse(bytes(pending[:size])) if intact else None:
                del pending[:size]
                yield packet
            else:
                del pending[:1]
                self.damaged += 1
        del pending[: -len(MAGIC)]


def _may_begin(packet: bytearray) -> int:
    """How many more bytes must come to rule out that the packet's end is the next one's start."""
    ends = (n for n in range(len(MAGIC) - 1, 0, -1) if packet.endswith(MAGIC[:n]))
    return len(MAGIC) - next(ends, len(MAGIC))


def _parse(data: bytes) -> Packet | None:
    _, version, size, platform, number, cycles, count, tlvs, _ = HEADER.unpack_from(data)
    parts, offset = {}, HEADER.size
    if version >> 24 in (1, 2) and platform >> 16 == 0xA:
        raise InputError(
            f"it comes from the demo of SDK {version >> 24}, whose points are in another form. "
            "Flash the demo of SDK 3, or convert the points to CSV."
        )
    for _ in range(min(tlvs, size // TLV.size)):
        if offset + TLV.size > size:
            return None
        kind, length = TLV.unpack_from(data, offset)
        offset += TLV.size + length
        parts[kind] = data[offset - length : offset]
    if not 0 <= size - offset < PACKET_STEP_BYTES or count > MAX_FRAME_POINTS:
        return None
    packed = PACKED_POINTS_TLV in parts
    for kind in () if POINTS_TLV in parts or packed else parts.keys() & _OTHER_POINT_TLVS.keys():
        raise InputError(
            f"it holds {_OTHER_POINT_TLVS[kind]} point cloud (TLV {kind}), which is not read. "
            "Convert the points to CSV."
        )
    points = _unpacked(parts[PACKED_POINTS_TLV], count) if packed else _plain(parts, count)
    if points is None:
        return None
    # The firmware sends NaN for a point whose angles contradict each other.
    points = points[(np.abs(points[:, :INTENSITY]) < _FARTHEST_M).all(axis=1)]
    return Packet(platform, number, cycles, points, size)


def _plain(parts: dict[int, bytes], count: int) -> Floats | None:
    places, sides = parts.get(POINTS_TLV, b""), parts.get(SIDE_INFO_TLV)
    if len(places) != 16 * count * (POINTS_TLV in parts) or (sides and len(sides) != 4 * count):
        return None
    points = np.full((len(places) // 16, len(FEATURES)), np.nan, np.float32)
    points[:, :INTENSITY] = np.frombuffer(places, "<f4").reshape(-1, 4)
    if sides and places:
        points[:, INTENSITY] = np.frombuffer(sides, "<i2")[::2] / 10
    return points


def _unpacked(data: bytes, count: int) -> Floats | None:
    """The xWRL demos' points, in whole numbers of units (MmwDemo_output_message_UARTpoint)."""
    if len(data) != _UNITS.size + count * _PACKED.itemsize:
        return None
    metre, speed, decibel, _ = _UNITS.unpack_from(data)
    if count and not all(0 <= unit < 10 for unit in (metre, speed, decibel)):
        return None
    packed = np.frombuffer(data[_UNITS.size :], _PACKED)
    motion = packed["motion"] * [metre, metre, metre, speed]
    return np.c_[motion, packed["snr"] * decibel].astype(np.float32)
