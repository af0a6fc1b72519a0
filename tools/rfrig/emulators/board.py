"""The Linux side of an emulated cascade: its SSD and journal in a folder, and its two clocks."""

import hashlib
import shutil
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from rfcapture.drivers.cascade.shell import Blocks

_SSD_BYTES = 470 * 10**9


@dataclass(frozen=True)
class BoardClocks:
    """As functions of the machine's true monotonic time."""

    uptime_ahead_ns: int
    drift: float
    timer_behind_ns: int  # the recorder's timer against the uptime
    journal_delay_ns: int  # of the quickest line

    @classmethod
    def of(cls, name: str) -> Self:
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        ahead, drift, behind, delay = rng.uniform((1e11, -5e-5, 1e9, 1e6), (1e12, 5e-5, 5e9, 3e6))
        return cls(round(ahead), float(drift), round(behind), round(delay))

    def uptime_ns(self, monotonic_ns: int) -> int:
        return self.uptime_ahead_ns + monotonic_ns + round(monotonic_ns * self.drift)

    def timer_ns(self, monotonic_ns: int) -> int:
        return self.uptime_ns(monotonic_ns) - self.timer_behind_ns


@dataclass(frozen=True)
class LocalShell:
    """The driver's `BoardShell` with no ssh, so that the simulated rig needs no server."""

    folder: Path
    clocks: BoardClocks
    parallel_copies: int = 1  # the SSD and the node share one disk: hold one file twice at most

    @property
    def ssd(self) -> Path:
        return self.folder / "ssd"

    @property
    def journal_path(self) -> Path:
        return self.folder / "journal.txt"

    def sizes(self, capture: str) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in (self.ssd / capture).glob("*")}

    def read(self, blocks: Blocks) -> Iterator[bytes]:
        left = blocks.count * blocks.block_bytes
        with (self.ssd / blocks.capture / blocks.file).open("rb") as file:
            file.seek(blocks.first * blocks.block_bytes)
            while chunk := file.read(min(left, 1 << 20)):
                left -= len(chunk)
                yield chunk

    def md5(self, blocks: Blocks) -> str:
        digest = hashlib.md5()
        for chunk in self.read(blocks):
            digest.update(chunk)
        return digest.hexdigest()

    def remove(self, capture: str, file: str = "") -> None:
        if file:
            (self.ssd / capture / file).unlink(missing_ok=True)
        else:
            shutil.rmtree(self.ssd / capture, ignore_errors=True)

    def free_bytes(self) -> int:
        captures = [folder.name for folder in self.ssd.glob("*")]
        return _SSD_BYTES - sum(sum(self.sizes(capture).values()) for capture in captures)

    def boot_id(self) -> str:
        return self._boot_path.read_text() if self._boot_path.exists() else "first"

    def power_cycle(self) -> None:
        self._boot_path.write_text(str(uuid.uuid4()))

    @property
    def _boot_path(self) -> Path:
        return self.folder / "boot_id"

    def journal(self) -> str:
        return self.journal_path.read_text() if self.journal_path.exists() else ""

    @contextmanager
    def uptime(self) -> Iterator[Callable[[], str]]:
        def ask() -> str:
            time.sleep(1e-4)
            ticks = self.clocks.uptime_ns(time.monotonic_ns()) // 10_000_000
            return f"{ticks // 100}.{ticks % 100:02d} 0.00\n"

        yield ask
