"""The board's motion: poses at nodes about one frame apart, interpolated to each view's time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Floats, Ints

_CUBIC = 4


@dataclass(frozen=True, eq=False)
class Timeline:
    node_s: Floats  # [node], rising
    run: Ints  # [view, (first, end)]: the nodes without a gap between them that it may use
    order: int  # nodes per view: 1 when views of one moment share a pose

    @classmethod
    def of_moments(cls, moment: Ints) -> Timeline:
        """Independent poses; `moment` [view] numbers them from 0."""
        return cls(np.arange(moment.max() + 1.0), np.column_stack([moment, moment + 1]), 1)

    @classmethod
    def through(cls, time_s: Floats, period_s: float, *, moving: bool) -> Timeline:
        """Put each node at the time of some view [view], so that none is left undetermined."""
        times = np.unique(time_s)
        nodes: list[float] = []
        bounds = [0]
        for run in np.split(times, np.flatnonzero(np.diff(times) > 1.6 * period_s) + 1):
            nodes.append(run[0])
            for time in run:
                if time - nodes[-1] >= (0.8 if moving else 0.5) * period_s:
                    nodes.append(time)
            if moving and run[-1] - nodes[-1] > 0.3 * period_s:
                nodes.append(run[-1])
            bounds.append(len(nodes))
        before = np.searchsorted(nodes, time_s, side="right") - 1
        if not moving:
            return cls(np.array(nodes), np.column_stack([before, before + 1]), 1)
        end = np.searchsorted(bounds, before, side="right")
        return cls(np.array(nodes), np.array(bounds)[np.column_stack([end - 1, end])], _CUBIC)

    def weights(self, time_s: Floats) -> tuple[Ints, Floats]:
        """Each view's first node [view] and its Lagrange weights [view, order]."""
        low, end = self.run.T
        first = np.searchsorted(self.node_s, time_s, side="right") - self.order // 2
        first = np.maximum(np.minimum(first, end - self.order), low)
        nodes = first[:, None] + np.arange(self.order)
        used = nodes < end[:, None]
        at = self.node_s.take(nodes, mode="clip")
        pair = used[:, :, None] & used[:, None] & ~np.eye(self.order, dtype=bool)
        spacing = np.where(pair, at[:, :, None] - at[:, None], 1)
        factors = np.where(pair, (time_s[:, None] - at)[:, None] / spacing, 1)
        return first, factors.prod(axis=2) * used

    def nearest(self, time_s: Floats) -> Ints:
        """The node [view] that counts most for each view."""
        first, weight = self.weights(time_s)
        return first + weight.argmax(axis=1)


def cross_matrices(vectors: Floats) -> Floats:
    """[..., 3, 3] that multiply as `vectors` [..., xyz] cross."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    zero = np.zeros_like(x)
    return np.stack([zero, -z, y, z, zero, -x, -y, x, zero], axis=-1).reshape(*x.shape, 3, 3)


def rotation_matrices(turns: Floats) -> Floats:
    """[..., 3, 3] from rotation vectors [..., xyz]."""
    angle = np.linalg.norm(turns, axis=-1)[..., None, None]
    cross = cross_matrices(turns)
    half_sinc = np.sinc(angle / (2 * np.pi))
    return np.eye(3) + np.sinc(angle / np.pi) * cross + half_sinc**2 / 2 * cross @ cross


def rotation_vectors(rotations: Floats) -> Floats:
    """[..., xyz] from matrices [..., 3, 3] that turn by less than half a circle."""
    sine = (rotations - np.swapaxes(rotations, -1, -2))[..., [2, 0, 1], [1, 2, 0]] / 2
    cosine = (np.trace(rotations, axis1=-2, axis2=-1) - 1) / 2
    angle = np.arctan2(np.linalg.norm(sine, axis=-1), cosine)
    return sine / np.maximum(np.sinc(angle / np.pi), 1e-9)[..., None]


def blend(
    rotation: Floats, position_m: Floats, first: Ints, weight: Floats
) -> tuple[Floats, Floats]:
    """Each view's rotation [view, 3, 3] and position [view, xyz] from those of the nodes."""
    if weight.shape[1] == 1:
        return rotation[first], position_m[first]
    nodes = np.minimum(first[:, None] + np.arange(weight.shape[1]), len(rotation) - 1)
    base = rotation[first + weight.argmax(axis=1)]
    turns = rotation_vectors(rotation[nodes] @ base.transpose(0, 2, 1)[:, None])
    turn = (weight[:, None] @ turns)[:, 0]
    return rotation_matrices(turn) @ base, (weight[:, None] @ position_m[nodes])[:, 0]
