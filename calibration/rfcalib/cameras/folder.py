"""Calibrating from a folder of videos or images."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rfcalib.cameras.boards.board import DESCRIBE_IT, Board, load_caliscope_board
from rfcalib.cameras.boards.sightings import find_board
from rfcalib.cameras.calibrate import calibrate_lenses, calibrate_rig, update_rig
from rfcalib.cameras.calibration import CameraCalibration
from rfcalib.cameras.camera import Camera
from rfcalib.cameras.files import load_cameras
from rfcalib.footage.sources import folder_sources, pairing_note
from rfcapture.importing.folders import camera_key
from rfcore.errors import InputError
from rfcore.files import fingerprint


def calibrate_folder(
    folder: Path | str,
    board: Board | None = None,
    *,
    lenses: Sequence[Path] = (),
    previous: Path | None = None,
    lenses_only: bool = False,
    fisheye: bool | None = None,
) -> CameraCalibration:
    """Calibrate the cameras of `folder`; without a `board`, its charuco.toml describes one.

    `lenses` are calibrations whose lenses are reused. With a `previous` calibration, only the
    cameras that moved are placed again.

    Args:
        folder: One video, or one folder of images, for each camera.
        board: The board that they show.
        lenses: Files of calibrations.
        previous: The file of an earlier calibration of these cameras.
        lenses_only: Calibrate each lens, and no position.
        fisheye: Force the lens model; by default it is chosen by the fit.

    Returns:
        The cameras and their report. Its `save` writes them.

    Examples:
        >>> board = rfcalib.Board("charuco", 6, 4, square_m=0.2)
        >>> rfcalib.calibrate_folder("board-videos", board).save("cameras.toml")
    """
    folder = Path(folder)
    if board is None and not (folder / "charuco.toml").is_file():
        raise InputError(DESCRIBE_IT)
    if lenses_only and (lenses or previous):
        raise InputError("--lenses-only measures lenses anew: leave out --lenses and --update.")
    board = board or load_caliscope_board(folder / "charuco.toml")
    sources = folder_sources(folder)
    names = [source.name for source in sources]
    known = [camera for path in lenses for camera in _naming_some(path, names, lenses_only=True)]
    before = _naming_some(previous, names, lenses_only=False) if previous else ()
    sightings = find_board(sources, board)
    if lenses_only or (len(sources) == 1 and not before):
        calibration = calibrate_lenses(sightings, board, fisheye=fisheye)
        notes = ["These are lenses alone, with no positions: reuse them with --lenses."]
    else:
        if before:
            calibration = update_rig(sightings, board, before, lenses=known, fisheye=fisheye)
        else:
            calibration = calibrate_rig(sightings, board, lenses=known, fisheye=fisheye)
        notes = list(filter(None, [pairing_note(sources)]))
        if reused := [n for n in names if camera_key(n) in {camera_key(c.name) for c in known}]:
            notes.append(f"Lenses reused: {', '.join(reused)}.")
    return replace(
        calibration,
        fingerprint=fingerprint([(c.name, c.matrix, c.centre_m) for c in calibration.cameras]),
        notes=(*calibration.notes, *notes),
        source=folder.resolve().name,
    )


def _naming_some(path: Path, names: list[str], lenses_only: bool) -> tuple[Camera, ...]:
    cameras = load_cameras(path, lenses_only=lenses_only)
    if not {camera_key(camera.name) for camera in cameras} & set(map(camera_key, names)):
        raise InputError(
            f"{path} holds {', '.join(camera.name for camera in cameras)}, and the folder "
            f"{', '.join(names)}. Cameras are matched by name: rename one or the other."
        )
    return cameras
