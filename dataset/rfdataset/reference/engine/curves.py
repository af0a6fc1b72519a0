"""The picture of a run's training."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from rfcore.files import replacing


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)


def draw_curves(curve: Sequence[dict[str, Any]], path: Path, unit: str) -> None:
    """One column per phase: the training loss above the validation error."""
    phases = {name: list(points) for name, points in groupby(curve, lambda point: point["phase"])}
    figure = Figure(figsize=(1 + 3.3 * len(phases), 5), layout="constrained")
    columns = figure.subplots(2, len(phases), squeeze=False, sharex="col").T
    for (above, below), (name, points) in zip(columns, phases.items(), strict=True):
        steps = [point["step"] for point in points]
        above.plot(steps, [point["loss"] for point in points], ".-")
        above.locator_params(axis="x", nbins=4)
        above.set(title=name, ylabel="training loss")
        if "validation" in points[0]:
            below.plot(steps, [100 * point["validation"] for point in points], ".-")
            below.set(xlabel="step", ylabel=f"validation error ({unit})")
        else:
            below.remove()
            above.set_xlabel("step")
            above.tick_params(labelbottom=True)
    save_figure(figure, path)
