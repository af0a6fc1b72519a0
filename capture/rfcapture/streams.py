"""The streams of a take, on the reference time line, and the table of their kinds."""

from __future__ import annotations

import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

import rfradar
import rfsync
from rfcapture import streamfiles
from rfcapture.devices import CameraConfig, RadarConfig
from rfcapture.streamfiles import StreamInfo
from rfcore.arrays import Bools, Ints
from rfcore.errors import InputError

if TYPE_CHECKING:
    from rfradar.calibration import Calibration


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    folder: Path
    info: StreamInfo
    entry: CameraConfig | RadarConfig | None = None  # of its name, in the take's rig.toml

    steady: ClassVar[bool] = False  # whether it keeps its beat, however its stamps scatter
    is_label: ClassVar[bool] = False  # made from a recording, so it does not set a take's span
    # How far off a start that nobody measured is taken to be. `rfcalib` finds it from the motion.
    assumed_error_ns: ClassVar[int] = 5_000_000_000

    @property
    def time_ns(self) -> Ints:
        """[frame] of each frame in the payload: mid-exposure, or the first chirp."""
        return self._times.time_ns

    @property
    def error_ns(self) -> Ints:
        """[frame]: the uncertainty of `time_ns`, from the clock, the stamps and the device."""
        return self._times.error_ns

    @property
    def frame_number(self) -> Ints:
        """[frame]: the place on the device's beat, with holes where frames were dropped."""
        return self._times.frame_number

    @property
    def stamp_ns(self) -> Ints:
        """[frame]: the raw stamps, on the node's clock."""
        return self._log["stamp_ns"].copy()

    @property
    def whole(self) -> Bools:
        """[frame]: whether all of a frame's bytes arrived."""
        return self._log["missing_bytes"] == 0

    @property
    def settings(self) -> dict[str, Any]:
        """As read back from the device."""
        return self.info.settings

    @property
    def estimated(self) -> bool:
        """Whether the times come from a start time and a period, for want of stamps."""
        return self.info.estimated

    @property
    def payload(self) -> Path:
        return self._inside(self.info.payload)

    @cached_property
    def clock(self) -> rfsync.ClockFit | None:
        """The node's clock against the time server; None for imported times."""
        if self.info.clock == "reference":
            return None
        exchanges = streamfiles.read_records(self.folder / streamfiles.CLOCK_FILE, rfsync.EXCHANGE)
        try:
            return rfsync.fit_clock(exchanges)
        except InputError as error:
            raise InputError(f"{self.folder}: {error}") from error

    def __len__(self) -> int:
        return len(self._log)

    @cached_property
    def _log(self) -> np.ndarray:
        return streamfiles.read_frames(self.folder)

    @cached_property
    def _times(self) -> rfsync.FrameTimes:
        stamp_ns, counter = self.stamp_ns, self._log["counter"].copy()
        counted = counter if np.all(counter != streamfiles.NO_COUNTER) else None
        shared_ns = self.info.stamp_error_ns
        if self.clock is None:
            if counted is None:
                counted = rfsync.number_frames(stamp_ns, self.info.period_ns)
            return rfsync.FrameTimes(stamp_ns, np.full(len(stamp_ns), shared_ns), counted)
        fit = rfsync.fit_frame_times(stamp_ns, self.info.period_ns, counted, steady=self.steady)
        error_ns = fit.error_ns + self.clock.error_ns(fit.time_ns) + shared_ns
        return rfsync.FrameTimes(self.clock.to_reference(fit.time_ns), error_ns, fit.frame_number)

    def _inside(self, relative: str) -> Path:
        if Path(relative).is_absolute() or ".." in Path(relative).parts:
            raise InputError(f"{self.folder} names '{relative}', which lies outside the take.")
        return self.folder / relative


@dataclass(frozen=True, eq=False)
class CameraStream(Stream):
    assumed_error_ns = 150_000_000

    @property
    def video_path(self) -> Path:
        return self.payload


@dataclass(frozen=True, eq=False)
class RadarStream(Stream):
    """Raw samples."""

    @property
    def period_ns(self) -> int:
        return round(1e9 * self.profile.frame_period_s)

    @property
    def config_path(self) -> Path:
        path = self._inside(self.info.config) if self.info.config else self._of_rig("config")
        if path is None:
            raise InputError(f"{self.folder} has no chirp configuration, and its rig names none.")
        return path

    @property
    def calibration_path(self) -> Path | None:
        own = self.info.calibration
        return self._inside(own) if own else self._of_rig("calibration")

    @cached_property
    def profile(self) -> rfradar.Profile:
        return rfradar.load_profile(self.config_path, self.info.board or self._of_rig("board"))

    @cached_property
    def valid(self) -> Bools:
        """[frame]: whole, and not flagged by the reader of the radar's files."""
        return np.asarray(self.open(calibration=None).valid)

    def open(
        self, valid: Bools | None = None, calibration: Calibration | Literal["own"] | None = "own"
    ) -> rfradar.Capture:
        """Pass `valid` from an earlier opening, since finding it can take a read of every file."""
        # Our driver set the word order, or the import checked it. Naming it keeps the take open.
        order = self.profile.word_order if self.payload.is_file() else None
        capture = rfradar.open_capture(
            self.payload,
            config=self.profile,
            calibration=self.calibration_path if calibration == "own" else calibration,
            iq_order=self.settings.get("iq_order") or order,
            lanes=self.settings.get("lanes"),
        )
        if len(capture) != len(self):
            raise InputError(
                f"{self.folder} holds {len(capture)} frames and times for {len(self)}: its files "
                "are damaged. Restore them, or exclude the take in takes.csv."
            )
        if valid is not None:
            capture.valid = valid
        elif not self.whole.all():
            capture.valid = capture.valid & self.whole
        return capture

    def _of_rig(self, key: str) -> Any:
        return getattr(self.entry, key, None)


@dataclass(frozen=True, eq=False)
class PointStream(Stream):
    """The points that a radar's own firmware found."""

    steady = True

    @property
    def period_ns(self) -> int:
        return self.info.period_ns

    @property
    def valid(self) -> Bools:
        return self.whole

    def open(self) -> rfradar.Clouds:
        clouds = rfradar.Clouds.load(self.payload, len(self))
        if len(clouds.points) < self.settings.get("points", 0):
            raise InputError(
                f"{self.payload} is cut short. Restore it, or exclude the take in takes.csv."
            )
        return clouds


@dataclass(frozen=True, eq=False)
class LabelStream(Stream):
    is_label = True

    def arrays(self, *names: str) -> list[Any]:
        try:
            with self.payload.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                return [file[name] for name in names]
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{self.payload} is damaged ({error}). Restore it, or import its labels again."
            ) from error


@dataclass(frozen=True, eq=False)
class KeypointStream(LabelStream):
    """What another detector found in one camera's pictures: `frame`, `pixels` and `confidence`."""

    assumed_error_ns = CameraStream.assumed_error_ns

    @property
    def camera(self) -> str:
        return self.settings["camera"]


@dataclass(frozen=True, eq=False)
class PoseStream(LabelStream):
    """Measured 3D poses in metres, with z up: `position_m`, `error_m` and `joints`."""


KINDS: dict[str, type[Stream]] = {
    "camera": CameraStream,
    "radar": RadarStream,
    "points": PointStream,
    "keypoints": KeypointStream,
    "poses": PoseStream,
}
