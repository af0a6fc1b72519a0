"""One radar's fits and checks on one take, kept under calibration/radars/."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rfcalib.poses.data.poses import Poses
from rfcalib.poses.takes import can_be_labelled, ensure_poses, poses_fingerprint, poses_path
from rfcalib.radars.channels import Channels, best_file, best_walk, channels_from_walk, results_path
from rfcalib.radars.clock import UndeterminedError
from rfcalib.radars.echoes import Echoes, find_echoes, point_echoes
from rfcalib.radars.placement import ASSUMED, RadarPlacement
from rfcalib.radars.solve import CHECK_FRAMES, FIT_FRAMES, Located, check_radar, place_radar
from rfcalib.radars.stored import Result, stored_result
from rfcalib.radars.track import Labels
from rfcapture.streams import PointStream
from rfcore.errors import InputError
from rfcore.files import fingerprint
from rfradar.calibration import Calibration, ChannelErrors

if TYPE_CHECKING:
    from rfcapture import Study, Take

_SHARED_STAND_M = 0.2


def take_labels(study: Study, take: Take) -> Labels | None:
    """Makes the take's poses if they are missing or stale."""
    if not can_be_labelled(study, take):
        return None
    return Labels.of(ensure_poses(study, take), take.start_ns, take.end_ns, take.span_ns[0])


def take_channels(study: Study, take: Take, radar: str) -> Channels:
    """The calibration that focuses this radar's raw frames, and how well it does.

    Args:
        study: The study.
        take: One of its takes.
        radar: The radar's name in rig.toml.

    Returns:
        The chosen calibration and its focus.

    Examples:
        >>> rfcalib.take_channels(study, take, "horizontal")
    """
    return RadarTake(study, take, radar).channels


@dataclass(frozen=True, eq=False)
class RadarTake:
    study: Study
    take: Take
    name: str

    @cached_property
    def labels(self) -> Labels | None:
        return take_labels(self.study, self.take)

    @property
    def taped(self) -> RadarPlacement | None:
        config = self.take.rig.radars.get(self.name)
        if config is None or config.position_m is None or config.axis is None:
            return None
        return RadarPlacement(np.array(config.position_m), np.array(config.axis))

    @property
    def at_origin(self) -> RadarPlacement | None:
        """A depth camera and a radar often share a stand, and then nearly share their frame.

        This is that mounting, for points that come with measured poses and with no other hint.
        """
        take = self.take
        if not (
            isinstance(take.radars[self.name], PointStream) and take.given_poses and self.labels
        ):
            return None
        x_m, y_m, _ = np.nanmean(self.labels.position_m, axis=(0, 1, 2))
        axis = [np.sign(y_m), 0, 0] if abs(y_m) >= abs(x_m) else [0, -np.sign(x_m), 0]
        errors: Any = {
            f"{kind}_error_m": _SHARED_STAND_M for kind in ("floor", "height", "mapping")
        }
        return RadarPlacement(np.zeros(3), np.array(axis, float), source=ASSUMED, **errors)

    @cached_property
    def is_walk(self) -> bool:
        """A take that cannot be read is none: it is reported when its own turn comes."""
        with suppress(InputError, OSError):
            path = poses_path(self.study, self.take)
            # Every take of a scene asks this of every other, and stale poses still tell.
            if path.exists() and not _holds_walk(path, path.stat().st_mtime_ns):
                return False
            return self.name in self.take.radars and bool(self.labels and self.labels.is_walk)
        return False

    @cached_property
    def channels(self) -> Channels:
        if self._given_channels.in_focus or self.name not in self.take.raw_radars:
            return self._given_channels
        return best_walk(self.study, self.take, self.name, self._given_channels, self._walks())

    def fit(self) -> Located:
        """The radar as this take alone places it. Raises `UndeterminedError`."""
        return self._located("walk", FIT_FRAMES, None, partial(place_radar, taped=self.taped))

    def check(self, radar: RadarPlacement) -> Located:
        """`radar` with this take's clock offset. Raises `UndeterminedError`."""
        key = f"check of {fingerprint(radar.to_dict())}"
        return self._located(key, CHECK_FRAMES, radar, partial(check_radar, radar=radar))

    @cached_property
    def _given_channels(self) -> Channels:
        raw = self.name in self.take.raw_radars
        return best_file(self.study, self.take, self.name) if raw else Channels()

    def _walks(self) -> Iterator[tuple[Take, ChannelErrors | None]]:
        """The errors that walks find where no file focuses them, beginning in this scene."""
        takes = self.study.takes(board=False)
        for take in sorted(takes, key=lambda other: other.scene != self.take.scene):
            walk = RadarTake(self.study, take, self.name)
            with suppress(InputError):
                if not walk.is_walk:
                    continue
                if walk._given_channels.in_focus:
                    yield take, None
                else:
                    yield take, ChannelErrors.from_dict(walk._stored("channels", walk._errors))

    def _errors(self, labels: Labels) -> Result:
        capture = self.take.raw_radars[self.name].open(calibration=None)
        echoes_with = partial(self._echoes, labels, FIT_FRAMES, None)
        return channels_from_walk(capture, echoes_with, labels, self.taped).to_dict()

    def _located(
        self,
        key: str,
        frames: int,
        expected: RadarPlacement | None,
        solve: Callable[[Echoes, Labels], Located],
    ) -> Located:
        channels = self.channels

        def locate(labels: Labels) -> Result:
            located = solve(self._echoes(labels, frames, expected, channels.calibration), labels)
            return asdict(located) | {"radar": located.radar.to_dict()}

        result = self._stored(f"{key} {channels.fingerprint}".strip(), locate)
        return replace(Located(**result), radar=RadarPlacement.from_dict(result["radar"]))

    def _stored(self, key: str, solve: Callable[[Labels], Result]) -> Result:
        if (labels := self.labels) is None:
            raise UndeterminedError("nobody is labelled")
        inputs = {
            "take": self.take.fingerprint,
            "poses": poses_fingerprint(self.study, self.take),
            "span_ns": [self.take.start_ns, self.take.end_ns],
        }
        path = results_path(self.study, self.take, self.name)
        return stored_result(path, inputs, key, partial(solve, labels))

    def _echoes(
        self,
        labels: Labels,
        frames: int,
        expected: RadarPlacement | None,
        calibration: Calibration | None,
    ) -> Echoes:
        stream = self.take.radars[self.name]
        error_ns = float(np.hypot(np.median(stream.error_ns), 1e9 * labels.clock_error_s))
        if isinstance(stream, PointStream):
            return point_echoes(stream.open(), stream.time_ns, error_ns, labels, frames)
        capture = stream.open(calibration=calibration)
        return find_echoes(capture, stream.time_ns, error_ns, labels, frames, expected)


@lru_cache(maxsize=10_000)
def _holds_walk(path: Path, modified_ns: int) -> bool:
    try:
        labels = Labels.of(Poses.load(path), np.iinfo(np.int64).min, np.iinfo(np.int64).max)
    except InputError:
        return True  # until it has been made again
    return labels is not None and labels.is_walk
