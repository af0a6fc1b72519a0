"""Poses as C3D files, which motion-capture programs read: one per person, in millimetres, Z up."""

from pathlib import Path

import numpy as np

from rfcalib.poses.data.poses import Poses
from rfcalib.poses.data.trc import marker_name, paths_by_person
from rfcore.errors import InputError
from rfcore.files import replacing

MAX_FRAMES = 65_535  # the format counts them in 16 bits


def write_c3d(poses: Poses, path: Path) -> list[Path]:
    """Write `path`; for several people `<stem>_P1.c3d`, `<stem>_P2.c3d` and so on instead.

    The format has a rate and no times, so a gap becomes frames whose points are marked invalid.

    Args:
        poses: The poses.
        path: The file to write.

    Returns:
        The files that were written.

    Examples:
        >>> rfcalib.write_c3d(poses, Path("poses.c3d"))
    """
    import ezc3d

    frame, rate_hz = poses.beats()
    if frame[-1] >= MAX_FRAMES:
        raise InputError(
            f"These poses need {frame[-1] + 1:,} frames, and a C3D file holds {MAX_FRAMES:,}. "
            "Write a .trc or .npz file."
        )
    paths = paths_by_person(poses, path)
    for person, own in enumerate(paths):
        points_mm = np.full((3, len(poses.skeleton), frame[-1] + 1), np.nan)
        points_mm[..., frame] = 1000 * poses.position_m[:, person].T
        content = ezc3d.c3d()
        point = content["parameters"]["POINT"]
        point["RATE"]["value"], point["UNITS"]["value"] = [rate_hz], ["mm"]
        point["LABELS"]["value"] = list(map(marker_name, poses.skeleton.keypoints))
        content.add_parameter("POINT", "X_SCREEN", "+X")
        content.add_parameter("POINT", "Y_SCREEN", "+Z")  # how the format says which way is up
        content["data"]["points"] = points_mm
        content["data"]["meta_points"]["residuals"] = np.where(np.isnan(points_mm[:1]), -1.0, 0.0)
        with replacing(own) as partial:
            named = partial.with_suffix(".c3d")  # ezc3d would add this to any other suffix
            content.write(str(named))
            named.replace(partial)
    return paths
