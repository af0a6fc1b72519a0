"""One picture of one sample: the cameras and the radars, each with the same skeleton on it."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

import rfcalib
import rfdataset
from rfcapture import Study, Take
from rfcore import skeleton
from rfcore.arrays import Floats
from rfcore.drawing import draw_skeleton
from rfcore.files import replacing
from rfcore.rigid import is_upright
from rfdataset import Dataset, Grid
from rfdataset.reading.cubes import cube_path
from rfdataset.storage.records import RadarRecord, TakeRecord
from rfradar.dsp.scales import SHOWN_DB
from rfrig.web.pictures import moving_plane_db

_VIEWS = 6
_WINDOW_M = 1.25  # round the person, in a heatmap


def draw_overview(study: Study) -> Path:
    """Draw a sample of the study's dataset to reports/overview.png."""
    data = rfdataset.open(study.dataset_path)
    index = _widest_stride(data)
    sample = data.read(index, ["pose", "take", "time_ns", *data.heatmap_fields])
    record = data.takes[sample["take"]]
    take = study.take(record.id)

    figure = Figure(figsize=(13, 8), layout="constrained")
    moment_s = (sample["time_ns"] - take.start_ns) / 1e9
    kind = "Simulated take" if take.simulated else "Take"
    figure.suptitle(
        f"{kind} {take.id} at {moment_s:.1f} s: a model-labelled 3D pose (right green, left blue)",
        parse_math=False,
    )
    above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=[4, 5])[:, 0]
    _draw_cameras(above, study, take, int(sample["time_ns"]))
    panels = below.subplots(1, len(data.radars) + data.has_cubes, squeeze=False)[0]
    for axes, name in zip(panels, data.radars, strict=False):
        radar = record.radars[name]
        _draw_heatmap(
            axes,
            Grid.from_dict(data.attrs["grid"]),
            sample[f"heatmap_{name}"],
            radar,
            sample["pose"],
        )
        axes.set_title(f"Heatmap, {name} radar")
    if data.has_cubes:
        _draw_time_doppler(panels[-1], data, index, record)
    path = study.reports_dir / "overview.png"
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
    return path


def _widest_stride(data: Dataset) -> int:
    """The whole, unflagged sample whose ankles are furthest apart: the easiest to recognise."""
    labels = data.read(fields=["pose", "flags", *["trd_valid"] * data.has_cubes])
    pose_m = labels["pose"][:, 0]
    apart_m = np.linalg.norm(pose_m[:, skeleton.R_ANKLE] - pose_m[:, skeleton.L_ANKLE], axis=1)
    whole = np.isfinite(pose_m).all(axis=(1, 2)) & (labels["flags"] == 0)
    cube_share = labels["trd_valid"].mean(axis=1) if data.has_cubes else 1
    return int(np.argmax(np.where(whole, apart_m * cube_share, -1)))


def _draw_cameras(figure: SubFigure, study: Study, take: Take, time_ns: int) -> None:
    poses = rfcalib.ensure_poses(study, take)
    cameras = {camera.name: camera for camera in rfcalib.ensure_cameras(study, take).cameras}
    sources = [source for source in rfcalib.take_sources(take) if source.name in cameras]
    # Cameras run free: those whose frames lie nearest the sample show its very pose.
    sources.sort(key=lambda source: np.abs(source.time_ns - time_ns).min())
    shown = sorted(sources[:_VIEWS], key=lambda source: source.name)
    pose_m = poses.position_m[np.abs(poses.time_ns - time_ns).argmin()]
    for axes, source in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        frame = int(np.abs(source.time_ns - time_ns).argmin())
        ((_, image),) = source.frames([frame])
        pixels = cameras[source.name].project(pose_m)
        low, high = np.nanmin(pixels, axis=(0, 1)), np.nanmax(pixels, axis=(0, 1))
        (x, y), half = (low + high) / 2, 0.68 * (high - low).max()
        axes.imshow(image)
        draw_skeleton(axes, pixels)
        axes.set(xlim=(x - 0.68 * half, x + 0.68 * half), ylim=(y + half, y - half))
        axes.set_title(f"{source.name}, {(source.time_ns[frame] - time_ns) / 1e6:+z.0f} ms")
        axes.set_axis_off()


def _draw_heatmap(
    axes: Axes, grid: Grid, maps_db: Floats, radar: RadarRecord, pose_m: Floats
) -> None:
    """`maps_db` is [lag, depth, across]. A vertical radar's map is stood upright."""
    image = maps_db.astype(np.float32).max(axis=0)
    points_m = rfdataset.heatmap_points(radar, pose_m)
    spans_m, labels = [grid.depth_m, grid.across_m], ["depth (m)", "along the array (m)"]
    if radar.axis and is_upright(radar.axis):
        image = image.T
    else:
        points_m, spans_m, labels = points_m[..., ::-1], spans_m[::-1], labels[::-1]
    extent = (*spans_m[0], *spans_m[1])
    axes.imshow(image, "magma", origin="lower", extent=extent, vmin=image.max() - SHOWN_DB)
    draw_skeleton(axes, points_m)
    x, y = np.nanmean(points_m, axis=(0, 1))
    axes.set(xlim=(x - _WINDOW_M, x + _WINDOW_M), ylim=(y - _WINDOW_M, y + _WINDOW_M))
    axes.set(xlabel=labels[0], ylabel=labels[1])


def _draw_time_doppler(axes: Axes, data: Dataset, index: int, record: TakeRecord) -> None:
    window = data.read(index, ["trd_cube", "trd_valid"])
    valid, cube_db = window["trd_valid"], window["trd_cube"].astype(np.float32)
    plane_db = np.full((len(valid), cube_db.shape[2]), np.nan)
    plane_db[valid] = moving_plane_db(cube_db[valid])
    first, step = record.rows[cube_path(data.radars[0])].steps["doppler"]
    half_s = len(valid) / 2 * record.radars[data.radars[0]].frame_period_s
    axes.imshow(
        plane_db.T,
        "magma",
        origin="lower",
        aspect="auto",
        extent=(-half_s, half_s, first - step / 2, first + step * (plane_db.shape[1] - 0.5)),
        vmin=np.nanmax(plane_db) - SHOWN_DB,
    )
    axes.axvline(0, color="white", linewidth=1, linestyle="--")
    axes.set(title="Time-Doppler; dropped frames are grey", facecolor="grey")
    axes.set(xlabel="time from the sample (s)", ylabel="velocity (m/s), positive recedes")
