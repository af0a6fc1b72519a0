"""A study's take as samples: its labels and radar frames on one time line."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import rfcalib
import rfcapture
import rfradar
import rfsync
from rfcalib.poses.data.poses import SIMULATOR_TRUTH
from rfcapture.corrections import Correction
from rfcapture.manifest import Manifest
from rfcore.arrays import Bools, Floats, Ints
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfcore.rigid import Rigid
from rfdataset.products import preprocessing
from rfdataset.products.preprocessing import RadarFrames
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import LAGS, SAMPLE_PERIOD_NS, Flag, Grid, heatmap_path, radar_path
from rfdataset.writing.samples import (
    TakeSamples,
    frame_arrays,
    new_record,
    pairing_arrays,
    unknown_labels,
)

_KEPT_OF_MANIFEST = {"recorded_ns", "simulated", "subject", "activity", "marks", "tags"}
_CAMERA_FIELDS = ("name", "size", "matrix", "distortions", "fisheye")
_SAME_TIME_NS = 1000


def take_samples(
    study: rfcapture.Study, take: rfcapture.Take, grid: Grid, before: dict[str, Any] | None = None
) -> TakeSamples:
    """Computes the take's poses and radar placement if they are missing or stale.

    `before` is its record in the previous dataset, which saves searching the same files again.
    """
    if not take.radars:
        raise InputError(
            "it has no radar frames. Attach some with `rfcapture import`, or exclude it."
        )
    record = new_record(take.id, take.scene, raw=take.fingerprint) | description(take)
    labelled = bool(take.cameras) or rfcalib.poses_path(study, take).exists()
    poses = rfcalib.ensure_poses(study, take) if labelled else None
    placement = _placement(study, take, labelled, record["notes"])
    placed = placement.radars if placement else {}
    known = before["radars"] if before and before["raw"] == take.fingerprint else {}
    valid = {name: _valid(stream, known.get(name)) for name, stream in take.radars.items()}
    radars = {name: radar_frames(take, name, valid[name], placed.get(name)) for name in take.radars}
    time_ns = rfsync.time_grid(take.start_ns, take.end_ns, SAMPLE_PERIOD_NS)
    if poses:
        seen = rfsync.nearest(poses.time_ns, time_ns, _SAME_TIME_NS) >= 0
        record["dropped"] |= {} if seen.all() else {"no camera frames": int((~seen).sum())}
        time_ns = time_ns[seen]
    pairing = preprocessing.pair_frames(radars, time_ns)
    record["dropped"] |= pairing.dropped
    samples = TakeSamples(record, unknown_labels(len(pairing.time_ns)), {})
    samples.samples["time_ns"] = pairing.time_ns
    if poses and placement:
        samples.samples |= _labels(poses, placement, pairing.time_ns)
        record |= {"labels": poses.source, "poses": poses.fingerprint}
        record["notes"] += poses.notes
        if take.cameras and poses.source != SIMULATOR_TRUTH:
            calibration = rfcalib.ensure_cameras(study, take)
            record["calibration"] = calibration.fingerprint
            cameras = [_camera_record(camera) for camera in calibration.cameras]
            samples.shared["calibrations"] = {calibration.fingerprint: cameras}
    if placement:
        record["radar_from_world"] = _plain_rigid(placement.radar_from_world)
    for name, frames in radars.items():
        record["radars"][name] = _radar_record(take, name, placement) | {
            "valid_frames": int(valid[name].sum()),
            "invalid_runs": _runs(~valid[name]),
        }
        _add_radar(samples, take, name, frames, pairing.frames[name], grid)
    return samples


def carried_over(before: TakeSamples, take_path: Path, correction: Correction) -> TakeSamples:
    """A take of the previous dataset whose raw files are gone, with takes.csv applied afresh."""
    take = rfcapture.Take(take_path, Manifest(**before.record["recorded"]), correction)
    record = before.record | description(take)
    if take.scene != before.record["scene"]:
        raise InputError(
            f"takes.csv moves it to placement '{take.scene}', which cannot be checked while its "
            "files are gone. Bring them back, or exclude it."
        )
    frames, kept = dict(before.frames), np.ones(len(before.time_ns), bool)
    if (record["start_ns"], record["end_ns"]) != (
        before.record["start_ns"],
        before.record["end_ns"],
    ):
        for radar, about in record["radars"].items():
            half_ns = round(1e9 * about["frame_period_s"] / 2)
            midpoint_ns = before.time_ns[:, None] + before.samples[radar_path(radar, "offset_ns")]
            kept &= _within(take, midpoint_ns[:, 0] - half_ns)
            kept &= _within(take, midpoint_ns[:, -1] + half_ns + 1)
            inside = _within(take, frames[radar_path(radar, "row_time_ns")])
            frames |= {
                p: v[inside] for p, v in frames.items() if p.startswith(radar_path(radar, ""))
            }
    samples = {path: values[kept] for path, values in before.samples.items()}
    return replace(before, record=record, samples=samples, frames=frames)


def description(take: rfcapture.Take) -> dict[str, Any]:
    """The part of a take's record that its manifest and takes.csv decide."""
    span = dict(zip(("start_ns", "end_ns"), take.span_ns, strict=True))
    return {
        "scene": take.scene,
        "subject": take.subject,
        "activities": [activity.model_dump() for activity in take.activities],
        "tags": list(take.tags),
        "simulated": take.simulated,
        "start_ns": take.start_ns,
        "end_ns": take.end_ns,
        # Before takes.csv, so that it can still be applied when the take has been moved away.
        "recorded": take.manifest.model_dump(include=_KEPT_OF_MANIFEST) | span,
    }


