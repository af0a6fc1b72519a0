"""Rigid transforms. Name each one `a_from_b`: it maps coordinates in b to coordinates in a."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfcore.arrays import Floats


@dataclass(frozen=True, eq=False)
class Rigid:
    rotation: Floats  # [3, 3]
    translation_m: Floats  # [xyz]

    @classmethod
    def identity(cls) -> Rigid:
        return cls(np.eye(3), np.zeros(3))

    @classmethod
    def fit(cls, points_a_m: Floats, points_b_m: Floats) -> Rigid:
        """The least-squares `a_from_b` for matching points [point, xyz]."""
        centre_a, centre_b = points_a_m.mean(axis=0), points_b_m.mean(axis=0)
        u, _, vt = np.linalg.svd((points_a_m - centre_a).T @ (points_b_m - centre_b))
        u[:, 2] *= np.sign(np.linalg.det(u @ vt))  # a rotation, never a reflection
        rotation = u @ vt
        return cls(rotation, centre_a - rotation @ centre_b)

    def apply(self, points_m: Floats) -> Floats:
        """Map points [..., xyz]."""
        return points_m @ self.rotation.T + self.translation_m

    def inverse(self) -> Rigid:
        return Rigid(self.rotation.T, -self.rotation.T @ self.translation_m)

    def __matmul__(self, other: Rigid) -> Rigid:
        """`a_from_b @ b_from_c` is `a_from_c`."""
        return Rigid(self.rotation @ other.rotation, self.apply(other.translation_m))


def is_upright(axis: Sequence[float] | Floats) -> bool:
    """Whether a unit vector [xyz] lies nearer the vertical than the floor."""
    return bool(abs(axis[2]) > np.sqrt(0.5))
