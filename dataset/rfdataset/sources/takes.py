"""A study's take as samples: its labels and radar frames on one time line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import rfcalib
import rfcapture
import rfsync
from rfcapture.corrections import Correction
from rfcapture.health import take_health
from rfcapture.manifest import Manifest
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfdataset.preprocessing import Pairing, pair_frames
from rfdataset.products.contents import Contents
from rfdataset.products.product import Product, Radar
from rfdataset.products.views import camera_record
from rfdataset.sources.radars import known_valid, radar_record, refuse_exchanged_iq, take_radar
from rfdataset.storage.chunks import Array
from rfdataset.storage.layout import Flag, radar_path
from rfdataset.storage.records import RadarRecord, TakeRecord, Transform
from rfdataset.writing.samples import (
    UNKNOWN_LABELS,
    Offer,
    TakeSamples,
    frame_arrays,
    pairing_arrays,
    unknown_labels,
)
from rfsync.alignment import bracket

_LONGEST_LABEL_STEP_NS = 160_000_000  # poses are interpolated over a step up to this, at any rate
_MARS_HEIGHT_OFFSET_M = 0.7  # of the points from the body's middle; a level radar's reach 0.55


def take_samples(
    study: rfcapture.Study,
    take: rfcapture.Take,
    contents: Contents,
    before: TakeRecord | None = None,
) -> TakeSamples:
    """Computes the take's poses and radar placement if they are missing or stale.

    `before` is its record in the previous dataset, which saves searching the same files again.
    """
    if not take.radars:
        raise InputError(
            "it has no radar frames. Attach some with `rfcapture import`, or exclude it."
        )
    poses = rfcalib.ensure_poses(study, take) if rfcalib.can_be_labelled(study, take) else None
    known = before.radars if before and before.raw == take.fingerprint else {}
    valid = {name: known_valid(stream, known.get(name)) for name, stream in take.radars.items()}
    channels = {name: rfcalib.take_channels(study, take, name) for name in take.radars}
    try:
        placement = rfcalib.ensure_placement(study, take)
    except InputError:
        if poses:  # otherwise nothing depends on it
            for name in take.radars:
                refuse_exchanged_iq(take_radar(take, name, None, valid[name]), None)
            raise
        placement = None
    radars = {n: take_radar(take, n, placement, valid[n], channels[n]) for n in take.radars}
    records = {n: radar_record(radars[n], valid[n], placement, channels[n]) for n in radars}
    for name in radars.keys() - known.keys():
        refuse_exchanged_iq(radars[name], placement)

    about: dict[str, Any] = {
        "notes": [*_damage_notes(take), *(placement.notes if placement else ())]
    }
    about["notes"] += [note for name, own in channels.items() for note in own.told(name)]
    shared: dict[str, Any] = {
        "profiles": {
            records[n].profile: r.profile.to_dict() for n, r in radars.items() if r.profile
        }
    }
    if placement:
        about["radar_from_world"] = Transform.of(placement.radar_from_world)
    if poses and placement:
        poses = replace(
            poses.on(contents.skeleton),
            position_m=placement.radar_from_world.apply(poses.on(contents.skeleton).position_m),
            time_ns=poses.time_ns + placement.label_offset_ns,
        )
        about |= {"labels": poses.source, "poses": poses.fingerprint}
        about["notes"] += [*poses.notes, *_tilt_notes(radars.values(), poses)]
        if rfcalib.uses_cameras(study, take):
            calibration = rfcalib.ensure_cameras(study, take)
            about["calibration"] = calibration.fingerprint
            cameras = [camera_record(camera) for camera in calibration.cameras]
            shared["calibrations"] = {calibration.fingerprint: cameras}

    pairing, label_ns = _pairing(take, radars, poses, contents.sample_period_ns)
    samples = _labels(poses, label_ns, len(contents.skeleton)) | {"time_ns": pairing.time_ns}
    samples["pose_time_ns"] = label_ns
    frames: dict[str, Array] = {}
    for name, radar in radars.items():
        own, paired = radar.frames, pairing.frames[name]
        error_ns = take.radars[name].error_ns[paired]
        error_ns = np.full_like(paired, ns) if (ns := records[name].time_error_ns) else error_ns
        offset_ns = own.midpoint_ns(paired) - pairing.time_ns[:, None]
        samples |= pairing_arrays(name, own.number[paired], offset_ns, error_ns)
        frames |= frame_arrays(name, own.number[own.valid], own.time_ns[own.valid])
    offers, lacking = _offers(take, radars, records, contents)
    about |= {"id": take.id, "raw": take.fingerprint, "dropped": pairing.dropped} | description(
        take
    )
    whole = TakeSamples.of(
        samples, frames, offers, shared, radars=records, lacking=lacking, **about
    )
    unsettled = [not (record.source or "").startswith("walk") for record in records.values()]
    unsettled += [take.correction.trust_placement, *(own.provisional for own in channels.values())]
    detector = poses.details.get("settings", {}).get("detector", "") if poses else ""
    return _without_dropped(replace(whole, provisional=any(unsettled), by_plugin=":" in detector))


def carried_over(before: TakeSamples, take_path: Path, correction: Correction) -> TakeSamples:
    """A take of the previous dataset whose raw files are gone, with takes.csv applied afresh."""
    then = before.record
    take = rfcapture.Take(take_path, Manifest(**then.recorded or {}), correction)
    if take.scene != then.scene:
        raise InputError(
            f"takes.csv moves it to placement '{take.scene}', which cannot be checked while its "
            "files are gone. Bring them back, or exclude it."
        )
    frames, kept = dict(before.frames), np.ones(len(before.time_ns), bool)
    if (take.start_ns, take.end_ns) != (then.start_ns, then.end_ns):
        for radar, about in then.radars.items():
            half_ns = round(1e9 * about.frame_period_s / 2) * about.differenced
            midpoint_ns = before.time_ns[:, None] + before.samples[radar_path(radar, "offset_ns")]
            kept &= _within(take, midpoint_ns[:, 0] - half_ns)
            kept &= _within(take, midpoint_ns[:, -1] + half_ns + about.differenced)
            inside = _within(take, frames[radar_path(radar, "row_time_ns")])
            frames |= {
                p: v[inside] for p, v in frames.items() if p.startswith(radar_path(radar, ""))
            }
    samples = {path: values[kept] for path, values in before.samples.items()}
    return _without_dropped(
        replace(before.described(**description(take)), samples=samples, frames=frames)
    )


def _without_dropped(take: TakeSamples) -> TakeSamples:
    dropped = np.zeros(len(take.time_ns), bool)
    for start_ns, end_ns in take.record.dropped_ns:
        dropped |= (take.time_ns >= start_ns) & (take.time_ns <= end_ns)
    labels = {name: take.samples[name].copy() for name in UNKNOWN_LABELS}
    for name, values in labels.items():
        values[dropped] = UNKNOWN_LABELS[name]
    return replace(take, samples=take.samples | labels)


def description(take: rfcapture.Take) -> dict[str, Any]:
    """The part of a take's record that its manifest and takes.csv decide."""
    whole = replace(take, correction=replace(take.correction, start_ns=None, end_ns=None))
    span = dict(zip(("start_ns", "end_ns"), take.span_ns, strict=True))
    return {
        "scene": take.scene,
        "subject": take.subject,
        "activities": list(take.activities),
        "tags": list(take.tags),
        "simulated": take.simulated,
        "start_ns": take.start_ns,
        "end_ns": take.end_ns,
        "trust_placement": take.correction.trust_placement,
        "dropped_ns": [
            (span["start_ns"] + a, span["start_ns"] + b) for a, b in take.correction.drop
        ],
        # Untrimmed, so that takes.csv can still be applied when the take has been moved away.
        "recorded": take.manifest.model_dump(include={"recorded_ns", "simulated"})
        | {"subject": take.subject, "tags": list(take.tags), "activity": None}
        | {"marks": [activity.model_dump() for activity in whole.activities]}
        | span,
    }


