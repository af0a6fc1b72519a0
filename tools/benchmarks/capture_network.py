"""Test networks: hosts in namespaces, and relays that delay, lose or cut traffic.

Run as a module, with an address, it is a time server behind a link of 2 ± 1 ms and 1 % loss.
"""

import heapq
import os
import random
import secrets
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

Address = tuple[str, int]


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    def command(self, *words: str) -> list[str]:
        return ["ip", "netns", "exec", self.namespace, *words]


@contextmanager
def namespaces(count: int) -> Iterator[tuple[Host, list[Host]]]:
    """A hub and `count` hosts on its bridge, with no route anywhere else. Needs root."""
    tag = f"rfrig-{secrets.token_hex(3)}"
    hub, *hosts = (Host(f"{tag}-{n}", f"10.77.0.{n + 1}") for n in range(count + 1))

    def ip(host: Host, *lines: str) -> None:
        command = ["ip", "-n", host.namespace, "-batch", "-"]
        subprocess.run(command, input="\n".join(lines), text=True, check=True)

    with ExitStack() as stack:
        for host in (hub, *hosts):
            subprocess.run(["ip", "netns", "add", host.namespace], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", host.namespace])
        ip(hub, "link add lan type bridge")
        for n, host in enumerate(hosts):
            pair = f"link add port{n} type veth peer name lan netns {host.namespace}"
            ip(hub, pair, f"link set port{n} master lan up")
        for host in (hub, *hosts):
            ip(host, f"address add {host.address}/24 dev lan", "link set lan up", "link set lo up")
        yield hub, hosts


class UdpRelay:
    """Delays, loses and repeats datagrams in both directions, so that some overtake others."""

    def __init__(
        self, target: Address, delay_s: tuple[float, float], loss: float, repeats: float = 0
    ) -> None:
        self._target, self._delay_s, self.loss, self._repeats = target, delay_s, loss, repeats
        self._chance = random.Random(5)
        self._front = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._front.bind((target[0], 0))
        self.address: Address = self._front.getsockname()
        self._closed = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        due: list[tuple[float, bytes, Address]] = []
        askers: dict[bytes, Address] = {}  # by the nonce that an NTP reply echoes
        with self._front as front:
            while not self._closed.is_set():
                wait_s = max(due[0][0] - time.monotonic(), 0) if due else 0.1
                if select.select([front], [], [], wait_s)[0]:
                    packet, sender = front.recvfrom(64)
                    if sender != self._target:
                        askers[packet[40:48]] = sender
                    to = askers[packet[24:32]] if sender == self._target else self._target
                    copies = 1 + (self._chance.random() < self._repeats)
                    for _ in range(copies * (self._chance.random() >= self.loss)):
                        delay_s = self._chance.uniform(*self._delay_s)
                        heapq.heappush(due, (time.monotonic() + delay_s, packet, to))
                while due and due[0][0] <= time.monotonic():
                    front.sendto(*heapq.heappop(due)[1:])

    def close(self) -> None:
        self._closed.set()


class TcpRelay:
    """Passes connections on and keeps what passed. While `cut` is set, everything vanishes."""

    def __init__(self, target: Address) -> None:
        self.cut, self.seen = threading.Event(), bytearray()
        self.cut_after_bytes = float("inf")
        self._target, self._server = target, socket.create_server((target[0], 0))
        self.address: Address = self._server.getsockname()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self._server.accept()[0]
                threading.Thread(target=self._pump, args=[near], daemon=True).start()

    def _pump(self, near: socket.socket) -> None:
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (chunk := source.recv(1 << 16)):
                    return
                if len(self.seen) > self.cut_after_bytes:
                    self.cut.set()
                if not self.cut.is_set():
                    self.seen += chunk
                    (far if source is near else near).sendall(chunk)

    def close(self) -> None:
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()


if __name__ == "__main__":
    from rfsync import SteadyUnixClock, TimeServer

    os.nice(-20)  # a cable does not wait for the processor
    server = TimeServer(SteadyUnixClock(), sys.argv[1])
    print(UdpRelay(server.address, (0.001, 0.003), loss=0.01).address[1], flush=True)
    sys.stdin.read()
