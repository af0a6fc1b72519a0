"""The node's main loop: requests in, answers out, for one coordinator at a time."""

import json
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from filelock import FileLock, Timeout

from rfcapture.keys import Keys
from rfcapture.node.devices import explained
from rfcapture.node.jobs import JOBS, Node
from rfcapture.protocol import VERSION, Message, encode, listening
from rfcore.errors import RigError

LEASE_S = 15.0  # a coordinator that is silent for this long has left
KEPT_JOBS = 64  # finished ones, for requests that are repeated


class Desk:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._worker = ThreadPoolExecutor(1)
        self._jobs: dict[str, Future[object]] = {}
        self._owner: Message | None = None
        self._heard = 0.0

    def answer(self, raw: bytes) -> list[bytes]:
        try:
            request = json.loads(raw)
            if refusal := self._refusal(request):
                return [encode(refusal)]
            self._owner, self._heard = request["owner"], time.monotonic()
            if request["op"] == "read":
                return [b"{}", self._node.storage.read(**request["arguments"])]
            if request["op"] == "peek":
                return self._node.peek(request["name"], request["seen"])
            return [encode(self._reply(request))]
        except Exception as error:
            return [encode({"error": explained(error)})]

    def tidy(self) -> None:
        if time.monotonic() - self._heard > LEASE_S and not self._node.recording:
            self._leave()

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self._node.close()

    def _refusal(self, request: Message) -> Message | None:
        if request["version"] != VERSION:
            return {
                "error": f"it runs rfrig {VERSION} and the coordinator {request['version']}. "
                "Run `rfcapture install`."
            }
        owner = self._owner
        if (
            owner
            and owner["id"] != request["owner"]["id"]
            and time.monotonic() < self._heard + LEASE_S
        ):
            return {"error": f"it is in use by {owner['name']}", "busy": True}
        return None

    def _reply(self, request: Message) -> Message:
        op = request["op"]
        if op in JOBS:
            return self._job(request["job"], getattr(self._node, op), request["arguments"])
        if op == "status":
            return self._node.status()
        if op == "leave":
            self._leave()
        elif op == "follow":
            self._node.follow((request["host"], request["port"]))
        elif op != "ping":
            raise RigError(f"there is no request {op!r}")
        return {}

    def _job(self, job: str, work: Callable[..., object], arguments: Message) -> Message:
        if job not in self._jobs:
            self._jobs[job] = self._worker.submit(work, **arguments)
            if len(self._jobs) > KEPT_JOBS:
                del self._jobs[next(iter(self._jobs))]
        done, _ = wait([self._jobs[job]], timeout=0.3)
        return {"result": self._jobs[job].result()} if done else {"pending": True}

    def _leave(self) -> None:
        self._owner = None
        self._node.follow(None)


def serve(
    node: Node,
    keys: Keys,
    host: str,
    port: int,
    listening_on: Callable[[int], None],
    quit_: threading.Event,
    wait_s: float = 0,
) -> None:
    """Serve until `quit_` is set, then stop any take in good order.

    `wait_s` is how long to wait for an earlier node to leave the folder.
    """
    lock = FileLock(node.folder / ".lock")
    try:
        lock.acquire(timeout=wait_s)
    except Timeout as error:
        raise RigError(f"Another node uses {node.folder}. Stop it, or use --folder.") from error
    desk = Desk(node)
    try:
        with listening(keys, host, port) as (server, bound_port):
            listening_on(bound_port)
            while not quit_.is_set():
                if server.poll(100):
                    server.send_multipart(desk.answer(server.recv_multipart()[0]))
                desk.tidy()
    finally:
        desk.close()
        lock.release()


def quit_on_signals() -> threading.Event:
    """An event that Ctrl-C, a hang-up or systemd's stop sets."""
    quit_ = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: quit_.set())
    return quit_
