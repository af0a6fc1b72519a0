"""The `*_LogFile.txt` that mmWave Studio writes beside a capture: its calls, in register units."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rfradar.antennas import CASCADE, UNKNOWN_BOARD
from rfradar.config.values import (
    SLOPE_STEP_HZ_PER_S,
    START_STEP_HZ,
    TEST_SOURCE_NOTE,
    UnusableError,
    as_whole,
    chirp_span,
    common,
    firing,
    mask_bits,
    refuse_variation,
    require_plain_cascade,
    sample_format,
    single_chip,
    unsupported,
    with_phase_shifts,
)

_CALL = re.compile(r"API:(\w+),([^\r\n]*)")
_SHAPING = ("ChannelConfig", "AdcOutConfig", "ProfileConfig", "ChirpConfig", "FrameConfig")
_MOST_LOG_BYTES = 16 << 20
_CHIPS = 4
_SAVE_JSON = "Export the setup from Studio as a .mmwave.json file, and give that."


class _Log:
    """The calls up to the last start of the radar; later ones shaped no samples."""

    def __init__(self, text: str) -> None:
        calls = [(name, rest.strip(", \t").split(",")) for name, rest in _CALL.findall(text)]
        starts = [n for n, (name, _) in enumerate(calls) if name == "SensorStart"]
        self.calls = calls[: starts[-1]] if starts else calls
        self.names = [name for name, _ in self.calls]
        self.first_start = starts[0] if starts else len(calls)

    def all(self, call: str, count: int) -> Iterator[list[int]]:
        for name, words in self.calls:
            if name == call:
                if len(words) < count:
                    raise UnusableError(f"{call} has {len(words)} values and needs {count}.")
                yield [as_whole(word, f"a value of {call}") for word in words[:count]]

    def last(self, call: str, count: int, default: list[int] | None = None) -> list[int]:
        if found := list(self.all(call, count)):
            return found[-1]
        if default is None:
            raise UnusableError(
                f"there is no API:{call} line. Give the *_LogFile.txt that Studio wrote beside a "
                "capture of frames."
            )
        return default

    def word(self, call: str) -> str:
        return next((words[0] for name, words in reversed(self.calls) if name == call), "")

    @property
    def was_reconfigured(self) -> bool:
        before, after = (
            {(name, *words) for name, words in calls if name in _SHAPING}
            for calls in (self.calls[: self.first_start], self.calls[self.first_start :])
        )
        return bool(after - before)


def read_log_text(path: Path) -> str:
    """Only the folder names in a log are not ASCII, and they are in Windows's own encoding."""
    with path.open(encoding="ascii", errors="replace") as file:
        if len(text := file.read(_MOST_LOG_BYTES + 1)) > _MOST_LOG_BYTES:
            raise UnusableError(
                f"it has over {_MOST_LOG_BYTES:,} bytes, so it is not Studio's log."
            )
    return text


