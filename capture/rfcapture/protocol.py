"""The link between coordinator and node: JSON requests over ZeroMQ, under CURVE.

Every request can be repeated safely, so the only remedy for a lost one is to send it again. Slow
work is a job: the node answers "pending" until a repeat of the request finds it done.
"""

import json
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import zmq
from zmq.auth.thread import ThreadAuthenticator

from rfcapture.keys import Keys
from rfcore.errors import RigError
from rfcore.files import plain

VERSION = version("rfrig")
CHUNK_BYTES = 4 << 20
MAX_MESSAGE_BYTES = 2 * CHUNK_BYTES
ANSWER_S = 3.0  # before a request is sent again
PATIENCE_S = 10.0  # of silence, before a node counts as unreachable
JOB_S = 900.0  # setting up a cascade takes minutes when it needs retries

Message = dict[str, Any]


class UnreachableError(RigError):
    """A node does not answer."""


class BusyError(RigError):
    """Another coordinator has the rig."""


def encode(message: Message) -> bytes:
    return json.dumps(message, default=plain).encode()


def disk_id(folder: Path) -> str:
    """The same for two folders that share free space, on whichever hosts they are asked for."""
    boot = Path("/proc/sys/kernel/random/boot_id")  # cloned SD cards share their host name
    host = boot.read_text().strip() if boot.exists() else socket.gethostname()
    return f"{host}:{folder.stat().st_dev}"


@contextmanager
def listening(keys: Keys, host: str, port: int) -> Iterator[tuple[zmq.Socket, int]]:
    """A node's socket and its port. Only the holder of the coordinator's key gets through."""

    class OnlyCoordinator:
        @staticmethod
        def callback(domain: str, key: bytes) -> bool:
            return secrets.compare_digest(key, keys.coordinator_public)

    with zmq.Context() as context:
        guard = ThreadAuthenticator(context)
        guard.start()
        try:
            guard.configure_curve_callback("rfrig", OnlyCoordinator)
            with context.socket(zmq.REP) as server:
                server.curve_server, server.curve_secretkey = True, keys.node_secret
                server.zap_domain, server.maxmsgsize = b"rfrig", MAX_MESSAGE_BYTES
                server.linger = 200
                try:
                    server.bind(f"tcp://{host}:{port or '*'}")
                except zmq.ZMQError as error:
                    raise RigError(
                        f"Cannot listen on {host}:{port}: {error.strerror}. "
                        "Stop the node that runs there, or choose another with --port."
                    ) from error
                yield server, int(server.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])
        finally:
            guard.stop()


class Link:
    """The coordinator's end. Any thread may use it."""

    def __init__(self, name: str, host: str, port: int, keys: Keys, owner: Message) -> None:
        self.name, self.host, self.port = name, host, port
        self._keys, self._owner = keys, owner
        self._socket: zmq.Socket | None = None
        self._lock = threading.Lock()
        self._closed = False

    def ask(self, op: str, patience_s: float | None = None, **arguments: Any) -> Message:
        """One request that the node answers at once. Attached bytes come as `["data"]`."""
        request = encode({"op": op, "owner": self._owner, "version": VERSION, **arguments})
        deadline = time.monotonic() + (PATIENCE_S if patience_s is None else patience_s)
        while not (parts := self._round_trip(request, min(deadline - time.monotonic(), ANSWER_S))):
            if time.monotonic() >= deadline or self._closed:
                raise UnreachableError(f"no answer from {self.host}:{self.port}")
        reply: Message = json.loads(parts[0])
        if "error" in reply:
            raise (BusyError if reply.get("busy") else RigError)(reply["error"])
        return {**reply, "data": parts[1]} if len(parts) > 1 else reply

    def run(self, op: str, within_s: float = JOB_S, **arguments: Any) -> Any:
        """The result of a job on the node."""
        job, deadline = secrets.token_hex(8), time.monotonic() + within_s
        while "result" not in (reply := self.ask(op, job=job, arguments=arguments)):
            if time.monotonic() > deadline:
                raise RigError(f"'{op}' is not done after {within_s:g} s. Restart the node.")
        return reply["result"]

    def close(self) -> None:
        self._closed = True
        with self._lock:
            self._hang_up()

    def _round_trip(self, request: bytes, wait_s: float) -> list[bytes] | None:
        with self._lock:
            if self._closed:
                return None
            try:
                link = self._socket = self._socket or self._connect()
                link.send(request)
                if link.poll(int(max(wait_s, 0.05) * 1000)):
                    return link.recv_multipart()
            except zmq.ZMQError as error:
                self._hang_up()
                raise UnreachableError(f"{self.host}:{self.port}: {error.strerror}") from error
            self._hang_up()  # a new connection is back sooner after a partition than an old one
            return None

    def _connect(self) -> zmq.Socket:
        link: zmq.Socket = zmq.Context.instance().socket(zmq.REQ)
        link.linger, link.maxmsgsize, link.sndtimeo = 0, MAX_MESSAGE_BYTES, int(ANSWER_S * 1000)
        link.curve_publickey = self._keys.coordinator_public
        link.curve_secretkey = self._keys.coordinator_secret or self._keys.node_secret
        link.curve_serverkey = zmq.curve_public(self._keys.node_secret)
        link.connect(f"tcp://{self.host}:{self.port}")
        return link

    def _hang_up(self) -> None:
        if self._socket is not None:
            self._socket.close()
        self._socket = None
