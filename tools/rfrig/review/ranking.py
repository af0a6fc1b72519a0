"""The worst spans of a study, worst first."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from rfcapture.corrections import Correction
from rfcore.arrays import Bools, Floats
from rfrig.review.predictions import Predictions
from rfrig.review.stored import StoredSamples
from rfrig.review.views import flag_names

MOST_SPANS = 50
_SPAN_SHARE = 0.6  # of its peak's rise; the neighbours of one wrong pose seem to jump half as far
_BRIDGE_NS = 10**9
_AT_ONCE = 2048  # samples, which then stay in the processor's cache


@dataclass(frozen=True)
class Span:
    """Times are of its first, last and worst sample."""

    take: str
    start_s: float
    end_s: float
    at_s: float
    why: str


def jumps_m(pose_m: Floats) -> Floats:
    """Distances from midway between the neighbours in time: [sample - 2, person, keypoint]."""
    squares = np.square((pose_m[:-2] + pose_m[2:]) / 2 - pose_m[1:-1])
    return np.sqrt(squares[..., 0] + squares[..., 1] + squares[..., 2])


def largest(values: Floats) -> Floats:
    """[sample] of [sample, person, keypoint]; NaN where all are."""
    # By columns, which is many times quicker than reducing along so short an axis.
    return reduce(np.fmax, (column for person in values.swapaxes(0, 1) for column in person.T))


class Ranking:
    """What takes.csv has already dropped, trimmed away or excluded is not listed."""

    def __init__(self, samples: StoredSamples) -> None:
        self._samples = samples

    @cached_property
    def jump_m(self) -> Floats:
        """[sample] of the keypoint that jumps most."""
        pose_m = self._samples["pose"]
        jump_m = np.full(len(pose_m), np.nan, np.float32)
        for first in range(1, len(pose_m) - 1, _AT_ONCE):
            part_m = largest(jumps_m(pose_m[first - 1 : first + _AT_ONCE + 1]))
            jump_m[first : first + len(part_m)] = part_m
        return np.where(self._steady, jump_m, np.nan)

    def labels(self, corrections: Mapping[str, Correction]) -> list[Span]:
        """By the largest error radius or jump. A detector can be sure, and still wrong."""
        samples, names = self._samples, self._samples.data.skeleton.keypoints
        gone = self._gone(corrections)
        jump_m = np.where(np.roll(gone, 1) | np.roll(gone, -1), np.nan, self.jump_m)
        score_m = np.fmax(jump_m, self._error_m)

        def why(n: int) -> str:
            verb, values_m = "is uncertain by", samples["pose_error_m"][n]
            if jump_m[n] == score_m[n]:
                verb, values_m = "jumps", jumps_m(samples["pose"][n - 1 : n + 2])
            return f"{names[np.nanargmax(values_m) % len(names)]} {verb} {100 * score_m[n]:.0f} cm"

        return list(islice(self._peaks(np.where(gone, np.nan, score_m), why), MOST_SPANS))

    def model(self, corrections: Mapping[str, Correction], predictions: Predictions) -> list[Span]:
        error_m = predictions.error_m
        score_m = np.where(self._gone(corrections), np.nan, error_m)
        spans = self._peaks(score_m, lambda n: f"the model is {100 * error_m[n]:.0f} cm off")
        return list(islice(spans, MOST_SPANS))

    def flagged(self, corrections: Mapping[str, Correction]) -> list[Span]:
        """The longest runs of samples that have a flag or no pose."""
        samples = self._samples
        labelled = np.array([bool(record.labels) for record in samples.data.takes])
        lacking = np.isnan(samples["pose"][..., 0]).all(axis=(1, 2)) & labelled[samples["take"]]
        bad = np.flatnonzero((lacking | (samples["flags"] > 0)) & ~self._gone(corrections))
        apart = (np.diff(bad) > 1) | (np.diff(samples["take"][bad]) != 0)
        runs = sorted(np.split(bad, np.flatnonzero(apart) + 1), key=len, reverse=True)
        spans = []
        for run in filter(len, runs[:MOST_SPANS]):
            reasons = ["no pose"] * bool(lacking[run].any())
            reasons += flag_names(np.bitwise_or.reduce(samples["flags"][run]))
            spans.append(self._span(run[0], run[-1], run[len(run) // 2], ", ".join(reasons)))
        return spans

    @cached_property
    def _error_m(self) -> Floats:
        return largest(self._samples["pose_error_m"])

    @cached_property
    def _steady(self) -> Bools:
        samples = self._samples
        follows = (np.diff(samples["time_ns"]) == samples.period_ns) & ~np.diff(
            samples["take"]
        ).astype(bool)
        return (np.r_[False, follows] & np.r_[follows, False])[: len(samples.number)]

    def _gone(self, corrections: Mapping[str, Correction]) -> Bools:
        samples = self._samples
        gone = np.zeros(len(samples.number), bool)
        for take in corrections.keys() & samples.rows.keys():
            correction, own = corrections[take], samples.of_take(samples.rows[take])
            since_ns = samples["time_ns"][own] - samples.data.takes[samples.rows[take]].zero_ns
            gone[own] = correction.exclude | (since_ns < (correction.start_ns or 0))
            for start_ns, end_ns in (*correction.drop, (correction.end_ns or np.inf, np.inf)):
                gone[own] |= (since_ns >= start_ns) & (since_ns <= end_ns)
        return gone

    def _peaks(self, score: Floats, why: Callable[[int], str]) -> Iterator[Span]:
        """Each peak, with the samples around it that are nearly as bad."""
        samples, left = self._samples, np.nan_to_num(score)
        # Every label has some error, so a share of the peak alone would span a whole good take.
        usual = np.median(left[left > 0]) if left.any() else np.inf
        while len(left) and left[peak := int(left.argmax())] >= usual:
            own = samples.of_take(int(samples["take"][peak]))
            bad = own.start + np.flatnonzero(
                left[own] - usual >= _SPAN_SHARE * (left[peak] - usual)
            )
            group = (np.diff(samples["time_ns"][bad], prepend=0) > _BRIDGE_NS).cumsum()
            first, last = bad[group == group[np.searchsorted(bad, peak)]][[0, -1]]
            left[max(first - 1, own.start) : min(last + 2, own.stop)] = 0
            yield self._span(first, last, peak, why(peak))

    def _span(self, first: int, last: int, worst: int, why: str) -> Span:
        record = self._samples.data.takes[self._samples["take"][worst]]
        times_s = (self._samples["time_ns"][[first, last, worst]] - record.zero_ns) / 1e9
        start_s, end_s, at_s = times_s.tolist()
        return Span(record.id, start_s, end_s, at_s, why)
