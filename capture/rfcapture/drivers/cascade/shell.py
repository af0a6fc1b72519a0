"""What the driver asks of the Linux on a cascade's recorder board, and how ssh does it."""

import shlex
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from rfcore.errors import RigError

_CHUNK_BYTES = 1 << 20
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=5",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "StrictHostKeyChecking=accept-new",
    "LogLevel=ERROR",
    # The board's dropbear knows nothing newer.
    "HostKeyAlgorithms=+ssh-rsa",
    "KexAlgorithms=+diffie-hellman-group14-sha1",
)


class UnreachableError(RigError):
    """The shell failed, which says nothing about the recording."""


@dataclass(frozen=True)
class Blocks:
    """`count` blocks of a file on the board's SSD, from block `first` on."""

    capture: str
    file: str
    block_bytes: int
    first: int
    count: int


class BoardShell(Protocol):
    """Every method raises `UnreachableError` when the board cannot be reached."""

    @property
    def parallel_copies(self) -> int: ...

    def sizes(self, capture: str) -> dict[str, int]:
        """Bytes of each file in a capture; nothing if there is no such capture."""

    def read(self, blocks: Blocks) -> Iterator[bytes]:
        """The blocks, or as much of them as the file holds."""

    def md5(self, blocks: Blocks) -> str:
        """The digest of the blocks, computed on the board."""

    def remove(self, capture: str, file: str = "") -> None:
        """Delete one file, or the whole capture."""

    def free_bytes(self) -> int: ...

    def boot_id(self) -> str:
        """Differs after every power cycle."""

    def journal(self) -> str:
        """The latest lines of `journalctl -o short-monotonic`."""

    def uptime(self) -> AbstractContextManager[Callable[[], str]]:
        """A function that reads /proc/uptime, in as short a round trip as the link allows."""


@dataclass(frozen=True)
class SshShell:
    """Runs only what every busybox has: `head -c` and `stat` may be missing."""

    address: str
    port: int = 22
    user: str = "root"
    ssd: str = "/mnt/ssd"
    options: Sequence[str] = ()  # `-o` options, which win over the driver's own
    parallel_copies: int = 4  # one connection gets a third of what the board can send

    def sizes(self, capture: str) -> dict[str, int]:
        folder = self._path(capture)
        listing = self._run(f"if [ -d {folder} ]; then ls -ln {folder}; fi")
        rows = [line.split() for line in listing.splitlines() if line.startswith("-")]
        return {row[-1]: int(row[4]) for row in rows}

    def read(self, blocks: Blocks) -> Iterator[bytes]:
        with self._session(self._dd(blocks)) as ssh:
            assert ssh.stdout
            while chunk := ssh.stdout.read(_CHUNK_BYTES):
                yield chunk

    def md5(self, blocks: Blocks) -> str:
        return self._run(f"{self._dd(blocks)} | md5sum").split()[0]

    def remove(self, capture: str, file: str = "") -> None:
        self._run(f"rm -rf {self._path(capture, file)}")

    def free_bytes(self) -> int:
        return int(self._run(f"df -k {shlex.quote(self.ssd)}").split()[-3]) * 1024

    def boot_id(self) -> str:
        return self._run("read id </proc/sys/kernel/random/boot_id; echo $id").strip()

    def journal(self) -> str:
        return self._run("journalctl -n 400 --no-pager -o short-monotonic")

    @contextmanager
    def uptime(self) -> Iterator[Callable[[], str]]:
        # Shell built-ins only: starting a program would cost milliseconds on the board.
        with self._session("while read _; do read up </proc/uptime; echo $up; done") as ssh:

            def ask() -> str:
                assert ssh.stdin and ssh.stdout
                ssh.stdin.write(b"\n")
                if not (line := ssh.stdout.readline()):
                    raise BrokenPipeError
                return line.decode()

            yield ask

    def _path(self, capture: str, file: str = "") -> str:
        if not capture.replace("-", "_").isidentifier():
            raise ValueError(f"{capture!r} is not the name of a capture")
        return shlex.quote(f"{self.ssd}/{capture}/{file}")

    def _dd(self, blocks: Blocks) -> str:
        return (
            f"dd if={self._path(blocks.capture, blocks.file)} bs={blocks.block_bytes} "
            f"skip={blocks.first} count={blocks.count}"
        )

    def _run(self, command: str) -> str:
        with self._session(command) as ssh:
            assert ssh.stdout
            return ssh.stdout.read().decode(errors="replace")

    @contextmanager
    def _session(self, command: str) -> Iterator[subprocess.Popen[bytes]]:
        options = [f"-o{option}" for option in (*self.options, *_OPTIONS)]
        words = ["ssh", "-T", *options, "-p", str(self.port), "-l", self.user, "--", self.address]
        pipe = subprocess.PIPE
        try:
            ssh = subprocess.Popen(
                [*words, command],
                bufsize=0,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,  # Ctrl-C ends the take, not the copy of it
            )
        except FileNotFoundError as error:
            raise RigError("A cascade needs the ssh program. Install openssh-client.") from error
        with ssh:
            try:
                yield ssh
                hung_up = False
            except BrokenPipeError:
                hung_up = True
            except BaseException:
                ssh.kill()
                raise
            said = ssh.communicate()[1].decode(errors="replace").strip()
        if ssh.returncode or hung_up:
            raise UnreachableError(
                f"`{command}` failed on {self.user}@{self.address}: {said or 'no reason given'}. "
                "Check the board's power, cable and address. The node's own port needs an address "
                "on the board's subnet."
            )
