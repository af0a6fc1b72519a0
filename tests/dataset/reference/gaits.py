"""Small cubes with a known answer: limbs that reach far along Doppler, or do not."""

import numpy as np

import rfdataset

SPREAD = {"still": 0, "waving": 3}  # Doppler bins that the limbs reach


def take(subject, activity, split="train", frames=90):
    rng = np.random.default_rng(list(f"{subject}{activity}".encode()))
    cube_db = rng.normal(0, 1, (frames, 6, 8))
    reach = SPREAD[activity]
    cube_db[:, rng.integers(6), 4 - reach : 5 + reach] += 20
    return rfdataset.ArrayTake(
        range_doppler_db={"radar": cube_db}, subject=subject, activity=activity, split=split
    )


def people(names="abc", split="train"):
    return [take(name, activity, split) for name in names for activity in SPREAD]
