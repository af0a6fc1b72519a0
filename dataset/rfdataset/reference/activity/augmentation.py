"""The same activity at another moment, pace, angle and distance, in all views alike."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from rfdataset.reference.activity.networks import AXES

# The most by which each changes.
PACE = 0.15
VELOCITY = 0.12
SLIDE = 0.15  # of the range axis
GAIN = 0.6  # of an input's level, which is about a natural logarithm


def augmented(views: Mapping[str, Tensor], rng: np.random.Generator) -> dict[str, Tensor]:
    """Each sample is cut to about half its time, so its time axis gets half the cells."""
    count = len(next(iter(views.values())))
    start, pace, velocity, slide, gain = torch.from_numpy(rng.uniform(-1, 1, (5, count))).float()
    length, none = (1 + PACE * pace) / 2, torch.zeros(count)
    # The scale and shift of each axis, which runs from -1 to 1.
    changes = {
        "time": (length, start * (1 - length)),
        "doppler": (1 + VELOCITY * velocity, none),
        "range": (1 + none, 2 * SLIDE * slide),
    }
    changed = {}
    for view, cells in views.items():
        axes = AXES[view]
        own = [torch.stack(changes[axis], dim=1) for axis in reversed(axes)]
        scale, shift = torch.stack(own, dim=1).unbind(dim=2)
        sizes = [n // 2 if a == "time" else n for a, n in zip(axes, cells.shape[1:], strict=True)]
        affine = torch.cat([scale.diag_embed(), shift[..., None]], dim=2)
        places = affine_grid(affine, [count, 1, *sizes], align_corners=False)
        levels = grid_sample(cells[:, None], places, align_corners=False)[:, 0]
        rise = GAIN * gain.view(-1, *[1] * len(axes))
        changed[view] = levels + rise * levels.clamp(max=1)
    return changed
