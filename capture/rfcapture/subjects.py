"""Who is in a take: `subjects.csv` is the list of people, and a take's subject names some."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from rfcore.errors import InputError, raise_problems, suggestion
from rfcore.tables import read_table
from rfcore.text import name_key

SUBJECTS_FILE = "subjects.csv"
_NOBODY = ("", "na", "none", "null", "nan", "unknown", "unnamed", "anonymous", "tbd", "todo")
_CONSENTS = {"yes": True, "y": True, "true": True, "1": True, "x": True}
_CONSENTS |= dict.fromkeys(("no", "n", "false", "0", "withdrawn", ""), False)
_JOINTS = re.compile(r"[+&;]|\sand\s", re.IGNORECASE)  # never part of one name
_DOUBTFUL_JOINTS = re.compile(r"[,/]")  # as in "Wang, Wei"


@dataclass(frozen=True)
class Subject:
    name: str
    consent: bool = False
    pseudonym: str | None = None


def read_subjects(path: Path) -> dict[str, Subject] | None:
    """By `name_key`. None if there is no such file."""
    if not path.exists():
        return None
    listed: dict[str, Subject] = {}
    for row in read_table(path, ["subject"], ["consent", "pseudonym"]).rows:
        if (consent := _CONSENTS.get(name_key(row["consent"]))) is None:
            raise row.error(f"consent is '{row['consent']}'; write yes or no.")
        if key := name_key(row["subject"]):
            subject = Subject(row["subject"], consent, row["pseudonym"] or None)
            if listed.setdefault(key, subject) is not subject:
                raise row.error(f"'{subject.name}' is listed above as '{listed[key].name}'.")
    return listed


def names_in(subject: str | None) -> list[str]:
    """The people in a take's subject, where no list decides: `s07+s08` and `s07, s08` are two."""
    parts = _JOINTS.split(subject or "") if name_key(subject or "") not in _NOBODY else []
    names = [name for part in parts for name in _DOUBTFUL_JOINTS.split(part)]
    return [name.strip() for name in names if name_key(name)]


def identify(subjects: Mapping[str, str | None], list_file: Path) -> dict[str, list[str]]:
    """The people of each take, given its subject as typed. Any doubt is raised as a question."""
    listed = read_subjects(list_file)
    texts = {text: take for take, text in subjects.items() if text and names_in(text)}
    if listed is None:
        people = {text: names_in(text) for text in texts}
        raise_problems(
            f"Who is who? Spell each person alike in takes.csv, or list the people in "
            f"{list_file.name}, one a row under the header `subject`:",
            _questions(people),
        )
    else:
        people, problems = {}, []
        for text, take in texts.items():
            try:
                people[text] = _as_listed(text, listed)
            except InputError as error:
                problems.append(f"{take}: {error}")
        raise_problems(f"Add these people to {list_file}, or correct takes.csv:", problems)
    return {take: people.get(text or "", []) for take, text in subjects.items()}


def _as_listed(text: str, listed: Mapping[str, Subject]) -> list[str]:
    if name_key(text) in listed:
        return [listed[name_key(text)].name]
    for joints in (_JOINTS, _DOUBTFUL_JOINTS):
        if len(parts := [part for part in joints.split(text) if name_key(part)]) > 1:
            return [name for part in parts for name in _as_listed(part.strip(), listed)]
    same = [one.name for one in listed.values() if sorted(_words(one.name)) == sorted(_words(text))]
    if len(same) != 1:
        hint = suggestion(text, [one.name for one in listed.values()]) if listed else ""
        raise InputError(f"'{text}' is not listed. {hint}")
    return same


def _questions(people: Mapping[str, list[str]]) -> Iterator[str]:
    plain = [text for text in people if not _DOUBTFUL_JOINTS.search(text)]
    sure = {name_key(name) for text in plain for name in people[text]}
    for text, names in people.items():
        if text not in plain and not all(name_key(n) in sure or _numbers(n) for n in names):
            yield f"Is '{text}' one person or {len(names)}? Join several people with +."
    spellings = {name_key(name): name for names in people.values() for name in names}
    for first, second in combinations(sorted(spellings.values()), 2):
        if _look_alike(first, second):
            yield f"Are '{first}' and '{second}' one person, or does one name hold the other?"


def _words(name: str) -> list[str]:
    """Without case, accents and leading zeros: `Müller_04` gives muller and 4."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    plain = re.sub(r"(?<=[^\W\d])o(?=\d)", "0", plain.casefold()) if len(plain) < 5 else plain
    return [word.lstrip("0") or "0" for word in re.findall(r"\d+|[^\W\d_]+", plain.casefold())]


def _numbers(name: str) -> list[str]:
    return [word for word in _words(name) if word.isdecimal()]


def _letters(words: Iterable[str]) -> str:
    return "".join(word for word in words if not word.isdecimal())


def _look_alike(first: str, second: str) -> bool:
    short, long = sorted((_words(first), _words(second)), key=len)
    if set(short) <= set(long):
        return True
    if _numbers(first) != _numbers(second):
        return False
    short_text, long_text = sorted((_letters(short), _letters(long)), key=len)
    if _numbers(first) and long_text.startswith(short_text):  # s4 and subject4
        return True
    labels = len(short) == len(long) and short[:-1] == long[:-1] and len(long[-1]) == 1
    return not labels and difflib.SequenceMatcher(None, short_text, long_text).ratio() >= 0.85
