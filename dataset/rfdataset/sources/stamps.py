"""Telling from sizes and times of files, without reading them, that a take's inputs are as before.

The stamps lie beside the dataset and not in it, since a copy of the study has other times.
"""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from rfcalib.cameras import history
from rfcalib.poses.takes import poses_path
from rfcalib.radars.stored import results_folder
from rfcapture import Study, Take
from rfcore.errors import RigError
from rfcore.files import fingerprint, is_clutter, write_text
from rfdataset.products.contents import PRODUCTS, Contents
from rfdataset.storage.records import TakeRecord
from rfdataset.storage.spare import SPARE_FILE
from rfdataset.writing.samples import TakeSamples

_PACKAGES = ("rfcore", "rfsync", "rfradar", "rfcapture", "rfcalib", "rfdataset")
_MOUNTING = {"position_m", "axis", "facing"}  # each take has its own, from when it was recorded


class _Stamp(BaseModel):
    shared: str  # of what other takes may rest on: its files, labels, trim and scene
    own: str  # of what no other take rests on
    results: str  # of its stored placements
    outcome: str  # of how it was placed, or of why it failed
    provisional: bool  # a later walk may place or focus it otherwise


class _Stored(BaseModel):
    study: str = ""  # of what all takes rest on
    dataset: str = ""
    takes: dict[str, _Stamp] = {}


class Stamps:
    """Those of the last build, and those of now. Any doubt makes a take count as changed."""

    def __init__(
        self,
        study: Study,
        takes: Sequence[Take],
        people: Mapping[str, list[str]],
        contents: Contents,
        dataset: Path,
    ) -> None:
        self._study, self._takes, self._contents, self._dataset = study, takes, contents, dataset
        self._path = dataset.with_name(f".{dataset.name}.stamps")
        self._then = _Stored()
        with suppress(OSError, ValidationError):
            stored = _Stored.model_validate_json(self._path.read_bytes())
            self._then = stored if stored.dataset == self._of_dataset() else self._then
        # `[area]` of rig.toml holds for the scene that is being recorded.
        latest = study.rig.area and [take.scene for take in study.takes()[-1:]]
        self._own = {
            take.id: fingerprint(repr(take.correction), people[take.id], latest == [take.scene])
            for take in takes
        }
        self._raw = {take.id: _of_files(take.path) for take in takes}
        self._results = {take.id: _of_files(results_folder(study, take)) for take in takes}
        self._shared: dict[str, str] = {}
        self.look_again(takes)

    def look_again(self, labelled: Sequence[Take]) -> None:
        """Call this after labelling takes, and before their labels are read."""
        self._of_all = _of_study(self._study, self._contents)
        for take in labelled:
            trim_ns = take.correction.start_ns, take.correction.end_ns
            self._shared[take.id] = fingerprint(
                self._raw[take.id],
                _of_files(poses_path(self._study, take)),
                (take.scene, trim_ns, take.correction.trust_placement),
            )

    def unchanged(self, records: Mapping[str, TakeRecord]) -> set[str]:
        """The takes that are in the previous dataset, `records`, as they would come out now."""
        then, takes = self._then.takes, self._takes
        # A take is placed by those around it, so that only adding takes at the end is harmless.
        before = [(take.id, self._shared[take.id]) for take in takes[: len(then)]]
        if self._of_all != self._then.study or before != [(n, s.shared) for n, s in then.items()]:
            return set()
        same = {
            name: stamp
            for name, stamp in then.items()
            if (stamp.own, stamp.results) == (self._own[name], self._results[name])
            and name in records
            and stamp.outcome == _outcome(records[name])
        }
        provisional = {name for name, stamp in same.items() if stamp.provisional}
        if provisional and any(map(self._may_be_walk, takes[len(then) :])):
            return same.keys() - provisional
        return set(same)

    def surprised_by(self, outcomes: Mapping[str, TakeSamples | str]) -> bool:
        """Whether a known take came out otherwise than before, so that others may too."""
        return any(
            stamp.outcome != _outcome(found if isinstance(found, str) else found.record)
            for name, found in outcomes.items()
            if (stamp := self._then.takes.get(name))
        )

    def save(self, outcomes: Mapping[str, TakeSamples | str]) -> None:
        """`outcomes` has the samples, or the cause of failure, of each take that was looked at."""
        stamps = {}
        for take in self._takes:
            if (found := outcomes.get(take.id)) is None:
                stamps[take.id] = self._then.takes[take.id]
                continue
            reusable = isinstance(found, TakeSamples) and not found.by_plugin
            stamps[take.id] = _Stamp(
                shared=self._shared[take.id],
                own=self._own[take.id] if reusable else "",
                results=_of_files(results_folder(self._study, take)),
                outcome=_outcome(found if isinstance(found, str) else found.record),
                provisional=isinstance(found, str) or found.provisional,
            )
        stored = _Stored(study=self._of_all, dataset=self._of_dataset(), takes=stamps)
        with suppress(OSError):  # the dataset is written, and the next build only takes longer
            write_text(self._path, stored.model_dump_json())

    def _of_dataset(self) -> str:
        """While the spare copy is the same, a build restores the labels from it."""
        return _of_files(self._dataset / "zarr.json", self._dataset / SPARE_FILE)

    def _may_be_walk(self, take: Take) -> bool:
        from rfcalib.radars.fits import take_labels  # the solvers take a second to load

        if not poses_path(self._study, take).exists():  # it is asked again once it is labelled
            return False
        with suppress(RigError, OSError):
            labels = take_labels(self._study, take)
            return labels is not None and labels.is_walk
        return True


def _outcome(found: TakeRecord | str) -> str:
    if isinstance(found, str):
        return fingerprint(found)
    return fingerprint([vars(r) for r in found.radars.values()], sorted(found.rows), found.raw)


def _of_study(study: Study, contents: Contents) -> str:
    if not set(contents.names) <= PRODUCTS.keys():
        return secrets.token_hex()  # a lab's own product may rest on anything
    cameras: Any = None
    with suppress(RigError, OSError):
        cameras = [(step.fingerprint, vars(step.take)) for step in history.steps(study)]
    files = [radar.calibration for radar in study.rig.radars.values() if radar.calibration]
    files += [study.calibration_dir / "cameras"]
    files += [Path(folder) for name in _PACKAGES for folder in sys.modules[name].__path__]
    return fingerprint(
        study.rig.model_dump(mode="json", exclude={"radars": {"__all__": _MOUNTING}}),
        (list(contents.products), vars(contents.grid), contents.sample_period_ns),
        cameras,
        _of_files(*files),
    )


def _of_files(*paths: Path) -> str:
    """Changes with any file at or under these paths. The change time cannot be set back."""
    found: list[Any] = []
    for path in paths:
        try:
            found += sorted(_states(os.scandir(path))) if path.is_dir() else [_state(path)]
        except FileNotFoundError:
            found.append(os.path.lexists(path) and secrets.token_hex())
        except OSError:
            found.append(secrets.token_hex())
    return fingerprint(found)


def _states(entries: Any) -> Iterator[tuple[str, int, int, int]]:
    with entries:
        for entry in entries:
            if entry.name.startswith((".", "__pycache__")) or is_clutter(entry.name):
                continue
            yield from _states(os.scandir(entry)) if entry.is_dir() else [_state(entry)]


def _state(file: Path | os.DirEntry[str]) -> tuple[str, int, int, int]:
    status = file.stat()
    return os.fspath(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns
