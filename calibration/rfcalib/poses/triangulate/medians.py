"""Medians of arrays with gaps. numpy's own warns about empty columns, and loops over the rest."""

import numpy as np

from rfcore.arrays import Floats


def median(values: Floats) -> Floats:
    """Along the first axis, without NaN; NaN where nothing is left."""
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    ordered, count = (
        np.sort(values, axis=0),
        np.count_nonzero(~np.isnan(values), axis=0, keepdims=True),
    )
    low, high = (np.take_along_axis(ordered, i, axis=0)[0] for i in ((count - 1) // 2, count // 2))
    return (low + high) / 2


def median_length(vectors: Floats) -> float:
    """Of those vectors [..., xy] that are known."""
    return float(median(np.linalg.norm(vectors, axis=-1).ravel()))
