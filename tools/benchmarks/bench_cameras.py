"""Camera calibration beside aniposelib, which is given the very same corners."""

import io
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from tools.benchmarks.harness import (
    DATA,
    Figure,
    benchmark,
    best_seconds,
    long_benchmark,
    run_command,
)


def _anipose(sightings: Sequence[Any], frames: Sequence[Any], board: Any, scratch: Path) -> Any:
    """Its cameras and the seconds it took. `frames` number each camera's views."""
    import numpy as np
    from aniposelib.boards import CharucoBoard
    from aniposelib.cameras import Camera, CameraGroup

    from rfcalib import load_cameras

    def row(frame: int, pixels: Any) -> dict[str, Any]:
        ids = np.flatnonzero(np.isfinite(pixels[:, 0]))
        corners = pixels[ids, None].astype(np.float32)
        return {"framenum": int(frame), "corners": corners, "ids": ids[:, None]}

    theirs = CharucoBoard(board.columns, board.rows, board.square_m, board.marker_m)
    rows = [list(map(row, own, seen.pixels)) for seen, own in zip(sightings, frames, strict=True)]
    group = CameraGroup([Camera(name=seen.name, size=seen.size) for seen in sightings])
    np.random.seed(0)  # noqa: NPY002 (it samples with the global state)
    start = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        group.calibrate_rows(rows, theirs, verbose=False)
    seconds = time.perf_counter() - start
    group.dump(str(scratch / "anipose.toml"))
    return load_cameras(scratch / "anipose.toml"), seconds