def _within(take: rfcapture.Take, time_ns: Ints) -> Array:
    return (time_ns >= take.start_ns) & (time_ns <= take.end_ns)


def _damage_notes(take: rfcapture.Take) -> list[str]:
    if (health := take_health(take)).verdict != "damaged":
        return []
    return [f"It is damaged, and what it has is used. See: rfcapture list {health.take}"]


def _pairing(
    take: rfcapture.Take, radars: Mapping[str, Radar], poses: rfcalib.Poses | None, period_ns: int
) -> tuple[Pairing, Ints]:
    """The samples, and the time [sample] at which each one's label is taken."""
    time_ns = rfsync.time_grid(take.start_ns, take.end_ns, period_ns)
    pairing = pair_frames({name: radar.frames for name, radar in radars.items()}, time_ns)
    # A radar's frames lie up to half a period from the grid, and a person moves on meanwhile.
    late_ns = [
        r.frames.time_ns[pairing.frames[n][:, 0]] - pairing.time_ns for n, r in radars.items()
    ]
    label_ns = pairing.time_ns + np.sum(late_ns, axis=0) // len(radars)
    if poses is None:
        return pairing, label_ns
    seen = np.isfinite(_between(poses, label_ns)[2])
    reason = "no measured pose" if take.given_poses else "no camera frames"
    dropped = pairing.dropped | ({} if seen.all() else {reason: int((~seen).sum())})
    frames = {name: paired[seen] for name, paired in pairing.frames.items()}
    return Pairing(pairing.time_ns[seen], frames, dropped), label_ns[seen]


