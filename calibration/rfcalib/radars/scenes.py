"""The placement that holds for each take of a study.

A scene's first usable walk places each radar. Every other take is checked against that, so once
a scene has its walk, further takes change nothing. A walk that finds the radar moved places it
afresh, for itself and for the takes around it that agree. A changed tape starts a new placement.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rfcalib.cameras.history import step_for
from rfcalib.poses.takes import uses_cameras
from rfcalib.radars.clock import UndeterminedError
from rfcalib.radars.fits import RadarTake, take_labels
from rfcalib.radars.placement import ASSUMED, Placement, RadarPlacement, radar_frame
from rfcalib.radars.solve import Located, untimed
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfcore.workers import in_threads

if TYPE_CHECKING:
    from rfcapture import Study, Take

_REFIT_M = 0.04  # a walk that would move its labels this far gets a placement of its own
_NOTABLE_SHIFT_NS = 50_000_000
_TRUSTED = "failed its check, and is used because takes.csv says trust_placement"
_ADVICE = (
    "Record one person walking for 30 s all over the area, with turns and changes of pace, in the "
    "same scene; or measure position_m and axis for rig.toml before recording. If a radar moved, "
    "give the takes since then their own placement in takes.csv, or trim or exclude this one "
    "there. If you know that the placement is right, set trust_placement there."
)


@dataclass(frozen=True)
class Resolved:
    located: Located
    walk: str | None  # the take that placed the radar; None for the tape
    notes: tuple[str, ...] = ()
    label_offset_ns: int = 0


def ensure_placement(study: Study, take: Take) -> Placement:
    """The radars of `take`: fitted if need be, and checked against its labels.

    Args:
        study: The study.
        take: One of its takes.

    Returns:
        The placement, with `radars` by name and the transform `radar_from_world`.

    Examples:
        >>> rfcalib.ensure_placement(study, take).radar_from_world.apply(poses.position_m)
    """
    resolved = resolve_take(study, take, study.takes(take.scene, board=False))
    radars = {name: found.located.radar for name, found in resolved.items()}
    first, labels = next(iter(radars.values())), take_labels(study, take)
    ahead_m = np.zeros(3)
    # The labels only say which side is ahead; a vertical array's frame must not turn with them.
    if labels is not None and not first.is_vertical:
        ahead_m = np.nanmean(labels.position_m, axis=(0, 1, 2))
    radar_from_world = radar_frame(first, ahead_m)
    values = {name: radar.to_dict() for name, radar in radars.items()}
    notes = tuple(note for found in resolved.values() for note in found.notes)
    offset_ns = next(iter(resolved.values())).label_offset_ns
    unchecked = tuple(name for name, found in resolved.items() if found.located.on_body is None)
    made_from = fingerprint(values, radar_from_world.rotation, offset_ns)
    return Placement(radars, radar_from_world, made_from, notes, offset_ns, unchecked)


def resolve_take(study: Study, take: Take, scene: Sequence[Take]) -> dict[str, Resolved]:
    """By radar. `scene` holds the takes of its scene in recording order."""
    if not take.radars:
        raise InputError(f"{take.id} has no radar frames. Attach some with `rfcapture import`.")
    labels = take_labels(study, take)  # on all cores, before the radars share them out
    order = (take.recorded_ns, take.id)
    earlier = [other for other in scene if (other.recorded_ns, other.id) < order]
    later = [other for other in scene if (other.recorded_ns, other.id) > order]

    def resolve(name: str) -> Resolved | str:
        this = RadarTake(study, take, name)
        before, after = (_under_one_tape(this, side) for side in (earlier[::-1], later))
        takes = [*before[::-1], this, *after]
        try:
            return _resolve(takes, len(before))
        except UndeterminedError as error:
            if take.correction.trust_placement:
                for walk, radar in _candidates(takes, len(before)):
                    return Resolved(Located(radar), walk, (f"Radar '{name}' {_TRUSTED}.",))
            blurred = this.channels.blur_note
            return f"radar '{name}' {error}" + (f". It {blurred}" if blurred else "")

    results = dict(zip(take.radars, in_threads(resolve, take.radars), strict=True))
    if problems := [result for result in results.values() if isinstance(result, str)]:
        heading = f"The labels of {take.id} cannot be put on its echoes:"
        raise InputError(
            "\n".join([heading, *(f"  - {problem}." for problem in problems), _ADVICE])
        )
    resolved = {name: found for name, found in results.items() if isinstance(found, Resolved)}
    return _on_one_clock(take, resolved, bool(labels and labels.clock_error_s))


def _under_one_tape(this: RadarTake, others: Sequence[Take]) -> list[RadarTake]:
    """The neighbours up to the first one whose rig.toml has another mounting."""
    kept, tape = [], _tape(this)
    for other in (RadarTake(this.study, take, this.name) for take in others):
        with suppress(InputError):  # it is reported when its own turn comes
            theirs = _tape(other)
            if tape and theirs and tape != theirs:
                break
            tape = tape or theirs
        kept.append(other)
    return kept


def _tape(take: RadarTake) -> list[float] | None:
    taped = take.taped
    return None if taped is None else [*taped.position_m.tolist(), *taped.axis.tolist()]


def _on_one_clock(
    take: Take, resolved: dict[str, Resolved], labels_untimed: bool
) -> dict[str, Resolved]:
    """A radar's clock is fitted to the labels. If only the radar was timed, the labels move."""
    offsets_ns = {name: found.located.radar.time_offset_ns for name, found in resolved.items()}
    timed = [name for name in resolved if labels_untimed and not take.radars[name].estimated]
    common_ns = round(np.mean([offsets_ns[name] for name in timed])) if timed else 0
    shifted = [f"The times of the measured poses are corrected by {-common_ns / 1e9:+.3f} s."]
    shifted *= abs(common_ns) > _NOTABLE_SHIFT_NS
    moved = {}
    for name, found in resolved.items():
        radar = replace(found.located.radar, time_offset_ns=offsets_ns[name] - common_ns)
        if abs(radar.time_offset_ns) > _NOTABLE_SHIFT_NS:
            shifted.append(
                f"The times of radar '{name}' are corrected by {radar.time_offset_ns / 1e9:+.3f} s."
            )
        elif name in timed:
            radar = replace(radar, time_offset_ns=0)
        located = replace(found.located, radar=radar)
        moved[name] = Resolved(located, found.walk, (*found.notes, *shifted), -common_ns)
        shifted = []
    return moved


