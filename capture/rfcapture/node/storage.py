"""The takes on a node's disk. A stream leaves only when its copy's checksums are shown.

takes/<uid>/devices.json    the specs, from which a driver can be built again
takes/<uid>/.started        without it, nothing was recorded that is to be kept
takes/<uid>/<stream>/       as in the finished take
takes/<uid>/.<stream>.done  the driver has finished the stream
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from rfcapture.protocol import CHUNK_BYTES, Message
from rfcapture.rig import NAME
from rfcapture.streamfiles import CHECKSUMS_FILE
from rfcore.errors import RigError
from rfcore.files import file_sha256, write_json
from rfcore.text import read_json

SPECS_FILE = "devices.json"
STARTED_FILE = ".started"

Checksums = dict[str, dict[str, int | str]]  # "bytes" and "sha256", by relative path


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise RigError(f"{name!r} is not the name of a take or a device.")
    return name


def files_in(folder: Path) -> list[Path]:
    """Visible plain files at any depth. Links could lead outside the node's folder."""
    return sorted(
        path
        for root, _, names in os.walk(folder)
        for path in (Path(root, name) for name in names if not name.startswith("."))
        if path.is_file() and not path.is_symlink()
    )


def flush_to_disk(paths: list[Path]) -> None:
    """Make files, or the entries of folders, outlast a power cut."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def stream_folder(node_folder: Path, uid: str, name: str) -> Path:
    return node_folder / "takes" / checked_name(uid) / checked_name(name)


class Storage:
    def __init__(self, node_folder: Path) -> None:
        self._node_folder = node_folder
        self._folder = node_folder / "takes"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._sealed: dict[tuple[str, str], Checksums] = {}

    def folder(self, uid: str, name: str) -> Path:
        return stream_folder(self._node_folder, uid, name)

    def begin(self, uid: str, specs: dict[str, Message]) -> None:
        take = self._folder / checked_name(uid)
        take.mkdir(mode=0o700)  # fails rather than record over a take
        write_json(take / SPECS_FILE, specs)

    def mark_started(self, uid: str) -> None:
        (self._folder / uid / STARTED_FILE).touch()

    def started(self, uid: str) -> bool:
        return (self._folder / checked_name(uid) / STARTED_FILE).exists()

    def spec(self, uid: str, name: str) -> Message:
        spec: Message = read_json(self.folder(uid, name).with_name(SPECS_FILE))[name]
        return spec

    def done_marker(self, uid: str, name: str) -> Path:
        return self.folder(uid, name).with_name(f".{name}.done")

    def held(self) -> dict[str, list[str]]:
        """The streams of each take."""
        takes = (take for take in self._folder.glob("[!.]*") if take.is_dir())
        return {take.name: [s.name for s in take.glob("[!.]*") if s.is_dir()] for take in takes}

    def seal(self, uid: str, name: str) -> Checksums:
        """List a finished stream's files. Nothing is written, so a full disk can be emptied."""
        if (uid, name) not in self._sealed:
            folder = self.folder(uid, name)
            self._sealed[uid, name] = {
                path.relative_to(folder).as_posix(): {
                    "bytes": path.stat().st_size,
                    "sha256": file_sha256(path),
                }
                for path in files_in(folder)
                if path.name != CHECKSUMS_FILE
            }
        return self._sealed[uid, name]

    def read(self, uid: str, name: str, file: str, offset: int) -> bytes:
        if file not in self._sealed.get((uid, name), {}):
            raise RigError(f"{file!r} is not a file of {name} that is ready to be fetched.")
        with (self.folder(uid, name) / file).open("rb") as source:
            source.seek(offset)
            return source.read(CHUNK_BYTES)

    def release(self, uid: str, name: str, checksums: Checksums) -> None:
        folder = self.folder(uid, name)
        if folder.exists():
            if checksums != self.seal(uid, name):
                raise RigError(f"the copy of {name} differs from the node's, which is kept.")
            # Renamed first: half a stream must never be taken for a whole one.
            shutil.rmtree(folder.rename(folder.with_name(f".{name}.released")))
        self._sealed.pop((uid, name), None)
        if not any(path.is_dir() for path in folder.parent.glob("[!.]*")):
            self.discard(uid)

    def discard(self, uid: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._folder / checked_name(uid))
