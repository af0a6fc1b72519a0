"""What the capture commands print about takes."""

import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import asdict

import click

from rfcapture.health import Gap, TakeHealth, TimedFault
from rfcapture.take import Take
from rfcore.errors import RigError
from rfrig.commands.common import echo_json, echo_table

SHOWN_GAPS = 40  # of one stream, after a take

VERDICTS = {
    "clean": "clean",
    "usable": "usable: what is listed above does little harm",
    "damaged": "DAMAGED; what was recorded is kept",
    "not fetched": "on the nodes. Bring it here with: rfcapture fetch",
}
NEXT_STEPS = {
    "recording": "When the nodes are back, run: rfcapture recover",
    "stopped": "Nothing was deleted. Mend this and run `rfcapture fetch`; "
    "`rfcapture recover` makes a take usable without these streams.",
    "complete": "Nothing was deleted. If these streams turn up, `rfcapture fetch` adds them.",
}


def echo_health(health: TakeHealth, all_gaps: bool = False) -> None:
    rows = [
        (
            name,
            s.frames,
            f"{s.rate_hz:.2f}",
            s.lost,
            f"{s.error_s * 1e3:.2f}" + " (estimated)" * s.estimated,
        )
        for name, s in health.streams.items()
    ]
    if rows:
        echo_table(("stream", "frames", "Hz", "lost", "time error, ms"), rows)
    for name, stream in health.streams.items():
        shown = stream.gaps if all_gaps else stream.gaps[:SHOWN_GAPS]
        text = ", ".join(map(_gap, shown))
        if more := len(stream.gaps) - len(shown):
            text += f", and {more} more: rfcapture list {health.take}"
        if text:
            line = f"{name} has gaps (from-to in s, frames): {text}"
            click.echo(textwrap.fill(line, 100, subsequent_indent="  ", break_on_hyphens=False))
    for name, count in health.dropped_on_nodes.items():
        click.echo(f"{name} dropped {count} frame(s); their times come with the fetch")
    for fault in health.faults:
        click.secho(fault_line(fault), fg="red")
    click.secho(f"{health.take}, {health.seconds:.1f} s: {VERDICTS[health.verdict]}", bold=True)
    if health.verdict in ("clean", "usable"):
        click.echo(_report_step(health))


def fault_line(fault: TimedFault) -> str:
    when = "" if fault.at_s is None else f" at {fault.at_s:.1f} s"
    return f"{fault.source}{when}: {fault.message}"


def record_command(take: Take) -> str:
    """The command that records this take again."""
    words = ["rfcapture", "record", "--scene", take.scene, *["--board"] * take.is_board]
    words += ["--subject", take.subject] if take.subject else []
    for name in dict.fromkeys(activity.name for activity in take.activities):
        words += ["--activity", name]
    return shlex.join([*words, *(word for tag in take.tags for word in ("--tag", tag))])


def next_step(take: Take, health: TakeHealth, left_behind: bool) -> str:
    if left_behind:
        return NEXT_STEPS[health.state]
    if health.verdict == "damaged":
        return f"What was recorded is kept. Mend the fault, then run: {record_command(take)}"
    if health.verdict == "not fetched":
        return "It is on the nodes. Bring it here with: rfcapture fetch"
    return _report_step(health)


def _report_step(health: TakeHealth) -> str:
    return (
        "This judges the streams only. To learn whether to record it again, run: "
        f"rfdataset report {shlex.quote(health.take)}"
    )


def report_takes(takes: Sequence[TakeHealth], problems: Sequence[str], as_json: bool) -> None:
    """Print takes that were just recorded or fetched, and fail if streams were left behind."""
    if as_json:
        echo_json({"takes": [asdict(health) for health in takes], "problems": problems})
    for health in [] if as_json else takes:
        echo_health(health)
    if problems:
        states = {health.state for health in takes} | {"complete"}
        step = next(step for state, step in NEXT_STEPS.items() if state in states)
        raise RigError(
            "\n".join(["Not everything is here:", *(f"  - {p}" for p in problems), step])
        )


def _gap(gap: Gap) -> str:
    return f"{gap.start_s:.2f}-{gap.end_s:.2f} ({gap.frames})"
