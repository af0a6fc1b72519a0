"""A run's predicted poses, beside the labels that they are scored against."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError, import_extra
from rfcore.scratch import scratch_folder
from rfrig.review.stored import StoredSamples


@dataclass(frozen=True)
class Predictions:
    run: Path
    place: Ints  # [sample] in `pose_m`; -1 where the run was not tested
    pose_m: Floats  # [predicted, person, keypoint, xyz]
    error_m: Floats  # [sample], the mean over the keypoints; NaN where it was not tested

    @classmethod
    def of(cls, run: Path, samples: StoredSamples) -> Predictions:
        """Of the test sets, which this scores as `rfdataset evaluate` does."""
        evaluation = import_extra("rfdataset.reference.evaluation", "train")
        with scratch_folder(run, "review") as folder:
            evaluation.evaluate(run, samples.data.path, save=folder / "poses.npz")
            with np.load(folder / "poses.npz") as file:
                rows, pose_m = file["sample"], file["pose_m"]
        if not len(rows):
            raise InputError(
                f"The dataset has no test sample that is new to {run.name}. "
                "Run `rfdataset build --split 80/20`, and train again."
            )
        tested = np.flatnonzero(samples.number >= 0)[rows]
        place, error_m = np.full(len(samples.number), -1), np.full(len(samples.number), np.nan)
        # A tested sample has one person, in any place of the person axis.
        apart_m = np.linalg.norm(samples["pose"][tested] - pose_m[:, :1], axis=-1)
        place[tested] = np.arange(len(rows))
        error_m[tested] = np.nanmean(apart_m, axis=(1, 2))
        return cls(run, place, pose_m, error_m)

    def at(self, sample: int) -> Floats:
        """[person, keypoint, xyz], of nobody where it was not tested."""
        return self.pose_m[self.place[sample]] if self.place[sample] >= 0 else self.pose_m[0, :0]


def finished_runs(runs_dir: Path) -> dict[str, Path]:
    """By name, without loading torch."""
    return {
        model.parent.name: model.parent for model in sorted(runs_dir.glob("*/model.safetensors"))
    }
