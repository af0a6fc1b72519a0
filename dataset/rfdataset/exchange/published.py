"""`--split published`: the split that a public dataset's authors used."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rfcore.errors import InputError
from rfdataset.splits.plan import SplitPlan, SplitRules
from rfdataset.storage.layout import TEST, TRAIN, VALIDATION
from rfdataset.writing.samples import TakeSamples


def is_published(rules: SplitRules) -> bool:
    published = (rules.ratio or "").strip().casefold() == "published"
    if published and replace(rules, ratio=None) != SplitRules():
        raise InputError(
            "--split published decides everything. Leave out the other options of a split."
        )
    return published


def fixed_plan(takes: Sequence[TakeSamples], splits: Mapping[str, str]) -> SplitPlan:
    """`splits` is by take. The ratio is whatever the takes hold."""
    sizes = [
        sum(len(take.time_ns) for take in takes if splits[take.id] == split)
        for split in (TRAIN, VALIDATION, TEST)
    ]
    percent = [round(100 * size / max(1, sum(sizes))) for size in sizes[1:]]
    ratio = "/".join(map(str, [100 - sum(percent), *percent])) if sum(percent) < 100 else None
    plan = SplitPlan(SplitRules(ratio, "take", (), (), ()))
    plan.unit, plan.takes = "take", dict(splits)
    return plan
