"""A take that no dataset holds, straight from its files: one that is new, refused or excluded."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

import rfcalib
import rfradar
import rfsync
from rfcapture import Study, Take
from rfcore.arrays import Floats, Ints
from rfcore.errors import RigError
from rfcore.rigid import is_upright
from rfdataset import Flag, Grid
from rfrig.review.views import Echoes, TakeView


def recorded_view(study: Study, take: Take) -> TakeView:
    """The untrimmed take in the world frame, with whatever labels it has been given so far."""
    time_ns = rfsync.time_grid(*take.span_ns)
    skeleton, placement = study.rig.label_skeleton, None
    nobody = np.full((len(time_ns), 1, len(skeleton), 3), np.nan)
    poses, note = rfcalib.Poses.of(nobody, time_ns, "", skeleton), "It has no labels."
    with suppress(RigError, OSError):
        if len((stored := rfcalib.Poses.load(rfcalib.poses_path(study, take))).person_id):
            poses, note = stored.on(skeleton), "Its labels are out of date."
            if rfcalib.has_fresh_poses(study, take):
                note = "Its radars are not placed, so no skeleton is drawn on the echoes."
                # Even where its check fails: the user wants to see where the two part.
                trusted = replace(take, correction=replace(take.correction, trust_placement=True))
                placement, note = rfcalib.ensure_placement(study, trusted), ""
    pose_time_ns = poses.time_ns + (placement.label_offset_ns if placement else 0)
    frame = rfsync.nearest(pose_time_ns, time_ns, rfsync.SAMPLE_PERIOD_NS // 2)
    known = (frame >= 0)[:, None, None]
    return TakeView(
        zero_ns=take.span_ns[0],
        period_ns=rfsync.SAMPLE_PERIOD_NS,
        time_ns=time_ns,
        pose_time_ns=time_ns,
        number=np.full(len(time_ns), -1),
        pose_m=np.where(known[..., None], poses.position_m[frame], np.nan),
        error_m=np.where(known, poses.error_m[frame], np.nan),
        views=poses.views[frame] * known,
        flags=(frame >= 0) * (poses.bystanders[frame] > 0) * int(Flag.UNLABELLED_PERSON),
        skeleton=skeleton,
        echoes=[_echoes(study, take, name, placement, time_ns) for name in take.radars],
        note=note,
    )


def _echoes(
    study: Study, take: Take, name: str, placement: rfcalib.Placement | None, time_ns: Ints
) -> Echoes:
    stream, entry = take.radars[name], take.rig.radars.get(name)
    placed = placement.radars[name] if placement else None
    frame_ns = stream.time_ns + (placed.time_offset_ns if placed else 0)

    @cache
    def focus() -> tuple[rfradar.Capture, rfradar.Imager, Ints]:
        calibration: Any = rfcalib.take_channels(study, take, name).calibration if placed else "own"
        capture = take.raw_radars[name].open(calibration=calibration)
        return capture, rfradar.Imager(capture.profile), rfradar.differenceable_frames(capture)

    def heatmap_db(sample: int) -> Floats | None:
        capture, imager, usable = focus()
        (found,) = rfsync.nearest(frame_ns[usable], time_ns[[sample]], stream.period_ns)
        if found < 0:
            return None
        _, magnitude = next(rfradar.heatmap_batches(capture, imager, usable[[found]]))
        return 20 * np.log10(magnitude[0] + 1e-5)

    clouds = cache(stream.open)

    def points_m(sample: int) -> Floats | None:
        (found,) = rfsync.nearest(frame_ns, time_ns[[sample]], stream.period_ns)
        if found < 0:
            return None
        x, y, z = clouds()[int(found)][:, :3].T  # type: ignore[index]
        return np.c_[np.hypot(y, z), x]

    def place(pose_m: Floats) -> Floats:
        return placed.to_heatmap(pose_m) if placed else np.full((*pose_m.shape[:-1], 2), np.nan)

    axis = placed.axis if placed else entry.axis if entry else None
    upright = name == "vertical" if axis is None else is_upright(axis)
    raw = name in take.raw_radars
    return Echoes(name, upright, Grid(), place, not raw, heatmap_db if raw else points_m)
