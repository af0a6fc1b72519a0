"""Chirp profiles from mmwave-cli TOML files, mmWave Studio JSON files and SDK .cfg files."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rfcore.errors import InputError
from rfcore.text import name_key, read_json, read_text, read_toml
from rfradar.antennas import BOARDS, CASCADE, UNKNOWN_BOARD, board_name
from rfradar.profile import Profile

PROFILES_DIR = Path(__file__).parent / "profiles"

_MAX_CHIRPS = 512  # the size of a chip's chirp table
_START_STEP_HZ = 3.6e9 / 2**26
_SLOPE_STEP_HZ_PER_S = _START_STEP_HZ * 900e6


class _UnusableError(Exception):
    """What is wrong with a config file; `load_profile` adds its name."""


def load_profile(path: str | os.PathLike[str], board: str | None = None) -> Profile:
    """Read a config file. `board` names the antenna layout where the file leaves it open."""
    path = Path(path)
    readers = {".toml": _from_toml, ".json": _from_json, ".cfg": _from_cfg}
    if path.suffix.lower() not in readers:
        raise InputError(
            f"{path} is not a radar config. Give an mmwave-cli .toml, an mmWave Studio "
            ".mmwave.json or an SDK .cfg file."
        )
    board = board_name(board) if board else None
    try:
        values = readers[path.suffix.lower()](path, board)
    except _UnusableError as error:
        raise InputError(f"{path}: {error}") from error
    if board and (board == CASCADE) != (values["board"] == CASCADE):
        raise InputError(f"{path} does not configure a {board}. Check the file and the board.")
    try:
        return Profile(**values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


class _Table:
    """Nested keys whose absence or wrong type is reported by its full name."""

    def __init__(self, content: Any, name: str = "") -> None:
        if not isinstance(content, dict):
            raise _UnusableError(f"{name} must be a table of keys, not {content!r:.40}.")
        self.content, self.prefix = content, f"{name}." if name else ""

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self.content and default is None:
            others = [other for other in self.content if name_key(other) == name_key(key)]
            hint = f" Respell '{others[0]}'." if others else ""
            raise _UnusableError(f"{self.prefix}{key} is missing.{hint}")
        return self.content.get(key, default)

    def table(self, key: str, default: Any = None) -> "_Table":
        return _Table(self.get(key, default), self.prefix + key)

    def items(self, key: str) -> list[Any]:
        items = self.get(key)
        if not isinstance(items, list) or not items:
            raise _UnusableError(f"{self.prefix}{key} must be a list with at least one entry.")
        return items

    def tables(self, key: str) -> list["_Table"]:
        return [_Table(item, f"{self.prefix}{key}[]") for item in self.items(key)]

    def number(self, key: str, default: float | None = None) -> float:
        return _number(self.get(key, default), self.prefix + key)

    def whole(self, key: str, default: int | None = None) -> int:
        return _whole(self.get(key, default), self.prefix + key)


def _number(value: Any, name: str) -> float:
    try:
        text = str(value)
        number = float(int(text, 16) if text.lower().startswith("0x") else text)
    except (ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 1e15:
        raise _UnusableError(f"{name} is {value!r:.40}; a number such as 38.5 is needed.")
    return number


def _whole(value: Any, name: str) -> int:
    if not (number := _number(value, name)).is_integer():
        raise _UnusableError(f"{name} is {value}; a whole number is needed.")
    return int(number)


def _bits(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(4) if mask >> bit & 1)


def _span(first: int, last: int) -> range:
    if not 0 <= first <= last < _MAX_CHIRPS:
        raise _UnusableError(f"chirps {first} to {last} are not within 0 to {_MAX_CHIRPS - 1}.")
    return range(first, last + 1)


def _unsupported(feature: str, remedy: str) -> _UnusableError:
    return _UnusableError(f"{feature} is not supported. {remedy}")


def _transmitters(frame: range, fired: Mapping[int, Sequence[int]]) -> tuple[int, ...]:
    for chirp in frame:
        if not fired.get(chirp):
            raise _UnusableError(f"the frame uses chirp {chirp}, which enables no transmitter.")
        if len(fired[chirp]) > 1:
            raise _unsupported(
                f"firing several transmitters at once (chirp {chirp}), as in BPM or DDM,",
                "Enable one transmitter per chirp.",
            )
    return tuple(fired[chirp][0] for chirp in frame)


def _only(values: Iterable[Any], what: str) -> Any:
    first, *others = set(values)
    if others:
        raise _unsupported(f"a frame whose chirps differ in {what}", "Make them all alike.")
    return first


def _refuse_variation(variations: Iterable[float]) -> None:
    if any(variations):
        raise _unsupported("chirp-to-chirp variation of the waveform", "Set the variations to 0.")


def _sample_format(bits_code: int, format_code: int) -> dict[str, Any]:
    if format_code not in (0, 1, 2):
        raise _unsupported(f"ADC output format {format_code}", "Use real or complex samples.")
    return {"bits": 12 + 2 * bits_code, "real": format_code == 0}


def _single_chip(
    board: str | None, hints: str, start_hz: float, transmitters: Sequence[int]
) -> dict[str, Any]:
    """The board, from the user or else from the file's name and comments."""
    assumed = False
    if board is None:
        if start_hz < 70e9:
            words = {"ods": "iwr6843ods", "aop": "iwr6843aop", "isk": "iwr6843isk"}
            fallback = "iwr6843isk"
        else:
            words = {"wr29": UNKNOWN_BOARD, "aop": "awr1843aop", "wr18": "xwr1843boost"}
            words |= {"wr16": "xwr1642boost", "wr14": "xwr1443boost", "wr22": "awr2243boost"}
            words |= {"wr12": "awr2243boost", "1843": "xwr1843boost", "1642": "xwr1642boost"}
            fallback = "xwr1642boost" if set(transmitters) == {0, 1} else "xwr1843boost"
        if max(transmitters) > 2:
            words, fallback = {}, UNKNOWN_BOARD
        named = [name for word, name in words.items() if word in hints.casefold()]
        board, assumed = (named[0], False) if named else (fallback, fallback != UNKNOWN_BOARD)
    lanes = BOARDS[board].lanes if board in BOARDS else 2
    return {"board": board, "board_assumed": assumed, "lanes": lanes}


