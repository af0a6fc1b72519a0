"""Copying recordings into a new take, or beside the streams of one that exists."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import rfsync
from rfcapture.drafts import Draft, extend_take, new_take
from rfcapture.importing.found import Copy, Found
from rfcapture.importing.options import ImportOptions
from rfcapture.importing.reading import read_all
from rfcapture.importing.timeline import Placed
from rfcapture.streamfiles import NO_COUNTER
from rfcapture.streams import KINDS
from rfcapture.study import Study
from rfcore.arrays import Ints
from rfcore.disk import check_room
from rfcore.errors import InputError
from rfcore.files import replacing
from rfcore.progress import progress

_DEFAULTS = ImportOptions()
_CHUNK_BYTES = 4 << 20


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
    options: ImportOptions = _DEFAULTS,
    *,
    board: bool = False,
    subject: str | None = None,
    activity: str | None = None,
    tags: Sequence[str] = (),
) -> ImportReport:
    """Make the scene's next take from `[NAME=]PATH`s, which are copied and left as they are.

    Args:
        study: The study.
        paths: Files or folders.
        scene: The scene's name.
        options: The options of `rfcapture import`.
        board: Whether it is a board take.
        subject: Who is in the take; `s07+s08` for two.
        activity: What they do, for the whole take.
        tags: Words such as `occluded`, which can choose an extra test set.

    Returns:
        What was imported.

    Examples:
        >>> rfcapture.import_take(rfcapture.create_study("new"), ["videos"], "lab1", subject="s01")
    """
    found, placed = read_all(paths, options, study.rig, study.rig.label_skeleton, None)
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
    options: ImportOptions = _DEFAULTS,
) -> ImportReport:
    """Add recordings made elsewhere at the same time. No stream of the take is replaced.

    Args:
        study: The study.
        paths: Files or folders, each as `PATH` or `NAME=PATH`.
        take_id: Such as `lab1/0002`.
        options: The options of `rfcapture import`.

    Returns:
        What was imported.

    Examples:
        >>> options = rfcapture.ImportOptions(config=["upright.toml"])
        >>> rfcapture.attach_to_take(study, ["vertical=upright"], "lab1/0002", options)
    """
    take = study.take(take_id)
    found, placed = read_all(paths, options, take.rig, study.rig.label_skeleton, take)
    _refuse_twins(study, found, take.is_board)
    with extend_take(take) as draft:
        _write(draft, found, placed)
    return _report(draft, found, placed)


def _refuse_twins(study: Study, found: list[Found], board: bool) -> None:
    """One recording in two takes would leak from the training split into the test split."""
    digests = {one.digest: one for one in found if not KINDS[one.kind].is_label}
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
            for name, content in one.written.items():
                with replacing(stream.folder / name) as partial:
                    partial.write_bytes(content)
            times = placed[one.name]
            info = {"period_ns": _period_ns(times.time_ns, one.frame_number), **one.info}
            info["settings"] = {**one.info.get("settings", {}), "imported": one.digest}
            stream.describe(**info, stamp_error_ns=times.error_ns, estimated=times.estimated)
            counter = NO_COUNTER if one.frame_number is None else one.frame_number
            stream.set_frames(times.time_ns, counter)


def _period_ns(time_ns: Ints, number: Ints | None) -> int:
    """Stamps may jitter, so with a counter the period is measured over a long stretch."""
    if number is None or len(number) < 2:
        return rfsync.median_period_ns(time_ns)
    lag = min(len(number) - 1, 30)
    return round(np.median((time_ns[lag:] - time_ns[:-lag]) / (number[lag:] - number[:-lag])))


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
    if any(streams[name].estimated for name in assumed) and len(draft.take.streams) > 1:
        notes.append(
            f"Nothing tells when {', '.join(assumed)} started, so that is taken as the start of "
            "the take. Offsets of up to 0.15 s for a camera and 5 s for a radar or poses are "
            "found later from the motion; give larger ones with --start NAME=SECONDS."
        )
    return ImportReport(draft.take.id, streams, notes)
