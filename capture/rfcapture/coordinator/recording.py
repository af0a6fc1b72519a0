"""Recording one take: check, arm, start together, watch, stop and fetch."""

from __future__ import annotations

import math
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from rfcapture.coordinator.readiness import Plan, check_rig, plan_take
from rfcapture.coordinator.session import Session, connect
from rfcapture.coordinator.transfer import fetch_streams
from rfcapture.drafts import check_scene, reserve_take
from rfcapture.health import TakeHealth, take_health
from rfcapture.manifest import Activity, Fault, Manifest, read_manifest
from rfcapture.node.local import REAL_DEVICES
from rfcapture.protocol import JOB_S, Link, Message
from rfcapture.study import Study
from rfcapture.take import Take
from rfcore.errors import InputError, RigError
from rfsync.alignment import MAX_TAKE_S

LEAD_S = 0.5  # for telling the nodes of the start
POLL_S = 0.5
SILENCE_S = 3.0  # a node that is silent for longer is noted in the take
OPEN_END_NS = 2**62  # of an activity that has begun; a take clips it to its own end


@dataclass(frozen=True)
class TakeRequest:
    scene: str
    seconds: float | None = None  # None: until it is stopped
    board: bool = False
    subject: str | None = None
    activities: Sequence[str] = ()  # one names the whole take, unless intervals are marked
    tags: Sequence[str] = ()
    fetch: bool = True

    def __post_init__(self) -> None:
        check_scene(self.scene)
        if self.seconds is not None and not 0 < self.seconds <= MAX_TAKE_S:
            raise InputError(f"A take lasts over 0 and up to {MAX_TAKE_S} s, not {self.seconds:g}.")


@dataclass(frozen=True)
class Outcome:
    take: Take
    health: TakeHealth
    problems: list[str] = field(default_factory=list)  # why streams could not be fetched


class Running:
    """A take while it runs. An operator watches and steers it through this, from any thread."""

    keep = True

    def __init__(
        self,
        session: Session,
        folder: Path,
        manifest: Manifest,
        request: TakeRequest,
        device_lead_s: float = 0.0,
    ) -> None:
        self.folder, self.manifest, self.request = folder, manifest, request
        self.statuses: dict[str, tuple[float, Message]] = {}  # each node's last, and when it came
        self.over = threading.Event()
        self.session = session
        self._lock = threading.Lock()
        lead_s = LEAD_S + device_lead_s
        self._began = time.monotonic() + lead_s
        self._start_ns = self.manifest.start_ns = session.now_ns() + int(lead_s * 1e9)

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    @property
    def now_ns(self) -> int:
        """Reference time, which like the streams' goes on evenly if the server's clock steps."""
        return self._start_ns + int(self.elapsed_s * 1e9)

    @property
    def activity(self) -> str | None:
        marks = self.manifest.marks
        return marks[-1].name if marks and marks[-1].end_ns == OPEN_END_NS else None

    def mark(self, activity: str | None) -> None:
        """End the current activity now, and begin this one."""
        with self._lock:
            now_ns, marks = self.now_ns, self.manifest.marks
            if self.activity:
                marks[-1] = marks[-1].model_copy(update={"end_ns": now_ns})
            if activity:
                marks.append(Activity(name=activity, start_ns=now_ns, end_ns=OPEN_END_NS))
        self.save()

    def stop(self) -> None:
        self.over.set()

    def note(self, source: str, message: str, ago_s: float = 0, harmless: bool = False) -> None:
        with self._lock:
            if any((f.source, f.message) == (source, message) for f in self.manifest.faults):
                return
            time_ns = self.now_ns - int(ago_s * 1e9)
            fault = Fault(source=source, message=message, time_ns=time_ns, harmless=harmless)
            self.manifest.faults.append(fault)
        self.save()

    def save(self) -> None:
        with self._lock, suppress(OSError):  # a full disk here must not end the take on the nodes
            self.manifest.save(self.folder)

    def note_streams(self, streams: Message) -> None:
        for name, stream in streams.items():
            for message in stream["faults"]:
                self.note(name, message)

    def watch(self, link: Link) -> None:
        """Start one node and follow it to the end. Its silence delays no other."""
        uid, heard, started = self.manifest.uid, time.monotonic(), False
        while not self.over.is_set():
            try:
                if not started:
                    times = {"start_ns": self._start_ns, "seconds": self.request.seconds}
                    link.run("start", JOB_S, uid=uid, keep=self.keep, **times)
                    started = True
                status = link.ask("status", 2.0)
            except RigError:
                self.over.wait(POLL_S)
                continue
            if (silent_s := time.monotonic() - heard) > SILENCE_S:
                self.note(
                    f"node {link.name}", f"out of contact for {silent_s:.1f} s", silent_s, True
                )
            heard = time.monotonic()
            self.statuses[link.name] = heard, status
            if status["take"] != uid:
                self.note(f"node {link.name}", "it was restarted during the take")
                return
            self.note_streams(status["streams"])
            self.over.wait(POLL_S)


