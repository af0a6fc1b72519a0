"""A first estimate of the rig, from the board's pose in each single view."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import cv2
import numpy as np

from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.boards.sightings import Sightings
from rfcalib.cameras.camera import Camera
from rfcalib.cameras.solver.trajectory import Timeline, rotation_matrices
from rfcore.arrays import Bools, Floats, Ints
from rfcore.rigid import Rigid

MIN_SHARED_MOMENTS = 3
_SMOOTH_RAD, _JUMP_RAD = np.radians([20, 45])  # from one frame to the next


@dataclass(frozen=True, eq=False)
class BoardPoses:
    """The board in the frame of each view's camera, as that view alone suggests."""

    camera: Ints  # [view]
    time_s: Floats  # [view]
    pixels: Floats  # [view, corner, xy]
    rotation: Floats  # [view, 3, 3]
    position_m: Floats  # [view, xyz]

    @classmethod
    def of(
        cls, sightings: Sequence[Sightings], lenses: Sequence[Camera], board: Board
    ) -> BoardPoses:
        """Views that give no pose are dropped."""
        origin_ns = min(int(seen.time_ns[0]) for seen in sightings)
        camera = np.repeat(np.arange(len(sightings)), [len(seen) for seen in sightings])
        time_s = (np.concatenate([seen.time_ns for seen in sightings]) - origin_ns) / 1e9
        pixels = np.concatenate([seen.pixels for seen in sightings])
        rays = [lens.normalize(s.pixels) for lens, s in zip(lenses, sightings, strict=True)]
        found = np.array([_planar_pose(board.corners_m, view) for view in np.concatenate(rays)])
        good = np.isfinite(found).all(axis=1) & (found[:, 5] > 0)
        found = found[good]
        rotation = rotation_matrices(found[:, :3])
        return cls(camera[good], time_s[good], pixels[good], rotation, found[:, 3:])

    @property
    def clarity(self) -> Floats:
        """How well each view [view] pins the pose: by its corners and the area they cover."""
        centred = np.nan_to_num(self.pixels - np.nanmean(self.pixels, axis=1, keepdims=True))
        return np.linalg.det(centred.transpose(0, 2, 1) @ centred)

    def without_jumps(self) -> BoardPoses:
        """Drop lone views turned far from their neighbours in a film: they were misread."""
        jump = (np.diff(self.camera) == 0) & (_turns_rad(self.rotation, 1) > _JUMP_RAD)
        lone = jump[:-1] & jump[1:] & (_turns_rad(self.rotation, 2) < _JUMP_RAD)
        kept = ~np.pad(lone, 1)
        return BoardPoses(*(getattr(self, field.name)[kept] for field in fields(self)))

    def timeline(self, timed: bool) -> Timeline:
        """Interpolate between frames only where the board moves smoothly from one to the next."""
        if not timed:
            gap_s = np.diff(times := np.unique(self.time_s))
            moment = np.append(0, np.cumsum(gap_s > 1e-4))
            return Timeline.of_moments(moment[np.searchsorted(times, self.time_s)])
        follows = np.diff(self.camera) == 0
        period_s = float(np.median(np.diff(self.time_s)[follows]))
        smooth = period_s < 0.4 and np.median(_turns_rad(self.rotation, 1)[follows]) < _SMOOTH_RAD
        return Timeline.through(self.time_s, period_s, moving=bool(smooth))


def _turns_rad(rotation: Floats, apart: int) -> Floats:
    trace = (rotation[apart:] * rotation[:-apart]).sum(axis=(1, 2))
    return np.arccos(np.clip((trace - 1) / 2, -1, 1))


def _planar_pose(corners_m: Floats, rays: Floats) -> Floats:
    """A rotation vector and a position [6]; NaN if there is none."""
    seen = np.isfinite(rays[:, 0])
    if seen.sum() >= 4:
        for method in cv2.SOLVEPNP_IPPE, cv2.SOLVEPNP_ITERATIVE:  # the first fails when square-on
            found, turn, shift = cv2.solvePnP(
                corners_m[seen], rays[seen], np.eye(3), None, flags=method
            )
            if found and np.isfinite(turn).all():
                return np.append(turn, shift)
    return np.full(6, np.nan)


