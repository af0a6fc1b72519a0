"""A take's video that has lost frames: which of its stamps the others belong to."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rfcapture.video import scan_video
from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError
from rfsync import median_period_ns, nearest

if TYPE_CHECKING:
    from rfcapture.streams import CameraStream


def surviving_frames(stream: CameraStream) -> tuple[Ints, Bools]:
    """For each frame of the file: its place in the stream, and whether it may decode wrongly.

    A frame is known by its own time in the file, which is its stamp or else its count.
    """
    scan = scan_video(stream.video_path)
    if (own_ns := scan.own_ns) is not None and len(own_ns) > 1:
        own_ns = own_ns + scan.first_ns
        step_ns = max(1, median_period_ns(own_ns))
        counted_ns = np.arange(len(stream)) * np.mean(np.diff(own_ns).clip(max=step_ns + 10**6))
        for times_ns in (stream.stamp_ns - stream.stamp_ns[0], counted_ns.astype(np.int64)):
            kept = nearest(times_ns, own_ns, step_ns // 4)
            if kept.min() >= 0 and (np.diff(kept) > 0).all():
                return kept, _spoilt(np.diff(kept, append=len(stream)) > 1, scan.key)
    raise InputError(
        f"{stream.video_path} has {scan.frames} frames and times for {len(stream)}, and does not "
        "show which are lost. Restore it, or exclude the take in takes.csv."
    )


def _spoilt(before_hole: Bools, key: Bools) -> Bools:
    """From the frame in which a hole begins, up to the next key frame."""
    index = np.arange(len(key))
    last_hole, last_key = (
        np.maximum.accumulate(np.where(m, index, -1)) for m in (before_hole, key)
    )
    return (last_hole >= 0) & (last_hole >= last_key)