def _resolve(takes: Sequence[RadarTake], index: int) -> Resolved:
    this, doubts, expected = takes[index], list[str](), None
    for walk, radar in _candidates(takes, index):
        expected = expected or radar
        try:
            if walk == this.take.id:
                located = this.fit()
            elif this.labels is None:
                located = Located(radar)
            else:
                located = this.check(radar)
        except UndeterminedError as error:
            doubts.append(f"{_origin(walk, radar)}, {error}")
            continue
        if _worth_refitting(this, located.moved_m):
            doubts.append(
                f"{_origin(walk, radar)}, its echoes lie {100 * located.moved_m:.0f} cm off"
            )
            continue
        if this.labels and expected.apart_m(located.radar, this.labels.position_m) < _REFIT_M:
            doubts.clear()  # a second look found the radar where it was
        return Resolved(located, walk, tuple(_notes(this.name, located, walk, doubts)))
    reasons = [*doubts, *_refused_walks([this] if doubts else takes)]
    reasons = reasons[:3] or [
        "its scene has no take of one person walking, and rig.toml no mounting"
    ]
    raise UndeterminedError(f"is not placed: {'; '.join(reasons)}")


def _candidates(
    takes: Sequence[RadarTake], index: int
) -> Iterator[tuple[str | None, RadarPlacement]]:
    """Each mounting that could hold for a take, likeliest first. None is fitted until needed."""
    this, before, after = takes[index], takes[:index][::-1], takes[index + 1 :]

    def offers() -> Iterator[tuple[str | None, RadarPlacement]]:
        if not this.is_walk:
            with suppress(StopIteration, InputError):
                last = next(index - 1 - n for n, other in enumerate(before) if other.is_walk)
                resolved = _resolve(takes, last)
                yield resolved.walk, resolved.located.radar
        for walks in (takes, [this], before, after):
            yield from _first_fit(walks, this)
        if (mounting := this.taped or this.at_origin) is not None:
            yield None, mounting

    seen = set()
    for walk, radar in offers():
        if walk not in seen:
            seen.add(walk)
            yield walk, untimed(radar)


def _first_fit(takes: Iterable[RadarTake], this: RadarTake) -> list[tuple[str, RadarPlacement]]:
    if (first := next(filter(_places, takes), None)) is None:
        return []
    if (scale := first.fit().scale_error) and not this.take.correction.trust_placement:
        raise InputError(_wrong_scale(first, scale))
    return [(first.take.id, first.fit().radar)]


def _wrong_scale(walk: RadarTake, scale: float) -> str:
    found = (
        f"In {walk.take.id}, radar '{walk.name}' finds the room about {abs(scale):.0%} "
        f"{'larger' if scale > 0 else 'smaller'} than the labels say."
    )
    if not uses_cameras(walk.study, walk.take):
        return f"{found} Check the scale of the poses, and the slope in the radar's config."
    step = step_for(walk.study, walk.take)
    while step.take.moved and step.before:
        step = step.before
    return (
        f"{found} The board of {step.take.id} sets their scale, so its squares are that much "
        f"{'longer' if scale > 0 else 'shorter'} than rig.toml said. Measure them, and write the "
        f"length into rig.toml, and into takes.csv under square_m for {step.take.id}."
    )


def _places(walk: RadarTake) -> bool:
    with suppress(InputError):
        return walk.is_walk and walk.fit() is not None
    return False


def _worth_refitting(walk: RadarTake, moved_m: float) -> bool:
    """A short walk's own placement may be worse than one that is a little off."""
    return moved_m > _REFIT_M and _places(walk) and moved_m > walk.fit().radar.mapping_error_m


def _origin(walk: str | None, radar: RadarPlacement) -> str:
    if radar.source == ASSUMED:
        return "at the origin of the measured poses"
    return "with the mounting in rig.toml" if walk is None else f"as placed by {walk}"


def _notes(name: str, located: Located, walk: str | None, doubts: Sequence[str]) -> Iterator[str]:
    if doubts:
        origin = _origin(walk, located.radar)
        yield f"Radar '{name}' seems to have moved: {doubts[0]}. It fits {origin}."
    if located.note and located.on_body is not None:
        yield f"Radar '{name}' {located.note}."


def _refused_walks(takes: Iterable[RadarTake]) -> Iterator[str]:
    for walk in takes:
        try:
            if walk.is_walk:
                walk.fit()
        except InputError as error:
            yield f"in the walk {walk.take.id}, {error}"
