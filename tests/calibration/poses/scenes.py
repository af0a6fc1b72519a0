"""Known 3D motion and its noisy 2D keypoints, projected by OpenCV alone."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr

from rfcalib import Source
from rfcalib.footage.ticks import Footage
from rfcalib.poses.data.detections import NOBODY, Detections
from rfcalib.poses.reconstruct.reconstruction import reconstruct
from rfcore.rigid import Rigid
from rfcore.skeleton import KEYPOINTS, LIMB_BONES, MIRROR, TORSO
from rfcore.workers import in_threads
from rfrig.sim import gait, paths, people, studio
from rfrig.sim.footage import of_people, write_video
from rfrig.sim.motion import RATE_HZ


def ring(count=13, size=(1280, 720)):
    return studio.camera_ring({f"cam{index:02}": size for index in range(count)})


def walker(seconds, seed=0, name="ann"):
    return people.walker(people.Body.of(name), seconds + 2, np.random.default_rng(seed))


def project(camera, points_m):
    """Pixels [..., xy]; NaN outside the picture."""
    local_m = camera.camera_from_world.apply(points_m).reshape(-1, 3)
    zero = np.zeros(3)
    pixels = cv2.projectPoints(local_m, zero, zero, camera.matrix, camera.distortions)[0][:, 0]
    ahead = np.hypot(*local_m[:, :2].T) < 1.3 * local_m[:, 2]
    pixels[~(ahead & (pixels >= 0).all(axis=1) & (pixels < camera.size).all(axis=1))] = np.nan
    return pixels.reshape(*points_m.shape[:-1], 2)


def spoil(pixels, rng, noise_px=2.0, outliers=0.0, missing=0.0, swapped=0.0):
    """What a detector makes of true pixels [..., keypoint, xy]."""
    shape = pixels.shape[:-1]
    pixels = pixels + rng.normal(0, noise_px, pixels.shape)
    away = rng.uniform(30, 300, shape) * np.exp(2j * np.pi * rng.random(shape))
    away *= rng.random(shape) < outliers
    pixels += np.stack([away.real, away.imag], axis=-1)
    pixels[rng.random(shape) < missing] = np.nan
    mirrored = rng.random(shape[:-1]) < swapped
    pixels[mirrored] = pixels[mirrored][:, MIRROR]
    return pixels


def observe(cameras, motion, time_s, seed=0, late_s=0.0, **faults):
    """Pixels [camera, frame, keypoint, xy] of cameras that expose `late_s` [camera] late."""
    late_s = np.broadcast_to(late_s, len(cameras))
    pixels = [project(c, motion.at(time_s + s)) for c, s in zip(cameras, late_s, strict=True)]
    return spoil(np.array(pixels), np.random.default_rng(seed), **faults)


def error_mm(found_m, true_m):
    return 1000 * np.linalg.norm(found_m - true_m, axis=-1)


def footage_of(cameras, seconds, fps=10, seed=0):
    """Free-running cameras that have frame times but no pictures."""
    period_ns, count = round(1e9 / fps), round(seconds * fps)
    phase_ns = np.random.default_rng(seed).integers(-period_ns // 2, period_ns // 2, len(cameras))
    numbers = np.arange(count)
    sources = [
        Source(c.name, "video", (), c.size, numbers * period_ns + phase, numbers, "timestamps")
        for c, phase in zip(cameras, phase_ns, strict=True)
    ]
    return Footage.of(cameras, sources, 0, (count - 1) * period_ns, period_ns)


def detections_of(footage, motions, seed=0, late_s=0.0, cameras=None, **faults):
    """Everyone's spoilt keypoints in shuffled order. Whoever is behind another goes undetected."""
    rng, rows = np.random.default_rng(seed), []
    late_s = np.broadcast_to(late_s, len(footage.cameras))
    for index, camera in enumerate(cameras or footage.cameras):
        time_s = footage.sources[index].time_ns / 1e9 + late_s[index]
        poses_m = np.stack([motion.at(time_s) for motion in motions], axis=1)
        pixels = spoil(project(camera, poses_m), rng, **faults)
        ray_m = poses_m[:, :, TORSO].mean(axis=2)[..., :2] - camera.centre_m[:2]
        ray = ray_m[..., 0] + 1j * ray_m[..., 1]
        other = ray[:, None] * np.conj(ray / np.abs(ray))[:, :, None]  # along and beside each ray
        in_front = (other.real < np.abs(ray)[:, :, None] - 1e-6) & (other.real > 0)
        hidden = (in_front & (np.abs(other.imag) < 0.15)).any(axis=2)
        for frame in range(len(time_s)):
            seen = [p for p in pixels[frame][~hidden[frame]] if np.isfinite(p).mean() > 0.4]
            found = [(p, 0.8 * np.isfinite(p[:, 0])) for p in rng.permutation(seen)]
            rows += [(index, frame, *pair) for pair in found or [NOBODY]]
    return Detections.of(rows)


