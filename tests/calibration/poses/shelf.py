"""Real people: Shelf (Belagiannis et al., 2014) with OpenPose's keypoints, and CMU Panoptic."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from rfcalib import PoseSettings, Source, load_cameras
from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.pipeline import label_detections, label_video
from rfcapture.importing.keypoints.layouts import LAYOUTS, to_keypoints

PERIOD_NS = 40_000_000
SETTING, SCORING = slice(0, 75), slice(75, 150)  # the error radius is set on the first frames alone


def label_shelf(data, views=range(5), missed=(0,) * 5, **settings):
    """Each camera's file lacks its first `missed` frames, and counts from its own start.

    Returns the poses, and the annotations [frame, actor, keypoint, xyz] on their time line.
    """
    cameras = load_cameras(data / "cameras/shelf/cameras.toml")
    with np.load(data / "cameras/shelf/derived.npz") as file:
        body25, truth_m = file["body25"], file["truth_m"]
    sources, each = [], []
    for view in views:
        points = body25[view, missed[view] :]
        frame, slot = np.nonzero(points[..., 2].any(axis=-1))
        own, number = points[frame, slot], np.arange(len(points))
        each.append(
            (len(points), frame, *to_keypoints(LAYOUTS["body25"], own[..., :2], own[..., 2]))
        )
        name = cameras[view].name
        sources.append(Source(name, "keypoints", (), None, number * PERIOD_NS, number, "numbers"))
    footage = Footage.of([cameras[v] for v in views], sources, 0, 149 * PERIOD_NS, PERIOD_NS)
    poses = label_detections(footage, Detections.given(each), "openpose", PoseSettings(**settings))
    shifts_s = poses.details.get("starts_s", {})
    first = np.median([missed[v] - 25 * shifts_s.get(cameras[v].name, 0) for v in views])
    frames = np.rint(poses.time_ns / PERIOD_NS + first).astype(int)
    inside = (frames >= 0) & (frames < 150)
    return poses, np.where(inside[:, None, None, None], truth_m[frames.clip(0, 149)], np.nan)


def errors_m(poses, truth_m):
    """Each annotated keypoint's error and radius [frame, actor, keypoint]; NaN without a label."""
    apart_m = np.linalg.norm(poses.position_m[:, None] - truth_m[:, :, None], axis=-1)
    cost = np.ma.masked_invalid(apart_m).mean(axis=-1).filled(9)
    error_m, radius_m = np.full((2, *truth_m.shape[:3]), np.nan)
    for frame, costs in enumerate(cost):
        for actor, person in zip(*linear_sum_assignment(costs.clip(max=0.6)), strict=True):
            if costs[actor, person] < 0.6:
                error_m[frame, actor] = apart_m[frame, actor, person]
                radius_m[frame, actor] = poses.error_m[frame, person]
    return error_m, radius_m + 0 * error_m


def label_panoptic(data, moment, frames=40):
    """One moment's pictures, repeated at 10 Hz."""
    cameras, number = load_cameras(data / "cameras/panoptic/cameras.toml"), np.arange(frames)
    blank = Source("", "images", (), (1920, 1080), number * 10**8, number, "timestamps")
    folder = data / "cameras/panoptic" / moment
    sources = [
        replace(blank, name=c.name, paths=(folder / f"{c.name}.jpg",) * frames) for c in cameras
    ]
    footage = Footage.of(cameras, sources, 0, (frames - 1) * 10**8, 10**8)
    return footage, label_video(footage, PoseSettings())
