"""Placing the radars of a whole study, and what the command reports about them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rfcalib.radars.fits import take_channels
from rfcalib.radars.scenes import resolve_take
from rfcore.errors import InputError, suggestion
from rfcore.progress import track
from rfcore.text import name_key

if TYPE_CHECKING:
    from rfcapture import Study


def place_study(study: Study, scenes: Sequence[str] = ()) -> dict[str, Any]:
    """Place the radars and check every take. A take that is refused does not stop the others.

    Args:
        study: The study.
        scenes: Only these scenes; by default all.

    Returns:
        A dict with `takes` (by id: `scene`, `notes`, and `radars` by name), `refused` (a reason by
        id) and `notes`.

    Examples:
        >>> rfcalib.place_study(study)["refused"]
    """
    catalog = study.catalog()
    takes = [take for take in catalog.takes if not take.is_board]
    if not takes:
        advice = "There is no take of a person. Run `rfcapture record --scene NAME` first."
        raise InputError("\n".join([advice, *catalog.notes]))
    known = {name_key(take.scene): take.scene for take in takes}
    for scene in scenes:
        if name_key(scene) not in known:
            raise InputError(
                f"The study has no scene '{scene}'. {suggestion(scene, known.values())}"
            )
    takes = [take for take in takes if not scenes or name_key(take.scene) in map(name_key, scenes)]

    report: dict[str, Any] = {"takes": {}, "refused": {}, "notes": catalog.notes}
    for take in track(takes, "Placing radars", len(takes)):
        try:
            resolved = resolve_take(study, take, [t for t in takes if t.scene == take.scene])
        except InputError as error:
            report["refused"][take.id] = str(error)
            continue
        report["takes"][take.id] = {
            "scene": take.scene,
            "notes": [note for found in resolved.values() for note in found.notes]
            + [note for name in resolved for note in take_channels(study, take, name).told(name)],
            "radars": {
                name: found.located.radar.to_dict()
                | {
                    "placed_by": found.walk,
                    "on_body": found.located.on_body,
                    "moved_m": found.located.moved_m,
                }
                for name, found in resolved.items()
            },
        }
    return report
