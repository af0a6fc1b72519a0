"""What of a chirp profile shapes a heatmap. A model knows only the waveforms it learnt from."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

import rfradar
from rfcore.errors import InputError
from rfdataset.scoring.selection import PoseSamples

_TOLERANCE = 0.1


@dataclass(frozen=True)
class Waveform:
    """Loops and sample rate are left out: one loop is imaged, and on the model's own grid."""

    board: str
    transmitters: int
    receivers: int
    range_bin_m: float
    frame_period_s: float

    @classmethod
    def of(cls, profile: rfradar.Profile) -> Waveform:
        channels = profile.chirps, profile.receivers
        return cls(profile.board, *channels, profile.range_bin_m, profile.frame_period_s)

    def resembles(self, other: Waveform) -> bool:
        return (
            (self.board, self.transmitters, self.receivers)
            == (other.board, other.transmitters, other.receivers)
            and math.isclose(self.range_bin_m, other.range_bin_m, rel_tol=_TOLERANCE)
            and math.isclose(self.frame_period_s, other.frame_period_s, rel_tol=_TOLERANCE)
        )

    def __str__(self) -> str:
        return (
            f"{self.board} with {self.transmitters} TX and {self.receivers} RX, range bins of "
            f"{100 * self.range_bin_m:.1f} cm and a frame every {1e3 * self.frame_period_s:.0f} ms"
        )


Waveforms = Mapping[str, Sequence[Waveform]]
"""By radar. Imported heatmaps have none, and are then taken on trust."""


def waveforms_of(samples: PoseSamples) -> dict[str, list[Waveform]]:
    attrs, takes, found = samples.data.attrs, samples.data.takes, {}
    for radar in samples.data.radars:
        names = {takes[t].radars[radar].profile for t in np.unique(samples.take)}
        profiles = [
            rfradar.Profile.from_dict(attrs["profiles"][n]) for n in sorted(filter(None, names))
        ]
        found[radar] = list(dict.fromkeys(map(Waveform.of, profiles)))
    return found


def check_waveforms(learnt: Waveforms, found: Mapping[str, Iterable[Waveform]], where: str) -> None:
    for radar, known in learnt.items():
        for waveform in found[radar]:
            if known and not any(map(waveform.resembles, known)):
                raise InputError(
                    f"The model learnt radar '{radar}' as {known[0]}, and {where} has {waveform}. "
                    "Its poses would be wrong. Record with the training profile, or run "
                    "`rfdataset train-reference` on takes with this one."
                )
