"""Putting takes into splits, so that no raw frame feeds two and nothing leaves the test split."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError, raise_problems, suggestion
from rfcore.files import fingerprint
from rfcore.text import name_key
from rfdataset.splits.plan import TABLES, SplitPlan, SplitRules, parse_ratio, subjects_of
from rfdataset.storage.layout import CUBE_FRAMES, MAIN_SPLITS, TEST, TRAIN, radar_path
from rfdataset.writing.samples import TakeSamples

TOLERANCE = 0.05
MIN_GUARD_S = 1.0  # nearer samples are almost the same pose, even with no frame in common
NO_SPLIT = -1
_MAX_COMBINATIONS = 200_000


@dataclass(frozen=True)
class Splits:
    plan: SplitPlan
    names: list[str]
    of_take: dict[str, Ints]  # [sample] index into `names`, or NO_SPLIT between two blocks
    notes: Sequence[str] = ()


def split_takes(takes: Sequence[TakeSamples], stored: SplitPlan, asked: SplitRules) -> Splits:
    """Extend the stored plan to these takes, or make a new one if the rules have changed."""
    rules = asked.over(stored.rules)
    _check_names(takes, asked)
    apart = _set_apart(takes, rules)
    pool = [take for take in takes if take.id not in apart]
    shares = parse_ratio(str(rules.ratio))
    if rules.test_subjects or rules.test_scenes:
        shares = {name: share / (1 - shares[TEST]) for name, share in shares.items()} | {TEST: 0}
    shares = {name: share for name, share in shares.items() if share}
    plan = _plan(pool, stored, rules, shares)
    names = [*MAIN_SPLITS, *sorted(set(apart.values()) - {TEST})]
    of_take = {take.id: _apply(plan, take, names, apart.get(take.id)) for take in takes}
    counts = _counts([of_take[take.id] for take in pool])
    if empty := [name for name in shares if not counts[name]]:
        raise InputError(_why_empty(pool, plan, empty[0]))
    notes = []
    if _miss(counts, shares) > TOLERANCE:
        found = "/".join(f"{100 * counts[name] / sum(counts.values()):.0f}" for name in shares)
        notes.append(f"Keeping each {plan.unit} whole gives {found}, not {rules.ratio}.")
    return Splits(plan, names, of_take, notes)


def guard_ns(record: dict[str, Any]) -> int:
    """How far apart two samples of a take must be to share no raw frame."""
    seconds = [
        radar["frame_period_s"]
        * (2 + (CUBE_FRAMES if radar_path(name, "range_doppler") in record["rows"] else 3))
        for name, radar in record["radars"].items()
    ]
    return round(1e9 * max(MIN_GUARD_S, *seconds))


def _names_in(record: dict[str, Any], unit: str) -> list[str]:
    if unit == "subject":
        return subjects_of(record)
    return [record["scene" if unit == "scene" else "recording"]]


def _check_names(takes: Sequence[TakeSamples], asked: SplitRules) -> None:
    records = [take.record for take in takes]
    known = {
        "subject": (asked.test_subjects, {name for r in records for name in subjects_of(r)}),
        "scene": (asked.test_scenes, {record["scene"] for record in records}),
        "tag": (asked.test_tags, {tag for record in records for tag in record["tags"]}),
    }
    raise_problems(
        "The split names what no take has:",
        (
            f"{kind} '{name}'. {suggestion(name, sorted(found)) if found else ''}"
            for kind, (names, found) in known.items()
            for name in names or ()
            if name_key(name) not in map(name_key, found)
        ),
    )


def _set_apart(takes: Sequence[TakeSamples], rules: SplitRules) -> dict[str, str]:
    """The split of each take that is in a test set by name or by tag."""
    apart = {}
    for take in takes:
        tags = set(map(name_key, take.record["tags"]))
        if named := [tag for tag in rules.test_tags or () if name_key(tag) in tags]:
            apart[take.id] = named[0].casefold()
    rest = [take for take in takes if take.id not in apart]
    for unit, names in (("subject", rules.test_subjects), ("scene", rules.test_scenes)):
        wanted = set(map(name_key, names or ()))
        for group in _groups(rest, unit) if wanted else ():
            if any(name_key(n) in wanted for take in group for n in _names_in(take.record, unit)):
                apart |= {take.id: TEST for take in group}
    return apart


def _groups(takes: Sequence[TakeSamples], unit: str) -> list[list[TakeSamples]]:
    """The takes that must stay together. People who share a take are one group."""
    if nameless := [take.id for take in takes if not _names_in(take.record, unit)]:
        raise InputError(
            f"Splitting by subject needs a subject for every take, and {len(nameless)} lack one: "
            f"{', '.join(nameless[:10])}. Name them in takes.csv, or split with --by take."
        )
    joined: dict[str, str] = {}

    def root(name: str) -> str:
        while joined.setdefault(name, name) != name:
            name = joined[name]
        return name

    for take in takes:
        roots = [root(name) for name in _names_in(take.record, unit)]
        joined |= dict.fromkeys(roots, min(roots))
    groups: dict[str, list[TakeSamples]] = {}
    for take in takes:
        groups.setdefault(root(_names_in(take.record, unit)[0]), []).append(take)
    # By activity, so that dealing them out gives each split some of each; otherwise shuffled.
    order = sorted(groups, key=lambda name: (_activities(groups[name]), fingerprint(name)))
    return [groups[name] for name in order]


def _activities(group: Iterable[TakeSamples]) -> list[str]:
    return sorted({name_key(a["name"]) for take in group for a in take.record["activities"]})


def _held(plan: SplitPlan, record: dict[str, Any]) -> set[str]:
    """The splits in which the plan already has this take."""
    held = {block["split"] for block in plan.blocks.get(record["recording"], ())}
    for unit, table in TABLES.items():
        held |= {getattr(plan, table).get(name) for name in _names_in(record, unit)}
    return held - {None}


def _plan(
    pool: Sequence[TakeSamples], stored: SplitPlan, rules: SplitRules, shares: dict[str, float]
) -> SplitPlan:
    if rules == stored.rules:
        starts = [stored]
    elif replace(rules, ratio=stored.rules.ratio) == stored.rules:  # keep the test split if it fits
        tests: dict[str, Any] = {
            table: {name: TEST for name, split in getattr(stored, table).items() if split == TEST}
            for table in TABLES.values()
        }
        starts = [SplitPlan(rules, None, **tests), SplitPlan(rules)]
    else:
        starts = [SplitPlan(rules)]
    filled = None  # the last plan with no empty split, should none meet the ratio
    for unit in _units(pool, starts[0]):
        for start in starts:
            plan = _extend(start, pool, unit, shares)
            counts = _counts([_apply(plan, take, MAIN_SPLITS) for take in pool])
            if all(counts[name] for name in shares):
                if _miss(counts, shares) <= TOLERANCE:
                    return plan
                filled = plan
    return filled or plan


def _units(pool: Sequence[TakeSamples], plan: SplitPlan) -> list[str]:
    """The units to try, safest first. A stored split never gives way to a finer one."""
    rules = plan.rules
    if rules.by != "auto":
        return [str(rules.by)]
    if plan.unit and (plan.unit == "scene" or all(_held(plan, take.record) for take in pool)):
        return [plan.unit]
    named = all(subjects_of(take.record) for take in pool)
    units = ["subject"] if named or plan.unit == "subject" else []
    units += ["take", "block"]
    if rules.test_scenes and not rules.test_subjects:
        units.insert(0, "scene")
    return units[: units.index(plan.unit) + 1] if plan.unit in units else units


def _extend(
    start: SplitPlan, pool: Sequence[TakeSamples], unit: str, shares: dict[str, float]
) -> SplitPlan:
    plan = replace(copy.deepcopy(start), unit=unit)
    if unit == "block":
        for take in pool:
            if not _held(plan, take.record):
                plan.blocks[take.record["recording"]] = _cut(take, shares)
        return plan
    groups = _groups(pool, unit)
    held = [set().union(*(_held(start, take.record) for take in group)) for group in groups]
    # Where a group's takes were in several splits, test wins: nothing ever leaves it.
    chosen = [TEST if TEST in splits else min(splits, default="") for splits in held]
    sizes = np.array([sum(len(take.time_ns) for take in group) for group in groups], float)
    free = [index for index, split in enumerate(chosen) if not split]
    totals = np.array([sizes[[split == name for split in chosen]].sum() for name in shares])
    dealt = _deal(sizes[free], totals, np.array(list(shares.values())))
    for index, position in zip(free, dealt, strict=True):
        chosen[index] = list(shares)[position]
    for group, split in zip(groups, chosen, strict=True):
        for record in (take.record for take in group):
            plan.blocks.pop(record["recording"], None)
            for other, table in TABLES.items():
                for name in _names_in(record, other):
                    getattr(plan, table).pop(name, None)
            getattr(plan, TABLES[unit]).update(dict.fromkeys(_names_in(record, unit), split))
    return plan


def _deal(sizes: Floats, totals: Floats, shares: Floats) -> Ints:
    """A split for each group [group], given the samples that the splits [split] already have."""
    targets = shares * (sizes.sum() + totals.sum())

    def in_turn(chosen: Ints) -> tuple[float, Ints]:
        sums = totals + np.bincount(chosen[chosen >= 0], sizes[chosen >= 0], len(shares))
        for index in np.flatnonzero(chosen < 0):
            chosen[index] = np.argmax(shares * (sums.sum() + sizes[index]) - sums)
            sums[chosen[index]] += sizes[index]
        return np.abs(sums - targets).max() / max(1, targets.sum()) + (sums == 0).any(), chosen

    miss, chosen = in_turn(np.full(len(sizes), -1))
    if miss <= TOLERANCE / 2 or not len(sizes) or len(shares) == 1:
        return chosen
    # Try every placing of the largest groups, and deal out the others.
    largest = np.argsort(-sizes, kind="stable")[
        : int(np.emath.logn(len(shares), _MAX_COMBINATIONS))
    ]
    sums = totals[None]
    for size in sizes[largest]:
        sums = (sums[:, None] + size * np.eye(len(shares))).reshape(-1, len(shares))
    cost = (sums - targets).max(axis=1)
    if len(largest) == len(sizes):
        cost = np.abs(sums - targets).max(axis=1) + targets.sum() * (sums == 0).any(axis=1)
    placed = np.full(len(sizes), -1)
    placed[largest] = np.unravel_index(cost.argmin(), (len(shares),) * len(largest))
    other_miss, other = in_turn(placed)
    return other if other_miss < miss else chosen


def _cut(take: TakeSamples, shares: dict[str, float]) -> list[dict[str, Any]]:
    """One block per split, sized so that the ratio holds once the guards are left out."""
    time_ns, guard = take.time_ns, guard_ns(take.record)
    for kept in range(len(time_ns), len(shares) - 1, -1 - len(time_ns) // 1000):
        blocks: list[dict[str, Any]] = []
        stop = len(time_ns)
        for name, share in reversed(shares.items()):
            first = stop - max(1, round(kept * share))
            if first < 0:
                break
            blocks.insert(0, {"split": name, "from_ns": int(time_ns[first])})
            stop = int(np.searchsorted(time_ns, time_ns[first] - guard, side="right"))
        else:
            return [blocks[0] | {"from_ns": 0}, *blocks[1:]]
    return [{"split": TRAIN, "from_ns": 0}]


def _apply(
    plan: SplitPlan, take: TakeSamples, names: Sequence[str], apart: str | None = None
) -> Ints:
    time_ns = take.time_ns
    blocks = plan.blocks.get(take.record["recording"])
    if apart or not blocks:
        return np.full(
            len(time_ns), names.index(apart or max(_held(plan, take.record), key=TEST.__eq__))
        )
    split = np.full(len(time_ns), names.index(blocks[0]["split"]))
    for block in blocks[1:]:
        index = names.index(block["split"])
        split[(time_ns > block["from_ns"] - guard_ns(take.record)) & (split != index)] = NO_SPLIT
        split[time_ns >= block["from_ns"]] = index
    return split


def _counts(splits: Sequence[Ints]) -> dict[str, int]:
    return {n: sum(int((s == i).sum()) for s in splits) for i, n in enumerate(MAIN_SPLITS)}


def _miss(counts: dict[str, int], shares: dict[str, float]) -> float:
    total = max(1, sum(counts.values()))
    return max(abs(count / total - shares.get(name, 0)) for name, count in counts.items()) - 1e-9


def _why_empty(pool: Sequence[TakeSamples], plan: SplitPlan, name: str) -> str:
    start = f"Splitting {plan.rules.ratio} by {plan.unit} leaves the {name} split empty"
    if not pool:
        return f"{start}: every take is in a test set by its name or tag. See splits.toml."
    if plan.unit == "block":
        seconds = guard_ns(pool[0].record) / 1e9
        return f"{start}: blocks need {seconds:.1f} s between them. Record a longer take."
    count = len(_groups(pool, str(plan.unit)))
    return (
        f"{start}: only {count} can be shared out. "
        "Record more, choose another unit with --by, or start afresh with --resplit."
    )
