"""What the user asked of a split, what was decided, and `splits.toml`, which keeps both."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from rfcore.errors import InputError, raise_problems, suggestion
from rfcore.files import check_version, write_text
from rfcore.text import name_key, read_toml
from rfdataset.storage.layout import FORMAT_VERSION, MAIN_SPLITS, TEST, TRAIN, VALIDATION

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


def subjects_of(record: dict[str, Any]) -> list[str]:
    """The people of a take, spelt alike: `S07` is `s07`, and `s07+s08` are two."""
    names = re.split("[+&,;]", record["subject"] or "")
    return [key for key in map(name_key, names) if key]


@dataclass
class SplitPlan:
    rules: SplitRules = DEFAULT_RULES
    unit: str | None = None  # what is kept whole; None before the first split
    subjects: dict[str, str] = field(default_factory=dict)  # by `name_key`
    scenes: dict[str, str] = field(default_factory=dict)
    takes: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # split, from_ns

    def save(self, path: Path) -> None:
        tables = {
            name: dict(sorted(vars(self)[name].items())) for name in (*TABLES.values(), "blocks")
        }
        content = {"format_version": FORMAT_VERSION, **vars(self.rules), "unit": self.unit}
        content |= {name: table for name, table in tables.items() if table}
        write_text(path, _HEADER + tomli_w.dumps(content))

    @classmethod
    def load(cls, path: Path) -> SplitPlan:
        """The stored plan; an empty one if there is no file."""
        if not path.exists():
            return cls()
        content = read_toml(path)
        check_version(path, content.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
        raise_problems(f"{path} cannot be used:", _problems(content))
        rules = {name: content.get(name) for name in vars(DEFAULT_RULES)}
        tables = {
            table: {name: name_key(split) for name, split in content.get(table, {}).items()}
            for table in TABLES.values()
        }
        subjects: dict[str, str] = {}
        for name, split in tables.pop("subjects").items():
            if subjects.setdefault(name_key(name), split) != split:
                raise InputError(f"{path} puts subject '{name}' in two splits. Remove one entry.")
        blocks = {
            take: [block | {"split": name_key(block["split"])} for block in cuts]
            for take, cuts in content.get("blocks", {}).items()
        }
        merged = SplitRules(**rules).over(DEFAULT_RULES)
        return cls(merged, content.get("unit"), subjects, blocks=blocks, **tables)


def _problems(content: dict[str, Any]) -> list[str]:
    kinds: dict[str, Any] = {"ratio": str, "by": str, "unit": str}
    kinds |= dict.fromkeys(_NAME_LISTS, list) | dict.fromkeys((*TABLES.values(), "blocks"), dict)
    words: dict[Any, str] = {
        str: "text in quotes",
        list: "a list of names in quotes",
        dict: "a table",
    }
    problems = []
    for key, value in content.items():
        if key not in kinds:
            problems.append(f"unknown key '{key}'. {suggestion(key, kinds)}")
        elif not isinstance(value, kinds[key]) or (
            isinstance(value, list) and not all(isinstance(name, str) for name in value)
        ):
            problems.append(f"{key} is {value!r}; it must be {words[kinds[key]]}.")
        elif key == "unit" and value not in UNITS:
            problems.append(f"unit is '{value}'. {suggestion(value, UNITS)}")
        elif key == "blocks":
            problems += [
                f"the blocks of '{take}' must each have a split and a rising from_ns."
                for take, cuts in value.items()
                if not _are_blocks(cuts)
            ]
        elif isinstance(value, dict):
            problems += [
                f"{key}.{name} is {split!r}. {suggestion(str(split), MAIN_SPLITS)}"
                for name, split in value.items()
                if not _is_split(split)
            ]
    return problems


def _is_split(value: Any) -> bool:
    return isinstance(value, str) and name_key(value) in MAIN_SPLITS


def _are_blocks(cuts: Any) -> bool:
    if not isinstance(cuts, list) or not all(isinstance(block, dict) for block in cuts):
        return False
    starts = [block.get("from_ns") for block in cuts]
    return (
        bool(cuts)
        and all(_is_split(block.get("split")) for block in cuts)
        and all(isinstance(start, int) for start in starts)
        and starts == sorted(starts)
    )
