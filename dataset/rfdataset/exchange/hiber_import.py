"""Reading the HIBER dataset, whose layout is known from its documentation and loaders alone."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.files import visible
from rfcore.progress import track
from rfcore.skeleton import KEYPOINTS
from rfcore.tables import read_table
from rfdataset.exchange import hiber_layout as hiber
from rfdataset.exchange.hiber_splits import LEAK, published_split
from rfdataset.exchange.published import fixed_plan, is_published
from rfdataset.products.contents import Contents
from rfdataset.products.heatmaps import Heatmaps
from rfdataset.splits.plan import SplitRules
from rfdataset.storage.layout import LAGS, to_decibels
from rfdataset.writing.assembly import assembling
from rfdataset.writing.outcome import BuildReport
from rfdataset.writing.samples import Offer, TakeSamples, evenly_timed, known_labels, unknown_labels
from rfdataset.writing.workers import Workers
from rfradar.dsp.scales import FLOOR_DB

MAX_REACH_M = 2.0  # a joint farther than this from the middle of its body is a failed triangulation
_CONTENTS = Contents.of([Heatmaps], hiber.GRID, decibel_reference="1 in HIBER's files")


def import_hiber(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    split: SplitRules | str | None = None,
    *,
    resplit: bool = False,
    workers: int | None = None,
    announce: Callable[[str], object] | None = None,
) -> BuildReport:
    """Import the folder that holds `WALK`, `MULTI` and so on, or one of those.

    `split` may be "published", for the lists of HIBER's own loader.

    Args:
        folder: HIBER's files.
        output: The dataset to write.
        split: The rules of the split.
        resplit: Forget the stored split.
        workers: The number of processes; by default one a core.
        announce: Called with each line that the command would print before the long work.

    Returns:
        The build's report.

    Examples:
        >>> rfdataset.import_hiber("HIBER", "hiber.zarr", "published")
    """
    folder, output = Path(folder).resolve(), Path(output)
    rules = split if isinstance(split, SplitRules) else SplitRules(split)
    published = is_published(rules)
    groups = [
        (category, group.name)
        for category in (folder, *sorted(folder.iterdir()))
        if category.name.upper() in hiber.CATEGORY_TAGS
        for group in filter(
            Path.is_dir, visible(hiber.heatmap_folder(category, hiber.RADARS[0], ""))
        )
    ]
    if not groups:
        raise InputError(
            f"{folder} has no WALK/HORIZONTAL_HEATMAPS/01_01 or the like. "
            f"Name the folder that holds {', '.join(hiber.CATEGORY_TAGS)}."
        )
    exported = _exported_counts(groups[0][0].parent)
    if published and exported:
        raise InputError(
            f"{folder} is an export of rfrig, and HIBER's split is not for its groups."
        )
    with assembling(output, "HIBER", Workers(workers), announce) as assembly:
        takes = []
        for category, group in track(groups, "Listing HIBER", len(groups)):
            take_id = f"{category.name.upper()}/{group}"
            try:
                takes.append(_take(take_id, category, group, exported[take_id]))
            except InputError as error:
                assembly.report.failed[take_id] = str(error)
        if published:
            plan = fixed_plan(takes, {take.id: published_split(take.id) for take in takes})
            rules, assembly.split_leak = SplitRules(), LEAK
        else:
            plan = assembly.stored_plan(output.with_suffix(".splits.toml"), resplit)
        if plan.unit is None:
            plan.rules = replace(plan.rules, test_tags=("dark", "occluded"))
        assembly.run(takes, _CONTENTS, plan, rules)
    return assembly.report


def _exported_counts(root: Path) -> Counter[str]:
    """By take, the samples that an export of ours has before their repeats begin."""
    if not (listing := root / hiber.LISTING).is_file():
        return Counter()
    rows = read_table(listing, ["category", "group"]).rows
    return Counter(f"{row['category']}/{row['group']}" for row in rows)


@dataclass(frozen=True)
class _Heatmaps:
    folder: Path
    radar: str
    environment: hiber.Environment

    def __call__(self, numbers: Ints) -> Iterator[Floats]:
        for number in numbers:
            maps = np.abs(_maps(self.folder / f"{number // LAGS:04d}.npy"))
            yield to_decibels(self.environment.move(self.radar, maps, to_hiber=False))


def _take(take_id: str, category: Path, group: str, exported: int) -> TakeSamples:
    match = re.fullmatch(r"(\d\d)_\d\d+", group)
    if not match or int(match[1]) not in hiber.ENVIRONMENTS:
        raise InputError("a group is named EE_GG, with an environment EE from 01 to 10.")
    environment, tag = hiber.ENVIRONMENTS[int(match[1])], hiber.CATEGORY_TAGS[category.name.upper()]
    notes: list[str] = []
    folders = {radar: hiber.heatmap_folder(category, radar, group) for radar in hiber.RADARS}
    files = {radar: sorted(folder.glob("[0-9]*.npy")) for radar, folder in folders.items()}
    count = max(1, *map(len, files.values()))
    for radar, found in files.items():
        if [file.name for file in found] != [f"{number:04d}.npy" for number in range(count)]:
            raise InputError(
                f"{folders[radar]} has {len(found)} heatmaps; 0000.npy to {count - 1:04d}.npy "
                "are needed, with none missing."
            )
    kept = min(count, exported or count)
    if tag == "dark":
        labels = unknown_labels(kept)
    else:
        pose_m = _poses(hiber.pose_file(category, group), count, environment, notes)
        labels = known_labels(pose_m[:kept])
    radars, offers = {}, []
    for (radar, folder), axis in zip(folders.items(), ([1, 0, 0], [0, 0, 1]), strict=True):
        radars[radar] = {"position_m": [0, 0, hiber.RADAR_HEIGHT_M], "axis": axis}
        first = _maps(files[radar][0])
        if 0 < np.median(np.abs(first)) < 10 ** (FLOOR_DB / 20):
            raise InputError(f"most of {files[radar][0]} is under {FLOOR_DB:g} dB. Scale it up.")
        if first.min() < 0:
            notes.append(f"{radar} heatmaps hold negative values; the sign is dropped.")
        stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, files[radar])]
        source = _Heatmaps(folder, radar, environment)
        product, shape = _CONTENTS.products[Heatmaps.name], (LAGS, *hiber.GRID.shape)
        offers.append(Offer.of(product, radar, shape, source, take_id, stamps))
    samples, frames = evenly_timed(kept, hiber.RADARS)
    return TakeSamples.of(
        labels | samples,
        frames,
        offers,
        id=take_id,
        scene=f"env{match[1]}",
        tags=[tag],
        simulated=(category.parent / hiber.SIMULATED_MARK).exists(),
        labels=None if tag == "dark" else "HIBER",
        radars=radars,
        notes=notes,
    )


def _load(file: Path) -> Floats:
    try:
        values = np.load(file, mmap_mode="r")  # so that a wrong header allocates nothing
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"cannot read {file}: {error}") from error
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
        raise InputError(f"{file} does not hold an array of real floating-point numbers.")
    return values


def _maps(file: Path) -> Floats:
    maps, shape = _load(file), hiber.GRID.shape
    if maps.shape == (*shape, LAGS):  # as in early downloads
        maps = np.moveaxis(maps, -1, 0)
    if maps.shape != (LAGS, *shape):
        raise InputError(f"{file} has shape {maps.shape}; {(LAGS, *shape)} is needed.")
    if not np.isfinite(maps).all():
        raise InputError(f"{file} holds NaN or infinity.")
    return np.asarray(maps)


def _poses(file: Path, count: int, environment: hiber.Environment, notes: list[str]) -> Floats:
    world_m = _load(file)
    if world_m.ndim != 4 or (len(world_m), *world_m.shape[2:]) != (count, len(KEYPOINTS), 3):
        raise InputError(f"{file} has shape {world_m.shape}; ({count}, people, 14, 3) is needed.")
    pose_m = environment.radar_from_world.apply(np.asarray(world_m))
    middle_m = np.ma.median(np.ma.masked_invalid(pose_m), axis=2, keepdims=True).filled(np.nan)
    if (stray := np.linalg.norm(pose_m - middle_m, axis=-1) > MAX_REACH_M).any():
        pose_m[stray] = np.nan
        notes.append(f"{stray.sum()} joints far from their body were made NaN.")
    known_m = middle_m[np.isfinite(middle_m).all(axis=-1)]
    inside = ((known_m > [-7, 0, -0.5]) & (known_m < [7, 9, 2.5])).all(axis=-1)
    if len(known_m) and inside.mean() < 0.5:
        raise InputError(
            f"the people of {file} stand near {np.median(known_m, axis=0).round(1).tolist()} m "
            "in the radar frame, outside the heatmaps: the file is not in HIBER's world frame."
        )
    order = _steady_order(middle_m[:, :, 0])
    if trades := int(np.diff(order, axis=0).any(axis=1).sum()):
        notes.append(f"people trade slots {trades} times in the file, and were paired by position.")
    return np.take_along_axis(pose_m, order[..., None, None], axis=1)


def _steady_order(middle_m: Floats) -> Ints:
    """[frame, person]: which slot of [frame, slot, xyz] is nearest to where each was last."""
    order = np.empty(middle_m.shape[:2], int)
    last_m = middle_m[0]
    for frame, now_m in enumerate(middle_m):
        apart_m = np.linalg.norm(last_m[:, None] - now_m, axis=-1)
        # Where nothing decides, the file's own order holds.
        cost = np.nan_to_num(apart_m, nan=MAX_REACH_M) - 1e-6 * np.eye(len(now_m))
        order[frame] = linear_sum_assignment(cost)[1]
        last_m = np.where(np.isnan(now_m[order[frame]]), last_m, now_m[order[frame]])
    return order
