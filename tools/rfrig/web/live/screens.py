"""What the live page says at each stage: its banner, and the state of each device's tile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rfcapture.coordinator.recording import Outcome
from rfcapture.health import TakeHealth
from rfcapture.manifest import Fault
from rfrig.terminal import takes
from rfrig.terminal.streamstates import STARTING, StreamState, Tone

States = Mapping[str, StreamState]
_NAMED = 4  # devices in a title


@dataclass(frozen=True)
class Screen:
    title: str
    tone: Tone = "unknown"
    problems: Sequence[str] = ()
    step: str = ""  # what to do next
    states: States = field(default_factory=dict)
    over: bool = False  # nothing follows


def blamed(problems: Sequence[str], node_of: Mapping[str, str]) -> dict[str, StreamState]:
    """The devices that these lines begin with, themselves or by their node."""
    return {
        name: StreamState(problem.removeprefix(f"{name}: "), "fix")
        for problem in reversed(problems)
        for name, node in node_of.items()
        if problem.startswith((f"{name}: ", f"node {node}: "))
    }


def failures(states: States) -> list[str]:
    return [f"{name}: {state.text}" for name, state in states.items() if state.tone == "fix"]


def checking(seconds: float, found: Sequence[str], own: States, running: States) -> Screen:
    """`found` are the check's problems, `own` the devices that they name."""
    states = {**running, **own}
    problems = [*found, *failures({n: s for n, s in running.items() if n not in own})]
    if problems:
        step = "Mend this. If it stays listed, end the command with Ctrl-C and run it again."
        return Screen(_naming("Not ready", states, "fix"), "fix", problems, step, states)
    if any(state.text == STARTING for state in states.values()):
        return Screen("Starting the devices", states=states)
    if any(state.tone == "check" for state in states.values()):
        return Screen(_naming("Had a gap", states, "check"), "check", states=states)
    return Screen(f"Ready for a take of {seconds:g} s", "good", states=states)


def checked(last: Screen) -> Screen:
    states = {name: state for name, state in last.states.items() if state.tone == "fix"}
    tone: Tone = "fix" if last.problems else "unknown"
    title = _naming("The check has ended" + ". Not ready" * bool(last.problems), states, "fix")
    return Screen(title, tone, last.problems, states=states, over=True)


def recording(title: str, faults: Sequence[Fault], states: States) -> Screen:
    problems = _problems(faults, states)
    if failures(states):
        return Screen(_naming(f"{title}. Failed", states, "fix"), "fix", problems, states=states)
    if any(state.tone == "check" for state in states.values()):
        title = _naming(f"{title}. Had a gap", states, "check")
    return Screen(title, "check" if faults else "good", problems, states=states)


def fetching(take: str, faults: Sequence[Fault], states: States) -> Screen:
    stopped = StreamState("stopped", "unknown")
    states = {name: s if s.tone == "fix" else stopped for name, s in states.items()}
    title = f"{take} has ended. Waiting for the nodes; the verdict follows"
    tone: Tone = "fix" if failures(states) else "unknown"
    return Screen(title, tone, _problems(faults, states), states=states)


def verdict(outcome: Outcome) -> Screen:
    health, expected = outcome.health, outcome.take.manifest.expected
    states = {name: _final_state(health, name, node) for name, node in expected.items()}
    problems = [*map(takes.fault_line, health.faults), *outcome.problems]
    faulty = {fault.source for fault in health.faults}
    problems += [
        f"{name}: {stream.lost} frames are lost, from {stream.gaps[0].start_s:.1f} s"
        for name, stream in health.streams.items()
        if stream.badly_hit and name not in faulty
    ]
    word = "incomplete" if outcome.problems else health.verdict
    tones: dict[str, Tone] = {"clean": "good", "usable": "good", "not fetched": "check"}
    tone = "check" if word == "usable" and problems else tones.get(word, "fix")
    title = _naming(f"{health.take} is {word}", states, "fix")
    step = takes.next_step(outcome.take, health, bool(outcome.problems))
    return Screen(title, tone, problems, step, states, over=True)


def refused(error: str, node_of: Mapping[str, str]) -> Screen:
    heading, *lines = error.splitlines()
    problems = [line.removeprefix("  - ") for line in lines]
    states = blamed(problems, node_of)
    title = _naming(heading.rstrip(":"), states, "fix") if problems else "The command has failed"
    step = "Mend this, and run the command again."
    return Screen(title, "fix", problems or [heading], step, states, over=True)


def _problems(faults: Sequence[Fault], states: States) -> list[str]:
    now, noted = failures(states), (f"{fault.source}: {fault.message}" for fault in faults)
    return [*now, *(f"Earlier, {line}" for line in noted if line not in now)]


def _final_state(health: TakeHealth, name: str, node: str) -> StreamState:
    faults = [fault for fault in health.faults if fault.source in (name, f"node {node}")]
    harmful = [fault for fault in faults if not fault.harmless]
    stream = health.streams.get(name)
    figures = (str(stream.frames), "", str(stream.lost)) if stream else ()
    if harmful:
        return StreamState(takes.fault_line(harmful[0]).removeprefix(f"{name} "), "fix", *figures)
    if stream is None:
        return StreamState("still on its node", "unknown")
    if stream.badly_hit:
        return StreamState("many frames are lost", "fix", *figures)
    return StreamState("short gaps" if stream.gaps else "whole", "good", *figures)


def _naming(title: str, states: States, tone: Tone) -> str:
    names = [name for name, state in states.items() if state.tone == tone]
    more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
    return f"{title}: {', '.join(names[:_NAMED])}{more}" if names else title
