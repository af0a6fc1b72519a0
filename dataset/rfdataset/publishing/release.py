"""`publish`: the consenting subjects' samples, under pseudonyms, with all that describes them."""

from __future__ import annotations

import datetime
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from rfcapture import Study
from rfcapture.subjects import SUBJECTS_FILE, read_subjects
from rfcore.arrays import Ints
from rfcore.errors import InputError, RigError
from rfcore.files import is_clutter
from rfcore.text import name_key
from rfdataset.products.contents import Contents
from rfdataset.publishing.anonymous import anonymous, refuse_names_in
from rfdataset.publishing.documents import FILES, Imprint, licence_id, write_documents
from rfdataset.publishing.holders import holders
from rfdataset.publishing.key import Key, Release
from rfdataset.reading.dataset import Dataset
from rfdataset.sources.study import build
from rfdataset.splits.assignment import Splits
from rfdataset.splits.plan import SplitPlan, SplitRules
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import Grid, radar_path
from rfdataset.storage.staging import staging_for
from rfdataset.storage.store import Store
from rfdataset.writing.assembly import assembling
from rfdataset.writing.previous import Previous
from rfdataset.writing.samples import RowSource, TakeSamples
from rfdataset.writing.shards import ShardPool
from rfdataset.writing.workers import Workers

SAMPLE_BYTES = 4e6
_NAME = re.compile(r"\w[\w.-]*")


@dataclass
class Publication:
    folder: Path | None  # None if nothing was to be written
    published: list[str]  # subjects, by their names in the study
    withheld: list[str]
    holders: dict[str, list[str]]  # the releases and runs that hold each withheld subject
    samples: int = 0
    own_words: list[str] = field(default_factory=list)  # the lab's, which are published as typed
    notes: list[str] = field(default_factory=list)


def publish(
    study: Study | str | os.PathLike[str] | None = None,
    output: str | os.PathLike[str] | None = None,
    licence: str | None = None,
    *,
    authors: Sequence[str] = (),
    sample: bool = False,
    announce: Callable[[str], object] | None = None,
) -> Publication:
    """Bring the study's dataset up to date, and write a release of it into the folder `output`.

    Without `output`, only tell who would be published, and which earlier releases and runs hold
    the others. `licence` is an SPDX id, an author is `Family, Given` or the name of a group, and
    `sample` keeps a few MB.

    Args:
        study: The study or its folder; by default the one around this folder.
        output: The release's folder.
        licence: Such as `CC-BY-4.0`.
        authors: For the citation.
        sample: Whether to write only a sample.
        announce: Called with each line that the command would print before the long work.

    Returns:
        The result, with the subjects who are `published` and `withheld`, and the `holders` of the
        latter.

    Examples:
        >>> rfdataset.publish(study, "walks", "CC-BY-4.0", authors=["Family, Given"])
    """
    study = study if isinstance(study, Study) else Study.find(Path(study) if study else None)
    if (subjects := read_subjects(study.root / SUBJECTS_FILE)) is None:
        raise InputError(
            f"Only people who consent are published. Write {study.root / SUBJECTS_FILE} with the "
            "columns subject and consent (yes or no)."
        )
    key, folder = Key.load(study.root), Path(output).resolve() if output else None
    imprint = folder and _imprint(folder, licence, authors, len(key.releases) + 1, sample)
    built = build(study, announce=announce)
    data = Dataset(Store(built.path), None, None)
    key.update(subjects, data.takes)
    consenting = {name for name, subject in subjects.items() if subject.consent}
    chosen = [t for t in data.takes if t.samples and set() < set(t.subjects) <= consenting]
    people = {name for take in chosen for name in take.subjects}
    result = Publication(
        folder,
        [subject.name for name, subject in subjects.items() if name in people],
        [subject.name for subject in subjects.values() if not subject.consent],
        holders(subjects, key, data.takes, study.runs_dir),
        notes=[*built.lost, *(f"Left out: {line.removeprefix('  - ')}" for line in built.failures)],
    )
    if nameless := [take.id for take in data.takes if not take.subjects]:
        result.notes.append(f"Left out, as they name no subject: {', '.join(nameless)}.")
    if not (folder and imprint):
        return result
    if not chosen:
        raise InputError(f"No take is only of people whose consent is yes in {SUBJECTS_FILE}.")
    names, rules = data.attrs["split_names"], data.attrs["split_rules"]
    activities = {activity.name for take in chosen for activity in take.activities}
    sets = {name for take in chosen for name in take.samples}
    result.own_words = sorted({imprint.name, *activities, *data.radars, *sets - set(names[:3])})
    sources = [take.labels or "" for take in chosen]
    refuse_names_in([*result.own_words, *sources, *data.attrs["products"]], subjects.values())
    with staging_for(folder) as staging:
        try:
            store = staging.next / f"{imprint.name}.zarr"
            takes, splits = _released(data, [take.id for take in chosen], key, sample)
            splits.plan.rules = _rules(rules, takes, key)
            _write(store, takes, splits, data)
            write_documents(staging.next, imprint)
        except BaseException:
            shutil.rmtree(staging.folder, ignore_errors=True)
            raise
        written = Store(store)
        result.samples, today = written.shape("split")[0], datetime.date.today().isoformat()
        marks, fingerprint = [take.record.mark for take in takes], written.attrs["fingerprint"]
        key.releases += [
            Release(folder=str(folder), date=today, fingerprint=fingerprint, marks=marks)
        ]
        key.save(study.root)  # first, so that no release is ever without its key
        staging.publish()
    return result


