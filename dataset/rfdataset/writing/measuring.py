"""Measuring a take's stored rows, and flagging samples whose label and echo may disagree."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.files import fingerprint
from rfdataset.products.contents import Contents
from rfdataset.storage.chunks import Array, DamageError
from rfdataset.storage.layout import Flag
from rfdataset.storage.records import TakeRecord
from rfdataset.writing.samples import TakeSamples


@dataclass(frozen=True)
class MeasureJob:
    contents: Contents
    record: TakeRecord
    pose_m: Floats  # [sample, person, keypoint, xyz]
    rows: Mapping[str, Sequence[Iterable[Array]]]  # the parts of each row array


def measure(job: MeasureJob) -> dict[str, Array] | DamageError:
    """Every product's measures, by path."""
    found: dict[str, Array] = {}
    try:
        for path, rows in job.record.rows.items():
            product, radar = job.contents.products[rows.product], job.record.radars[rows.radar]
            measured = product.measure(chain(*job.rows[path]), radar, job.pose_m)
            found |= zip(product.measures(rows.radar), measured, strict=True)
    except DamageError as error:
        return error
    return found


def measures_fingerprint(take: TakeSamples) -> str:
    if take.measured:
        return take.measured
    digest = hashlib.sha256(np.ascontiguousarray(take.samples["pose"]).tobytes())
    for path in sorted(take.record.rows):
        digest.update(take.keys(path).tobytes())
    return fingerprint(digest.hexdigest(), take.record.model_dump(include={"radars"}))


def keep_measures(take: TakeSamples, contents: Contents, found: Mapping[str, Array]) -> None:
    for rows in take.record.rows.values():
        arrays = take.frames if rows.by_frame else take.samples
        arrays |= {
            path: found[path] for path in contents.products[rows.product].measures(rows.radar)
        }


def flags_of(take: TakeSamples, contents: Contents) -> Ints:
    """[sample] bits of `Flag`, once the take is measured."""
    if take.measured:
        return take.samples["flags"]
    behind = (take.samples["pose"][:, :, contents.skeleton.torso, 1] <= 0).any(axis=(1, 2))
    flags = take.samples["flags"] & int(Flag.UNLABELLED_PERSON) | behind * int(Flag.OUT_OF_BEAM)
    for rows in take.record.rows.values():
        product, radar = contents.products[rows.product], take.record.radars[rows.radar]
        flags |= product.flags(rows.radar, radar, take.samples, contents.skeleton)
    return flags.astype(np.uint8)
