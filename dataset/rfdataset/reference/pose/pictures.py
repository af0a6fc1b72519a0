"""Predicted against true skeletons and trajectories."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from rfcore.arrays import Floats, Ints
from rfcore.drawing import draw_skeleton
from rfcore.skeleton import Skeleton
from rfdataset.reference.engine.curves import save_figure
from rfdataset.scoring.errors import centre_m

COLOURS = {"true": (34, 34, 34), "predicted": (217, 95, 2)}
SKELETONS = 6
TRAJECTORIES = 3


def draw_poses(
    predicted_m: Floats, true_m: Floats, stretch: Ints, skeleton: Skeleton, title: str, path: Path
) -> None:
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
                draw_skeleton(panel, pose_m[sample][:, [axis, 2]], skeleton, COLOURS[name])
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
            panel.plot(x_m, y_m, ".-", color=np.divide(COLOURS[name], 255), label=name, linewidth=1)
        panel.set(xlabel="x (m)", ylabel="y (m)", title="Trajectory from above")
        panel.set_aspect("equal", adjustable="datalim")
        panel.legend()
    save_figure(figure, path)
