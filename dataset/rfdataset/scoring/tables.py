"""A pose model's scores in words and tables."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_NO_BETTER = 0.95  # of the mean pose's centred error
CONSTANT = "constant pose"
_KINDS = {
    "absolute_m": "Absolute error (cm)",
    "centred_m": "Centred error (cm)",
    "per_axis_m": "Error per axis (cm)",
    "tracking_m": "Tracking error (cm)",
}
_OVERALL = {
    "absolute_m": "Absolute (cm)",
    "root_relative_m": "MPJPE (cm)",
    "procrustes_m": "PA-MPJPE (cm)",
    "pck": "PCK (%)",
}
_MOST_ROWS = 20  # --json has them all


def tables(model: str, score: Mapping[str, Any]) -> Iterator[list[list[str]]]:
    """Each table as its rows, the header first."""
    names = {"model": model, "baseline": score.get("baseline_name"), "constant": CONSTANT}
    scored = {str(name): score[who] for who, name in names.items() if who in score}
    for kind, title in _KINDS.items():
        rows = [[title, *map(str.capitalize, score["model"][kind])]]
        yield rows + [
            [name, *_hundredths(errors[kind].values())] for name, errors in scored.items()
        ]
    titles = list(_OVERALL.values())
    rows = [[n, *_hundredths(e[kind]["overall"] for kind in _OVERALL)] for n, e in scored.items()]
    yield [["Overall", *titles], *rows]
    for group in ("activity", "subject", "scene"):
        if 1 < len(members := score["model"][f"by_{group}"]) <= _MOST_ROWS:
            yield [[f"By {group}", "Samples", *titles]] + [
                [name, f"{own['samples']:,}", *_hundredths(own[kind] for kind in _OVERALL)]
                for name, own in members.items()
            ]


def _hundredths(values: Iterable[float | None]) -> list[str]:
    return ["-" if value is None else f"{100 * value:.1f}" for value in values]


def verdict(model: str, score: Mapping[str, Any]) -> str:
    """Against the better of the baselines."""
    ours_m, *others_m = (
        score[who]["absolute_m"]["overall"]
        for who in ("model", "baseline", "constant")
        if who in score
    )
    outcome = "beats" if ours_m < min(others_m) else "does not beat"
    notes = f" The split is LEAKY: {score['leak']}." if score["leak"] else ""
    # A fan draws the baseline away, so finding the person is enough to beat it.
    mean_pose = "baseline" if "baseline" in score else "constant"
    own_m, mean_m = (score[who]["centred_m"]["overall"] for who in ("model", mean_pose))
    if outcome == "beats" and own_m > _NO_BETTER * mean_m:
        notes += " It finds the person, but its poses are no better than the mean pose."
    if missing := score.get("missing", {}).get("samples"):
        notes += f" {missing:,} samples lack keypoints, which count as the constant pose's."
    return (
        f"{model} {outcome} the baseline: {100 * ours_m:.1f} cm against "
        f"{100 * min(others_m):.1f} cm.{notes}"
    )
