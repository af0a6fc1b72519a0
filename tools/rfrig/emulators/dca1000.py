"""A DCA1000 capture card on loopback addresses of its own, with the real card's ports."""

import secrets
import select
import socket
import struct
import threading
import time
from collections.abc import Callable

import numpy as np

from rfcapture.drivers.single_chip.card import BYTES_PER_S
from rfcore.arrays import Ints
from rfrig.emulators.faults import Faults

PAYLOAD_BYTES = 1456
BURST_PACKETS = 44  # the most that one UDP send carries
_UDP_SEGMENT = 103  # the kernel cuts that send into datagrams
_PACKET = np.dtype(
    [("sequence", "<u4"), ("low", "<u4"), ("high", "<u2"), ("payload", "u1", PAYLOAD_BYTES)]
)


class Dca1000:
    def __init__(self) -> None:
        network = f"127.{1 + secrets.randbelow(254)}.{secrets.randbelow(256)}"
        self.address, self.host = f"{network}.180", f"{network}.30"
        self.faults = Faults()
        self.requests: list[bytes] = []
        self.reset_radar: Callable[[], None] = lambda: None  # its line to the radar's NRST pin
        self.recording = False
        self.bytes_per_s = BYTES_PER_S[25]
        self._listener, self._sender = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        self._listener.bind((self.address, 4096))
        self._sender.bind((self.address, 1024))
        self._sender.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, _PACKET.itemsize)
        self._rng = np.random.default_rng(0)
        self._sent, self._held, self._late = 0, b"", b""
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="card", daemon=True)
        self._thread.start()

    @property
    def room(self) -> int:
        """How many more bytes fill the packet that it holds."""
        return PAYLOAD_BYTES - len(self._held)

    def feed(self, samples: bytes | Ints) -> None:
        """Take bytes from the radar, up to a burst of them, and send the packets that are full."""
        if not self.recording:
            return
        waiting = self._held + bytes(samples)
        count = len(waiting) // PAYLOAD_BYTES
        self._held = waiting[count * PAYLOAD_BYTES :]
        packets = self._numbered(count)
        packets["payload"] = np.frombuffer(waiting, np.uint8, count * PAYLOAD_BYTES).reshape(
            count, PAYLOAD_BYTES
        )
        faults, late = self.faults, self._late
        shares = faults.lost_packets, faults.late_packets, faults.repeated_packets
        if any(shares):
            lost, delayed, repeated = self._rng.random((3, count)) < np.array(shares)[:, None]
            self._late = packets[~lost & (delayed | repeated)].tobytes()
            packets = packets[~lost & ~delayed]
        self._send(packets.tobytes())
        self._send(late)

    def flush(self) -> None:
        """What the card does some time after the radar has gone quiet."""
        self._closed.wait(self.faults.last_packet_s)
        if not self.recording:
            return
        self._send(self._late)
        if self._held:
            self._send(self._numbered(1).tobytes()[:10] + self._held)
        self._held = self._late = b""
        self._reply(0x0A, 1 << 8 if self._sent else 1 << 0)

    def close(self) -> None:
        self.recording = False
        self._closed.set()
        self._thread.join()
        self._listener.close()
        self._sender.close()

    def _numbered(self, count: int) -> np.ndarray:
        packets, before = np.zeros(count, _PACKET), self._sent + np.arange(count)
        offset = before * PAYLOAD_BYTES
        packets["sequence"], packets["low"], packets["high"] = before + 1, offset, offset >> 32
        self._sent += count
        return packets

    def _send(self, datagrams: bytes) -> None:
        step = BURST_PACKETS * _PACKET.itemsize
        for start in range(0, len(datagrams), step):
            self._sender.sendto(datagrams[start : start + step], (self.host, 4098))

    def _reply(self, code: int, status: int) -> None:
        self._sender.sendto(struct.pack("<4H", 0xA55A, code, status, 0xEEAA), (self.host, 4096))

    def _serve(self) -> None:
        deaf_until = 0.0
        while not self._closed.is_set():
            if not select.select([self._listener], [], [], 0.05)[0]:
                continue
            request = self._listener.recv(1024)
            header, code, length = struct.unpack_from("<3H", request)
            framed = header == 0xA55A and request[6 + length :] == b"\xaa\xee"
            if framed and time.monotonic() > deaf_until:
                self.requests.append(request)
                status = self._obey(code, request[6:-2])
                deaf_until = time.monotonic() + (0.02 if code == 0x03 else 0)
                self._reply(code, status)

    def _obey(self, code: int, payload: bytes) -> int:
        if code == 0x01:
            self._sent, self._held, self._late, self.recording = 0, b"", b"", False
        elif code == 0x02:  # RESET_AR_DEV_CMD_CODE in TI's DCA1000 command guide
            self.reset_radar()
        elif code in (0x05, 0x06):
            self.recording = code == 0x05
        elif code == 0x0B:
            self.bytes_per_s = BYTES_PER_S[struct.unpack("<3H", payload)[1] // 125]
        return {0x03: len(payload) != 6, 0x0E: 0x0402}.get(code, 0)
