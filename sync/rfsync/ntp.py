"""An NTP server and client on clocks of our choosing. Neither sets any clock."""

import secrets
import socket
import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import ntplib
import numpy as np

from rfsync.clockfit import ClockFit, fit_clock
from rfsync.clocks import Clock

Exchange = tuple[int, int, int, int]  # as `clockfit.EXCHANGE`

CLIENT, SERVER = 3, 4
UNSYNCHRONISED = 3
# ntplib holds times as floats, whose steps are 0.5 µs, so the four time fields are handled here.
HEADER_BYTES = 16
TIMES = struct.Struct("!4Q")  # reference, origin, receive, transmit
PACKET_BYTES = HEADER_BYTES + TIMES.size
UNIX_EPOCH_S = 2_208_988_800
BURST = 4  # the later exchanges of a burst find caches warm and both threads awake
SO_TIMESTAMPNS = 35  # Linux's; the socket module has no name for it
TIMESPEC = struct.Struct("ll")


def to_ntp(unix_ns: int) -> int:
    return (((unix_ns + UNIX_EPOCH_S * 10**9) << 32) // 10**9) % 2**64


def from_ntp(timestamp: int) -> int:
    """Unix nanoseconds from 1970 to 2106: NTP's own count wraps in 2036."""
    return (((timestamp - (UNIX_EPOCH_S << 32)) % 2**64) * 10**9 + 2**31) >> 32


def _stamping_socket() -> socket.socket:
    link = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    if sys.platform == "linux":
        link.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    return link


def _receive(link: socket.socket, clock: Clock) -> tuple[bytes, tuple[str, int], int]:
    """A packet, its sender and when it arrived, which on a busy host is long before we wake."""
    packet, stamps, _, sender = link.recvmsg(PACKET_BYTES, socket.CMSG_SPACE(TIMESPEC.size))
    # The kernel stamps with the wall clock, so only the packet's age is taken from it. In this
    # order, being pre-empted makes the arrival late, which an exchange's bound allows for.
    wall_ns, monotonic_ns = time.time_ns(), time.monotonic_ns()
    for _, _, stamp in stamps:
        seconds, nanoseconds = TIMESPEC.unpack(stamp)
        age_ns = wall_ns - seconds * 10**9 - nanoseconds
        monotonic_ns -= age_ns if 0 <= age_ns < 10**9 else 0
    return packet, sender, clock.from_monotonic(monotonic_ns)


class TimeServer:
    """Answers NTP requests with the readings of `clock`, until closed."""

    def __init__(self, clock: Clock, host: str = "127.0.0.1", port: int = 0) -> None:
        self._clock = clock
        self._socket = _stamping_socket()
        self._socket.bind((host, port))
        self._socket.settimeout(0.1)
        self.address: tuple[str, int] = self._socket.getsockname()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        reply = ntplib.NTPPacket(version=4, mode=SERVER)
        reply.stratum, reply.precision = 8, -20
        header = reply.to_data()[:HEADER_BYTES]
        with self._socket:
            while not self._closed.is_set():
                with suppress(OSError):
                    request, sender, arrived_ns = _receive(self._socket, self._clock)
                    if len(request) == PACKET_BYTES and request[0] & 7 == CLIENT:
                        arrived = to_ntp(arrived_ns)
                        origin = TIMES.unpack_from(request, HEADER_BYTES)[3]
                        times = TIMES.pack(arrived, origin, arrived, to_ntp(self._clock.now_ns()))
                        self._socket.sendto(header + times, sender)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()


class TimeClient:
    """Queries a server in the background, until closed, and passes each burst to `log`."""

    def __init__(
        self,
        clock: Clock,
        server: tuple[str, int],
        log: Callable[[list[Exchange]], None] = lambda burst: None,
        interval_s: float = 0.5,
    ) -> None:
        self.server = server
        self.recent: deque[Exchange] = deque(maxlen=256)
        self._clock, self._log, self._interval_s = clock, log, interval_s
        self._header = ntplib.NTPPacket(version=4, mode=CLIENT).to_data()[:HEADER_BYTES]
        self._closed = threading.Event()
        threading.Thread(target=self._poll, daemon=True).start()

    def fit(self) -> ClockFit | None:
        """The fit to the last half minute of answers; None before the first."""
        recent = list(self.recent)
        return fit_clock(np.array(recent)) if recent else None

    def _poll(self) -> None:
        while not self._closed.is_set():
            burst: list[Exchange] = []
            with suppress(OSError), _stamping_socket() as link:
                link.settimeout(0.5)
                link.connect(self.server)
                for _ in range(BURST):
                    if exchange := self._exchange(link):
                        burst.append(exchange)
            if burst and not self._closed.is_set():
                self.recent.extend(burst)
                self._log(burst)
            # A quick first few bursts give a usable fit before the take starts.
            self._closed.wait(self._interval_s if len(self.recent) >= 4 * BURST else 0.05)

    def _exchange(self, link: socket.socket) -> Exchange | None:
        nonce = secrets.randbits(64)  # tells the reply from a late, repeated or forged one
        request = self._header + TIMES.pack(0, 0, 0, nonce)
        sent_ns = self._clock.now_ns()
        link.send(request)
        for _ in range(2 * BURST):
            reply, _, received_ns = _receive(link, self._clock)
            if len(reply) < PACKET_BYTES:
                continue
            _, origin, arrived, answered = TIMES.unpack_from(reply, HEADER_BYTES)
            if origin != nonce:
                continue
            packet = ntplib.NTPPacket()
            packet.from_data(reply)
            exchange = sent_ns, from_ntp(arrived), from_ntp(answered), received_ns
            trusted = packet.mode == SERVER and packet.leap != UNSYNCHRONISED and packet.stratum > 0
            possible = 0 <= exchange[2] - exchange[1] <= received_ns - sent_ns
            return exchange if trusted and possible else None
        return None

    def close(self) -> None:
        self._closed.set()
