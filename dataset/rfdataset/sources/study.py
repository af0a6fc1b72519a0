"""Building a study's dataset."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import rfcalib
import rfcapture
from rfcapture.corrections import TABLE_FILE, Correction, read_corrections
from rfcapture.subjects import SUBJECTS_FILE, identify
from rfcore.errors import InputError, RigError
from rfdataset.products.contents import OF_POINTS, OF_RAW_FRAMES, VIEWS, Contents, ProductName
from rfdataset.sources.aligning import aligned
from rfdataset.sources.radars import take_radar
from rfdataset.sources.readonly import writable_twin
from rfdataset.sources.snapshot import Snapshot
from rfdataset.sources.stamps import Stamps
from rfdataset.sources.takes import carried_over
from rfdataset.splits.plan import SplitRules
from rfdataset.storage.chunks import RowFormat
from rfdataset.storage.layout import Grid, period_ns_of
from rfdataset.storage.records import RadarRecord, StoredTake
from rfdataset.writing.assembly import Assembly, assembling
from rfdataset.writing.outcome import BuildReport
from rfdataset.writing.samples import TakeSamples
from rfdataset.writing.workers import Workers
from rfsync import SAMPLE_PERIOD_NS, time_grid

SPLITS_FILE = "splits.toml"


def build(
    study: rfcapture.Study | str | os.PathLike[str] | None = None,
    split: SplitRules | str | None = None,
    *,
    products: Sequence[ProductName] | None = None,
    resplit: bool = False,
    repair: bool = False,
    depth_m: tuple[float, float] | None = None,
    across_m: tuple[float, float] | None = None,
    cell_m: float | None = None,
    rate_hz: float | None = None,
    output: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    announce: Callable[[str], object] | None = None,
) -> BuildReport:
    """Bring the dataset up to date, doing whichever earlier step is missing or stale.

    What is not given of the split, the products, the grid and the sample rate stays as it was.
    `announce` hears the size before the long work starts. Takes that fail are in the report's
    `failed`; the others are published. `repair` checks every stored row, and gives up those that
    are damaged or missing and cannot be made again.

    Args:
        study: The study or its folder; by default the one around this folder.
        split: The rules, or shares such as `80/20`.
        products: What to store, such as `heatmap`, `cube` or `package.module:Class`.
        resplit: Forget the stored split.
        repair: Check every stored row.
        depth_m: The near and far edge of the heatmaps' grid.
        across_m: Its edges along the array.
        cell_m: The size of its cells.
        rate_hz: Samples a second.
        output: Another dataset than the study's dataset.zarr.
        workers: The number of processes; by default one a core.
        scheduler: The address of a Dask scheduler to run the jobs on.
        announce: Called with each line that the command would print before the long work.

    Returns:
        The build's report.

    Examples:
        >>> rfdataset.build(study, "80/20").failed
    """
    if not isinstance(study, rfcapture.Study):
        study = rfcapture.Study.find(None if study is None else Path(study))
    rules = split if isinstance(split, SplitRules) else SplitRules(split)
    given: dict[str, Any] = {"depth_m": depth_m, "across_m": across_m, "cell_m": cell_m}
    given = {name: value for name, value in given.items() if value is not None}
    period_ns = None if rate_hz is None else period_ns_of(rate_hz)
    output = Path(output or study.dataset_path)
    if not os.access(study.root, os.W_OK):
        study = writable_twin(study, output, announce)
    study = Snapshot(study.root)
    catalog = study.catalog()
    takes = [take for take in catalog.takes if not take.is_board]
    if not takes and not output.exists():
        step = "Run `rfcapture record --scene NAME` first."
        raise InputError("\n".join([f"The study has no take of a person. {step}", *catalog.notes]))
    if not output.exists():
        _refuse_video_without_board(study, takes)
    with assembling(output, "a study", Workers(workers, scheduler), announce) as assembly:
        assembly.repair = repair
        plan = assembly.stored_plan(study.root / SPLITS_FILE, resplit)
        rules.over(plan.rules)  # a typo should not wait for the poses
        grid = replace(assembly.previous.grid or Grid(), **given)
        names = products or assembly.previous.products or default_products(takes)
        period_ns = period_ns or assembly.previous.sample_period_ns
        contents = Contents.of(names, grid, study.rig.label_skeleton, sample_period_ns=period_ns)
        known = assembly.previous.records
        people = _identify(study, {t.id: t.subject for t in takes})  # nor should a doubtful name
        stamps = Stamps(study, takes, people, contents, assembly.staging.target)
        unchanged = set() if repair else stamps.unchanged(known)
        if output.exists():
            _refuse_video_without_board(study, [t for t in takes if t.id not in unchanged])
        unreadable = catalog.damaged | _state_size(assembly, takes, unchanged, contents)
        takes = [take for take in takes if take.id not in unreadable]
        assembly.report.failed |= unreadable
        assembly.report.notes += rfcapture.Catalog(pending=catalog.pending).notes
        here = catalog.excluded_ids | {take.id for take in takes}
        samples = _carried(assembly, study, [take for take in known if take not in here], contents)
        if never := [take for take in catalog.absent if take not in known]:
            assembly.report.notes.append(
                f"Neither on this disk nor in the dataset: {', '.join(never)}."
            )
        kept, outcomes = aligned(assembly, study, takes, contents, stamps, unchanged)
        assembly.report.failed |= {n: why for n, why in outcomes.items() if isinstance(why, str)}
        fresh = kept | {n: take for n, take in outcomes.items() if isinstance(take, TakeSamples)}
        harmed = [take.id for take in takes if _harmed(assembly, take, fresh.get(take.id))]
        samples += _carried(assembly, study, harmed, contents)
        samples += [take for take in fresh.values() if take.id not in harmed]
        people = _identify(study, {take.id: take.record.subject for take in samples})
        samples = [take.described(subject_names=people[take.id] or None) for take in samples]
        samples.sort(key=lambda take: ((take.record.recorded or {})["recorded_ns"], take.id))
        assembly.run(_without_copies(assembly, samples), contents, plan, rules)
        stamps.save(outcomes | unreadable)
    return assembly.report


def _identify(study: rfcapture.Study, subjects: dict[str, str | None]) -> dict[str, list[str]]:
    return identify(subjects, study.root / SUBJECTS_FILE)


def default_products(takes: Sequence[rfcapture.Take]) -> list[str]:
    names: dict[str, None] = {}
    for take in takes:
        with suppress(RigError, OSError):  # it is named later
            for name in take.radars:
                names |= dict.fromkeys(OF_RAW_FRAMES if name in take.raw_radars else OF_POINTS)
    return list(names or OF_RAW_FRAMES)


def _changes(assembly: Assembly, contents: Contents) -> str | None:
    """What keeps the previous dataset's takes from being used as they are."""
    previous = assembly.previous
    if previous.grid != contents.grid:
        return "A new grid"
    if set(previous.products) - VIEWS != set(contents.names) - VIEWS:
        return "A change of products"
    if previous.sample_period_ns != contents.sample_period_ns:
        return "A new sample rate"
    return None if previous.skeleton == contents.skeleton else "A new skeleton"


