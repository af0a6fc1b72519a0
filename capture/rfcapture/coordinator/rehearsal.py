"""Running the devices as for a take, only to be looked at. The nodes keep none of it."""

import secrets
import threading

from rfcapture.coordinator.readiness import Plan, RigCheck
from rfcapture.coordinator.recording import Operator, Running, TakeRequest
from rfcapture.coordinator.session import Session
from rfcapture.manifest import Manifest
from rfcore.errors import RigError

ROUND_S = 60.0  # bounds what lies on a node's disk, and how long it runs on without a coordinator


class Rehearsal(Running):
    keep = False

    def save(self) -> None:
        pass


def rehearse(session: Session, plan: Plan, check: RigCheck, operator: Operator) -> bool:
    """One round with the checked devices that can stream. False if there are none."""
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
    try:
        armed, errors = session.each(
            lambda link: link.run("arm", uid=uid, specs=streaming[link.name], seconds=seconds),
            nodes,
        )
        if not armed:
            lines = (f"  - node {name}: {error}" for name, error in errors.items())
            raise RigError("\n".join(["No device can be started:", *lines]))
        expected = {name: node for node in armed for name in streaming[node]}
        manifest = Manifest(state="recording", uid=uid, recorded_ns=0, expected=expected)
        running = Rehearsal(session, session.study.root, manifest, TakeRequest("check", seconds))
        for node, error in errors.items():
            running.note(f"node {node}", str(error))
        try:
            for node in armed:
                threading.Thread(
                    target=running.watch, args=[session.links[node]], daemon=True
                ).start()
            with operator(running):
                running.over.wait(seconds - running.elapsed_s)
        finally:
            running.stop()
    finally:
        session.each(lambda link: link.run("stop", uid=uid), nodes)
    return True
