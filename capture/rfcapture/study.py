"""A study: a folder with a rig.toml, and everything recorded and derived in it."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from rfcapture.corrections import TABLE_FILE, Correction, read_corrections
from rfcapture.manifest import read_manifest
from rfcapture.names import same_name
from rfcapture.rig import RIG_FILE, Rig, load_rig
from rfcapture.take import Take, take_id
from rfcore.errors import InputError, suggestion
from rfcore.files import is_clutter, visible
from rfcore.text import read_json

NUMBERS_FILE = ".numbers.json"
_NUMBERS = TypeAdapter(dict[str, Annotated[int, Field(ge=0, lt=100_000)]])

_NEXT_STEP = {
    "recording": "is being recorded or was interrupted; once it is over, run: rfcapture recover",
    "stopped": "is still on the nodes; run: rfcapture fetch",
}


@dataclass
class Catalog:
    """Every take that the study has had, each list in recording order."""

    takes: list[Take] = field(default_factory=list)  # complete and not excluded
    excluded: list[Take] = field(default_factory=list)
    pending: list[Take] = field(default_factory=list)  # awaiting `fetch` or `recover`
    damaged: dict[str, str] = field(default_factory=dict)  # the reason, by take id
    absent: list[str] = field(default_factory=list)  # moved or deleted, and not excluded
    excluded_ids: set[str] = field(default_factory=set)  # present or not

    @property
    def everything(self) -> list[Take]:
        return sorted([*self.takes, *self.excluded, *self.pending], key=_recording_order)

    @property
    def notes(self) -> list[str]:
        """Why takes that are there, and that nobody excluded, cannot be used."""
        return [
            *(f"{take.id} {_NEXT_STEP[take.manifest.state]}" for take in self.pending),
            *(f"{name} is damaged: {reason}" for name, reason in self.damaged.items()),
        ]


@dataclass(frozen=True)
class Study:
    root: Path

    @classmethod
    def find(cls, folder: Path | str | None = None) -> Study:
        """The study in `folder`; without one, the nearest at or above the working folder."""
        start = Path(folder or ".").resolve()
        for candidate in [start] if folder else [start, *start.parents]:
            if (candidate / RIG_FILE).is_file():
                return cls(candidate)
        raise InputError(
            f"There is no {RIG_FILE} in {start}{'' if folder else ' or above it'}. "
            "Run `rfcapture init` first (`rfcapture init --simulated` needs no hardware), "
            "or name a study with --study."
        )

    @cached_property
    def rig(self) -> Rig:
        return load_rig(self.root / RIG_FILE)

    @property
    def recordings_dir(self) -> Path:
        return self.root / "recordings"

    @property
    def calibration_dir(self) -> Path:
        return self.root / "calibration"

    @property
    def poses_dir(self) -> Path:
        return self.root / "poses"

    @property
    def dataset_path(self) -> Path:
        return self.root / "dataset.zarr"

    @property
    def runs_dir(self) -> Path:
        return self.root / "runs"

    @property
    def reports_dir(self) -> Path:
        return self.root / "reports"

    @property
    def nodes_dir(self) -> Path:
        """The disks of the nodes that run on this machine."""
        return self.root / ".nodes"

    def take_folders(self) -> list[Path]:
        found = self.recordings_dir.glob("[!.]*/[0-9]*/")
        numbered = (path for path in found if re.fullmatch("[0-9]{4,5}", path.name))
        return sorted(path for path in numbered if not is_clutter(path.parent.name))

    def last_numbers(self) -> dict[str, int]:
        """The highest take number each scene has had. No number is used twice."""
        ids = [take_id(folder) for folder in self.take_folders()]
        try:
            numbers = _NUMBERS.validate_python(read_json(self.recordings_dir / NUMBERS_FILE))
        except (InputError, ValidationError):
            numbers, ids = {}, ids + self._ids_in_derived_files()
        for name in ids:
            scene, _, number = name.rpartition("/")
            numbers[scene] = max(numbers.get(scene, 0), int(number))
        return numbers

    def _ids_in_derived_files(self) -> list[str]:
        """They remember the takes that were moved away."""
        files = [*self.poses_dir.glob("*/*.npz"), *self.calibration_dir.glob("cameras/*/*.toml")]
        ids = [take_id(file.with_suffix("")) for file in files]
        with suppress(InputError, KeyError):
            listed = read_json(self.dataset_path / "zarr.json")["attributes"]["takes"]
            ids += [take["id"] for take in listed if take.get("recorded")]
        return [name for name in ids if re.fullmatch("[^@].*/[0-9]{4,5}", name)]

    def catalog(self) -> Catalog:
        numbers = self.last_numbers()
        corrections = read_corrections(self.root / TABLE_FILE, numbers)
        catalog = Catalog(excluded_ids={name for name, row in corrections.items() if row.exclude})
        takes, present = [], set()
        for folder in self.take_folders():
            present.add(name := take_id(folder))
            try:
                takes.append(
                    Take(folder, read_manifest(folder), corrections.get(name, Correction()))
                )
            except InputError as error:
                if name not in catalog.excluded_ids:
                    catalog.damaged[name] = str(error)
        for take in sorted(takes, key=_recording_order):
            if take.correction.exclude:
                catalog.excluded.append(take)
            elif take.manifest.state == "complete" and not visible(take.path / "streams"):
                catalog.damaged[take.id] = "it holds no stream. Exclude it in takes.csv."
            else:
                (catalog.takes if take.manifest.state == "complete" else catalog.pending).append(
                    take
                )
        known = (f"{scene}/{n:04d}" for scene, last in numbers.items() for n in range(1, last + 1))
        catalog.absent = [n for n in known if n not in present and n not in catalog.excluded_ids]
        return catalog

    def takes(self, scene: str | None = None, board: bool | None = None) -> list[Take]:
        """The usable takes in recording order. `catalog` tells what else there is."""
        takes = self.catalog().takes
        scene = scene and same_name(scene, (take.scene for take in takes))
        return [t for t in takes if scene in (None, t.scene) and board in (None, t.is_board)]

    def take(self, name: str) -> Take:
        """The take with this id, such as "lab1/0002" or "lab1/2", even if it is excluded."""
        catalog = self.catalog()
        takes = {take.id: take for take in catalog.everything}
        scene, _, number = name.rstrip("/").rpartition("/")
        wanted = same_name(f"{scene}/{number.zfill(4)}", [*takes, *catalog.damaged])
        if wanted in catalog.damaged:
            raise InputError(catalog.damaged[wanted])
        if wanted not in takes:
            hint = suggestion(name, takes) if takes else "Run `rfcapture record` first."
            raise InputError(f"The study has no take '{name}'. {hint}")
        if takes[wanted].manifest.state != "complete":
            raise InputError(f"{wanted} {_NEXT_STEP[takes[wanted].manifest.state]}")
        return takes[wanted]


def _recording_order(take: Take) -> tuple[int, str]:
    return take.recorded_ns, take.id
