"""Boards with a known path in front of known cameras. Only OpenCV projects them."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rfcalib import Board
from rfcalib.cameras.boards.sightings import Sightings
from rfcore.rigid import Rigid
from rfrig.sim.board import waved
from rfrig.sim.studio import camera_ring

BOARD = Board("charuco", 6, 4, 0.2, 0.15, "4X4_50")


def ring(count, size=(1280, 720)):
    return list(camera_ring({f"cam{index:02}": size for index in range(count)}))


def moved(camera, shift_m=(0, 0, 0), turn_deg=(0, 0, 0)):
    """Turned about its own axes and shifted in the world."""
    turn = Rotation.from_rotvec(turn_deg, degrees=True).as_matrix()
    rotation = turn @ camera.camera_from_world.rotation
    pose = Rigid(rotation, -rotation @ (camera.centre_m + shift_m))
    return replace(camera, camera_from_world=pose)


def project(camera, points_m):
    """Pixels [..., xy], NaN outside the picture."""
    local = camera.camera_from_world.apply(points_m).reshape(-1, 1, 3)
    model, zero = cv2.fisheye if camera.fisheye else cv2, np.zeros(3)
    pixels = model.projectPoints(local, zero, zero, camera.matrix, camera.distortions)[0][:, 0]
    ahead = np.hypot(*local[:, 0, :2].T) < (4 if camera.fisheye else 1.2) * local[:, 0, 2]
    pixels[~(ahead & ((pixels > 0) & (pixels < camera.size)).all(axis=1))] = np.nan
    return pixels.reshape(*points_m.shape[:-1], 2)


def sight(camera, board, poses, stamp_s, rng, noise_px, timed=True):
    """The views of `poses` (world from board) in which a camera sees most of the board's face."""
    pixels = project(camera, np.array([pose.apply(board.corners_m) for pose in poses]))
    towards = np.array([pose.inverse().apply(camera.centre_m) for pose in poses])
    facing = towards[:, 2] > 0.35 * np.linalg.norm(towards, axis=1)
    whole = np.isfinite(pixels[..., 0]).mean(axis=1) >= (0.7 if board.marker_m else 1)
    pixels += rng.normal(0, noise_px, pixels.shape)
    time_ns = np.round(np.asarray(stamp_s) * 1e9).astype(np.int64)
    return Sightings(camera.name, camera.size, time_ns, pixels, timed).select(facing & whole)


def filmed(
    cameras, board=BOARD, seconds=20, path=None, fps=10, late_s=0, jitter_s=0, noise_px=0.2, seed=0
):
    """Free-running cameras that drop frames. Numbers may be given for each camera."""
    rng = np.random.default_rng(seed)
    path = path or (lambda time_s: waved(time_s, seconds))
    each = [np.broadcast_to(value, len(cameras)) for value in (fps, late_s, jitter_s)]
    sightings = []
    for camera, rate, late, jitter in zip(cameras, *each, strict=True):
        stamp_s = (np.arange(seconds * rate) + rng.uniform()) / rate
        stamp_s = stamp_s[rng.random(len(stamp_s)) > 0.03]
        true_s = stamp_s - late + jitter * rng.uniform(-1, 1, len(stamp_s))
        sightings.append(sight(camera, board, [path(t) for t in true_s], stamp_s, rng, noise_px))
    return sightings


def photographed(cameras, board, count, noise_px=0.3, seed=0):
    """Unrelated poses about the room's middle, which all cameras see at the same instants."""
    rng = np.random.default_rng(seed)
    angles = rng.uniform([0, 30, -40], [360, 100, 40], (count, 3))
    rotations = Rotation.from_euler("ZXZ", angles, degrees=True).as_matrix()
    positions = rng.uniform([-1.6, -1.6, 0.5], [1.6, 1.6, 1.8], (count, 3))
    poses = list(map(Rigid, rotations, positions))
    return [sight(c, board, poses, np.arange(count), rng, noise_px, timed=False) for c in cameras]


def intersect(cameras, pixels):
    """Plain linear triangulation of pixels [camera, ..., xy]; NaN without two views."""
    normal = 0
    for camera, seen in zip(cameras, pixels, strict=True):
        pose = camera.camera_from_world
        matrix = np.column_stack([pose.rotation, pose.translation_m])
        rows = np.nan_to_num(camera.normalize(seen)[..., None] * matrix[2] - matrix[:2])
        normal = normal + rows.swapaxes(-1, -2) @ rows
    point = np.linalg.eigh(normal)[1][..., 0]
    point[np.isfinite(np.asarray(pixels)[..., 0]).sum(axis=0) < 2] = np.nan
    return point[..., :3] / point[..., 3:]


def error_m(found, true, *, align=False):
    """The mean error of noise-free points in the room, triangulated with the found cameras."""
    points_m = np.random.default_rng(1).uniform([-1.2, -1.2, 0.1], [1.2, 1.2, 1.7], (400, 3))
    result_m = intersect(found, [project(camera, points_m) for camera in true])
    known = np.isfinite(result_m[:, 0])
    points_m, result_m = points_m[known], result_m[known]
    if align:
        result_m = Rigid.fit(points_m, result_m).apply(result_m)
    return np.linalg.norm(result_m - points_m, axis=1).mean()
