"""A dataset's table of takes. `attrs["takes"]` holds the same records as plain values."""

from __future__ import annotations

from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from rfcalib.radars.placement import RadarPlacement
from rfcapture.manifest import Activity
from rfcapture.subjects import names_in
from rfcore.arrays import Floats
from rfcore.files import fingerprint
from rfcore.rigid import Rigid
from rfcore.text import name_key


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")


class Transform(Record):
    rotation: list[list[float]]
    translation_m: list[float]

    @classmethod
    def of(cls, rigid: Rigid) -> Transform:
        return cls(rotation=rigid.rotation.tolist(), translation_m=rigid.translation_m.tolist())

    @property
    def rigid(self) -> Rigid:
        return Rigid(np.array(self.rotation), np.array(self.translation_m))


class RadarRecord(Record):
    frame_period_s: float = 0.05
    profile: str | None = None  # a key of the dataset's `profiles`; None without raw frames
    differenced: bool = True  # whether a sample rests on three frames in a row, or on one
    valid_frames: int = 0
    invalid_runs: list[list[int]] | None = None  # start and stop of each
    # Its placement, in the radar frame. `RadarPlacement` describes the fields.
    position_m: list[float] | None = None
    axis: list[float] | None = None  # of rising `across` in its stored heatmaps
    mirrored: bool = False  # whether that is the other way than the array's own
    range_bias_m: float = 0.0
    time_offset_ns: int = 0
    source: str | None = None
    floor_error_m: float | None = None
    height_error_m: float | None = None
    axis_error_rad: float | None = None
    mapping_error_m: float | None = None
    time_error_ns: int = 0
    checked: bool | None = None  # whether the take's echoes were found to lie on its labels
    coherence: float | None = None  # of a cascade's channels: 1 is in focus
    channels_from: str | None = None  # the file or the walk that calibrates them

    def to_heatmap(self, points_m: Floats) -> Floats:
        """Where points [..., xyz] of the radar frame lie: [..., (depth, across)], or else NaN."""
        if self.position_m is None:
            return np.full((*points_m.shape[:-1], 2), np.nan)
        placed = RadarPlacement(np.array(self.position_m), np.array(self.axis), self.range_bias_m)
        return placed.to_heatmap(points_m)


class Rows(Record):
    """A take's part of a row array: what one product has made of one radar."""

    product: str
    radar: str
    axes: tuple[str, ...]  # the first is "sample" or "frame"
    dtype: str
    shape: tuple[int, ...]  # of one row
    inputs: str  # a fingerprint: the rows are computed again when it changes
    steps: dict[str, tuple[float, float]] = {}  # the first value and the step of an even axis

    @property
    def by_frame(self) -> bool:
        return self.axes[0] == "frame"


class TakeRecord(Record):
    """What a source knows of a take."""

    id: str
    scene: str
    recording: str  # takes cut from one recording stay in one split
    radars: dict[str, RadarRecord]
    rows: dict[str, Rows] = {}  # by the array's path
    lacking: dict[str, str] = {}  # by product, why it has none
    subject: str | None = None
    subject_names: list[str] | None = None  # as subjects.csv has them
    activities: list[Activity] = []
    tags: list[str] = []
    simulated: bool = False
    labels: str | None = None  # where the poses come from
    dropped: dict[str, int] = {}  # samples left out, by reason
    notes: list[str] = []
    raw: str | None = None  # a fingerprint of its files
    antenna: int | None = None  # where each receiver is a take of its own
    # Of a study's take.
    start_ns: int | None = None
    end_ns: int | None = None
    trust_placement: bool = False
    dropped_ns: list[tuple[int, int]] = []  # spans whose labels takes.csv removes
    recorded: dict[str, Any] | None = None  # its manifest, before takes.csv
    poses: str | None = None  # the fingerprints of its labels and of its cameras
    calibration: str | None = None
    radar_from_world: Transform | None = None

    @property
    def subjects(self) -> list[str]:
        """Its people, spelt alike: `S07` is `s07`, and `s07+s08` are two."""
        return list(dict.fromkeys(map(name_key, self.subject_names or names_in(self.subject))))

    @property
    def is_model_labelled(self) -> bool:
        return bool(self.calibration) and not (self.labels or "").startswith("imported")

    @property
    def mark(self) -> str:
        """Stands for its recording in runs and releases, and gives away no name or date."""
        recorded = self.recorded or {}
        return recorded.get("mark") or fingerprint(self.recording, recorded.get("recorded_ns"))

    @property
    def zero_ns(self) -> int:
        """The start of the untrimmed take, from which runs and takes.csv count."""
        return int((self.recorded or {}).get("start_ns") or 0)

    def frame_rows(self, radar: str) -> dict[str, Rows]:
        return {path: r for path, r in self.rows.items() if r.radar == radar and r.by_frame}


class StoredTake(TakeRecord):
    """A take in a finished dataset, with its counts, so that a summary needs no array."""

    fingerprint: str  # of all that its measures depend on
    people: int
    samples: dict[str, int]  # by split
    guard_samples: int  # in no split
    set_aside: str | None = None  # why the whole take is in no split
    unlabelled: int
    flagged: dict[str, int]

    @property
    def as_given(self) -> TakeRecord:
        return TakeRecord(**{name: getattr(self, name) for name in TakeRecord.model_fields})
