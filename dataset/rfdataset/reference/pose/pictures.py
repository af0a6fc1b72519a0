"""Pictures of a run: its curves, and predicted against true skeletons and trajectories."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from rfcore.arrays import Floats, Ints
from rfcore.files import replacing
from rfcore.skeleton import BONES
from rfdataset.reference.pose.metrics import centre_m

COLOURS = {"true": "#222222", "predicted": "#d95f02"}
SKELETONS = 6
TRAJECTORIES = 3


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)


def draw_curves(curve: Sequence[dict[str, Any]], path: Path, unit: str = "cm") -> None:
    """One column per phase: the training loss above the validation error."""
    phases = {name: list(points) for name, points in groupby(curve, lambda point: point["phase"])}
    figure = Figure(figsize=(1 + 3.3 * len(phases), 5), layout="constrained")
    columns = figure.subplots(2, len(phases), squeeze=False, sharex="col").T
    for (above, below), (name, points) in zip(columns, phases.items(), strict=True):
        steps = [point["step"] for point in points]
        above.plot(steps, [point["loss"] for point in points], ".-")
        above.set(title=name, ylabel="training loss")
        if "validation" in points[0]:
            below.plot(steps, [100 * point["validation"] for point in points], ".-")
            below.set(xlabel="step", ylabel=f"validation error ({unit})")
        else:
            below.remove()
            above.set_xlabel("step")
            above.tick_params(labelbottom=True)
    _save(figure, path)


def draw_poses(predicted_m: Floats, true_m: Floats, stretch: Ints, title: str, path: Path) -> None:
    """Evenly spaced skeletons from the front and the side, above the longest trajectories.

    Poses are [sample, keypoint, xyz] in time order; `stretch` [sample] numbers unbroken runs.
    """
    poses = {"true": true_m, "predicted": predicted_m}
    figure = Figure(figsize=(13, 10), layout="constrained")
    figure.suptitle(title, parse_math=False)
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=(3, 2))[:, 0]

    shown = np.unique(np.linspace(0, len(true_m) - 1, SKELETONS).round().astype(int))
    grid = top.subplots(2, len(shown), squeeze=False, sharey=True)
    for panels, sample in zip(grid.T, shown, strict=True):
        middle_m = centre_m(true_m[[sample]])[0]
        for axis, panel in enumerate(panels):
            for name, pose_m in poses.items():
                bones = pose_m[sample][np.array(BONES)][..., [axis, 2]]
                panel.add_collection(LineCollection(bones, color=COLOURS[name], linewidth=2))
            panel.update_datalim(middle_m[[axis, 2]] + [[-0.7, -1], [0.7, 1]])
            panel.autoscale_view()
            panel.set(xlabel=f"{'xy'[axis]} (m)", aspect="equal")
        error_m = np.nanmean(np.linalg.norm(predicted_m[sample] - true_m[sample], axis=-1))
        panels[0].set_title(f"{100 * error_m:.0f} cm off")
    for panel in grid[:, 0]:
        panel.set_ylabel("z (m)")

    numbers, lengths = np.unique(stretch, return_counts=True)
    longest = numbers[np.argsort(-lengths, kind="stable")[:TRAJECTORIES]]
    for panel, number in zip(
        bottom.subplots(1, len(longest), squeeze=False)[0], longest, strict=True
    ):
        for name, pose_m in poses.items():
            x_m, y_m, _ = centre_m(pose_m[stretch == number]).T
            panel.plot(x_m, y_m, ".-", color=COLOURS[name], label=name, linewidth=1)
        panel.set(xlabel="x (m)", ylabel="y (m)", title="Trajectory from above")
        panel.set_aspect("equal", adjustable="datalim")
        panel.legend()
    _save(figure, path)
