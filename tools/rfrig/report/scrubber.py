"""The clips that a report can be scrubbed through: skeletons, heatmaps and time-Doppler planes."""

import math
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from rfcore.arrays import Ints
from rfdataset import Dataset
from rfdataset.storage.layout import radar_path
from rfdataset.storage.records import StoredTake
from rfrig.report.charts import rounded
from rfrig.review.stored import StoredSamples
from rfrig.review.views import TakeView, flag_names
from rfrig.web.pictures import heat_picture, moving_plane_db

MAX_CLIPS = 8
MAX_SAMPLES = 600  # of all clips together
MAX_PICTURE_BYTES = 8_000_000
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
    stored = StoredSamples(data)
    return {records[row].id: _stored_clip(stored, records[row], len(chosen)) for row in chosen}


def recorded_clip(view: TakeView) -> dict[str, Any] | None:
    """Of a take that no dataset would hold; None if it has neither poses nor echoes."""
    samples = np.arange(len(view.time_ns))
    clip = _clip(view, samples[:: 1 + len(samples) // (MAX_SAMPLES + 1)], 1)[0] | {"refused": True}
    return clip if clip["maps"] or np.isfinite(view.pose_m).any() else None


def _stored_clip(stored: StoredSamples, record: StoredTake, clip_count: int) -> dict[str, Any]:
    data, view, length = stored.data, stored.view(record.id), MAX_SAMPLES // clip_count
    samples = np.flatnonzero(view.number >= 0)
    if clip_count == 1:
        samples = samples[:: math.ceil(len(samples) / length)]
    samples = samples[max(len(samples) - length, 0) // 2 :][:length]
    clip, kept = _clip(view, samples, clip_count)
    labels = data.read(view.number[kept], ["split", "activity"])
    for words, split, activity in zip(clip["captions"], *labels.values(), strict=True):
        words[:0] = [data.attrs["activity_names"][activity]] if activity >= 0 else []
        words[:0] = [data.attrs["split_names"][split]] * (len(data.takes) > 1)
    if data.has_cubes:
        clip["plane"] = _plane(data, record, view.number[samples], view.zero_ns)
    return clip


def _clip(view: TakeView, samples: Ints, clip_count: int) -> tuple[dict[str, Any], Ints]:
    """The clip, and those of `samples` that it has room for."""
    pictures = [[echoes.picture(sample) for sample in samples] for echoes in view.echoes]
    # Noise makes large pictures, so such a clip keeps fewer.
    step = 1 + clip_count * sum(map(len, filter(None, chain(*pictures)))) // MAX_PICTURE_BYTES
    kept = samples[::step]
    maps = [
        {
            "name": echoes.name,
            "axes": echoes.axes,
            "spans_m": echoes.spans_m,
            "points_m": rounded(echoes.drawn(echoes.place(view.pose_m[kept])), 2),
            "pictures": own[::step],
        }
        for echoes, own in zip(view.echoes, pictures, strict=True)
        if any(own)
    ]
    clip = {
        "time_s": rounded(view.time_s[kept], 2),
        "of": len(view.time_ns),
        "note": view.note,
        "captions": list(map(flag_names, view.flags[kept])),
        "pose_m": rounded(view.pose_m[kept], 2),
        "maps": maps,
    }
    return clip, kept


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
