"""Laying imported recordings on one time line."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

import rfsync
from rfcapture.importing.found import Found
from rfcapture.importing.stamps import date_ns
from rfcapture.streams import KINDS
from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfsync.alignment import MAX_TAKE_S

UNIX_FROM_NS = 10**18  # 2001: a smaller stamp counts from a boot or a program's start
MAX_START_S = 86_400
# An exercise repeats, so the motion alone may not tell the start. One that was given settles it.
_GIVEN_START_ERROR_NS = 100_000_000


@dataclass(frozen=True, eq=False)
class Placed:
    time_ns: Ints  # [frame] on the reference time line
    error_ns: int
    estimated: bool
    timing: str  # for the report


def place(
    found: Sequence[Found],
    stamps: Mapping[str, Ints],
    starts: Mapping[str, str],
    span_ns: tuple[int, int] | None,
) -> dict[str, Placed]:
    """`span_ns` is that of the take they join. Whatever has no time of its own starts with it."""
    dates = [ns for text in starts.values() if (ns := date_ns(text)) is not None]
    firsts = [int(time_ns[0]) for name, time_ns in stamps.items() if name not in starts]
    dated = [ns for ns in firsts if ns >= UNIX_FROM_NS] + dates
    zero_ns = span_ns[0] if span_ns else min(dated, default=int(time.time()) * 10**9)
    # Stamps that are no dates are taken to share one clock, which no other stream knows.
    counted_from_ns = min((ns for ns in firsts if ns < UNIX_FROM_NS), default=0)
    placed = {}
    for one in found:
        time_ns = stamps.get(one.name, one.own_ns)
        if time_ns is None:
            step = f"Put {one.path.stem}.csv with a time_s column beside it"
            raise InputError(
                f"{one.path} does not store its frame times. "
                f"{step if one.kind == 'camera' else 'Add a time_s column whose times rise'}, "
                "or give its rate with --fps."
            )
        _check_length(one.name, time_ns)
        first_ns, timing = int(time_ns[0]), "timestamps" if one.name in stamps else "own times"
        if one.name in starts:
            start_ns, timing = _start_ns(starts[one.name], zero_ns), f"{timing}, given start"
        elif one.name not in stamps:
            start_ns, timing = zero_ns + first_ns, f"{timing}, assumed start"
        elif first_ns >= UNIX_FROM_NS:
            start_ns = first_ns
        else:
            start_ns = zero_ns + first_ns - counted_from_ns
            timing += ", assumed start" if span_ns or dated or not first_ns else ""
        estimated = timing != "timestamps"
        half_period_ns = int(rfsync.median_period_ns(time_ns) / 2)
        error_ns = KINDS[one.kind].assumed_error_ns if estimated else half_period_ns
        if one.name in starts and one.kind in ("points", "poses"):
            error_ns = _GIVEN_START_ERROR_NS
        placed[one.name] = Placed(time_ns + (start_ns - first_ns), error_ns, estimated, timing)
    _check_overlap(placed, span_ns)
    return placed


def _check_length(name: str, time_ns: Ints) -> None:
    if (seconds := (int(time_ns[-1]) - int(time_ns[0])) / 1e9) <= MAX_TAKE_S:
        return
    steps_s = np.diff(time_ns) / 1e9
    cause = "Check the unit of its times, or cut it into parts."
    if steps_s.max() > seconds / 4:
        cause = (
            f"Its times jump by {steps_s.max():,.0f} s after frame {steps_s.argmax() + 1}, as when "
            "a clock is set while recording. Correct them."
        )
    raise InputError(f"{name} lasts {seconds:,.0f} s, and a take may last {MAX_TAKE_S:,}. {cause}")


def _start_ns(text: str, zero_ns: int) -> int:
    if (moment_ns := date_ns(text)) is not None:
        return moment_ns
    try:
        if abs(seconds := float(text)) <= MAX_START_S:
            return zero_ns + round(seconds * 1e9)
    except ValueError:
        pass
    raise InputError(
        f"--start is '{text}'. Give the seconds from the start of the take, such as -1.5 (up to "
        f"{MAX_START_S}), or a time such as 2025-03-01T14:30:00.125."
    )


def _check_overlap(placed: Mapping[str, Placed], span_ns: tuple[int, int] | None) -> None:
    spans = {name: (int(p.time_ns[0]), int(p.time_ns[-1])) for name, p in placed.items()}
    reference = "the take" if span_ns else max(spans, key=lambda n: spans[n][1] - spans[n][0])
    low_ns, high_ns = span_ns or spans[reference]
    for name, (first_ns, last_ns) in spans.items():
        if first_ns > high_ns or last_ns < low_ns:
            raise InputError(
                f"{name} starts {(first_ns - low_ns) / 1e9:+,.1f} s from {reference} and shares no "
                "moment with it. Check that they are of one recording, clock and time zone, or "
                f"place it with --start {name}=SECONDS."
            )
