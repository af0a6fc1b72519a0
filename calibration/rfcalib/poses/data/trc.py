"""Poses as TRC marker files, which OpenSim reads: one per person, in metres, Y up."""

import re
from pathlib import Path

import numpy as np

from rfcalib.poses.data.poses import Poses
from rfcore.files import write_text

_Y_UP = [1, 2, 0]


def write_trc(poses: Poses, path: Path) -> list[Path]:
    """Write `path`; for several people `<stem>_P1.trc`, `<stem>_P2.trc` and so on instead.

    Args:
        poses: The poses.
        path: The file to write.

    Returns:
        The files that were written.

    Examples:
        >>> rfcalib.write_trc(poses, Path("poses.trc"))
    """
    markers = [marker_name(name) for name in poses.skeleton.keypoints]
    frames, paths = len(poses.time_ns), paths_by_person(poses, path)
    time_s = (poses.time_ns - poses.time_ns[0]) / 1e9
    rate = f"{(frames - 1) / time_s[-1]:.6g}" if frames > 1 else "1"
    settings = {
        "DataRate": rate,
        "CameraRate": rate,
        "NumFrames": frames,
        "NumMarkers": len(markers),
        "Units": "m",
        "OrigDataRate": rate,
        "OrigDataStartFrame": 1,
        "OrigNumFrames": frames,
    }
    for person, own in enumerate(paths):
        # A file's name could hold a tab, or begin like a spreadsheet formula.
        lines: list[list[object]] = [
            ["PathFileType", 4, "(X/Y/Z)", re.sub(r"[^\w.]", "_", own.name)],
            [*settings],
            [*settings.values()],
            ["Frame#", "Time", *(cell for name in markers for cell in (name, "", ""))],
            ["", "", *(f"{axis}{n + 1}" for n in range(len(markers)) for axis in "XYZ")],
        ]
        coordinates = poses.position_m[:, person][..., _Y_UP].reshape(frames, -1)
        cells = np.where(np.isnan(coordinates), "", np.char.mod("%.6f", coordinates))
        lines += [[n + 1, f"{time_s[n]:.6f}", *cells[n]] for n in range(frames)]
        write_text(own, "".join("\t".join(map(str, line)) + "\n" for line in lines))
    return paths


def paths_by_person(poses: Poses, path: Path) -> list[Path]:
    people = len(poses.person_id)
    return (
        [path] if people == 1 else [path.with_stem(f"{path.stem}_P{n + 1}") for n in range(people)]
    )


def marker_name(keypoint: str) -> str:
    """`r_hip` is `RHip`."""
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", keypoint))