def _between(poses: rfcalib.Poses, time_ns: Ints) -> tuple[Ints, Ints, Floats]:
    longest_ns = max(_LONGEST_LABEL_STEP_NS, 3 * rfsync.median_period_ns(poses.time_ns) // 2)
    return bracket(poses.time_ns, time_ns, longest_ns)


def _labels(poses: rfcalib.Poses | None, time_ns: Ints, keypoints: int) -> dict[str, Array]:
    """`poses` are in the radar frame."""
    if poses is None:
        return unknown_labels(len(time_ns), 1, keypoints)
    before, after, weight = _between(poses, time_ns)
    rows, people = np.where(weight < 0.5, before, after), slice(len(poses.person_id))
    position_m = _interpolated_m(poses, before, after, weight)
    labels = unknown_labels(len(rows), max(1, len(poses.person_id)), keypoints)
    labels["pose"][:, people] = position_m
    labels["pose_error_m"][:, people] = poses.error_m[rows] + 0 * position_m[..., 0]
    labels["pose_views"][:, people] = poses.views[rows]
    present = np.isfinite(poses.position_m[rows]).any(axis=(2, 3))
    labels["person_id"][:, people] = np.where(present, poses.person_id, -1)
    labels["flags"][poses.bystanders[rows] > 0] = Flag.UNLABELLED_PERSON
    return labels


def _interpolated_m(poses: rfcalib.Poses, before: Ints, after: Ints, weight: Floats) -> Floats:
    """A cubic through four rows where they are known and evenly spaced, and else a line."""
    rows = np.clip([before - 1, before, after, after + 1], 0, len(poses.time_ns) - 1)
    first, start, end, last = poses.position_m[rows]
    steps_ns, share = np.diff(poses.time_ns[rows], axis=0), weight[:, None, None, None]
    even = (np.ptp(steps_ns, axis=0) < steps_ns[1] // 4)[:, None, None, None]
    bend_m = (first - 2 * start + end) * (2 - share) + (start - 2 * end + last) * (1 + share)
    return start + share * (end - start) - share * (1 - share) / 6 * even * np.nan_to_num(bend_m)


def _tilt_notes(radars: Iterable[Radar], poses: rfcalib.Poses) -> Iterator[str]:
    """Placement sees no rotation about an array's axis, and a radar's own points show it."""
    heights_m = poses.position_m[..., 2]
    for radar in radars:
        if radar.profile or not radar.radar_from_array or np.isnan(heights_m).all():
            continue
        points = radar.open().points
        points = points[(points[:, 3] != 0) & (points[:, 2] != 0)]  # those that move, with height
        found_m = radar.radar_from_array.apply(points[:, :3])[:, 2]
        if (
            len(found_m)
            and abs(off_m := np.median(found_m) - np.nanmean(heights_m)) > _MARS_HEIGHT_OFFSET_M
        ):
            yield (
                f"The points of '{radar.name}' lie {off_m:+.1f} m above the person. If the radar "
                "is tilted, give its `facing` in rig.toml before recording or importing."
            )


def _offers(
    take: rfcapture.Take,
    radars: Mapping[str, Radar],
    records: Mapping[str, RadarRecord],
    contents: Contents,
) -> tuple[list[Offer], dict[str, str]]:
    """The rows of every product that each radar gives, and why the others are lacking."""
    offers, lacking = [], {}
    for name, radar in radars.items():
        for product in contents.products.values():
            if reason := product.lacking(radar):
                lacking[product.name] = reason
                continue
            files = take.id, take.fingerprint, records[name].profile, product.revision
            inputs, source = (files, *product.inputs(radar)), _Rows(product, radar)
            shape, steps = product.shape(radar), product.steps(radar)
            offers.append(Offer.of(product, name, shape, source, *inputs, steps=steps))
    if not offers:
        reasons = " ".join(f"No {name}s: {reason}" for name, reason in lacking.items())
        raise InputError(f"it gives none of the products. {reasons} Choose other --products.")
    return offers, lacking


@dataclass(frozen=True)
class _Rows:
    product: Product
    radar: Radar

    def __call__(self, numbers: Ints) -> Iterable[Array]:
        return self.product.rows(self.radar, np.searchsorted(self.radar.frames.number, numbers))