def _imprint(
    folder: Path, licence: str | None, authors: Sequence[str], number: int, sample: bool
) -> Imprint:
    if not _NAME.fullmatch(folder.name) or folder.suffix == ".zarr":
        raise InputError(
            f"The folder names the release, and '{folder.name}' cannot. Use letters, digits, "
            "'-' and '_'."
        )
    inside = {path.name for path in folder.glob("*") if not is_clutter(path.name)}
    if folder.is_file() or inside not in (set(), {*FILES, f"{folder.name}.zarr"}):
        raise InputError(f"{folder} holds other files than a release's. Choose a new --output.")
    if not licence:
        raise InputError("A release needs a licence, such as --licence CC-BY-4.0.")
    return Imprint(folder.name, licence_id(licence), list(authors), number, sample)


def _released(
    data: Dataset, ids: Sequence[str], key: Key, sample: bool
) -> tuple[list[TakeSamples], Splits]:
    """The takes as they are published, each sample in the split that the study gave it."""
    previous = Previous(Path(data.path), "a study")
    pool = ShardPool(Path(data.path), previous.shards(), check_all=False)
    rows = {take.id: row for row, take in enumerate(data.takes)}
    split_of = data.array("split")
    used = np.unique(split_of[np.isin(data.array("take"), [rows[name] for name in ids])])
    numbers = np.union1d([0, 1, 2], used)  # an empty extra test set is not named
    names = [data.attrs["split_names"][number] for number in numbers]
    takes, of_take, unsampled = [], dict[str, Ints](), set(used.tolist())
    own: Ints
    for name in ids:
        whole, own = previous.take(name), np.flatnonzero(data.array("take") == rows[name])
        if sample:
            own = _stretches(data, own, unsampled, _sample_count(whole, len(used)))
        if len(own):
            sources: dict[str, RowSource] = {
                path: partial(_stored_rows, pool, whole, path) for path in whole.record.rows
            }
            take = _only(replace(whole, sources=sources), data.array("time_ns")[own], sample)
            tags = [n.removesuffix("-seen") for n in names[3:]]
            takes.append(anonymous(take, key, tags, data.sample_period_ns))
            of_take[takes[-1].id] = np.searchsorted(numbers, split_of[own])
    return takes, Splits(SplitPlan(unit=data.attrs["split_unit"]), names, of_take, {})


def _sample_count(take: TakeSamples, splits: int) -> int:
    rows = take.record.rows.items()
    each_bytes = sum(take.form(p).row_bytes * (2 if own.by_frame else 1) for p, own in rows)
    return max(2, int(SAMPLE_BYTES / splits / (each_bytes + 1000)))


def _stretches(data: Dataset, rows: Ints, unsampled: set[int], count: int) -> Ints:
    """Rows from the middle of each split that has given none yet."""
    split, found = data.array("split")[rows], [rows[:0]]
    for number in unsampled & set(split.tolist()):
        own = rows[split == number]
        found.append(own[max(0, (len(own) - count) // 2) :][:count])
        unsampled.remove(number)
    return np.sort(np.concatenate(found))


def _only(take: TakeSamples, time_ns: Ints, fewest_frames: bool) -> TakeSamples:
    kept, frames = np.isin(take.time_ns, time_ns), dict(take.frames)
    samples = {path: values[kept] for path, values in take.samples.items()}
    for radar in take.record.radars if fewest_frames else ():
        own = radar_path(radar, "")
        paired = np.isin(frames[own + "row_number"], samples[own + "frame_number"])
        frames |= {path: values[paired] for path, values in frames.items() if path.startswith(own)}
    return replace(take, samples=samples, frames=frames)


def _stored_rows(pool: ShardPool, take: TakeSamples, path: str, numbers: Ints) -> Iterator[Array]:
    for part in pool.parts(
        replace(take, sources={}), path, np.searchsorted(take.numbers(path), numbers)
    ):
        yield from part


def _rules(
    stored: Mapping[str, Sequence[str]], takes: Sequence[TakeSamples], key: Key
) -> SplitRules:
    scenes = (key.scenes.get(name_key(name)) for name in stored["test_scenes"])
    return SplitRules(
        str(stored["ratio"]),
        str(stored["by"]),
        tuple(map(key.pseudonym, stored["test_subjects"])),
        tuple(filter(None, scenes)),
        tuple(sorted({tag for take in takes for tag in take.record.tags})),
    )


def _write(path: Path, takes: Sequence[TakeSamples], splits: Splits, data: Dataset) -> None:
    contents = Contents.of(
        data.attrs["products"],
        Grid.from_dict(data.attrs["grid"]),
        data.skeleton,
        sample_period_ns=data.sample_period_ns,
    )
    with assembling(path, "a release", Workers(1)) as assembly:
        assembly.run_split_by(lambda _: splits, takes, contents)
    if failures := assembly.report.failures:
        raise RigError("\n".join(["Nothing was published:", *failures]))
    for lock in path.parent.glob(".*.lock"):
        lock.unlink()