@benchmark
def solve(scratch: Path, poses: int = 300) -> Iterator[Figure]:
    from rfcalib import Board
    from rfcalib.cameras.calibrate import calibrate_rig
    from tests.calibration.cameras import scenes

    true, board = scenes.ring(13), Board("charuco", 7, 5, 0.15)
    seen = scenes.photographed(true, board, poses, noise_px=0.3)
    ours = calibrate_rig(seen, board).cameras
    (our_s,) = best_seconds(lambda: calibrate_rig(seen, board), repeats=3)
    theirs, their_s = _anipose(seen, [own.time_ns // 10**9 for own in seen], board, scratch)
    our_mm, their_mm = (1e3 * scenes.error_m(c, true, align=True) for c in (ours, theirs))
    work = f"Calibration solve, 13 simulated cameras, {sum(map(len, seen)):,} views"
    yield Figure(
        f"{work}: 3D error", our_mm, "mm", at_most=0.5, beside=f"aniposelib {their_mm:.2f}"
    )
    yield Figure(
        f"{work}: speed",
        their_s / our_s,
        "x aniposelib",
        at_least=20,
        beside=f"{our_s:.2f} s against {their_s:.1f} s",
    )


@benchmark
def real_videos(scratch: Path) -> Iterator[Figure]:
    """Corners are triangulated freely, and their distances compared with the board's."""
    import numpy as np

    from rfcalib import CameraCalibration, folder_sources, load_cameras
    from rfcalib.cameras.boards.board import load_caliscope_board
    from rfcalib.cameras.boards.sightings import find_board
    from tests.calibration.cameras.scenes import intersect

    folder = DATA / "cameras/caliscope/post_optimization"
    usage = run_command(["rfcalib", "cameras", folder, "-o", scratch / "ours.toml"])
    ours = CameraCalibration.load(scratch / "ours.toml")
    board, sources = load_caliscope_board(folder / "charuco.toml"), folder_sources(folder)
    seen = find_board(sources, board)
    frames = [np.searchsorted(s.time_ns, own.time_ns) for s, own in zip(sources, seen, strict=True)]
    theirs, their_s = _anipose(seen, frames, board, scratch)
    shipped = load_cameras(folder / "camera_array.toml")

    by_number = np.full((len(sources), len(sources[0]), len(board.corners_m), 2), np.nan)
    by_time = by_number.copy()
    for index, source in enumerate(sources):
        by_number[index, frames[index]] = seen[index].pixels
        time_ns = source.time_ns + ours.quality[index].time_offset_s * 1e9
        for corner, axis in np.ndindex(by_number.shape[2:]):
            track = by_number[index, :, corner, axis]
            by_time[index, :, corner, axis] = np.interp(
                sources[0].time_ns, time_ns, track, np.nan, np.nan
            )

    def error_mm(cameras: Any, pixels: Any) -> float:
        first, second = np.triu_indices(len(board.corners_m), 1)
        found_m, true_m = (
            np.linalg.norm(points[..., first, :] - points[..., second, :], axis=-1)
            for points in (intersect(cameras, pixels), board.corners_m)
        )
        return 1e3 * float(np.nanmean(np.abs(found_m - true_m)))

    late_ms = -1e3 * min(quality.time_offset_s for quality in ours.quality)
    for pairing, pixels in {
        f"frames paired by number, though one camera lags {late_ms:.0f} ms": by_number,
        "corners interpolated to common times": by_time,
    }.items():
        yield Figure(
            f"caliscope's real videos, {pairing}: corner distances",
            error_mm(ours.cameras, pixels),
            "mm",
            at_most=0.65,
            beside=f"aniposelib {error_mm(theirs, pixels):.2f}, "
            f"caliscope's own file {error_mm(shipped, pixels):.2f}",
        )

    def focal_gap(cameras: Any) -> float:
        pairs = zip(cameras, shipped, strict=True)
        return 100 * max(abs(one.focal_px / other.focal_px - 1) for one, other in pairs)

    yield Figure(
        "caliscope's real videos: largest gap to the focal lengths of caliscope's own file",
        focal_gap(ours.cameras),
        "%",
        beside=f"aniposelib {focal_gap(theirs):.1f}",
    )
    yield Figure(
        "caliscope's real videos: `rfcalib cameras`, corner search included",
        usage.wall_s,
        "s",
        beside=f"worst RMS {max(quality.rms_px for quality in ours.quality):.2f} px; "
        f"aniposelib's solve alone {their_s:.1f} s",
    )


@long_benchmark
def board_take(scratch: Path) -> Iterator[Figure]:
    """The demo's board take, through the command, beside aniposelib's search of one video."""
    from aniposelib.boards import CharucoBoard

    from rfcalib import load_cameras
    from rfcapture import create_study
    from rfrig.sim.bulk import write_take
    from rfrig.sim.script import Script, true_cameras
    from tests.calibration.cameras.scenes import error_m

    study = create_study(scratch / "study", simulated=True)
    take = write_take(study, "lab1", Script(study.rig, 20.0, board=True))
    usage = run_command(["rfcalib", "cameras"], cwd=study.root)
    video = str(take.cameras["cam00"].video_path)
    (their_s,) = best_seconds(
        lambda: CharucoBoard(6, 4, 0.2, 0.15).detect_video(video, progress=False), repeats=1
    )
    work = "Simulated board take, 13 free-running cameras, 20 s"
    beside = f"{usage.peak_mb:.0f} MB; aniposelib searches one of the videos in {their_s:.1f} s"
    yield Figure(f"{work}: `rfcalib cameras`", usage.wall_s, "s", beside=beside)
    found = load_cameras(study.calibration_dir / "cameras.toml")
    error_mm = 1e3 * error_m(found, true_cameras(study.rig))
    yield Figure(f"{work}: 3D error in the floor's frame", error_mm, "mm", at_most=2)


@long_benchmark
def long_take(scratch: Path) -> Iterator[Figure]:
    """The most views that the search passes on, with noisy corners."""
    import tracemalloc

    from rfcalib.cameras.calibrate import calibrate_rig
    from rfrig.sim.board import waved
    from tests.calibration.cameras import scenes

    true = scenes.ring(13)
    seen = scenes.filmed(true, seconds=180, path=lambda time_s: waved(time_s % 20, 20))
    seen = [own.select(own.time_ns % (20 * 10**9) < 19.5e9) for own in seen]  # a gap at each jump
    tracemalloc.start()
    start = time.perf_counter()
    found = calibrate_rig(seen, scenes.BOARD, need_floor=True).cameras
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Figure(
        f"Calibration solve, 13 simulated cameras, 180 s, {sum(map(len, seen)):,} views",
        seconds,
        "s",
        beside=f"{peak / 1e6:.0f} MB, 3D error {1e3 * scenes.error_m(found, true):.2f} mm",
    )
