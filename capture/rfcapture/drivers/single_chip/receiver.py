"""Receiving a DCA1000's packets: up to 60,000 a second, too many for one Python call each.

A thread has the kernel fill a ring of slots, many packets to a call (`recvmmsg`). Headers and
samples land in separate arrays, so packets that came in order are one block of the file.
"""

import ctypes
import errno
import os
import select
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rfcapture.drivers.single_chip.card import Link, bound_socket
from rfcore.arrays import Ints
from rfsync import SteadyUnixClock

HEADER_BYTES, PAYLOAD_BYTES = 10, 1456
_SO_TIMESTAMPNS = 35
_MAX_BATCH = 1024  # the kernel's limit
_SOCKET_BYTES = 64 << 20  # asked for; net.core.rmem_max decides

# struct mmsghdr, iovec, cmsghdr with a timespec, and sockaddr_in, on 32 and 64 bits alike.
_MSGHDR = [
    ("name", np.uintp),
    ("name_bytes", np.uint32),
    ("parts", np.uintp),
    ("part_count", np.uintp),
    ("control", np.uintp),
    ("control_bytes", np.uintp),
    ("flags", np.int32),
]
_MESSAGE = np.dtype([("header", np.dtype(_MSGHDR, align=True)), ("bytes", np.uint32)], align=True)
_PART = np.dtype([("start", np.uintp), ("bytes", np.uintp)])
_CONTROL = np.dtype([("bytes", np.uintp), ("kind", np.int32, 2), ("s", "l"), ("ns", "l")])
_SENDER = np.dtype([("family_and_port", "V4"), ("address", ">u4"), ("zeros", "V8")])
_HEADER = np.dtype([("sequence", "<u4"), ("offset_low", "<u4"), ("offset_high", "<u2")])


@dataclass(frozen=True, eq=False)
class Packets:
    """In order of arrival; valid until the next ones are asked for."""

    offset: Ints  # [packet] bytes that the card had sent before it
    size: Ints  # [packet] bytes of samples; 0 for a datagram that is not the card's
    payload: NDArray[np.uint8]  # [packet, byte]
    monotonic_ns: Ints  # [packet] when the kernel got it


class Receiver:
    def __init__(self, link: Link, bytes_per_s: float) -> None:
        self._socket = bound_socket(link.host, link.data_port)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _SOCKET_BYTES)
        self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        # The kernel reports twice what it granted, and spends the other half on bookkeeping.
        self.socket_bytes = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2
        self._card = int.from_bytes(socket.inet_aton(link.card))
        self._slots = int(np.clip(2 * bytes_per_s / PAYLOAD_BYTES, 4096, 1 << 17))  # 2 s of it
        self._allocate()
        self._received = self._taken = 0  # each is advanced by one thread only
        self._wall_ahead_ns = _wall_ahead_ns()
        self._failure: OSError | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._receive, name="dca1000", daemon=True)
        self._thread.start()

    def take(self) -> Iterator[Packets]:
        """What has arrived since the last call."""
        if self._failure:
            raise self._failure
        received, now_ns = self._received, time.monotonic_ns()
        ahead_ns, before_ns = _wall_ahead_ns(), self._wall_ahead_ns
        self._wall_ahead_ns = ahead_ns
        while self._taken < received:
            first = self._taken % self._slots
            slots = slice(first, min(first + received - self._taken, self._slots))
            header, control = self._header[slots], self._control[slots]
            size = self._message["bytes"][slots].astype(np.int64) - HEADER_BYTES
            ours = self._sender["address"][slots] == self._card
            whole = self._message["header"]["flags"][slots] & socket.MSG_TRUNC == 0
            # The kernel stamps with the wall clock. Across a step of it, late is the safe side.
            wall_ns = control["s"].astype(np.int64) * 10**9 + control["ns"]
            yield Packets(
                header["offset_high"].astype(np.int64) << 32 | header["offset_low"],
                np.where(ours & whole, size, 0).clip(0),
                self._payload[slots],
                np.minimum(wall_ns - min(ahead_ns, before_ns), now_ns),
            )
            self._taken += len(header)

    def close(self) -> None:
        self._closed = True
        self._thread.join()
        self._socket.close()

    def _allocate(self) -> None:
        def addresses(array: np.ndarray) -> np.ndarray:
            return array.ctypes.data + np.arange(self._slots, dtype=np.uintp) * array.strides[0]

        # Ones, so that its pages exist before the first burst.
        self._payload = np.ones((self._slots, PAYLOAD_BYTES), np.uint8)
        self._header, self._control, self._sender, self._message = (
            np.zeros(self._slots, kind) for kind in (_HEADER, _CONTROL, _SENDER, _MESSAGE)
        )
        self._parts = np.zeros((self._slots, 2), _PART)
        self._parts["start"] = np.stack([addresses(self._header), addresses(self._payload)], axis=1)
        self._parts["bytes"] = HEADER_BYTES, PAYLOAD_BYTES
        message = self._message["header"]
        message["name"], message["name_bytes"] = addresses(self._sender), _SENDER.itemsize
        message["parts"], message["part_count"] = addresses(self._parts), 2
        message["control"], message["control_bytes"] = addresses(self._control), _CONTROL.itemsize

    def _receive(self) -> None:
        recvmmsg = ctypes.CDLL(None, use_errno=True).recvmmsg
        number, pointer = ctypes.c_int, ctypes.c_void_p
        recvmmsg.argtypes = number, pointer, number, number, pointer
        while not self._closed:
            first = self._received % self._slots
            room = min(
                self._slots - (self._received - self._taken), self._slots - first, _MAX_BATCH
            )
            count = 0
            if room and select.select([self._socket], [], [], 0.05)[0]:
                address = self._message.ctypes.data + first * _MESSAGE.itemsize
                count = recvmmsg(self._socket.fileno(), address, room, socket.MSG_DONTWAIT, None)
            if count < 0 and (code := ctypes.get_errno()) not in (errno.EAGAIN, errno.EINTR):
                self._failure = OSError(code, os.strerror(code))
                return
            self._received += max(count, 0)
            if count < 64:
                time.sleep(0.0005)  # let a batch gather; the kernel's stamps lose nothing by it


def _wall_ahead_ns() -> int:
    return SteadyUnixClock().from_monotonic(0)
