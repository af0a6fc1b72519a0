"""A capture's time-range-Doppler cube and its planes as arrays, a picture or a video."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfradar.dsp.batches import range_doppler_batches
from rfradar.dsp.cubes import check_doppler, projections, spectrogram
from rfradar.dsp.scales import FLOOR_DB
from rfradar.export.outputs import by_kind, provenance, whole_frames, writing
from rfradar.export.pictures import Axis, Panel, Timeline, write_picture
from rfradar.raw.capture import Capture

_SPAN_DB = 60
_MOVER_DB = 15  # over the median level


def export_cubes(
    capture: Capture,
    outputs: Sequence[Path],
    *,
    frames: slice = slice(None),
    max_range_m: float | None = None,
    per_antenna: bool = False,
    remove_static: bool = False,
) -> dict[str, Any]:
    """Write each of `outputs` (.npz, .png, .mp4) and return a report.

    Args:
        capture: An open capture.
        outputs: The files to write.
        frames: The part of the capture.
        max_range_m: Leave out what is farther.
        per_antenna: Keep an antenna axis, in place of the mean over channels.
        remove_static: Subtract the mean of each frame's loops.

    Returns:
        A dict with `outputs`, `frames` (of the capture), `shape`, `range_bin_m`,
        `velocity_bin_m_per_s`, `max_velocity_m_per_s`, `strongest_mover` and `notes`.

    Examples:
        >>> rfradar.export_cubes(capture, [Path("cubes.npz")], frames=slice(20))
    """
    paths, profile = by_kind(outputs), capture.profile
    check_doppler(profile.loops)
    chosen = whole_frames(capture, frames)
    if max_range_m is not None and not max_range_m > 0:
        raise InputError(f"The greatest range is {max_range_m:g} m. Give a positive one.")
    range_m = profile.range_m[profile.range_m <= (max_range_m or np.inf)]
    ranges = Axis("range (m)", range_m, profile.range_bin_m)
    speeds = Axis(
        "velocity (m/s), positive recedes", profile.velocity_m_per_s, profile.velocity_bin_m_per_s
    )
    settings = {"per_antenna": per_antenna, "remove_static": remove_static}

    def batches(some: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
        """With each cube its antennas' mean, which is what the pictures show."""
        for batch, cube in range_doppler_batches(
            capture, some, range_bins=len(range_m), **settings
        ):
            yield batch, cube, _combined(cube) if per_antenna else cube

    def video_panel(some: Ints) -> Panel:
        peaks = np.max([combined.max(axis=0) for *_, combined in batches(some)], axis=0)
        return Panel("Range-Doppler", peaks, speeds, ranges, _SPAN_DB)

    small = provenance(capture, chosen, **settings) | {"time_s": capture.time_s[chosen]}
    small |= {"range_m": range_m, "velocity_m_per_s": speeds.centres}
    overview = _Overview(capture.frame_number[chosen], profile.frame_period_s, ranges, speeds)
    total_db = np.zeros(())
    with writing(paths, capture, chosen, small, video_panel) as write:
        for batch, cube, combined in batches(chosen):
            rows = _time_planes(cube)
            shown = _time_planes(combined) if per_antenna else rows
            overview.add(capture.frame_number[batch], combined, shown)
            total_db = total_db + cube.sum(axis=0)
            write(batch, {"cube": cube, **rows}, combined.view)
        small["range_doppler"] = (total_db / len(chosen)).astype(np.float32)
    if ".png" in paths:
        write_picture(paths[".png"], overview.panels())
    return {
        "outputs": list(paths.values()),
        "frames": len(capture),
        "shape": [len(chosen), *total_db.shape],
        "range_bin_m": profile.range_bin_m,
        "velocity_bin_m_per_s": profile.velocity_bin_m_per_s,
        "max_velocity_m_per_s": profile.max_velocity_m_per_s,
        "strongest_mover": overview.strongest_mover(),
        "notes": capture.notes,
    }


def _time_planes(cube_db: Floats) -> dict[str, Floats]:
    planes = projections(cube_db)
    return {
        "time_doppler": planes.time_doppler,
        "time_range": planes.time_range,
        "spectrogram": spectrogram(cube_db),
    }


def _combined(cube_db: Floats) -> Floats:
    """The mean power [frame, range, doppler] of [frame, antenna, range, doppler], in dB."""
    return 10 * np.log10(np.mean(10 ** (cube_db / 10), axis=1))


class _Overview:
    """What is kept of a passing cube for its picture and report."""

    def __init__(self, frame_number: Ints, period_s: float, ranges: Axis, speeds: Axis) -> None:
        self._ranges, self._speeds = ranges, speeds
        self._held = np.full((len(ranges.centres), len(speeds.centres)), FLOOR_DB)
        self._timelines = {
            name: (title, axis, Timeline(frame_number, period_s, len(axis.centres)))
            for name, title, axis in (
                ("time_range", "Time-range (mean over velocity)", ranges),
                ("time_doppler", "Time-Doppler (mean over range)", speeds),
                ("spectrogram", "Micro-Doppler spectrogram", speeds),
            )
        }

    def add(self, frame_number: Ints, cube_db: Floats, rows: Mapping[str, Floats]) -> None:
        np.maximum(self._held, cube_db.max(axis=0), out=self._held)
        for name, (_, _, timeline) in self._timelines.items():
            timeline.add(frame_number, rows[name])

    def panels(self) -> list[Panel]:
        title = "Range-Doppler (maximum over time)"
        return [
            Panel(title, self._held, self._speeds, self._ranges, _SPAN_DB),
            *(line.panel(name, y, _SPAN_DB) for name, y, line in self._timelines.values()),
        ]

    def strongest_mover(self) -> dict[str, float] | None:
        """The highest peak along velocity that is not at zero, if one stands out."""
        held = self._held
        peaks = (held >= np.roll(held, 1, axis=1)) & (held >= np.roll(held, -1, axis=1))
        # What is left of a static echo lies within the window's sidelobes.
        peaks &= held > held[:, [held.shape[1] // 2]] - 30
        peaks &= (self._speeds.centres != 0) & (held > np.median(held) + _MOVER_DB)
        if not peaks.any():
            return None
        row, column = np.unravel_index(np.where(peaks, held, FLOOR_DB).argmax(), held.shape)
        return {
            "range_m": self._ranges.centres[row],
            "velocity_m_per_s": self._speeds.centres[column],
        }
