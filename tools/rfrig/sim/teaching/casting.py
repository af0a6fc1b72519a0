"""Who moves how in one short take."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from rfcore.arrays import Floats
from rfcore.skeleton import BODY, NECK
from rfrig.sim.motion import RATE_HZ, Motion, sample_times
from rfrig.sim.people import ACTIVITIES, Body, Person, performer, walker
from rfrig.sim.teaching.likeness import Likeness

CLIPS = "clips"  # as an activity: the clips alone
_SPEEDS = (0.8, 1.25)
_APART_M, _ATTEMPTS = 0.7, 200

Role = tuple[Person, Motion, str]
"""A person, their motion in the lab's keypoints, and its name."""


def cast(
    like: Likeness,
    clips: Sequence[Motion],
    activities: Sequence[str],
    count: int,
    seconds: float,
    rng: np.random.Generator,
) -> list[Role]:
    """People who keep out of each other, if some attempts can arrange that."""
    roles: list[Role] = []
    for _ in range(count):
        for _ in range(_ATTEMPTS):
            role = _role(like, clips, activities, seconds, rng)
            necks_m = [
                p.motion.at(np.arange(0, seconds, 0.2))[:, NECK, :2] for p, *_ in (*roles, role)
            ]
            if all(_gap_m(*pair) > _APART_M for pair in combinations(necks_m, 2)):
                break
        roles.append(role)
    return roles


def _gap_m(first_m: Floats, second_m: Floats) -> float:
    return float(np.linalg.norm(first_m - second_m, axis=1).min())


def _role(
    like: Likeness,
    clips: Sequence[Motion],
    activities: Sequence[str],
    seconds: float,
    rng: np.random.Generator,
) -> Role:
    body, speed = Body.of(str(rng.integers(1 << 62))), rng.uniform(*_SPEEDS)
    # Clips and gaits have the 14 keypoints, and cannot label another skeleton.
    usual = like.skeleton == BODY or not like.motions
    shares = np.array([2 * bool(like.motions), 3 * bool(clips) * usual, usual], float)
    source = rng.choice(3, p=shares / shares.sum())
    source = 1 if CLIPS in activities else 2 if activities else source
    if source == 0:
        labels = _replayed(like, seconds, speed, rng)
        body_m = BODY.pick(labels.position_m, like.skeleton.keypoints)
        return Person(body, Motion(body_m)), labels, "own"
    if source == 1:
        slow = performer(body, seconds * speed, rng, clips).motion
        person, name = Person(body, Motion(slow.at(speed * sample_times(seconds)))), CLIPS
    else:
        name = str(rng.choice(activities or ACTIVITIES))
        person = walker(body, seconds, rng, name)
    return person, person.motion, name


def _replayed(like: Likeness, seconds: float, speed: float, rng: np.random.Generator) -> Motion:
    """A stretch of the lab's own poses at another speed, size and place, and perhaps mirrored."""
    lengths_s = np.array([motion.seconds for motion in like.motions])
    motion = like.motions[rng.choice(len(lengths_s), p=lengths_s / lengths_s.sum())]
    time_s = rng.uniform(0, max(0, motion.seconds - seconds * speed)) + speed * sample_times(
        seconds
    )
    there_and_back_s = motion.seconds - np.abs(time_s % (2 * motion.seconds) - motion.seconds)
    position_m = motion.at(there_and_back_s)
    if rng.random() < 0.5:
        position_m = position_m[:, like.skeleton.mirror] * [-1, 1, 1]
    moved = rng.uniform(-0.15, 0.15), tuple(rng.uniform(-0.15, 0.15, 2)), rng.uniform(0.94, 1.06)
    return Motion(position_m, RATE_HZ).moved(*moved)
