"""What a dataset holds, from its metadata alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from rfcore.disk import in_units
from rfdataset.reading.dataset import Dataset
from rfdataset.storage.layout import GUARD
from rfdataset.storage.store import Location, open_store

SPLIT_UNITS = {
    "subject": "whole subjects",
    "scene": "whole scenes",
    "take": "whole takes (a person may be in several splits)",
    "block": "blocks of time (a take, and its person, may be in several splits)",
}


def summarize(path: Location) -> dict[str, Any]:
    """What `rfdataset info` prints, from the metadata alone.

    Args:
        path: The dataset's folder or address.

    Returns:
        A dict. `samples`, `takes`, `simulated_takes`, `unlabelled`, `bytes` and `rate_hz` are
        numbers. `splits` has each split's `samples`, `takes`, `subjects` and `scenes`; `split_unit`
        is what they keep apart, and `leak` says why they leak, or is None. `labels` counts takes by
        source; `activities`, `flagged` and `dropped` count samples by name. `arrays` has the
        shapes, and `no_cubes` a reason or None. `path` is the dataset's, and `origin`,
        `fingerprint`, `grid`, `radars`, `products`, `descriptions`, `lacking`, `keypoints` and
        `left_out` are its attributes.

    Examples:
        >>> rfdataset.summarize("dataset.zarr")["splits"]["test"]["samples"]
    """
    data = Dataset(store := open_store(path), None, None)
    attrs, takes = data.attrs, data.takes
    splits = {}
    for name in attrs["split_names"]:
        if members := [take for take in takes if name in take.samples]:
            splits[name] = {
                "samples": sum(take.samples[name] for take in members),
                "takes": [take.id for take in members],
                "subjects": sorted({key for take in members for key in take.subjects}),
                "scenes": sorted({take.scene for take in members}),
            }
    dropped = sum((Counter(take.dropped) for take in takes), Counter())
    for take in takes:
        dropped += Counter({take.set_aside or "between blocks of time": take.guard_samples})
    return {
        "path": store.root,
        **{name: attrs[name] for name in ("origin", "fingerprint", "grid", "radars", "products")},
        "descriptions": attrs["descriptions"],
        "lacking": attrs["lacking"],
        "no_cubes": None if data.has_cubes else data.lacks("cube"),
        "keypoints": attrs["keypoints"],
        "leak": data.leak(),
        "samples": store.shape("split")[0],
        "rate_hz": round(1e9 / data.sample_period_ns, 4),
        "takes": len(takes),
        "simulated_takes": sum(take.simulated for take in takes),
        "bytes": sum(map(store.size_bytes, store.paths)),
        "split_unit": attrs["split_unit"],
        "splits": splits,
        "labels": dict(Counter(take.labels or "none" for take in takes)),
        "activities": dict(zip(attrs["activity_names"], attrs["activity_samples"], strict=True)),
        "unlabelled": sum(take.unlabelled for take in takes),
        "flagged": {flag: sum(t.flagged[flag] for t in takes) for flag in attrs["flag_bits"]},
        "dropped": dict(dropped),
        "left_out": attrs["left_out"],
        "arrays": {name: store.shape(name) for name in store.paths if not name.startswith(GUARD)},
    }


def split_table(summary: Mapping[str, Any]) -> tuple[list[str], list[list[object]]]:
    """The header and rows of the table of splits."""
    rows = [
        [name, f"{split['samples']:,}", f"{split['samples'] / summary['samples']:.0%}"]
        + [len(split[kind]) for kind in ("takes", "subjects", "scenes")]
        for name, split in summary["splits"].items()
    ]
    return ["split", "samples", "share", "takes", "subjects", "scenes"], rows


def describe(summary: Mapping[str, Any]) -> Iterator[str]:
    """The summary in words, but for the table of splits."""
    takes, simulated = summary["takes"], summary["simulated_takes"]
    kind = (
        "real" if not simulated else "simulated" if simulated == takes else f"{simulated} simulated"
    )
    yield (
        f"{summary['path']}: {summary['samples']:,} samples from {takes} "
        f"take{'s' * (takes != 1)} ({kind}), {in_units(summary['bytes'])}"
    )
    yield f"Samples a second: {summary['rate_hz']:g}"
    yield from summary["descriptions"]
    for name, why in summary["lacking"].items():
        yield f"No {name}{'s' * name.isalpha()}: {why}"
    for title, counts in (
        ("Takes by source of labels", summary["labels"]),
        ("Activities", summary["activities"]),
        ("Samples left out", summary["dropped"]),
        ("Samples flagged", {name.replace("_", " "): n for name, n in summary["flagged"].items()}),
    ):
        if listed := [f"{name} {count:,}" for name, count in counts.items() if count]:
            yield f"{title}: {', '.join(listed)}"
    if summary["unlabelled"]:
        yield f"Samples with no pose: {summary['unlabelled']:,}"
    if summary["left_out"]:
        yield f"Takes that could not be used: {', '.join(summary['left_out'])}"
    if summary["leak"]:
        yield f"The test split is LEAKY: {summary['leak']}."
    yield f"Split by {SPLIT_UNITS[summary['split_unit']]}:"
