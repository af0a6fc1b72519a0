"""The study's takes at a glance."""

from dataclasses import dataclass

from rfcapture.coordinator.transfer import damaged_files
from rfcapture.corrections import TABLE_FILE, add_rows
from rfcapture.health import TakeHealth, TimedFault, take_health
from rfcapture.study import Study
from rfcapture.take import Take
from rfcore.progress import track


@dataclass(frozen=True)
class Entry:
    id: str
    scene: str
    board: bool
    simulated: bool
    subject: str | None
    tags: tuple[str, ...]
    state: str
    seconds: float  # after trimming
    activities: list[tuple[str, float, float]]  # in seconds from the untrimmed start
    damaged_files: list[str]
    health: TakeHealth


def list_takes(
    study: Study, only: str | None = None, verify: bool = False
) -> tuple[list[Entry], list[str]]:
    """An entry for each take in recording order, and notes on those that cannot be used."""
    catalog = study.catalog()
    takes = [study.take(only)] if only else catalog.everything
    entries = [_entry(take, verify) for take in track(takes, "Reading takes", len(takes))]
    notes = catalog.notes
    notes += [f"{e.id}: {file} fails its checksum" for e in entries for file in e.damaged_files]
    if catalog.absent:
        notes.append(f"Moved or deleted: {', '.join(catalog.absent)}")
    if not (entries or notes):
        notes.append("No takes yet. Run: rfcapture record --scene lab1 --board")
    return entries, notes


def add_table_rows(study: Study) -> None:
    takes = [take.id for take in study.catalog().everything]
    add_rows(study.root / TABLE_FILE, takes, study.last_numbers())


def _entry(take: Take, verify: bool) -> Entry:
    health = take_health(take)
    if damaged := damaged_files(take.path) if verify else []:
        health.verdict = "damaged"
        health.faults += [TimedFault(file, "it fails its checksum", None) for file in damaged]
    seconds, activities = 0.0, []
    if health.seconds:
        origin_ns, seconds = take.span_ns[0], (take.end_ns - take.start_ns) / 1e9
        activities = [
            (a.name, (a.start_ns - origin_ns) / 1e9, (a.end_ns - origin_ns) / 1e9)
            for a in take.activities
        ]
    state = "cut off" if health.state == "recording" else health.verdict
    return Entry(
        id=take.id,
        scene=take.scene,
        board=take.is_board,
        simulated=take.simulated,
        subject=take.subject,
        tags=take.tags,
        state="excluded" if take.correction.exclude else state,
        seconds=seconds,
        activities=activities,
        damaged_files=damaged,
        health=health,
    )