def _refuse_video_without_board(study: rfcapture.Study, takes: Sequence[rfcapture.Take]) -> None:
    """A study with video and no board take is refused before anything is written."""
    for take in () if study.takes(board=True) else takes:
        try:
            filmed = rfcalib.uses_cameras(study, take)
        except (RigError, OSError):
            continue  # it is named later
        if filmed:
            rfcalib.poses_fingerprint(study, take)


def _state_size(
    assembly: Assembly, takes: Sequence[rfcapture.Take], unchanged: set[str], contents: Contents
) -> dict[str, str]:
    """Estimate the size from the radars' frame counts; return the takes that cannot be read."""
    whole, needed, unreadable = 0.0, 0.0, {}
    for take in takes:
        if take.id in unchanged:
            whole += _stored_bytes(assembly.previous.records[take.id])
            continue
        try:
            size = _estimated_bytes(take, contents)
        except (RigError, OSError) as error:
            unreadable[take.id] = str(error)
            continue
        _refuse_repeated_frames(take, contents.sample_period_ns)
        whole += size
        known = take.id in assembly.previous.records and not _changes(assembly, contents)
        needed += 0 if known else size
    # Samples yet to be dropped make this high; the assembly checks again with the exact figure.
    assembly.state_size(whole, max(0, needed - assembly.staging.finished_bytes), surely=0.7)
    return unreadable


