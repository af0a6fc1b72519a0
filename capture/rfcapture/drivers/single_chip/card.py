"""The UDP commands of a DCA1000 capture card."""

import select
import socket
import struct
import time
from dataclasses import dataclass
from enum import IntEnum

from rfcore.errors import RigError
from rfradar import Profile

HEADER, FOOTER = 0xA55A, 0xEEAA
REPLY = struct.Struct("<4H")  # header, code, status, footer
# The pause between packets in microseconds, and what the card then sends in a second.
BYTES_PER_S = {50: 193e6 / 8, 25: 325e6 / 8, 10: 545e6 / 8, 5: 706e6 / 8}
USABLE_SHARE = 0.8
_RECORDING_COMPLETE = 8
_FAULTS = {
    0: "sees no data on its LVDS lanes",
    2: "cannot read its EEPROM",
    6: "is in the wrong mode",
    7: "ran out of memory, because the radar sends faster than the link",
    9: "overran its LVDS buffer",
}


class Code(IntEnum):
    RESET = 0x01
    RESET_RADAR = 0x02
    CONFIGURE = 0x03
    START = 0x05
    STOP = 0x06
    PING = 0x09
    STATUS = 0x0A  # sent unasked
    PACKETS = 0x0B
    VERSION = 0x0E


@dataclass(frozen=True)
class Link:
    """The addresses stored in the card's EEPROM."""

    card: str
    host: str
    command_port: int = 4096  # of the card, and of the host for the replies
    data_port: int = 4098


def packet_delay_us(profile: Profile) -> int:
    """The longest pause that carries the profile, since slower bursts are easier to receive."""
    enough = (us for us, rate in BYTES_PER_S.items() if profile.bytes_per_s < USABLE_SHARE * rate)
    return next(enough, min(BYTES_PER_S))


def bound_socket(host: str, port: int) -> socket.socket:
    """Unconnected, because the card sends from another port than it listens on."""
    udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        udp.bind((host, port))
    except OSError as error:
        udp.close()
        raise RigError(
            f"Cannot listen for the DCA1000 on {host}:{port}: {error.strerror}. Give the network "
            f"port that it is cabled to the address {host}, and close other capture programs."
        ) from error
    return udp


class Card:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._socket = bound_socket(link.host, link.command_port)
        self._status = 0

    def ask(self, code: Code, payload: bytes = b"", tries: int = 8) -> int:
        """The status word of the reply. The card is deaf for a moment after `CONFIGURE`."""
        request = struct.pack("<3H", HEADER, code, len(payload)) + payload
        self._listen(None, 0)  # a late reply to an earlier request is not this one's
        for _ in range(tries):
            address = (self.link.card, self.link.command_port)
            self._socket.sendto(request + struct.pack("<H", FOOTER), address)
            if (status := self._listen(code, 0.4)) is None:
                continue
            if status and code != Code.VERSION:
                raise RigError(
                    f"The DCA1000 at {self.link.card} refused {code.name}. Set its switch SW2.5 "
                    "to software configuration and power-cycle it."
                )
            return status
        raise RigError(
            f"The DCA1000 at {self.link.card} did not answer {code.name}. Check its power and "
            f"cable, and that no firewall blocks UDP port {self.link.command_port}."
        )

    def version(self) -> str:
        word = self.ask(Code.VERSION)
        return f"{word & 0x7F}.{word >> 7 & 0x7F}"

    def configure(self, profile: Profile) -> None:
        """Reset the card, so that its byte count starts from 0, and set it up for `profile`."""
        self.ask(Code.PING)
        self.ask(Code.RESET)
        lanes, bits = {4: 1, 2: 2}[profile.lanes], {12: 1, 14: 2, 16: 3}[profile.bits]
        raw, capture, ethernet, timer = 1, 1, 2, 30
        self.ask(Code.CONFIGURE, bytes([raw, lanes, capture, ethernet, bits, timer]))
        self.ask(Code.PING)
        self.ask(Code.PACKETS, struct.pack("<3H", 1470, packet_delay_us(profile) * 125, 0))
        self._status = 0

    def wait_until_complete(self, timeout_s: float) -> None:
        """The card keeps its last, part-filled packet for 2 s, and then says that it is done."""
        deadline = time.monotonic() + timeout_s
        while not self._status >> _RECORDING_COMPLETE & 1 and time.monotonic() < deadline:
            self._listen(Code.STATUS, deadline - time.monotonic())

    def faults(self) -> list[str]:
        """What the card has reported unasked since `configure`."""
        self._listen(None, 0)
        return [f"the DCA1000 {text}" for bit, text in _FAULTS.items() if self._status >> bit & 1]

    def close(self) -> None:
        self._socket.close()

    def _listen(self, wanted: Code | None, timeout_s: float) -> int | None:
        deadline = time.monotonic() + timeout_s
        while select.select([self._socket], [], [], max(0, deadline - time.monotonic()))[0]:
            datagram, (sender, _) = self._socket.recvfrom(2048)
            if sender != self.link.card or len(datagram) != REPLY.size:
                continue
            header, code, status, footer = REPLY.unpack(datagram)
            if (header, footer) != (HEADER, FOOTER):
                continue
            if code == Code.STATUS:
                self._status |= status
            if code == wanted:
                return int(status)
        return None