def _from_toml(path: Path, board: str | None) -> dict[str, Any]:
    mimo = _Table(read_toml(path)).table("mimo")
    chirp, frame = mimo.table("profile"), mimo.table("frame")
    if mimo.table("channel", {}).whole("rxChannelEn", 15) != 15:
        raise _unsupported("a cascade with receivers switched off", "Set rxChannelEn = 15.")
    if "idleTime" in chirp.content or "idleTimes" not in chirp.content:
        idle_us = chirp.number("idleTime")
    else:
        idle_us = _only((_number(t, "idleTimes") for t in chirp.items("idleTimes")), "idle time")

    fired = {slot: [11 - slot] for slot in range(12)}
    if "txAntennaTable" in mimo.table("chirp", {}).content:
        fired = {}
        for device, row in enumerate(mimo.table("chirp").items("txAntennaTable")):
            for slot, entry in enumerate(_Table({"row": row}, "txAntennaTable").items("row")):
                if (tx := _whole(entry, "txAntennaTable")) >= 0:
                    fired.setdefault(slot, []).append(3 * device + tx)
    slots = _span(frame.whole("chirpStartIdx", 0), frame.whole("chirpEndIdx", 11))

    def code(value: float) -> int:
        return math.ceil(value - 1e-6)  # mmwave-cli rounds up to the next register value

    return {
        "start_hz": code(chirp.number("startFrequency") * 1e9 / 53.644) * _START_STEP_HZ,
        "slope_hz_per_s": code(chirp.number("frequencySlope") / 0.048279) * _SLOPE_STEP_HZ_PER_S,
        "sample_rate_hz": chirp.number("adcSamplingFrequency") * 1e3,
        "samples": chirp.whole("numAdcSamples"),
        "adc_start_s": code(chirp.number("adcStartTime") * 100) / 1e8,
        "idle_s": code(idle_us * 100) / 1e8,
        "ramp_end_s": code(chirp.number("rampEndTime") * 100) / 1e8,
        "loops": frame.whole("numLoops"),
        "frame_period_s": code(frame.number("framePeriodicity") * 2e5) / 2e8,
        "board": CASCADE,
        "transmitters": _transmitters(slots, fired),
    }


_VARIATIONS = (
    "startFreqVar_MHz",
    "freqSlopeVar_KHz_usec",
    "idleTimeVar_usec",
    "adcStartTimeVar_usec",
)


