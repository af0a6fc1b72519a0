"""Raw radar files of mmWave Studio, mmwave-cli or a DCA1000, with the config that reads them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

import rfradar
import rfsync
from rfcapture.devices import RadarConfig
from rfcapture.importing.found import Copy, Found
from rfradar.raw.cascade import data_files
from rfradar.raw.formats import find_config, find_recording
from rfradar.raw.parts import part_files


@dataclass(frozen=True)
class Reading:
    """How to read a radar's files, where they and rig.toml do not say."""

    config: Path | None = None
    calibration: Path | None = None
    board: str | None = None
    iq_order: str | None = None
    lanes: int | None = None


def find_radar(name: str, path: Path, reading: Reading, entry: RadarConfig | None) -> Found:
    """rig.toml's config is not assumed: a wrong slope would read without any complaint."""
    raw, path = find_recording(path)
    config = reading.config or find_config(raw, path)
    board = reading.board or (entry.board if entry and path.is_file() else None)
    capture = rfradar.open_capture(
        path,
        config,
        reading.calibration or (entry.calibration if entry and path.is_dir() else None),
        board=board,
        iq_order=reading.iq_order,
        lanes=reading.lanes,
    )
    profile, notes = capture.profile, capture.notes + rfradar.focus_notes(capture)
    period_ns = profile.frame_period_s * 1e9
    own_ns = np.rint(capture.frame_number * period_ns).astype(np.int64)
    if capture.device_time_ns is not None:
        fit = rfsync.fit_frame_times(capture.device_time_ns, period_ns, capture.frame_number)
        own_ns = fit.time_ns - fit.time_ns[0]
    payload, copies = _COPIES[raw.name](path, profile)
    if profile.board_assumed:
        notes.append(f"Its board is taken to be {profile.board}; --radar-board names another.")
    order = {"iq_order": reading.iq_order, "lanes": reading.lanes}
    info = {
        "payload": payload,
        "period_ns": round(period_ns),
        "board": None if profile.board_assumed else profile.board,
        "settings": {key: value for key, value in order.items() if value},
    }
    for kind, file in (("config", config), ("calibration", reading.calibration)):
        if file:
            info[kind] = f"{kind}/{file.name}"  # a config's name can tell its board
            copies.append(Copy.whole(file, f"{kind}/{file.name}"))
    return Found(name, "radar", copies, own_ns, len(capture), info, capture.frame_number, notes)


def _dca1000_copies(path: Path, profile: rfradar.Profile) -> tuple[str, list[Copy]]:
    parts = part_files(path, profile.frame_bytes)
    copies = [Copy.whole(part, f"adc_data_Raw_{n}.bin") for n, part in enumerate(parts)]
    return copies[0].target, copies


def _cascade_copies(folder: Path, profile: rfradar.Profile) -> tuple[str, list[Copy]]:
    """Pre-allocated files are 2 GB whatever they hold, so only their frames are kept."""
    frame_bytes, copies, indexes = profile.frame_bytes // len(rfradar.DEVICES), [], []
    for data in sorted(path for part in data_files(folder).values() for path in part.values()):
        index = data.with_name(data.name[: -len("data.bin")] + "idx.bin")
        size = 0
        if index.exists() and index.stat().st_size:
            indexes.append(Copy.whole(index, f"capture/{index.name}"))
            size = min(rfradar.read_index(index).data_bytes, data.stat().st_size)
        size = size or _bytes_before_zeros(data, frame_bytes)
        copies.append(Copy(data, f"capture/{data.name}", size))
    return "capture", copies + indexes


def _bytes_before_zeros(path: Path, frame_bytes: int) -> int:
    size, blank = 0, bytes(frame_bytes)
    with path.open("rb") as file:
        while (frame := file.read(frame_bytes)) and frame != blank:
            size += len(frame)
    return size


_COPIES = {"cascade": _cascade_copies, "dca1000": _dca1000_copies}
"""By raw format: the stream's payload, and the files to copy."""
