"""Writing a dataset in HIBER's folder layout, for code that was written for HIBER."""

from __future__ import annotations

import os
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.disk import check_room
from rfcore.errors import InputError
from rfcore.files import visible, write_json
from rfcore.progress import progress
from rfcore.skeleton import BODY
from rfcore.tables import write_table
from rfdataset.exchange import hiber_layout as hiber
from rfdataset.reading import dataset as reader
from rfdataset.storage.layout import LAGS, TEST, TRAIN, VALIDATION, Grid, to_magnitude
from rfdataset.storage.records import StoredTake
from rfdataset.storage.staging import staging_for

_SAMPLE_BYTES = 2 * (8 * LAGS * hiber.ROWS * hiber.COLUMNS + 4096) + 4096
_LOADER_SPLITS = {"Train": TRAIN, "Val": VALIDATION, "Test": TEST}


def export_hiber(dataset: str | os.PathLike[str], output: str | os.PathLike[str]) -> int:
    """Write HIBER's layout: groups for each take and split, and the files that list them.

    Args:
        dataset: The folder of a dataset with two radars and the default grid.
        output: The folder to write.

    Returns:
        The number of samples.

    Examples:
        >>> rfdataset.export_hiber("dataset.zarr", "hiber-layout")
    """
    data, output = reader.open(dataset), Path(output)
    grid = Grid.from_dict(data.attrs["grid"])
    if len(data.heatmap_fields) != 2 or grid != hiber.GRID:
        raise InputError(
            f"HIBER's layout needs the heatmaps of two radars on {hiber.GRID}. {data.path} has "
            f"{len(data.heatmap_fields)} on {grid}. Build it on that grid, or export HDF5."
        )
    if output.exists() and (output.is_file() or visible(output)):
        raise InputError(f"{output} exists and is not an empty folder. Choose another --output.")
    check_room(output, len(data) * _SAMPLE_BYTES)
    with staging_for(output) as staging, progress("Writing HIBER", len(data)) as advance:
        try:
            _write(data, staging.next, advance)
        except BaseException:
            shutil.rmtree(staging.folder, ignore_errors=True)
            raise
        staging.publish()
    return len(data)


def _write(data: reader.Dataset, root: Path, advance: Any) -> None:
    records, take, split = data.takes, data.array("take"), data.array("split")
    scenes = list(dict.fromkeys(record.scene for record in records))
    groups: Counter[int] = Counter()
    listing = []
    edges = np.flatnonzero(np.diff(take) | np.diff(split)) + 1
    members: dict[tuple[str, str], list[str]] = defaultdict(list)
    stretches = np.split(np.arange(len(data)), edges)
    for rows in (part for one in stretches for part in _in_groups(one)):
        record = records[take[rows[0]]]
        environment = scenes.index(record.scene) % len(hiber.ENVIRONMENTS) + 1
        groups[environment] += 1
        category, group = _category(record), f"{environment:02d}_{groups[environment]:02d}"
        _write_group(data, rows, record, root / category, group, hiber.ENVIRONMENTS[environment])
        about = [data.attrs["split_names"][split[rows[0]]], record.id, record.subject or ""]
        members[about[0], category].append(group)
        listing += [
            [
                category,
                group,
                f"{n:04d}",
                *about,
                data.array("time_ns")[row],
                data.array("flags")[row],
            ]
            for n, row in enumerate(rows)
        ]
        advance(len(rows))
    header = ["category", "group", "frame", "split", "take", "subject", "time_ns", "flags"]
    write_table(root / hiber.LISTING, header, listing)
    for test in dict.fromkeys([TEST, *data.attrs["split_names"]]).keys() - {TRAIN, VALIDATION}:
        lists = {
            key: {category: members[name, category] for category in hiber.CATEGORY_TAGS}
            for key, name in (_LOADER_SPLITS | {"Test": test}).items()
        }
        write_json(root / ("splits.json" if test == TEST else f"splits-{test}.json"), lists)
    if any(record.simulated for record in records):
        (root / hiber.SIMULATED_MARK).write_text("Some or all of this data is simulated.\n")


def _in_groups(rows: Ints) -> list[Ints]:
    """Equal parts, so that all of a take's samples are repeated about as often."""
    return np.array_split(rows, -(-len(rows) // hiber.GROUP_FRAMES))


def _category(record: StoredTake) -> str:
    if record.labels is None:
        return "DARK"  # HIBER's only category without poses
    tags = {tag.casefold() for tag in record.tags}
    if "occluded" in tags:
        return "OCCLUSION"
    return "MULTI" if record.people > 1 else "ACTION" if "action" in tags else "WALK"


def _write_group(
    data: reader.Dataset,
    rows: Ints,
    record: StoredTake,
    category: Path,
    group: str,
    environment: hiber.Environment,
) -> None:
    pose_m = BODY.pick(
        data.array("pose")[rows, : record.people].astype(float), data.skeleton.keypoints
    )[np.arange(hiber.GROUP_FRAMES) % len(rows)]
    notes = category / "ANNOTATIONS"
    for ours, field, radar in zip(data.radars, data.heatmap_fields, hiber.RADARS, strict=True):
        folder = hiber.heatmap_folder(category, radar, group)
        for number, row in enumerate(rows):
            maps = to_magnitude(data.store.read(field, row[None], check=True)[0])
            _save(folder / f"{number:04d}.npy", environment.move(radar, maps, to_hiber=True))
        _fill_up(folder, len(rows))
        if record.labels:
            cells = environment.cells(radar, record.radars[ours].to_heatmap(pose_m))
            corners = [
                reduce(cells[..., ::-1], axis=2) for reduce in (np.fmin.reduce, np.fmax.reduce)
            ]
            file = notes / "BOUNDINGBOX" / radar.upper() / f"{group}.npy"
            _save(file, np.concatenate(corners, axis=-1))
    # The loader always opens these two, which need HIBER's own camera.
    _save(notes / "SILHOUETTE" / group / "0000.npy", np.zeros((0, *hiber.PICTURE_SHAPE)), bool)
    _fill_up(notes / "SILHOUETTE" / group, 1)
    if record.labels:
        _save(notes / "2DPOSE" / f"{group}.npy", np.full((*pose_m.shape[:-1], 2), np.nan))
        _save(
            hiber.pose_file(category, group), environment.radar_from_world.inverse().apply(pose_m)
        )


def _fill_up(folder: Path, count: int) -> None:
    """Repeat the first `count` files until the group is full."""
    for number in range(count, hiber.GROUP_FRAMES):
        source, target = (folder / f"{n:04d}.npy" for n in (number % count, number))
        try:
            target.hardlink_to(source)
        except OSError:  # exFAT has no links
            shutil.copyfile(source, target)


def _save(file: Path, values: Floats, dtype: type = np.float64) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    np.save(file, values.astype(dtype, copy=False))
