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

WHOLE: tuple[str, list[str]] = ("complete", [])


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


def fetch_takes(
    study: Study, recover: bool = False, launcher: Sequence[str] = REAL_DEVICES
) -> Fetched:
    """Fetch all that the nodes hold of this study.

    `recover` also stops takes that were left running, and closes every take with the streams
    that could be had. A later fetch still adds those that turn up.

    Args:
        study: The study.
        recover: Do what `rfcapture recover` does.
        launcher: The command that starts a local node. The default runs real devices.

    Returns:
        The health of the `takes` that were not whole before, and the `problems`.

    Examples:
        >>> rfcapture.fetch_takes(study)
    """
    if not (takes := recorded_takes(study)):
        return Fetched([], [])
    with connect(study, _nodes_to_ask(study, takes), launcher) as session:
        takes = recorded_takes(study)  # again under the lock, when none of them is being recorded
        before = {take.path: _progress(take) for take in takes}
        if recover:
            for take in (take for take in takes if before[take.path] != WHOLE):
                _end(session, take)
        cut_off = [take for take in takes if take.manifest.state == "recording"]
        problems = [f"{take.id} was cut off. Run: rfcapture recover" for take in cut_off]
        problems += fetch_streams(session, [take.path for take in takes if take not in cut_off])
        takes = recorded_takes(study)
        for take in takes:
            if recover and take.manifest.state != "complete":
                take.manifest.state = "complete"
                take.manifest.save(take.path)
    news = [
        t for t in takes if t.manifest.state != "complete" or _progress(t) != before.get(t.path)
    ]
    return Fetched([take_health(take) for take in news], problems)


def _progress(take: Take) -> tuple[str, list[str]]:
    return take.manifest.state, take.manifest.missing(take.path)


def _nodes_to_ask(study: Study, takes: list[Take]) -> set[str]:
    """Any node may hold a leftover, but a local one is only started if it does or should."""
    nodes = {node for take in takes for node in take.manifest.expected.values()}
    for name, config in study.rig.nodes.items():
        if config.host is None and not any((study.nodes_dir / name).glob("takes/*")):
            nodes.discard(name)
    for take in (take for take in takes if take.manifest.state != "complete"):
        nodes.update(take.manifest.expected[name] for name in take.manifest.missing(take.path))
    return nodes


def _end(session: Session, take: Take) -> None:
    """A node that was out of reach may be recording still, even a take that was closed since."""
    manifest = take.manifest
    session.each(lambda link: link.run("stop", uid=manifest.uid), manifest.expected.values())
    if manifest.state == "recording":
        if manifest.end_ns is None:
            manifest.faults.append(Fault(source="coordinator", message="it ended during the take"))
        manifest.state = "stopped"
        manifest.save(take.path)
