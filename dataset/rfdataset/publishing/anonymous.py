"""A take as it is published. A field gets in only by being named here."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from rfcapture.subjects import Subject
from rfcore.errors import raise_problems
from rfcore.text import name_key
from rfdataset.products.views import camera_names
from rfdataset.publishing.key import Key
from rfdataset.storage.records import RadarRecord, TakeRecord
from rfdataset.writing.samples import TakeSamples

_AS_THEY_ARE = (
    "rows",
    "simulated",
    "labels",
    "dropped",
    "raw",
    "trust_placement",
    "calibration",
    "radar_from_world",
)
_OF_A_RADAR = set(RadarRecord.model_fields) - {"channels_from"}
_SHORTEST_NAME = 3


def anonymous(take: TakeSamples, key: Key, test_tags: Iterable[str], period_ns: int) -> TakeSamples:
    """Under pseudonyms, and with times that count from the take's start."""
    record, tested = take.record, set(map(name_key, test_tags))
    shift_ns = record.zero_ns // period_ns * period_ns
    folder, _, number = record.id.rpartition("/")
    take_id, people = f"{key.scene(folder)}/{number}", list(map(key.pseudonym, record.subjects))
    published = TakeRecord(
        **{name: getattr(record, name) for name in _AS_THEY_ARE},
        id=take_id,
        recording=take_id,
        scene=key.scene(record.scene),
        subject="+".join(people),
        subject_names=people,
        radars={
            n: RadarRecord(**r.model_dump(include=_OF_A_RADAR)) for n, r in record.radars.items()
        },
        tags=[name_key(tag) for tag in record.tags if name_key(tag) in tested],
        activities=[
            a.model_copy(update={"start_ns": a.start_ns - shift_ns, "end_ns": a.end_ns - shift_ns})
            for a in record.activities
        ],
        start_ns=(record.start_ns or shift_ns) - shift_ns,
        end_ns=(record.end_ns or shift_ns) - shift_ns,
        recorded={"mark": record.mark, "start_ns": record.zero_ns - shift_ns},
    )
    samples, frames = (
        {
            path: values - shift_ns if path.endswith("time_ns") else values
            for path, values in own.items()
        }
        for own in (take.samples, take.frames)
    )
    # A camera has one number in all calibrations, so that it keeps its place on the `camera` axis.
    names = camera_names(take.shared["calibrations"].values())
    calibrations = {
        fingerprint: [c | {"name": f"cam{1 + names.index(c['name']):02d}"} for c in cameras]
        for fingerprint, cameras in take.shared["calibrations"].items()
    }
    shared: dict[str, Any] = {"profiles": take.shared["profiles"], "calibrations": calibrations}
    return replace(take, record=published, samples=samples, frames=frames, shared=shared)


def refuse_names_in(texts: Iterable[str], subjects: Iterable[Subject]) -> None:
    """`texts` are the lab's own words that a release cannot do without."""
    names = {
        word: subject.name
        for subject in subjects
        if name_key(subject.name) != name_key(subject.pseudonym or "")
        for word in (name_key(subject.name), *filter(str.isalpha, _words(subject.name)))
        if len(word) >= _SHORTEST_NAME and word not in ("person", "subject", "test")
    }
    raise_problems(
        "These words would be published, and each holds a subject's name. Change them:",
        (
            f"'{text}' ({names[word]})"
            for text in sorted(set(texts))
            for word in sorted({name_key(text), *_words(text)} & names.keys())[:1]
        ),
    )


def _words(text: str) -> list[str]:
    return [name_key(word) for word in re.split(r"[\W_]+", text)]
