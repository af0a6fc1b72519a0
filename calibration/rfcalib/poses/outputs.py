"""Writing poses in the format that a file's name asks for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import rfcalib
from rfcalib.poses.data.poses import Poses
from rfcore.errors import InputError

if TYPE_CHECKING:
    from rfcapture import Study, Take

Filmed = tuple[Sequence["rfcalib.Camera"], Sequence["rfcalib.Source"]]
"""The cameras, and the pictures of each."""


def writer_for(output: Path, filmed: Callable[[], Filmed]) -> Callable[[Poses], list[Path]]:
    """Refuses what cannot be written before any poses are sought. Only a video calls `filmed`."""

    def save(poses: Poses) -> list[Path]:
        poses.save(output)
        return [output]

    match output.suffix.lower():
        case ".npz":
            return save
        case ".trc":
            return lambda poses: rfcalib.write_trc(poses, output)
        case ".c3d":
            return lambda poses: rfcalib.write_c3d(poses, output)
        case ".mp4":
            cameras, sources = filmed()
            if any(output.resolve() == path.resolve() for one in sources for path in one.paths):
                raise InputError(f"{output} is a camera's own video. Choose another name.")
            return lambda poses: rfcalib.write_overlay(poses, cameras, sources, output)
    raise InputError(f"Cannot write {output}: its name must end in .npz, .trc, .c3d or .mp4.")


def take_footage(study: Study, take: Take) -> Filmed:
    if not (take.cameras and rfcalib.uses_cameras(study, take)):
        raise InputError(
            f"{take.id} has no calibrated video to draw on. See its poses with: "
            f"rfdataset review {take.id}"
        )
    calibrated = {camera.name: camera for camera in rfcalib.ensure_cameras(study, take).cameras}
    sources = [source for source in rfcalib.take_sources(take) if source.name in calibrated]
    return [calibrated[source.name] for source in sources], sources
