"""The taper of every range and Doppler transform."""

import numpy as np

from rfcore.arrays import Floats


def hann(length: int) -> Floats:
    """A Hann window without zeros at its ends, as TI's. It sums to 1, so amplitudes are kept."""
    window = np.hanning(length + 2)[1:-1]
    return window / window.sum()
