"""Reading MARS (An and Ogras, 2021): an IWR1443's points at 10 Hz, with Kinect poses."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from rfcapture.importing.point_tables import read_point_table
from rfcapture.importing.poses.stream import PoseOptions, read_poses
from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.progress import track
from rfcore.skeleton import Skeleton
from rfdataset.exchange.published import fixed_plan, is_published
from rfdataset.products.contents import Contents
from rfdataset.products.points import Points, padded
from rfdataset.splits.plan import SplitRules
from rfdataset.storage.layout import LAGS, TEST, TRAIN, VALIDATION
from rfdataset.writing.assembly import assembling
from rfdataset.writing.outcome import BuildReport
from rfdataset.writing.samples import Offer, TakeSamples, frame_arrays, known_labels, pairing_arrays
from rfdataset.writing.workers import Workers
from rfsync import SAMPLE_PERIOD_NS

_LIMBS = [
    [f"{part}{side}" for part in parts]
    for parts in (("Shoulder", "Elbow", "Wrist"), ("Hip", "Knee", "Ankle", "Foot"))
    for side in ("Left", "Right")
]
_CHAINS = [
    ["SpineBase", "SpineMid", "SpineShoulder", "Neck", "Head"],
    *(["SpineShoulder", *arm] for arm in _LIMBS[:2]),
    *(["SpineBase", *leg] for leg in _LIMBS[2:]),
]
SKELETON = Skeleton.of(
    [
        "SpineBase",
        "SpineMid",
        "Neck",
        "Head",
        *(j for limb in _LIMBS for j in limb),
        "SpineShoulder",
    ],
    [bone for chain in _CHAINS for bone in pairwise(chain)],
)
"""The paper's 19 joints, in its order: Kinect's 25 without the hands."""
_PARTS = {"train": TRAIN, "validate": VALIDATION, "test": TEST}  # of each recording, in time
_RADAR, _MOST_POINTS = "radar", 64
_NEXT_RECORDING_FRAMES = 100  # within a recording numbers step by up to 16, and between by over 700
_LEAK = "MARS's published split has every person and every recording on both sides"


def import_mars(
    folder: str | os.PathLike[str],
    output: str | os.PathLike[str],
    split: SplitRules | str | None = None,
    *,
    resplit: bool = False,
    workers: int | None = None,
    announce: Callable[[str], object] | None = None,
) -> BuildReport:
    """Import the release's `timesplit` files. `split` may be "published"; by default, subjects.

    Args:
        folder: A clone of the MARS repository.
        output: The dataset to write.
        split: The rules of the split.
        resplit: Forget the stored split.
        workers: The number of processes; by default one a core.
        announce: Called with each line that the command would print before the long work.

    Returns:
        The build's report.

    Examples:
        >>> rfdataset.import_mars("MARS", "mars.zarr", "published")
    """
    folder, output = Path(folder), Path(output)
    rules = split if isinstance(split, SplitRules) else SplitRules(split)
    published = is_published(rules)
    subjects = _subject_folders(folder)
    with assembling(output, "MARS", Workers(1), announce) as assembly:
        if not published:
            plan = assembly.stored_plan(output.with_suffix(".splits.toml"), resplit)
            rules.over(plan.rules)  # a typo should not wait for the files
        takes, splits = [], dict[str, str]()
        files = [(timesplit, part) for timesplit in subjects for part in _PARTS]
        for timesplit, part in track(files, "Reading MARS", len(files)):
            pair = [timesplit / f"{sensor}_data_{part}.csv" for sensor in ("radar", "kinect")]
            if missing := [path.name for path in pair if not path.is_file()]:
                assembly.report.notes.append(
                    f"{timesplit.parent.name} has no {' or '.join(missing)}, so its {part} part "
                    "is left out."
                )
                continue
            try:
                found = list(_takes(timesplit.parent.name, part, *pair, published=published))
            except InputError as error:
                assembly.report.failed[f"{timesplit.parent.name}/{part}"] = str(error)
                continue
            takes += found
            splits |= {take.id: _PARTS[part] for take in found}
        if published:
            plan, rules, assembly.split_leak = fixed_plan(takes, splits), SplitRules(), _LEAK
        assembly.run(takes, Contents.of([Points], skeleton=SKELETON), plan, rules)
    return assembly.report


def _subject_folders(folder: Path) -> list[Path]:
    """The release has each file twice. Its results are for `woutlier`, the points as recorded."""
    for inside in ("synced_data/woutlier/*/", "woutlier/*/", "*/", ""):
        if found := sorted(folder.resolve().glob(f"{inside}timesplit/")):
            return found
    raise InputError(
        f"{folder} has no synced_data/woutlier/subject1/timesplit or the like. "
        "Name the folder of the MARS download."
    )


def _takes(
    subject: str, part: str, radar_file: Path, kinect_file: Path, *, published: bool
) -> Iterator[TakeSamples]:
    """A file holds the same part of every recording, one after another."""
    table = read_point_table(radar_file)
    poses = read_poses(kinect_file, SKELETON, PoseOptions(up="z"), [])
    pose_m = SKELETON.pick(poses.position, poses.joints)
    if table.number is None or len(table.number) != len(pose_m):
        raise InputError(
            f"{radar_file} has {len(table.clouds)} frames and {kinect_file.name} {len(pose_m)} "
            "rows. Each frame needs a number and a row. Download both again."
        )
    steps = np.diff(table.number)
    starts = np.flatnonzero((steps < 1) | (steps > _NEXT_RECORDING_FRAMES)) + 1
    for index, frames in enumerate(np.split(np.arange(len(pose_m)), starts), 1):
        rows = np.stack([padded(table.clouds[frame], _MOST_POINTS) for frame in frames.tolist()])
        number, recording = table.number[frames], f"{subject}/{index:02d}"
        take_id, digest = f"{recording}-{part}", hashlib.sha256(rows.data).hexdigest()
        time_ns, lags = number * SAMPLE_PERIOD_NS, np.repeat(number[:, None], LAGS, axis=1)
        source = partial(_pick, rows, number)
        yield TakeSamples.of(
            known_labels(pose_m[frames])
            | {"time_ns": time_ns}
            | pairing_arrays(_RADAR, lags, 0 * lags, 0 * lags),
            frame_arrays(_RADAR, number, time_ns),
            [Offer.of(Points(), _RADAR, rows.shape[1:], source, take_id, digest)],
            id=take_id,
            scene="mars",
            recording=take_id if published else recording,
            subject=subject,
            labels="MARS's Kinect",
            raw=digest[:32],
            radars={_RADAR: {"frame_period_s": SAMPLE_PERIOD_NS / 1e9, "differenced": False}},
        )


def _pick(rows: Floats, number: Ints, wanted: Ints) -> Floats:
    return rows[np.searchsorted(number, wanted)]
