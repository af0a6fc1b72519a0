"""From sightings to one consistent rig, in the frame of one of its cameras."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfcalib.cameras.boards.board import Board
from rfcalib.cameras.boards.sightings import Sightings
from rfcalib.cameras.camera import Camera
from rfcalib.cameras.solver import start
from rfcalib.cameras.solver.bundle import (
    LENS,
    OFFSET,
    POSE,
    READOUT,
    Estimate,
    Prior,
    Projection,
    Views,
    adjust,
)
from rfcalib.cameras.solver.intrinsics import LensFit, as_seen_by
from rfcalib.cameras.solver.lens import lens_camera
from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.rigid import Rigid

_READOUT_SIGMA_S = 0.015
_OFFSET_SIGMA_S = 0.1
_JITTER_S = 0.005  # a first guess


class SplitRigError(InputError):
    def __init__(self, groups: list[list[str]]) -> None:
        super().__init__(groups)
        self.groups = groups  # of camera names, the largest first

    def __str__(self) -> str:
        return (
            "The cameras fall into groups that never saw the board together: "
            f"{' | '.join(map(', '.join, self.groups))}. Record it again, and wave it where "
            "cameras of different groups see its face at once."
        )


@dataclass(frozen=True, eq=False)
class Solution:
    lenses: Sequence[LensFit]
    projection: Projection
    prior: Prior

    @property
    def cameras(self) -> tuple[Camera, ...]:
        estimate, cameras = self.projection.estimate, []
        for index, lens in enumerate(self.lenses):
            camera = lens.camera
            if not lens.held:
                terms = estimate.terms[index, LENS]
                camera = lens_camera(camera.name, camera.size, terms, camera.fisheye)
            pose = Rigid(estimate.rotation[index], estimate.translation_m[index])
            cameras.append(replace(camera, camera_from_world=pose))
        return tuple(cameras)

    def in_frame(self, new_from_old: Rigid) -> Solution:
        """The same rig in another world frame."""
        old, back = self.projection.estimate, new_from_old.inverse()
        estimate = replace(
            old,
            rotation=old.rotation @ back.rotation,
            translation_m=old.rotation @ back.translation_m + old.translation_m,
            board_rotation=new_from_old.rotation @ old.board_rotation,
            board_position_m=new_from_old.apply(old.board_position_m),
        )
        return replace(self, projection=Projection(self.projection.views, estimate))

    def holding(self, poses: Mapping[int, Rigid]) -> Solution:
        """Adjusted again with these cameras' `camera_from_world` held, and all others free."""
        old, sigma = self.projection.estimate, self.prior.sigma.copy()
        rotation, translation_m = old.rotation.copy(), old.translation_m.copy()
        sigma[:, POSE] = np.inf
        for index, pose in poses.items():
            rotation[index], translation_m[index] = pose.rotation, pose.translation_m
            sigma[index, POSE] = 0
        estimate = replace(old, rotation=rotation, translation_m=translation_m)
        prior = Prior(self.prior.mean, sigma)
        return Solution(self.lenses, adjust(self.projection.views, estimate, prior), prior)


def solve_rig(sightings: Sequence[Sightings], lenses: Sequence[LensFit], board: Board) -> Solution:
    sightings = [
        as_seen_by(lens.standin, lens.camera, seen)
        for lens, seen in zip(lenses, sightings, strict=True)
    ]
    poses = start.BoardPoses.of(sightings, [lens.standin for lens in lenses], board)
    timed = all(seen.timed for seen in sightings)
    if poses.timeline(timed).order > 1 and len(board.lookalike_orders) == 1:
        poses = poses.without_jumps()
    offset_s = np.zeros(len(lenses))
    for _ in range(3):
        solution = _solve(poses, offset_s, lenses, board, timed)
        change_s = solution.projection.estimate.terms[:, OFFSET] - offset_s
        offset_s = offset_s + change_s
        if np.ptp(change_s) < 0.03:  # else the nodes no longer lie where the views are
            break
    projection = solution.projection
    alone_px = np.array([lens.noise_px for lens in lenses])
    if projection.views.timeline.order > 1 and (projection.noise_px > 2 * alone_px).any():
        delay_s, jitter_s = np.zeros(len(poses.camera)), np.full(len(lenses), _JITTER_S)
        estimate = replace(projection.estimate, delay_s=delay_s, jitter_s=jitter_s)
        return replace(solution, projection=adjust(projection.views, estimate, solution.prior))
    return solution


def _solve(
    poses: start.BoardPoses, offset_s: Floats, lenses: Sequence[LensFit], board: Board, timed: bool
) -> Solution:
    corrected = replace(poses, time_s=poses.time_s + offset_s[poses.camera])
    timeline = corrected.timeline(timed)
    node = timeline.nearest(corrected.time_s)
    if len(groups := start.linked_groups(poses, node, len(lenses))) > 1:
        raise SplitRigError([[lenses[index].camera.name for index in group] for group in groups])
    placed = start.place_cameras(poses, node, board)
    poses = start.numbered_alike(poses, placed, board)
    rotation, position_m = start.in_world(poses, placed)
    best = start.clearest_views(poses, node, np.ones(len(node), bool))

    terms = np.concatenate([lens.projection.estimate.terms for lens in lenses])
    terms[:, OFFSET] = offset_s
    estimate = Estimate(
        np.array([pose.rotation for pose in placed]),
        np.array([pose.translation_m for pose in placed]),
        terms,
        np.array([lens.standin.fisheye for lens in lenses]),
        rotation[best],
        position_m[best],
    )
    sigma = np.concatenate([lens.prior.sigma for lens in lenses])
    sigma[:, POSE] = np.inf
    if timeline.order > 1:
        sigma[:, READOUT], sigma[:, OFFSET] = _READOUT_SIGMA_S, _OFFSET_SIGMA_S
    anchor = np.bincount(poses.camera).argmax()
    sigma[anchor, POSE] = sigma[anchor, OFFSET] = 0
    prior = Prior(np.concatenate([lens.prior.mean for lens in lenses]), sigma)
    height_px = np.array([lens.camera.size[1] for lens in lenses], float)
    views = Views(board.corners_m, poses.camera, poses.time_s, poses.pixels, timeline, height_px)
    return Solution(lenses, adjust(views, estimate, prior), prior)
