"""From a sample back to the raw frames that it was made of."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import rfcalib
import rfcapture
from rfcore.arrays import Complexes, Ints
from rfcore.errors import InputError

if TYPE_CHECKING:
    from rfdataset.storage.records import TakeRecord
    from rfradar import Capture


@dataclass(frozen=True, eq=False)
class RawFrames:
    """A sample's three frames: the one before, the one nearest to its time, and the one after."""

    frames: Complexes  # [frame, loop, chirp, rx, sample], calibrated as for the products
    capture: Capture  # the whole recording, with its `profile`
    index: Ints  # [frame] their places in `capture`
    frame_number: Ints  # [frame] as in the dataset


@dataclass(frozen=True, eq=False)
class RawTake:
    """One radar of a take in its study."""

    capture: Capture
    frame_number: Ints  # [frame]

    @classmethod
    def open(cls, folder: str | os.PathLike[str], record: TakeRecord, radar: str) -> RawTake:
        if not record.radars[radar].profile:
            raise InputError(f"Radar '{radar}' of {record.id} has no raw frames.")
        try:
            study = rfcapture.Study.find(Path(folder))
            take = study.take(record.id)
        except InputError as error:
            raise InputError(
                f"The raw frames of {record.id} are not in {folder}. Bring the take back, or name "
                f"the study that made this dataset with `study=`.\n{error}"
            ) from error
        if take.fingerprint != record.raw:
            raise InputError(
                f"The files in {take.path} are not those that this dataset was made of. "
                "Restore them, or run `rfdataset build`."
            )
        channels, stream = rfcalib.take_channels(study, take, radar), take.raw_radars[radar]
        if channels.source != record.radars[radar].channels_from:
            raise InputError(
                f"Radar '{radar}' of {record.id} has another channel calibration than when this "
                "dataset was made. Run `rfdataset build`."
            )
        return cls(stream.open(calibration=channels.calibration), stream.frame_number)

    def around(self, frame_number: int) -> RawFrames:
        index = np.searchsorted(self.frame_number, frame_number) + np.arange(-1, 2)
        return RawFrames(self.capture[index], self.capture, index, self.frame_number[index])
