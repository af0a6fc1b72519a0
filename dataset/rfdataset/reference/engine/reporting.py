"""A report of `evaluate` in words and tables."""

from collections.abc import Iterator, Mapping
from typing import Any

BASELINE = "mean pose at peak"
_KINDS = {"absolute_m": "Absolute error (cm)", "centred_m": "Centred error (cm)"}


def duration(seconds: float) -> str:
    for unit, length_s in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds / length_s:.3g} {unit}"
    return f"{seconds:.3g} s" if seconds < 10 else f"{seconds:.0f} s"


def counted(skipped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in skipped.items())


def heading(split: str, score: Mapping[str, Any]) -> str:
    simulated = " simulated" if score.get("simulated") else ""
    skipped = f"; skipped: {counted(score['skipped'])}" if score["skipped"] else ""
    return f"Split '{split}': {score['samples']:,}{simulated} samples to score{skipped}."


def tables(model: str, score: Mapping[str, Any]) -> Iterator[list[list[str]]]:
    """Each table as its rows, the header first."""
    for kind, title in (_KINDS | {"tracking_m": "Tracking error (cm)"}).items():
        rows = [[title, *map(str.capitalize, score["model"][kind])]]
        for name, errors in ((model, score["model"]), (BASELINE, score["baseline"])):
            rows.append(
                [name, *("-" if m is None else f"{100 * m:.1f}" for m in errors[kind].values())]
            )
        yield rows


def verdict(model: str, score: Mapping[str, Any]) -> str:
    ours_m, baseline_m = (score[who]["absolute_m"]["overall"] for who in ("model", "baseline"))
    outcome = "beats" if ours_m < baseline_m else "does not beat"
    return (
        f"{model} {outcome} the baseline: {100 * ours_m:.1f} cm against {100 * baseline_m:.1f} cm."
    )
