"""A take's time line and one sample's pictures, as the page's script takes them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rfcalib.poses.overlay import Still
from rfcapture import Take, take_health
from rfcore.arrays import Floats
from rfcore.errors import RigError
from rfcore.joints import side_of
from rfdataset import Flag
from rfrig.report.charts import kept_s, rounded
from rfrig.review.footage import around_people
from rfrig.review.ranking import largest
from rfrig.review.views import Echoes, TakeView, flag_names
from rfrig.terminal.takes import fault_line
from rfrig.web.pictures import LARGE_PX, THUMBNAIL_PX, jpeg, thumbnail

Reply = dict[str, Any]


def timeline(take: Take, view: TakeView) -> Reply:
    """Times are seconds from the untrimmed start; lists run over the samples."""
    known = np.isfinite(view.pose_m[..., 0])
    fewest = -largest(np.where(known, -1.0 * view.views, np.nan))
    health = take_health(take) if take.path.is_dir() else None
    streams, faults = (health.streams, health.faults) if health else ({}, [])
    return {
        "seconds": (take.span_ns[1] - view.zero_ns) / 1e9,
        "period_s": view.period_ns / 1e9,
        "time_s": rounded(view.time_s),
        "number": view.number.tolist(),
        "error_cm": rounded(100 * largest(view.error_m), 1),
        "views": rounded(np.where(fewest > 0, fewest, np.nan), 0),
        "unlabelled": (~known.any(axis=(1, 2))).tolist(),
        "flags": view.flags.tolist(),
        "flag_names": {int(flag): flag_names(flag)[0] for flag in Flag},
        "gaps": [
            [name, *rounded([gap.start_s, gap.end_s])]
            for name, stream in streams.items()
            for gap in stream.gaps
        ],
        "faults": [[fault.at_s, fault_line(fault)] for fault in faults],
        "activities": [
            [one.name, (one.start_ns - view.zero_ns) / 1e9, (one.end_ns - view.zero_ns) / 1e9]
            for one in take.activities
        ],
        "kept_s": [0, 0] if take.correction.exclude else kept_s(take),
        "dropped_s": rounded(np.reshape(take.correction.drop, (-1, 2)) / 1e9),
        "bones": view.skeleton.bones,
        "sides": list(map(side_of, view.skeleton.keypoints)),
    }


def tiles(
    view: TakeView,
    sample: int,
    stills: Mapping[str, Still],
    predicted_m: Floats,
    large: str,
    zoom: bool,
) -> list[Reply]:
    """Each has `label` and `model` [person, keypoint, axis] in its own coordinates."""
    poses_m = {"label": view.pose_m[sample], "model": predicted_m}
    found = [{"kind": "pose", "name": "3D pose", "caption": "3D pose; drag to turn"}]
    found[0] |= {key: rounded(pose_m) for key, pose_m in poses_m.items()}
    found += [_radar_tile(echoes, sample, poses_m) for echoes in view.echoes]
    world_m = {key: view.world_from_poses.apply(pose_m) for key, pose_m in poses_m.items()}
    for name, still in stills.items():
        side_px = LARGE_PX if name == large else THUMBNAIL_PX
        found.append({"name": name} | _camera_tile(still, world_m, side_px, zoom))
    return found


def _radar_tile(echoes: Echoes, sample: int, poses_m: Mapping[str, Floats]) -> Reply:
    tile: Reply = {"kind": "radar", "name": echoes.name, "spans": echoes.spans_m}
    tile |= {key: rounded(echoes.drawn(echoes.place(pose_m))) for key, pose_m in poses_m.items()}
    about = "no frame at this time"
    try:
        if not echoes.are_points:
            tile["picture"] = echoes.picture(sample)
        elif (points_m := echoes.read(sample)) is not None:
            tile["points"] = rounded(echoes.drawn(points_m), 2)
        if tile.get("picture") or "points" in tile:
            about = f"depth is {'to the right' if echoes.upright else 'up'}, in metres"
    except (RigError, OSError) as error:
        about = str(error)
    return tile | {"caption": f"{echoes.name}: {about}"}


def _camera_tile(still: Still, world_m: Mapping[str, Floats], side_px: int, zoom: bool) -> Reply:
    tile: Reply = {"kind": "camera", "caption": still.caption, "label": [], "model": []}
    if still.image is None:
        return tile
    pixels = {key: still.pixels(pose_m) for key, pose_m in world_m.items()}
    image, corner = around_people(still.image, pixels["label"]) if zoom else (still.image, 0)
    tile |= {key: rounded(values - corner + 0.5, 1) for key, values in pixels.items()}
    small = thumbnail(image, side_px) if max(image.shape) > side_px else image
    return tile | {"picture": jpeg(small), "spans": [[0, image.shape[1]], [len(image), 0]]}
