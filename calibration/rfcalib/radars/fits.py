"""One radar's fits and checks on one take, kept under calibration/radars/."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rfcalib.poses.data.poses import Poses
from rfcalib.poses.takes import can_be_labelled, ensure_poses, poses_fingerprint, poses_path
from rfcalib.radars.clock import UndeterminedError
from rfcalib.radars.echoes import Echoes, find_echoes, point_echoes
from rfcalib.radars.placement import ASSUMED, RadarPlacement
from rfcalib.radars.solve import CHECK_FRAMES, FIT_FRAMES, Located, check_radar, place_radar
from rfcalib.radars.track import Labels
from rfcapture.streams import PointStream
from rfcore.derived import up_to_date
from rfcore.errors import InputError
from rfcore.files import check_version, fingerprint, write_json
from rfcore.text import read_json

if TYPE_CHECKING:
    from rfcapture import Study, Take

FORMAT_VERSION = 1
_SHARED_STAND_M = 0.2
_METHOD = 1  # raise this when a change to the solver should redo the stored results


def take_labels(study: Study, take: Take) -> Labels | None:
    """Makes the take's poses if they are missing or stale."""
    if not can_be_labelled(study, take):
        return None
    return Labels.of(ensure_poses(study, take), take.start_ns, take.end_ns)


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

    def fit(self) -> Located:
        """The radar as this take alone places it. Raises `UndeterminedError`."""
        return self._stored("walk", FIT_FRAMES, partial(place_radar, taped=self.taped))

    def check(self, radar: RadarPlacement) -> Located:
        """`radar` with this take's clock offset. Raises `UndeterminedError`."""
        key = f"check of {fingerprint(radar.to_dict())}"
        return self._stored(key, CHECK_FRAMES, partial(check_radar, radar=radar))

    def _stored(self, key: str, frames: int, solve: Callable[[Echoes, Labels], Located]) -> Located:
        if (labels := self.labels) is None:
            raise UndeterminedError("nobody is labelled")
        take = self.take
        path = self.study.calibration_dir / "radars" / take.id / f"{self.name}.json"
        inputs = {
            "method": _METHOD,
            "take": take.fingerprint,
            "poses": poses_fingerprint(self.study, take),
            "span_ns": [take.start_ns, take.end_ns],
        }

        def write() -> None:
            results = _read_results(path, inputs)
            try:
                located = solve(self._echoes(labels, frames), labels)
                results[key] = asdict(located) | {"radar": located.radar.to_dict()}
            except UndeterminedError as error:
                results[key] = {"refused": str(error)}
            content = {"format_version": FORMAT_VERSION, "inputs": inputs, "results": results}
            write_json(path, content)

        result = up_to_date(path, lambda: _read_results(path, inputs).get(key), write)
        if "refused" in result:
            raise UndeterminedError(result["refused"])
        return Located(**result | {"radar": RadarPlacement.from_dict(result["radar"])})

    def _echoes(self, labels: Labels, frames: int) -> Echoes:
        stream = self.take.radars[self.name]
        error_ns = float(np.hypot(np.median(stream.error_ns), 1e9 * labels.clock_error_s))
        if isinstance(stream, PointStream):
            return point_echoes(stream.open(), stream.time_ns, error_ns, labels, frames)
        return find_echoes(stream.open(), stream.time_ns, error_ns, labels, frames)


def _read_results(path: Path, inputs: dict[str, Any]) -> dict[str, Any]:
    try:
        stored = read_json(path)
    except InputError:  # missing or damaged, and quick to make again
        return {}
    check_version(path, stored.get("format_version"), FORMAT_VERSION)
    return stored["results"] if stored.get("inputs") == inputs else {}


@lru_cache(maxsize=10_000)
def _holds_walk(path: Path, modified_ns: int) -> bool:
    try:
        labels = Labels.of(Poses.load(path), np.iinfo(np.int64).min, np.iinfo(np.int64).max)
    except InputError:
        return True  # until it has been made again
    return labels is not None and labels.is_walk
