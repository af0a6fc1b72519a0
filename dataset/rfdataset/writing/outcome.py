"""Which takes get into a dataset, and what the user is told about the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rfcore.files import fingerprint
from rfdataset.storage.layout import TEST, radar_path
from rfdataset.writing.samples import TakeSamples


@dataclass
class BuildReport:
    path: Path
    failed: dict[str, str] = field(default_factory=dict)  # the cause, by take
    computed_rows: Counter[str] = field(default_factory=Counter)  # heatmaps and cubes, by take
    notes: list[str] = field(default_factory=list)

    @property
    def failures(self) -> list[str]:
        """One line for each cause."""
        by_cause: dict[str, list[str]] = {}
        for take, cause in sorted(self.failed.items()):
            by_cause.setdefault(cause, []).append(take)
        lines = (f"{', '.join(takes)}: {cause}" for cause, takes in by_cause.items())
        return ["  - " + line.replace("\n", "\n    ") for line in lines]


def of_one_kind(takes: Sequence[TakeSamples], report: BuildReport) -> list[TakeSamples]:
    """One array holds one shape, so the majority of takes sets the radars and the cubes' axes."""
    for take in takes:
        if not len(take.time_ns):
            causes = ", ".join(f"{why}: {n}" for why, n in take.record["dropped"].items())
            report.failed[take.id] = f"it gives no sample ({causes or 'too short'})."
    takes = [take for take in takes if len(take.time_ns)]
    rigs = Counter(tuple(take.record["radars"]) for take in takes)
    radars = max(rigs, key=lambda names: (rigs[names], len(names)), default=())
    for take in takes:
        if tuple(take.record["radars"]) != radars:
            report.failed[take.id] = (
                f"it has frames of {', '.join(take.record['radars'])}, and the other takes of "
                f"{', '.join(radars)}. A dataset holds one set of radars."
            )
    takes = [take for take in takes if tuple(take.record["radars"]) == radars]
    for radar in radars:
        kinds = {take.id: _cube_kind(take, radar) for take in takes}
        for usual, _ in Counter(filter(None, kinds.values())).most_common(1):
            for take in (take for take in takes if kinds[take.id] != usual):
                take.record["rows"].pop(radar_path(radar, "range_doppler"), None)
                own = [path for path in take.frames if path.startswith(radar_path(radar, ""))]
                take.frames |= {path: take.frames[path][:0] for path in own}
                report.notes.append(
                    f"{take.id} has no cubes of '{radar}': its chirp profile is not the others'."
                )
    return takes


def _cube_kind(take: TakeSamples, radar: str) -> str | None:
    rows = take.record["rows"].get(radar_path(radar, "range_doppler"))
    about = take.record["radars"][radar]
    return rows and fingerprint(rows["shape"], about["cube_axes"], about["frame_period_s"])


def changes(before: Mapping[str, Any], records: Sequence[Mapping[str, Any]]) -> list[str]:
    """What has left the dataset or changed sides, given the previous records by take."""
    now = {record["id"]: sorted(record["samples"]) for record in records}
    moves: dict[str, list[str]] = {}
    for take, record in before.items():
        if take not in now:
            moves.setdefault("Left the dataset", []).append(take)
        elif (then := sorted(record["samples"])) != now[take]:
            move = f"Moved from {' + '.join(then)} to {' + '.join(now[take])}"
            moves.setdefault(move, []).append(take)
    notes = [f"{move}: {', '.join(takes)}." for move, takes in moves.items()]
    if any(TEST in move for move in moves):
        notes.append("The test split has changed: train again before you compare scores.")
    return notes
