"""The order in which training meets its samples."""

from functools import lru_cache

import numpy as np

from rfcore.arrays import Ints


@lru_cache(maxsize=2)
def _order(count: int, seed: int, phase: int, epoch: int) -> Ints:
    return np.random.default_rng([seed, phase, epoch]).permutation(count)


def batch_indices(count: int, size: int, seed: int, phase: int, step: int) -> Ints:
    """The next `size` of `count` samples, from one shuffled epoch after another."""
    epochs, places = np.divmod(step * size + np.arange(size), count)
    return np.concatenate(
        [_order(count, seed, phase, epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)]
    )
