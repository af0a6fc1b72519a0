"""3D poses: triangulation, real OpenPose files and simulated video, beside the peers."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tools.benchmarks.harness import DATA, Figure, benchmark, best_seconds

POSE2SIM = DATA / "cameras" / "pose2sim"


def _even_ring() -> list[Any]:
    """13 cameras of focal length 900 px, each 4 m from the middle of the walk."""
    from rfcore.rigid import Rigid
    from tests.calibration.poses.scenes import ring

    cameras, middle_m = [], np.array([0, 0, 0.8])
    for camera in ring():
        rotation, outward = camera.camera_from_world.rotation, camera.centre_m - middle_m
        centre_m = middle_m + 4 * outward / np.linalg.norm(outward)
        matrix = camera.matrix.copy()
        matrix[0, 0] = matrix[1, 1] = 900
        pose = Rigid(rotation, -rotation @ centre_m)
        cameras.append(replace(camera, matrix=matrix, camera_from_world=pose))
    return cameras


def _held_percent(error_mm: Any, radius_m: Any) -> float:
    return 100 * float(np.mean((error_mm <= 1000 * radius_m)[np.isfinite(error_mm)]))


def _coverage(work: str, error_mm: Any, radius_m: Any) -> Iterator[Figure]:
    held = _held_percent(error_mm, radius_m)
    beside = f"median radius {1000 * np.nanmedian(radius_m):.0f} mm"
    yield Figure(f"{work}: errors within pose_error_m", held, "%", at_least=90, beside=beside)


@benchmark
def triangulation(scratch: Path) -> Iterator[Figure]:
    import rfcalib
    from rfcalib.poses.triangulate.anipose_solver import camera_group
    from tests.calibration.poses.scenes import error_mm, observe, walker

    cameras, motion, time_s = _even_ring(), walker(300).motion, 0.5 + np.arange(3000) / 10
    group, true_m = camera_group(cameras), motion.at(time_s)

    def anipose(pixels: Any) -> Any:
        return group.triangulate(pixels.reshape(len(cameras), -1, 2)).reshape(true_m.shape)

    late_s = np.random.default_rng(0).permutation(np.linspace(-0.05, 0.05, len(cameras)))
    cases: dict[str, tuple[dict[str, Any], float]] = {
        "13 simulated cameras, 2 px noise, 10 % outliers, 10 % missing": ({}, 5.5),
        "The same with 15 % of views swapped": ({"swapped": 0.15}, 6.5),
        "The same with cameras up to 50 ms off, untold": ({"late_s": late_s}, 6.5),
    }
    for work, (faults, target_mm) in cases.items():
        pixels = observe(cameras, motion, time_s, outliers=0.1, missing=0.1, **faults)
        result = rfcalib.triangulate(cameras, pixels)
        errors_mm = error_mm(result.position_m, true_m)
        beside = f"aniposelib {np.nanmean(error_mm(anipose(pixels), true_m)):.1f} mm"
        if not faults:
            clean = observe(cameras, motion, time_s, missing=0.1)
            clean[(np.abs(pixels - clean) > 1).any(axis=-1)] = np.nan
            beside += (
                f", or {np.nanmean(error_mm(anipose(clean), true_m)):.1f} mm if told the outliers"
            )
        beside += f"; {100 * np.isnan(errors_mm).mean():.2f} % of ours unknown"
        yield Figure(f"{work}: mean error", np.nanmean(errors_mm), "mm", target_mm, beside=beside)
        if not faults:
            ours_s, peer_s = best_seconds(
                lambda pixels=pixels: rfcalib.triangulate(cameras, pixels),
                lambda pixels=pixels: anipose(pixels),
            )
            rates = (
                f"{errors_mm.size / ours_s:,.0f} against {errors_mm.size / peer_s:,.0f} points/s"
            )
            yield Figure("Its speed over aniposelib's", peer_s / ours_s, "x", None, 8, rates)
            yield from _coverage("The same", errors_mm, result.error_m)


@benchmark
def openpose(scratch: Path) -> Iterator[Figure]:
    import rfcalib
    from rfcalib.poses.folder import read_folder
    from tests.calibration.poses.scenes import (
        left_out_errors,
        limb_deviation_mm,
        rank_correlation,
        read_trc,
    )

    folder, cameras = POSE2SIM / "single", rfcalib.load_cameras(POSE2SIM / "Calib_qualisys.toml")

    def deviation_mm(**settings: Any) -> float:
        poses = rfcalib.poses_from_folder(
            folder / "pose", cameras, rfcalib.PoseSettings(**settings), fps=60
        )
        return limb_deviation_mm(poses.position_m[:, 0])

    their_mm = limb_deviation_mm(read_trc(next(folder.glob("*.trc")))[1])
    anipose_mm = deviation_mm(priors=False, solver="anipose")
    peers = f"Pose2Sim's own output {their_mm:.1f} mm, aniposelib {anipose_mm:.1f} mm"
    work = "Pose2Sim's real OpenPose files, limb-length deviation"
    yield Figure(
        f"{work}, no bone prior or smoothing", deviation_mm(priors=False), "mm", 17, None, peers
    )
    yield Figure(f"{work}, with them", deviation_mm(), "mm", beside="which the prior itself evens")

    footage, (detections, _) = read_folder(folder / "pose", cameras, 60)
    left_out = list(left_out_errors(footage, detections))
    work = "Rank correlation of pose_error_m with a left-out camera's misses"
    for centred, which in enumerate(("as they are", "less that camera's constant offset")):
        ranks = [rank_correlation(*pair, centred) for pair in left_out]
        beside = f"by camera {', '.join(f'{rank:.2f}' for rank in ranks)}"
        yield Figure(f"{work}, {which}", float(np.mean(ranks)), "", at_least=0.1, beside=beside)


def _mediapipe_and_anipose(footage: Any) -> Callable[[float], Any]:
    """MediaPipe tracking every view, its 2D tracks brought to common times, then aniposelib.

    The returned function does the last two for a visibility threshold: [frame, keypoint, xyz].
    """
    from rfcalib.poses.detect.mediapipe_detector import detect_with_mediapipe
    from rfcalib.poses.detect.weights import load_weights
    from rfcalib.poses.triangulate.anipose_solver import at_frames, camera_group

    found, shape = detect_with_mediapipe(footage, load_weights(), 1), footage.frame_at.shape
    exposure = footage.seconds(found) / footage.period_s
    place = found.camera, np.rint(exposure).astype(int)
    pixels, visibility, lag = (
        np.full((*shape, 14, 2), np.nan),
        np.zeros((*shape, 14, 1)),
        np.zeros(shape),
    )
    pixels[place], visibility[place], lag[place] = (
        found.pixels,
        found.confidence[..., None] ** 2,
        exposure - place[1],
    )
    group = camera_group(footage.cameras)

    def solve(threshold: float) -> Any:
        tracks = at_frames(np.where(visibility > threshold, pixels, np.nan), lag)
        return group.triangulate(tracks.reshape(len(tracks), -1, 2)).reshape(-1, 14, 3)

    return solve


def _postures(seconds: float) -> dict[str, Any]:
    """Recorded motion that no setting was chosen on: sitting, and waving while lying."""
    from rfcore.skeleton import L_SHOULDER, R_HIP, R_SHOULDER, TORSO
    from rfrig.sim.motion import RATE_HZ, Motion, load_clip

    frames = round(seconds * RATE_HZ)
    clip_m = load_clip(DATA / "motion" / "test" / "86_09_sit_stand.npz").position_m
    lowest = np.convolve(clip_m[:, R_HIP, 2], np.ones(frames), "valid").argmin()
    waving_m = load_clip(DATA / "motion" / "test" / "29_02_wave.npz").position_m[:frames]
    right = (waving_m[:, R_SHOULDER] - waving_m[:, L_SHOULDER]).mean(axis=0) * [1, 1, 0]
    right /= np.linalg.norm(right)
    lying_m = waving_m @ np.array([right, [0, 0, -1], np.cross([0, 0, 1], right)]).T
    lying_m[..., 2] += 0.12 - lying_m[:, TORSO, 2].mean()
    return {"sitting": Motion(clip_m[lowest : lowest + frames]), "lying": Motion(lying_m)}


@benchmark
def video(scratch: Path) -> Iterator[Figure]:
    from rfcalib import PoseSettings
    from rfcalib.poses.pipeline import label_video
    from rfrig.sim.people import Body, Person
    from tests.calibration.poses.scenes import (
        error_mm,
        filmed,
        footage_of,
        ring,
        true_poses,
        walker,
    )

    persons = {name: Person(Body(), motion.centred()) for name, motion in _postures(5).items()}
    # The walk comes last, so that both sides are timed with their libraries loaded.
    persons["walking"] = walker(15, seed=11, name="bench")
    for name, person in persons.items():
        footage = filmed(
            footage_of(ring(), 15 if name == "walking" else 5), [person], scratch / name
        )
        true_m = true_poses([person.motion], footage.time_ns)
        start = time.perf_counter()
        poses = label_video(footage, PoseSettings())
        ours_s = time.perf_counter() - start
        solve = _mediapipe_and_anipose(footage)
        results = [solve(0.5)]
        peer_s = time.perf_counter() - start - ours_s
        results += [solve(0.0), solve(0.8)]
        peer_mm = min(np.nanmean(error_mm(found_m, true_m[:, 0])) for found_m in results)
        errors_mm = error_mm(poses.position_m, true_m)
        work = f"Video of a {name} mannequin, 13 cameras"
        beside = (
            f"MediaPipe and aniposelib {peer_mm:.1f} mm at their best threshold; "
            f"{100 * np.isnan(errors_mm).mean():.1f} % of ours unknown"
        )
        target_mm = min(30, peer_mm) if name == "walking" else None
        yield Figure(f"{work}: mean error", np.nanmean(errors_mm), "mm", target_mm, None, beside)
        yield from _coverage(work, errors_mm, poses.error_m)
    times = f"{ours_s:.1f} s against {peer_s:.1f} s for 15 s of video, both on all cores"
    yield Figure(f"{work}: speed over the peers'", peer_s / ours_s, "x", at_least=2, beside=times)


@benchmark
def crossing(scratch: Path, seconds: float = 60) -> Iterator[Figure]:
    from rfcalib import PoseSettings
    from rfcalib.poses.people.tracking import centre_m
    from rfcalib.poses.pipeline import label_video
    from tests.calibration.poses import scenes

    persons = scenes.crossing_walkers(seconds, seed=5)
    footage = scenes.filmed(scenes.footage_of(scenes.ring(), seconds), persons, scratch / "video")
    true_m = scenes.true_poses([person.motion for person in persons], footage.time_ns)
    floor_m = centre_m(true_m)[..., :2]
    close = np.linalg.norm(floor_m - np.roll(floor_m, 1, axis=1), axis=-1) < 0.5
    start = time.perf_counter()
    poses = label_video(footage, PoseSettings())
    beside = (
        f"{np.count_nonzero(close[1:] & ~close[:-1])} passes within 0.5 m; "
        f"{len(poses.person_id)} people labelled in {time.perf_counter() - start:.0f} s"
    )
    work = f"Video of three mannequins crossing, {seconds:g} s"
    switches = scenes.identity_switches(poses.position_m, true_m)
    yield Figure(f"{work}: identity switches", switches, "", at_most=0, beside=beside)
    who = scenes.nearest_person(poses.position_m, true_m)
    errors_mm = scenes.error_mm(poses.position_m, true_m[np.arange(len(who))[:, None], who])
    unknown = f"{100 * np.isnan(errors_mm).mean():.1f} % unknown"
    yield Figure(f"{work}: mean error", np.nanmean(errors_mm), "mm", beside=unknown)
    yield from _coverage(work, errors_mm, poses.error_m)
