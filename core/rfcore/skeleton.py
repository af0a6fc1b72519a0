"""Skeletons, and the 14 keypoints that cameras give and that radars are placed by."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rfcore.arrays import Floats
from rfcore.errors import raise_problems, suggestion
from rfcore.joints import find_joint, joint_key, part_of

MAX_KEYPOINTS = 256
Pairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Skeleton:
    """The names along a `keypoint` axis. Bones and mirror pairs are places on that axis."""

    keypoints: tuple[str, ...]
    bones: Pairs = ()
    mirror_pairs: Pairs = ()

    @classmethod
    def of(
        cls,
        keypoints: Sequence[str],
        bones: Iterable[Sequence[str]] = (),
        mirror_pairs: Iterable[Sequence[str]] | None = None,
    ) -> Skeleton:
        """From names alone. By default, names that differ only in their side mirror each other."""
        names, bones = tuple(keypoints), list(bones)
        if mirror_pairs is None:
            named = {joint_key(name): name for name in names}
            sided = ((name, named.get(f"l_{part_of(name)}")) for name in names)
            mirror_pairs = [(a, b) for a, b in sided if b and joint_key(a).startswith("r_")]
        mirror_pairs = list(mirror_pairs)
        raise_problems("This is not a skeleton:", _problems(names, [*bones, *mirror_pairs]))
        places = [
            tuple((names.index(a), names.index(b)) for a, b in pairs)
            for pairs in (bones, mirror_pairs)
        ]
        return cls(names, *places)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Skeleton:
        pairs = (tuple((a, b) for a, b in stored[key]) for key in ("bones", "mirror_pairs"))
        return cls(tuple(stored["keypoints"]), *pairs)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("keypoints", "bones", "mirror_pairs")}

    def __len__(self) -> int:
        return len(self.keypoints)

    @cached_property
    def mirror(self) -> tuple[int, ...]:
        """Indexing a `keypoint` axis with this exchanges left and right."""
        other = dict(self.mirror_pairs) | {b: a for a, b in self.mirror_pairs}
        return tuple(other.get(index, index) for index in range(len(self)))

    @cached_property
    def torso(self) -> tuple[int, ...]:
        """The shoulders and hips; all keypoints if it has none of those."""
        parts = enumerate(map(part_of, self.keypoints))
        return tuple(k for k, part in parts if part in ("shoulder", "hip")) or (*range(len(self)),)

    def sources_in(self, joints: Sequence[str]) -> list[tuple[int, ...]]:
        """For each keypoint, the `joints` whose mean it is; none if they lack it."""
        found = [find_joint(name, joints) for name in self.keypoints]
        sources: list[tuple[int, ...]] = [() if place is None else (place,) for place in found]
        if self == BODY:
            sources[NECK] = sources[R_SHOULDER] + sources[L_SHOULDER]
            sources[NECK] *= len(sources[NECK]) == 2
            if not sources[NOSE] and (head := find_joint("head", joints)) is not None:
                sources[NOSE] = (head,)
        return sources

    def pick(self, values: Floats, joints: Sequence[str], axis: int = -2) -> Floats:
        """This skeleton's keypoints of `values`, whose `axis` runs over `joints`; else NaN."""
        if tuple(joints) == self.keypoints:
            return values
        missing = np.full_like(values.take(0, axis), np.nan)
        sources = self.sources_in(joints)
        return np.stack([values.take(s, axis).mean(axis) if s else missing for s in sources], axis)


def _problems(names: Sequence[str], pairs: Iterable[Sequence[str]]) -> Iterable[str]:
    if not 1 <= len(names) <= MAX_KEYPOINTS:
        yield f"it has {len(names)} keypoints, and needs 1 to {MAX_KEYPOINTS}."
    for name in sorted({name for name in names if names.count(name) > 1}):
        yield f"'{name}' is listed twice."
    for pair in pairs:
        if len(pair) != 2:
            yield f"{list(pair)} is not a pair of keypoints."
        for name in pair:
            if name not in names:
                yield f"'{name}' is not among its keypoints. {suggestion(name, names)}"


KEYPOINTS = (
    "nose",
    "neck",  # the midpoint of the shoulders, whatever the detector
    "r_shoulder",
    "r_elbow",
    "r_wrist",
    "l_shoulder",
    "l_elbow",
    "l_wrist",
    "r_hip",
    "r_knee",
    "r_ankle",
    "l_hip",
    "l_knee",
    "l_ankle",
)
(
    NOSE,
    NECK,
    R_SHOULDER,
    R_ELBOW,
    R_WRIST,
    L_SHOULDER,
    L_ELBOW,
    L_WRIST,
    R_HIP,
    R_KNEE,
    R_ANKLE,
    L_HIP,
    L_KNEE,
    L_ANKLE,
) = range(len(KEYPOINTS))

ARM_BONES = (
    (R_SHOULDER, R_ELBOW),
    (R_ELBOW, R_WRIST),
    (L_SHOULDER, L_ELBOW),
    (L_ELBOW, L_WRIST),
)
LEG_BONES = ((R_HIP, R_KNEE), (R_KNEE, R_ANKLE), (L_HIP, L_KNEE), (L_KNEE, L_ANKLE))
LIMB_BONES = ARM_BONES + LEG_BONES
"""The bones whose length does not change."""

_NECK_BONES = ((NOSE, NECK), *((NECK, end) for end in (R_SHOULDER, L_SHOULDER, R_HIP, L_HIP)))
BONES = tuple(sorted(_NECK_BONES + LIMB_BONES, key=lambda bone: bone[1]))

BODY = Skeleton.of(KEYPOINTS, [(KEYPOINTS[a], KEYPOINTS[b]) for a, b in BONES])
TORSO, MIRROR = BODY.torso, BODY.mirror