def read_studio_log(path: Path, board: str | None) -> dict[str, Any]:
    log = _Log(text := read_log_text(path))
    _refuse_unsupported_modes(log)
    first, last, _, loops, period = log.last("FrameConfig", 5)
    slots = chirp_span(first, last)
    cascade = log.word("select_capture_device") == "TDA2XX"
    cascade |= log.word("update_device_map") not in ("", "0", "1")
    fired, profile_id = _chirps(log, slots, _CHIPS if cascade else 1)
    values = _with_phases(log, firing(slots, fired, loops))
    chirp = {line[0]: line for line in log.all("ProfileConfig", 11)}.get(profile_id)
    if chirp is None:
        raise UnusableError(f"there is no ProfileConfig {profile_id}, which the chirps use.")
    _, start, idle, adc_start, ramp_end, _, _, slope, _, samples, rate_ksps = chirp
    # The log may call any two-lane chip AR1642, and no 77 GHz chip sweeps past 81 GHz.
    end_hz = start * START_STEP_HZ + slope * SLOPE_STEP_HZ_PER_S * ramp_end / 1e8
    chip = log.word("select_chip_version")
    scale = 0.75 if re.search(r"6[48]\d\d", chip) or end_hz > 81.1e9 else 1
    values |= {
        "start_hz": start * START_STEP_HZ * scale,
        "slope_hz_per_s": slope * SLOPE_STEP_HZ_PER_S * scale,
        "sample_rate_hz": rate_ksps * 1e3,
        "samples": samples,
        "adc_start_s": adc_start / 1e8,
        "idle_s": idle / 1e8,
        "ramp_end_s": ramp_end / 1e8,
        "frame_period_s": period / 2e8,
        "notes": (*values.get("notes", ()), *_notes(log, path)),
        **sample_format(*log.last("AdcOutConfig", 2, [2, 1])),
    }
    rx = mask_bits(log.last("ChannelConfig", 2)[1])
    *_, swapped, by_receiver = log.last("DataFmtConfig", 5, [0, 0, 0, 0, 1])
    if cascade:
        require_plain_cascade(values, len(rx), swapped)
        return values | {"board": CASCADE}
    if board is None and scale == 1 and "mmwave_studio_03_01" in text and values["real"]:
        board = UNKNOWN_BOARD  # an AWR294x, which that version of Studio is for
    hints = path.stem if by_receiver else f"{path.stem} {chip}"
    return (
        values
        | single_chip(board, hints, values)
        | {
            "lanes": 2 if by_receiver else 4,
            "enabled_rx": rx,
            "word_order": "qqii" if swapped else "iiqq",
        }
    )


def _refuse_unsupported_modes(log: _Log) -> None:
    # Studio logs an advanced frame of its own making straight after each plain one.
    framing = [n for n, name in enumerate(log.names) if name.endswith("FrameConfig")]
    kinds = [log.names[n] for n in framing[-2:]]
    if kinds and kinds[-1] != "FrameConfig":
        implied = kinds[0] == "FrameConfig" and framing[-2] == framing[-1] - 1
        if not implied or log.word("AdvancedFrameConfig") != "1":
            raise unsupported("the advanced frame mode", "Record plain frames.")


def _with_phases(log: _Log, values: dict[str, Any]) -> dict[str, Any]:
    """No real log has shown how these calls list their values, so they are not decoded."""
    for name, words in log.calls:
        key = name.casefold()
        if "mon" in key or not any(word.strip("0. ") for word in words[2:]):
            continue
        if "bpm" in key:
            raise unsupported(f"a log with binary phase modulation ({name})", _SAVE_JSON)
        if "phaseshift" in key:
            return with_phase_shifts(values, name)
    return values


def _chirps(log: _Log, slots: range, chips: int) -> tuple[dict[int, list[int]], int]:
    """The transmitters of each chirp, and the profile that all use.

    A cascade's log names no chip: each chirp is set once for each, from the master on.
    """
    lines: dict[int, list[list[int]]] = {}
    for line in log.all("ChirpConfig", 8):
        for slot in chirp_span(*line[:2]):
            if slot in slots:
                lines.setdefault(slot, []).append(line)
    for slot, found in lines.items():
        if len(found) % chips:
            raise UnusableError(
                f"chirp {slot} is set {len(found)} times, so the log does not tell what each of "
                f"the cascade's {chips} chips fires. {_SAVE_JSON}"
            )
    lines = {slot: found[-chips:] for slot, found in lines.items()}
    used = [line for found in lines.values() for line in found]
    refuse_variation(value for line in used for value in line[3:7])
    fired = {
        slot: [3 * chip + tx for chip, line in enumerate(found) for tx in mask_bits(line[7])]
        for slot, found in lines.items()
    }
    return fired, common([line[2] for line in used] or [0], "profile")


def _notes(log: _Log, path: Path) -> Iterator[str]:
    if log.last("EnableTestSource", 1, [0])[0]:
        yield TEST_SOURCE_NOTE
    if log.was_reconfigured:
        yield f"The settings change between the captures of {path.name}; its last ones are used."