Operator = Callable[[Running], AbstractContextManager[object]]


def record_take(
    study: Study,
    request: TakeRequest,
    operator: Operator | None = None,
    launcher: Sequence[str] = REAL_DEVICES,
) -> Outcome:
    """Record until `request.seconds`, Ctrl-C or the operator's stop. Refuses an unready rig.

    Args:
        study: The study.
        request: The scene, the length, the subject and so on.
        operator: What shows the progress and gives the key presses.
        launcher: The command that starts a local node. The default runs real devices.

    Returns:
        The outcome, with the `take` and its `health`.

    Examples:
        >>> rfcapture.record_take(study, rfcapture.TakeRequest("lab1", seconds=30, subject="s07"))
    """
    plan = plan_take(study, request.board)
    with connect(study, plan.specs, launcher) as session:
        check = check_rig(session, plan, request.seconds, request.board, request.fetch)
        if check.problems:
            lines = (f"  - {problem}" for problem in check.problems)
            raise RigError("\n".join(["The rig is not ready, and nothing was recorded:", *lines]))
        folder = _run(session, plan, request, operator, check.lead_s)
        problems = fetch_streams(session, [folder]) if request.fetch else []
    take = Take(folder, read_manifest(folder))
    return Outcome(take, take_health(take), problems)


def _run(
    session: Session, plan: Plan, request: TakeRequest, operator: Operator | None, lead_s: float
) -> Path:
    uid, running = secrets.token_hex(8), None
    try:
        errors = session.each(
            lambda link: link.run(
                "arm", uid=uid, specs=plan.specs[link.name], seconds=request.seconds
            )
        )[1]
        if errors:
            lines = (f"  - node {name}: {error}" for name, error in errors.items())
            raise RigError("\n".join(["Arming failed, and nothing was recorded:", *lines]))
        session.now_ns()  # fails while there is still no take to leave behind
        manifest = Manifest(
            state="recording",
            uid=uid,
            recorded_ns=0,
            is_board=request.board,
            simulated=session.study.rig.simulated,
            subject=request.subject,
            activity=request.activities[0] if len(request.activities) == 1 else None,
            tags=list(request.tags),
            expected=plan.node_of,
        )
        folder = reserve_take(session.study, request.scene, manifest)
        running = Running(session, folder, manifest, request, lead_s)
        with suppress(KeyboardInterrupt):
            _watch(session, running, operator or nullcontext)
    finally:
        _stop(session, uid, running)
    return folder


def _watch(session: Session, running: Running, operator: Operator) -> None:
    for link in session.links.values():
        threading.Thread(target=running.watch, args=[link], daemon=True).start()
    running.save()
    with operator(running):
        running.over.wait((running.request.seconds or MAX_TAKE_S) - running.elapsed_s)


def _stop(session: Session, uid: str, running: Running | None) -> None:
    if running:
        running.stop()
        seconds = min(max(running.elapsed_s, 0), running.request.seconds or math.inf)
        running.manifest.end_ns = (running.manifest.start_ns or 0) + int(seconds * 1e9)
    results, errors = session.each(lambda link: link.run("stop", uid=uid))
    if not running:
        return
    for node, streams in results.items():
        running.note_streams(streams)
        running.manifest.dropped |= {name: item["dropped"] for name, item in streams.items()}
        if not streams:
            running.note(f"node {node}", "it was restarted during the take")
    for node, error in errors.items():
        silent_s = time.monotonic() - running.statuses.get(node, (-math.inf,))[0]
        running.note(f"node {node}", f"contact was lost: {error}", min(silent_s, running.elapsed_s))
        del session.links[node]
        session.absent[node] = str(error)
    # A node that could not be told may still be recording, which only `recover` ends.
    running.manifest.state = "recording" if errors else "stopped"
    running.save()
