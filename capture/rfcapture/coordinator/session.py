"""The coordinator's hold on a rig: its links to the nodes and its time server."""

import socket
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TypeVar

import numpy as np
from filelock import FileLock, Timeout

from rfcapture.keys import KEY_FILE, load_keys
from rfcapture.node.local import REAL_DEVICES, local_nodes
from rfcapture.protocol import BusyError, Link, UnreachableError
from rfcapture.study import Study
from rfcore.errors import RigError
from rfcore.files import fingerprint
from rfsync import SteadyUnixClock, TimeClient, TimeServer

T = TypeVar("T")
NTP_PORT = 123
HEARTBEAT_S = 4.0


class Session:
    def __init__(self, study: Study, stack: ExitStack) -> None:
        self.study = study
        self.links: dict[str, Link] = {}  # the nodes that answered
        self.absent: dict[str, str] = {}  # why each other node did not
        self._stack = stack
        self._clock = SteadyUnixClock()
        self._servers: dict[str, TimeServer] = {}
        self._time: TimeClient | None = None

    def each(
        self, work: Callable[[Link], T], names: Iterable[str] | None = None
    ) -> tuple[dict[str, T], dict[str, Exception]]:
        """Do `work` with all nodes at once. Gives the results, and the expected failures."""
        results: dict[str, T] = {}
        errors: dict[str, Exception] = {}

        def attempt(name: str) -> None:
            try:
                results[name] = work(chosen[name])
            except Exception as error:
                errors[name] = error

        chosen = {n: link for n, link in self.links.copy().items() if names is None or n in names}
        # Daemon threads, not a pool: Ctrl-C must not wait for a node that is silent.
        threads = [threading.Thread(target=attempt, args=[name], daemon=True) for name in chosen]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        for error in errors.values():
            if not isinstance(error, RigError | OSError):
                raise error
        return (
            {name: results[name] for name in chosen if name in results},
            {name: errors[name] for name in chosen if name in errors},
        )

    def share_time(self) -> None:
        """Have every node query the time server, which is this process unless one is named."""
        config = self.study.rig.time
        if config.server:
            server = config.server, config.port or NTP_PORT
            self._time = self._stack.enter_context(closing(TimeClient(self._clock, server)))
            servers = dict.fromkeys(self.links, server)
        else:
            servers = {name: self._server_for(link) for name, link in self.links.items()}
        self.each(
            lambda link: link.ask("follow", host=servers[link.name][0], port=servers[link.name][1])
        )

    def now_ns(self) -> int:
        """Reference time."""
        now_ns = self._clock.now_ns()
        if self._time is None:
            return now_ns
        if not (fit := self._time.fit()):
            raise RigError(f"The time server {self._time.server[0]} does not answer this machine.")
        return int(fit.to_reference(np.array([now_ns]))[0])

    def _server_for(self, link: Link) -> tuple[str, int]:
        """A server on the one address by which this machine reaches that node."""
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
            route.connect((link.host, link.port))  # sends nothing
            host = route.getsockname()[0]
        if host not in self._servers:
            server = TimeServer(self._clock, host, self.study.rig.time.port or 0)
            self._servers[host] = self._stack.enter_context(closing(server))
        return self._servers[host].address


@contextmanager
def connect(
    study: Study, nodes: Iterable[str], launcher: Sequence[str] = REAL_DEVICES
) -> Iterator[Session]:
    """Claim these nodes, starting those that belong on this machine."""
    configs = {name: config for name, config in study.rig.nodes.items() if name in nodes}
    keys = load_keys(study.root / KEY_FILE)
    study.nodes_dir.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(study.nodes_dir / ".lock", timeout=0))
        except Timeout as error:
            raise BusyError(
                f"Another rfcapture command is using the rig of {study.root}. Wait until it ends."
            ) from error
        session, ports = Session(study, stack), {}
        if local := [name for name, config in configs.items() if config.host is None]:
            started = local_nodes(local, study.nodes_dir, study.root / KEY_FILE, launcher)
            ports = stack.enter_context(started)
        # The lock makes this the study's only coordinator, so it may take over from a killed one.
        name = f"{socket.gethostname()}:{study.root}"
        owner = {"id": fingerprint(name, uuid.getnode()), "name": name}
        for name, config in configs.items():
            if config.host == "":
                session.absent[name] = "its host is empty in rig.toml. Fill it in."
                continue
            link = Link(name, config.host or "127.0.0.1", ports.get(name, config.port), keys, owner)
            session.links[name] = stack.enter_context(closing(link))
        stack.callback(session.each, lambda link: link.ask("leave", 1.0))
        _greet(session)
        stack.enter_context(_heartbeat(session))
        yield session


def _greet(session: Session) -> None:
    def hello(link: Link) -> None:
        try:
            link.ask("ping")
        except UnreachableError as error:
            raise RigError(_why_silent(link)) from error

    errors = session.each(hello)[1]
    for name, error in errors.items():
        del session.links[name]
        session.absent[name] = str(error)
    for name, error in errors.items():
        if isinstance(error, BusyError):
            raise BusyError(f"Another coordinator has node {name}: {error}. Wait until it is done.")


def _why_silent(link: Link) -> str:
    address = f"{link.host}:{link.port}"
    try:
        socket.create_connection((link.host, link.port), timeout=2).close()
    except OSError as error:
        return (
            f"{address} cannot be reached ({error.strerror or error}). "
            "Check that the host is up and runs `rfcapture node`."
        )
    return (
        f"{address} listens and does not answer, as a node with another key would. "
        "Run `rfcapture install`."
    )


@contextmanager
def _heartbeat(session: Session) -> Iterator[None]:
    """Keep the claim on quick nodes while slow ones are being set up or emptied."""
    over = threading.Event()

    def beat() -> None:
        while not over.wait(HEARTBEAT_S):
            session.each(lambda link: over.is_set() or link.ask("ping", 1.0))

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        over.set()
