"""A calibration with its report, and the file that holds both."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from rfcalib.cameras.camera import Camera
from rfcalib.cameras.files import load_cameras, save_cameras
from rfcore.text import read_toml


@dataclass(frozen=True)
class CameraQuality:
    """Deviations are one sigma; they are 0 for what was held at a known value."""

    name: str
    views: int
    rms_px: float  # without the outliers
    outlier_share: float
    coverage: float  # the share of the picture's 8 x 8 cells that held a corner
    tilt_deg: float  # how far most views' boards lean from their mean direction
    focal_sigma_px: float
    position_sigma_m: float  # relative to the other cameras
    time_offset_s: float  # what the board's motion says should be added to its frame times
    readout_s: float  # how long its shutter takes to roll from the top row to the bottom


@dataclass(frozen=True, eq=False)
class CameraCalibration:
    cameras: tuple[Camera, ...]
    fingerprint: str = ""  # of the recordings and settings it came from
    quality: tuple[CameraQuality, ...] = ()  # of the cameras that saw the board
    notes: tuple[str, ...] = ()
    world: str = "floor"  # or "previous", "guessed", or "none" for lenses alone
    source: str = ""  # the board take or folder
    board: str = ""

    def noted(self, *notes: str) -> CameraCalibration:
        return replace(self, notes=(*self.notes, *notes))

    def report(self) -> dict[str, Any]:
        placed = self.world != "none"
        quality = {entry.name: asdict(entry) for entry in self.quality}
        cameras = [
            {"name": camera.name, "fisheye": camera.fisheye, "focal_px": camera.focal_px}
            | ({"centre_m": camera.centre_m.tolist()} if placed else {})
            | quality.get(camera.name, {})
            for camera in self.cameras
        ]
        return {**self._labels(), "cameras": cameras}

    def save(self, path: Path | str, **metadata: Any) -> None:
        quality = [asdict(entry) for entry in self.quality]
        save_cameras(path, self.cameras, {**self._labels(), **metadata, "quality": quality})

    @classmethod
    def load(cls, path: Path | str) -> CameraCalibration:
        stored = read_toml(Path(path)).get("metadata", {})
        return cls(
            load_cameras(path, lenses_only=stored.get("world") == "none"),
            quality=tuple(CameraQuality(**entry) for entry in stored.get("quality", ())),
            notes=tuple(stored.get("notes", ())),
            **{key: stored.get(key, "") for key in ("fingerprint", "world", "source", "board")},
        )

    def _labels(self) -> dict[str, Any]:
        keys = "source", "board", "world", "fingerprint"
        return {key: getattr(self, key) for key in keys} | {"notes": list(self.notes)}
