"""Sharing out groups of samples among splits, as near a ratio as whole groups allow."""

import numpy as np

from rfcore.arrays import Floats, Ints

TOLERANCE = 0.05
_MAX_COMBINATIONS = 200_000


def deal(sizes: Floats, totals: Floats, shares: Floats) -> Ints:
    """A split for each group [group], given the samples that the splits [split] already have."""
    targets = shares * (sizes.sum() + totals.sum())

    def in_turn(chosen: Ints) -> tuple[float, Ints]:
        sums = totals + np.bincount(chosen[chosen >= 0], sizes[chosen >= 0], len(shares))
        for index in np.flatnonzero(chosen < 0):
            chosen[index] = np.argmax(shares * (sums.sum() + sizes[index]) - sums)
            sums[chosen[index]] += sizes[index]
        return np.abs(sums - targets).max() / max(1, targets.sum()) + (sums == 0).any(), chosen

    miss, chosen = in_turn(np.full(len(sizes), -1))
    if miss <= TOLERANCE / 2 or not len(sizes) or len(shares) == 1:
        return chosen
    # Try every placing of the largest groups, and deal out the others.
    largest = np.argsort(-sizes, kind="stable")[
        : int(np.emath.logn(len(shares), _MAX_COMBINATIONS))
    ]
    sums = totals[None]
    for size in sizes[largest]:
        sums = (sums[:, None] + size * np.eye(len(shares))).reshape(-1, len(shares))
    cost = (sums - targets).max(axis=1)
    if len(largest) == len(sizes):
        cost = np.abs(sums - targets).max(axis=1) + targets.sum() * (sums == 0).any(axis=1)
    placed = np.full(len(sizes), -1)
    placed[largest] = np.unravel_index(cost.argmin(), (len(shares),) * len(largest))
    other_miss, other = in_turn(placed)
    return other if other_miss < miss else chosen
