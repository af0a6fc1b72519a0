"""The finished runs of a dataset as one table. Runs that differ in seed or fold share a row."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from rfcore.text import read_json

COLUMNS = {
    "absolute_m": "Absolute, cm",
    "root_relative_m": "MPJPE, cm",
    "procrustes_m": "PA-MPJPE, cm",
    "per_axis_m": "Per axis, cm",
    "pck": "PCK, %",
    "accuracy": "Accuracy, %",
}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
}


def stored_reports(runs_dir: Path, dataset_fingerprint: str) -> list[dict[str, Any]]:
    reports = []
    for file in sorted([*runs_dir.glob("*/metrics.json"), *runs_dir.glob("*/on-*/metrics.json")]):
        report = read_json(file)
        if (report.get("fold") or {}).get(
            "of", report["dataset_fingerprint"]
        ) == dataset_fingerprint:
            reports.append(report)
    return reports


def summarised(reports: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """A row for each recipe and test set: mean and deviation over seeds, of means over folds.

    Args:
        reports: Those of `train_runs`, or the contents of metrics.json files.

    Returns:
        Dicts with `model`, `training`, `split`, `seeds` and `note`. Each measure that all of a
        row's runs have, such as `absolute_m` or `accuracy`, is a dict of `mean` and `sd`; `sd` is
        None for one seed.

    Examples:
        >>> reports = reference.train_runs("dataset.zarr", seeds=3)
        >>> rfdataset.summarised(reports)[0]["absolute_m"]
    """
    groups: dict[tuple[Any, ...], dict[Any, list[Any]]] = {}
    for report in reports:
        recipe = report["model"], report.get("recipe", ""), bool(report.get("fold"))
        for split, score in report["splits"].items():
            if score["samples"]:
                groups.setdefault((split, *recipe), {}).setdefault(report.get("seed"), []).append(
                    score
                )
    rows = []
    for (split, model, recipe, folded), seeds in sorted(groups.items()):
        scores = [score for folds in seeds.values() for score in folds]
        counts = sorted({len(folds) for folds in seeds.values()})
        marks = [f"{' or '.join(map(str, counts))} subjects left out"] * folded
        marks += [mark for mark in ("simulated", "leak") if any(s.get(mark) for s in scores)]
        row = {"model": model, "training": recipe, "split": split, "seeds": len(seeds)}
        row["note"] = ", ".join(marks).replace("leak", "LEAKY")
        for measure in COLUMNS:
            values = [[_overall(score, measure) for score in folds] for folds in seeds.values()]
            if not any(None in folds for folds in values):
                means = list(map(fmean, values))
                row[measure] = {"mean": fmean(means), "sd": stdev(means) if means[1:] else None}
        rows.append(row)
    return rows


def _overall(score: Mapping[str, Any], measure: str) -> Any:
    return score.get(measure) or score.get("model", {}).get(measure, {}).get("overall")


def as_text(rows: Sequence[Mapping[str, Any]], form: str) -> str:
    """`form` is markdown, csv or latex."""
    measures = [name for name in COLUMNS if any(name in row for row in rows)]
    words = ("model", "training", "split", "seeds", "note")
    header = [*map(str.capitalize, words)]
    table = [[str(row[word]) for word in words] for row in rows]
    for name in measures:
        header += [COLUMNS[name], f"{COLUMNS[name]}, sd"][: 1 + (form == "csv")]
        for cells, row in zip(table, rows, strict=True):
            mean, sd = (row.get(name, {}).get(key) for key in ("mean", "sd"))
            pair = [
                "" if v is None else f"{100 * v:.{2 if form == 'csv' else 1}f}" for v in (mean, sd)
            ]
            cells += pair if form == "csv" else [" ± ".join(filter(None, pair))]
    return {"markdown": _markdown, "csv": _csv, "latex": _latex}[form]([header, *table])


def _markdown(table: list[list[str]]) -> str:
    lines = [[re.sub(r"([\\|*`<\[])", r"\\\1", cell) for cell in row] for row in table]
    lines.insert(1, ["---"] * len(table[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _csv(table: list[list[str]]) -> str:
    text = io.StringIO()
    # A spreadsheet would take such a cell for a formula.
    csv.writer(text, lineterminator="\n").writerows(
        [re.sub(r"^(?=[=+@-])", "'", c) for c in row] for row in table
    )
    return text.getvalue().rstrip()


def _latex(table: list[list[str]]) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"[\\~^±&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), cell)

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in table)
    begin = rf"\begin{{tabular}}{{lllrl{'r' * (len(table[0]) - 5)}}}"
    return "\n".join([begin, header, r"\hline", *rows, r"\end{tabular}"])
