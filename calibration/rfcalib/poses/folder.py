"""3D poses from a folder of videos, images or keypoint files that rfrig did not record."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from rfcalib.cameras.camera import Camera, match_cameras
from rfcalib.footage.sources import Source, folder_sources, keypoint_sources, pairing_note
from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import Detections
from rfcalib.poses.data.poses import Poses
from rfcalib.poses.data.settings import METHOD, PoseSettings
from rfcalib.poses.outputs import Filmed, writer_for
from rfcalib.poses.pipeline import cache_beside, label_detections, label_video
from rfcapture.importing.keypoints.folder import NUMBERED_FPS, read_keypoints
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfsync import gap_after


def poses_from_folder(
    folder: Path | str,
    cameras: Sequence[Camera],
    settings: PoseSettings | None = None,
    *,
    layout: str | None = None,
    fps: float | None = None,
    models: Path | None = None,
    cache: Path | None = None,
) -> Poses:
    """One pose per frame and subject. `fps` is the rate of files that have only a number.

    Args:
        folder: A video, images or a detector's files for each camera.
        cameras: The calibrated cameras, which are matched to the files by name.
        settings: How to label.
        layout: The order of a detector's keypoints, such as `coco17`; by default recognised.
        fps: Frames a second; 30 by default.
        models: The folder of the networks' files, in place of the download.
        cache: A file in which to keep the 2D detections.

    Returns:
        The poses, in the calibration's world frame.

    Examples:
        >>> rfcalib.poses_from_folder("videos", cameras).position_m
    """
    settings, (footage, given) = (
        settings or PoseSettings(),
        read_folder(folder, cameras, fps, layout),
    )
    sources = footage.sources
    notes = [note] if (note := pairing_note(sources)) else []
    if fps is None and _only_numbered(sources):
        notes.append(f"Times assume {NUMBERED_FPS} frames a second; --fps gives the true rate.")
    files = fingerprint(
        [(p.name, (s := p.stat()).st_size, s.st_mtime_ns) for one in sources for p in one.paths],
        [source.time_ns for source in sources],
    )
    if given:
        poses = label_detections(footage, *given, settings)
    elif layout is not None:
        raise InputError(f"--layout is for keypoint files, and {folder} holds none. Leave it out.")
    else:
        poses = label_video(footage, settings, cache=cache, video_fingerprint=files, models=models)
    if not len(poses.person_id):
        raise InputError(
            f"No person was found in two of the cameras in {folder} at once. Check that someone "
            "is in view from head to foot, and that the calibration is this rig's."
        )
    made_from = fingerprint(METHOD, files, footage.calibration, asdict(settings), layout)
    return replace(poses, fingerprint=made_from, notes=(*notes, *poses.notes))


def convert_folder(
    folder: Path, cameras: Sequence[Camera], output: Path, settings: PoseSettings, **options: Any
) -> tuple[Poses, list[Path]]:
    """Write `poses_from_folder` to a file, with the 2D detections cached beside it.

    Args:
        folder: A video, images or a detector's files for each camera.
        cameras: The calibrated cameras.
        output: An .npz, .trc, .c3d or .mp4 file.
        settings: How to label.
        **options: Passed to `poses_from_folder`.

    Returns:
        The poses, and the files that were written.

    Examples:
        >>> settings = rfcalib.PoseSettings(people=1)
        >>> rfcalib.convert_folder(Path("videos"), cameras, Path("poses.trc"), settings)
    """

    def filmed() -> Filmed:
        footage, given = read_folder(folder, cameras, options.get("fps"), options.get("layout"))
        if output.resolve().parent == folder.resolve():
            raise InputError(
                f"In {folder}, {output.name} would pass for a camera. Write it elsewhere."
            )
        if not given:
            return footage.cameras, footage.sources
        try:
            sources = folder_sources(folder)
        except InputError as error:
            raise InputError(
                f"An overlay needs the cameras' videos beside their keypoints. {error}"
            ) from error
        return match_cameras(cameras, [source.name for source in sources]), sources

    write = writer_for(output, filmed)
    poses = poses_from_folder(folder, cameras, settings, cache=cache_beside(output), **options)
    return poses, write(poses)


def read_folder(
    folder: Path | str,
    cameras: Sequence[Camera],
    fps: float | None = None,
    layout: str | None = None,
) -> tuple[Footage, tuple[Detections, str] | None]:
    """Its footage, and the detections with their source if it holds a detector's files."""
    given = None
    if found := read_keypoints(Path(folder), layout):
        sources = keypoint_sources(Path(folder), found)
        each = ((len(one.number), one.frame, one.pixels, one.confidence) for one in found)
        given = Detections.given(each), found[0].source
    else:
        sources = folder_sources(folder)
    if len(sources) < 2:
        raise InputError(
            f"{folder} holds one camera, {sources[0].name}; 3D poses need at least two. "
            "Name the folder that holds them all."
        )
    if fps is not None:
        if not _only_numbered(sources):
            raise InputError(f"The frames in {folder} have times of their own. Leave out --fps.")
        if not 0.1 <= fps <= 1000:
            raise InputError(f"--fps is {fps:g}; it must lie between 0.1 and 1000.")
        sources = tuple(_at_rate(source, fps) for source in sources)
    matched = match_cameras(cameras, [source.name for source in sources])
    return Footage.of(matched, sources, *_own_ticks(sources)), given


def _only_numbered(sources: Sequence[Source]) -> bool:
    return all(source.timing == "numbers" for source in sources)


def _at_rate(source: Source, fps: float) -> Source:
    return replace(source, time_ns=np.rint(source.frame_number * (1e9 / fps)).astype(np.int64))


def _own_ticks(sources: Sequence[Source]) -> tuple[int, int, int]:
    """Start, end and period in ns: the cameras' usual rate, while at least two of them film."""
    # Containers round times, so the mean step is a better period than the median one.
    steps = [np.diff(source.time_ns)[~gap_after(source.time_ns)] for source in sources]
    periods = sorted(max(1, round(step.mean())) for step in steps if len(step))
    period_ns = periods[len(periods) // 2] if periods else 10**9 // NUMBERED_FPS
    start_ns = sorted(int(source.time_ns[0]) for source in sources)[1]
    end_ns = sorted(int(source.time_ns[-1]) for source in sources)[-2]
    return start_ns, end_ns + period_ns // 2, period_ns
