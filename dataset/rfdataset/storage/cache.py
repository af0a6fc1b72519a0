"""A folder of downloaded rows, which stays under a size."""

import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from rfcore.errors import InputError
from rfcore.scratch import scratch_path

DEFAULT_GB = 10.0
_SLACK = 0.05  # of the size: what a process adds before it looks at the folder again


class Cache:
    def __init__(self) -> None:
        default = platformdirs.user_cache_path("rfrig") / "datasets"
        self.folder = Path(os.environ.get("RFRIG_CACHE", default)) / "rows"
        try:
            self.most_bytes = 1e9 * float(size := os.environ.get("RFRIG_CACHE_GB", DEFAULT_GB))
        except ValueError as error:
            raise InputError(f"RFRIG_CACHE_GB is '{size}'. Give a number, such as 50.") from error
        self._room_bytes = 0.0

    def keep(self, file: str, content: memoryview) -> None:
        """Store it if that is possible. Whoever reads it must expect that it has gone."""
        if len(content) > _SLACK * self.most_bytes:
            return
        with suppress(OSError):
            if self._room_bytes < len(content):
                self._room_bytes = _SLACK * self.most_bytes
                self._trim()
            self._room_bytes -= len(content)
            (path := Path(file)).parent.mkdir(parents=True, exist_ok=True)
            (partial := scratch_path(path.parent, "row")).write_bytes(content)
            partial.replace(path)

    def _trim(self) -> None:
        """Delete the oldest files, leaving room for several processes' slack."""
        files = []
        for file in self.folder.glob("*/[!.]*"):
            with suppress(FileNotFoundError):
                files.append(((status := file.stat()).st_mtime_ns, status.st_size, file))
        excess = sum(size for _, size, _ in files) - (1 - 4 * _SLACK) * self.most_bytes
        for _, size, file in sorted(files):
            if excess > 0:
                file.unlink(missing_ok=True)
                excess -= size
