"""Labelling and placing the takes that have changed, and keeping the others' samples."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import rfcalib
import rfcapture
from rfcore.arrays import Ints
from rfcore.errors import InputError, RigError
from rfdataset.products.contents import Contents
from rfdataset.sources.stamps import Stamps
from rfdataset.sources.takes import take_samples
from rfdataset.storage.chunks import Array
from rfdataset.storage.records import TakeRecord
from rfdataset.writing.assembly import Assembly
from rfdataset.writing.samples import RowSource, TakeSamples


@dataclass(frozen=True)
class _TakeJob:
    study: rfcapture.Study
    take: rfcapture.Take
    contents: Contents
    before: TakeRecord | None = None


def aligned(
    assembly: Assembly,
    study: rfcapture.Study,
    takes: Sequence[rfcapture.Take],
    contents: Contents,
    stamps: Stamps,
    unchanged: set[str],
) -> tuple[dict[str, TakeSamples], dict[str, TakeSamples | str]]:
    """The samples of the unchanged takes, and of each other take its samples or why it has none."""
    before = assembly.previous.records
    jobs = {take.id: _TakeJob(study, take, contents, before.get(take.id)) for take in takes}
    outcomes: dict[str, TakeSamples | str] = {}

    def align(names: Iterable[str]) -> None:
        chosen = [name for name in names if name not in outcomes]
        found = assembly.workers.map(_align, [jobs[name] for name in chosen], "Radar placement")
        outcomes.update(zip(chosen, found, strict=True))

    # Poses come first for all, since placing a scene's radars may need those of any of its takes.
    changed = [job for name, job in jobs.items() if name not in unchanged]
    outcomes |= _label_all(assembly, changed)
    if changed:
        stamps.look_again([job.take for job in changed])
        unchanged = unchanged and unchanged & stamps.unchanged(before)
    align(name for name in jobs if name not in unchanged)
    if stamps.surprised_by(outcomes):
        align(jobs)
    kept = {n: _as_stored(assembly, job) for n, job in jobs.items() if n not in outcomes}
    return kept, outcomes


def _label_all(assembly: Assembly, jobs: Sequence[_TakeJob]) -> Mapping[str, str]:
    """Make the poses that are missing or stale, their cameras calibrated once for all."""
    ready, failed, refusals = [], dict[str, str](), dict[str, str]()
    for job in jobs:
        study, take, calibration = job.study, job.take, ""
        try:
            filmed = rfcalib.uses_cameras(study, take)
            if not (filmed or take.given_poses) or rfcalib.has_fresh_poses(study, take):
                continue
            if filmed:
                if (calibration := rfcalib.cameras_fingerprint(study, take)) in refusals:
                    raise InputError(refusals[calibration])
                rfcalib.ensure_cameras(study, take)
            ready.append(job)
        except (RigError, OSError) as error:
            failed[take.id] = refusals[calibration] = str(error)
    causes = assembly.workers.map(_label, ready, "Poses")
    return failed | {job.take.id: cause for job, cause in zip(ready, causes, strict=True) if cause}


def _label(job: _TakeJob) -> str | None:
    try:
        rfcalib.ensure_poses(job.study, job.take)
    except (RigError, OSError) as error:
        return str(error)
    return None


def _align(job: _TakeJob) -> TakeSamples | str:
    try:
        return take_samples(job.study, job.take, job.contents, job.before)
    except (RigError, OSError) as error:
        return str(error)


def _as_stored(assembly: Assembly, job: _TakeJob) -> TakeSamples:
    stored = assembly.previous.take(job.take.id)
    sources: dict[str, RowSource] = {path: _RowsAgain(job, path) for path in stored.record.rows}
    return replace(
        stored, sources=sources, measured=assembly.previous.records[stored.id].fingerprint
    )


@dataclass(frozen=True)
class _RowsAgain:
    """An unchanged take's files are opened only if the dataset has lost some of its rows."""

    job: _TakeJob
    path: str

    def __call__(self, numbers: Ints) -> Iterable[Array]:
        job = self.job
        take = take_samples(job.study, job.take, job.contents, job.before)
        if job.before is None or take.record.rows.get(self.path) != job.before.rows[self.path]:
            raise RigError("its files have changed during the build. Run it again.")
        return take.sources[self.path](numbers)
