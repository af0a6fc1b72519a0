"""The world frame: z up, and the origin under the centre of the board lying on the floor."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.solver.bundle import Prior, Views, adjust
from rfcalib.cameras.solver.solve import Solution
from rfcalib.cameras.solver.trajectory import Timeline
from rfcore.arrays import Floats, Ints
from rfcore.rigid import Rigid

MIN_REST_S = 0.7
_STILL = 0.012  # of the board's diagonal
_DIP = 0.05  # of the diagonal: how far below the floor the carried board may seem to go
_FACE_DOWN = Rigid(np.diag([1.0, -1.0, -1.0]), np.zeros(3))


def floor_frame(solution: Solution, board: Board) -> Rigid | None:
    """`floor_from_world`, from the board's last rest with the cameras and its whole path above."""
    outline_m = _outlines(solution, board)
    diagonal_m = float(np.hypot(*board.size_m))
    centres_m = np.array([camera.centre_m for camera in solution.cameras])
    for nodes in _rests(solution, outline_m, _STILL * diagonal_m):
        if (floor_from_world := _resting_pose(solution, nodes)) is None:
            continue
        if np.median(floor_from_world.apply(centres_m)[:, 2]) < 0:  # two-sided, and on its face
            floor_from_world = _FACE_DOWN @ floor_from_world
        lowest_m = np.quantile(floor_from_world.apply(outline_m)[..., 2].min(axis=1), 0.02)
        if floor_from_world.apply(centres_m)[:, 2].min() > 0 and lowest_m > -_DIP * diagonal_m:
            # One photograph of a board against a wall would pass the tests so far.
            upright = floor_from_world.rotation[2] @ _upward(solution) > 0.8
            if upright or solution.projection.views.timeline.order > 1:
                return floor_from_world
    return None


def guessed_frame(solution: Solution, board: Board) -> Rigid:
    """Without a floor: z up as the cameras are held, and nothing below z = 0."""
    up = _upward(solution)
    axes = solution.projection.estimate.rotation[0]
    right = min(axes[:2], key=lambda axis: round(abs(axis @ up)))
    right = right - (right @ up) * up
    rotation = np.array([right, np.cross(up, right), up])
    rotation /= np.linalg.norm(rotation, axis=1, keepdims=True)
    path_m = _outlines(solution, board).reshape(-1, 3) @ rotation.T
    lowest_camera_m = min(camera.centre_m @ up for camera in solution.cameras)
    origin_m = np.median(path_m, axis=0)
    origin_m[2] = min(np.quantile(path_m[:, 2], 0.01), lowest_camera_m - 0.01)
    return Rigid(rotation, -origin_m)


def _upward(solution: Solution) -> Floats:
    """The direction that is square to the pictures' rows, and towards their tops."""
    rotation = solution.projection.estimate.rotation
    rows = rotation[:, 0]
    tops = -rotation[:, 1].mean(axis=0) + 1e-9
    up = np.linalg.solve(rows.T @ rows / len(rows) + 0.05 * np.eye(3), tops)
    return up / np.linalg.norm(up)


def _outlines(solution: Solution, board: Board) -> Floats:
    """[node, corner, xyz]"""
    estimate = solution.projection.estimate
    turned = board.outline_m @ estimate.board_rotation.transpose(0, 2, 1)
    return turned + estimate.board_position_m[:, None]


def _rests(solution: Solution, outline_m: Floats, still_m: float) -> Iterator[Ints]:
    """The nodes of each rest, the last first, without the settling at its start."""
    timeline = solution.projection.views.timeline
    end = len(outline_m) - 1
    if timeline.order == 1:
        yield np.array([end])
        return
    while end > 0:
        first = end
        while first and np.abs(outline_m[first - 1] - outline_m[end]).max() < still_m:
            first -= 1
        if end - first >= 3 and timeline.node_s[end] - timeline.node_s[first] >= MIN_REST_S:
            yield np.arange(first + (end - first) // 3, end + 1)
            end = first
        end -= 1


def _resting_pose(solution: Solution, nodes: Ints) -> Rigid | None:
    """One `board_from_world` for all views of these nodes; None unless two cameras saw it."""
    projection = solution.projection
    views, estimate = projection.views, projection.estimate
    during = np.isin(projection.first + projection.weight.argmax(axis=1), nodes)
    if len(np.unique(views.camera[during])) < 2:
        return None
    one_moment = Timeline.of_moments(np.zeros(during.sum(), int))
    resting: Views = replace(
        views,
        camera=views.camera[during],
        time_s=views.time_s[during],
        pixels=views.pixels[during],
        timeline=one_moment,
    )
    middle = nodes[len(nodes) // 2, None]
    guess = replace(
        estimate,
        board_rotation=estimate.board_rotation[middle],
        board_position_m=estimate.board_position_m[middle],
        delay_s=None,
        jitter_s=None,
    )
    fitted = adjust(resting, guess, Prior(guess.terms, np.zeros_like(guess.terms))).estimate
    return Rigid(fitted.board_rotation[0], fitted.board_position_m[0]).inverse()
