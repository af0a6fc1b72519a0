"""Bringing streams from the nodes into their takes, with resume and checksums."""

import math
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from rfcapture.coordinator.session import Session
from rfcapture.manifest import STREAMS_FOLDER, read_manifest
from rfcapture.node.storage import Checksums, flush_to_disk, stream_folder
from rfcapture.protocol import Link, UnreachableError, disk_id
from rfcapture.streamfiles import CHECKSUMS_FILE
from rfcapture.take import take_id
from rfcore.errors import RigError
from rfcore.files import file_sha256, write_json
from rfcore.progress import progress
from rfcore.text import read_json

INCOMING_FOLDER = ".incoming"


def fetch_streams(session: Session, takes: Sequence[Path]) -> list[str]:
    """Fetch what the nodes hold of these takes, and complete those that are then whole.

    Gives the reasons why streams are still missing. One that fails does not hold up the others.
    """
    manifests = {folder: read_manifest(folder) for folder in takes}
    problems: list[str] = []

    def empty(link: Link) -> None:
        held = link.run("held")
        for folder, manifest in manifests.items():
            for name in (name for name, node in manifest.expected.items() if node == link.name):
                try:
                    if name in held.get(manifest.uid, ()):
                        _fetch_stream(session, link, manifest.uid, name, folder)
                    elif manifest.state != "complete" and name in manifest.missing(folder):
                        raise RigError(f"node {link.name} holds nothing of it")
                except UnreachableError:
                    raise
                except (RigError, OSError) as error:
                    problems.append(f"{take_id(folder)} {name}: {error}")
                advance(1)

    with progress("Fetching", sum(len(m.expected) for m in manifests.values())) as advance:
        errors = session.each(empty)[1]
    problems += [f"node {node}: {error}" for node, error in errors.items()]
    open_takes = {folder: m for folder, m in manifests.items() if m.state != "complete"}
    awaited = {m.expected[name] for folder, m in open_takes.items() for name in m.missing(folder)}
    for node in sorted(awaited - set(session.links)):
        gone = "it is no longer in rig.toml. Put it back to fetch from it."
        problems.append(f"node {node}: {session.absent.get(node, gone)}")
    for folder, manifest in manifests.items():
        if not manifest.missing(folder):
            shutil.rmtree(folder / INCOMING_FOLDER, ignore_errors=True)
            if manifest.state == "stopped":
                manifest.state = "complete"
                manifest.save(folder)
    return problems


def _fetch_stream(session: Session, link: Link, uid: str, name: str, take: Path) -> None:
    target = take / STREAMS_FOLDER / name
    if target.exists():  # an earlier fetch was cut off just before it let the node delete
        checksums = read_json(target / CHECKSUMS_FILE)
        if damaged := [f for f, known in checksums.items() if not _matches(target / f, known)]:
            raise RigError(f"{target / damaged[0]} is damaged. Delete {target} and fetch again.")
    else:
        checksums = link.run("seal", math.inf, uid=uid, name=name)
        arrived = stream_folder(session.study.nodes_dir / link.name, uid, name)
        # A node on this machine hands over its very files, so a take is never there twice.
        if not (arrived.is_dir() and disk_id(arrived) == disk_id(take)):
            arrived = take / INCOMING_FOLDER / name

            def read(file: str, offset: int) -> bytes:
                place = {"uid": uid, "name": name, "file": file, "offset": offset}
                return bytes(link.ask("read", arguments=place)["data"])

            for file, known in checksums.items():
                _download(read, file, known, arrived)
        write_json(arrived / CHECKSUMS_FILE, checksums)
        flush_to_disk([*(arrived / file for file in checksums), arrived])
        arrived.rename(target)
        flush_to_disk([target.parent])
    link.run("release", uid=uid, name=name, checksums=checksums)


def _download(
    read: Callable[[str, int], bytes], file: str, known: dict[str, int | str], folder: Path
) -> None:
    if PurePosixPath(file).is_absolute() or ".." in PurePosixPath(file).parts:
        raise RigError(f"the node lists {file!r}, which lies outside the stream's folder")
    path = folder / file
    path.parent.mkdir(parents=True, exist_ok=True)
    for _ in range(2):  # once on top of what is there, and once from the start
        with path.open("ab") as copy:
            while copy.tell() < int(known["bytes"]) and (chunk := read(file, copy.tell())):
                copy.write(chunk)
        if _matches(path, known):
            return
        path.unlink()
    raise RigError(f"{file} arrived damaged twice. The node keeps it; check both disks.")


def _matches(path: Path, known: dict[str, int | str]) -> bool:
    with suppress(FileNotFoundError):
        return path.stat().st_size == known["bytes"] and file_sha256(path) == known["sha256"]
    return False


def damaged_files(take: Path) -> list[str]:
    """The files of a take that no longer have the checksums they were fetched with."""
    damaged = []
    for listing in sorted(take.glob(f"{STREAMS_FOLDER}/*/{CHECKSUMS_FILE}")):
        checksums: Checksums = read_json(listing)
        folder = listing.parent
        damaged += [
            f"{folder.name}/{f}" for f, k in checksums.items() if not _matches(folder / f, k)
        ]
    return damaged