def _refuse_repeated_frames(take: rfcapture.Take, period_ns: int) -> None:
    """The default rate is allowed with any radar, though a slow one then gives frames twice."""
    for name, stream in take.radars.items():
        if period_ns < 0.99 * min(stream.period_ns, SAMPLE_PERIOD_NS):
            raise InputError(
                f"Radar '{name}' of {take.id} gives {1e9 / stream.period_ns:.4g} frames a second, "
                f"too few for {1e9 / period_ns:.4g} samples. Choose a lower --rate, or exclude the "
                "take in takes.csv."
            )


def _stored_bytes(take: StoredTake) -> int:
    samples = sum(take.samples.values()) + take.guard_samples
    return sum(
        (take.radars[rows.radar].valid_frames if rows.by_frame else samples)
        * RowFormat(rows.shape, rows.dtype).row_bytes
        for rows in take.rows.values()
    )


def _estimated_bytes(take: rfcapture.Take, contents: Contents) -> float:
    size = 0.0
    time_grid(take.start_ns, take.end_ns)  # refuses a take of years before anything is labelled
    for name, stream in take.radars.items():
        radar = take_radar(take, name, None, np.ones(len(stream), bool))
        frames = int(radar.frames.valid.sum())
        for product in contents.products.values():
            if not product.lacking(radar):
                per_frame = (
                    1
                    if product.axes[0] == "frame"
                    else stream.period_ns / contents.sample_period_ns
                )
                size += (
                    frames * per_frame * RowFormat(product.shape(radar), product.dtype).row_bytes
                )
    return size


def _harmed(assembly: Assembly, take: rfcapture.Take, now: TakeSamples | None) -> bool:
    """Whether a take's files have lost something, which leaves the dataset as the only copy."""
    if (before := assembly.previous.records.get(take.id)) is None:
        return False
    if now is None:  # with the same files, it is its labels that were refused
        with suppress(OSError):
            return take.fingerprint != before.raw
        return True
    for name, radar in before.radars.items():
        left = now.record.radars.get(name, RadarRecord()).valid_frames
        if left < radar.valid_frames and take.fingerprint != before.raw:
            assembly.report.failed[take.id] = (
                f"its files have changed: '{name}' has {left} whole frames and had "
                f"{radar.valid_frames}. Restore them."
            )
            return True
    return False


def _carried(
    assembly: Assembly, study: rfcapture.Study, gone: Sequence[str], contents: Contents
) -> list[TakeSamples]:
    """Takes of the previous dataset whose raw files are gone or damaged."""
    previous, report = assembly.previous, assembly.report
    if gone and (change := _changes(assembly, contents)):
        raise InputError(
            f"{change} needs the raw files of {', '.join(gone)}, which are gone or damaged. "
            "Bring them back (a link will do), exclude them in takes.csv, or use another --output."
        )
    corrections = read_corrections(study.root / TABLE_FILE, study.last_numbers()) if gone else {}
    carried = []
    assembly.only_here |= set(gone)
    for take in gone:
        try:
            correction = corrections.get(take, Correction())
            carried.append(
                carried_over(previous.take(take), study.recordings_dir / take, correction)
            )
        except InputError as error:
            report.failed[take] = str(error)
    if carried:
        report.notes.append(
            f"Kept from the previous build, as their raw files are gone or damaged: "
            f"{', '.join(take.id for take in carried)}. Their labels cannot follow a new "
            "calibration. To drop one, exclude it in takes.csv."
        )
    return carried


def _without_copies(assembly: Assembly, takes: Sequence[TakeSamples]) -> list[TakeSamples]:
    """A take copied under a second name would put the same frames in two splits."""
    first: dict[str, TakeSamples] = {}
    for take in takes:
        if (original := first.setdefault(take.record.raw or take.id, take)) is not take:
            cause = f"it is a copy of {original.id}. Exclude one in takes.csv."
            assembly.report.failed[take.id] = cause
            assembly.only_here.discard(take.id)
    return list(first.values())
