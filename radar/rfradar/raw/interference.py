"""Another radar's sweep crosses ours for a few samples, and outshines everything in them."""

import numpy as np

from rfcore.arrays import Bools, Ints

_BURST = 30.0  # times the chirp's median power; the beats of many echoes stay under 20
_SETTLING = 10.0  # a real chirp's first samples depend on the pause before it


def middle_of(three: Ints) -> Ints:
    """The median of [3, ...] repeats. It is the standing echo, since a burst hits one at most."""
    first, second, third = three
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), third))


def bursts(raw: Ints, standing: Ints) -> Bools:
    """[loop, chirp, sample] of int16 [loop, chirp, sample, rx, iq], widened by one sample."""
    change = np.subtract(raw, standing, dtype=np.float32).reshape(*raw.shape[:3], -1)
    power = np.einsum("...i,...i", change, change)
    power[..., : power.shape[-1] // 8] /= _SETTLING
    usual = np.median(power[..., ::3], axis=-1, keepdims=True)
    few = max(1.0, 4 / raw.shape[3])  # the noise of fewer receivers has longer tails
    hit = power > few * _BURST * np.maximum(usual, max(np.median(usual), change.shape[-1]))
    hit[..., 1:] |= hit[..., :-1].copy()
    hit[..., :-1] |= hit[..., 1:].copy()
    return hit