def _within(take: rfcapture.Take, time_ns: Ints) -> Array:
    return (time_ns >= take.start_ns) & (time_ns <= take.end_ns)


def _placement(
    study: rfcapture.Study, take: rfcapture.Take, labelled: bool, notes: list[str]
) -> rfcalib.Placement | None:
    try:
        placement = rfcalib.ensure_placement(study, take)
    except InputError:
        if labelled:
            raise
        return None  # with no pose to put on the heatmaps, nothing depends on it
    notes += placement.notes
    return placement


def _runs(chosen: Bools) -> list[list[int]]:
    """The start and stop of each run of true values."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2).tolist()


def _valid(stream: rfcapture.RadarStream, about: dict[str, Any] | None) -> Bools:
    """[frame]. Finding out means reading all through the files, so it is done once."""
    if not about or "invalid_runs" not in about:
        return stream.valid
    valid = np.ones(len(stream), bool)
    for start, stop in about["invalid_runs"]:
        valid[start:stop] = False
    return valid


def radar_frames(
    take: rfcapture.Take, name: str, valid: Bools, placed: rfcalib.RadarPlacement | None
) -> RadarFrames:
    stream = take.radars[name]
    time_ns = stream.time_ns + (placed.time_offset_ns if placed else 0)
    period_ns = round(1e9 * stream.profile.frame_period_s)
    return RadarFrames(time_ns, stream.frame_number, valid, period_ns).between(
        take.start_ns, take.end_ns
    )


def _labels(poses: rfcalib.Poses, placement: rfcalib.Placement, time_ns: Ints) -> dict[str, Array]:
    rows = rfsync.nearest(poses.time_ns, time_ns, _SAME_TIME_NS)
    people = slice(len(poses.person_id))
    labels = unknown_labels(len(rows), max(1, len(poses.person_id)))
    labels["pose"][:, people] = placement.radar_from_world.apply(poses.position_m[rows])
    labels["pose_error_m"][:, people] = poses.error_m[rows]
    labels["pose_views"][:, people] = poses.views[rows]
    present = np.isfinite(poses.position_m[rows]).any(axis=(2, 3))
    labels["person_id"][:, people] = np.where(present, poses.person_id, -1)
    labels["flags"][poses.bystanders[rows] > 0] = Flag.UNLABELLED_PERSON
    return labels


def _plain_rigid(rigid: Rigid) -> dict[str, Any]:
    return {"rotation": rigid.rotation.tolist(), "translation_m": rigid.translation_m.tolist()}


def _camera_record(camera: rfcalib.Camera) -> dict[str, Any]:
    lens = {name: np.asarray(getattr(camera, name)).tolist() for name in _CAMERA_FIELDS}
    return lens | {"camera_from_world": _plain_rigid(camera.camera_from_world)}


def _radar_record(
    take: rfcapture.Take, name: str, placement: rfcalib.Placement | None
) -> dict[str, Any]:
    profile = take.radars[name].profile
    record = {"profile": fingerprint(profile.to_dict()), "frame_period_s": profile.frame_period_s}
    if placement is None:
        return record | {"position_m": None, "axis": None, "mirrored": False}
    placed, radar_from_world = placement.radars[name], placement.radar_from_world
    axis = radar_from_world.rotation @ placed.axis
    mirrored = preprocessing.is_mirrored(axis)
    return (
        record
        | placed.to_dict()
        | {
            "position_m": radar_from_world.apply(placed.position_m).tolist(),
            "axis": (-axis if mirrored else axis).tolist(),
            "mirrored": mirrored,
        }
    )


def _add_radar(
    samples: TakeSamples,
    take: rfcapture.Take,
    name: str,
    frames: RadarFrames,
    paired: Ints,
    grid: Grid,
) -> None:
    stream, about = take.radars[name], samples.record["radars"][name]
    profile, error_ns = stream.profile, stream.error_ns[paired]
    if about.get("time_error_ns"):
        error_ns = np.full_like(paired, about["time_error_ns"])
    offset_ns = frames.midpoint_ns(paired) - samples.time_ns[:, None]
    samples.samples |= pairing_arrays(name, frames.number[paired], offset_ns, error_ns)
    samples.frames |= frame_arrays(name, frames.number[frames.valid], frames.time_ns[frames.valid])
    samples.shared.setdefault("profiles", {})[about["profile"]] = profile.to_dict()
    inputs = take.id, take.fingerprint, about["profile"], preprocessing.REVISION
    bare = rfcapture.Take(take.path, take.manifest)  # without what it has cached, to travel light
    raw = _Raw(bare, name, _valid(stream, about))
    heatmaps = _Heatmaps(raw, grid, about["mirrored"])
    shape = (LAGS, *grid.shape)
    samples.offer(heatmap_path(name), shape, heatmaps, inputs, vars(grid), about["mirrored"])
    if profile.loops > 1:
        about["cube_axes"] = preprocessing.cube_axes(profile)
        bins = (profile.range_bins, profile.loops)
        samples.offer(radar_path(name, "range_doppler"), bins, raw.range_doppler, inputs)
    else:
        samples.record["no_cubes"] = (
            "a chirp profile with one loop has no Doppler axis. Record with 16 loops for cubes."
        )


@dataclass(frozen=True)
class _Raw:
    take: rfcapture.Take
    radar: str
    valid: Bools

    def open(self, numbers: Ints) -> tuple[rfradar.Capture, Ints]:
        """The capture, and where the frames with these numbers are in it."""
        stream = self.take.radars[self.radar]
        return stream.open(self.valid), np.searchsorted(stream.frame_number, numbers)

    def range_doppler(self, numbers: Ints) -> Iterator[Floats]:
        return preprocessing.range_doppler_rows(*self.open(numbers))


@dataclass(frozen=True)
class _Heatmaps:
    raw: _Raw
    grid: Grid
    mirrored: bool

    def __call__(self, numbers: Ints) -> Iterator[Floats]:
        capture, frames = self.raw.open(numbers)
        lags = frames[:, None] + np.arange(LAGS)
        return preprocessing.sample_heatmaps(capture, lags, self.grid, self.mirrored)
