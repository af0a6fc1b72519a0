"""Copying recordings into a new take, or beside the streams of one that exists."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import rfsync
from rfcapture.drafts import Draft, extend_take, new_take
from rfcapture.importing.discovery import Recording, discover, known_as, split_name
from rfcapture.importing.found import Copy, Found
from rfcapture.importing.radars import Reading, find_radar
from rfcapture.importing.stamps import is_shared, read_stamps, stamps_of, table_beside
from rfcapture.importing.timeline import Placed, place
from rfcapture.importing.videos import find_video
from rfcapture.rig import Rig
from rfcapture.streamfiles import NO_COUNTER
from rfcapture.study import Study
from rfcore.arrays import Ints
from rfcore.disk import check_room
from rfcore.errors import InputError, suggestion
from rfcore.progress import progress
from rfcore.tables import Table

_CHUNK_BYTES = 4 << 20
_USUAL_PERIOD_NS = 40e6


@dataclass(frozen=True)
class ImportOptions:
    """Each entry is `NAME=VALUE` for one stream, or `VALUE` for all that it can apply to."""

    timestamps: Sequence[str] = ()
    start: Sequence[str] = ()
    fps: Sequence[str] = ()
    config: Sequence[str] = ()
    calibration: Sequence[str] = ()
    radar_board: Sequence[str] = ()
    iq_order: Sequence[str] = ()
    lanes: Sequence[str] = ()


@dataclass(frozen=True)
class ImportedStream:
    source: Path
    frames: int
    start_s: float  # from the start of the take
    seconds: float
    timing: str
    estimated: bool


@dataclass(frozen=True)
class ImportReport:
    take: str
    streams: dict[str, ImportedStream]
    notes: list[str] = field(default_factory=list)


def import_take(
    study: Study,
    paths: Sequence[str],
    scene: str,
    options: ImportOptions = ImportOptions(),
    *,
    board: bool = False,
    subject: str | None = None,
    activity: str | None = None,
    tags: Sequence[str] = (),
) -> ImportReport:
    """Make the scene's next take from `[NAME=]PATH`s, which are copied and left as they are."""
    found, placed = _read(discover(paths, study.rig, ()), study.rig, options, None)
    _refuse_twins(study, found, board)
    with new_take(
        study, scene, board=board, subject=subject, activity=activity, tags=tags, simulated=False
    ) as draft:
        _write(draft, found, placed)
    return _report(draft, found, placed)


def attach_to_take(
    study: Study,
    paths: Sequence[str],
    take_id: str,
    options: ImportOptions = ImportOptions(),
) -> ImportReport:
    """Add recordings made elsewhere at the same time. No stream of the take is replaced."""
    take = study.take(take_id)
    sources = discover(paths, take.rig, [*take.cameras, *take.radars])
    found, placed = _read(sources, take.rig, options, take.span_ns)
    _refuse_twins(study, found, take.is_board)
    with extend_take(take) as draft:
        _write(draft, found, placed)
    return _report(draft, found, placed)


