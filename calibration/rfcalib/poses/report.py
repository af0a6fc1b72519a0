"""Labelling a whole study, and what the command reports about labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rfcalib.poses.data.poses import Poses
from rfcalib.poses.outputs import take_footage, writer_for
from rfcalib.poses.takes import (
    can_be_labelled,
    ensure_poses,
    has_fresh_poses,
    stored_settings,
)
from rfcore.errors import InputError

if TYPE_CHECKING:
    from rfcapture import Study


def summarize_poses(poses: Poses) -> dict[str, Any]:
    """The figures that `rfcalib poses` prints.

    Args:
        poses: The poses.

    Returns:
        A dict with `source`, `frames`, `people`, `keypoints_known` (a share), `median_error_m`,
        `median_views`, `frames_with_bystanders`, `notes`, and the keys of `poses.details`. The
        medians are None if no keypoint is known.

    Examples:
        >>> rfcalib.summarize_poses(poses)["median_error_m"]
    """
    known = np.isfinite(poses.position_m[..., 0])
    error_m = poses.error_m[known & np.isfinite(poses.error_m)]
    return {
        "source": poses.source,
        "frames": len(poses.time_ns),
        "people": len(poses.person_id),
        "keypoints_known": float(known.mean()) if known.size else 0.0,
        "median_error_m": float(np.median(error_m)) if len(error_m) else None,
        "median_views": float(np.median(poses.views[known])) if known.any() else None,
        "frames_with_bystanders": int(np.count_nonzero(poses.bystanders)),
        **poses.details,
        "notes": list(poses.notes),
    }


def convert_take(
    study: Study,
    take_id: str,
    output: Path,
    changes: Mapping[str, Any] | None = None,
    models: Path | None = None,
) -> tuple[Poses, list[Path]]:
    """Bring one take's labels up to date, and write them to a file of the user's.

    Args:
        study: The study.
        take_id: Such as `lab1/0002`.
        output: An .npz, .trc, .c3d or .mp4 file.
        changes: Fields of `PoseSettings` to change.
        models: The folder of the networks' files, in place of the download.

    Returns:
        The poses, and the files that were written.

    Examples:
        >>> rfcalib.convert_take(study, "lab1/0002", Path("poses.trc"))
    """
    take = study.take(take_id)
    if output.resolve().is_relative_to(study.recordings_dir.resolve()):
        raise InputError(
            f"{output} lies among the takes, which are never modified. Choose another place."
        )
    write = writer_for(output, lambda: take_footage(study, take))
    for reason in label_study(study, changes, [take.id], models)["refused"].values():
        raise InputError(reason)
    if not len((poses := ensure_poses(study, take)).person_id):
        raise InputError(f"Nobody is labelled in {take.id}. See why: rfdataset report {take.id}")
    return poses, write(poses)


def label_study(
    study: Study,
    changes: Mapping[str, Any] | None = None,
    take_ids: Sequence[str] = (),
    models: Path | None = None,
) -> dict[str, Any]:
    """Bring the takes' labels up to date. A take that is refused does not stop the others.

    Args:
        study: The study.
        changes: Fields of `PoseSettings` to change.
        take_ids: Only these takes; by default all.
        models: The folder of the networks' files, in place of the download.

    Returns:
        A dict with `takes` (`summarize_poses` by id), `refused` (a reason by id) and `notes`.

    Examples:
        >>> rfcalib.label_study(study)["refused"]
    """
    catalog = study.catalog()
    takes = [study.take(name) for name in take_ids] or [
        take for take in catalog.takes if can_be_labelled(study, take)
    ]
    if boards := [take.id for take in takes if take_ids and take.is_board]:
        raise InputError(f"{boards[0]} is a board take, with nobody to label. Name another.")
    if not (takes := [take for take in takes if not take.is_board]):
        advice = "There is no take of a person to label. Run `rfcapture record --scene NAME` first."
        raise InputError("\n".join([advice, *catalog.notes]))
    report: dict[str, Any] = {"takes": {}, "refused": {}, "notes": catalog.notes}
    for take in takes:
        try:
            settings = replace(stored_settings(study, take), **(changes or {}))
            fresh = has_fresh_poses(study, take, settings)
            poses = ensure_poses(study, take, settings, models)
            report["takes"][take.id] = {"up_to_date": fresh, **summarize_poses(poses)}
        except InputError as error:
            report["refused"][take.id] = str(error)
    return report
