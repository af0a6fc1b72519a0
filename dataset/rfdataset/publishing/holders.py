"""Which releases and runs hold the people who do not consent."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from rfcapture.subjects import Subject
from rfcore.errors import import_extra
from rfdataset.publishing.key import Key
from rfdataset.storage.records import TakeRecord


def holders(
    subjects: Mapping[str, Subject], key: Key, takes: Sequence[TakeRecord], runs_dir: Path
) -> dict[str, list[str]]:
    """By subject. Someone who is no longer listed does not consent either."""
    runs = {m.parent: _seen(m) for m in sorted(runs_dir.glob("*/model.safetensors"))}
    found = {}
    for person in key.people:
        subject = subjects.get(person.name, Subject(person.name))
        own = [take for take in takes if person.name in take.subjects]
        # Runs of 0.1.0 have recordings and names in place of marks.
        marks = {person.name, *person.marks, *(take.recording for take in own)}
        held = [
            f"release {number} of {release.date}, in {release.folder}, as {person.pseudonym}"
            for number, release in enumerate(key.releases, 1)
            if marks & set(release.marks)
        ] + [f"run {run}" for run, seen in runs.items() if marks & seen]
        if held and not subject.consent:
            found[subject.name] = held
    return found


def _seen(model: Path) -> set[object]:
    safetensors = import_extra("safetensors", "train")
    with suppress(safetensors.SafetensorError), safetensors.safe_open(model, "np") as file:
        return {mark for part in json.loads(file.metadata()["rfrig"])["seen"] for mark in part}
    return set()
