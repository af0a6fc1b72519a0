"""A capture's heatmaps as arrays, a picture or a video."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfradar.dsp.batches import differenceable_frames, heatmap_batches
from rfradar.dsp.focus import focus_notes
from rfradar.dsp.imaging import Imager, cell_centres
from rfradar.dsp.scales import ACROSS_M, CELL_M, DEPTH_M, FLOOR_DB, SHOWN_DB
from rfradar.export.outputs import by_kind, provenance, whole_frames, writing
from rfradar.export.pictures import Axis, Panel, write_picture
from rfradar.raw.capture import Capture


def export_heatmaps(
    capture: Capture,
    outputs: Sequence[Path],
    *,
    depth_m: tuple[float, float] = DEPTH_M,
    across_m: tuple[float, float] = ACROSS_M,
    cell_m: float = CELL_M,
    frames: slice = slice(None),
    keep_static: bool = False,
    background: Capture | None = None,
    loops: int = 1,
    complex_values: bool = False,
) -> dict[str, Any]:
    """Write each of `outputs` (.npz, .png, .mp4) and return a report.

    Args:
        capture: An open capture.
        outputs: The files to write.
        depth_m: The near and far edge of the grid.
        across_m: Its edges along the array.
        cell_m: The size of its cells.
        frames: The part of the capture.
        keep_static: Keep what does not move.
        background: A capture of the empty room, to subtract.
        loops: How many loops to average in power.
        complex_values: Keep the phase.

    Returns:
        A dict with `outputs`, `frames` (of the capture), `shape`, `strongest` (that echo's place
        and time, or None) and `notes`.

    Examples:
        >>> rfradar.export_heatmaps(capture, [Path("heatmaps.npz")], frames=slice(20))
    """
    paths = by_kind(outputs)
    x = Axis("across (m)", cell_centres(*across_m, cell_m), cell_m)
    y = Axis("depth (m)", cell_centres(*depth_m, cell_m), cell_m)
    differenced = not keep_static and background is None
    chosen = _pairs(capture, frames) if differenced else whole_frames(capture, frames)
    time_s = capture.time_s - differenced * capture.profile.frame_period_s / 2
    imager = Imager(capture.profile, y.centres, x.centres)
    batches = partial(
        heatmap_batches,
        capture,
        imager,
        keep_static=keep_static,
        background=background,
        loops=loops,
        complex_values=complex_values,
    )

    def panel(title: str, magnitude: Floats) -> Panel:
        return Panel(title, _decibels(magnitude), x, y, SHOWN_DB, to_scale=True)

    def video_panel(some: Ints) -> Panel:
        return panel("Heatmap", np.max([abs(v).max(axis=0) for _, v in batches(some)], axis=0))

    subtracted = background.path.name if background else "previous frame" if differenced else None
    small = provenance(capture, chosen, subtracted=subtracted, loops=loops)
    small |= {"time_s": time_s[chosen], "depth_m": y.centres, "across_m": x.centres}
    held, strongest, strongest_frame = np.zeros(imager.shape), np.zeros(imager.shape), chosen[0]
    with writing(paths, capture, chosen, small, video_panel) as write:
        for batch, values in batches(chosen):
            magnitude = np.abs(values) if complex_values else values
            np.maximum(held, magnitude.max(axis=0), out=held)
            if held.max() > strongest.max():
                best = magnitude.max(axis=(1, 2)).argmax()
                strongest, strongest_frame = magnitude[best].copy(), batch[best]
            write(batch, {"heatmap": values}, partial(_decibels, magnitude))
    if ".png" in paths:
        panels = [panel(f"Strongest heatmap, at {time_s[strongest_frame]:.2f} s", strongest)]
        if len(chosen) > 1:
            panels.append(panel(f"Maximum of all {len(chosen)} heatmaps", held))
        write_picture(paths[".png"], panels)
    row, column = np.unravel_index(held.argmax(), held.shape)
    place = {"depth_m": y.centres[row], "across_m": x.centres[column]}
    return {
        "outputs": list(paths.values()),
        "frames": len(capture),
        "shape": [len(chosen), *imager.shape],
        "strongest": place | {"time_s": time_s[strongest_frame]} if held.any() else None,
        "notes": capture.notes + _imaging_notes(capture, imager, background),
    }


def _pairs(capture: Capture, frames: slice) -> Ints:
    """The later frame of each adjacent pair within `frames`."""
    whole = whole_frames(capture, frames)
    later = np.intersect1d(differenceable_frames(capture), np.intersect1d(whole, whole + 1))
    if not len(later):
        raise InputError(
            "Static clutter is removed by subtracting adjacent frames, and there are no two of "
            f"those (whole frames: {len(whole)}). Add --keep-static to image each as it is."
        )
    return later


def _decibels(magnitude: Floats) -> Floats:
    return 20 * np.log10(np.maximum(magnitude, 10 ** (FLOOR_DB / 20)))


def _imaging_notes(capture: Capture, imager: Imager, background: Capture | None) -> list[str]:
    profile = capture.profile
    notes = [f"In the empty room: {note}" for note in background.notes] if background else []
    if imager.cells_out_of_range:
        notes.append(
            f"{imager.cells_out_of_range:,} cells lie beyond the profile's range of "
            f"{profile.max_range_m:.1f} m and are 0."
        )
    if profile.board_assumed:
        notes.append(
            f"The config names no board. From its chirps and the echoes it is taken to be the "
            f"{profile.board}; if it is not, give --board."
        )
    return notes + focus_notes(capture)
