"""Two-transmitter binary phase modulation: one chirp holds their sum, the other the difference."""

from functools import lru_cache

import numpy as np

from rfcore.arrays import Floats, Ints
from rfradar.profile import Profile

_BAND = 0.9  # of the velocity limit, within which a target is followed from chirp to chirp
_NOISE = 1e-3
_STANDING = 1e3  # the standing echo's weight, which keeps it whole


def in_turns(frame: Ints, profile: Profile) -> Ints:
    """int16 [loop, chirp, sample, rx, iq] as if the two transmitters had taken turns.

    Each chirp is first resampled to the other's instants, or a mover would leak between them.
    """
    first, second = chirps = list(profile.bpm_chirps)
    plus, minus = (frame[:, n].reshape(len(frame), -1).astype(np.float32) for n in chirps)
    lag = (second - first) * profile.chirp_period_s / profile.loop_period_s
    one = plus + _resampling(len(frame), -lag) @ minus
    other = _resampling(len(frame), lag) @ plus - minus
    halves = np.rint(np.stack([one, other], axis=1) / 2).clip(-32768, 32767)
    out = frame.copy()
    out[:, chirps] = halves.reshape(len(frame), 2, *frame.shape[2:])
    return out


@lru_cache(8)
def _resampling(loops: int, lag: float) -> Floats:
    """[loop, loop]: Wiener's weights for the value `lag` loops later."""
    steps = np.subtract.outer(np.arange(loops), np.arange(loops))
    known = np.sinc(_BAND * steps) + _STANDING + _NOISE * np.eye(loops)
    wanted = np.sinc(_BAND * (steps + lag)) + _STANDING
    return np.linalg.solve(known, wanted.T).T.astype(np.float32)