def true_poses(motions, time_ns):
    return np.stack([motion.at(time_ns / 1e9) for motion in motions], axis=1)


def nearest_person(found_m, true_m):
    """Which true person each labelled one is in each frame [frame, person]; -1 if unlabelled."""
    apart_m = np.linalg.norm(found_m[:, :, None] - true_m[:, None], axis=-1)
    known = np.isfinite(apart_m).any(axis=(2, 3))
    return np.where(known, np.nansum(apart_m, axis=-1).argmin(axis=2), -1)


def identity_switches(found_m, true_m):
    """How often a label passes to another person, or a person to another label."""
    who = nearest_person(found_m, true_m)
    changes = sum(np.count_nonzero(np.diff(track[track >= 0])) for track in who.T)
    return changes + max(0, found_m.shape[1] - true_m.shape[1])


def crossing_walkers(seconds, seed=0, closest_m=0.4):
    """Three people who wander through one another's paths, and sidestep at the last moment."""
    rng = np.random.default_rng(seed)
    tracks_m = np.array([paths.wander(seconds + 2, rng.uniform(0.8, 1.2), rng) for _ in range(3)])
    for _ in range(300 if closest_m else 0):
        apart_m = tracks_m[:, None] - tracks_m[None]
        distance_m = np.linalg.norm(apart_m, axis=-1, keepdims=True)
        push_m = apart_m / (distance_m + 1e-9) * np.maximum(closest_m - distance_m, 0)
        tracks_m += gaussian_filter1d(push_m.sum(axis=1), 0.3 * RATE_HZ, axis=1, mode="nearest")
    bodies = map(people.Body.of, ("first", "second", "third"))
    return [
        people.Person(body, gait.walk(track_m, gait.GAITS["walk"], body.height_m))
        for body, track_m in zip(bodies, tracks_m, strict=True)
    ]


def filmed(footage, persons, folder, late_s=0.0, cameras=None, room=None):
    """The footage with a video of mannequins for each camera."""
    late_s = np.broadcast_to(late_s, len(footage.cameras))
    folder.mkdir(exist_ok=True)

    def film(index):
        source, camera = footage.sources[index], (cameras or footage.cameras)[index]
        path, time_s = folder / f"{camera.name}.mkv", source.time_ns / 1e9 + late_s[index]
        write_video(
            path, of_people(camera, persons, time_s, room), camera.size, 1 / footage.period_s
        )
        return replace(source, paths=(path,))

    return replace(footage, sources=tuple(in_threads(film, range(len(footage.cameras)))))


def turned(camera, degrees):
    """The camera after a bump: a rotation vector in its own frame."""
    turn = Rigid(Rotation.from_rotvec(degrees, degrees=True).as_matrix(), np.zeros(3))
    return replace(camera, camera_from_world=turn @ camera.camera_from_world)


def limb_deviation_mm(position_m):
    """The mean standard deviation of the limbs' lengths in a track [frame, keypoint, xyz]."""
    lengths_mm = [error_mm(position_m[:, a], position_m[:, b]) for a, b in LIMB_BONES]
    return float(np.nanstd(lengths_mm, axis=1).mean())


def read_trc(path):
    """A TRC file's times [frame] and our keypoints [frame, keypoint, xyz], z up."""
    lines = [line.split("\t") for line in path.read_text().splitlines()]
    rows = np.array([[float(cell or "nan") for cell in line] for line in lines[5:] if any(line)])
    columns = [lines[3].index(name.title().replace("_", "")) for name in KEYPOINTS]
    return rows[:, 1], np.stack([rows[:, [c + 2, c, c + 1]] for c in columns], axis=1)


def left_out_errors(footage, detections):
    """For each camera: the others' error radii, and its misses [point, xy] of their result."""
    # Pose2Sim's files list the subject first.
    subject = np.unique(detections.camera * 10**6 + detections.frame, return_index=True)[1]
    for index, camera in enumerate(footage.cameras):
        poses = reconstruct(footage, detections[detections.camera != index], people=1)
        own = detections[subject[detections.camera[subject] == index]]
        position_m = poses.position_m[own.frame, 0]
        miss_px = project(camera, position_m) - own.pixels
        known = np.isfinite(miss_px[..., 0])
        yield poses.error_m[own.frame, 0][known], miss_px[known]


def rank_correlation(radius_m, miss_px, centred):
    """Between error radii and misses [point, xy]; if `centred`, less the misses' constant part."""
    miss_px = miss_px - centred * np.median(miss_px, axis=0)
    return spearmanr(radius_m, np.linalg.norm(miss_px, axis=1)).statistic
