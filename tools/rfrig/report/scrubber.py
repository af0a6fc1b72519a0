"""The clips that a report can be scrubbed through: skeletons, heatmaps and time-Doppler planes."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.rigid import is_upright
from rfdataset import Dataset, Flag, Grid
from rfdataset.storage.layout import radar_path
from rfdataset.storage.records import RadarRecord, StoredTake
from rfrig.report.charts import rounded
from rfrig.web.pictures import heat_picture, moving_plane_db

Record = Mapping[str, Any]

MAX_CLIPS = 8
MAX_SAMPLES = 600  # of all clips together
MAX_PICTURE_BYTES = 8_000_000
_SIDE_CELLS = 256  # a finer grid is shown coarser
_PLANE_FRAMES = 1200
_PLANE_CELLS = 20_000_000


def clips(data: Dataset, first: list[str]) -> dict[str, dict[str, Any]]:
    """By take: a few of each split in turn, after up to two of `first`. A lone take comes whole."""
    records = data.takes
    by_split = [
        [row for row, record in enumerate(records) if split in record.samples]
        for split in data.attrs["split_names"]
    ]
    spread = (rows[:: math.ceil(len(rows) / MAX_CLIPS)] for rows in by_split if rows)
    wanted = [row for row, r in enumerate(records) if r.id in first and r.samples][:2]
    in_turn = (row for row in chain(*zip_longest(*spread)) if row is not None)
    chosen = list(dict.fromkeys(chain(wanted, in_turn)))[:MAX_CLIPS]
    found, length = {}, MAX_SAMPLES // len(chosen)
    for row in chosen:
        samples = np.flatnonzero(data.array("take") == row)
        if len(chosen) == 1:
            samples = samples[:: math.ceil(len(samples) / length)]
        samples = samples[max(len(samples) - length, 0) // 2 :][:length]
        found[records[row].id] = _clip(data, records[row], samples, len(chosen))
    return found


def _clip(data: Dataset, record: StoredTake, samples: Ints, clip_count: int) -> dict[str, Any]:
    shown = {a["radar"]: p for p, a in data.attrs["row_arrays"].items() if a["product"] == "points"}
    shown |= {
        a["radar"]: p for p, a in data.attrs["row_arrays"].items() if a["product"] == "heatmap"
    }
    radars = {name: radar for name, radar in record.radars.items() if name in shown}
    pictures = {n: list(_pictures(data, shown[n], n, r, samples)) for n, r in radars.items()}
    # Noise makes large pictures, so such a clip keeps fewer.
    step = 1 + clip_count * sum(map(len, chain(*pictures.values()))) // MAX_PICTURE_BYTES
    origin_ns = (record.recorded or {}).get("start_ns", 0)
    labels = data.read(samples[::step], ["pose", "time_ns", "flags", "activity", "split"])
    spans_m = [data.attrs["grid"]["across_m"], data.attrs["grid"]["depth_m"]]
    maps = []
    for name, radar in radars.items():
        order = slice(None, None, -1 if _stands_upright(name, radar) else 1)
        points_m = _seen_by(radar, labels["pose"])[..., ::-1]
        maps.append(
            {
                "name": name,
                "axes": ["along the array (m)", "depth (m)"][order],
                "spans_m": spans_m[order],
                "points_m": rounded(points_m[..., order], 2),
                "pictures": pictures[name][::step],
            }
        )
    return {
        "time_s": rounded((labels["time_ns"] - origin_ns) / 1e9, 2),
        "captions": list(_captions(data, labels)),
        "pose_m": rounded(labels["pose"], 2),
        "maps": maps,
        "plane": _plane(data, record, samples, origin_ns) if data.has_cubes else None,
    }


def _stands_upright(name: str, radar: RadarRecord) -> bool:
    return is_upright(radar.axis) if radar.axis else name == "vertical"


def _seen_by(radar: RadarRecord, points_m: Floats) -> Floats:
    """[..., (depth, across)]. A radar that is not placed is taken to look along y."""
    return radar.to_heatmap(points_m) if radar.position_m else points_m[..., [1, 0]]


def _pictures(
    data: Dataset, path: str, name: str, radar: RadarRecord, samples: Ints
) -> Iterator[str]:
    for sample in samples:
        maps_db: Floats = data.read(sample, [path])[path]
        if maps_db.ndim == 2:  # points
            grid = Grid.from_dict(data.attrs["grid"])
            cells_m = _seen_by(radar, maps_db[np.isfinite(maps_db[:, 0]), :3])
            count, _ = np.histogramdd(cells_m, grid.shape, (grid.depth_m, grid.across_m))
            maps_db = 10 * np.log10(count[None] + 1e-4)
        step = math.ceil(max(maps_db.shape) / _SIDE_CELLS)
        image_db = maps_db[:, ::step, ::step].astype(np.float32).max(axis=0)
        yield heat_picture(image_db.T if _stands_upright(name, radar) else image_db)


def _captions(data: Dataset, labels: Record) -> Iterator[str]:
    for split, activity, flags in zip(
        labels["split"], labels["activity"], labels["flags"], strict=True
    ):
        words = [data.attrs["split_names"][split]] * (len(data.takes) > 1)
        words += [data.attrs["activity_names"][activity]] if activity >= 0 else []
        words += [str(flag.name).lower().replace("_", " ") for flag in Flag(int(flags))]
        yield ", ".join(words)


def _plane(
    data: Dataset, record: StoredTake, samples: Ints, origin_ns: int
) -> dict[str, Any] | None:
    """The first radar's time-Doppler plane under the clip. Dropped frames are grey."""
    radar, path = data.radars[0], radar_path(data.radars[0], "range_doppler")
    index = data.array(radar_path(radar, "frame_index"))[samples]
    if index.min() < 0:
        return None
    rows = np.arange(index.min(), index.max() + 1)
    numbers = data.array(radar_path(radar, "row_number"))[rows]
    most = min(_PLANE_FRAMES, _PLANE_CELLS // math.prod(data.store.shape(path)[1:]))
    columns = np.arange(numbers[0], numbers[-1] + 1, 1 + np.ptp(numbers) // most)
    found = np.searchsorted(numbers, columns)
    there = numbers[found] == columns
    plane_db = np.full((len(columns), data.store.shape(path)[2]), np.nan)
    plane_db[there] = moving_plane_db(data.store.read(path, rows[found[there]]).astype(np.float32))
    time_s = (data.array(radar_path(radar, "row_time_ns"))[rows[[0, -1]]] - origin_ns) / 1e9
    rows_per_bin = math.ceil(128 / plane_db.shape[1])  # or else JPEG would blur the bins
    half_s = record.radars[radar].frame_period_s / 2
    low, step = record.rows[path].steps["doppler"]
    return {
        "picture": heat_picture(plane_db.T.repeat(rows_per_bin, axis=0)),
        "spans": [
            [time_s[0] - half_s, time_s[1] + half_s],
            [low - step / 2, low + step * (plane_db.shape[1] - 0.5)],
        ],
    }
