"""The verdict: what is wrong with a take or a dataset, and what to do about it."""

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

Record = Mapping[str, Any]

NOTABLE_LOSS = 0.05  # a cascade drops 2 % when all is well
LOOSE_LABELS_M = 0.15  # the median radius that holds 95 % of label errors
LOOSE_CAMERA_PX = 1.0

_RECORD_AGAIN = "Record the take again, or trim or exclude it in takes.csv."
# By what a take's record counts: the share that is notable, its name, and the remedy.
_SHARES = {
    "unlabelled": (
        0.1,
        "have no pose",
        "Keep the person in view of several cameras, in good light.",
    ),
    "out_of_beam": (0.1, "lie outside a beam or the grid", "Keep the person before both radars."),
    "weak_echo": (
        0.25,
        "have a weak echo at the label",
        "Unless the person stood still, see in the scrubber that skeleton and echo agree, and run "
        "`rfcalib radars`.",
    ),
    "unlabelled_person": (
        0.01,
        "show someone who is not labelled",
        "Trim the take in takes.csv, or leave flagged samples out of training.",
    ),
}


@dataclass(frozen=True)
class Finding:
    level: Literal["fix", "check"]
    found: str
    advice: str


def verdict(findings: Iterable[Finding]) -> str:
    levels = {finding.level for finding in findings}
    return "needs fixing" if "fix" in levels else "usable" if levels else "good"


def grouped(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    """One entry for each remedy, those to fix first."""
    groups: dict[tuple[str, str], list[str]] = {}
    for finding in sorted(dict.fromkeys(findings), key=lambda finding: finding.level != "fix"):
        groups.setdefault((finding.level, finding.advice), []).append(finding.found)
    return [{"level": k[0], "advice": k[1], "found": found} for k, found in groups.items()]


def of_streams(health: TakeHealth, kept_s: tuple[float, float]) -> Iterator[Finding]:
    """What was trimmed away, outside `kept_s`, does not count."""
    damaged, (start_s, end_s) = health.verdict == "damaged", kept_s
    for fault in health.faults:
        if fault.at_s is None or not health.streams or start_s <= fault.at_s <= end_s:
            when = "" if fault.at_s is None else f" at {fault.at_s:.1f} s"
            found = f"{health.take}: {fault.source}{when}: {fault.message}"
            advice = _RECORD_AGAIN if damaged else "Run `rfcapture check` before the next take."
            yield Finding("fix" if damaged else "check", found, advice)
    for name, stream in health.streams.items():
        gaps = [gap for gap in stream.gaps if gap.end_s > start_s and gap.start_s < end_s]
        lost = sum(gap.frames for gap in gaps)
        share = lost / (stream.frames + lost)
        longest_s = max((gap.end_s - gap.start_s for gap in gaps), default=0)
        found = f"{health.take}: {name} lost {lost} frames, for up to {longest_s:.1f} s."
        if damaged and (share > HEAVY_LOSS or longest_s > LONG_GAP_S):
            yield Finding("fix", found, _RECORD_AGAIN)
        elif share > NOTABLE_LOSS:
            yield Finding("check", found, "Try the device with `rfcapture check --device NAME`.")
        if stream.estimated:
            found = f"{health.take}: the times of {name} are estimated."
            yield Finding("check", found, "Import timestamps with it, if there are any.")


def of_samples(record: StoredTake, median_error_m: float) -> Iterator[Finding]:
    take, count = record.id, max(sum(record.samples.values()), 1)
    counts = record.flagged | {"unlabelled": record.unlabelled * bool(record.labels)}
    for key, (limit, what, advice) in _SHARES.items():
        if (share := counts[key] / count) > limit:
            level: Any = "fix" if key == "unlabelled" and share > 0.5 else "check"
            yield Finding(level, f"{take}: {share:.0%} of the samples {what}.", advice)
    dropped = sum(record.dropped.values())
    if (share := dropped / (dropped + count + record.guard_samples)) > HEAVY_LOSS:
        found = f"{take}: {share:.0%} of its times give no sample, mostly: "
        found += max(record.dropped, key=record.dropped.__getitem__) + "."
        yield Finding("check", found, "See the time line for the stream that has the gaps.")
    if median_error_m > LOOSE_LABELS_M:
        found = f"{take}: its labels are known only to {100 * median_error_m:.0f} cm."
        yield Finding("check", found, "Add cameras or light, or record a new board take.")
    for name, radar in record.radars.items():
        if record.labels and radar.source == "taped":
            found = f"{take}: radar '{name}' is placed by tape alone."
            yield Finding("check", found, "Record one person walking for 30 s in that scene.")
    for note in record.notes:
        yield Finding("check", f"{take}: {note}", "See that this is what you expect.")
    if record.set_aside:
        found = f"{take} is in no split: {record.set_aside}."
        yield Finding("check", found, "See its subject in takes.csv.")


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
        advice = "Run `rfdataset report TAKE` for the cause; mend it, or exclude it in takes.csv."
        yield Finding("fix", f"{take} could not be used.", advice)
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
        elif record.model_copy(update=description(take) | {"recorded": record.recorded}) != record:
            yield Finding("fix", f"{take.id} has been corrected in takes.csv.", advice)
        elif record.labels and not _same_labels(study, take, record):
            found = f"{take.id} has a newer calibration or other pose settings than its labels."
            yield Finding("fix", found, advice)


def _same_labels(study: Study, take: Take, record: StoredTake) -> bool:
    try:
        return rfcalib.poses_fingerprint(study, take) == record.poses
    except InputError:  # its board take has been excluded
        return False
