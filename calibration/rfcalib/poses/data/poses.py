"""The 3D poses of one recording, labelled or predicted, and their file."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from rfcore.arrays import Floats, Ints
from rfcore.errors import InputError
from rfcore.files import check_version, plain, replacing
from rfcore.skeleton import BODY, Skeleton
from rfsync import SAMPLE_PERIOD_NS, median_period_ns

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Poses:
    position_m: Floats  # [frame, person, keypoint, xyz] in the world frame; NaN where unknown
    time_ns: Ints  # [frame]
    error_m: Floats  # [frame, person, keypoint]: the radius that holds 95 % of errors
    views: Ints  # [frame, person, keypoint]: cameras that agreed
    person_id: Ints  # [person]
    bystanders: Ints  # [frame]: people seen but not labelled
    source: str  # the detector, file or model, such as "blazepose-full"
    fingerprint: str = ""  # of the inputs and settings
    notes: tuple[str, ...] = ()  # what the user should know, such as a camera left out
    details: Mapping[str, Any] = field(default_factory=dict)  # settings and per-camera figures
    skeleton: Skeleton = BODY

    def __post_init__(self) -> None:
        shape = (len(self.time_ns), len(self.person_id), len(self.skeleton))
        found = (self.position_m.shape, self.error_m.shape, self.views.shape, self.bystanders.shape)
        if found != ((*shape, 3), shape, shape, shape[:1]):
            raise ValueError(f"Arrays of shapes {found} are not poses of shape {shape}.")

    @classmethod
    def of(cls, position_m: Floats, time_ns: Ints, source: str, skeleton: Skeleton = BODY) -> Poses:
        """Poses [frame, person, keypoint, xyz] that come from no camera and have no known error."""
        return cls(
            position_m=position_m,
            time_ns=time_ns,
            error_m=np.full(position_m.shape[:3], np.nan),
            views=np.zeros(position_m.shape[:3], np.uint8),
            person_id=np.arange(position_m.shape[1]),
            bystanders=np.zeros(len(time_ns), np.uint8),
            source=source,
            skeleton=skeleton,
        )

    def on(self, skeleton: Skeleton) -> Poses:
        """With the keypoints of another skeleton, matched by name. Those it lacks are NaN."""
        if skeleton == self.skeleton:
            return self
        names = self.skeleton.keypoints
        return replace(
            self,
            position_m=skeleton.pick(self.position_m, names),
            error_m=skeleton.pick(self.error_m, names, -1),
            views=np.nan_to_num(skeleton.pick(1.0 * self.views, names, -1)).astype(np.uint8),
            skeleton=skeleton,
        )

    def beats(self) -> tuple[Ints, float]:
        """For formats without times: each frame's place [frame] at a steady rate, and that rate."""
        period_ns = median_period_ns(self.time_ns) or SAMPLE_PERIOD_NS
        steps = np.maximum(np.rint(np.diff(self.time_ns) / period_ns), 1)
        beat = np.r_[0, steps.cumsum()].astype(int)
        return beat, float(1e9 * beat[-1] / np.ptp(self.time_ns) if beat[-1] else 1e9 / period_ns)

    def save(self, path: Path, **more: Any) -> None:
        write_npz(
            path,
            **more,
            position_m=self.position_m.astype(np.float32),
            time_ns=self.time_ns.astype(np.int64),
            time_s=self.time_ns / 1e9,
            **self.skeleton.to_dict(),
            error_m=self.error_m.astype(np.float32),
            views=self.views.astype(np.uint8),
            person_id=self.person_id.astype(np.int32),
            bystanders=self.bystanders.astype(np.uint8),
            source=self.source,
            fingerprint=self.fingerprint,
            notes=np.array(self.notes, dtype=str),
            details=json.dumps(self.details, default=plain),
        )

    @classmethod
    def load(cls, path: Path) -> Poses:
        with read_npz(path) as file:
            return cls(
                position_m=file["position_m"],
                time_ns=file["time_ns"],
                error_m=file["error_m"],
                views=file["views"],
                person_id=file["person_id"],
                bystanders=file["bystanders"],
                source=str(file["source"]),
                fingerprint=str(file["fingerprint"]),
                notes=tuple(file["notes"].tolist()),
                details=json.loads(str(file["details"])),
                skeleton=_skeleton(file),
            )


def _skeleton(file: Mapping[str, Any]) -> Skeleton:
    names = tuple(file["keypoints"].tolist())
    if names == BODY.keypoints:
        return BODY
    pairs = {key: file.get(key, np.zeros(0)).tolist() for key in ("bones", "mirror_pairs")}
    return Skeleton.from_dict({"keypoints": names, **pairs})


def write_npz(path: Path, **arrays: Any) -> None:
    with replacing(Path(path)) as partial, partial.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, **arrays)


class DamagedFileError(InputError):
    """A derived file that cannot be read, and so can only be made again."""


@contextmanager
def read_npz(path: Path) -> Iterator[Mapping[str, Any]]:
    """The arrays of a file from `write_npz`, each read when it is asked for."""
    try:
        with Path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
            check_version(path, file["format_version"].item(), FORMAT_VERSION)
            yield file
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise DamagedFileError(
            f"Cannot read the poses in {path}: {error}. Make them again with: rfcalib poses"
        ) from error
