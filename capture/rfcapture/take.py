"""A take: one recording, with the corrections of takes.csv applied."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rfcapture import streamfiles
from rfcapture.corrections import Correction
from rfcapture.manifest import RIG_FOLDER, STREAMS_FOLDER, Activity, Manifest
from rfcapture.rig import RIG_FILE, BoardConfig, Rig, load_rig
from rfcapture.streams import (
    KINDS,
    CameraStream,
    KeypointStream,
    PointStream,
    PoseStream,
    RadarStream,
    Stream,
)
from rfcore.errors import InputError
from rfcore.files import fingerprint, is_clutter, visible

SAMPLED_BYTES = 1 << 15


def take_id(folder: Path) -> str:
    return f"{folder.parent.name}/{folder.name}"


@dataclass(frozen=True, eq=False)
class Take:
    path: Path
    manifest: Manifest
    correction: Correction = field(default_factory=Correction)

    @property
    def id(self) -> str:
        """Such as "lab1/0002"."""
        return take_id(self.path)

    @property
    def scene(self) -> str:
        """The placement of the radars."""
        return self.correction.placement or self.path.parent.name

    @property
    def is_board(self) -> bool:
        return self.manifest.is_board

    @property
    def simulated(self) -> bool:
        return self.manifest.simulated

    @property
    def recorded_ns(self) -> int:
        """Rises from each take of a study to the next."""
        return self.manifest.recorded_ns

    @property
    def subject(self) -> str | None:
        return self.correction.subject or self.manifest.subject

    @property
    def tags(self) -> tuple[str, ...]:
        return self.correction.tags or tuple(self.manifest.tags)

    @property
    def start_ns(self) -> int:
        return min(self.span_ns[0] + (self.correction.start_ns or 0), self.end_ns)

    @property
    def end_ns(self) -> int:
        start_ns, end_ns = self.span_ns
        trim_ns = self.correction.end_ns
        return end_ns if trim_ns is None else min(start_ns + trim_ns, end_ns)

    @cached_property
    def span_ns(self) -> tuple[int, int]:
        """Start and end before trimming."""
        start_ns, end_ns = self.manifest.start_ns, self.manifest.end_ns
        if start_ns is not None and end_ns is not None:
            return start_ns, end_ns
        streams = [stream for stream in self.streams.values() if len(stream)]
        times = [s.time_ns for s in [s for s in streams if not s.is_label] or streams]
        if start_ns is None:
            start_ns = min((int(time_ns[0]) for time_ns in times), default=self.recorded_ns)
        return start_ns, max([start_ns, *(int(time_ns[-1]) for time_ns in times)])

    @property
    def activities(self) -> tuple[Activity, ...]:
        """Intervals within the trimmed take. Time outside them has no activity."""
        origin_ns, end_ns = self.span_ns
        intervals = [(mark.name, mark.start_ns, mark.end_ns) for mark in self.manifest.marks]
        if name := self.correction.activity:
            renamed = [(name, start, end) for _, start, end in intervals]
            intervals = renamed or [(name, origin_ns, end_ns)]
        elif self.correction.intervals:
            intervals = [(n, origin_ns + a, origin_ns + b) for n, a, b in self.correction.intervals]
        elif not intervals and self.manifest.activity:
            intervals = [(self.manifest.activity, origin_ns, end_ns)]
        return tuple(
            Activity(name=name, start_ns=max(start, self.start_ns), end_ns=min(end, self.end_ns))
            for name, start, end in intervals
            if max(start, self.start_ns) < min(end, self.end_ns)
        )

    @cached_property
    def rig(self) -> Rig:
        """The rig as it was."""
        return load_rig(self.path / RIG_FOLDER / RIG_FILE)

    @property
    def board(self) -> BoardConfig:
        """The rig's, at the size that takes.csv gives it."""
        board, square_m = self.rig.board, self.correction.square_m
        if square_m is None:
            return board
        marker_m = board.marker_m and board.marker_m * square_m / board.square_m
        return board.model_copy(update={"square_m": square_m, "marker_m": marker_m})

    @cached_property
    def streams(self) -> dict[str, Stream]:
        """Every stream of a known kind, empty ones too, in the order of rig.toml."""
        folder = self.path / STREAMS_FOLDER
        if not folder.is_dir():
            raise InputError(f"{folder} is missing. Restore it, or exclude the take in takes.csv.")
        found = {path.name for path in visible(folder) if path.is_dir()}
        names = [name for name in self.rig.devices if name in found]
        streams = (self._stream(name) for name in names + sorted(found - set(names)))
        return {stream.name: stream for stream in streams if stream is not None}

    @property
    def cameras(self) -> dict[str, CameraStream]:
        """The cameras that delivered frames."""
        return self._delivered(CameraStream)

    @property
    def radars(self) -> dict[str, RadarStream | PointStream]:
        """The radars that delivered frames, raw or as points."""
        return self._delivered(RadarStream, PointStream)

    @property
    def stream_names(self) -> list[str]:
        """The names that are in use: of every stream but the empty ones, whatever its kind."""
        empty = [name for name, stream in self.streams.items() if not len(stream)]
        return [p.name for p in visible(self.path / STREAMS_FOLDER) if p.name not in empty]

    @property
    def raw_radars(self) -> dict[str, RadarStream]:
        return self._delivered(RadarStream)

    @property
    def given_poses(self) -> PoseStream | None:
        """The measured poses that were imported last."""
        streams = self._delivered(PoseStream).values()
        return max(streams, key=_import_order, default=None)

    @property
    def given_keypoints(self) -> dict[str, KeypointStream]:
        """By camera: another detector's keypoints, as they were imported last."""
        streams = sorted(self._delivered(KeypointStream).values(), key=_import_order)
        return {stream.camera: stream for stream in streams}

    @cached_property
    def fingerprint(self) -> str:
        """Of the raw files: their names, sizes and both ends. Moving the take changes nothing."""
        folders = self.path / RIG_FOLDER, self.path / STREAMS_FOLDER
        files = [path for folder in folders for path in folder.rglob("[!.]*") if path.is_file()]
        inside = {file.relative_to(self.path): file for file in files}
        own = {name: file for name, file in inside.items() if not any(map(is_clutter, name.parts))}
        return fingerprint({name.as_posix(): _sample(file) for name, file in own.items()})

    def _delivered(self, *kinds: type[Stream]) -> dict[str, Any]:
        return {n: s for n, s in self.streams.items() if isinstance(s, kinds) and len(s)}

    def _stream(self, name: str) -> Stream | None:
        folder = self.path / STREAMS_FOLDER / name
        if (kind := KINDS.get(streamfiles.read_kind(folder))) is None:
            return None
        return kind(name, folder, streamfiles.read_info(folder), self.rig.devices.get(name))


def _import_order(stream: Stream) -> tuple[int, str]:
    """Later imports are named `poses-2`, `poses-3` and so on."""
    return len(stream.name), stream.name


def _sample(path: Path) -> tuple[int, str]:
    size = path.stat().st_size
    with path.open("rb") as file:
        digest = hashlib.sha256(file.read(SAMPLED_BYTES))
        file.seek(max(size - SAMPLED_BYTES, SAMPLED_BYTES))
        digest.update(file.read())
    return size, digest.hexdigest()