def _by_name(option: str, entries: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in sorted(map(split_name, entries), key=lambda entry: entry[0] is not None):
        if not names:
            raise InputError(f"{option} applies to nothing that is imported. Leave it out.")
        if name and not known_as(name, names):
            raise InputError(
                f"{option} names '{name}', to which it cannot apply. {suggestion(name, names)}"
            )
        values |= dict.fromkeys([known_as(name, names) or ""] if name else names, value)
    return values


def _files(option: str, entries: Sequence[str], names: Sequence[str]) -> dict[str, Path]:
    files = {name: Path(text) for name, text in _by_name(option, entries, names).items()}
    for path in files.values():
        if not path.is_file():
            raise InputError(f"{option} names {path}, which is not a file. Check the path.")
    return files


def _numbers(option: str, entries: Sequence[str], names: Sequence[str]) -> dict[str, float]:
    numbers = {}
    for name, text in _by_name(option, entries, names).items():
        with suppress(ValueError):
            numbers[name] = float(text)
        if not 0.01 <= numbers.get(name, 0) <= 10_000:
            raise InputError(f"{option} is '{text}'; a positive number is needed.")
    return numbers


def _read(
    sources: list[Recording], rig: Rig, options: ImportOptions, span_ns: tuple[int, int] | None
) -> tuple[list[Found], dict[str, Placed]]:
    cameras, radars = ([s.name for s in sources if s.kind == k] for k in ("camera", "radar"))
    fps = _numbers("--fps", options.fps, cameras)
    lanes = _numbers("--lanes", options.lanes, radars)
    configs = _files("--config", options.config, radars)
    calibrations = _files("--calibration", options.calibration, radars)
    boards = _by_name("--radar-board", options.radar_board, radars)
    orders = _by_name("--iq-order", options.iq_order, radars)
    tables = _files("--timestamps", options.timestamps, cameras + radars)
    starts = _by_name("--start", options.start, cameras + radars)
    found = []
    for source in sources:
        name = source.name
        if source.kind == "camera":
            found.append(find_video(name, source.path, fps.get(name)))
            if name not in tables and (beside := table_beside(source.path)):
                tables[name] = beside
            continue
        lane_count = int(lanes[name]) if name in lanes else None
        reading = Reading(
            configs.get(name),
            calibrations.get(name),
            boards.get(name),
            orders.get(name),
            lane_count,
        )
        found.append(find_radar(name, source.path, reading, rig.radars.get(name)))
    return found, place(found, _stamps(found, tables), starts, span_ns)


def _stamps(found: list[Found], paths: Mapping[str, Path]) -> dict[str, Ints]:
    tables: dict[Path, Table] = {path: read_stamps(path) for path in set(paths.values())}
    stamps = {}
    for one in found:
        if (path := paths.get(one.name)) is None:
            continue
        sharing = [name for name in paths if paths[name] == path]
        if len(sharing) > 1 and not is_shared(tables[path]):
            one.notes.append(f"Its times are the rows of {path.name}, as are the other cameras'.")
        period_ns = 0 if one.own_ns is None else rfsync.median_period_ns(one.own_ns)
        names = [one.name, one.path.stem] if one.kind == "camera" else [one.name]
        stamps[one.name] = stamps_of(
            path, tables[path], names, one.frames, period_ns or _USUAL_PERIOD_NS
        )
        one.copies.append(Copy.whole(path, "timestamps.csv"))
    return stamps


def _refuse_twins(study: Study, found: list[Found], board: bool) -> None:
    """One recording in two takes would leak from the training split into the test split."""
    digests = {one.digest: one for one in found}
    for take in study.takes(board=board):
        try:
            streams = take.streams.values()
        except InputError:
            continue
        for stream in streams:
            if twin := digests.get(stream.settings.get("imported", "")):
                raise InputError(
                    f"{twin.path} is in {take.id} already, as {stream.name}. To import it again, "
                    "exclude that take in takes.csv first."
                )


def _write(draft: Draft, found: list[Found], placed: Mapping[str, Placed]) -> None:
    total = sum(copy.size for one in found for copy in one.copies)
    check_room(draft.folder, total, "move the study to another disk")
    streams = [draft.stream(one.name, one.kind) for one in found]  # a taken name fails at once
    with progress("Copying", total) as advance:
        for one, stream in zip(found, streams, strict=True):
            for copy in one.copies:
                _copy(copy, stream.folder / copy.target, advance)
            times = placed[one.name]
            info = {"period_ns": round(rfsync.median_period_ns(times.time_ns)), **one.info}
            info["settings"] = {**one.info.get("settings", {}), "imported": one.digest}
            stream.describe(**info, stamp_error_ns=times.error_ns, estimated=times.estimated)
            counter = NO_COUNTER if one.frame_number is None else one.frame_number
            stream.set_frames(times.time_ns, counter)


def _copy(copy: Copy, target: Path, advance: Callable[[float], None]) -> None:
    target.parent.mkdir(exist_ok=True)
    with copy.source.open("rb") as source, target.open("wb") as file:
        while chunk := source.read(min(_CHUNK_BYTES, copy.size - file.tell())):
            advance(file.write(chunk))
        if file.tell() != copy.size:
            raise InputError(f"{copy.source} shrank while it was copied. Import it again.")
        file.flush()
        os.fsync(file.fileno())  # people delete the originals next


def _report(draft: Draft, found: list[Found], placed: Mapping[str, Placed]) -> ImportReport:
    zero_ns, streams = draft.take.span_ns[0], {}
    notes = [f"{one.name}: {note}" for one in found for note in one.notes]
    for one in found:
        times = placed[one.name]
        first_ns, last_ns = int(times.time_ns[0]), int(times.time_ns[-1])
        start_s, seconds = (first_ns - zero_ns) / 1e9, (last_ns - first_ns) / 1e9
        streams[one.name] = ImportedStream(
            one.path, one.frames, start_s, seconds, times.timing, times.estimated
        )
    assumed = [name for name, stream in streams.items() if "assumed" in stream.timing]
    if assumed and len(draft.take.streams) > 1:
        notes.append(
            f"Nothing tells when {', '.join(assumed)} started, so that is taken as the start of "
            "the take. Offsets of up to 0.15 s for a camera and 5 s for a radar are found later "
            "from the motion; give larger ones with --start NAME=SECONDS."
        )
    return ImportReport(draft.take.id, streams, notes)
