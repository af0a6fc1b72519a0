"""A take's radars as products read them, and as the table of takes describes them."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import rfcalib
import rfcapture
from rfcore.arrays import Bools, Floats
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfcore.rigid import Rigid
from rfdataset.preprocessing import RadarFrames
from rfdataset.products.product import Radar
from rfdataset.storage.records import RadarRecord
from rfradar.raw.plausibility import MIRRORED, leakage_is_mirrored, mirror_notes, range_power


def take_radar(
    take: rfcapture.Take,
    name: str,
    placement: rfcalib.Placement | None,
    valid: Bools,
    channels: rfcalib.Channels | None = None,
) -> Radar:
    """`valid` [frame] is that of its stream."""
    stream, offset_ns, radar_from_array = take.radars[name], 0, None
    if placement:
        placed = placement.radars[name]
        world_from_array = placed.world_from_array(_facing(take, name, placement))
        offset_ns = placed.time_offset_ns
        radar_from_array = placement.radar_from_world @ world_from_array
    profile = take.raw_radars[name].profile if name in take.raw_radars else None
    frames = RadarFrames(
        stream.time_ns + offset_ns,
        stream.frame_number,
        valid,
        stream.period_ns,
        differenced=profile is not None,
    ).between(take.start_ns, take.end_ns)
    bare = rfcapture.Take(take.path, take.manifest)  # without what it has cached, to travel light
    channels = channels or rfcalib.Channels()
    opening = partial(_open, bare, name, valid, channels.calibration)
    return Radar(name, opening, profile, frames, radar_from_array, channels.fingerprint)


def _open(take: rfcapture.Take, name: str, valid: Bools, calibration: Any) -> object:
    if name in take.raw_radars:
        return take.raw_radars[name].open(valid, calibration)
    return take.radars[name].open()


def _facing(take: rfcapture.Take, name: str, placement: rfcalib.Placement) -> Floats:
    """The boresight in the world frame: as rig.toml says, or else level and towards the people."""
    placed, entry = placement.radars[name], take.rig.radars.get(name)
    if entry and entry.facing and np.linalg.norm(np.cross(entry.facing, placed.axis)) > 0.5:
        return np.array(entry.facing)
    to_origin_m = -placed.position_m * [1, 1, 0]
    forward = placement.radar_from_world.rotation[1]
    if placed.is_vertical:
        return to_origin_m if np.linalg.norm(to_origin_m) > 1 else forward
    level = np.cross([0, 0, 1], placed.axis)
    return level * np.sign(level @ (forward if abs(level @ forward) > 0.5 else to_origin_m) + 1e-9)


def known_valid(
    stream: rfcapture.RadarStream | rfcapture.PointStream, before: RadarRecord | None
) -> Bools:
    """[frame]. Finding out means reading all through the files, so it is done once."""
    if before is None or before.invalid_runs is None:
        return stream.valid
    valid = np.ones(len(stream), bool)
    for start, stop in before.invalid_runs:
        valid[start:stop] = False
    return valid


def refuse_exchanged_iq(radar: Radar, placement: rfcalib.Placement | None) -> None:
    """Echoes that lie on the labels settle it. Otherwise the room's own echo is asked."""
    if radar.profile is None or radar.profile.real or not radar.frames.valid.any():
        return
    if placement is None or radar.name in placement.unchecked:
        power = range_power(radar.open().read(int(radar.frames.valid.argmax()), slice(1)))
        if leakage_is_mirrored(power) or mirror_notes(power):
            raise InputError(
                f"in radar '{radar.name}', {MIRRORED}. Import it again with another --iq-order."
            )


def radar_record(
    radar: Radar, valid: Bools, placement: rfcalib.Placement | None, channels: rfcalib.Channels
) -> RadarRecord:
    placed: dict[str, Any] = {}
    if placement and (mounting := radar.radar_from_array):
        placed = placement.radars[radar.name].to_dict() | _mounting(mounting, radar.mirrored)
        placed["checked"] = radar.name not in placement.unchecked
    runs = np.flatnonzero(np.diff(~valid, prepend=False, append=False)).reshape(-1, 2)
    return RadarRecord(
        frame_period_s=radar.profile.frame_period_s
        if radar.profile
        else radar.frames.period_ns / 1e9,
        profile=fingerprint(radar.profile.to_dict()) if radar.profile else None,
        differenced=radar.frames.differenced,
        valid_frames=int(valid.sum()),
        invalid_runs=runs.tolist(),
        coherence=channels.coherence,
        channels_from=channels.source,
        **placed,
    )


def _mounting(radar_from_array: Rigid, mirrored: bool) -> dict[str, object]:
    axis = radar_from_array.rotation[:, 0]
    return {
        "position_m": radar_from_array.translation_m.tolist(),
        "axis": (-axis if mirrored else axis).tolist(),
        "mirrored": mirrored,
    }
