"""The verdict: what is wrong with a take or a dataset, and what to do about it."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import rfcalib
from rfcapture import Study, Take
from rfcapture.health import HEAVY_LOSS, LONG_GAP_S, TakeHealth
from rfcapture.study import Catalog
from rfcore.errors import InputError
from rfdataset.sources.takes import description
from rfdataset.storage.layout import TEST
from rfdataset.storage.records import StoredTake
from rfrig.report.charts import kept_s
from rfrig.terminal.takes import fault_line, record_command

Record = Mapping[str, Any]

NOTABLE_LOSS = 0.05  # a cascade drops 2 % when all is well
LOOSE_LABELS_M = 0.15  # the median radius that holds 95 % of label errors
LOOSE_CAMERA_PX = 1.0
_TRIM_SLACK_S = 0.15  # a trim at a fault's time, as that is printed, removes the fault

# The steps before the dataset say these in words, in seconds from the untrimmed start.
_WHEN = re.compile(r"(?i)\b(?:from|at) (\d+\.\d) s\b")
_LEFT_OUT = re.compile(r"(\S+) is left out.*?: .*?\.(?= It was bumped)")
_RADAR = re.compile(r"(?i)radar '([^']+)'")
# By what a take's record counts: the share that is notable, and its name.
_SHARES = {
    "unlabelled": (0.1, "have no pose"),
    "out_of_beam": (0.1, "lie outside a beam or the grid"),
    "weak_echo": (0.25, "have a weak echo at the label"),
    "unlabelled_person": (0.01, "show someone who is not labelled"),
}


@dataclass(frozen=True)
class Finding:
    level: Literal["fix", "check"]
    found: str
    advice: str  # one step
    take: str = ""
    source: str = ""  # the stream on whose line it is marked
    at_s: float | None = None  # from the untrimmed start
    again: bool = False  # whether recording the take again is the remedy


def answer(findings: Iterable[Finding]) -> str:
    """To "Record this again?"."""
    levels = {"again" if finding.again else finding.level for finding in findings}
    if "again" in levels:
        return "Yes"
    return "Not yet: take the step below, then make this report again" if "fix" in levels else "No"


def review_command(take: str, at_s: float | None = None) -> str:
    return f"rfdataset review {shlex.quote(take)}" + ("" if at_s is None else f" --at {at_s:.1f}")


def verdict(findings: Iterable[Finding]) -> str:
    levels = {finding.level for finding in findings}
    return "needs fixing" if "fix" in levels else "usable" if levels else "good"


def grouped(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    """One entry for each remedy, those to fix first."""
    groups: dict[tuple[str, str], list[str]] = {}
    for finding in sorted(dict.fromkeys(findings), key=lambda finding: finding.level != "fix"):
        groups.setdefault((finding.level, finding.advice), []).append(finding.found)
    return [{"level": k[0], "advice": k[1], "found": found} for k, found in groups.items()]


def of_streams(take: Take, health: TakeHealth, fresh: bool) -> Iterator[Finding]:
    """What was trimmed away does not count. A `fresh` take can still be recorded again."""
    start_s, end_s = kept_s(take) if health.streams else (0, 0)
    start_s += _TRIM_SLACK_S * bool(take.correction.start_ns)
    end_s -= _TRIM_SLACK_S * bool(take.correction.end_ns)

    def finding(harmful: bool, found: str, source: str, at_s: float | None) -> Finding:
        device = f" --device {shlex.quote(source)}" * (source in take.manifest.expected)
        advice = f"Before the next take, run `rfcapture check{device}`."
        if harmful and fresh:
            advice = f"Run `{record_command(take)}`."
        elif harmful:
            advice = f"Trim or exclude it in `{review_command(take.id, at_s)}`."
        level: Any = "fix" if harmful else "check"
        return Finding(level, f"{take.id}: {found}", advice, take.id, source, at_s, harmful)

    for fault in health.faults:
        if fault.at_s is None or not health.streams or start_s <= fault.at_s < end_s:
            yield finding(not fault.harmless, fault_line(fault), fault.source, fault.at_s)
    for name, stream in health.streams.items():
        gaps = [gap for gap in stream.gaps if gap.end_s > start_s and gap.start_s < end_s]
        lost = sum(gap.frames for gap in gaps)
        share = lost / (stream.frames + lost)
        if gap := max(gaps, key=lambda gap: gap.end_s - gap.start_s, default=None):
            found = f"{name} lost {lost} frames; its longest gap is from {gap.start_s:.1f} s "
            found += f"to {gap.end_s:.1f} s."
            long = gap.end_s - gap.start_s > LONG_GAP_S
            harmful = stream.badly_hit and (share > HEAVY_LOSS or long)
            if harmful or share > NOTABLE_LOSS:
                yield finding(harmful, found, name, gap.start_s)
        if stream.estimated:
            found = f"{take.id}: the times of {name} are estimated."
            yield Finding("check", found, "Import timestamps with it, if there are any.", take.id)


def of_refusal(take: Take, message: str) -> Iterator[Finding]:
    """Why a step refused the take, each cause with the one remedy that fits it."""
    heading, *lines = message.splitlines()
    causes = [line.removeprefix("  - ") for line in lines if line.startswith("  - radar ")]
    for cause in causes:
        at_s, found = _time_in(cause), f"{heading} {cause}"
        if when := _WHEN.search(found):  # the other mountings that were tried add nothing
            found = f"{found[: when.end()]}."
        advice = f"With the radars as they stand now, run `{_walk_command(take.scene)}`."
        if at_s is not None:
            advice = f"To keep the part before, set end_s of {take.id} to {at_s:.1f} in takes.csv."
        yield Finding("fix", found, advice, take.id, _radar_in(cause), at_s, at_s is not None)
    if not causes:  # such a message ends with its own step
        scene = shlex.quote(take.scene)
        message = re.sub(
            r"record (--scene \S+ )?--board", lambda _: f"record --scene {scene} --board", message
        )
        *found_parts, advice = re.split(r"(?<=\.)\s(?=[A-Z])", message)
        if not found_parts:
            found_parts, advice = [message], f"Look at it in `{review_command(take.id)}`."
        yield Finding("fix", " ".join(found_parts), advice, take.id, again=take.is_board)


def of_samples(record: StoredTake, median_error_m: float) -> Iterator[Finding]:
    take, count = record.id, max(sum(record.samples.values()), 1)
    look = _look_at(record)
    counts = record.flagged | {"unlabelled": record.unlabelled * bool(record.labels)}
    for key, (limit, what) in _SHARES.items():
        if (share := counts[key] / count) > limit:
            again = key == "unlabelled" and share > 0.5
            found = f"{take}: {share:.0%} of the samples {what}."
            yield Finding("fix" if again else "check", found, look, take, again=again)
    dropped = sum(record.dropped.values())
    if (share := dropped / (dropped + count + record.guard_samples)) > HEAVY_LOSS:
        found = f"{take}: {share:.0%} of its times give no sample, mostly: "
        found += max(record.dropped, key=record.dropped.__getitem__) + "."
        yield Finding("check", found, look, take)
    if median_error_m > LOOSE_LABELS_M:
        found = f"{take}: its labels are known only to {100 * median_error_m:.0f} cm."
        yield Finding("check", found, look, take)
    for name, radar in record.radars.items():
        if record.labels and radar.source == "taped":
            found = f"{take}: radar '{name}' is placed by its measured position alone."
            yield Finding("check", found, f"Run `{_walk_command(record.scene)}`.", take)
    for note in record.notes:
        if not note.startswith("It is damaged"):  # `of_streams` says how
            yield _of_note(record, note)
    if record.set_aside:
        found = f"{take} is in no split: {record.set_aside}."
        yield Finding("check", found, f"Name its subject in `{review_command(take)}`.", take)


def _of_note(record: StoredTake, note: str) -> Finding:
    at_s, source = _time_in(note), _radar_in(note)
    advice = _look_at(record, at_s)
    if left_out := _LEFT_OUT.match(note):
        note, source = left_out[0], left_out[1]
        board = f"rfcapture record --scene {shlex.quote(record.scene)} --board"
        advice = (
            f"Before the next take, show the board to {source} and two other cameras: `{board}`."
        )
    return Finding("check", f"{record.id}: {note}", advice, record.id, source, at_s)


def _look_at(record: StoredTake, at_s: float | None = None) -> str:
    if not record.recorded:  # it comes from no study
        return "See that this is what you expect."
    return f"Look at it in `{review_command(record.id, at_s)}`."


def _time_in(text: str) -> float | None:
    return float(found[1]) if (found := _WHEN.search(text)) else None


def _radar_in(text: str) -> str:
    return found[1] if (found := _RADAR.search(text)) else ""


def _walk_command(scene: str) -> str:
    return f"rfcapture record --scene {shlex.quote(scene)} --activity walk --seconds 30"


def of_calibration(report: Record) -> Iterator[Finding]:
    source = report["source"]
    for camera in report["cameras"]:
        if camera.get("rms_px", 0) > LOOSE_CAMERA_PX:
            found = f"{source}: {camera['name']} fits the board to {camera['rms_px']:.1f} px."
            yield Finding("check", found, "Record a new board take, moving the board slowly.")
    for note in report["notes"]:
        yield Finding("check", f"{source}: {note}", "See that this is what you expect.")


def of_dataset(summary: Record, activities: Mapping[str, Mapping[str, int]]) -> Iterator[Finding]:
    """`activities` counts the samples by split, then activity."""
    for take in summary["left_out"]:
        advice = f"For the cause, run `rfdataset report {shlex.quote(take)}`."
        yield Finding("fix", f"{take} could not be used.", advice, take)
    if TEST not in summary["splits"]:
        yield Finding("check", "There is no test split.", "Run `rfdataset build --split 80/20`.")
    elif summary["leak"]:
        found = f"The test split is leaky: {summary['leak']}."
        advice = "For scores on new people, record several with --subject, and build --by auto."
        yield Finding("check", found, advice)
    for split in sorted(summary["splits"].keys() & {"train", TEST}):
        if absent := [name for name in summary["activities"] if not activities[split].get(name)]:
            found = f"The {split} split has no sample of: {', '.join(absent)}."
            yield Finding("check", found, "Have every subject perform every activity.")
    if 0 < summary["simulated_takes"] < summary["takes"]:
        found = f"{summary['simulated_takes']} of {summary['takes']} takes are simulated."
        yield Finding("check", found, "Keep simulated and real takes in separate studies.")


def of_changes(
    study: Study, catalog: Catalog, records: Mapping[str, StoredTake], failed: list[str]
) -> Iterator[Finding]:
    """What has happened in the study since the build."""
    advice = "The dataset is out of date. Run `rfdataset build`."
    for name in sorted(catalog.excluded_ids & records.keys()):
        yield Finding("fix", f"{name} is excluded, and still in the dataset.", advice)
    for take in catalog.takes:
        if (record := records.get(take.id)) is None:
            if not take.is_board and take.id not in failed:
                yield Finding("check", f"{take.id} is not in the dataset yet.", advice)
        elif is_corrected(take, record):
            yield Finding("fix", f"{take.id} has been corrected in takes.csv.", advice)
        elif record.labels and not _same_labels(study, take, record):
            found = f"{take.id} has a newer calibration or other pose settings than its labels."
            yield Finding("fix", found, advice)


def is_corrected(take: Take, record: StoredTake) -> bool:
    """Whether takes.csv now says something else of it than at the build."""
    return record.model_copy(update=description(take) | {"recorded": record.recorded}) != record


def _same_labels(study: Study, take: Take, record: StoredTake) -> bool:
    try:
        return rfcalib.poses_fingerprint(study, take) == record.poses
    except InputError:  # its board take has been excluded
        return False
