"""A study's calibrations in order, and what each rests on."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from rfcapture import Study, Take
from rfcapture.corrections import TABLE_FILE
from rfcapture.study import NUMBERS_FILE, Catalog
from rfcore.errors import InputError
from rfcore.files import file_sha256, fingerprint
from rfcore.text import name_key, read_json, read_toml

METHOD = 1  # raise it when the same takes would give another calibration
CLOSE_UP_TAG = "close-up"
LENSES_FILE = "lenses.toml"


@dataclass(frozen=True)
class Basis:
    """A take that a calibration comes from.

    It is stored with that calibration, which so outlives the take's move to another disk.
    """

    id: str
    scene: str
    recorded_ns: int
    close_up: bool
    fingerprint: str
    moved: Sequence[str] = ()  # of an ordinary take: the cameras that are placed again from it

    @classmethod
    def of(cls, take: Take, moved: Sequence[str] = ()) -> Basis:
        close_up = take.is_board and name_key(CLOSE_UP_TAG) in map(name_key, take.tags)
        trim_ns = take.correction.start_ns, take.correction.end_ns
        resized = filter(None, [take.correction.square_m])
        key = fingerprint(take.id, take.fingerprint, trim_ns, close_up, moved, *resized)
        return cls(take.id, take.scene, take.recorded_ns, close_up, key, moved)

    def calibration_path(self, study: Study) -> Path:
        return _calibration_path(study, self.id)


@dataclass(frozen=True, eq=False)
class Step:
    take: Basis
    close_ups: list[Basis]
    lenses_sha256: str
    before: Step | None

    @cached_property
    def fingerprint(self) -> str:
        takes = [take.fingerprint for take in (self.take, *self.close_ups)]
        return fingerprint(
            METHOD, takes, self.lenses_sha256, self.before and self.before.fingerprint
        )


def steps(study: Study) -> list[Step]:
    """One for each calibration, in order. A build asks for every take, so it is cached."""
    watched = [
        study.root / TABLE_FILE,
        study.calibration_dir / LENSES_FILE,
        study.recordings_dir / NUMBERS_FILE,
        *study.recordings_dir.glob("[!.]*"),
        *study.calibration_dir.glob("cameras/*"),
    ]
    states = [path.stat() for path in watched if path.exists()]
    found, unfinished = _steps(study, tuple((s.st_ino, s.st_size, s.st_mtime_ns) for s in states))
    if unfinished:  # fetching a board take changes nothing that is watched
        _steps.cache_clear()
    return found


def step_for(study: Study, take: Take) -> Step:
    """The last calibration before `take`, unless only the next one is of its scene."""
    every = steps(study)
    earlier = [step for step in every if step.take.recorded_ns <= take.recorded_ns][-1:]
    nearest = earlier + [step for step in every if step.take.recorded_ns > take.recorded_ns][:1]
    return next((step for step in nearest if step.take.scene == take.scene), nearest[0])


@lru_cache(maxsize=1)
def _steps(study: Study, _state: object) -> tuple[list[Step], bool]:
    catalog = study.catalog()
    lenses = study.calibration_dir / LENSES_FILE
    lenses_sha256 = file_sha256(lenses) if lenses.is_file() else ""
    ordinary_ns = [take.recorded_ns for take in catalog.everything if not take.is_board]
    found: list[Step] = []
    close_ups: list[Basis] = []
    for take in _bases(study, catalog):
        if take.moved:
            found += [Step(take, [], "", last) for last in found[-1:]]
            continue
        if not take.close_up:
            found.append(Step(take, list(close_ups), lenses_sha256, found[-1] if found else None))
            continue
        close_ups.append(take)
        # Straight after a board take, it counts for that too: it may mend a refused one.
        if found and not any(
            found[-1].take.recorded_ns < t < take.recorded_ns for t in ordinary_ns
        ):
            found[-1].close_ups.append(take)
    if not found:
        raise InputError(
            "The study has no board take to calibrate the cameras from. Run "
            f"`rfcapture record --scene {catalog.takes[-1].scene if catalog.takes else 'lab1'} "
            "--board` first." + "".join(f"\n  {note}" for note in catalog.notes)
        )
    return found, any(take.is_board for take in catalog.pending)


def _bases(study: Study, catalog: Catalog) -> list[Basis]:
    # Unfetched board takes count: the takes after them must not fall back to an older one.
    bases = [Basis.of(take) for take in (*catalog.takes, *catalog.pending) if take.is_board]
    ordinary = {take.id: take for take in catalog.takes if not take.is_board}
    for name in (*ordinary, *catalog.absent, *catalog.damaged):
        if (path := _calibration_path(study, name)).is_file():
            with suppress(InputError, KeyError, TypeError):
                stored = Basis(**read_toml(path)["metadata"]["take"])
                bases.append(Basis.of(ordinary[name], stored.moved) if name in ordinary else stored)
        elif name in catalog.damaged and _only_filmed(study.recordings_dir / name):
            raise InputError(
                f"{name} may be a board take, so it is not known which calibration the other takes "
                f"need: {catalog.damaged[name]} Restore that file, or exclude {name} in takes.csv."
            )
    return sorted(bases, key=lambda basis: (basis.recorded_ns, basis.id))


def _only_filmed(take_folder: Path) -> bool:
    kinds = set()
    for path in take_folder.glob("streams/*/stream.json"):
        with suppress(InputError):
            kinds.add(read_json(path).get("kind"))
    return kinds == {"camera"}


def _calibration_path(study: Study, take_id: str) -> Path:
    return study.calibration_dir / "cameras" / f"{take_id}.toml"
