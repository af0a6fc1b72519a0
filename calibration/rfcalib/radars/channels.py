"""Which calibration of its channels focuses a cascade: a file's, one from a walk, or none."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import rfradar
from rfcalib.radars.clock import UndeterminedError
from rfcalib.radars.echoes import Echoes
from rfcalib.radars.placement import RadarPlacement
from rfcalib.radars.solve import fit_walk
from rfcalib.radars.stored import Result, results_folder, stored_result
from rfcalib.radars.track import Labels
from rfcore.files import file_sha256, fingerprint
from rfradar.calibration import Calibration
from rfradar.dsp.focus import CLEARLY_SHARPER, IN_FOCUS, blur_note

if TYPE_CHECKING:
    from rfcapture import Study, Take

_FRAMES = 200


@dataclass(frozen=True)
class Channels:
    calibration: Calibration | None = None
    source: str | None = None  # a file's name, or the walk's take
    coherence: float | None = None  # None if the echoes do not show it
    of_movers: bool = False  # standing echoes show it less well
    fingerprint: str = ""  # empty if the take was recorded with this calibration
    notes: tuple[str, ...] = ()
    provisional: bool = False  # a walk that is recorded later may give another

    @property
    def in_focus(self) -> bool:
        return self.of_movers and (self.coherence or 0) >= IN_FOCUS

    @property
    def blur_note(self) -> str | None:
        return blur_note(self.coherence, self.of_movers)

    def told(self, radar: str) -> list[str]:
        return [f"Radar '{radar}' {note}." for note in (*self.notes, self.blur_note) if note]


def channels_from_walk(
    capture: rfradar.Capture,
    echoes_with: Callable[[rfradar.ChannelErrors], Echoes],
    labels: Labels,
    taped: RadarPlacement | None,
) -> rfradar.ChannelErrors:
    """The echoes give the errors, and the labels or the tape give boresight."""
    snapshots = rfradar.Snapshots.of(capture, _FRAMES)
    if snapshots is None or not snapshots.show_errors:
        raise UndeterminedError("too few of its frames or channels show a moving echo")
    errors = snapshots.errors()
    fit, _ = fit_walk(echoes_with(errors), labels, taped)
    return errors.turned(capture.profile, fit.value("squint"))


def best_file(study: Study, take: Take, name: str) -> Channels:
    """Of the take's own calibration, the one that rig.toml names today, and none."""
    stream, today = take.raw_radars[name], study.rig.radars.get(name)
    paths = [path for path in (stream.calibration_path, today and today.calibration) if path]
    files = {file_sha256(path): path for path in paths if path == paths[0] or path.is_file()}
    loaded = [rfradar.load_calibration(path, stream.profile.samples) for path in files.values()]
    if stream.profile.board != rfradar.CASCADE:
        return Channels(loaded[0] if stream.calibration_path else None)

    def measure() -> Result:
        snapshots = rfradar.Snapshots.of(stream.open(calibration=None))
        best = rfradar.sharpest(snapshots, list(loaded))
        return {
            "file": next((n for n, one in enumerate(loaded) if one is best), None),
            "coherence": snapshots and round(snapshots.coherence(best), 3),
            "of_movers": bool(snapshots and snapshots.show_errors),
        }

    found = _stored(study, take, name, f"files {fingerprint(list(files))}", measure)
    index, own = found["file"], 0 if stream.calibration_path else None
    digest, path = ("none", None) if index is None else list(files.items())[index]
    unused = [f"is not calibrated by {paths[0].name}, which focuses no better"] if paths else []
    return Channels(
        None if index is None else loaded[index],
        path.name if path else None,
        found["coherence"],
        found["of_movers"],
        "" if index == own else digest,
        tuple(unused if index is None else ()),
    )


def best_walk(
    study: Study,
    take: Take,
    name: str,
    given: Channels,
    walks: Iterable[tuple[Take, rfradar.ChannelErrors | None]],
) -> Channels:
    """The first walk's errors that focus the take clearly better than `given` does.

    `walks` begin with those of the take's scene. One that is in focus has no errors.
    """
    stream = take.raw_radars[name]
    if stream.profile.board != rfradar.CASCADE:
        return given
    for walk, errors in walks:
        elsewhere = walk.scene != take.scene
        if errors is None and not given.of_movers:
            return replace(given, provisional=elsewhere)
        if errors is None or not errors.suit(stream.profile):
            continue

        def measure(errors: rfradar.ChannelErrors = errors) -> Result:
            if (snapshots := rfradar.Snapshots.of(stream.open(calibration=None))) is None:
                return {"gain": CLEARLY_SHARPER, "coherence": None}
            gain = snapshots.sharpness(errors) / snapshots.sharpness(given.calibration)
            return {"gain": gain, "coherence": round(snapshots.coherence(errors), 3)}

        digest = fingerprint(errors.to_dict())
        found = _stored(study, take, name, f"{digest} against {given.fingerprint}", measure)
        if found["gain"] >= CLEARLY_SHARPER:
            notes = (f"has its channels calibrated from the walk {walk.id}",) * (walk.id == take.id)
            focus = found["coherence"], given.of_movers
            return Channels(errors, walk.id, *focus, digest, notes, elsewhere)
    return replace(given, provisional=True)


def results_path(study: Study, take: Take, name: str) -> Path:
    return results_folder(study, take) / f"{name}.json"


def _stored(study: Study, take: Take, name: str, key: str, solve: Callable[[], Result]) -> Result:
    path = results_path(study, take, f"{name}.channels")
    return stored_result(path, {"take": take.fingerprint}, key, solve)
