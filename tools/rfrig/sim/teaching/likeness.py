"""What the simulator takes over from a lab's study or dataset. Places are in the radar frame."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import rfdataset
import rfradar
from rfcapture import Study
from rfcapture.rig import RIG_FILE
from rfcore.arrays import Floats
from rfcore.errors import InputError
from rfcore.rigid import is_upright
from rfcore.skeleton import BODY, Skeleton
from rfdataset import Grid
from rfdataset.products.contents import OF_POINTS
from rfdataset.reading.dataset import Dataset
from rfdataset.scoring.selection import single_person
from rfdataset.storage.layout import TRAIN
from rfrig.sim.motion import Motion

_OF_RAW_FRAMES = ("heatmap", "presence")
_POINTS_PROFILE = "iwr6843isk-points.cfg"  # for a radar whose chirps are not known
_ANKLE_M = 0.08
_SHORTEST_S = 2.0


@dataclass(frozen=True)
class LabRadar:
    profile: rfradar.Profile
    position_m: Floats
    axis: Floats
    gives_points: bool


@dataclass(frozen=True)
class Likeness:
    radars: dict[str, LabRadar]
    middle_m: Floats  # [xyz] on the floor, where the people are
    products: list[str]
    grid: Grid = field(default_factory=Grid)
    skeleton: Skeleton = BODY
    motions: list[Motion] = field(default_factory=list)  # of the training split, about `middle_m`

    @classmethod
    def of(cls, path: Path) -> Likeness:
        if not (path / RIG_FILE).is_file():
            return _of_dataset(rfdataset.open(path, TRAIN))
        study = Study(path.resolve())
        built = study.dataset_path.exists()
        return _of_dataset(rfdataset.open(study.dataset_path, TRAIN)) if built else _of_rig(study)


def _of_rig(study: Study) -> Likeness:
    entries = study.rig.radars
    places = {n: (r.position_m, r.axis) for n, r in entries.items() if r.position_m and r.axis}
    if not entries or len(places) < len(entries) or is_upright(next(iter(places.values()))[1]):
        raise InputError(
            f"{study.root} has no dataset, so its {RIG_FILE} must give every radar's position_m "
            "and axis, the first one level. Fill them in, or run `rfdataset build`."
        )
    first_m, (x, y, _) = map(np.array, next(iter(places.values())))
    turn = Rotation.from_euler("z", -np.arctan2(y, x))
    if turn.apply(-first_m)[1] < 0:
        turn = Rotation.from_euler("z", np.pi) * turn
    radars = {}
    for name, (position_m, axis) in places.items():
        entry, turned = entries[name], turn.apply(axis)
        radars[name] = LabRadar(
            rfradar.load_profile(entry.config, entry.board),
            turn.apply(position_m - first_m * [1, 1, 0]),
            turned * np.sign(max(turned, key=abs)),
            entry.driver == "uart",
        )
    points = any(radar.gives_points for radar in radars.values())
    middle_m = turn.apply(-first_m * [1, 1, 0])
    return Likeness(radars, middle_m, list(OF_POINTS if points else _OF_RAW_FRAMES))


def _of_dataset(data: Dataset) -> Likeness:
    samples, _ = single_person(data)
    body_m = BODY.pick(samples.pose_m, data.skeleton.keypoints)
    if not (whole := np.isfinite(body_m).all(axis=(1, 2))).any():
        raise InputError(
            f"No training sample of {data.path} has a whole pose, so it is not known where people "
            "stand. Label a take first, or give a study that has no dataset yet."
        )
    middle_m = np.median(body_m[whole].mean(axis=1), axis=0)
    middle_m[2] = np.median(body_m[whole][..., 2].min(axis=1)) - _ANKLE_M
    samples, period_ns = samples[np.flatnonzero(whole)], data.attrs["sample_period_ns"]
    begins = (np.diff(samples.take) != 0) | (np.diff(samples.time_ns) > 3 * period_ns)
    motions = []
    for rows in np.split(np.arange(len(samples)), np.flatnonzero(begins) + 1):
        time_s = (samples.time_ns[rows] - samples.time_ns[rows[0]]) / 1e9
        if time_s[-1] >= _SHORTEST_S:
            flat = np.nan_to_num(samples.pose_m[rows] - middle_m).reshape(len(rows), -1)
            even_s = np.arange(0, time_s[-1], period_ns / 1e9)
            even = np.stack([np.interp(even_s, time_s, column) for column in flat.T], axis=1)
            motions.append(Motion(even.reshape(len(even), -1, 3), 1e9 / period_ns))
    by_sample = {a["product"] for p, a in data.attrs["row_arrays"].items() if "/" not in p}
    products = [name for name in data.attrs["products"] if name in by_sample or ":" in name]
    radars = {name: _lab_radar(data, name, products) for name in data.radars}
    grid = Grid.from_dict(data.attrs["grid"])
    return Likeness(radars, middle_m, products, grid, data.skeleton, motions)


def _lab_radar(data: Dataset, name: str, products: list[str]) -> LabRadar:
    records = [data.takes[take].radars[name] for take in np.unique(data.array("take")[data.rows])]
    placed = [[r.position_m, r.axis] for r in records if r.position_m is not None]
    position_m, axis = np.median(np.array(placed or [[[0, 0, 0], [1, 0, 0]]]), axis=0)
    if key := records[0].profile:
        profile = rfradar.Profile.from_dict(data.attrs["profiles"][key] | {"measured_gain": []})
    elif products == list(OF_POINTS):
        profile = rfradar.load_profile(rfradar.PROFILES_DIR / _POINTS_PROFILE)
    else:
        raise InputError(f"{data.path} does not hold the chirp profile of '{name}'. Give a study.")
    return LabRadar(profile, position_m, axis / np.linalg.norm(axis), not key)
