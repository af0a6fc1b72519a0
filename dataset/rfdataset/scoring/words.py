"""Words that the reports of all models share."""

from collections.abc import Mapping
from typing import Any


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
