"""Keeping the networks' run times from writing to the terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path


@contextmanager
def without_native_log() -> Iterator[None]:
    """LiteRT and mediapipe announce themselves on descriptor 2, and have no setting to stop it."""
    sys.stderr.flush()
    on_terminal = sys.stderr.isatty()
    with os.fdopen(os.dup(2), "w") as saved, Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            with redirect_stderr(saved if on_terminal else sys.stderr):  # for progress bars
                yield
        finally:
            os.dup2(saved.fileno(), 2)