def _json_chirps(devices: list[_Table], slots: range) -> tuple[tuple[int, ...], int]:
    """The transmitter of each chirp, and the profile that they all use."""
    fired: dict[int, list[int]] = {}
    profile_ids = []
    for device in devices:
        first_tx = 3 * device.whole("mmWaveDeviceId") if len(devices) > 1 else 0
        masks = {}
        for entry in device.table("rfConfig").tables("rlChirps"):
            chirp = entry.table("rlChirpCfg_t")
            for slot in _span(chirp.whole("chirpStartIdx"), chirp.whole("chirpEndIdx")):
                if slot in slots:
                    _refuse_variation(chirp.number(key, 0) for key in _VARIATIONS)
                    profile_ids.append(chirp.whole("profileId", 0))
                    masks[slot] = chirp.whole("txEnable")
        for slot, mask in masks.items():
            fired.setdefault(slot, []).extend(first_tx + bit for bit in _bits(mask))
    return _transmitters(slots, fired), _only(profile_ids, "profile")


def _from_json(path: Path, board: str | None) -> dict[str, Any]:
    content = _Table(read_json(path))
    devices = content.tables("mmWaveDevices")
    if len(devices) not in (1, 4):
        raise _unsupported(f"a radar of {len(devices)} chips", "Use one chip or all four.")
    rf = devices[0].table("rfConfig")
    waveform = rf.get("waveformType", "legacyFrameChirp")
    if waveform not in ("legacyFrameChirp", "singleFrameChirp"):
        raise _unsupported(f"waveform type {waveform}", "Record plain frames.")
    frame = rf.table("rlFrameCfg_t")
    slots = _span(frame.whole("chirpStartIdx"), frame.whole("chirpEndIdx"))
    transmitters, profile_id = _json_chirps(devices, slots)
    profiles = [entry.table("rlProfileCfg_t") for entry in rf.tables("rlProfiles")]
    chirp = next((p for p in profiles if p.whole("profileId", 0) == profile_id), None)
    if chirp is None:
        raise _UnusableError(f"the chirps use profile {profile_id}, which rlProfiles lacks.")
    start_hz = chirp.number("startFreqConst_GHz") * 1e9
    slope_step = _SLOPE_STEP_HZ_PER_S * (1 if start_hz > 70e9 else 0.75)
    slope_code = round(chirp.number("freqSlopeConst_MHz_usec") * 1e12 / slope_step)
    adc = rf.table("rlAdcOutCfg_t", {}).table("fmt", {})
    values = {
        "start_hz": start_hz,
        "slope_hz_per_s": slope_code * slope_step,
        "sample_rate_hz": chirp.number("digOutSampleRate") * 1e3,
        "samples": chirp.whole("numAdcSamples"),
        "adc_start_s": chirp.number("adcStartTimeConst_usec") / 1e6,
        "idle_s": chirp.number("idleTimeConst_usec") / 1e6,
        "ramp_end_s": chirp.number("rampEndTime_usec") / 1e6,
        "loops": frame.whole("numLoops"),
        "frame_period_s": frame.number("framePeriodicity_msec") / 1e3,
        "transmitters": transmitters,
        **_sample_format(adc.whole("b2AdcBits", 2), adc.whole("b2AdcOutFmt", 1)),
    }
    rx = _bits(rf.table("rlChanCfg_t", {}).whole("rxChannelEn", 15))
    raw = devices[0].table("rawDataCaptureConfig", {})
    data_format = raw.table("rlDevDataFmtCfg_t", {})
    swapped = data_format.whole("iqSwapSel", 0)
    if len(devices) == 4:
        if len(rx) != 4 or values["real"] or values["bits"] != 16 or swapped:
            raise _unsupported(
                "a cascade with receivers off, or real, 12-bit, 14-bit or I/Q-swapped samples,",
                "Record all 16 receivers as complex 16-bit samples.",
            )
        return values | {"board": CASCADE}
    hints = f"{path.stem} {content.get('mmWaveDevice', '')}"
    values |= _single_chip(board, hints, start_hz, transmitters)
    if "chInterleave" in data_format.content:  # 0 puts each receiver on a lane of its own
        values["lanes"] = 2 if data_format.whole("chInterleave") else 4
    return values | {"enabled_rx": rx, "word_order": "qqii" if swapped else "iiqq"}


