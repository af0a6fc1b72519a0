"""Reading everything that an import names, and giving each frame its time."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import rfsync
from rfcapture.importing.discovery import Recording, camera_name, discover
from rfcapture.importing.folders import camera_key
from rfcapture.importing.found import Copy, Found
from rfcapture.importing.keypoints.folder import NUMBERED_FPS, read_keypoints
from rfcapture.importing.keypoints.stream import as_stream, video_times_ns
from rfcapture.importing.options import ImportOptions, by_name, files_by_name, numbers_by_name
from rfcapture.importing.points import find_points
from rfcapture.importing.poses.stream import PoseOptions, find_poses
from rfcapture.importing.radars import Reading, find_radar
from rfcapture.importing.stamps import is_shared, read_stamps, stamps_of, table_beside
from rfcapture.importing.timeline import UNIX_FROM_NS, Placed, place
from rfcapture.importing.videos import find_video
from rfcapture.rig import Rig
from rfcapture.take import Take
from rfcore.arrays import Ints
from rfcore.errors import InputError
from rfcore.skeleton import Skeleton
from rfcore.tables import Table

POSES, KEYPOINTS = "poses", "keypoints"  # as NAME= in an option
_USUAL_PERIOD_NS = 40e6
_SAME_TIME_NS = 1_000_000


def read_all(
    paths: Sequence[str], options: ImportOptions, rig: Rig, skeleton: Skeleton, take: Take | None
) -> tuple[list[Found], dict[str, Placed]]:
    """The streams for a new take, or for joining `take`."""
    if not (paths or options.poses or options.keypoints):
        raise InputError("Name something to import: videos, radar files, --poses or --keypoints.")
    if not options.poses and (options.unit or options.up or options.joint):
        raise InputError("--unit, --up and --joint are for --poses. Leave them out.")
    taken = take.stream_names if take else []
    recordings = discover(paths, rig, taken)
    labels = [POSES] * bool(options.poses) + [KEYPOINTS] * bool(options.keypoints)
    names = [recording.name for recording in recordings]
    rated = [recording.name for recording in recordings if recording.kind != "radar"]
    fps = numbers_by_name("--fps", options.fps, rated + labels)
    starts = by_name("--start", options.start, names + labels)
    found = _recordings(recordings, rig, options, fps)
    stamps = _stamps(found, files_by_name("--timestamps", options.timestamps, names))

    poses, partner = None, None
    if options.poses:
        about = PoseOptions(options.unit, options.up, options.joint)
        name = _free_name(POSES, [*taken, *names])
        poses = find_poses(name, [*map(Path, options.poses)], skeleton, about, fps.get(POSES))
        if (partner := None if POSES in starts else _row_partner(poses, found)) is None:
            found.append(poses)
            starts |= {name: starts.pop(POSES)} if POSES in starts else {}
        elif partner.own_ns is None:
            partner.own_ns, partner.stamps_ns = poses.own_ns, poses.stamps_ns
    videos = {*(take.cameras if take else ()), *(f.name for f in found if f.kind == "camera")}
    keypoints = _keypoints(options, rig, videos, [*taken, *names], fps.get(KEYPOINTS))
    for one in (one for one in keypoints if _camera(one) not in videos):
        found.append(one)
        starts |= {one.name: starts[KEYPOINTS]} if KEYPOINTS in starts else {}
        if KEYPOINTS not in fps:
            one.notes.append(f"Its times assume {NUMBERED_FPS} frames a second; --fps gives them.")

    stamps = _own_stamps(found) | stamps
    placed = place(found, stamps, starts, take.span_ns if take else None) if found else {}
    if poses and partner:
        found.append(poses)
        if len(found) == 2 and not take:  # one clock, however wrong it is
            placed[partner.name] = replace(placed[partner.name], error_ns=0, estimated=False)
        placed[poses.name] = replace(placed[partner.name], timing=f"row by row with {partner.name}")
    for one in (one for one in keypoints if _camera(one) in videos):
        found.append(one)
        placed[one.name] = _with_video(one, placed.get(_camera(one)), take)
    return found, placed


def _recordings(
    recordings: Sequence[Recording], rig: Rig, options: ImportOptions, fps: Mapping[str, float]
) -> list[Found]:
    raw, points = ([r.name for r in recordings if r.kind == kind] for kind in ("radar", "points"))
    lanes = numbers_by_name("--lanes", options.lanes, raw)
    configs = files_by_name("--config", options.config, raw + points)
    calibrations = files_by_name("--calibration", options.calibration, raw)
    boards = by_name("--radar-board", options.radar_board, raw)
    orders = by_name("--iq-order", options.iq_order, raw)

    def radar(name: str, path: Path) -> Found:
        lane_count = int(lanes[name]) if name in lanes else None
        files = configs.get(name), calibrations.get(name)
        reading = Reading(*files, boards.get(name), orders.get(name), lane_count)
        return find_radar(name, path, reading, rig.radars.get(name))

    finders = {
        "camera": lambda name, path: find_video(name, path, fps.get(name)),
        "points": lambda name, path: find_points(name, path, fps.get(name), configs.get(name))[0],
        "radar": radar,
    }
    return [finders[one.kind](one.name, one.path) for one in recordings]


def _stamps(found: list[Found], given: Mapping[str, Path]) -> dict[str, Ints]:
    """From the tables that were named, or that lie beside videos."""
    beside = {one.name: table_beside(one.path) for one in found if one.kind == "camera"}
    paths = {name: path for name, path in beside.items() if path} | dict(given)
    tables: dict[Path, Table] = {path: read_stamps(path) for path in set(paths.values())}
    stamps = {}
    for one in found:
        if (path := paths.get(one.name)) is None:
            continue
        sharing = [name for name in paths if paths[name] == path]
        if len(sharing) > 1 and not is_shared(tables[path]):
            one.notes.append(f"Its times are the rows of {path.name}, as are the other cameras'.")
        period_ns = 0 if one.own_ns is None else rfsync.median_period_ns(one.own_ns)
        names = [one.name, one.path.stem] if one.kind == "camera" else [one.name]
        stamps[one.name] = stamps_of(
            path, tables[path], names, one.frames, period_ns or _USUAL_PERIOD_NS
        )
        one.copies.append(Copy.whole(path, "timestamps.csv"))
    return stamps


def _own_stamps(found: Iterable[Found]) -> dict[str, Ints]:
    """Of files whose own times are dates.

    Other columns of times start with the take, and are taken to share a clock if they overlap.
    """
    timed = [
        (f, f.stamps_ns, f.own_ns)
        for f in found
        if f.stamps_ns is not None and f.own_ns is not None
    ]
    counted = [(one, ns, own_ns) for one, ns, own_ns in timed if ns[0] < UNIX_FROM_NS]
    firsts_ns = [ns[0] for _, ns, _ in counted]
    if counted and max(firsts_ns) < min(ns[-1] for _, ns, _ in counted):
        for one, ns, own_ns in counted:
            one.own_ns = own_ns + (ns[0] - min(firsts_ns))
    return {one.name: ns[0] + own_ns for one, ns, own_ns in timed if ns[0] >= UNIX_FROM_NS}


def _row_partner(poses: Found, found: Sequence[Found]) -> Found | None:
    """The one radar that has a frame for each pose, unless their times say otherwise."""
    radars = [one for one in found if one.kind in ("radar", "points")]
    if len(radars) != 1 or radars[0].frames != poses.frames:
        return None
    own_ns, theirs_ns = poses.stamps_ns, radars[0].stamps_ns
    if not poses.info["settings"]["timed"] or radars[0].own_ns is None:
        return radars[0]
    if own_ns is None or theirs_ns is None or np.abs(own_ns - theirs_ns).max() > _SAME_TIME_NS:
        return None
    return radars[0]


def _free_name(stem: str, taken: Sequence[str]) -> str:
    """Labels that are imported again get a stream of their own, so nothing is overwritten."""
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _keypoints(
    options: ImportOptions, rig: Rig, videos: set[str], taken: list[str], fps: float | None
) -> list[Found]:
    if not options.keypoints:
        if options.layout:
            raise InputError("--layout is for --keypoints. Leave it out.")
        return []
    if len(cameras := read_keypoints(Path(options.keypoints), options.layout)) < 2:
        raise InputError(
            f"{options.keypoints} holds the keypoints of {len(cameras)} cameras; 3D poses need "
            "two. It needs a file or a folder for each camera, named after the camera."
        )
    known, streams = {camera_key(name): name for name in (*rig.cameras, *videos)}, []
    for one in cameras:
        camera = known.get(camera_key(one.camera)) or camera_name(one.camera, rig)
        streams.append(as_stream(_free_name(f"{camera}-{KEYPOINTS}", taken), camera, one, fps))
    return streams


def _camera(keypoints: Found) -> str:
    return keypoints.info["settings"]["camera"]


def _with_video(keypoints: Found, video: Placed | None, take: Take | None) -> Placed:
    """`video` is its camera's in this import; otherwise that is in `take`."""
    if video is None:
        assert take
        stream = take.cameras[_camera(keypoints)]
        video = Placed(stream.time_ns, int(stream.error_ns.max()), stream.estimated, "")
    assert keypoints.frame_number is not None
    time_ns = video_times_ns(keypoints.path, keypoints.frame_number, video.time_ns)
    return replace(video, time_ns=time_ns, timing=f"those of {_camera(keypoints)}")
