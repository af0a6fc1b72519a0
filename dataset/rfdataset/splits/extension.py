"""Extending a stored plan to the subjects, scenes or takes that it does not have yet."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rfcore.arrays import Ints
from rfcore.files import fingerprint
from rfcore.text import name_key
from rfdataset.splits.blocks import cut, in_blocks
from rfdataset.splits.dealing import TOLERANCE, deal
from rfdataset.splits.plan import TABLES, SplitPlan, SplitRules
from rfdataset.storage.layout import MAIN_SPLITS, NO_SPLIT, TEST, TRAIN, VALIDATION
from rfdataset.storage.records import TakeRecord
from rfdataset.writing.samples import TakeSamples

Shares = Mapping[str, float]  # of the samples, by split
Pool = Sequence[TakeSamples]
_MOST_PARTIES = 50  # that are tried as the test split of people who all share takes


def best_plan(
    pool: Pool, stored: SplitPlan, rules: SplitRules, units: Sequence[str], shares: Shares
) -> SplitPlan:
    """The first plan that meets the ratio, else the nearest; the earlier unit on a tie."""
    if stored.rules == rules and stored.unit in units and _has_all(stored, pool):
        units = [str(stored.unit)]
    tried: list[tuple[tuple[bool, int, float], SplitPlan]] = []
    for unit in units:
        for start in _starts(stored, rules):
            for plan in _extensions(start, pool, unit, shares):
                found = counts(apply(plan, take) for take in pool)
                empty = [name for name in shares if not found[name]]
                if not empty and miss(found, shares) <= TOLERANCE:
                    return plan
                unusable = bool(set(empty) & set(needed(shares)))
                # Splits that stay empty everywhere are explained by the last unit.
                rank = -len(tried) if unusable else miss(found, shares)
                tried.append(((unusable, len(empty), rank), plan))
    return min(tried, key=lambda pair: pair[0])[1]


def needed(shares: Shares) -> list[str]:
    """Training sets its own validation samples aside where a dataset has none."""
    return [name for name in shares if name != VALIDATION]


def names_in(record: TakeRecord, unit: str) -> list[str]:
    if unit == "subject":
        return record.subjects
    return [record.scene if unit == "scene" else record.recording]


def apply(plan: SplitPlan, take: TakeSamples) -> Ints:
    """[sample] index into MAIN_SPLITS. A take with people of two splits is in neither."""
    if blocks := plan.blocks.get(take.record.recording):
        return in_blocks(take, blocks, MAIN_SPLITS)
    held = _held(plan, take.record)
    return np.full(len(take.time_ns), MAIN_SPLITS.index(min(held)) if len(held) == 1 else NO_SPLIT)


def counts(splits: Iterable[Ints]) -> dict[str, int]:
    every = np.concatenate([np.zeros(0, int), *splits])
    return {name: int((every == index).sum()) for index, name in enumerate(MAIN_SPLITS)}


def miss(found: Mapping[str, int], shares: Shares) -> float:
    total = max(1, sum(found.values()))
    return max(abs(count / total - shares.get(name, 0)) for name, count in found.items()) - 1e-9


def _has_all(plan: SplitPlan, pool: Pool) -> bool:
    return all(_held(plan, take.record) for take in pool)


def _starts(stored: SplitPlan, rules: SplitRules) -> list[SplitPlan]:
    if rules == stored.rules:
        return [stored]
    if replace(rules, ratio=stored.rules.ratio) != stored.rules:
        return [SplitPlan(rules)]
    tests: dict[str, Any] = {
        table: {name: TEST for name, split in stored.table(unit).items() if split == TEST}
        for unit, table in TABLES.items()
    }
    return [SplitPlan(rules, None, **tests), SplitPlan(rules)]  # keep the test split if it fits


def _held(plan: SplitPlan, record: TakeRecord, but: str | None = None) -> set[str]:
    """The splits in which the plan has this take, leaving the table of one unit aside."""
    held = {block.split for block in plan.blocks.get(record.recording, ())}
    for unit in TABLES.keys() - {but}:
        held |= {plan.table(unit).get(name, "") for name in names_in(record, unit)}
    return held - {""}


def _extensions(start: SplitPlan, pool: Pool, unit: str, shares: Shares) -> Iterator[SplitPlan]:
    """The plans worth trying, beginning with the one that changes least."""
    if unit == "block":
        plan = replace(copy.deepcopy(start), unit=unit)
        new = [take for take in pool if not _held(plan, take.record)]
        plan.blocks |= {take.record.recording: cut(take, shares) for take in new}
        yield plan
        return
    held: dict[str, set[str]] = {}
    for record in (take.record for take in pool):
        for name in names_in(record, unit):
            own = {start.table(unit).get(name, "")} - {""}
            held.setdefault(name, own).update(_held(start, record, but=unit))
    settled = {name: min(splits) for name, splits in held.items() if len(splits) == 1}
    # Of those who were in several splits, first try to keep all that was tested in test.
    tested = {name: TEST for name, splits in held.items() if TEST in splits}
    usable = False
    for fixed in [settled | tested] + [settled] * (not tested.keys() <= settled.keys()):
        for among in [list(shares)] + [needed(shares)] * (VALIDATION in shares):
            chosen = _dealt(pool, unit, fixed, {name: shares[name] for name in among})
            plan = _written(start, pool, unit, chosen)
            found = counts(apply(plan, take) for take in pool)
            usable |= all(found[name] for name in needed(shares))
            yield plan
    if not usable and unit == "subject" and len(held) > 1:
        parties = dict.fromkeys(tuple(sorted(take.record.subjects)) for take in pool)
        for party in sorted(parties, key=len)[:_MOST_PARTIES]:
            chosen = dict.fromkeys(held, TRAIN) | dict.fromkeys(party, TEST) | settled
            yield _written(start, pool, unit, chosen)


def _dealt(pool: Pool, unit: str, fixed: Mapping[str, str], shares: Shares) -> dict[str, str]:
    """A split for each name. Newcomers join those with whom they share a take."""
    chosen, free = dict(fixed), []
    for group in _groups(pool, unit):
        names = [name for take in group for name in names_in(take.record, unit)]
        if homes := Counter(fixed[name] for name in names if name in fixed):
            chosen = dict.fromkeys(names, homes.most_common(1)[0][0]) | chosen
        else:
            free.append((names, sum(len(take.time_ns) for take in group)))
    totals = dict.fromkeys(shares, 0.0)
    for take in pool:
        splits = {chosen.get(name, "") for name in names_in(take.record, unit)}
        if len(splits) == 1 and (split := splits.pop()) in totals:
            totals[split] += len(take.time_ns)
    wanted = np.array(list(shares.values()))
    sizes = np.array([size for _, size in free], float)
    dealt = deal(sizes, np.array(list(totals.values())), wanted / wanted.sum())
    for (names, _), position in zip(free, dealt, strict=True):
        chosen |= dict.fromkeys(names, list(shares)[position])
    return chosen


def _written(start: SplitPlan, pool: Pool, unit: str, chosen: Mapping[str, str]) -> SplitPlan:
    plan = replace(copy.deepcopy(start), unit=unit)
    for record in (take.record for take in pool):
        plan.blocks.pop(record.recording, None)
        for other in TABLES:
            for name in names_in(record, other):
                plan.table(other).pop(name, None)
    plan.table(unit).update(chosen)
    return plan


def _groups(takes: Pool, unit: str) -> list[list[TakeSamples]]:
    """The takes that belong together. People who share a take are one group."""
    joined: dict[str, str] = {}

    def root(name: str) -> str:
        while joined.setdefault(name, name) != name:
            name = joined[name]
        return name

    for take in takes:
        roots = [root(name) for name in names_in(take.record, unit)]
        joined |= dict.fromkeys(roots, min(roots))
    groups: dict[str, list[TakeSamples]] = {}
    for take in takes:
        groups.setdefault(root(names_in(take.record, unit)[0]), []).append(take)
    # By activity, so that dealing them out gives each split some of each; otherwise shuffled.
    order = sorted(groups, key=lambda name: (_activities(groups[name]), fingerprint(name)))
    return [groups[name] for name in order]


def _activities(group: Iterable[TakeSamples]) -> list[str]:
    return sorted({name_key(a.name) for take in group for a in take.record.activities})
