"""Array types. Each use names its axes in a docstring or comment, such as [frame, xyz]."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Image = NDArray[np.uint8]
