"""From each sample's rows to everyone's poses, for files and for a live radar alike."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from rfcore.arrays import Floats
from rfdataset.reference.pose.inputs import widened
from rfdataset.reference.pose.stored import TrainedModel
from rfdataset.scoring.selection import context_offsets
from rfdataset.storage.chunks import Array

_LONGEST_GAP_NS = 2 * 10**9  # after a longer one, people are looked for afresh


@dataclass(frozen=True)
class Prediction:
    time_ns: int
    poses_m: dict[int, Floats]  # [keypoint, xyz] in the radar frame, by each person's slot
    row: Array  # of the first radar


def predictions(
    trained: TrainedModel, samples: Iterable[tuple[int, Array]]
) -> Iterator[Prediction]:
    """`samples` are times, and rows [radar, ...]. A causal model answers each before the next."""
    config, network = trained.config, trained.network
    feed, shape, device = config.feed, config.shape, next(network.parameters()).device
    ahead = int(context_offsets(shape.steps, network.causal)[-1])
    follower, waiting = network.follower(), deque[tuple[int, Array]]()
    latest: deque[Array] = deque(maxlen=shape.steps - ahead)

    def answer() -> Prediction:
        time_ns, rows = waiting.popleft()
        latest.append(rows)
        with torch.no_grad():
            found = follower.poses_m(time_ns // config.period_ns)
        poses_m = {}
        for slot, values in found.items():
            pose_m = values.cpu().numpy()
            pose_m[shape.unlabelled or []] = np.nan
            if follower.finds_people or feed.shows_someone(list(latest), pose_m, shape):
                poses_m[slot] = pose_m
        return Prediction(time_ns, poses_m, rows[0])

    last_ns = None
    for time_ns, rows in samples:
        if last_ns is not None and not 0 < time_ns - last_ns <= _LONGEST_GAP_NS:
            while waiting:
                yield answer()
            follower = network.follower()
            latest.clear()
        last_ns = time_ns
        with torch.no_grad():
            follower.add(time_ns // config.period_ns, widened(feed.tensor(rows, shape)).to(device))
        waiting.append((time_ns, rows))
        while waiting and time_ns - waiting[0][0] >= ahead * config.period_ns:
            yield answer()
    while waiting:
        yield answer()


def by_slot_m(found: list[dict[int, Floats]], keypoints: int) -> Floats:
    """[sample, person, keypoint, xyz] of each sample's poses; NaN for an empty slot."""
    slots = sorted({slot for poses_m in found for slot in poses_m}) or [0]
    absent_m = np.full((keypoints, 3), np.nan, np.float32)
    return np.array([[poses_m.get(slot, absent_m) for slot in slots] for poses_m in found])