class _Commands:
    """The lines of a .cfg file by command, with their arguments as text."""

    def __init__(self, text: str) -> None:
        self.lines: dict[str, list[list[str]]] = {}
        for line in text.splitlines():
            if words := line.partition("%")[0].partition("#")[0].split():
                self.lines.setdefault(words[0].casefold(), []).append(words[1:])

    def all(self, command: str, count: int) -> list[list[float]]:
        lines = self.lines.get(command.casefold(), [])
        for words in lines:
            if len(words) < count:
                raise _UnusableError(f"{command} has {len(words)} arguments and needs {count}.")
        return [[_number(word, f"an argument of {command}") for word in words] for words in lines]

    def last(self, command: str, count: int, default: list[float] | None = None) -> list[float]:
        if found := self.all(command, count):
            return found[-1]
        if default is None:
            raise _UnusableError(f"there is no {command} line. Give the file sent to the radar.")
        return default


def _refuse_unsupported_modes(commands: _Commands) -> None:
    if commands.all("chirpComnCfg", 0):
        raise _unsupported("the xWRL grammar (chirpComnCfg)", "Give a file with profileCfg.")
    if (mode := commands.last("dfeDataOutputMode", 1, [1])[0]) != 1:
        feature = "continuous chirping" if mode == 2 else "the advanced frame mode"
        raise _unsupported(f"{feature} (dfeDataOutputMode {mode:g})", "Use mode 1.")
    if commands.last("bpmCfg", 3, [0, 0, 0])[-3]:
        raise _unsupported("binary phase modulation (bpmCfg)", "Fire one transmitter per chirp.")
    _, header, data_format, software, *_ = commands.last("lvdsStreamCfg", 4, [-1, 0, 1, 0])
    if header or software or data_format > 1:
        feature = "the LVDS header" if header else "LVDS data other than ADC samples"
        raise _unsupported(f"{feature} (lvdsStreamCfg)", "Record with: lvdsStreamCfg -1 0 1 0")


def _from_cfg(path: Path, board: str | None) -> dict[str, Any]:
    text = read_text(path)
    commands = _Commands(text)
    _refuse_unsupported_modes(commands)
    frame = commands.last("frameCfg", 7)
    slots = _span(_whole(frame[0], "frameCfg"), _whole(frame[1], "frameCfg"))
    chirps = {
        slot: line
        for line in commands.all("chirpCfg", 8)
        for slot in _span(int(line[0]), int(line[1]))
        if slot in slots
    }
    transmitters = _transmitters(slots, {k: _bits(int(line[7])) for k, line in chirps.items()})
    _refuse_variation(value for line in chirps.values() for value in line[3:7])
    profile_id = _only((line[2] for line in chirps.values()), "profile")
    chirp = {line[0]: line for line in commands.all("profileCfg", 14)}.get(profile_id)
    if chirp is None:
        raise _UnusableError(f"there is no profileCfg {profile_id:g}, which the chirps use.")
    # Counted from the end, since xWR14xx files have no subframe argument.
    buffer = commands.last("adcbufCfg", 4, [])
    bias_m, *gains = commands.last("compRangeBiasAndRxChanPhase", 1, [0.0])
    bits_code, format_code, *_ = commands.last("adcCfg", 2, [2, 1])
    headers = [line for line in text.casefold().splitlines() if "platform:" in line]
    hints = " ".join([path.stem, *headers])
    values = _single_chip(board, hints, chirp[1] * 1e9, transmitters)
    if buffer:  # interleaving puts each receiver on a lane of its own
        values["lanes"] = 2 if buffer[-2] else 4
    return values | {
        "start_hz": chirp[1] * 1e9,
        "slope_hz_per_s": chirp[7] * 1e12,
        "sample_rate_hz": chirp[10] * 1e3,
        "samples": _whole(chirp[9], "the sample count of profileCfg"),
        "adc_start_s": chirp[3] / 1e6,
        "idle_s": chirp[2] / 1e6,
        "ramp_end_s": chirp[4] / 1e6,
        "loops": _whole(frame[2], "the loop count of frameCfg"),
        "frame_period_s": frame[-3] / 1e3,  # an AWR294x has one more argument before it
        "transmitters": transmitters,
        "enabled_rx": _bits(int(commands.last("channelCfg", 2)[0])),
        **_sample_format(int(bits_code), int(format_code)),
        "word_order": "qqii" if buffer and buffer[-3] and values["lanes"] == 2 else "iiqq",
        "range_bias_m": bias_m,
        # Plain ones and minus ones are TI's placeholders, often copied from another board.
        "measured_gain": () if set(gains) <= {0, 1, -1} else tuple(gains),
    }
