"""A capture's points as a table with a row per point, which `rfcapture import` reads back."""

from pathlib import Path
from typing import Any

import numpy as np

from rfcore.errors import InputError
from rfcore.files import replacing
from rfcore.progress import track
from rfradar.dsp.batches import capture_points, point_frames
from rfradar.export.outputs import whole_frames
from rfradar.raw.capture import Capture

_HEADER = "frame,time_s,x_m,y_m,z_m,velocity_m_per_s,snr_db"


def export_points(
    capture: Capture, output: Path, *, frames: slice = slice(None), keep_static: bool = False
) -> dict[str, Any]:
    """Write the points that are found in raw frames, in the array frame.

    Args:
        capture: An open capture.
        output: The .csv file to write.
        frames: The part of the capture.
        keep_static: Keep what does not move.

    Returns:
        A dict with the counts of `frames` and `points`, and `notes` and `outputs`.

    Examples:
        >>> rfradar.export_points(capture, Path("found.csv"), frames=slice(20))
    """
    if output.suffix.lower() != ".csv":
        raise InputError(f"Cannot write {output}: its name must end in .csv.")
    chosen = np.intersect1d(whole_frames(capture, frames), point_frames(capture, keep_static))
    if not len(chosen):
        raise InputError(
            "With one loop, motion shows only between two frames in a row, and there are none. "
            "Choose more --frames, or add --keep-static."
        )
    found, count = capture_points(capture, chosen, keep_static=keep_static), 0
    with replacing(output) as partial, partial.open("w", encoding="utf-8") as file:
        print(_HEADER, file=file)
        for frame, points in track(found, f"Processing {capture.path.name}", len(chosen)):
            start = f"{capture.frame_number[frame]},{capture.time_s[frame]:.6f}"
            rows = ("{:.4f},{:.4f},{:.4f},{:.3f},{:.1f}".format(*row) for row in points.tolist())
            # A row with empty cells tells an empty frame from a dropped one.
            file.writelines(f"{start},{row}\n" for row in (rows if len(points) else [",,,,"]))
            count += len(points)
    return {"frames": len(chosen), "points": count, "notes": capture.notes, "outputs": [output]}
