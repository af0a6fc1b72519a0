"""Cutting one take into blocks of time that share no raw frame."""

from collections.abc import Mapping, Sequence

import numpy as np

from rfcore.arrays import Ints
from rfdataset.splits.plan import Block
from rfdataset.storage.layout import CUBE_FRAMES, NO_SPLIT, TRAIN
from rfdataset.storage.records import TakeRecord
from rfdataset.writing.samples import TakeSamples
from rfradar.dsp.presence import MEMORY_S

MIN_GUARD_S = 1.0  # nearer samples are almost the same pose, even with no frame in common


def guard_ns(record: TakeRecord, with_cubes: bool = True) -> int:
    """How far apart two samples of a take must be to share no raw frame."""
    seconds = [
        radar.frame_period_s * (2 + (CUBE_FRAMES if with_cubes and record.frame_rows(name) else 3))
        for name, radar in record.radars.items()
    ]
    if with_cubes and any(rows.product == "presence" for rows in record.rows.values()):
        # A later sample's background must not reach what an earlier one's cube holds.
        seconds = [MEMORY_S + max(seconds) / 2]
    return round(1e9 * max(MIN_GUARD_S, *seconds))


def cut(take: TakeSamples, shares: Mapping[str, float]) -> list[Block]:
    """One block per split, sized so that the ratio holds once the guards are left out."""
    time_ns, guard = take.time_ns, guard_ns(take.record)
    for kept in range(len(time_ns), len(shares) - 1, -1 - len(time_ns) // 1000):
        blocks: list[Block] = []
        stop = len(time_ns)
        for name, share in reversed(list(shares.items())):
            first = stop - max(1, round(kept * share))
            if first < 0:
                break
            blocks.insert(0, Block(split=name, from_ns=int(time_ns[first])))
            stop = int(np.searchsorted(time_ns, time_ns[first] - guard, side="right"))
        else:
            return [Block(split=blocks[0].split, from_ns=0), *blocks[1:]]
    return [Block(split=TRAIN, from_ns=0)]


def in_blocks(take: TakeSamples, blocks: Sequence[Block], names: Sequence[str]) -> Ints:
    """[sample] index into `names`, or NO_SPLIT between two blocks."""
    time_ns = take.time_ns
    split = np.full(len(time_ns), names.index(blocks[0].split))
    for block in blocks[1:]:
        index = names.index(block.split)
        split[(time_ns > block.from_ns - guard_ns(take.record)) & (split != index)] = NO_SPLIT
        split[time_ns >= block.from_ns] = index
    return split
