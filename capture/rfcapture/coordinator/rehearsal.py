"""Running the devices as for a take, only to be looked at. The nodes keep none of it."""

import re
import secrets
import threading
import time

from rfcapture.coordinator.readiness import Plan, RigCheck
from rfcapture.coordinator.recording import Operator, Running, TakeRequest
from rfcapture.coordinator.session import Session
from rfcapture.manifest import Manifest
from rfcapture.protocol import Link, Message, UnreachableError
from rfcore.errors import RigError

ROUND_S = 60.0  # bounds what lies on a node's disk, and how long it runs on without a coordinator
_RETRY_S = 2.0  # the length of a round in which no device starts


class Rehearsal(Running):
    keep = False

    def save(self) -> None:
        pass


def rehearse(session: Session, plan: Plan, check: RigCheck, operator: Operator) -> bool:
    """One round with the checked devices that can stream. False if there are none.

    A device that cannot start is a fault of the round, and the others go on without it.
    """
    streaming = {
        node: {
            name: spec
            for name, spec in specs.items()
            if name in check.devices and spec["config"]["driver"] != "cascade"
        }
        for node, specs in plan.specs.items()
    }
    if not (nodes := [node for node, specs in streaming.items() if specs]):
        return False
    uid, seconds = secrets.token_hex(8), min(check.seconds, ROUND_S)
    unstopped = set(nodes)
    try:
        armed, errors = session.each(lambda link: _arm(link, uid, streaming, seconds), nodes)
        unstopped -= {node for node, e in errors.items() if isinstance(e, UnreachableError)}
        expected = {n: node for node in armed for n in streaming[node] if n not in armed[node]}
        manifest = Manifest(state="recording", uid=uid, recorded_ns=0, expected=expected)
        running = Rehearsal(session, session.study.root, manifest, TakeRequest("check", seconds))
        for node, error in errors.items():
            running.note(f"node {node}", str(error))
        for dead in armed.values():
            for name, reason in dead.items():
                running.note(name, reason)
        try:
            for node in set(expected.values()):
                link = session.links[node]
                threading.Thread(target=running.watch, args=[link], daemon=True).start()
            with operator(running):
                running.over.wait(seconds - running.elapsed_s if expected else _RETRY_S)
                running.stop()
                # A driver may report a fault only when it stops.
                last = session.each(lambda link: link.run("stop", uid=uid), unstopped)[0]
                unstopped.clear()
                for node in last.keys() & running.statuses.keys():
                    status = running.statuses[node][1] | {"streams": last[node]}
                    running.statuses[node] = time.monotonic(), status
        finally:
            running.stop()
    finally:
        session.each(lambda link: link.run("stop", uid=uid), unstopped)
    return True


def _arm(
    link: Link, uid: str, streaming: dict[str, dict[str, Message]], seconds: float
) -> dict[str, str]:
    """Arm those devices of a node that can be armed, and give each other one's reason."""
    specs, dead = streaming[link.name], dict[str, str]()
    while left := {name: spec for name, spec in specs.items() if name not in dead}:
        try:
            link.run("arm", uid=uid, specs=left, seconds=seconds)
            break
        except RigError as error:
            # A node arms all or none, and answers "name: reason; name: reason".
            names = "|".join(map(re.escape, left))
            _, *named = re.split(f"(?:^|; )({names}): ", str(error))
            if not named:
                raise
            dead |= zip(named[::2], named[1::2], strict=True)
    return dead
