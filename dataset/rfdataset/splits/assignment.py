"""Putting takes into splits, so that no person and no raw frame feeds two."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfcore.arrays import Ints
from rfcore.errors import InputError, raise_problems, suggestion
from rfcore.text import name_key
from rfdataset.splits.blocks import guard_ns
from rfdataset.splits.dealing import TOLERANCE
from rfdataset.splits.extension import apply, best_plan, counts, miss, names_in, needed
from rfdataset.splits.plan import SplitPlan, SplitRules, parse_ratio
from rfdataset.storage.layout import MAIN_SPLITS, NO_SPLIT, TEST, TRAIN, VALIDATION
from rfdataset.storage.records import StoredTake, TakeRecord
from rfdataset.writing.samples import TakeSamples

NAMELESS, SHARED = "no subject named", "people of two splits together"
_SET_ASIDE = {
    NAMELESS: "In no split until takes.csv names their subject",
    SHARED: "In no split, as each has people of two splits",
}


@dataclass(frozen=True)
class Splits:
    plan: SplitPlan
    names: list[str]
    of_take: dict[str, Ints]  # [sample] index into `names`, or NO_SPLIT
    set_aside: dict[str, str]  # why a take is in no split
    notes: Sequence[str] = ()


def split_takes(
    takes: Sequence[TakeSamples],
    stored: SplitPlan,
    asked: SplitRules,
    before: Mapping[str, StoredTake] | None = None,
) -> Splits:
    """Extend the stored plan to these takes, or make a new one if the rules have changed.

    `before` has the takes of the previous dataset, by which a renamed subject keeps their split.
    """
    records = [take.record for take in takes]
    rules = _with_known_names(records, asked).over(stored.rules)
    tags = {r.id: tag for r in records if (tag := _test_tag(r, rules))}
    by_person = _by_person([r for r in records if r.id not in tags], stored, rules)
    aside = {r.id: NAMELESS for r in records if by_person and not r.subjects}
    homes, undecided = {}, [t for t in takes if t.id not in tags and t.id not in aside]
    tested = [set(map(name_key, names or ())) for names in (rules.test_subjects, rules.test_scenes)]
    for record in (take.record for take in undecided):
        if name_key(record.scene) in tested[1] or set() < set(record.subjects) <= tested[0]:
            homes[record.id] = TEST
        elif tested[0] & set(record.subjects):
            aside[record.id] = SHARED
    pool = [take for take in undecided if take.id not in homes and take.id not in aside]
    shares = _shares(rules)
    start = _with_renamed(stored, pool, before or {})
    plan = best_plan(pool, start, rules, _units(pool, stored, rules, by_person), shares)

    dealt = {take.id: apply(plan, take) for take in pool}
    found = counts(dealt.values())
    if empty := [name for name in needed(shares) if not found[name]]:
        raise InputError(_why_empty(pool, plan, empty[0]))
    if any(tested) and not homes:
        raise InputError(
            f"splits.toml tests on {', '.join(sorted(tested[0] | tested[1]))}, and no take is of "
            "them alone. Name others with --test-subject or --test-scene, or use --resplit."
        )
    aside |= {take: SHARED for take, split in dealt.items() if (split == NO_SPLIT).all()}
    learning = [MAIN_SPLITS.index(TRAIN), MAIN_SPLITS.index(VALIDATION)]
    known = {n for t in pool if np.isin(dealt[t.id], learning).any() for n in t.record.subjects}
    for record in records:
        if record.id in tags and record.id not in aside:
            homes[record.id] = tags[record.id] + "-seen" * bool(known & set(record.subjects))
    names = [*MAIN_SPLITS, *sorted(set(homes.values()) - {TEST})]
    of_take = {}
    for take in takes:
        index = names.index(homes[take.id]) if take.id in homes else NO_SPLIT
        of_take[take.id] = dealt.get(take.id, np.full(len(take.time_ns), index))
    return Splits(plan, names, of_take, aside, list(_notes(plan, found, shares, aside)))


def _shares(rules: SplitRules) -> dict[str, float]:
    """Of the takes that no rule names."""
    shares = parse_ratio(str(rules.ratio))
    if rules.test_subjects or rules.test_scenes:
        shares = {name: share / (1 - shares[TEST]) for name, share in shares.items()} | {TEST: 0}
    return {name: share for name, share in shares.items() if share}


def _with_known_names(records: Sequence[TakeRecord], asked: SplitRules) -> SplitRules:
    """`s07,s08` is two names, unless somebody is called that."""
    known = {
        "subject": {name for record in records for name in record.subjects},
        "scene": {record.scene for record in records},
        "tag": {tag for record in records for tag in record.tags},
    }
    problems, lists = [], dict[str, Any]()
    for kind, found in known.items():
        keys = set(map(name_key, found))
        if given := getattr(asked, f"test_{kind}s"):
            parts = ([text] if name_key(text) in keys else text.split(",") for text in given)
            names = tuple(name.strip() for part in parts for name in part if name.strip())
            lists[f"test_{kind}s"] = names
            problems += [
                f"{kind} '{name}'. {suggestion(name, sorted(found)) if found else ''}"
                for name in names
                if name_key(name) not in keys
            ]
    raise_problems("The split names what no take has:", problems)
    return SplitRules(**vars(asked) | lists)


def _test_tag(record: TakeRecord, rules: SplitRules) -> str | None:
    tags = set(map(name_key, record.tags))
    return next((tag.casefold() for tag in rules.test_tags or () if name_key(tag) in tags), None)


def _people(records: Sequence[TakeRecord]) -> int:
    return len({name for record in records for name in record.subjects})


def _by_person(records: Sequence[TakeRecord], stored: SplitPlan, rules: SplitRules) -> bool:
    """Whether the test split is to hold other people than training."""
    if rules.test_subjects or rules.by == "subject":
        return True
    by_default = rules.by == "auto" and not rules.test_scenes and len(_shares(rules)) > 1
    already = stored.rules == rules and stored.unit == "subject"
    return by_default and (already or _people(records) > 1)


def _units(
    pool: Sequence[TakeSamples], stored: SplitPlan, rules: SplitRules, by_person: bool
) -> list[str]:
    """The units to try, safest first. A stored split never gives way to a finer one."""
    if rules.by != "auto":
        return [str(rules.by)]
    records = [take.record for take in pool]
    if by_person and (_people(records) > 1 or not rules.test_subjects):
        return ["subject"]
    units = ["scene"] * bool(rules.test_scenes and not rules.test_subjects)
    units += ["subject"] * all(record.subjects for record in records) + ["take", "block"]
    if stored.rules == rules and stored.unit in units:
        return units[: units.index(stored.unit) + 1]
    return units


def _with_renamed(
    stored: SplitPlan, pool: Sequence[TakeSamples], before: Mapping[str, StoredTake]
) -> SplitPlan:
    were = {}
    for record in (take.record for take in pool if stored.unit == "subject" and take.id in before):
        splits = before[record.id].samples.keys() & MAIN_SPLITS
        if len(splits) == 1 and not stored.subjects.keys() & record.subjects:
            were[record.recording] = splits.pop()
    return replace(stored, takes=were | stored.takes)


def _notes(
    plan: SplitPlan, found: Mapping[str, int], shares: Mapping[str, float], aside: Mapping[str, str]
) -> Iterator[str]:
    if miss(found, shares) > TOLERANCE:
        ratio = "/".join(f"{100 * found[name] / sum(found.values()):.0f}" for name in shares)
        asked = "/".join(f"{100 * share:.0f}" for share in shares.values())
        yield f"Keeping each {plan.unit} whole gives {ratio}, not {asked}."
    for reason, words in _SET_ASIDE.items():
        if takes := [take for take, why in aside.items() if why == reason]:
            yield f"{words}: {', '.join(takes)}."


def _why_empty(pool: Sequence[TakeSamples], plan: SplitPlan, name: str) -> str:
    start = f"Splitting {plan.rules.ratio} by {plan.unit} leaves the {name} split empty"
    if not pool:
        return (
            f"{start}: every take is in a test set by its name or tag, or lacks a subject. "
            "See splits.toml and takes.csv."
        )
    if plan.unit == "block":
        seconds = guard_ns(pool[0].record) / 1e9
        return f"{start}: blocks need {seconds:.1f} s between them. Record a longer take."
    count = len({name for take in pool for name in names_in(take.record, str(plan.unit))})
    together = plan.unit == "subject" and any(len(take.record.subjects) > 1 for take in pool)
    return (
        f"{start}: only {count} can be shared out{', and some share their takes' * together}. "
        "Record more, choose another unit with --by, or start afresh with --resplit."
    )
