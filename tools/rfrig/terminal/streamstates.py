"""How each stream of a running take is doing, for the terminal's table and for the live page."""

import time
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Literal

from rfcapture.coordinator.recording import SILENCE_S, Running
from rfcapture.protocol import Message

RATE_SAMPLES = 6  # of a node's statuses, so about three seconds
STARTING = "starting"

Tone = Literal["good", "check", "fix", "unknown"]


@dataclass(frozen=True)
class StreamState:
    """A figure that is not known at this moment is empty."""

    text: str
    tone: Tone
    frames: str = ""
    rate: str = ""
    drops: str = ""
    clock: str = ""
    disk: str = ""


class StreamStates:
    """It learns from the statuses that it is asked about, so ask about twice a second."""

    def __init__(self, running: Running) -> None:
        self._running = running
        self._counts: dict[str, deque[tuple[float, int]]] = defaultdict(
            lambda: deque(maxlen=RATE_SAMPLES)
        )
        self._moved: dict[str, tuple[int, float]] = {}  # the count, and when it was first heard
        self._faulted: dict[str, tuple[int, int]] = {}  # the faults, and the frames at the last
        self._began = time.monotonic() - running.elapsed_s

    def now(self) -> dict[str, StreamState]:
        return {n: self._of(n, node) for n, node in self._running.manifest.expected.items()}

    def _of(self, name: str, node: str) -> StreamState:
        running = self._running
        heard, status = running.statuses.get(node, (self._began, {"streams": {}}))
        if (silent_s := time.monotonic() - heard) > SILENCE_S:
            return StreamState(f"no contact with node {node} for {silent_s:.0f} s", "fix")
        if status.get("take", running.manifest.uid) != running.manifest.uid:
            return StreamState(f"node {node} was restarted", "fix")
        if not (stream := status["streams"].get(name)):
            return StreamState(STARTING, "unknown")
        error_ns = status["clock_error_ns"]
        clock = "unknown" if error_ns is None else f"±{error_ns / 1e6:.2f} ms"
        disk = f"{status['free_bytes'] / 1e9:.1f} GB"
        radar = running.session.study.rig.radars.get(name)
        if radar and radar.driver == "cascade":  # its count goes on even if it has stopped
            if stream["faults"]:
                return StreamState(stream["faults"][-1], "fix", clock=clock, disk=disk)
            expected = f"{stream['frames']} expected"
            return StreamState(
                "not known until the take ends", "unknown", expected, "", "", clock, disk
            )
        text, tone = self._condition(name, heard, stream)
        if tone == "fix":
            self._counts[name].clear()
        rate = "" if tone == "fix" else self._rate(name, heard, stream["frames"])
        counts = str(stream["frames"]), rate, str(stream["dropped"])
        return StreamState(text, tone, *counts, clock, disk)

    def _condition(self, name: str, heard: float, stream: Message) -> tuple[str, Tone]:
        frames, faults = stream["frames"], stream["faults"]
        if frames != self._moved.setdefault(name, (0, self._began))[0]:
            self._moved[name] = frames, heard
        if len(faults) != self._faulted.setdefault(name, (0, 0))[0]:
            self._faulted[name] = len(faults), frames
        if faults and frames <= self._faulted[name][1]:
            return faults[-1], "fix"
        camera = self._running.session.study.rig.cameras.get(name)
        still_s = heard - self._moved[name][1]
        if still_s > SILENCE_S + 2 / (camera.fps if camera else 2):
            return f"no frame for {still_s:.0f} s", "fix"
        if faults:
            return "back, after a gap", "check"
        running = "recording" if self._running.keep else "running"
        return (running, "good") if frames else (STARTING, "unknown")

    def _rate(self, name: str, heard: float, frames: int) -> str:
        counts = self._counts[name]
        stopped = self._running.over.is_set()  # the last count comes late
        if frames and not stopped and (not counts or counts[-1][0] != heard):
            counts.append((heard, frames))
        if len(counts) < 2:
            return ""
        return f"{(counts[-1][1] - counts[0][1]) / (counts[-1][0] - counts[0][0]):.1f} Hz"
