"""Vector algebra along the last axis."""

import numpy as np

from rfcore.arrays import Floats

UP = np.array([0.0, 0.0, 1.0])


def dot(a: Floats, b: Floats) -> Floats:
    """[..., 1], so that it scales vectors as it is."""
    return (a * b).sum(axis=-1, keepdims=True)


def unit(vector: Floats) -> Floats:
    return vector / np.maximum(np.sqrt(dot(vector, vector)), 1e-12)


def square_to(vector: Floats, axis: Floats) -> Floats:
    """The unit vector nearest `vector` that is perpendicular to the unit vector `axis`."""
    return unit(vector - dot(vector, axis) * axis)
