"""How whole a take is: every gap and fault with its time, and a verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

import rfsync
from rfcapture.manifest import Fault
from rfcapture.streamfiles import read_events
from rfcapture.streams import Stream
from rfcapture.take import Take
from rfcore.errors import InputError

EDGE_S = 1.0  # devices start and stop up to this long, and two frames, from the agreed times
LONG_GAP_S = 1.0
HEAVY_LOSS = 0.25
LATE_NS = 10**10


@dataclass(frozen=True)
class Gap:
    """Times are seconds from the start of the take, of the good frames on either side."""

    start_s: float
    end_s: float
    frames: int


@dataclass(frozen=True)
class StreamHealth:
    frames: int
    rate_hz: float
    error_s: float  # the largest uncertainty of a frame's time
    estimated: bool
    lost: int  # dropped, or with bytes missing
    gaps: list[Gap]

    @property
    def badly_hit(self) -> bool:
        long = any(gap.end_s - gap.start_s > LONG_GAP_S and gap.frames > 2 for gap in self.gaps)
        return long or self.lost > max(HEAVY_LOSS * (self.frames + self.lost), 2)


@dataclass(frozen=True)
class TimedFault:
    source: str
    message: str
    at_s: float | None  # from the untrimmed start: when it struck, which is before it was noticed
    harmless: bool = False


@dataclass
class TakeHealth:
    take: str
    state: str
    # "usable" has short gaps, as a cascade does even when all is well, or a harmless fault.
    verdict: Literal["clean", "usable", "damaged", "not fetched"] = "clean"
    seconds: float = 0.0
    streams: dict[str, StreamHealth] = field(default_factory=dict)
    faults: list[TimedFault] = field(default_factory=list)
    dropped_on_nodes: dict[str, int] = field(default_factory=dict)  # of streams not yet fetched


def take_health(take: Take) -> TakeHealth:
    """Read from the logs alone; no video or radar frame is opened.

    Args:
        take: The take.

    Returns:
        The streams' gaps and faults, and the `verdict`.

    Examples:
        >>> rfcapture.take_health(take).verdict
    """
    manifest = take.manifest
    health = TakeHealth(take.id, manifest.state)
    try:
        start_ns, end_ns = take.span_ns
        health.seconds = (end_ns - start_ns) / 1e9
        streams = {name: stream for name, stream in take.streams.items() if len(stream)}
        health.streams = {name: _stream_health(s, start_ns, end_ns) for name, s in streams.items()}
        own = [fault for stream in take.streams.values() for fault in _faults(take, stream)]
    except InputError as error:
        health.verdict, health.faults = "damaged", [TimedFault("take", str(error), None)]
        return health
    # A stream's own note of a fault has a better time than the coordinator's copy.
    noted = {(fault.source, fault.message) for fault in own}
    found = [f for f in manifest.faults if (f.source, f.message) not in noted]
    found += [*_missing(take), *own]
    timed = (TimedFault(f.source, f.message, _struck_s(take, health, f), f.harmless) for f in found)
    health.faults = list(dict.fromkeys(timed))
    waiting = manifest.missing(take.path)
    health.dropped_on_nodes = {
        n: lost for n, lost in manifest.dropped.items() if lost and n in waiting
    }
    if not all(fault.harmless for fault in found) or any(
        s.badly_hit for s in health.streams.values()
    ):
        health.verdict = "damaged"
    elif manifest.state != "complete":
        health.verdict = "not fetched"
    elif found or any(stream.gaps for stream in health.streams.values()):
        health.verdict = "usable"
    return health


def _stream_health(stream: Stream, start_ns: int, end_ns: int) -> StreamHealth:
    time_s, number = (stream.time_ns - start_ns) / 1e9, stream.frame_number
    period_s = (rfsync.median_period_ns(stream.time_ns) or stream.info.period_ns or 10**9) / 1e9
    good_s, good = time_s[stream.whole], number[stream.whole]
    seconds = (end_ns - start_ns) / 1e9
    gaps = [
        Gap(float(good_s[i]), float(good_s[i + 1]), int(good[i + 1] - good[i] - 1))
        for i in np.flatnonzero(np.diff(good) > 1)
    ]
    if stream.is_label:  # it need not cover the take, and its start is found later
        edges = []
    elif len(good):
        first, last = float(good_s[0]), float(good_s[-1])
        edges = [
            (0.0, first, int(good[0] - number[0])),
            (last, seconds, int(number[-1] - good[-1])),
        ]
    else:
        edges = [(0.0, seconds, len(number))]
    for begin_s, finish_s, broken in edges:
        if broken or finish_s - begin_s > EDGE_S + 2 * period_s:
            gaps.append(Gap(begin_s, finish_s, max(broken, int((finish_s - begin_s) / period_s))))
    return StreamHealth(
        frames=len(stream),
        rate_hz=(len(stream) - 1) / max(float(time_s[-1] - time_s[0]), 1e-9),
        error_s=float(stream.error_ns.max()) / 1e9,
        estimated=stream.estimated,
        lost=sum(gap.frames for gap in gaps),
        gaps=sorted(gaps, key=lambda gap: gap.start_s),
    )


def _struck_s(take: Take, health: TakeHealth, fault: Fault) -> float | None:
    """A fault is noticed late, a cascade's only when it is fetched. Its gap tells when it began."""
    noticed_s = health.seconds
    if fault.time_ns is not None:
        noticed_s = min(max((fault.time_ns - take.span_ns[0]) / 1e9, 0.0), health.seconds)
    starts_s = [
        gap.start_s
        for name, stream in health.streams.items()
        if fault.source in (name, f"node {take.manifest.expected.get(name)}")
        for gap in stream.gaps
        if gap.frames > 2 and gap.start_s <= noticed_s <= gap.end_s
    ]
    if starts_s and not fault.harmless:
        return min(starts_s)
    return noticed_s if noticed_s < health.seconds else None


def _missing(take: Take) -> Iterator[Fault]:
    if take.manifest.state == "complete":
        for name in take.manifest.missing(take.path):
            yield Fault(source=name, message="missing; if its node is back, run: rfcapture fetch")


def _faults(take: Take, stream: Stream) -> Iterator[Fault]:
    def fault(message: str, time_ns: int | None = None) -> Fault:
        return Fault(source=stream.name, message=message, time_ns=time_ns)

    clock, events = stream.clock, read_events(stream.folder)
    if not len(stream):
        yield fault("it delivered no frame")
    if clock is None:
        return
    for event in (event for event in events if event.fault):
        time_ns = int(clock.to_reference(np.array([event.stamp_ns]))[0])
        # What was only found when the stream was fetched, perhaps after a reboot, has no time.
        during = take.span_ns[0] - LATE_NS <= time_ns <= take.span_ns[1] + LATE_NS
        yield fault(event.fault, time_ns if during else None)
    if not len(stream):
        return
    if not events:
        yield fault("its node ended during the take", int(stream.time_ns[-1]))
    error_s = clock.error_ns(stream.stamp_ns) / 1e9
    if len(unsure := np.flatnonzero(error_s > take.rig.time.max_error_s)):
        yield fault(
            f"the time server fell silent or slow: times are known to {error_s.max() * 1e3:.1f} ms",
            int(stream.time_ns[unsure[0]]),
        )
