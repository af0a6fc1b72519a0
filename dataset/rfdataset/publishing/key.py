"""`release-key.json`: who is who in a study's releases, and whom each release holds."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from rfcapture.subjects import SUBJECTS_FILE, Subject
from rfcore.errors import InputError
from rfcore.files import check_version, write_json
from rfcore.text import name_key, read_json
from rfcore.validation import validated
from rfdataset.storage.records import TakeRecord

KEY_FILE = "release-key.json"
FORMAT_VERSION = 1


class Person(BaseModel):
    name: str  # by `name_key`
    pseudonym: str
    marks: list[str] = []  # of their takes, which outlast a change of name


class Release(BaseModel):
    folder: str
    date: str
    fingerprint: str
    marks: list[str]


class Key(BaseModel):
    format_version: int = FORMAT_VERSION
    people: list[Person] = []
    scenes: dict[str, str] = {}  # the pseudonym of each
    releases: list[Release] = []

    @classmethod
    def load(cls, study: Path) -> Key:
        if not (path := study / KEY_FILE).exists():
            return cls()
        try:
            content = read_json(path)
            check_version(path, content.get("format_version"), FORMAT_VERSION)
            return validated(cls, content, path)
        except InputError as error:
            raise InputError(
                f"{error} Restore it. If you delete it, the next release has new pseudonyms."
            ) from error

    def save(self, study: Path) -> None:
        write_json(study / KEY_FILE, self.model_dump())

    def update(self, subjects: Mapping[str, Subject], takes: Sequence[TakeRecord]) -> None:
        """Give every listed subject a pseudonym: the one they chose, had before, or a new one."""
        for name, subject in subjects.items():
            marks = {take.mark for take in takes if name in take.subjects}
            renamed = (p for p in self.people if p.name not in subjects and marks & set(p.marks))
            if (person := self.person(name) or next(renamed, None)) is None:
                self.people.append(person := Person(name=name, pseudonym=self._new_pseudonym()))
            person.name, person.pseudonym = name, subject.pseudonym or person.pseudonym
            person.marks = sorted(marks | set(person.marks))
        _refuse_shared(person.pseudonym for person in self.people)

    def person(self, name: str) -> Person | None:
        return next((person for person in self.people if person.name == name_key(name)), None)

    def pseudonym(self, name: str) -> str:
        person = self.person(name)
        assert person is not None
        return person.pseudonym

    def scene(self, name: str) -> str:
        return self.scenes.setdefault(name_key(name), f"scene{len(self.scenes) + 1:02d}")

    def _new_pseudonym(self) -> str:
        """At random, since an order would tell who came first."""
        used = {person.pseudonym for person in self.people}
        while (pseudonym := f"person-{secrets.randbelow(100_000):05d}") in used:
            pass
        return pseudonym


def _refuse_shared(pseudonyms: Iterable[str]) -> None:
    seen: set[str] = set()
    for pseudonym in pseudonyms:
        if name_key(pseudonym) in seen or not name_key(pseudonym):
            raise InputError(
                f"Two people have, or have had, the pseudonym '{pseudonym}'. "
                f"Choose another in {SUBJECTS_FILE}."
            )
        seen.add(name_key(pseudonym))
