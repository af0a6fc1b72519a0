"""Undoing the phase that a moving target gains while the transmitters take turns."""

import numpy as np

from rfcore.arrays import Floats

_MARGIN_LOOPS = 2  # on each side of the imaged ones
_DOPPLER_SPREAD = 0.25  # cycles per loop: half of the profile's velocity limit


def alignment_weights(slots: Floats, frame_loops: int, loops: int) -> Floats:
    """float32 [chirp, imaged loop, recorded loop] that resample every chirp to common instants.

    `slots` [chirp] says how late each chirp is, as a fraction of a loop. The weights apply to the
    first loops of a frame. They are ordinary kriging's, for a Gaussian spread of velocities,
    and keep a static echo exactly. Unlike a phase per Doppler bin, they fade out near the velocity
    limit, where a target's direction is in doubt. With one loop they do nothing.
    """
    first = min(_MARGIN_LOOPS, (frame_loops - loops) // 2)
    recorded = np.arange(min(frame_loops, first + loops + _MARGIN_LOOPS))
    instants = first + np.arange(loops) - slots[:, None]  # on each chirp's own time axis

    def correlation(lag: Floats) -> Floats:
        return np.exp(-((2 * np.pi * _DOPPLER_SPREAD * lag) ** 2) / 2)

    # The last row and column make each set of weights sum to one.
    system = np.pad(correlation(recorded[:, None] - recorded * 1.0), (0, 1), constant_values=1)
    system[-1, -1] = 0
    wanted = np.pad(
        correlation(instants[..., None] - recorded), [(0, 0), (0, 0), (0, 1)], constant_values=1
    )
    return (wanted @ np.linalg.inv(system))[..., :-1].astype(np.float32)
