"""Which samples a single-person model uses, and which of them validate it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfdataset.reading.dataset import Dataset
from rfdataset.splits.blocks import guard_ns
from rfdataset.storage.layout import Flag

VALIDATION_SHARE = 0.1
_FAR = 1 << 20


@dataclass(frozen=True)
class PoseSamples:
    """Samples with one labelled person each, in order of take and time."""

    data: Dataset
    pose_m: Floats  # [sample, keypoint, xyz]
    error_m: Floats  # [sample, keypoint], of the labels; NaN where it is not known
    take: Ints  # [sample]
    time_ns: Ints  # [sample]

    def __len__(self) -> int:
        return len(self.pose_m)

    def __getitem__(self, chosen: Ints | Bools) -> PoseSamples:
        labels = self.pose_m[chosen], self.error_m[chosen]
        data = self.data.subset(chosen)
        return PoseSamples(data, *labels, self.take[chosen], self.time_ns[chosen])

    @property
    def _period_ns(self) -> int:
        return int(self.data.attrs["sample_period_ns"])

    @property
    def groups(self) -> dict[str, np.ndarray]:
        """[sample] its activity, subject and scene by name."""
        takes, activities = self.data.takes, [*self.data.attrs["activity_names"], "none"]
        people = ["+".join(take.subject_names or take.subjects) or "none" for take in takes]
        return {
            "activity": np.array(activities)[self.data.array("activity")[self.data.rows]],
            "subject": np.array(people)[self.take],
            "scene": np.array([take.scene for take in takes])[self.take],
        }

    @cached_property
    def _tick(self) -> Ints:
        """[sample] its place on the samples' grid, with takes set far apart."""
        steps = np.where(np.diff(self.take), _FAR, np.diff(self.time_ns) // self._period_ns)
        return np.r_[0, steps.cumsum()][: len(self)]

    @property
    def stretch(self) -> Ints:
        """[sample] the number of its run of samples, which a gap of over a second ends."""
        return (np.diff(self._tick, prepend=0) * self._period_ns > 1e9).cumsum()

    def neighbours(self, indices: Ints, offsets: Ints) -> Ints:
        """[sample, step] the samples that lie `offsets` [step] from each one in time.

        Where there is none, the next one towards it stands in, so that no row comes from another
        take or split or from outside the window.
        """
        return around(self._tick, indices, offsets)

    def spread(self, most: int) -> Ints:
        """At most this many indices, evenly spaced."""
        return np.linspace(0, len(self) - 1, min(most, len(self))).round().astype(int)

    def spans(self) -> list[list[Any]]:
        """The mark of each stretch's take, and its first and last time in that take."""
        firsts, spans = np.flatnonzero(np.diff(self.stretch, prepend=-1)), []
        for first, last in zip(firsts, np.r_[firsts[1:], len(self)] - 1, strict=True):
            record = self.data.takes[self.take[first]]
            spans.append([record.mark, *(self.time_ns[[first, last]] - record.zero_ns).tolist()])
        return spans

    def near(self, spans: list[list[Any]]) -> Bools:
        """[sample] whether it lies in one of the `spans`, or within a split's guard of one."""
        found, takes = np.zeros(len(self), bool), self.data.takes
        rows: dict[str, list[tuple[int, int]]] = {}
        for row, record in enumerate(takes):
            rows.setdefault(record.mark, []).append((row, record.zero_ns))
            rows.setdefault(record.recording, []).append((row, 0))  # as runs of 0.1.0 have it
        for mark, first_ns, last_ns in spans:
            for row, zero_ns in rows.get(mark, ()):
                # Pose models read no cubes, so the cubes' longer guard is not needed.
                margin_ns = guard_ns(takes[row], with_cubes=False)
                own = slice(*np.searchsorted(self.take, np.array([row, row + 1], self.take.dtype)))
                time_ns = self.time_ns[own] - zero_ns
                found[own] |= (time_ns > first_ns - margin_ns) & (time_ns < last_ns + margin_ns)
        return found


def context_offsets(count: int, causal: bool) -> Ints:
    """[step] of an input's samples from its own."""
    return np.arange(count) - (count - 1 if causal else count // 2)


def around(tick: Ints, indices: Ints, offsets: Ints) -> Ints:
    """`PoseSamples.neighbours`, for any samples with these rising places on the samples' grid."""
    wanted = tick[indices, None] + offsets
    later = np.searchsorted(tick, wanted)
    earlier = np.searchsorted(tick, wanted, side="right") - 1
    return np.where(offsets < 0, later, earlier)


def single_person(
    data: Dataset, unusable: dict[str, Bools] | None = None
) -> tuple[PoseSamples, dict[str, int]]:
    """The usable samples, and how many were skipped for each reason (the first that applies).

    A model that needs no pose gives its own reasons, as `unusable`, in place of "no label".
    """
    labels = data.read(fields=["pose", "pose_error_m", "person_id", "flags", "take", "time_ns"])
    known: Any = np.all(np.isfinite(labels["pose"]), axis=-1, keepdims=True)
    labelled = known.any(axis=(2, 3))
    reasons = {
        **(unusable or {"no label": ~labelled.any(axis=1)}),
        "several people": (labelled | (labels["person_id"] >= 0)).sum(axis=1) > 1,
        **{str(f.name).lower().replace("_", " "): labels["flags"] & f.value > 0 for f in Flag},
    }
    usable, skipped = np.ones(len(data), bool), {}
    for reason, applies in reasons.items():
        if count := int((usable & applies).sum()):
            skipped[reason] = count
        usable &= ~applies
    person = np.arange(len(data)), labelled.argmax(axis=1)
    pose_m = np.where(known[person], labels["pose"][person], np.float32("nan"))
    error_m = labels["pose_error_m"][person]
    return PoseSamples(data, pose_m, error_m, labels["take"], labels["time_ns"])[usable], skipped


def hold_out(samples: PoseSamples, most: float = 0.34) -> tuple[PoseSamples, PoseSamples, str]:
    """Train and validation samples, and the unit that was kept whole between them.

    That is the dataset's own unit, or a finer one if that would take over `most` of the samples.
    """
    unit = samples.data.attrs["split_unit"]
    for whole in dict.fromkeys((unit, "take")) if unit != "block" else ():
        if parts := _hold_out_units(samples, whole, most):
            return samples[parts[0]], samples[parts[1]], whole
    last = np.zeros(len(samples), bool)
    counts = np.bincount(samples.take)
    for stop, count in zip(counts.cumsum(), counts, strict=True):
        last[stop - round(VALIDATION_SHARE * count) : stop] = True
    validation = samples[last]
    train = samples[~samples.near(validation.spans())] if len(validation) else validation
    if not len(train):
        raise InputError(
            f"The training split has {len(samples)} usable samples, too few to set some aside for "
            "validation. Record a longer take, then run `rfdataset build`."
        )
    return train, validation, "block"


def _hold_out_units(samples: PoseSamples, unit: str, most: float) -> tuple[Bools, Bools] | None:
    key = "scene" if unit == "scene" else "recording"
    names = [
        set(record.subjects if unit == "subject" else [getattr(record, key)])
        for record in samples.data.takes
    ]
    sizes: Counter[str] = Counter()
    for row, count in enumerate(np.bincount(samples.take)):
        sizes.update(dict.fromkeys(names[row], int(count)))
    chosen: set[str] = set()
    share = 0.0
    for name in sorted(+sizes, key=fingerprint):  # shuffled, yet the same for every seed and model
        more = share + sizes[name] / len(samples)
        if share < VALIDATION_SHARE and more <= most:
            chosen, share = chosen | {name}, more
    # A take that a chosen and an unchosen person share is in neither part.
    train = np.array([not own & chosen for own in names])[samples.take]
    validation = np.array([bool(own) and own <= chosen for own in names])[samples.take]
    return (train, validation) if train.any() and validation.any() else None
