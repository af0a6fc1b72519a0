"""Nodes that run as threads of the test, which start at once."""

import json
import queue
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rfcapture import Study
from rfcapture.keys import load_keys
from rfcapture.node.daemon import serve
from rfrig.wiring import make_node
from tools.benchmarks.capture_rigs import replay_study, with_hosts


@dataclass
class ThreadRig:
    study: Study
    rendering: Path
    addresses: dict

    def held(self, node):
        """The stream folders on a node's disk."""
        return sorted((self.rendering.parent / "hosts" / node).glob("takes/*/[!.]*/"))


@contextmanager
def thread_rig(folder, cameras=2, radars=0):
    study, rendering = replay_study(folder, cameras, radars)
    quit_, threads, addresses = threading.Event(), [], {}
    try:
        for name in study.rig.nodes:
            node, port = make_node(name, folder / "hosts" / name, rendering), queue.Queue()
            arguments = node, load_keys(study.root / "rig.key"), "127.0.0.1", 0, port.put, quit_
            threads.append(threading.Thread(target=serve, args=arguments))
            threads[-1].start()
            addresses[name] = "127.0.0.1", port.get(timeout=60)
        yield ThreadRig(with_hosts(study, addresses), rendering, addresses)
    finally:
        quit_.set()
        for thread in threads:
            thread.join()


def report(result):
    """The health of the one take in a command's --json output."""
    (health,) = json.loads(result.stdout)["takes"]
    return health


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def frames_seen(running, name):
    status = running.statuses.get(running.manifest.expected[name], (0, {"streams": {}}))[1]
    return status["streams"].get(name, {"frames": 0})["frames"]


def during(action):
    """An operator that does `action(running)` once all devices deliver."""

    @contextmanager
    def operator(running):
        wait_until(lambda: all(frames_seen(running, n) for n in running.manifest.expected))
        action(running)
        yield

    return operator
