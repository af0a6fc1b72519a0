"""A pose model's scores in words and tables."""

from collections.abc import Iterator, Mapping
from typing import Any

CONSTANT = "constant pose"
_KINDS = {
    "absolute_m": "Absolute error (cm)",
    "centred_m": "Centred error (cm)",
    "per_axis_m": "Error per axis (cm)",
    "tracking_m": "Tracking error (cm)",
}


def tables(model: str, score: Mapping[str, Any]) -> Iterator[list[list[str]]]:
    """Each table as its rows, the header first."""
    scored = {model: score["model"], score["baseline_name"]: score["baseline"]}
    scored |= {CONSTANT: score["constant"]} if "constant" in score else {}
    for kind, title in _KINDS.items():
        rows = [[title, *map(str.capitalize, score["model"][kind])]]
        for name, errors in scored.items():
            rows.append(
                [name, *("-" if m is None else f"{100 * m:.1f}" for m in errors[kind].values())]
            )
        yield rows


def verdict(model: str, score: Mapping[str, Any]) -> str:
    """Against the better of the baselines."""
    ours_m, *others_m = (
        score[who]["absolute_m"]["overall"]
        for who in ("model", "baseline", "constant")
        if who in score
    )
    outcome = "beats" if ours_m < min(others_m) else "does not beat"
    leak = f" The split is LEAKY: {score['leak']}." if score["leak"] else ""
    return (
        f"{model} {outcome} the baseline: {100 * ours_m:.1f} cm against "
        f"{100 * min(others_m):.1f} cm.{leak}"
    )
