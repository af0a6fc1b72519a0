"""Nodes on the coordinator's machine, which live as long as its command.

One process imports what they need and forks them, so that 15 nodes start as fast as one and
share its memory. They end in good order when the coordinator's pipe closes, even if it is killed.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from rfcapture.keys import load_keys
from rfcapture.node.daemon import quit_on_signals, serve
from rfcapture.node.jobs import Node
from rfcore.errors import RigError

REAL_DEVICES = ("rfcapture.node",)
"""A launcher is a module that calls `fork_nodes`, then its arguments."""

LOG_FILE = "log.txt"
HANDOVER_S = 90  # the nodes of a killed coordinator may still be stopping their devices


@contextmanager
def local_nodes(
    names: Sequence[str], folder: Path, key_file: Path, launcher: Sequence[str]
) -> Iterator[dict[str, int]]:
    """Run these nodes on loopback, each in its own part of `folder`, and give their ports."""
    order = {"names": list(names), "folder": str(folder), "key_file": str(key_file)}
    with (
        (folder / LOG_FILE).open("w") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", *launcher],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # forking needs a single thread
            start_new_session=True,  # Ctrl-C is for the coordinator, which then stops the take
        ) as process,
    ):
        assert process.stdin and process.stdout
        print(json.dumps(order), file=process.stdin, flush=True)
        ports = {name: int(port) for name, port in map(str.split, process.stdout)}
        if len(ports) < len(names):
            last_line = (folder / LOG_FILE).read_text().strip().rpartition("\n")[2]
            raise RigError(f"A local node did not start: {last_line} (see {folder / LOG_FILE}).")
        yield ports


def fork_nodes(make_node: Callable[[str, Path], Node]) -> None:
    """The main function of a launcher."""
    order = json.loads(sys.stdin.readline())
    keys = load_keys(Path(order["key_file"]))
    logging.basicConfig(format="%(asctime)s %(process)d %(message)s")

    def announce(name: str, port: int) -> None:
        os.write(1, f"{name} {port}\n".encode())
        os.dup2(2, 1)

    def watch_coordinator(quit_: threading.Event) -> None:
        os.read(0, 1)
        quit_.set()

    for name in order["names"]:
        if os.fork() == 0:
            quit_ = quit_on_signals()
            threading.Thread(target=watch_coordinator, args=[quit_], daemon=True).start()
            node = make_node(name, Path(order["folder"], name))
            serve(node, keys, "127.0.0.1", 0, partial(announce, name), quit_, HANDOVER_S)
            os._exit(0)  # all is closed; tearing down 15 interpreters would only cost time
    os.dup2(2, 1)
    with suppress(ChildProcessError):
        while True:
            os.wait()
