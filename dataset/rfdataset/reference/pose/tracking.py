"""Following detections from sample to sample, so that each person keeps a slot."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from rfcore.arrays import Floats

MOST_PEOPLE = 8
_GATE_M = 0.7  # between a track and its detection
_APART_M = 0.4  # two tracks that are nearer follow one person
# A track's belief is a running mean of its detections' scores, which are from 0 to 1.
_RISE, _FALL = 0.3, 0.08
_BEGUN, _SHOWN, _ENDED = 0.25, 0.45, 0.12


@dataclass(eq=False)
class Track:
    place_m: Floats  # [xy]
    belief: float
    slot: int | None = None  # once it is believed


class Tracker:
    def __init__(self) -> None:
        self.tracks: list[Track] = []  # the oldest first

    def update(self, places_m: Floats, scores: Floats) -> None:
        """Take one sample's detections [detection, xy]."""
        known_m = np.array([track.place_m for track in self.tracks]).reshape(-1, 2)
        apart_m = np.linalg.norm(known_m[:, None] - places_m, axis=2)
        pairs = zip(*linear_sum_assignment(apart_m.clip(max=_GATE_M)), strict=True)
        found = {track: one for track, one in pairs if apart_m[track, one] < _GATE_M}
        for number, track in enumerate(self.tracks):
            score = float(scores[found[number]]) if number in found else 0.0
            falling = track.slot is not None and score < track.belief
            track.belief += (_FALL if falling else _RISE) * (score - track.belief)
            track.place_m = places_m[found[number]] if number in found else track.place_m
        new = [n for n in range(len(scores)) if n not in found.values() and scores[n] > _BEGUN]
        every = [*self.tracks, *(Track(places_m[n], 0.5 * float(scores[n])) for n in new)]
        self.tracks = []
        for track in every:
            crowded = any(np.linalg.norm(track.place_m - t.place_m) < _APART_M for t in self.tracks)
            if track.belief > _ENDED and not crowded and len(self.tracks) < MOST_PEOPLE:
                self.tracks.append(track)
        for track in self.tracks:
            if track.slot is None and track.belief > _SHOWN:
                track.slot = min(set(range(MOST_PEOPLE)) - {other.slot for other in self.tracks})

    @property
    def shown(self) -> dict[int, Track]:
        return {track.slot: track for track in self.tracks if track.slot is not None}
