"""Fetching takes later, and closing those that a crash left open."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from rfcapture.coordinator.session import Session, connect
from rfcapture.coordinator.transfer import fetch_streams
from rfcapture.health import TakeHealth, take_health
from rfcapture.manifest import Fault, read_manifest
from rfcapture.node.local import REAL_DEVICES
from rfcapture.study import Study
from rfcapture.take import Take
from rfcore.errors import InputError


@dataclass(frozen=True)
class Fetched:
    takes: list[TakeHealth]  # those that were not whole before
    problems: list[str]


def recorded_takes(study: Study) -> list[Take]:
    """The takes that came from nodes. takes.csv has no say here: no mistake in it costs data."""
    takes = []
    for folder in study.take_folders():
        with suppress(InputError):
            takes.append(Take(folder, read_manifest(folder)))
    return [take for take in takes if take.manifest.uid]


def awaited_takes(study: Study) -> list[Take]:
    """The takes of which a node may still hold the only copy of a stream."""
    takes = recorded_takes(study)
    return [t for t in takes if t.manifest.state != "complete" or t.manifest.missing(t.path)]


def fetch_takes(
    study: Study, recover: bool = False, launcher: Sequence[str] = REAL_DEVICES
) -> Fetched:
    """Fetch all that the nodes hold of this study.

    `recover` also stops takes that were left running, and closes every take with the streams
    that could be had. A later fetch still adds those that turn up.
    """
    recorded = recorded_takes(study)
    local = {name for name, node in study.rig.nodes.items() if node.host is None}
    # A local node is only started if it has something to give.
    idle = {name for name in local if not any((study.nodes_dir / name).glob("takes/*"))}
    owed = {t.manifest.expected[n] for t in recorded for n in t.manifest.missing(t.path)}
    nodes = {node for take in recorded for node in take.manifest.expected.values()} - (idle - owed)
    if not recorded:
        return Fetched([], [])
    with connect(study, nodes, launcher) as session:
        awaited = awaited_takes(study)  # under the lock, so none of them is still being recorded
        left_open = [take for take in awaited if take.manifest.state == "recording"]
        if recover:
            for take in left_open:
                _end(session, take)
            left_open = []
        skipped = {take.path for take in left_open}
        folders = {take.path for take in (*recorded, *awaited)} - skipped
        problems = fetch_streams(session, sorted(folders))
        problems += [f"{take.id} was cut off. Run: rfcapture recover" for take in left_open]
        for take in awaited_takes(study) if recover else []:
            take.manifest.state = "complete"
            take.manifest.save(take.path)
    now = [Take(take.path, read_manifest(take.path)) for take in awaited]
    return Fetched([take_health(take) for take in now], problems)


def _end(session: Session, take: Take) -> None:
    manifest = take.manifest
    session.each(lambda link: link.run("stop", uid=manifest.uid), manifest.expected.values())
    if manifest.end_ns is None:
        manifest.faults.append(Fault(source="coordinator", message="it ended during the take"))
    manifest.state = "stopped"
    manifest.save(take.path)
