"""What a prediction reads: a study's take, or raw radar files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import rfcalib
import rfcapture
import rfradar
from rfcapture.manifest import MANIFEST_FILE
from rfcore.errors import InputError
from rfdataset.products.preprocessing import RadarFrames, is_mirrored
from rfdataset.sources.takes import radar_frames


@dataclass(frozen=True)
class Radar:
    capture: rfradar.Capture
    frames: RadarFrames
    mirrored: bool


@dataclass(frozen=True)
class Recording:
    name: str
    radars: dict[str, Radar]
    notes: Sequence[str] = ()
    named: bool = True  # whether the radars are known by name, or by order alone

    @classmethod
    def of_take(cls, study: rfcapture.Study, take: rfcapture.Take) -> Recording:
        """With the clock offsets and the mounting that a build would use, where they are known."""
        try:
            placement = rfcalib.ensure_placement(study, take)
            placed, notes = placement.radars, list(placement.notes)
            axes = {n: placement.radar_from_world.rotation @ r.axis for n, r in placed.items()}
        except InputError as error:
            placed, notes = {}, [f"The radars are taken to be mounted as in rig.toml. {error}"]
            # Without a placement, a level array's own direction is the radar frame's x.
            taped: dict[str, Any] = {n: radar.axis for n, radar in take.rig.radars.items()}
            axes = {n: axis for n, axis in taped.items() if axis and abs(axis[2]) > 0.7}
        radars = {
            name: Radar(
                stream.open(),
                radar_frames(take, name, stream.valid, placed.get(name)),
                is_mirrored(axes.get(name)),
            )
            for name, stream in take.radars.items()
        }
        return cls(take.id, radars, notes)

    @classmethod
    def of_files(
        cls,
        paths: Sequence[Path],
        configs: Sequence[Path] = (),
        calibrations: Sequence[Path] = (),
        upside_down: Sequence[int] = (),
        **reading: Any,
    ) -> Recording:
        """One capture per radar, all started at once. `upside_down` counts them from 1."""
        for option, given in (("--config", configs), ("--calibration", calibrations)):
            if given and len(given) != len(paths):
                raise InputError(
                    f"There are {len(paths)} captures and {len(given)} {option}. "
                    "Give one for each capture, in the same order, or none."
                )
        for number in set(upside_down) - set(range(1, len(paths) + 1)):
            raise InputError(f"--upside-down is {number}; it must be from 1 to {len(paths)}.")
        radars, notes, none = {}, [], [None] * len(paths)
        for number, files in enumerate(
            zip(paths, configs or none, calibrations or none, strict=True), 1
        ):
            capture = rfradar.open_capture(*files, **reading)
            radars[str(number)] = Radar(capture, RadarFrames.of(capture), number in upside_down)
            notes += [f"{files[0]}: {note}" for note in capture.notes]
        if len(paths) > 1:
            notes.append("Raw files share no clock, so their first frames count as simultaneous.")
        return cls(", ".join(path.name for path in paths), radars, notes, named=False)

    def for_radars(self, names: Sequence[str]) -> Recording:
        """With a model's radars, in its order."""
        needed = f"The model was trained on the radars {', '.join(names)}"
        if not self.named:
            if len(self.radars) != len(names):
                raise InputError(
                    f"{needed}, and {len(self.radars)} capture(s) were given. "
                    "Give one for each, in that order."
                )
            return replace(self, radars=dict(zip(names, self.radars.values(), strict=True)))
        if not set(names) <= set(self.radars):
            raise InputError(
                f"{needed}, and {self.name} has {', '.join(self.radars) or 'none'}. "
                "Name another --run, or run `rfdataset train-reference` on this rig's dataset."
            )
        return replace(self, radars={name: self.radars[name] for name in names})


def open_recording(sources: Sequence[str], study_dir: Path | None, **raw: Any) -> Recording:
    """A take, by its id or folder, or else raw captures with the options of `of_files`."""
    paths = [Path(source) for source in sources]
    if len(paths) == 1 and (folder := paths[0].resolve()).joinpath(MANIFEST_FILE).is_file():
        name, study_dir = f"{folder.parent.name}/{folder.name}", folder.parents[2]
    elif len(paths) == 1 and not paths[0].exists() and paths[0].suffix != ".bin":
        name = sources[0]
    else:
        return Recording.of_files(paths, **raw)
    study = rfcapture.Study.find(study_dir)
    take = study.take(name)
    if any(raw.values()):
        raise InputError(
            f"{take.id} is a take, which knows its own radars. "
            "Leave out --config, --calibration, --upside-down and --board."
        )
    return Recording.of_take(study, take)
