"""What the user asked of a split, what was decided, and `splits.toml`, which keeps both."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tomli_w
from pydantic import AfterValidator, BaseModel

from rfcore.errors import InputError, suggestion
from rfcore.files import check_version, write_text
from rfcore.text import name_key, read_toml
from rfcore.validation import validated
from rfdataset.storage.layout import MAIN_SPLITS, TEST, TRAIN, VALIDATION

FORMAT_VERSION = 1
UNITS = ("subject", "scene", "take", "block")
TABLES = {"subject": "subjects", "scene": "scenes", "take": "takes"}
_NAME_LISTS = ("test_subjects", "test_scenes", "test_tags")
_HEADER = """\
# Which subject, scene, take or block of time is in which split. `rfdataset build` keeps these
# entries and adds to them. You may edit them; `rfdataset build --resplit` starts afresh.
"""


@dataclass(frozen=True)
class SplitRules:
    """How to split. A rule left at None keeps its stored value, or else its default."""

    ratio: str | None = None  # "80/20", or "70/10/20" for train, validation and test
    by: str | None = None  # "auto" or one of UNITS
    test_subjects: tuple[str, ...] | None = None
    test_scenes: tuple[str, ...] | None = None
    test_tags: tuple[str, ...] | None = None  # each names an extra test set

    def over(self, stored: SplitRules) -> SplitRules:
        given = {name: value for name, value in vars(self).items() if value is not None}
        rules: dict[str, Any] = vars(stored) | given
        rules["by"] = name_key(rules["by"])
        if rules["by"] not in ("auto", *UNITS):
            hint = suggestion(str(rules["by"]), ("auto", *UNITS))
            raise InputError(f"Cannot split by '{rules['by']}'. {hint}")
        if taken := {name_key(tag) for tag in rules["test_tags"]} & {*MAIN_SPLITS}:
            raise InputError(f"An extra test set cannot be called '{min(taken)}'. Use another tag.")
        shares = parse_ratio(rules["ratio"])
        rules["ratio"] = "/".join(f"{100 * share:g}" for share in shares.values())
        rules.update({name: tuple(sorted(rules[name])) for name in _NAME_LISTS})
        return SplitRules(**rules)


DEFAULT_RULES = SplitRules("80/20", "auto", (), (), ("baffle", "occluded", "outdoor"))


def parse_ratio(text: str) -> dict[str, float]:
    """Each split's share of the samples, in the order in which a ratio names them."""
    try:
        parts = [float(part.strip(" %")) for part in re.split("[/:]", text)]
    except ValueError:
        parts = []
    whole = any(abs(sum(parts) - total) < 1e-3 * total for total in (1, 100))
    if len(parts) not in (2, 3) or not whole or min(parts) < 0 or parts[0] == 0:
        raise InputError(
            f"'{text}' is not a split. Give train/test or train/validation/test in per cent, "
            "adding up to 100, such as 80/20 or 70/10/20."
        )
    names = (TRAIN, TEST) if len(parts) == 2 else (TRAIN, VALIDATION, TEST)
    return {name: part / sum(parts) for name, part in zip(names, parts, strict=True)}


def _one_of(choices: Sequence[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name_key(name) not in choices:
            raise ValueError(suggestion(name, choices))
        return name_key(name)

    return AfterValidator(check)


SplitName = Annotated[str, _one_of(MAIN_SPLITS)]


class Block(BaseModel, frozen=True, extra="forbid"):
    split: SplitName
    from_ns: int


def _rising(blocks: list[Block]) -> list[Block]:
    if not blocks or blocks != sorted(blocks, key=lambda block: block.from_ns):
        raise ValueError("each block needs a split and a rising from_ns")
    return blocks


def _by_key(subjects: dict[str, str]) -> dict[str, str]:
    keyed: dict[str, str] = {}
    for name, split in subjects.items():
        if keyed.setdefault(name_key(name), split) != split:
            raise ValueError(f"'{name}' is in two splits. Remove one entry.")
    return keyed


class _SplitsFile(BaseModel, extra="forbid"):
    ratio: str | None = None
    by: str | None = None
    test_subjects: tuple[str, ...] | None = None
    test_scenes: tuple[str, ...] | None = None
    test_tags: tuple[str, ...] | None = None
    unit: Annotated[str, _one_of(UNITS)] | None = None
    subjects: Annotated[dict[str, SplitName], AfterValidator(_by_key)] = {}
    scenes: dict[str, SplitName] = {}
    takes: dict[str, SplitName] = {}
    blocks: dict[str, Annotated[list[Block], AfterValidator(_rising)]] = {}


@dataclass
class SplitPlan:
    rules: SplitRules = DEFAULT_RULES
    unit: str | None = None  # what is kept whole; None before the first split
    subjects: dict[str, str] = field(default_factory=dict)  # by `name_key`
    scenes: dict[str, str] = field(default_factory=dict)
    takes: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, list[Block]] = field(default_factory=dict)

    def table(self, unit: str) -> dict[str, str]:
        return getattr(self, TABLES[unit])

    def save(self, path: Path) -> None:
        tables: dict[str, Any] = {name: self.table(unit) for unit, name in TABLES.items()}
        tables["blocks"] = {take: list(map(dict, cuts)) for take, cuts in self.blocks.items()}
        content = {"format_version": FORMAT_VERSION, **vars(self.rules), "unit": self.unit}
        content |= {name: dict(sorted(table.items())) for name, table in tables.items() if table}
        write_text(path, _HEADER + tomli_w.dumps(content))

    @classmethod
    def load(cls, path: Path) -> SplitPlan:
        """The stored plan; an empty one if there is no file."""
        if not path.exists():
            return cls()
        content = read_toml(path)
        check_version(path, content.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
        stored = dict(validated(_SplitsFile, content, path))
        rules = SplitRules(**{name: stored.pop(name) for name in vars(DEFAULT_RULES)})
        return cls(rules.over(DEFAULT_RULES), **stored)
