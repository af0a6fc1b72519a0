"""Which takes get into a dataset, and what the user is told about the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rfcore.files import fingerprint
from rfdataset.storage.layout import TEST, radar_path
from rfdataset.storage.records import Rows, StoredTake, TakeRecord
from rfdataset.writing.samples import TakeSamples


@dataclass
class BuildReport:
    path: Path
    failed: dict[str, str] = field(default_factory=dict)  # the cause, by take
    computed_rows: Counter[str] = field(default_factory=Counter)  # of all products, by take
    notes: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)  # damaged rows that cannot be made again

    @property
    def failures(self) -> list[str]:
        """One line for each cause."""
        by_cause: dict[str, list[str]] = {}
        for take, cause in sorted(self.failed.items()):
            by_cause.setdefault(cause, []).append(take)
        lines = (f"{', '.join(takes)}: {cause}" for cause, takes in by_cause.items())
        return ["  - " + line.replace("\n", "\n    ") for line in lines]


def of_one_kind(takes: Sequence[TakeSamples], report: BuildReport) -> list[TakeSamples]:
    """One array holds one shape, so the majority of takes sets the radars and the rows' axes."""
    for take in takes:
        if not len(take.time_ns):
            causes = ", ".join(f"{why}: {n}" for why, n in take.record.dropped.items())
            report.failed[take.id] = f"it gives no sample ({causes or 'too short'})."
    takes = [take for take in takes if len(take.time_ns)]
    takes = _alike(takes, report, "frames of", "set of radars", lambda r: tuple(r.radars))
    takes = _alike(takes, report, "the arrays", "set of products", _sample_arrays)
    for radar in takes[0].record.radars if takes else ():
        kinds = [_frame_kind(take.record, radar) for take in takes]
        for usual, _ in Counter(filter(None, kinds)).most_common(1):
            takes = [
                take if kind == usual else _without_frames(take, radar, report)
                for take, kind in zip(takes, kinds, strict=True)
            ]
    return list(takes)


def _alike(
    takes: Sequence[TakeSamples],
    report: BuildReport,
    what: str,
    whole: str,
    kind_of: Callable[[TakeRecord], tuple[str, ...]],
) -> list[TakeSamples]:
    kinds = Counter(kind_of(take.record) for take in takes)
    usual = max(kinds, key=lambda kind: (kinds[kind], len(kind)), default=())
    for take in takes:
        if (kind := kind_of(take.record)) != usual:
            report.failed[take.id] = (
                f"it has {what} {', '.join(kind) or 'none'}, and the other takes of "
                f"{', '.join(usual) or 'none'}. A dataset holds one {whole}."
            )
    return [take for take in takes if kind_of(take.record) == usual]


def _sample_arrays(record: TakeRecord) -> tuple[str, ...]:
    by_sample = {path: rows for path, rows in record.rows.items() if not rows.by_frame}
    return tuple(sorted(f"{path} {list(r.shape)}{_bins(r)}" for path, r in by_sample.items()))


def _bins(rows: Rows) -> str:
    return "".join(f", {axis} step {step:g}" for axis, (_, step) in sorted(rows.steps.items()))


def _frame_kind(record: TakeRecord, radar: str) -> str | None:
    axes = {path: (rows.shape, rows.steps) for path, rows in record.frame_rows(radar).items()}
    return fingerprint(axes, record.radars[radar].frame_period_s) if axes else None


def _without_frames(take: TakeSamples, radar: str, report: BuildReport) -> TakeSamples:
    report.notes.append(
        f"{take.id} has no cubes of '{radar}': its chirp profile is not the others'."
    )
    unwanted, own = take.record.frame_rows(radar), radar_path(radar, "")
    frames = {p: values[:0] if p.startswith(own) else values for p, values in take.frames.items()}
    rows = {path: rows for path, rows in take.record.rows.items() if path not in unwanted}
    return replace(take.described(rows=rows), frames=frames, measured=None)


def unchecked(takes: Sequence[TakeSamples]) -> list[str]:
    """One line for all, so that it hides no other note."""
    records = [take.record for take in takes if take.record.labels]
    ids = [r.id for r in records if any(radar.checked is False for radar in r.radars.values())]
    return [unchecked_note(ids)] * bool(ids)


def unchecked_note(ids: Sequence[str]) -> str:
    listed = ", ".join(ids[:5]) + ", ..." * (len(ids) > 5)
    return (
        f"In {len(ids)} take(s) too little moves to check the labels against the echoes: {listed}"
    )


def changes(before: Mapping[str, StoredTake], records: Sequence[Mapping[str, Any]]) -> list[str]:
    """What has left the dataset or changed sides, given the previous records by take."""
    now = {record["id"]: sorted(record["samples"]) for record in records}
    moves: dict[str, list[str]] = {}
    for take, record in before.items():
        if take not in now:
            moves.setdefault("Left the dataset", []).append(take)
        elif (then := sorted(record.samples)) != now[take]:
            move = "Moved from " + " to ".join(
                " + ".join(s) or "no split" for s in (then, now[take])
            )
            moves.setdefault(move, []).append(take)
    notes = [f"{move}: {', '.join(takes)}." for move, takes in moves.items()]
    if any(TEST in move for move in moves):
        notes.append("The test split has changed: train again before you compare scores.")
    return notes
