"""One process per board around the `mmwcas` extension, whose state is global.

A failed set-up step ends that process. If the node dies instead, the worker stops the chirps and
de-arms the recorder, so that the board still writes its index.
"""

import importlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rfcore.errors import RigError

FORK = "https://github.com/samxu29/mmwave-cli"
COMMIT = "c3c48748aa1b69949e7330bacc999eed5fb34cb9"
_LOG_TAIL_BYTES = 16 << 10


class WrongSetupError(RigError):
    """The extension is missing or refuses the call itself, so trying again cannot help."""


class Worker:
    """The node's end: `call("mmw_init", address, port)` runs that function in the process."""

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-m", __name__, module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **environment},
            start_new_session=True,  # Ctrl-C and a killed node must leave it time to de-arm
        )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: str, *arguments: Any, timeout_s: float = 30) -> None:
        """Raise `RigError` unless the function returns 0 in time."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with suppress(BrokenPipeError):  # the missing reply reports it
            requests.write(json.dumps([function, arguments]).encode() + b"\n")
            requests.flush()
        if not select.select([replies], [], [], timeout_s)[0]:
            self._process.kill()
            self._process.wait()
            raise RigError(f"{function} did not return in {timeout_s:g} s{self._last_words()}")
        if not (line := replies.readline()):
            code = self._process.wait()
            raise RigError(f"{function} ended its process with status {code}{self._last_words()}")
        reply = json.loads(line)
        if "error" in reply:
            raise WrongSetupError(
                f"{function} cannot be called: {reply['error']}. {_how_to_build()}"
            )
        if "Exception ignored" in self.output():
            raise WrongSetupError(
                f"{function} failed unnoticed{self._last_words()}, as mmwcas was built with a "
                f"Cython before 3. {_how_to_build()}"
            )
        if reply["status"]:
            raise RigError(f"{function} returned {reply['status']}{self._last_words()}")

    def output(self) -> str:
        """The end of what the extension has printed."""
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_TAIL_BYTES, max(0, size - _LOG_TAIL_BYTES))
        return tail.decode(errors="replace")

    def close(self) -> None:
        try:
            self._process.communicate(timeout=30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
        self._log.close()

    def _last_words(self) -> str:
        lines = self.output().strip().splitlines()
        return f" ({' '.join(lines[-1].split())})" if lines else ""


def _how_to_build() -> str:
    headers = Path(sysconfig.get_path("include"), "Python.h")
    present = {
        "git": shutil.which("git"),
        "gcc": shutil.which("gcc"),
        "python3-dev": headers.exists(),
    }
    missing = " and ".join(name for name, found in present.items() if not found)
    return (
        f"Build commit {COMMIT[:7]} of {FORK} with Cython 3 into {sys.executable}, as the manual "
        f"says.{f' The node lacks {missing} for that.' * bool(missing)}"
    )


def serve(module: str) -> None:
    """The worker's end: answer calls until the node hangs up."""
    replies = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # the extension prints, and that must not mix with the replies
    # A service manager signals every process of the node; this one follows when the node has gone.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    armed = False
    try:
        for line in sys.stdin:
            function, arguments = json.loads(line)
            try:
                reply = {"status": getattr(importlib.import_module(module), function)(*arguments)}
            except (ImportError, AttributeError, TypeError, ValueError) as error:
                reply = {"error": str(error)}
            else:
                armed = {"mmw_arming_tda": True, "mmw_dearming_tda": False}.get(function, armed)
            replies.write(json.dumps(reply).encode() + b"\n")
    finally:
        if armed:
            extension = importlib.import_module(module)
            extension.mmw_stop_frame()
            extension.mmw_dearming_tda()


if __name__ == "__main__":
    serve(sys.argv[1])
