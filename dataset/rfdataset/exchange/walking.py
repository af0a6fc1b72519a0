"""Reading the mmWave walking dataset, whose layout is known from its users' loaders alone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import rfradar
from rfcore.arrays import Complexes, Floats, Ints
from rfcore.errors import InputError, import_extra, suggestion
from rfcore.files import fingerprint, replacing
from rfcore.tables import read_table
from rfcore.text import name_key
from rfdataset.preprocessing import RadarFrames, pair_frames
from rfdataset.products.contents import Contents
from rfdataset.products.cubes import Cubes, cube_steps
from rfdataset.splits.plan import SplitRules
from rfdataset.writing.assembly import Assembly, assembling
from rfdataset.writing.outcome import BuildReport
from rfdataset.writing.samples import (
    Offer,
    TakeSamples,
    frame_arrays,
    pairing_arrays,
    unknown_labels,
)
from rfdataset.writing.workers import Workers

FRAMES = 400
PROFILE = rfradar.Profile(
    start_hz=77e9,
    slope_hz_per_s=60.012e12,
    sample_rate_hz=10e6,
    samples=512,
    adc_start_s=6e-6,
    idle_s=100e-6,
    ramp_end_s=60e-6,
    loops=128,
    frame_period_s=0.04,
    board=rfradar.board_name("AWR1642"),
    transmitters=(0,),
    enabled_rx=(0, 1, 2, 3),
)
_RADAR = "radar"
_SHAPE = (PROFILE.samples, PROFILE.loops)
_TABLE, _COLUMNS = "adc_DataTable", [f"adc_DataRX{rx + 1}" for rx in PROFILE.enabled_rx]


@dataclass(frozen=True)
class _Recording:
    id: str  # class/number
    file: Path
    antennas: tuple[int | None, ...]  # None is the mean power of all four
    scratch: Path

    @property
    def inputs(self) -> str:
        status = self.file.stat()
        return fingerprint(self.id, status.st_size, status.st_mtime_ns, Cubes.revision)

    @property
    def converted(self) -> Path:
        """float16 [frame, antenna, range, doppler], NaN for a frame with an empty chirp."""
        return self.scratch / f"{fingerprint(self.inputs, self.antennas)}.npy"

    def take_id(self, antenna: int | None) -> str:
        return self.id if antenna is None else f"{self.id}/rx{antenna + 1}"


def import_walking(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    split: SplitRules | None = None,
    *,
    subjects: str | os.PathLike[str] | None = None,
    per_antenna: bool = False,
    resplit: bool = False,
    workers: int | None = None,
    announce: Callable[[str], object] | None = None,
) -> BuildReport:
    """Import `<class>/<number>/adc_Data.mat`. `subjects` is a CSV file of take and subject.

    Args:
        folder: The mmWave walking dataset's files.
        output: The dataset to write.
        split: The rules of the split.
        subjects: Who walks in each take. Without it, equal numbers stay together.
        per_antenna: Make a take of each receiver.
        resplit: Forget the stored split.
        workers: The number of processes; by default one a core.
        announce: Called with each line that the command would print before the long work.

    Returns:
        The build's report.

    Examples:
        >>> rfdataset.import_walking("walks", "walking.zarr", subjects="people.csv")
    """
    folder, output = Path(folder), Path(output)
    files = sorted(f for f in folder.glob("[!.]*/[!.]*/*") if f.name.casefold() == "adc_data.mat")
    if not files:
        raise InputError(
            f"{folder} has no <class>/<number>/adc_Data.mat. Name the folder of the classes."
        )
    ids = [file.parent.relative_to(folder).as_posix() for file in files]
    people = _subjects(Path(subjects), ids) if subjects else {}
    import_extra("matio", "matlab")
    antennas = PROFILE.enabled_rx if per_antenna else (None,)
    # Reading one file takes about 5 GB.
    with assembling(output, "the walking dataset", Workers(workers or 1), announce) as assembly:
        plan = assembly.stored_plan(output.with_suffix(".splits.toml"), resplit)
        rules = split or SplitRules()
        rules.over(plan.rules)  # a typo should not wait for the files
        scratch = assembly.staging.folder / "converted"
        recordings = [
            _Recording(*named, antennas, scratch) for named in zip(ids, files, strict=True)
        ]
        takes = []
        for take in _takes(assembly, recordings):
            gait, number = take.id.split("/")[:2]
            # The number may stand for a person; until that is known, keep equal numbers together.
            together = f"{gait}/{number}" if people else f"number {number}"
            takes.append(take.described(subject=people.get(f"{gait}/{number}"), recording=together))
        if not people:
            assembly.report.notes.append(
                "The files do not say who walks, so a person may be in several splits. "
                "Name them with --subjects."
            )
        assembly.run(takes, Contents.of([Cubes]), plan, rules)
    return assembly.report


def _subjects(path: Path, ids: Sequence[str]) -> dict[str, str]:
    def key(take: str) -> tuple[str, ...]:
        return tuple(name_key(part).lstrip("0") for part in take.replace("\\", "/").split("/"))

    known = {key(take): take for take in ids}
    people: dict[str, str] = {}
    for row in read_table(path, ("take", "subject")).rows:
        if key(row["take"]) not in known:
            raise row.error(f"there is no take '{row['take']}'. {suggestion(row['take'], ids)}")
        first = people.setdefault(known[key(row["take"])], row["subject"])
        if name_key(first) != name_key(row["subject"]):
            raise row.error(f"{row['take']} already has the subject '{first}'. Keep one row.")
    if missing := [take for take in ids if not people.get(take)]:
        raise InputError(f"{path} names no subject for {', '.join(missing[:10])}. Add them.")
    return people


def _takes(assembly: Assembly, recordings: Sequence[_Recording]) -> Iterator[TakeSamples]:
    def imported(recording: _Recording) -> bool:
        before = (assembly.previous.records.get(recording.take_id(a)) for a in recording.antennas)
        return all(record and record.raw == recording.inputs for record in before)

    new = [recording for recording in recordings if not imported(recording)]
    unread = [recording for recording in new if not recording.converted.exists()]
    size = 2 * FRAMES * len(recordings[0].antennas) * _SHAPE[0] * _SHAPE[1]
    assembly.state_size(size * len(recordings), size * (len(new) + len(unread)))
    causes = assembly.workers.map(_convert, unread, "Reading recordings")
    assembly.report.failed |= {
        r.id: cause for r, cause in zip(unread, causes, strict=True) if cause
    }
    for recording in recordings:
        for antenna in () if recording.id in assembly.report.failed else recording.antennas:
            if recording in new:
                yield _take(recording, antenna)
            else:
                yield assembly.previous.take(recording.take_id(antenna))


def _convert(recording: _Recording) -> str | None:
    try:
        columns = _read_columns(recording.file)
    except InputError as error:
        return str(error)
    cubes = np.full((FRAMES, len(recording.antennas), *_SHAPE), np.nan, np.float16)
    for index, cube in enumerate(cubes):
        # Targets lie at negative frequencies in these files.
        frame = np.stack([column[index] for column in columns], axis=1).conj()
        if np.isfinite(frame).all() and frame.any(axis=-1).all():
            frames = frame[None, :, None].astype(np.complex64)
            cube[:] = rfradar.trd_cube(frames, per_antenna=len(cube) > 1)[0]
    with replacing(recording.converted) as partial:
        np.save(partial, cubes)
    return None


def _read_columns(file: Path) -> list[Complexes]:
    """[frame, loop, sample] of each receiver."""
    try:
        content = import_extra("matio", "matlab").load_from_mat(file)
    except MemoryError:
        raise
    except Exception as error:  # the parser raises whatever the damage leads to
        raise InputError(f"cannot read {file}: {error}") from error
    variables = {name: value for name, value in content.items() if not name.startswith("__")}
    table: Any = variables.get(
        _TABLE, next(iter(variables.values())) if len(variables) == 1 else None
    )
    needed = (FRAMES * PROFILE.loops * PROFILE.samples, len(_COLUMNS))
    if (shape := getattr(table, "shape", None)) != needed:
        found = f"shape {shape}" if shape else f"the variables {list(variables)}"
        raise InputError(f"{file} has {found}; a table {_TABLE} of shape {needed} is needed.")
    if isinstance(table, np.ndarray):
        columns = list(table.T)
    elif sorted(table.columns) == _COLUMNS:
        columns = [table[name].to_numpy() for name in _COLUMNS]
    else:
        raise InputError(f"{file} has the columns {list(table.columns)}; {_COLUMNS} are needed.")
    if any(column.dtype.kind != "c" for column in columns):
        raise InputError(f"{file} holds {columns[0].dtype}; complex samples are needed.")
    return [column.reshape(FRAMES, PROFILE.loops, PROFILE.samples) for column in columns]


@dataclass(frozen=True)
class _Converted:
    file: Path
    antenna: int

    def __call__(self, numbers: Ints) -> Floats:
        return np.load(self.file, mmap_mode="r")[numbers, self.antenna]


def _take(recording: _Recording, antenna: int | None) -> TakeSamples:
    valid = np.isfinite(np.load(recording.converted, mmap_mode="r")[:, 0, 0, 0])
    number, period_ns = np.arange(FRAMES), round(1e9 * PROFILE.frame_period_s)
    frames = RadarFrames(number * period_ns, number, valid, period_ns)
    pairing = pair_frames({_RADAR: frames})
    paired, profile = pairing.frames[_RADAR], fingerprint(PROFILE.to_dict())
    gait = {"name": recording.id.split("/")[0], "start_ns": 0, "end_ns": FRAMES * period_ns}
    offset_ns = frames.midpoint_ns(paired) - pairing.time_ns[:, None]
    samples = unknown_labels(len(paired)) | {"time_ns": pairing.time_ns}
    samples |= pairing_arrays(_RADAR, number[paired], offset_ns, 0 * offset_ns)
    source, inputs = _Converted(recording.converted, antenna or 0), (recording.inputs, antenna)
    return TakeSamples.of(
        samples,
        frame_arrays(_RADAR, number[valid], frames.time_ns[valid]),
        [Offer.of(Cubes(), _RADAR, _SHAPE, source, *inputs, steps=cube_steps(PROFILE))],
        {"profiles": {profile: PROFILE.to_dict()}},
        id=recording.take_id(antenna),
        scene="corridor",
        activities=[gait],
        antenna=antenna,
        raw=recording.inputs,
        dropped=pairing.dropped,
        radars={_RADAR: {"profile": profile, "frame_period_s": PROFILE.frame_period_s}},
    )
