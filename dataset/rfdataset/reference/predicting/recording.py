"""What a prediction reads: a study's take, or radar files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import rfcalib
import rfcapture
import rfradar
import rfsync
from rfcapture.importing.points import find_points, holds_points
from rfcapture.manifest import MANIFEST_FILE
from rfcore.errors import InputError
from rfcore.rigid import is_upright
from rfdataset.preprocessing import RadarFrames
from rfdataset.products.product import Radar
from rfdataset.sources.radars import take_radar


@dataclass(frozen=True)
class Recording:
    name: str
    radars: dict[str, Radar]
    notes: Sequence[str] = ()
    named: bool = True  # whether the radars are known by name, or by order alone
    upside_down: Sequence[str] = ()  # of the radars that are not placed
    simulated: bool = False

    @classmethod
    def of_take(cls, study: rfcapture.Study, take: rfcapture.Take) -> Recording:
        """With the clock offsets and the mounting that a build would use, where they are known."""
        try:
            placement = rfcalib.ensure_placement(study, take)
            notes = list(placement.notes)
        except InputError as error:
            placement = None
            notes = [f"The radars are taken to be mounted as in training. {error}"]
        radars = {}
        for name, stream in take.radars.items():
            channels = rfcalib.take_channels(study, take, name)
            radars[name] = take_radar(take, name, placement, stream.valid, channels)
            notes += channels.told(name)
        # Without a placement, a level array's own direction is the radar frame's x.
        axes = {name: radar.axis for name, radar in take.rig.radars.items() if radar.axis}
        down = [name for name, axis in axes.items() if is_upright(axis) and axis[2] < 0]
        return cls(take.id, radars, notes, upside_down=down, simulated=take.simulated)

    @classmethod
    def of_files(
        cls,
        paths: Sequence[Path],
        configs: Sequence[Path] = (),
        calibrations: Sequence[Path] = (),
        upside_down: Sequence[int] = (),
        fps: float | None = None,
        **reading: Any,
    ) -> Recording:
        """One capture or file of points per radar, all started at once.

        `upside_down` counts them from 1. `fps` is the rate of points that have no times.
        """
        for option, given in (("--config", configs), ("--calibration", calibrations)):
            if given and len(given) != len(paths):
                raise InputError(
                    f"There are {len(paths)} captures and {len(given)} {option}. "
                    "Give one for each capture, in the same order, or none."
                )
        for number in set(upside_down) - set(range(1, len(paths) + 1)):
            raise InputError(f"--upside-down is {number}; it must be from 1 to {len(paths)}.")
        radars, notes, none = {}, [], [None] * len(paths)
        each = zip(paths, configs or none, calibrations or none, strict=True)
        for number, (path, config, calibration) in enumerate(each, 1):
            if path.is_file() and holds_points(path):
                radar, own_notes = _of_points(str(number), path, fps, config)
            else:
                capture = rfradar.open_capture(path, config, calibration, **reading)
                radar = Radar(
                    str(number), _Opened(capture), capture.profile, RadarFrames.of(capture)
                )
                own_notes = capture.notes + rfradar.focus_notes(capture)
            radars[radar.name] = radar
            notes += [f"{path}: {note}" for note in own_notes]
        if len(paths) > 1:
            notes.append("Raw files share no clock, so their first frames count as simultaneous.")
        name = ", ".join(path.name for path in paths)
        return cls(name, radars, notes, False, [str(number) for number in upside_down])

    def for_model(self, names: Sequence[str], mountings: Sequence[Any]) -> list[Radar]:
        """A model's radars in its order. One that is not placed gets its mounting in training."""
        needed = f"The model was trained on the radars {', '.join(names)}"
        if not self.named and len(self.radars) != len(names):
            raise InputError(
                f"{needed}, and {len(self.radars)} capture(s) were given. "
                "Give one for each, in that order."
            )
        if self.named and not set(names) <= set(self.radars):
            raise InputError(
                f"{needed}, and {self.name} has {', '.join(self.radars) or 'none'}. "
                "Name another --run, or run `rfdataset train-reference` on this rig's dataset."
            )
        radars = []
        own = (self.radars[name] for name in (names if self.named else self.radars))
        for radar, name, (position_m, axis) in zip(own, names, mountings, strict=True):
            sign = -1 if radar.name in self.upside_down else 1
            placed = rfcalib.RadarPlacement(np.array(position_m), sign * np.array(axis))
            mounting = radar.radar_from_array or placed.world_from_array(np.array([1e-6, 1, 0]))
            radars.append(replace(radar, name=name, radar_from_array=mounting))
        return radars


@dataclass(frozen=True)
class _Opened:
    content: Any

    def __call__(self) -> Any:
        return self.content


def _of_points(
    name: str, path: Path, fps: float | None, config: Path | None
) -> tuple[Radar, list[str]]:
    found, clouds = find_points(name, path, fps, config)
    if (time_ns := found.own_ns) is None:
        raise InputError(f"{path} does not store its frame times. Give its rate with --fps.")
    period_ns = rfsync.median_period_ns(time_ns)
    number = rfsync.number_frames(time_ns, period_ns)
    frames = RadarFrames(time_ns, number, np.ones(len(clouds), bool), period_ns, differenced=False)
    return Radar(name, _Opened(clouds), None, frames), found.notes


def open_recording(sources: Sequence[str], study_dir: Path | None, **raw: Any) -> Recording:
    """A take, by its id or folder, or else raw captures with the options of `of_files`."""
    paths = [Path(source) for source in sources]
    if len(paths) == 1 and (folder := paths[0].resolve()).joinpath(MANIFEST_FILE).is_file():
        name, study_dir = f"{folder.parent.name}/{folder.name}", folder.parents[2]
    elif len(paths) == 1 and not paths[0].exists() and not paths[0].suffix:
        name = sources[0]
    else:
        return Recording.of_files(paths, **raw)
    study = rfcapture.Study.find(study_dir)
    take = study.take(name)
    if any(raw.values()):
        raise InputError(
            f"{take.id} is a take, which knows its own radars. "
            "Leave out --config, --calibration, --upside-down, --fps and --board."
        )
    return Recording.of_take(study, take)