def clearest_views(poses: BoardPoses, node: Ints, among: Bools) -> Ints:
    """For each node [node], its clearest view `among` some; -1 if it has none."""
    views = np.flatnonzero(among)
    views = views[np.argsort(poses.clarity[views], kind="stable")]
    best = np.full(node.max() + 1, -1)
    best[node[views]] = views
    return best


def linked_groups(poses: BoardPoses, node: Ints, cameras: int) -> list[list[int]]:
    """The sets of cameras that shared views join, largest first."""
    sees = np.zeros((cameras, node.max() + 1))
    sees[poses.camera, node] = 1
    reaches = (sees @ sees.T >= MIN_SHARED_MOMENTS) | np.eye(cameras, dtype=bool)
    for _ in range(cameras.bit_length()):
        reaches = reaches @ reaches
    groups = sorted({tuple(np.flatnonzero(row).tolist()) for row in reaches})
    return sorted(map(list, groups), key=len, reverse=True)


def place_cameras(poses: BoardPoses, node: Ints, board: Board) -> list[Rigid]:
    """Each `camera_from_world`, adding the best-linked camera to the placed ones in turn."""
    marks = board.outline_m
    if len(board.lookalike_orders) > 1:  # only the centre and the normal can be trusted
        marks = np.outer([-0.5, 0.5], [0, 0, board.size_m.max()])
    local = marks @ poses.rotation.transpose(0, 2, 1) + poses.position_m[:, None]
    world = np.full_like(local, np.nan)
    cameras = int(poses.camera.max()) + 1
    placed = {int(np.bincount(poses.camera).argmax()): Rigid.identity()}
    while len(placed) < cameras:
        newest, camera_from_world = list(placed.items())[-1]
        own = poses.camera == newest
        world[own] = camera_from_world.inverse().apply(local[own])
        done = np.isin(poses.camera, list(placed))
        partner = clearest_views(poses, node, done)[node]
        linked = ~done & (partner >= 0)
        # A board at rest is one link, however many frames show it.
        travel = np.append(0, np.linalg.norm(np.diff(poses.position_m, axis=0), axis=1))
        worth = np.clip(travel / (0.02 * board.size_m.max()), 0.05, 1)
        camera = int(np.bincount(poses.camera[linked], worth[linked]).argmax())
        views = linked & (poses.camera == camera)
        placed[camera] = _trimmed_fit(local[views], world[partner[views]])
    return [placed[camera] for camera in range(cameras)]


def _trimmed_fit(points_a_m: Floats, points_b_m: Floats) -> Rigid:
    """`a_from_b` for points [view, mark, xyz], without the views that fit far worse than most."""
    kept = np.ones(len(points_a_m), bool)
    for _ in range(4):
        a_from_b = Rigid.fit(points_a_m[kept].reshape(-1, 3), points_b_m[kept].reshape(-1, 3))
        error = np.linalg.norm(a_from_b.apply(points_b_m) - points_a_m, axis=2).max(axis=1)
        kept = error <= 2 * np.quantile(error, 0.7)
    return a_from_b


def in_world(poses: BoardPoses, cameras_from_world: Sequence[Rigid]) -> tuple[Floats, Floats]:
    """Each view's board rotation [view, 3, 3] and position [view, xyz] in the world."""
    back = [pose.inverse() for pose in cameras_from_world]
    rotation = np.array([pose.rotation for pose in back])[poses.camera]
    shift = np.array([pose.translation_m for pose in back])[poses.camera]
    return rotation @ poses.rotation, (rotation @ poses.position_m[..., None])[..., 0] + shift


def numbered_alike(
    poses: BoardPoses, cameras_from_world: Sequence[Rigid], board: Board
) -> BoardPoses:
    """Renumber a symmetric chessboard's corners so that each view agrees with the one before."""
    orders = board.lookalike_orders
    if len(orders) == 1:
        return poses
    turns = np.array([Rigid.fit(board.corners_m[o], board.corners_m).rotation for o in orders])
    world = in_world(poses, cameras_from_world)[0]
    pixels, rotation, before = poses.pixels.copy(), poses.rotation.copy(), world[0]
    for view in np.argsort(poses.time_s, kind="stable"):
        choice = (world[view] @ turns * before).sum(axis=(1, 2)).argmax()
        pixels[view], rotation[view] = pixels[view, orders[choice]], rotation[view] @ turns[choice]
        before = world[view] @ turns[choice]
    return replace(poses, pixels=pixels, rotation=rotation)
